"""The rule that stored answers are valid only for the code and the server that gave them.

The journal records each answer's origin: a URL without credentials, the commit or hash of some weights, or a
function's fingerprint. Resuming and reuse both compare it with the origin that the model has now.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from rooftop.models.agents import read_environment
from rooftop.models.functions import load_function
from rooftop.models.specs import Model
from rooftop_agents.agent import SetupError
from rooftop_agents.providers import FUNCTION_PROVIDER, build_agent
from rooftop_agents.transport.endpoint import get_env_value, is_same_server
lazy from rooftop_agents.hf.agent import resolve_hub_model_origin as resolve_hub_origin
lazy from rooftop_agents.local.source import parse_model_source, pin_revision

_PLACEHOLDER_KEY_ENV = "ROOFTOP_PLACEHOLDER_KEY"


class ModelIdentity:
    """The current origin of `model`. It is resolved on first use, since that can import code or hash weights."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.is_unresolved = False
        """Whether a comparison was skipped because the model cannot be set up. The run must then not continue."""

    @property
    def is_function(self) -> bool:
        return self.model.model.startswith(f"{FUNCTION_PROVIDER}/")

    @cached_property
    def origin(self) -> str | None:
        """The origin that a new answer would have. None if it is known only once the agent is open."""
        try:
            return _resolve_model_answer_origin(self.model)
        except SetupError:
            self.is_unresolved = True
            return None

    def find_mismatch(self, stored_origins: Iterable[str | None]) -> str | None:
        """Return why answers from `stored_origins` are invalid for this model, or None if they are valid."""
        for stored_origin in stored_origins:
            if stored_origin is None or self.origin is None or is_same_server(stored_origin, self.origin):
                continue
            if self.is_function:
                return f"the source or the bound arguments of {self.model.name} have changed"
            return f"{self.model.name} was at {stored_origin}, and is now at {self.origin}"
        return None


def _resolve_model_answer_origin(model: Model) -> str | None:
    provider, _, name = model.model.partition("/")
    if provider == FUNCTION_PROVIDER:
        if model.function is None:
            raise SetupError("The function was not given.")
        return load_function(model.function).origin
    hub_token = get_env_value(read_environment(), "HF_TOKEN") or None
    if provider == "local":
        return pin_revision(parse_model_source(name), hub_token).label
    if provider == "hf":
        return resolve_hub_origin(name, hub_token)
    return _resolve_url(model)


def _resolve_url(model: Model) -> str | None:
    """A finished run needs no key, so a placeholder replaces a missing one. Nothing is sent."""
    env = read_environment()
    try:
        agent = build_agent(model.model, model.settings, env)
    except SetupError:
        settings = replace(model.settings, key_env=_PLACEHOLDER_KEY_ENV)
        agent = build_agent(model.model, settings, env | {_PLACEHOLDER_KEY_ENV: "placeholder"})
    # A plug-in's origin need not exist before `open`.
    origin = getattr(agent, "origin", None)
    return origin if isinstance(origin, str) and "://" in origin else None
