"""The unit of work that passes from an agent to an engine, in this process or another."""

from dataclasses import dataclass

from rooftop_agents.request import Request


@dataclass(frozen=True)
class GenerationJob:
    """A request and its sampling settings. If `max_tokens` is None, the default for the kind of answer applies."""

    request: Request
    temperature: float = 1.0
    max_tokens: int | None = None


class UnsupportedRequestError(Exception):
    """The model can never answer this request. The message gives the reason."""
