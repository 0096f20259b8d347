"""The built-in providers: each one's agent factory and capabilities."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from rooftop_agents.abilities import Abilities, ImageLimits
from rooftop_agents.agent import Agent, Settings, check_settings
from rooftop_agents.presets import clouds, servers
from rooftop_agents.presets.servers import APIS
from rooftop_agents.request import Json
from rooftop_agents.transport.endpoint import get_env_value
from rooftop_agents.validation.provider_limits import SchemaLimits
lazy from rooftop_agents.hf.agent import HubAgent
lazy from rooftop_agents.local.agent import LocalAgent
lazy from rooftop_agents.local.grammar import find_grammar_problem
lazy from rooftop_agents.scripted import ScriptedAgent

type Env = Mapping[str, str]


@dataclass(frozen=True)
class ProviderPreset:
    """`build` takes the model's name, its settings, the environment and the executor of a cluster."""

    build: Callable[[str, Settings, Env, Executor | None], Agent]
    abilities: Abilities


def _build_local_agent(model: str, settings: Settings, env: Env, executor: Executor | None) -> Agent:
    return LocalAgent(model, settings, executor, get_env_value(env, "HF_TOKEN") or None)


def _build_hub_agent(model: str, settings: Settings, env: Env, executor: Executor | None) -> Agent:
    check_settings(settings, ("max_tokens", "temperature"))
    return HubAgent(model, settings, get_env_value(env, "HF_TOKEN") or None)


def _build_scripted_agent(model: str, settings: Settings, env: Env, executor: Executor | None) -> Agent:
    check_settings(settings, ())
    return ScriptedAgent(model)


def _build_http_preset(
    name: str, build: Callable[[str, Settings, Env], Agent] | None = None, **overrides: Any
) -> ProviderPreset:
    build_agent = build or APIS[name].agent
    default_abilities = Abilities(price_list=name, tools=True)
    return ProviderPreset(
        lambda model, settings, env, _: build_agent(model, settings, env), replace(default_abilities, **overrides)
    )


def _find_grammar_problem(schema: Json) -> str | None:
    """Defer the import of llguidance until a schema is checked."""
    return find_grammar_problem(schema)


_GRAMMAR_LIMITS = SchemaLimits(answer=_find_grammar_problem)
_CLAUDE_IMAGE_LIMITS = ImageLimits(
    max_side_px=8000, max_image_bytes=10 * 2**20, max_request_bytes=32 * 2**20, reduced_side_limit=(20, 2000)
)

PRESETS = {
    "local": ProviderPreset(
        _build_local_agent, Abilities(embedded=True, runs_here=True, free=True, concurrency=32, schemas=_GRAMMAR_LIMITS)
    ),
    "hf": ProviderPreset(
        _build_hub_agent, Abilities(runs_here=True, free=True, concurrency=1, schemas=_GRAMMAR_LIMITS)
    ),
    "scripted": ProviderPreset(_build_scripted_agent, Abilities(scripted=True, runs_here=True, free=True, tools=True)),
    "openai": _build_http_preset("openai", flex_factor=0.5),
    "anthropic": _build_http_preset("anthropic", batch_factor=0.5, images=_CLAUDE_IMAGE_LIMITS),
    "google": _build_http_preset("google", servers.build_google_agent, flex_factor=0.5),
    "xai": _build_http_preset(
        "xai", images=ImageLimits(("image/png", "image/jpeg"), max_image_bytes=20 * 2**20 * 4 // 3)
    ),
    "openrouter": _build_http_preset("openrouter", flex_factor=0.5),
    "azure": _build_http_preset("azure", servers.build_azure_agent),
    "bedrock": _build_http_preset("bedrock", clouds.build_bedrock_agent, price_list="aws"),
    "vertex": _build_http_preset("vertex", clouds.build_vertex_agent, price_list="google"),
    "groq": _build_http_preset("groq", images=ImageLimits(max_request_bytes=4 * 2**20)),
    "mistral": _build_http_preset("mistral"),
    "together": _build_http_preset("together"),
    # Ollama mostly runs one call at a time, and the wait in its queue counts against timeout_s.
    "ollama": _build_http_preset("ollama", servers.build_ollama_agent, price_list=None, concurrency=2),
    "compat": _build_http_preset("compat", price_list=None),
}
