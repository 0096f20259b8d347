"""The extension point for models: an agent makes one attempt at a request."""

import math
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Protocol

from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, Request

FLEX, BATCH = "flex", "batch"
BATCH_ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,199}$"
"""A batch id becomes part of a URL, so it must not contain path or query syntax."""

_GATEWAY_TIMEOUT_STATUSES = (408, 499, 502, 504, 520, 524, 598, 599)


class SetupError(Exception):
    """An agent is misconfigured. The message names the cause and the remedies, and contains no key."""


@dataclass(frozen=True)
class Settings:
    """One model's settings. None means unset, and an unset setting is not sent."""

    effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    context_tokens: int | None = None
    base_url: str | None = None
    key_env: str | None = None
    timeout_s: float | None = None
    reasoning: str | None = None
    tier: str | None = None
    strict_tools: bool | None = None


def check_settings(settings: Settings, supported_names: Collection[str]) -> None:
    """Raise `SetupError` if `settings` has an invalid value or sets a field that is not in `supported_names`."""
    unsupported_names = [
        name for name, value in asdict(settings).items() if value is not None and name not in supported_names
    ]
    if unsupported_names:
        advice = f"It takes {', '.join(supported_names)}." if supported_names else "It takes none."
        raise SetupError(f"This provider cannot take the setting {' or '.join(unsupported_names)}: remove it. {advice}")
    for name in ("max_tokens", "context_tokens", "timeout_s"):
        value = getattr(settings, name)
        if value is not None and not 0 < value < math.inf:
            raise SetupError(f"The setting {name} must be a number above 0, not {value}.")
    if settings.temperature is not None and not 0 <= settings.temperature < math.inf:
        raise SetupError(f"The setting temperature must be a number from 0 up, not {settings.temperature}.")
    for name, allowed_value in (("reasoning", "summary"), ("tier", FLEX)):
        if getattr(settings, name) not in (None, allowed_value):
            raise SetupError(f"The setting {name} takes only the value {allowed_value}.")
    if settings.effort is not None and not settings.effort.strip():
        raise SetupError("The setting effort is empty. Give a level, such as low, or remove it.")


@dataclass(frozen=True)
class Attempt:
    """One request and its outcome, as the journal stores them.

    `body` is the request as sent, with images as hashes (see `rooftop_agents.body`). `status` is None if no complete
    response arrived. Otherwise, parsing `status` and `raw` reproduces the kind, text and usage of `reply`. `sent` is
    False if no connection was made, in which case nothing was billed.
    """

    body: Json
    body_sha256: str
    status: int | None
    raw: str
    reply: Reply
    sent: bool = True

    @property
    def possibly_billed(self) -> bool:
        return self.reply.kind != "error" or self.reply.usage is not None or may_be_billed(self.status, self.sent)


def may_be_billed(status: int | None, sent: bool) -> bool:
    """Return whether the model may have run in a failed attempt: the response was cut off or a gateway timed out."""
    return sent and (status is None or 200 <= status < 300 or status in _GATEWAY_TIMEOUT_STATUSES)


def is_batch_id(text: str) -> bool:
    return bool(re.fullmatch(BATCH_ID_PATTERN, text))


class Agent(Protocol):
    """A model reached through any transport. Constructing one calls no model and downloads nothing."""

    @property
    def wire(self) -> str:
        """The wire format's name, by which `rooftop_agents.providers.parse_stored_reply` finds its parser."""

    @property
    def origin(self) -> str:
        """A URL without credentials, or the name and revision of the weights. It is final after `open`."""

    async def open(self) -> None:
        """Do the slow set-up, such as a download. May raise `SetupError`."""

    async def call(self, request: Request) -> Attempt:
        """Make one attempt. Calls may overlap. A failure is a reply of kind `error`, not an exception."""

    async def close(self) -> None:
        """Release connections and threads."""
