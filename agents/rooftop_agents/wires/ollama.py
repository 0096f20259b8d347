"""Ollama's native chat API, which, unlike its Chat Completions API, can set the context size."""

from rooftop_agents.agent import Settings
from rooftop_agents.body import build_base64_placeholder
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Json, Message, Request
from rooftop_agents.wires import finish_reasons
from rooftop_agents.wires.chat import has_complete_provider_message
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import (
    count,
    get_json_objects_at_path,
    get_nested_value,
    parse,
    parse_tool_call,
    present,
    string,
    usage,
)

WIRE = "ollama-chat"
DEFAULT_CONTEXT_TOKENS = 16384

_THINK_BY_EFFORT = {"none": False, "off": False, "false": False, "on": True, "true": True}


def build_body(model: str, request: Request, settings: Settings) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    effort = settings.effort or (settings.reasoning and "on")
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in request.tools
    ]
    dialogue = [entry for message in request.messages for entry in _build_messages(message)]
    return present(
        model=model,
        messages=system + dialogue,
        format=request.schema,
        tools=[{"type": "function", "function": function} for function in functions] or None,
        think=effort and _THINK_BY_EFFORT.get(effort.lower(), effort),
        options=present(
            num_ctx=settings.context_tokens or DEFAULT_CONTEXT_TOKENS,
            num_predict=settings.max_tokens,
            temperature=settings.temperature,
        ),
        stream=False,
        # If enabled, these two silently drop the start of a long prompt.
        truncate=False,
        shift=False,
    )


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw)
    # The prompt's count is left out when it is zero, as when all of it was cached.
    input_count, cached_count = count(body, "prompt_eval_count") or 0, count(body, "prompt_eval_cached_count")
    token_usage = usage(input_count, count(body, "eval_count"), cached_count)
    reply = fault(status, body, raw) or _parse_message(body, raw, token_usage)
    return finish_reasons.add_reply_metadata(
        reply, string(body, "model"), "", token_usage, thoughts=[string(body, "message", "thinking")]
    )


def _build_messages(message: Message) -> list[Json]:
    if message.carried and has_complete_provider_message(message):
        return [message.carried]
    results = [
        present(role="tool", tool_name=result.call.name, tool_call_id=result.call.id, content=result.text)
        for result in message.results
    ]
    if results and not (message.text or message.image):
        return results
    calls = [
        present(id=call.id, function={"name": call.name, "arguments": parse(call.arguments)}) for call in message.calls
    ]
    images = [build_base64_placeholder(message.image)] if message.image else None
    return [*results, present(role=message.role, content=message.text, images=images, tool_calls=calls or None)]


def _parse_message(body: Json, raw: str, token_usage: Usage | None) -> Reply:
    message, reason = body.get("message"), str(body.get("done_reason") or "stop")
    if not isinstance(message, dict) or not isinstance(get_nested_value(message, "content"), str | None):
        return finish_reasons.build_unexpected_body_reply(raw, "an Ollama chat response")
    text = string(message, "content")
    if body.get("done") is not True:
        # Older servers abort like this when a model keeps repeating a token.
        has_output = bool(text or string(message, "thinking"))
        return (
            finish_reasons.build_truncated_reply(text, "repetition")
            if has_output
            else finish_reasons.build_unfinished_reply("not done")
        )
    if reason == "length":
        return finish_reasons.build_truncated_reply(
            text, reason, "Raise max_tokens or context_tokens, or lower effort."
        )
    calls = [
        parse_tool_call(get_nested_value(call, "function"), "arguments", string(call, "id"))
        for call in get_json_objects_at_path(message, "tool_calls")
    ]
    has_reasoning = bool(string(message, "thinking"))
    return finish_reasons.build_reply(
        reason, text, token_usage, calls, message | {"role": "assistant"}, has_reasoning=has_reasoning
    )
