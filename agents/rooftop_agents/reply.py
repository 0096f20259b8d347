"""A model's reply, independent of the provider's format."""

from dataclasses import dataclass
from typing import Literal

from rooftop_agents.request import Json, ToolCall

READER_VERSION = 5
"""Incremented whenever a raw reply would parse differently, so that an audit can tell that from corruption."""

ReplyKind = Literal["text", "refused", "blocked", "truncated", "empty", "invalid", "error"]

Remedy = Literal["retry", "slow_down", "skip", "stop"]
"""The action after an error: retry; retry and throttle the model; leave the call pending; stop the model."""


@dataclass(frozen=True)
class Usage:
    """Billed tokens. `input_tokens` includes the cached ones, and `output_tokens` includes reasoning.

    `is_us_only` is whether Anthropic confined the inference to the US, which costs more.
    """

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    charged_usd: float | None = None
    is_us_only: bool = False


@dataclass(frozen=True)
class Reply:
    """A parsed reply. Only the kind `text` can contain an answer, and only `error` is ever retried.

    `text` is the answer, the refusal or the truncated fragment. `detail` is the provider's reason and the advice.
    `probabilities` holds the probability of each value of the first enum field, if the agent knows them exactly.
    `reasoning` is never the answer; `reasoning_form` says whether it is verbatim or a summary. With `calls`, `text` is
    the text that accompanies them. `carried` is a turn with calls or reasoning in the provider's format, to be sent
    back in the next request. `reply_id` is the id in the body, `backend` is the upstream provider behind a router, and
    `tier` is the service tier that was used.
    """

    kind: ReplyKind
    text: str = ""
    detail: str = ""
    remedy: Remedy | None = None
    retry_after_s: float | None = None
    served_model: str | None = None
    request_id: str | None = None
    usage: Usage | None = None
    probabilities: dict[str, float] | None = None
    reasoning: str = ""
    reasoning_form: Literal["summary", "raw"] | None = None
    calls: tuple[ToolCall, ...] = ()
    carried: Json | None = None
    reply_id: str | None = None
    backend: str | None = None
    tier: str | None = None
