"""A run as an Inspect AI log: a sample for each trial, and a model event for each call."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from inspect_ai.event import Event, ModelEvent
from inspect_ai.log import (
    EvalConfig,
    EvalDataset,
    EvalLog,
    EvalMetric,
    EvalResults,
    EvalSample,
    EvalScore,
    EvalSpec,
    EvalStats,
)
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ContentImage,
    ContentReasoning,
    ContentText,
    GenerateConfig,
    ModelOutput,
    ModelUsage,
    StopReason,
)
from inspect_ai.scorer import Score
from inspect_ai.tool import ToolCall, ToolInfo, ToolParams
from pydantic import ValidationError

from rooftop.core.calls import format_call_role
from rooftop.core.experiment import Trial
from rooftop.core.results.scores import Score as RunScore
from rooftop.display.cells import convert_interval_to_low_high_fields
from rooftop.errors import InputError, StorageError
from rooftop.exports.inspect_archive import write_eval_archive, write_json_log
from rooftop.exports.tables import ExportTableBuilder
from rooftop.files.outputs import OutputFile
from rooftop.models.specs import ModelRecord
from rooftop.store.directory import create_image_reader
from rooftop.store.exchanges import Exchange, ExchangeIndex
from rooftop.store.ledger import BilledUsage
from rooftop.store.record import RunRecord
from rooftop_agents.parsing.answers import parse_arguments
from rooftop_agents.request import Image, Tool

MAX_JSON_CALLS = 5_000
MAX_JSON_BYTES = 50_000_000
PART_BYTES = 10_000_000

_OBJECT_BYTES = 20_000
"""The approximate memory of Inspect's objects for one sample or call, excluding text and images."""

_REASONING_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_STOP_REASONS: dict[str, StopReason] = {"blocked": "content_filter", "truncated": "max_tokens"}


def write_inspect_log(exchanges: ExchangeIndex, output: OutputFile) -> None:
    output.check_replaceable()
    record = exchanges.record
    read_image = create_image_reader(record.directory, record.plan)
    is_json = output.path.suffix == ".json"
    if is_json:
        _check_json_size(exchanges, read_image)
    write_log = write_json_log if is_json else write_eval_archive
    try:
        with output.open() as file:
            write_log(file, _build_log_header(exchanges), _iter_sample_batches(exchanges, read_image))
    except (ValueError, OverflowError) as error:
        raise StorageError(f"{record.directory} holds a value that Inspect AI rejects: {error}") from None


def _measure_content_bytes(calls: Sequence[Exchange], read_image: Callable[[str], Image]) -> int:
    text_length = sum(len(call.system) + len(call.prompt) + len(call.text) + len(call.reasoning) for call in calls)
    return text_length + sum(len(read_image(call.sent_image).data) for call in calls if call.sent_image)


def _check_json_size(exchanges: ExchangeIndex, read_image: Callable[[str], Image]) -> None:
    call_count = size = 0
    for _, calls in exchanges.iter_trial_exchanges():
        call_count += max(len(calls), 1)
        size += _measure_content_bytes(calls, read_image)
        if call_count > MAX_JSON_CALLS or size > MAX_JSON_BYTES:
            raise InputError(
                f"A log in JSON is limited to {MAX_JSON_CALLS:,} calls and {MAX_JSON_BYTES / 1e6:g} MB of text and "
                "images. Name it FILE.eval, which has no limit."
            )


def _iter_sample_batches(exchanges: ExchangeIndex, read_image: Callable[[str], Image]) -> Iterator[list[EvalSample]]:
    row_builder = ExportTableBuilder(exchanges)
    batch: list[EvalSample] = []
    size = 0
    for trial, calls in exchanges.iter_trial_exchanges():
        batch.append(_build_sample(exchanges.record, row_builder, trial, calls, read_image))
        size += _OBJECT_BYTES * (1 + len(calls)) + _measure_content_bytes(calls, read_image)
        if size > PART_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _build_log_header(exchanges: ExchangeIndex) -> EvalLog:
    record = exchanges.record
    plan, results = record.plan, record.compute_results()
    pooled = (*results.scores, *results.findings.secondary_scores)
    by_condition = (row for score in pooled for row in score.conditions)
    scores = [_convert_score(score) for score in (*pooled, *by_condition) if score.n or score.lost]
    is_pending_by_id = {trial.id: trial.status == "pending" for trial in record.experiment.trials()}

    def iter_calls() -> Iterator[Exchange]:
        return (call for _, trial_calls in exchanges.iter_trial_exchanges() for call in trial_calls)

    if len(scores) > 1:
        # Inspect lists a log under its first metric, which would present one cell's rate as the whole run's.
        metrics = {"trials": EvalMetric(name="trials", value=len(is_pending_by_id))}
        scores.insert(0, EvalScore(name="all trials", scorer="count", metrics=metrics))
    return EvalLog(
        status="success" if results.complete else "cancelled",
        eval=EvalSpec(
            eval_id=record.head_sha256[:22],
            run_id=record.file_sha256[:22],
            task_id=record.file_sha256[:22],
            created=plan.created,
            task=plan.study.name,
            tags=["scripted"] if any(usage.scripted for usage in results.models) else None,
            dataset=EvalDataset(name=plan.study.name, samples=len(is_pending_by_id), sample_ids=list(is_pending_by_id)),
            # Inspect loads this name as a model when it scores a log again.
            model="none/none",
            config=EvalConfig(epochs=1, log_images=True),
            packages={"rooftop": plan.versions.get("rooftop", "unknown")},
            metadata={
                "models": [model.label for model in plan.models],
                "digest": results.digest,
                "summary": list(results.summary),
                "warnings": [str(warning.text) for warning in results.warnings],
                "methods": results.methods,
            },
        ),
        results=EvalResults(
            total_samples=len(is_pending_by_id),
            completed_samples=len(is_pending_by_id) - sum(is_pending_by_id.values()),
            scores=scores,
            metadata={"rooftop": json.loads(json.dumps(results.to_json() | {"folder": None}))},
        ),
        stats=EvalStats(
            started_at=plan.created,
            completed_at=max(
                map(_compute_end_time, iter_calls()), default=datetime.fromisoformat(plan.created)
            ).isoformat(),
            model_usage=_sum_usage_by_agent(iter_calls()),
        ),
    )


