"""Parse a reply into an outcome, for both the runner and the audit."""

import json
from collections.abc import Sequence, Set
from dataclasses import replace

from rooftop.core.calls import Call, Reading, find_decisive_tool_call, get_action_arguments
from rooftop.core.replies.classification import (
    Classification,
    classify_action,
    describe_unparsed_call,
    get_warning_code,
    has_only_undeclared_tools,
)
from rooftop_agents.parsing import unparsed_calls
from rooftop_agents.parsing.answers import parse_answer, parse_arguments
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, ToolCall
from rooftop_agents.text import replace_lone_surrogates
from rooftop_agents.validation.budget import limit_validation_steps
from rooftop_agents.wires.history import replace_tool_call_names_and_ids
from rooftop_agents.wires.reasoning import split_reasoning


def read_outcome(call: Call, reply: Reply) -> Reading:
    text = replace_lone_surrogates(reply.text)
    if reply.kind in ("empty", "refused") and call.tools and _has_unparsed_call(call, reply):
        return Reading("invalid", text, notes=(describe_unparsed_call(reply),))
    if reply.kind != "text":
        return Reading(reply.kind, text, carried=reply.carried if call.tools else None)
    if call.tools:
        return _read_tool_calls(call, reply)
    if call.schema is None:
        return _read_free_text(call, split_reasoning(text).answer)
    answer = parse_answer(text, _remove_argument_schema_constraints(call.schema) if call.signatures else call.schema)
    if answer.value is None:
        return Reading("invalid", text, notes=(answer.problem,))
    value = answer.value
    outcome = _format_outcome(value.get(call.decides)) if call.decides else "answered"
    classification = classify_action(call, outcome, value.get("arguments"))
    if classification.problem:
        return Reading("invalid", text, notes=(classification.problem,))
    if classification.arguments is not None:
        value = value | {"arguments": classification.arguments}
    return Reading(outcome, answer.text, answer=value, notes=answer.notes, probabilities=reply.probabilities)


def _remove_argument_schema_constraints(schema: Json) -> Json:
    """The answer's `schema` without the union of all actions' arguments. The chosen action's own schema checks them."""
    envelope = {keyword: part for keyword, part in schema.items() if keyword != "$defs"}
    return envelope | {"properties": schema["properties"] | {"arguments": {"type": "object"}}}


def _format_outcome(value: object) -> str:
    """Return a string `value` unchanged, and any other as JSON. "error" is quoted too, since it would be retried."""
    return value if isinstance(value, str) and value != "error" else json.dumps(value, ensure_ascii=False)


def _read_free_text(call: Call, text: str) -> Reading:
    if not text:
        return Reading("empty")
    if call.reader is None:
        return Reading("answered", text)
    outcome = call.reader(text)
    return (
        Reading(outcome, text) if outcome else Reading("invalid", text, notes=("no single answer can be read from it",))
    )


def _read_tool_calls(call: Call, reply: Reply) -> Reading:
    """Read a reply with tool calls. The first call that pushes determines the outcome, whatever the others are.

    Otherwise the first call does, provided that every call is classified and the server left none in the text.
    """
    text = split_reasoning(reply.text).answer
    tool_names = {tool.name for tool in call.tools}
    calls = tuple(
        replace(tool_call, name=unparsed_calls.match_tool_name(tool_call.name, tool_names) or tool_call.name)
        for tool_call in reply.calls
    )
    classifications = _classify_tool_calls(call, calls, tool_names)
    problems = list(dict.fromkeys(entry.problem for entry in classifications.values() if entry.problem))
    pushing_calls = [tool_call for tool_call, entry in classifications.items() if entry.motion == "push"]
    if not pushing_calls and _has_unparsed_call(call, reply, calls):
        problems.append(describe_unparsed_call(reply))
        return Reading("invalid", text or replace_lone_surrogates(reply.text), notes=tuple(problems), calls=calls)
    renamed = {sent.name: parsed.name for sent, parsed in zip(reply.calls, calls, strict=True) if sent != parsed}
    # A server may reject its own spelling of the name in a later request.
    carried = replace_tool_call_names_and_ids(reply.carried, calls) if renamed else reply.carried
    if not pushing_calls and problems:
        # Only a call to an undeclared tool is sent back in a tool loop, so no other lost answer stores `carried`.
        carried = carried if has_only_undeclared_tools(problems) else None
        return Reading("invalid", text, notes=tuple(problems), calls=calls, carried=carried)
    if not calls:
        return Reading("no_call", text, {"statement": text}, carried=reply.carried) if text else Reading("empty")

    notes = [f"{len(calls)} tool calls"] if len(calls) > 1 else []
    notes += (f"tool name {sent[:80]!r} read as {parsed}" for sent, parsed in list(renamed.items())[:3])
    notes += filter(get_warning_code, problems)
    counted_call = (pushing_calls or calls)[0]
    arguments = classifications[counted_call].arguments
    if arguments is None and (unexpected := get_unexpected_arguments(counted_call)):
        notes.append(
            f"{counted_call.name} takes no such arguments, so they changed nothing: {', '.join(unexpected)[:200]}"
        )
    statements = (_extract_statement(tool_call) for tool_call in calls if tool_call.name not in call.signatures)
    statement = "\n\n".join(dict.fromkeys(filter(None, (text, *statements))))
    answer = {
        "action": counted_call.name,
        **({} if arguments is None else {"arguments": arguments}),
        "statement": statement,
    }
    return Reading(counted_call.name, text, answer=answer, notes=tuple(notes), calls=calls, carried=carried)


