"""Models hosted on Amazon Bedrock and Google's Vertex AI. The model's name determines the wire format."""

import re
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from rooftop_agents.agent import Agent, Settings, SetupError
from rooftop_agents.http_api import AUTHORIZATION_HEADER, HttpApi
from rooftop_agents.presets.dual_api import build_dual_api_agent
from rooftop_agents.presets.servers import APIS, SUPPORTED_SETTINGS
from rooftop_agents.request import Json, Request
from rooftop_agents.transport.endpoint import get_env_value
from rooftop_agents.wires import anthropic

_TOKEN_VARIABLE, _KEY_VARIABLE, _PROJECT_VARIABLE = "VERTEX_ACCESS_TOKEN", "VERTEX_API_KEY", "GOOGLE_CLOUD_PROJECT"

_GPT_ON_BEDROCK = r"\bopenai\.gpt-(?!oss)"
_UNDER_OPENAI_PATH = rf"{_GPT_ON_BEDROCK}|\bgoogle\.gemma-[4-9]|\bxai\."
"""Bedrock's Mantle host serves these at /openai/v1, and the other models that are not Claude at /v1."""

_REGIONAL_FACTOR = 1.1
_REGIONAL_SURCHARGE_MODELS = r"claude-\w+-(4-[5-9]|[5-9])\b|gemini-(3\.1-flash-lite$|3\.[5-9]|[4-9])"


def build_bedrock_agent(model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
    region = _read_region(env, "AWS_REGION", "AWS_DEFAULT_REGION")
    base_url = settings.base_url or get_env_value(env, "BEDROCK_BASE_URL")
    if not (region or base_url):
        raise SetupError("AWS_REGION is not set. Set it to a region such as us-east-1.")

    def configure_for_bedrock(api: HttpApi, version: str) -> HttpApi:
        return replace(
            api,
            base_url_env="BEDROCK_BASE_URL",
            base_url=f"https://bedrock-mantle.{region}.api.aws",
            version=version,
            keys={"AWS_BEARER_TOKEN_BEDROCK": AUTHORIZATION_HEADER},
            header_envs={},
            has_open_servers=False,
        )

    if "claude" in model:
        return configure_for_bedrock(APIS["anthropic"], "/anthropic/v1").agent(model, settings, env)
    if re.search(_GPT_ON_BEDROCK, model):
        return build_dual_api_agent(
            configure_for_bedrock(APIS["azure"], "/openai/v1"), lambda request: True, model, settings, env
        )
    uses_openai_path = re.search(_UNDER_OPENAI_PATH, model) or "://bedrock-runtime" in base_url
    open_model_api = replace(APIS["compat"], key_required=True, own_server=False)
    return configure_for_bedrock(open_model_api, "/openai/v1" if uses_openai_path else "/v1").agent(
        model, settings, env
    )


def build_vertex_agent(model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
    """Authenticate with a project and an access token or, for Gemini only, with an API key."""
    project, location = get_env_value(env, _PROJECT_VARIABLE), _get_vertex_location(model, env)
    if "claude" in model:
        if not project:
            raise SetupError(f"{_PROJECT_VARIABLE} is not set. Claude on Vertex needs it, and {_TOKEN_VARIABLE}.")
        api = replace(APIS["anthropic"], write=_build_vertex_claude_body, version="/v1", headers={}, header_envs={})
        api = replace(api, has_open_servers=False)
        path = "/publishers/anthropic/models/{model}:rawPredict"
    else:
        if not (_uses_access_token(model, env) or get_env_value(env, _KEY_VARIABLE) or settings.key_env):
            missing = " and ".join(
                name for name in (_PROJECT_VARIABLE, _TOKEN_VARIABLE) if not get_env_value(env, name)
            )
            raise SetupError(f"No credentials. Set {missing} to sign with a token, or else {_KEY_VARIABLE}.")
        api = replace(APIS["google"], version="/v1beta1", takes=SUPPORTED_SETTINGS)
        path = "/publishers/google/models/{model}:generateContent"
    if _uses_access_token(model, env):
        keys, path = (
            {_TOKEN_VARIABLE: AUTHORIZATION_HEADER},
            f"/projects/{quote(project, safe='')}/locations/{location}{path}",
        )
    else:
        keys = {_KEY_VARIABLE: "x-goog-api-key"}
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    base_url = f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    api = replace(api, base_url_env="VERTEX_BASE_URL", base_url=base_url, path=path, keys=keys)
    return api.agent(model, settings, env)


def get_regional_price_factor(model_id: str, env: Mapping[str, str]) -> float:
    """Return the price of `model_id` in the region that `env` selects, relative to the listed (global) price."""
    provider, _, model = model_id.partition("/")
    if provider != "vertex" or not re.search(_REGIONAL_SURCHARGE_MODELS, model) or not _uses_access_token(model, env):
        return 1.0
    return 1.0 if get_env_value(env, "GOOGLE_CLOUD_LOCATION") in ("", "global") else _REGIONAL_FACTOR


def _uses_access_token(model: str, env: Mapping[str, str]) -> bool:
    return "claude" in model or bool(get_env_value(env, _PROJECT_VARIABLE) and get_env_value(env, _TOKEN_VARIABLE))


def _get_vertex_location(model: str, env: Mapping[str, str]) -> str:
    location = _read_region(env, "GOOGLE_CLOUD_LOCATION")
    return location if location and _uses_access_token(model, env) else "global"


def _build_vertex_claude_body(model: str, request: Request, settings: Settings) -> Json:
    body = anthropic.build_body(model, request, settings)
    del body["model"]
    return body | {"anthropic_version": anthropic.API_VERSION}


def _read_region(env: Mapping[str, str], *names: str) -> str:
    """Return the first of the variables `names` that is set. It is validated because it becomes part of the host."""
    for name in names:
        if region := get_env_value(env, name):
            if not re.fullmatch(r"[a-z][a-z0-9-]{0,40}", region):
                raise SetupError(f"{name} is not the name of a region, such as us-east-1.")
            return region
    return ""
