"""Merge the server-sent events of a chat completion that a gateway streamed although no stream was requested."""

from rooftop_agents.request import Json
from rooftop_agents.wires.fields import count, get_json_objects_at_path, get_nested_value, parse, string

_TEXT_FIELDS = ("content", "refusal", "reasoning", "reasoning_content")


def merge_stream_events(raw: str) -> Json:
    """Return the body that the events in `raw` add up to, or {}. An incomplete stream has the finish reason `abort`."""
    events = [line[5:].strip() for line in raw.removeprefix("\ufeff").split("\n") if line.startswith("data:")]
    body: Json = {}
    texts: dict[str, list[str]] = {name: [] for name in _TEXT_FIELDS}
    calls: dict[int, Json] = {}
    reason = "stop" if "[DONE]" in events else "abort"
    for chunk in map(parse, events):
        body |= {name: value for name, value in chunk.items() if value}
        for choice in get_json_objects_at_path(chunk, "choices")[:1]:
            reason = string(choice, "finish_reason") or reason
            delta = choice.get("delta") or choice.get("message")
            for name, fragments in texts.items():
                fragments.append(string(delta, name))
            for index, call_delta in enumerate(get_json_objects_at_path(delta, "tool_calls")):
                _append_call_delta(calls.setdefault(count(call_delta, "index") or index, {}), call_delta)
    if "choices" not in body:
        return body
    message: Json = {name: "".join(fragments) for name, fragments in texts.items() if any(fragments)}
    if calls:
        message["tool_calls"] = list(calls.values())
    return body | {"choices": [{"finish_reason": reason, "message": message}]}


def _append_call_delta(call: Json, call_delta: Json) -> None:
    function = call.get("function", {"name": "", "arguments": ""})
    call["id"] = call.get("id") or get_nested_value(call_delta, "id")
    call["function"] = {
        name: accumulated + string(call_delta, "function", name) for name, accumulated in function.items()
    }
