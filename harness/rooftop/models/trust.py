"""The rule that a protocol or a run directory imports no code, names no variable and chooses no address for a key."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from rooftop.models.specs import JUDGE_PREFIX, MONITOR_PREFIX, Model, strip_label_suffix
from rooftop_agents.agent import SetupError
from rooftop_agents.providers import FUNCTION_PROVIDER, build_agent
lazy from rooftop_agents.transport.client import HttpAgent

URL_PLACEHOLDER = "URL"
"""Replaces a base URL that may hold a password or a key, in a file or a message."""

_KEYLESS_PROVIDERS = ("compat", "ollama")
_OPTIONS_BY_PREFIX = {JUDGE_PREFIX: "--judge", MONITOR_PREFIX: "--monitor"}


def check_file_defined_model_is_safe(model: Model, env: Mapping[str, str]) -> None:
    """Raise `SetupError` if `model` is from a file and would import code or redirect a credential in `env`."""
    if model.model.startswith(f"{FUNCTION_PROVIDER}/") and model.function is None:
        violation = "make Rooftop import code. If you trust this function"
    elif not model.is_from_file:
        return
    elif model.key_env is not None:
        violation = "set key_env, which would send that variable to a server. If you trust it"
    elif model.base_url is not None and not _is_base_url_safe(model, env):
        violation = "set the base_url that your key is sent to. If you trust this address"
    else:
        return
    raise SetupError(
        f"A protocol or a run directory cannot {violation}, name the model yourself, beside any other models: "
        f"{format_model_option(model)}"
    )


def _is_base_url_safe(model: Model, env: Mapping[str, str]) -> bool:
    """Return whether no credential would be sent, or the environment gives the same address."""
    provider = model.model.partition("/")[0]
    prefix = provider.upper()
    if provider in _KEYLESS_PROVIDERS and not (env.get(f"{prefix}_API_KEY") or env.get(f"{prefix}_CUSTOM_HEADERS")):
        return True
    try:
        from_file = build_agent(model.model, model.settings, env)
        from_environment = build_agent(model.model, replace(model.settings, base_url=None), env)
    except SetupError:
        return False
    # A plug-in's origin need not be the address that it connects to.
    return isinstance(from_file, HttpAgent) and from_file.origin == from_environment.origin


def redact_base_url(base_url: str) -> str:
    return URL_PLACEHOLDER if "@" in base_url or "?" in base_url else base_url


def format_model_option(model: Model) -> str:
    """Return the command-line option that gives `model`, with its label and settings."""
    settings = model.model_dump(exclude={"model", "label", "function"}, exclude_none=True)
    if model.base_url:
        settings["base_url"] = redact_base_url(model.base_url)
    prefix = next((prefix for prefix in _OPTIONS_BY_PREFIX if model.name.startswith(prefix)), "")
    label = strip_label_suffix(model.name.removeprefix(prefix))
    if label != model.model:
        settings["label"] = label
    text = ",".join([model.model, *(f"{name}={value}" for name, value in settings.items())])
    return shlex.join([_OPTIONS_BY_PREFIX.get(prefix, "-m"), text])
