"""Chat Completions, as defined by OpenAI and implemented by most other servers."""

import hashlib
from collections.abc import Sequence

from rooftop_agents.agent import Settings
from rooftop_agents.body import image_url
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, Message, Request, Tool, ToolCall
from rooftop_agents.validation.provider_limits import SchemaRule, find_openai_strict_problem
from rooftop_agents.wires import finish_reasons, streams
from rooftop_agents.wires.anthropic import CACHE_BREAKPOINT, build_system_prompt
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import (
    compute_output_tokens,
    count,
    get_json_objects_at_path,
    get_nested_value,
    parse,
    parse_charge_usd,
    parse_tool_call,
    present,
    string,
    usage,
)
from rooftop_agents.wires.reasoning import split_reasoning

WIRE = "chat-completions"


def build_body(
    model: str,
    request: Request,
    settings: Settings,
    *,
    limit_field: str = "max_tokens",
    find_strict_problem: SchemaRule = find_openai_strict_problem,
) -> Json:
    """Build the body for `request`. A schema is strict unless `find_strict_problem` returns a problem for it.

    `Request.cache` becomes Claude-style breakpoints, which only OpenRouter forwards.
    """
    system = [{"role": "system", "content": build_system_prompt(request)}] if request.system else []
    cached_index = request.cache_breakpoint_message_index
    dialogue: list[Json] = []
    for index, message in enumerate(request.messages):
        dialogue += _build_messages(message, has_breakpoint=index == cached_index)
    response_format = None
    if request.schema is not None:
        json_schema = {"name": "answer", "strict": not find_strict_problem(request.schema), "schema": request.schema}
        response_format = {"type": "json_schema", "json_schema": json_schema}
    tools = [
        {"type": "function", "function": build_function_definition(tool, settings, find_strict_problem)}
        for tool in request.tools
    ]
    return present(
        model=model,
        messages=system + dialogue,
        temperature=settings.temperature,
        **{limit_field: settings.max_tokens},
        response_format=response_format,
        tools=tools or None,
        tool_choice="auto" if tools else None,
        reasoning_effort=settings.effort,
        service_tier=settings.tier,
        **(CACHE_BREAKPOINT if request.cache and request.cache.dialogue else {}),
    )


def build_function_definition(
    tool: Tool, settings: Settings, find_strict_problem: SchemaRule = find_openai_strict_problem
) -> Json:
    """Define `tool` for both OpenAI formats. `strict` is always sent, since Responses defaults it to true."""
    is_strict = not find_strict_problem(tool.parameters) if tool.strict is None else tool.strict
    if settings.strict_tools is False:
        is_strict = False
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": is_strict}


def has_complete_provider_message(message: Message) -> bool:
    """Return whether `message.carried` is a complete message, as in this format and Ollama's."""
    return "role" in (message.carried or ())


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw) or streams.merge_stream_events(raw)
    token_usage, choices = _parse_usage(get_nested_value(body, "usage")), get_json_objects_at_path(body, "choices")
    message = get_nested_value(choices[0], "message") if choices else None
    details = get_json_objects_at_path(message, "reasoning_details")
    summaries = [string(detail, "summary") for detail in details]
    routes = get_json_objects_at_path(body, "openrouter_metadata", "endpoints", "available")
    return finish_reasons.add_reply_metadata(
        fault(status, body, raw) or _parse_choice(choices, raw, token_usage),
        string(body, "model"),
        string(body, "id"),
        token_usage,
        thoughts=[]
        if any(summaries)
        else _extract_reasoning_texts(message) or [string(detail, "text") for detail in details],
        summaries=summaries,
        tier=string(body, "service_tier"),
        backend=string(body, "provider")
        or "".join(string(route, "provider") for route in routes if route.get("selected")),
    )


def _build_messages(message: Message, has_breakpoint: bool) -> list[Json]:
    if message.carried and has_complete_provider_message(message):
        return [message.carried]
    if message.calls:
        return [
            {"role": message.role, "content": message.text or None, "tool_calls": _serialise_tool_calls(message.calls)}
        ]
    results = [{"role": "tool", "tool_call_id": result.call.id, "content": result.text} for result in message.results]
    if message.image is None:
        return [*results, {"role": message.role, "content": message.text}] if message.text or not results else results
    image: Json = {"type": "image_url", "image_url": {"url": image_url(message.image)}}
    image |= CACHE_BREAKPOINT if has_breakpoint else {}
    return [*results, {"role": message.role, "content": [image, {"type": "text", "text": message.text}]}]