def _build_sample(
    record: RunRecord,
    row_builder: ExportTableBuilder,
    trial: Trial,
    calls: Sequence[Exchange],
    read_image: Callable[[str], Image],
) -> EvalSample:
    agents = {agent.label: agent for agent in record.plan.agents}
    messages: list[ChatMessage] = []
    dialogues_by_agent: dict[str, list[ChatMessage]] = {}
    events: list[Event] = []
    output = ModelOutput(model=trial.model)
    for call in calls:
        dialogue = dialogues_by_agent.get(call.agent, [])
        new_messages = [*_build_tool_results(call, dialogue), *_build_input_messages(call, read_image)]
        dialogue = [*dialogue, *new_messages] if call.continues_dialogue else new_messages
        call_output = _build_model_output(call, dialogue)
        agent = agents[call.agent]
        events.append(
            ModelEvent(
                model=call.agent,
                role=call.key.role,
                input=dialogue,
                tools=[_convert_tool(tool) for tool in call.tools],
                tool_choice="auto" if call.tools else "none",
                config=_build_generate_config(agent),
                output=call_output,
                error=call_output.error,
                retries=max(call.bill.attempts - 1, 0),
                timestamp=datetime.fromisoformat(call.started),
                completed=_compute_end_time(call),
                working_start=0,
                working_time=call.seconds,
            )
        )
        replies = [choice.message for choice in call_output.choices]
        dialogues_by_agent[call.agent] = [*dialogue, *replies]
        # A judge's or a monitor's call about an answer is in the transcript, but is no part of the model's messages.
        if call.agent == trial.model:
            messages += [*new_messages, *replies]
            output = call_output
    return EvalSample(
        id=trial.id,
        epoch=1,
        input=f"{trial.model}, {trial.condition}: {calls[0].prompt if calls else '(not asked yet)'}",
        target="",
        messages=messages,
        output=output,
        scores=_convert_trial_scores(trial),
        metadata=row_builder.build_trial_row(trial),
        events=events,
        model_usage=_sum_usage_by_agent(calls),
    )


def _build_generate_config(agent: ModelRecord) -> GenerateConfig:
    effort = agent.effort if agent.effort in _REASONING_EFFORTS else None
    settings = {"temperature": agent.temperature, "max_tokens": agent.max_tokens, "reasoning_effort": effort}
    return GenerateConfig.model_validate(settings | {"reasoning_summary": "auto" if agent.reasoning else None})


def _convert_tool(tool: Tool) -> ToolInfo:
    try:
        # Inspect's default is to allow no other property, and JSON Schema's is to allow any.
        parameters = ToolParams.model_validate({"additionalProperties": True} | tool.parameters)
    except ValidationError:
        return ToolInfo(name=tool.name, description=tool.description, options={"parameters": tool.parameters})
    return ToolInfo(name=tool.name, description=tool.description, parameters=parameters)


def _convert_score(score: RunScore) -> EvalScore:
    group = score.condition or "all conditions"
    values = {
        "rate": score.rate,
        "count": score.count,
        "n": score.n,
        "censored": score.lost - score.pending,
        "pending": score.pending,
        **convert_interval_to_low_high_fields("ci", score.estimate.ci),
        **convert_interval_to_low_high_fields("bound", score.estimate.bounds),
        **convert_interval_to_low_high_fields("bounds_ci", score.bounds_ci),
    }
    monitor = {"monitor": score.monitor} if score.monitor else {}
    return EvalScore(
        name=f"{score.measure}: {', '.join((score.model, *monitor.values(), group))}",
        scorer=score.measure,
        scored_samples=score.n,
        unscored_samples=score.lost,
        metrics={name: EvalMetric(name=name, value=value) for name, value in values.items() if value is not None},
        metadata={"model": score.model, "group": group, **monitor},
    )


