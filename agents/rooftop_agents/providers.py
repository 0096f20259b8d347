"""Look up a provider by name, to build its agent, get its capabilities or parse one of its stored replies."""

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache
lazy from difflib import get_close_matches
lazy from importlib.metadata import EntryPoint, entry_points

from rooftop_agents.abilities import Abilities
from rooftop_agents.agent import BATCH, FLEX, Agent, Settings, SetupError
from rooftop_agents.presets import PRESETS
from rooftop_agents.presets.models import apply_model_overrides
from rooftop_agents.presets.models import find_setting_warnings as find_setting_warnings
from rooftop_agents.presets.models import get_output_token_limit as get_output_token_limit
from rooftop_agents.presets.servers import APIS
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json
from rooftop_agents.text import format_single_line
from rooftop_agents.wires import plain
from rooftop_agents.wires.output_limit import apply_output_limit
from rooftop_agents.wires.safe_parsing import ReplyParser, format_exception_location, parse_reply_safely

ENTRY_POINT_GROUP = "rooftop.providers"

BUILT_IN_PROVIDERS = tuple(PRESETS)
FUNCTION_PROVIDER = "python"
"""The provider under which a run stores a `FunctionAgent`, which `build_agent` never builds: it would import code."""

_PARSERS_BY_WIRE: dict[str, ReplyParser] = {plain.WIRE: plain.parse_reply} | {
    api.wire: api.read for api in APIS.values()
}
_PROVIDER_ALIASES = {"gemini": "google", "claude": "anthropic", "grok": "xai", "vllm": "compat", "lmstudio": "compat"}


@dataclass(frozen=True)
class Provider:
    """The object that an entry point in the group `rooftop.providers` refers to.

    `build` takes the model's name, its settings and the environment. The `wire` of the agent that it returns is either
    a built-in wire or the entry point's name, by which the audit finds `read`. If `abilities` is None, the provider is
    treated as a hosted model without tools, priced under the entry point's name.
    """

    build: Callable[[str, Settings, Mapping[str, str]], Agent]
    read: ReplyParser
    abilities: Abilities | None = None


def list_provider_names() -> list[str]:
    return [*BUILT_IN_PROVIDERS, *sorted(_get_entry_points().keys() - set(BUILT_IN_PROVIDERS))]


def get_model_capabilities(model_id: str) -> Abilities:
    """Return the capabilities of `model_id`: "provider/model" or a bare provider, even an unknown one."""
    provider = model_id.partition("/")[0]
    if provider in PRESETS:
        return apply_model_overrides(PRESETS[provider].abilities, model_id)
    if provider == FUNCTION_PROVIDER:
        # Not free: the function may call anything.
        return Abilities(own_code=True, runs_here=True, tools=True)
    with contextlib.suppress(SetupError):
        if provider in _get_entry_points() and (declared_abilities := _load_plug_in(provider).abilities):
            return declared_abilities
    return Abilities(price_list=provider)


def build_agent(model_id: str, settings: Settings, env: Mapping[str, str], executor: Executor | None = None) -> Agent:
    """Build the agent for "provider/model", or raise `SetupError`. Nothing is sent and nothing is downloaded."""
    name, _, model = model_id.partition("/")
    try:
        if not model or model != model.strip() or not model_id.isprintable():
            raise SetupError("Write a model as provider/model, such as openai/gpt-6-luna.")
        has_batches = name in PRESETS and PRESETS[name].abilities.batch_factor is not None
        if settings.tier == BATCH and not has_batches:
            raise SetupError(describe_missing_batch_api(model_id))
        if settings.tier == FLEX and has_batches:
            raise SetupError("This provider cannot take the setting tier=flex. For half the price, use tier=batch.")
        # A batched request has the same body as a direct one, so the agent does not get the tier.
        return _build_provider_agent(
            name, model, replace(settings, tier=None) if has_batches else settings, env, executor
        )
    except SetupError as error:
        raise SetupError(f"{format_single_line(model_id, 200) or 'No model'}: {error}") from None


def describe_missing_batch_api(model_id: str) -> str:
    """Return the error message for `tier=batch` on `model_id`, whose provider has no batch API."""
    if get_model_capabilities(model_id).flex_factor < 1:
        return "Only the provider anthropic takes tier=batch. Here, tier=flex gives the same saving."
    return "Only the provider anthropic takes tier=batch, and openai and google have tier=flex. Remove it here."


def parse_stored_reply(wire: str, status: int, raw: str, request_body: Json | None = None) -> Reply | None:
    """Parse `status` and `raw` as the call with `request_body` did. Return None if `wire` has no installed parser."""
    try:
        read = _PARSERS_BY_WIRE.get(wire) or _load_plug_in(wire).read
    except SetupError:
        return None
    return apply_output_limit(wire, request_body or {}, parse_reply_safely(read, status, raw))


def _build_provider_agent(
    name: str, model: str, settings: Settings, env: Mapping[str, str], executor: Executor | None
) -> Agent:
    if name in PRESETS:
        return PRESETS[name].build(model, settings, env, executor)
    if name == FUNCTION_PROVIDER:
        raise SetupError("This model is a Python function. Pass the function itself to rooftop.run.")
    provider = _load_plug_in(name)
    try:
        agent = provider.build(model, settings, env)
        wire = agent.wire
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(f"The plug-in {name} raised {format_exception_location(error)}.") from None
    if wire != name and wire not in _PARSERS_BY_WIRE:
        raise SetupError(f"The plug-in must name its wire {name!r}, not {wire!r}, or no audit could find its parser.")
    return agent


def _load_plug_in(name: str) -> Provider:
    entry_point = _get_entry_points().get(name)
    if entry_point is None:
        raise SetupError(describe_unknown_provider(name))
    try:
        provider = entry_point.load()
    except Exception as error:
        cause = format_single_line(str(error)) if isinstance(error, ImportError) else format_exception_location(error)
        raise SetupError(f"The plug-in {entry_point.value} did not load: {cause}.") from None
    if not isinstance(provider, Provider):
        raise SetupError(f"The plug-in {entry_point.value} is not a rooftop_agents.providers.Provider.")
    return provider


def describe_unknown_provider(name: str) -> str:
    names = list_provider_names()
    close_matches = get_close_matches(name.lower(), [*names, *_PROVIDER_ALIASES], n=1)
    suggestion = f" Did you mean {_PROVIDER_ALIASES.get(close_matches[0], close_matches[0])}?" if close_matches else ""
    return f"There is no provider {format_single_line(name, 80)!r}.{suggestion} The providers are {', '.join(names)}."


@cache
def _get_entry_points() -> dict[str, EntryPoint]:
    return {entry_point.name: entry_point for entry_point in entry_points(group=ENTRY_POINT_GROUP)}