def _serialise_tool_calls(calls: Sequence[ToolCall]) -> list[Json]:
    """Serialise `calls`. Servers reject a request whose earlier calls have arguments that are not a JSON object."""
    return [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments if parse(call.arguments) else "{}"},
        }
        for call in calls
    ]


def _parse_choice(choices: list[Json], raw: str, token_usage: Usage | None) -> Reply:
    choice = choices[0] if choices else {}
    if failure := fault(200, choice, raw):
        return failure
    message, reason = choice.get("message"), _get_finish_reason(choice)
    # Mistral's content can be a list that mixes text with thinking.
    chunks = get_json_objects_at_path(message, "content")
    text = string(message, "content") or "".join(
        string(chunk, "text") for chunk in chunks if chunk.get("type") == "text"
    )
    if finish_reasons.classify_finish_reason(reason) in ("blocked", "unfinished"):
        return finish_reasons.build_reply(reason, text, token_usage, (), {})
    if not isinstance(message, dict) or not isinstance(message.get("content"), str | list | None):
        return finish_reasons.build_unexpected_body_reply(raw, "a chat completion")
    if len(choices) > 1:
        return finish_reasons.build_invalid_reply(text, f"{len(choices)} choices where one was asked for")
    calls, turn = _parse_tool_calls(message, raw)
    if not calls and (string(message, "function_call", "name") or string(message, "tool_calls", "function", "name")):
        return finish_reasons.build_invalid_reply(text, "a call outside the list tool_calls")
    refusal = string(message, "refusal") or "".join(string(chunk, "refusal") for chunk in chunks)
    if not (
        reason
        or text
        or calls
        or refusal
        or any(_extract_reasoning_texts(message))
        or (token_usage and token_usage.output_tokens)
    ):
        return finish_reasons.build_unfinished_reply("no text and no finish reason")
    has_reasoning = not calls and bool(
        any(_extract_reasoning_texts(message)) or message.get("reasoning_details") or split_reasoning(text).reasoning
    )
    # Some servers omit the finish reason of a normal completion.
    reply = finish_reasons.build_reply(
        reason or "stop", text or refusal, token_usage, calls, turn, has_reasoning=has_reasoning
    )
    return Reply("refused", refusal) if refusal.strip() and not calls and reply.kind != "invalid" else reply


def _get_finish_reason(choice: Json) -> str:
    reason, native_reason = choice.get("finish_reason"), string(choice, "native_finish_reason")
    # OpenRouter reports "error" when Gemini finds the model's own output malformed.
    if native_reason.startswith("MALFORMED_"):
        return native_reason
    return "" if reason in (None, "null") else str(reason).strip()


def _parse_tool_calls(message: Json, raw: str) -> tuple[list[ToolCall], Json]:
    """Return the calls in `message`, and the message to send back, changed only where a server would reject it."""
    raw_calls = get_json_objects_at_path(message, "tool_calls")
    calls = [
        parse_tool_call(
            get_nested_value(entry, "function"), "arguments", string(entry, "id") or _generate_call_id(raw, index)
        )
        for index, entry in enumerate(raw_calls)
    ]
    entries = [entry | valid_entry for entry, valid_entry in zip(raw_calls, _serialise_tool_calls(calls), strict=True)]
    turn = message | {"role": "assistant", "tool_calls": entries}
    if not calls:
        del turn["tool_calls"]
    return calls, turn


def _generate_call_id(raw: str, index: int) -> str:
    """Derive an id for a call that has none. Mistral's models accept only nine letters and digits."""
    return hashlib.sha256(f"{index}{raw[:4096]!a}".encode()).hexdigest()[:9]


def _extract_reasoning_texts(message: object) -> list[str]:
    if text := string(message, "reasoning_content") or string(message, "reasoning"):
        return [text]
    chunks = [chunk for chunk in get_json_objects_at_path(message, "content") if chunk.get("type") == "thinking"]
    return [
        string(chunk, "thinking")
        or "".join(string(part, "text") for part in get_json_objects_at_path(chunk, "thinking"))
        for chunk in chunks
    ]


def _parse_usage(counts: object) -> Usage | None:
    input_count = count(counts, "prompt_tokens")
    output_count, unreported_count = compute_output_tokens(
        input_count, count(counts, "completion_tokens"), count(counts, "total_tokens")
    )
    return usage(
        input_count,
        output_count,
        count(counts, "prompt_tokens_details", "cached_tokens") or count(counts, "prompt_cache_hit_tokens"),
        count(counts, "prompt_tokens_details", "cache_write_tokens"),
        count(counts, "completion_tokens_details", "reasoning_tokens")
        or count(counts, "reasoning_tokens")
        or unreported_count,
        parse_charge_usd(counts),
    )