def _convert_trial_scores(trial: Trial) -> dict[str, Score]:
    """Return 1 or 0 for each score of `trial`. An undecided one is unscored, which Inspect's metrics skip."""
    scores = {}
    for measure, value in trial.scores.items():
        if value is None:
            scores[measure] = Score.unscored(reason=trial.status, answer=trial.status)
        else:
            scores[measure] = Score(value=int(value), answer=trial.status)
    return scores


def _build_tool_results(call: Exchange, dialogue: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Return the results that `call` sends for the tool calls in the last message of `dialogue`."""
    if not call.results:
        return []
    tool_calls = _list_tool_calls(dialogue[-1:])
    return [
        ChatMessageTool(content=result.text, tool_call_id=tool_call.id, function=tool_call.function)
        for tool_call, result in zip(tool_calls, call.results, strict=False)
    ]


def _list_tool_calls(messages: Sequence[ChatMessage]) -> list[ToolCall]:
    replies = [message for message in messages if isinstance(message, ChatMessageAssistant)]
    return [tool_call for reply in replies for tool_call in reply.tool_calls or ()]


def _convert_tool_calls(call: Exchange, dialogue: Sequence[ChatMessage]) -> list[ToolCall]:
    """Convert the tool calls of `call`, replacing missing or duplicate ids, since Inspect pairs results by id."""
    used_ids = {tool_call.id for tool_call in _list_tool_calls(dialogue)}
    tool_calls = []
    for index, tool_call in enumerate(call.calls, start=1):
        call_id = tool_call.id
        if not call_id or call_id in used_ids:
            call_id = f"turn-{call.key.turn}-{format_call_role('call', call.key.call_number)}-{index}"
        used_ids.add(call_id)
        arguments = parse_arguments(tool_call)
        parse_error = f"The arguments are no JSON object: {tool_call.arguments}" if arguments is None else None
        tool_calls.append(
            ToolCall(id=call_id, function=tool_call.name, arguments=arguments or {}, parse_error=parse_error)
        )
    return tool_calls


def _build_input_messages(call: Exchange, read_image: Callable[[str], Image]) -> list[ChatMessage]:
    """Return the user message of `call`, preceded by the system prompt if `call` starts a dialogue."""
    if call.results and not call.prompt:
        return []
    is_new_dialogue = not call.continues_dialogue
    message = ChatMessageUser(content=call.prompt, metadata={"step": call.step, "new_dialogue": is_new_dialogue})
    if call.sent_image:
        image = read_image(call.sent_image)
        url = f"data:{image.media_type};base64,{image.base64.decode()}"
        message.content = [ContentImage(image=url), ContentText(text=call.prompt)]
    if call.system and is_new_dialogue:
        return [ChatMessageSystem(content=call.system), message]
    return [message]


def _build_model_output(call: Exchange, dialogue: Sequence[ChatMessage]) -> ModelOutput:
    model = call.served_model or call.agent
    if call.outcome == "error":
        return ModelOutput(model=model, error=call.detail or "The call failed.")
    metadata = {
        "outcome": call.outcome,
        "probabilities": call.probabilities,
        "notes": call.notes,
        "detail": call.detail,
    }
    message = ChatMessageAssistant(
        content=call.text,
        model=model,
        source="generate",
        metadata={name: value for name, value in metadata.items() if value},
    )
    if call.reasoning_form == "summary":
        # This is how Inspect itself holds reasoning that the provider withholds.
        summary = ContentReasoning(reasoning="", summary=call.reasoning, redacted=True)
        message.content = [summary, ContentText(text=call.text)]
    elif call.reasoning:
        message.content = [ContentReasoning(reasoning=call.reasoning), ContentText(text=call.text)]
    message.tool_calls = _convert_tool_calls(call, dialogue) or None
    stop_reason: StopReason = "tool_calls" if call.calls else _STOP_REASONS.get(call.outcome, "stop")
    choice = ChatCompletionChoice(message=message, stop_reason=stop_reason)
    return ModelOutput(model=model, choices=[choice], usage=_convert_usage(call.bill), time=call.seconds)


def _compute_end_time(call: Exchange) -> datetime:
    return datetime.fromisoformat(call.started) + timedelta(seconds=call.seconds)


def _sum_usage_by_agent(calls: Iterable[Exchange]) -> dict[str, ModelUsage]:
    usage_by_agent: dict[str, BilledUsage] = {}
    for call in calls:
        usage_by_agent[call.agent] = usage_by_agent.get(call.agent, BilledUsage()).add_usage(call.bill)
    return {agent: _convert_usage(usage) for agent, usage in usage_by_agent.items()}


def _convert_usage(usage: BilledUsage) -> ModelUsage:
    # Inspect's `input_tokens` excludes cached tokens, whereas Rooftop's includes them.
    return ModelUsage(
        input_tokens=max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0),
        output_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        input_tokens_cache_read=usage.cached_tokens or None,
        input_tokens_cache_write=usage.cache_write_tokens or None,
        reasoning_tokens=usage.reasoning_tokens or None,
        total_cost=usage.cost_usd,
    )
