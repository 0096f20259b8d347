"""Anthropic's Message Batches API, whose paths follow that of the Messages API."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from rooftop_agents.agent import is_batch_id
from rooftop_agents.request import Json
from rooftop_agents.wires.fields import count, get_json_objects_at_path, get_nested_value, parse, string

PATH = "/batches"
MAX_BYTES = 100_000_000
"""Well below the provider's 256 MB, since the whole batch is held in memory and sent in one request."""
MAX_CALLS = 100_000

_REQUEST_STATES = ("processing", "succeeded", "errored", "canceled", "expired")
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


@dataclass(frozen=True)
class BatchState:
    """The provider's state of a batch. `created` is a Unix time. Only the `succeeded` calls are billed."""

    id: str
    created: float | None
    size: int
    ended: bool
    cancelled: bool
    succeeded: int | None


@dataclass(frozen=True)
class BatchResult:
    """One call's outcome, as the status and body that a direct call would have returned.

    For a call that never ran, `status` is None and `raw` is the provider's result type.
    """

    custom_id: str
    status: int | None
    raw: str


def build_batch_body(bodies: Mapping[str, Json]) -> Json:
    """Build the request body of a batch from `bodies`, which are keyed by custom id."""
    return {"requests": [{"custom_id": custom_id, "params": body} for custom_id, body in bodies.items()]}


def parse_batch_state(body: Json) -> BatchState | None:
    if not is_batch_id(string(body, "id")) or not string(body, "processing_status"):
        return None
    return BatchState(
        id=body["id"],
        created=_parse_unix_time(string(body, "created_at")),
        size=sum(count(body, "request_counts", name) or 0 for name in _REQUEST_STATES),
        ended=body["processing_status"] == "ended",
        cancelled=bool(body.get("cancel_initiated_at")),
        succeeded=count(body, "request_counts", "succeeded"),
    )


def parse_batch_page(body: Json) -> tuple[list[BatchState], bool] | None:
    """Parse one page of the batch list into its states, newest first, and whether older batches exist."""
    states = [state for entry in get_json_objects_at_path(body, "data") if (state := parse_batch_state(entry))]
    if not isinstance(body.get("data"), list) or len(states) < len(body["data"]):
        return None
    return states, bool(states and body.get("has_more"))


def parse_result_line(line: str) -> BatchResult | None:
    body = parse(line)
    custom_id, result_type = string(body, "custom_id"), string(body, "result", "type")
    if custom_id and result_type == "succeeded":
        return BatchResult(custom_id, 200, _format_compact_json(get_nested_value(body, "result", "message")))
    if custom_id and result_type == "errored":
        error = get_nested_value(body, "result", "error")
        error_type = string(error, "error", "type") or string(error, "type")
        return BatchResult(custom_id, _STATUS_OF_ERROR.get(error_type, 500), _format_compact_json(error))
    return BatchResult(custom_id, None, result_type) if custom_id and result_type in ("expired", "canceled") else None


def _format_compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _parse_unix_time(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError, OverflowError:
        return None
