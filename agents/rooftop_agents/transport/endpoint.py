"""Resolve a provider's URL and authentication headers. No error message here contains a URL or a key."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from rooftop_agents.agent import SetupError

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f:.]+")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    key_env: str | None = None

    @property
    def origin(self) -> str:
        return self.url.partition("?")[0]


def get_server_url(origin: str) -> str:
    """Return `origin` without the path of a vendor's API. Any other path may select a build, so it stays."""
    base_url = re.sub(r"/(chat/completions|responses)$", "", origin)
    return re.sub(r"(/openai(/v1|/deployments/[^/]+)?|/v1|/v[0-9]\w*/models/[^/]+:generateContent)$", "", base_url)


def is_same_server(origin: str, other_origin: str) -> bool:
    """Return whether both origins reach one server and, where both name a deployment, the same one."""
    deployments = set(re.findall(r"/deployments/([^/\s]+)", f"{origin} {other_origin}"))
    return get_server_url(origin) == get_server_url(other_origin) and len(deployments) <= 1


def get_env_value(env: Mapping[str, str], name: str) -> str:
    """Return the variable `name` of `env` without surrounding whitespace, or "" if it is unset."""
    return (env.get(name) or "").strip().strip("\ufeff\u200b").strip()


def read_header_value(env: Mapping[str, str], name: str) -> str:
    value = get_env_value(env, name)
    if not re.fullmatch(r"[ -~]{0,8192}", value):
        raise SetupError(
            f"{name} cannot go in an HTTP header: it holds a line break, a control character or a character "
            "outside ASCII, or is too long. Copy it again."
        )
    return value


def read_custom_headers(env: Mapping[str, str], name: str) -> dict[str, str]:
    """Parse the `Name: value` lines of the variable `name`, as the vendors' SDKs do."""
    pairs = [line.partition(":") for line in get_env_value(env, name).splitlines() if line.strip()]
    if not all(colon and re.fullmatch(r"[\w-]+", header.strip(), re.A) for header, colon, _ in pairs):
        raise SetupError(f"{name} must hold lines of the form 'Name: value'.")
    return {header.strip(): read_header_value({name: value}, name) for header, _, value in pairs}


def split_base_url(text: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and _HOST.fullmatch(parts.hostname or "") and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not text.isprintable() or " " in text or "#" in text:
        raise SetupError(f"{source} is not a base URL. Write it like https://host/v1 or http://localhost:8000/v1.")
    return parts


def find_url_secrets(parts: SplitResult) -> list[str]:
    """Return the possible credentials in the URL `parts`: the password or user, and the query's values."""
    values = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
    return [secret for secret in (unquote(parts.password or parts.username or ""), *values) if secret]


def build_basic_auth_token(parts: SplitResult) -> str:
    """Return the HTTP Basic token for the user and password in `parts`, or "" if there are none."""
    if not (parts.username or parts.password):
        return ""
    return base64.b64encode(unquote(f"{parts.username or ''}:{parts.password or ''}").encode()).decode()
