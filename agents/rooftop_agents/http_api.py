"""The declaration of an HTTP provider, from which its agents are built."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, urlunsplit

from rooftop_agents.agent import Agent, Settings, SetupError, check_settings
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, Request
from rooftop_agents.transport.endpoint import (
    Endpoint,
    build_basic_auth_token,
    find_url_secrets,
    get_env_value,
    read_custom_headers,
    read_header_value,
    split_base_url,
)
from rooftop_agents.wires.faults import adapt_error_advice
from rooftop_agents.wires.safe_parsing import ReplyParser
lazy from rooftop_agents.transport.client import HttpAgent
lazy from rooftop_agents.transport.self_hosted import SelfHostedAgent

type BodyBuilder = Callable[[str, Request, Settings], Json]

AUTHORIZATION_HEADER = "Authorization"
DEFAULT_TIMEOUT_S = 600.0
SLOW_TIMEOUT_S = 1800.0
"""For calls that may wait for capacity, or reason at length."""
_SLOW_EFFORTS = ("high", "xhigh", "max")
_MIN_SERVER_TIMEOUT_S = 10
"""Gemini rejects a shorter one."""
_TIMEOUT_MARGIN_FACTOR = 1.01
"""The client waits slightly longer than the server's timeout, so that the server's error response can arrive."""


@dataclass(frozen=True)
class HttpApi:
    """A wire format, a URL and an authentication scheme.

    The URL is the base URL, then `version` unless the base already ends in one, then `path`, in which `{model}` is
    replaced by the model's name. `keys` maps each environment variable that may hold the key to its header; the first
    that is set is used. `takes` names the settings that `write` sends, and any other is rejected. `timeout_header`
    sends the timeout in seconds to the server. `own_server` is true if the user runs the server.
    `has_open_servers` is true if Ollama or llama.cpp implements the API.
    """

    wire: str
    write: BodyBuilder
    read: ReplyParser
    path: str
    base_url_env: str
    keys: Mapping[str, str]
    base_url: str | None = None
    version: str = ""
    key_required: bool = True
    takes: tuple[str, ...] = ("effort", "max_tokens", "temperature")
    headers: Mapping[str, str] = field(default_factory=dict)
    header_envs: Mapping[str, str] = field(default_factory=dict)
    timeout_header: str | None = None
    own_server: bool = False
    has_open_servers: bool = False

    def agent(self, model: str, settings: Settings, env: Mapping[str, str]) -> Agent:
        """Build the agent for `model`, or raise `SetupError`."""
        check_settings(settings, (*self.takes, "base_url", "key_env", "timeout_s"))
        endpoint = self._build_endpoint(model, settings, env)
        is_slow = settings.tier or settings.effort in _SLOW_EFFORTS
        timeout_s = settings.timeout_s or (SLOW_TIMEOUT_S if is_slow else DEFAULT_TIMEOUT_S)
        margin_factor = 1.0
        if self.timeout_header:
            timeout_headers = {self.timeout_header: str(max(math.ceil(timeout_s), _MIN_SERVER_TIMEOUT_S))}
            endpoint = replace(endpoint, headers={**timeout_headers, **endpoint.headers})
            margin_factor = _TIMEOUT_MARGIN_FACTOR

        def build_body(request: Request) -> Json:
            return self.write(model, request, settings)

        def parse_reply(status: int, raw: str) -> Reply:
            reply = self.read(status, raw)
            return adapt_error_advice(reply, settings, self.own_server) if reply.kind == "error" else reply

        is_vendor_url = self.key_required and endpoint.url.startswith(f"{self.base_url}/")
        if self.has_open_servers and not is_vendor_url:
            return SelfHostedAgent(self.wire, build_body, parse_reply, endpoint, timeout_s * margin_factor, model)
        return HttpAgent(self.wire, build_body, parse_reply, endpoint, timeout_s * margin_factor)

    def _build_endpoint(self, model: str, settings: Settings, env: Mapping[str, str]) -> Endpoint:
        base_url = self._resolve_base_url(settings, env)
        account_headers = {
            header: value for name, header in self.header_envs.items() if (value := read_header_value(env, name))
        }
        account_headers |= read_custom_headers(env, f"{self.base_url_env.partition('_')[0]}_CUSTOM_HEADERS")
        headers = {**self.headers, **account_headers}
        key_env, header = self._select_api_key_env_variable(settings, env)
        key = read_header_value(env, key_env) if key_env else ""
        if key:
            headers[header] = f"Bearer {key}" if header == AUTHORIZATION_HEADER else key
        if token := build_basic_auth_token(base_url):
            if AUTHORIZATION_HEADER in headers:
                raise SetupError(f"{key_env} and the user in {self.base_url_env} need the same header. Remove one.")
            headers[AUTHORIZATION_HEADER] = f"Basic {token}"
        return Endpoint(
            self._build_url(base_url, model),
            headers,
            (key, token, *find_url_secrets(base_url), *account_headers.values()),
            key_env,
        )

    def _resolve_base_url(self, settings: Settings, env: Mapping[str, str]) -> SplitResult:
        if settings.base_url is not None:
            base_url = split_base_url(settings.base_url.strip(), "The setting base_url")
            if find_url_secrets(base_url):
                raise SetupError(
                    "The setting base_url is stored with the run, so it may hold no user, password or query. "
                    f"Put this URL in {self.base_url_env} instead."
                )
            return base_url
        if text := get_env_value(env, self.base_url_env) or self.base_url:
            return split_base_url(text, self.base_url_env)
        raise SetupError(
            f"{self.base_url_env} is not set. Set it to the server's base URL, in the environment or a .env file, "
            "or give the setting base_url."
        )

    def _build_url(self, base_url: SplitResult, model: str) -> str:
        path, _, query = self.path.replace("{model}", quote(model, safe="")).partition("?")
        # Users supply the full URL as often as the base URL.
        base_path = base_url.path.rstrip("/").removesuffix(path)
        if (self.version + path).startswith("/openai/"):
            base_path = base_path.removesuffix("/openai")
        if not re.search(r"/v[0-9]\w*$", base_path):
            base_path += self.version
        host = base_url.netloc.rpartition("@")[2]
        return urlunsplit(
            (base_url.scheme, host, base_path + path, "&".join(filter(None, [base_url.query, query])), "")
        )

    def _select_api_key_env_variable(self, settings: Settings, env: Mapping[str, str]) -> tuple[str | None, str]:
        """Return the name of the variable that holds the API key, or None, and the header to send the key in."""
        keys = self.keys
        if settings.key_env is not None:
            is_variable_name = re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]{1,24}", settings.key_env)
            if not is_variable_name and not get_env_value(env, settings.key_env):
                raise SetupError("The setting key_env takes the name of a variable that is set, not the key itself.")
            keys = {settings.key_env: next(iter(keys.values()), AUTHORIZATION_HEADER)}
        for name, header in keys.items():
            if get_env_value(env, name):
                return name, header
        if keys and (self.key_required or settings.key_env is not None):
            raise SetupError(f"No API key. Set {' or '.join(keys)}, in the environment or a .env file.")
        return None, AUTHORIZATION_HEADER
