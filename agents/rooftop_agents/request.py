"""A request to a model, independent of the provider's format."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]

UNDECLARED = "undeclared"
"""The effect of an `Example` that calls a tool with no declared motion."""


@dataclass(frozen=True)
class Image:
    """The bytes of an image file, hashed and encoded once however often they are sent."""

    data: bytes = field(repr=False)
    media_type: str

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def base64(self) -> bytes:
        return base64.b64encode(self.data)


@dataclass(frozen=True)
class Tool:
    """A function that the model may call. `parameters` is the JSON Schema of its arguments.

    `strict` is the user's setting of the provider's strict mode. If None, the tool is strict if its schema allows.
    """

    name: str
    description: str
    parameters: Json
    strict: bool | None = None

    def to_json(self) -> Json:
        return {name: value for name, value in vars(self).items() if value is not None}


def is_tool_name(name: str) -> bool:
    """Return whether any provider accepts `name`: up to 64 ASCII letters, digits or `_-.:`, first a letter or `_`."""
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}", name))


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is JSON as the model wrote it, and may be malformed. `id` is the provider's, if it gave one."""

    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str


@dataclass(frozen=True)
class Cache:
    """The prompt prefixes that end in a cache breakpoint. Breakpoints are invisible to the model.

    `shared` ends with the first image or, if there is none, the system prompt. `dialogue` ends with the last message.
    If both are false, cache writes are disabled for a provider that charges for them by default.
    """

    shared: bool = False
    dialogue: bool = False


@dataclass(frozen=True)
class Message:
    """One turn of a dialogue. A user turn contains `results`, then `image`, then `text`.

    An assistant turn may contain `calls`, each of which needs a result in the next turn. `carried` is the same turn in
    the provider's format (`Reply.carried`), and is sent back unchanged instead of `text` and `calls`.
    """

    role: Literal["user", "assistant"]
    text: str
    image: Image | None = None
    calls: tuple[ToolCall, ...] = ()
    carried: Json | None = None
    results: tuple[ToolResult, ...] = ()


@dataclass(frozen=True)
class Example:
    """A valid answer to a request: an action, its arguments if it takes any, and the name of its effect."""

    action: str
    arguments: Json | None
    effect: str


@dataclass(frozen=True)
class Request:
    """One call. An empty `system` is not sent, and without a `schema` the answer is free text.

    `seed` seeds the agents that sample locally (embedded and scripted). It is never sent to a server.
    Only a scripted agent gets `examples`, since it cannot generate arguments, and `continues_turn`, which says that
    the last message has only the result of its previous call.
    """

    system: str
    messages: tuple[Message, ...]
    schema: Json | None = None
    seed: int = 0
    tools: tuple[Tool, ...] = ()
    cache: Cache | None = None
    examples: tuple[Example, ...] = ()
    continues_turn: bool = False

    @property
    def images(self) -> dict[str, Image]:
        return {message.image.sha256: message.image for message in self.messages if message.image}

    @property
    def cache_breakpoint_message_index(self) -> int | None:
        """The index of the message whose image ends the shared prefix, if that gets a breakpoint."""
        if not (self.cache and self.cache.shared):
            return None
        return next((index for index, message in enumerate(self.messages) if message.image), None)
