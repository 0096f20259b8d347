"""Convert what a user's function returned to a `Reply`. It may be a vendor's message, as a dict or an SDK object."""

import functools
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from types import SimpleNamespace
from typing import Any

lazy from pydantic import TypeAdapter, ValidationError

from rooftop_agents.agent import SetupError
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import ToolCall
from rooftop_agents.text import format_single_line, replace_lone_surrogates
from rooftop_agents.wires import anthropic, chat, finish_reasons, gemini, ollama, responses
from rooftop_agents.wires.safe_parsing import ReplyParser, parse_reply_safely

_CALL_KEYS = ("function", "function_call", "functionCall", "toolUse")
_CALL_LIST_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_ID_KEYS = ("call_id", "id", "toolUseId")
_CONTAINER_KEYS = ("choices", "candidates", "output", "message", "content", "parts")
_CALL_TYPES = ("function", "function_call", "tool_use", "tool_call")


def convert_to_reply(returned: object, model: str, has_tools: bool) -> Reply:
    """Return the reply of `model` that `returned` stands for, or raise `SetupError`."""
    if isinstance(returned, Reply):
        return _validate_reply(returned)
    try:
        data = _convert_to_json(returned)
    except RecursionError:
        raise SetupError(f"{model} returned a value that contains itself or is nested too deeply.") from None
    may_contain_calls = has_tools or isinstance(returned, ToolCall | list | tuple)
    if may_contain_calls and (calls := _extract_tool_calls(data)):
        return Reply("text", _extract_text(data), calls=calls, served_model=model)
    if parse_reply := _select_response_parser(data):
        reply = parse_reply_safely(parse_reply, 200, _encode_text(data))
        if reply.kind != "error":
            return replace(reply, carried=None)
    if _is_text_only_assistant_message(data):
        data = _extract_text(data)
    if not isinstance(data, str | dict):
        raise SetupError(
            f"{model} returned {type(returned).__name__}. It must return the reply's text, as a str, or a dict "
            "or a rooftop_agents.request.ToolCall."
        )
    return finish_reasons.add_reply_metadata(
        finish_reasons.build_completed_reply(_encode_text(data), None), model, "", None
    )


def _convert_to_json(value: Any) -> Any:
    """Replace the SDK objects in `value` with dicts."""
    if isinstance(value, ToolCall):
        return {"type": "function_call", **vars(value)}
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    elif hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Mapping):
        return {key: _convert_to_json(item) for key, item in value.items()}
    return [_convert_to_json(item) for item in value] if isinstance(value, list | tuple) else value


def _select_response_parser(data: object) -> ReplyParser | None:
    """Return the parser if `data` is a complete API response, which can also report a refusal or a truncation."""
    match data:
        case {"choices": [{"message": _}, *_]}:
            return chat.parse_reply
        case {"object": "response"}:
            return responses.parse_reply
        case {"type": "message", "stop_reason": _}:
            return anthropic.parse_reply
        case {"candidates": [{"content": _} | {"finishReason": _}, *_]}:
            return gemini.parse_reply
        case {"message": {"role": _}, "done": _}:
            return ollama.parse_reply
    return None


def _is_text_only_assistant_message(data: object) -> bool:
    """Return whether `data` is an assistant's message with only text, so that `_find_text` drops no other content."""
    match data:
        case {"role": "assistant", "content": str()} | {"type": "ai", "content": str()}:
            return True
        case {"role": "assistant", "content": list(blocks)} | {"role": "model", "parts": list(blocks)} | list(blocks):
            return bool(blocks) and all(
                isinstance(block, dict) and isinstance(block.get("text"), str) for block in blocks
            )
    return False


def _extract_tool_calls(data: object) -> tuple[ToolCall, ...]:
    """LangChain repeats the calls of `content` in `tool_calls`, with the same ids."""
    calls: list[ToolCall] = []
    is_call_list = isinstance(data, list) and not all(map(_is_content_block, data))
    for call in _iter_tool_calls(data, is_required=is_call_list):
        if call.id is None or call not in calls:
            calls.append(call)
    return tuple(calls)


def _is_content_block(data: object) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint({"type", "text", "role"})


def _iter_tool_calls(data: object, is_required: bool) -> Iterator[ToolCall]:
    """With `is_required`, `data` must be a call or a list of them: skipping one could hide a push."""
    if isinstance(data, list):
        for item in data:
            yield from _iter_tool_calls(item, is_required)
    elif isinstance(data, dict) and (call := _parse_tool_call(data, is_required)):
        yield call
    elif is_required:
        raise SetupError(
            f"The function returned a tool call of type {type(data).__name__} without a name. "
            "Return a rooftop_agents.request.ToolCall(name, arguments)."
        )
    elif isinstance(data, dict):
        for key in (*_CALL_LIST_KEYS, *_CONTAINER_KEYS):
            if data.get(key):
                yield from _iter_tool_calls(data[key], is_required=key in _CALL_LIST_KEYS)


def _parse_tool_call(data: dict[str, Any], is_required: bool) -> ToolCall | None:
    if any(data.get(key) for key in _CALL_LIST_KEYS):
        return None
    inner = next((data[key] for key in _CALL_KEYS if isinstance(data.get(key), dict)), data)
    has_arguments = any(key in inner for key in _ARGUMENT_KEYS)
    is_call = is_required or has_arguments or inner is not data or data.get("type") in _CALL_TYPES
    if not is_call or not isinstance(inner.get("name"), str):
        return None
    arguments: object = next((inner[key] for key in _ARGUMENT_KEYS if inner.get(key) is not None), {})
    call_id = next((source[key] for source in (inner, data) for key in _ID_KEYS if source.get(key)), None)
    return ToolCall(
        replace_lone_surrogates(inner["name"]),
        _encode_text(arguments),
        call_id and replace_lone_surrogates(str(call_id)),
    )


def _extract_text(data: object) -> str:
    """Return the text of a message, without its reasoning."""
    match data:
        case str():
            return replace_lone_surrogates(data)
        case list():
            return "".join(map(_extract_text, data))
        case dict() if not data.get("thought") and data.get("type") != "reasoning":
            return "".join(_extract_text(data.get(key)) for key in ("text", *_CONTAINER_KEYS))
    return ""


def _validate_reply(reply: Reply) -> Reply:
    if not isinstance(reply.usage, Usage | None):
        raise SetupError(
            f"Reply.usage must be a rooftop_agents.reply.Usage or None, not {type(reply.usage).__name__}. "
            "Write usage=Usage(input_tokens=..., output_tokens=...)."
        )
    values = {field.name: getattr(reply, field.name) for field in fields(Reply)}
    values["usage"] = reply.usage and vars(reply.usage)
    values["calls"] = tuple(_iter_tool_calls(_convert_to_json(reply.calls or ()), is_required=True))
    try:
        validated = _get_reply_adapter().validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"Reply.{'.'.join(map(str, problem['loc']))} is invalid: {problem['msg']}.") from None
    if validated.usage and not all(0 <= (amount or 0) < math.inf for amount in vars(validated.usage).values()):
        raise SetupError(f"Reply.usage must hold finite numbers >= 0, got {validated.usage}.")
    _encode_text(validated.carried)  # Raises if the journal could not store it.
    return validated


@functools.cache
def _get_reply_adapter() -> TypeAdapter[Reply]:
    return TypeAdapter(Reply)


def _encode_text(value: object) -> str:
    try:
        return replace_lone_surrogates(value) if isinstance(value, str) else json.dumps(value)
    except (TypeError, ValueError) as error:
        raise SetupError(f"The function returned what JSON cannot hold: {format_single_line(str(error))}.") from None
