"""Each provider's HTTP API, with the URL and environment conventions of the vendor's own SDK."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from rooftop_agents.agent import Agent, Settings
from rooftop_agents.http_api import AUTHORIZATION_HEADER, BodyBuilder, HttpApi
from rooftop_agents.presets.dual_api import build_dual_api_agent
from rooftop_agents.request import Json, Request
from rooftop_agents.transport.endpoint import get_env_value
from rooftop_agents.validation.provider_limits import find_claude_strict_problem, find_openai_strict_problem
from rooftop_agents.wires import anthropic, chat, dual_api, gemini, ollama, responses
from rooftop_agents.wires.fields import present

_OLLAMA_PORT = 11434

_GOOGLE_VERSION = "v1beta"
"""Google's SDK defaults to v1, which gets new fields and models later."""

SUPPORTED_SETTINGS = ("effort", "max_tokens", "temperature", "reasoning", "strict_tools")
_FLEX_SUPPORTED_SETTINGS = (*SUPPORTED_SETTINGS, "tier")


def _build_chat_body(model: str, request: Request, settings: Settings, limit_field: str = "max_tokens") -> Json:
    return chat.build_body(model, replace(request, cache=None), settings, limit_field=limit_field)


_build_modern_chat_body = partial(_build_chat_body, limit_field="max_completion_tokens")


def _build_groq_body(model: str, request: Request, settings: Settings) -> Json:
    return _build_modern_chat_body(model, request, settings) | (
        {"include_reasoning": True} if settings.reasoning else {}
    )


def _build_openrouter_body(model: str, request: Request, settings: Settings) -> Json:
    def find_strict_problem(schema: Json) -> str | None:
        return find_openai_strict_problem(schema) or (
            find_claude_strict_problem(schema) if model.startswith("anthropic/") else None
        )

    body = chat.build_body(model, request, replace(settings, effort=None), find_strict_problem=find_strict_problem)
    reasoning = present(effort=settings.effort, exclude=False if settings.reasoning else None)
    # Without require_parameters it silently drops what a backend lacks, the schema included.
    return body | present(reasoning=reasoning or None, provider={"require_parameters": True})


def _build_chat_api(
    name: str, base_url: str | None, write: BodyBuilder = _build_chat_body, version: str = ""
) -> HttpApi:
    return HttpApi(
        chat.WIRE,
        write,
        chat.parse_reply,
        path="/chat/completions",
        base_url_env=f"{name}_BASE_URL",
        base_url=base_url,
        version=version,
        keys={f"{name}_API_KEY": AUTHORIZATION_HEADER},
        takes=SUPPORTED_SETTINGS,
    )