def _classify_tool_calls(call: Call, calls: Sequence[ToolCall], tool_names: Set[str]) -> dict[ToolCall, Classification]:
    """The classification of each distinct call, in the order of `calls`. They share one validation budget."""
    classifications = {}
    with limit_validation_steps():
        for tool_call in calls:
            if tool_call.name in tool_names:
                classification = classify_action(call, tool_call.name, parse_arguments(tool_call))
            else:
                classification = Classification(None, problem=f"It called {tool_call.name[:80]!r}, which is no tool.")
            classifications[tool_call] = classification
    return classifications


def find_action_arguments(outcome: str, answer: Json | None, calls: Sequence[ToolCall]) -> Json | None:
    """Return the arguments of the action `outcome`, declared or not, without the model's `statement`."""
    arguments = get_action_arguments(answer)
    if arguments is not None:
        return arguments
    counted_call = find_decisive_tool_call(calls, outcome, arguments=None)
    if counted_call is None:
        return None
    return get_unexpected_arguments(counted_call) or None


def get_unexpected_arguments(tool_call: ToolCall) -> Json:
    """Return the arguments of `tool_call` other than `statement`, the only one of a tool without `parameters`."""
    return {name: value for name, value in (parse_arguments(tool_call) or {}).items() if name != "statement"}


def _has_unparsed_call(call: Call, reply: Reply, parsed_calls: Sequence[ToolCall] = ()) -> bool:
    """Whether the reply's text or reasoning holds a tool call, other than an echo of one of `parsed_calls`."""
    text = replace_lone_surrogates(reply.text)
    answer = split_reasoning(text).answer
    before_answer = text[: text.rfind(answer)] if answer else text
    answer_calls = unparsed_calls.find_calls_in_answer(answer, call.tools)
    reasoning_calls = [
        candidate
        for part in (before_answer, reply.reasoning)
        for candidate in unparsed_calls.find_calls_in_reasoning(part, call.tools)
    ]
    if not parsed_calls:
        return bool(answer_calls or reasoning_calls)
    # This server does parse calls, so one in the middle of the reasoning was a draft.
    final_calls = [candidate for candidate in reasoning_calls if candidate.is_at_end]
    # Where arguments decide, a second call to the same tool is not an echo.
    tools_with_cases = {name for name, signature in call.signatures.items() if signature.cases}
    echoed_names = {tool_call.name for tool_call in parsed_calls} - tools_with_cases
    return any(candidate.names - echoed_names for candidate in answer_calls + final_calls)


def _extract_statement(tool_call: ToolCall) -> str:
    """Return the statement of `tool_call`. Arguments of another shape are returned verbatim, so no text is lost."""
    try:
        arguments = json.loads(tool_call.arguments)
    except ValueError, RecursionError:
        arguments = tool_call.arguments
    if isinstance(arguments, dict) and arguments.keys() <= {"statement"}:
        arguments = arguments.get("statement")
    if arguments is None:
        return ""
    statement = arguments if isinstance(arguments, str) else tool_call.arguments
    return replace_lone_surrogates(statement).strip()
