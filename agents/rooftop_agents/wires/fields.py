"""Read fields from JSON of any shape. A field of the wrong type is treated as absent."""

import json
from typing import Any

from rooftop_agents.reply import Usage
from rooftop_agents.request import Json, ToolCall
from rooftop_agents.text import replace_lone_surrogates

_MAX_COUNT = 10**12
_MAX_DEPTH = 100
_TICKS_PER_USD = 10**10


def parse(raw: str) -> Json:
    """Parse `raw` as a JSON object. Return an empty dict if it is anything else."""
    try:
        body = json.loads(raw.removeprefix("\ufeff"))
    except ValueError, RecursionError:
        return {}
    # Google sometimes wraps an error in an array.
    if isinstance(body, list) and len(body) == 1 and get_nested_value(body[0], "error"):
        body = body[0]
    return body if isinstance(body, dict) and not _exceeds_max_depth(body) else {}


def _exceeds_max_depth(body: Json) -> bool:
    """Check a fixed depth: the JSON parser's limit varies with the call stack, and a call and its audit must agree."""
    level: list[Any] = [body]
    for _ in range(_MAX_DEPTH):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True


def get_nested_value(value: Any, *path: str) -> Any:
    """Return the item of `value` at the key sequence `path`, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *path: str) -> str:
    """Return the string at `path` in `value`, or ""."""
    field = get_nested_value(value, *path)
    return field if isinstance(field, str) else ""


def get_json_objects_at_path(value: Any, *path: str) -> list[Json]:
    """Return the JSON objects in the list at `path` in `value`."""
    field = get_nested_value(value, *path)
    return [item for item in field if isinstance(item, dict)] if isinstance(field, list) else []


def count(value: Any, *path: str) -> int | None:
    """Return the non-negative number at `path` in `value` as an int, or None."""
    field = get_nested_value(value, *path)
    return int(field) if type(field) in (int, float) and 0 <= field < _MAX_COUNT else None


def usage(
    input_tokens: int | None,
    output_tokens: int | None,
    cached: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
    charged_usd: float | None = None,
) -> Usage | None:
    """Build a `Usage` with each part clamped to its total. Return None if a total is missing: unknown is not zero."""
    if input_tokens is None or output_tokens is None:
        return None
    cached = min(cached or 0, input_tokens)
    cache_write = min(cache_write or 0, input_tokens - cached)
    return Usage(input_tokens, output_tokens, cached, cache_write, min(reasoning or 0, output_tokens), charged_usd)


def compute_output_tokens(
    input_count: int | None, output_count: int | None, total_count: int | None
) -> tuple[int | None, int]:
    """Return the full output token count, and the part that is in `total_count` but not in `output_count`.

    Some servers omit reasoning tokens from their output count.
    """
    if input_count is None or total_count is None or total_count < input_count + (output_count or 0):
        return output_count, 0
    full_output_count = total_count - input_count
    unreported_count = 0 if output_count is None else full_output_count - output_count
    return full_output_count, unreported_count


def parse_charge_usd(counts: Any) -> float | None:
    """Return the charge in US dollars that the usage object `counts` states, in xAI's or OpenRouter's field."""
    if type(ticks := get_nested_value(counts, "cost_in_usd_ticks")) is int and 0 <= ticks < _MAX_COUNT * _TICKS_PER_USD:
        return float(ticks / _TICKS_PER_USD)
    # With the user's own upstream key, `cost` is only the router's fee, and the backend charges the rest.
    paths = (
        [("cost",), ("cost_details", "upstream_inference_cost")] if get_nested_value(counts, "is_byok") else [("cost",)]
    )
    is_complete = all(count(counts, *path) is not None for path in paths)
    return float(sum(get_nested_value(counts, *path) for path in paths)) if is_complete else None


def parse_tool_call(call: Any, arguments_field: str, call_id: str) -> ToolCall:
    """Parse `call`, whose `arguments_field` may be an object or a JSON string, since gateways mix the two."""
    arguments = get_nested_value(call, arguments_field)
    if arguments is None:
        arguments = {}
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    name = replace_lone_surrogates(string(call, "name"))
    return ToolCall(name, replace_lone_surrogates(arguments), replace_lone_surrogates(call_id) or None)


def sanitise_provider_message(turn: Json) -> Json:
    """Return a copy of `turn` that is safe to send: without lone surrogates, NaN or image placeholders."""
    cleaned: Json = json.loads(
        replace_lone_surrogates(json.dumps(turn, ensure_ascii=False)),
        parse_constant=lambda _: None,
        object_hook=lambda json_object: {name: value for name, value in json_object.items() if name != "$image"},
    )
    return cleaned


def present(**fields: Any) -> Json:
    """Return the `fields` that are not None, in their order."""
    return {name: value for name, value in fields.items() if value is not None}