APIS = {
    "openai": HttpApi(
        responses.WIRE,
        responses.build_body,
        responses.parse_reply,
        path="/responses",
        base_url_env="OPENAI_BASE_URL",
        base_url="https://api.openai.com/v1",
        keys={"OPENAI_API_KEY": AUTHORIZATION_HEADER},
        takes=_FLEX_SUPPORTED_SETTINGS,
        header_envs={"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"},
        has_open_servers=True,
    ),
    "anthropic": HttpApi(
        anthropic.WIRE,
        anthropic.build_body,
        anthropic.parse_reply,
        path="/messages",
        base_url_env="ANTHROPIC_BASE_URL",
        base_url="https://api.anthropic.com",
        version="/v1",
        keys={"ANTHROPIC_API_KEY": AUTHORIZATION_HEADER, "ANTHROPIC_AUTH_TOKEN": AUTHORIZATION_HEADER},
        # This version of the API rejects temperature.
        takes=("effort", "max_tokens", "reasoning", "strict_tools"),
        headers={"anthropic-version": anthropic.API_VERSION},
        header_envs={"ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id"},
        has_open_servers=True,
    ),
    "google": HttpApi(
        gemini.WIRE,
        gemini.build_body,
        gemini.parse_reply,
        path="/models/{model}:generateContent",
        base_url_env="GOOGLE_GEMINI_BASE_URL",
        base_url="https://generativelanguage.googleapis.com",
        version=f"/{_GOOGLE_VERSION}",
        keys={"GOOGLE_API_KEY": "x-goog-api-key", "GEMINI_API_KEY": "x-goog-api-key"},
        timeout_header="X-Server-Timeout",
        takes=_FLEX_SUPPORTED_SETTINGS,
    ),
    "xai": _build_chat_api("XAI", "https://api.x.ai/v1", _build_modern_chat_body),
    "openrouter": replace(
        _build_chat_api("OPENROUTER", "https://openrouter.ai/api/v1", _build_openrouter_body),
        takes=_FLEX_SUPPORTED_SETTINGS,
    ),
    "azure": replace(
        _build_chat_api("AZURE_OPENAI", None, _build_modern_chat_body, "/openai/v1"),
        wire=dual_api.WIRE,
        read=dual_api.parse_reply,
        base_url_env="AZURE_OPENAI_ENDPOINT",
        keys={"AZURE_OPENAI_API_KEY": "api-key", "AZURE_OPENAI_AD_TOKEN": AUTHORIZATION_HEADER},
    ),
    "groq": replace(
        _build_chat_api("GROQ", "https://api.groq.com", _build_groq_body, "/openai/v1"), takes=_FLEX_SUPPORTED_SETTINGS
    ),
    "mistral": _build_chat_api("MISTRAL", "https://api.mistral.ai", version="/v1"),
    "together": _build_chat_api("TOGETHER", "https://api.together.ai", version="/v1"),
    "ollama": HttpApi(
        ollama.WIRE,
        ollama.build_body,
        ollama.parse_reply,
        path="/api/chat",
        base_url_env="OLLAMA_HOST",
        base_url=f"http://127.0.0.1:{_OLLAMA_PORT}",
        keys={"OLLAMA_API_KEY": AUTHORIZATION_HEADER},
        key_required=False,
        takes=("effort", "max_tokens", "temperature", "reasoning", "context_tokens"),
        has_open_servers=True,
    ),
    "compat": replace(_build_chat_api("COMPAT", None), key_required=False, own_server=True, has_open_servers=True),
}


def build_google_agent(model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
    version = get_env_value(env, "GOOGLE_GENAI_API_VERSION") or _GOOGLE_VERSION
    version = "v1beta" if version == "beta" else quote(version, safe="")
    return replace(APIS["google"], version=f"/{version}").agent(model.removeprefix("models/"), settings, env)


def build_azure_agent(model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
    """OpenAI's newer models take tools only through Responses. Every deployment has Chat Completions."""
    api, api_version = APIS["azure"], get_env_value(env, "OPENAI_API_VERSION")
    if api_version and "/openai/v1" not in (settings.base_url or get_env_value(env, api.base_url_env)):
        path = f"/openai/deployments/{{model}}/chat/completions?api-version={quote(api_version, safe='')}"
        api = replace(api, version="", path=path)
    return build_dual_api_agent(api, lambda request: bool(request.tools), model, settings, env)


def build_ollama_agent(model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
    api = APIS["ollama"]
    settings = replace(settings, base_url=settings.base_url and _normalise_ollama_url(settings.base_url.strip()))
    return api.agent(
        model, settings, {**env, api.base_url_env: _normalise_ollama_url(get_env_value(env, api.base_url_env))}
    )


def _normalise_ollama_url(host: str) -> str:
    """Complete `host`, a value of OLLAMA_HOST that may lack the scheme, the host name or the port."""
    if not host or "://" in host:
        return host
    address, slash, path = host.partition("/")
    address = f"127.0.0.1{address}" if address.startswith(":") else address
    port = "" if re.search(r":[0-9]+$", address) else f":{_OLLAMA_PORT}"
    return f"http://{address}{port}{slash}{path}"
