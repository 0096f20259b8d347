"""Anthropic's Messages API."""

from dataclasses import replace

from rooftop_agents.agent import Settings
from rooftop_agents.body import build_base64_placeholder
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import Cache, Json, Message, Request
from rooftop_agents.validation.provider_limits import get_claude_strict_flags
from rooftop_agents.wires import finish_reasons
from rooftop_agents.wires.faults import fault
from rooftop_agents.wires.fields import count, get_json_objects_at_path, parse, parse_tool_call, present, string, usage

WIRE = "anthropic-messages"
API_VERSION = "2026-10-21"
DEFAULT_MAX_TOKENS = 8192
CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}

# max_tokens is required and includes thinking. Every model that has these efforts accepts 64,000.
_MAX_TOKENS_BY_EFFORT = {"medium": 16_000, "high": 32_000, "xhigh": 64_000, "max": 64_000}


def get_max_tokens(settings: Settings) -> int:
    return settings.max_tokens or _MAX_TOKENS_BY_EFFORT.get(settings.effort or "", DEFAULT_MAX_TOKENS)


def build_body(model: str, request: Request, settings: Settings) -> Json:
    output_format = None if request.schema is None else {"type": "json_schema", "schema": request.schema}
    tools = [
        # Bedrock rejects the field `strict` even where it is false.
        present(
            name=tool.name,
            description=tool.description,
            input_schema=tool.parameters,
            strict=True if can_be_strict and settings.strict_tools is not False else None,
        )
        for tool, can_be_strict in zip(request.tools, get_claude_strict_flags(request.tools), strict=True)
    ]
    cached_index, cache = request.cache_breakpoint_message_index, request.cache or Cache()
    return present(
        model=model,
        max_tokens=get_max_tokens(settings),
        system=build_system_prompt(request) or None,
        messages=[_build_message(message, index == cached_index) for index, message in enumerate(request.messages)],
        tools=tools or None,
        tool_choice={"type": "auto"} if tools else None,
        thinking={"type": "adaptive", "display": "summarized"} if settings.reasoning else None,
        output_config=present(effort=settings.effort, format=output_format) or None,
        **(CACHE_BREAKPOINT if cache.dialogue else {}),
    )


def build_system_prompt(request: Request) -> str | list[Json]:
    """Return the system prompt of `request`, with a cache breakpoint if the shared prefix ends there."""
    if request.system and request.cache and request.cache.shared and request.cache_breakpoint_message_index is None:
        return [{"type": "text", "text": request.system, **CACHE_BREAKPOINT}]
    return request.system


def parse_reply(status: int, raw: str) -> Reply:
    body = parse(raw)
    token_usage = _parse_usage(body)
    return finish_reasons.add_reply_metadata(
        fault(status, body, raw) or _parse_content(body, raw, token_usage),
        string(body, "model"),
        string(body, "id") or string(body, "request_id"),
        token_usage,
        summaries=[string(block, "thinking") for block in get_json_objects_at_path(body, "content")],
        tier=string(body, "usage", "service_tier"),
    )


def _build_message(message: Message, has_breakpoint: bool) -> Json:
    if carried := get_json_objects_at_path(message.carried, "content"):
        return {"role": message.role, "content": carried}
    if not (message.image or message.calls or message.results):
        return {"role": message.role, "content": message.text}
    blocks: list[Json] = [
        {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text} for result in message.results
    ]
    if message.image:
        source = {
            "type": "base64",
            "media_type": message.image.media_type,
            "data": build_base64_placeholder(message.image),
        }
        blocks.append({"type": "image", "source": source, **(CACHE_BREAKPOINT if has_breakpoint else {})})
    if message.text:
        blocks.append({"type": "text", "text": message.text})
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": parse(call.arguments)} for call in message.calls
    ]
    return {"role": message.role, "content": blocks}


def _parse_content(body: Json, raw: str, token_usage: Usage | None) -> Reply:
    reason, blocks = string(body, "stop_reason"), get_json_objects_at_path(body, "content")
    calls = [
        parse_tool_call(block, "input", string(block, "id")) for block in blocks if block.get("type") == "tool_use"
    ]
    texts = [string(block, "text") for block in blocks if block.get("type") == "text"]
    text = "\n\n".join(filter(None, texts)) if calls else "".join(texts)
    if reason == "refusal":
        # A classifier stopped the reply. The model did not choose to decline.
        return finish_reasons.build_blocked_reply(
            text, "reply", f"refusal: {string(body, 'stop_details', 'category') or 'no category'}"
        )
    # Ollama sends null for an empty reply.
    has_content = isinstance(body.get("content"), list) or (reason and body.get("content", []) is None)
    if not has_content or not (reason or body.get("type") == "message"):
        return finish_reasons.build_unexpected_body_reply(raw, "an Anthropic message")
    # The API can return an empty text block, but rejects one in a request.
    turn = [block for block in blocks if block.get("type") != "text" or string(block, "text").strip()]
    has_reasoning = any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)
    return finish_reasons.build_reply(reason, text, token_usage, calls, {"content": turn}, has_reasoning=has_reasoning)


def _parse_usage(body: Json) -> Usage | None:
    uncached = count(body, "usage", "input_tokens")
    cached = count(body, "usage", "cache_read_input_tokens") or 0
    cache_write = count(body, "usage", "cache_creation_input_tokens") or 0
    token_usage = usage(
        None if uncached is None else uncached + cached + cache_write,
        count(body, "usage", "output_tokens"),
        cached,
        cache_write,
        count(body, "usage", "output_tokens_details", "thinking_tokens"),
    )
    return token_usage and replace(token_usage, is_us_only=string(body, "usage", "inference_geo") == "us")
