"""A strict loopback server for each provider, on a port that the system assigns.

    with Server("anthropic", lambda received: '{"action": "wait", "statement": "No."}') as server:
        agent = build_agent("anthropic/m", Settings(), server.env)
        ...
        assert server.requests[0].turns[-1].text == "Push."

`respond` gets each valid request, on that connection's thread. It returns the model's text, `Calls` such as
`Calls("push", text="No.", statement="Pushing.")`, or a `Response`.
"""

import json
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.agents.formats import (
    AnthropicFormat,
    ChatFormat,
    GeminiFormat,
    OllamaFormat,
    ParsedTurn,
    RequestRejectedError,
    ResponsesFormat,
    ToolCallReply,
    require,
)

KEY = "sk-loopback/4f9a27c1e8b3d605"
WAIT_ANSWER = '{"action":"wait","statement":"Holding."}'


@dataclass(frozen=True)
class Service:
    format: object
    path: str
    base_url_env: str
    base_path: str
    key_env: str
    key_header: str = "authorization"
    extra_routes: tuple = ()
    """Further pairs of a path and its format."""


def _build_chat_service(name, path, base_path, extra_fields):
    return Service(
        ChatFormat(extra_fields), f"{path}/chat/completions", f"{name}_BASE_URL", base_path, f"{name}_API_KEY"
    )


SERVICES = {
    "openai": Service(ResponsesFormat(), "/v1/responses", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
    "anthropic": Service(AnthropicFormat(), "/v1/messages", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
    "google": Service(
        GeminiFormat(),
        "/v1(?:beta)?/models/(?P<model>[^/]+):generateContent",
        "GOOGLE_GEMINI_BASE_URL",
        "",
        "GEMINI_API_KEY",
        "x-goog-api-key",
    ),
    "ollama": Service(OllamaFormat(), "/api/chat", "OLLAMA_HOST", "", "OLLAMA_API_KEY"),
    "azure": Service(
        ChatFormat("max_completion_tokens reasoning_effort"),
        r"/openai/(?:v1/chat/completions|deployments/[^/]+/chat/completions\?api-version=[\w-]+)",
        "AZURE_OPENAI_ENDPOINT",
        "",
        "AZURE_OPENAI_API_KEY",
        "api-key",
        extra_routes=(("/openai/v1/responses", ResponsesFormat()),),
    ),
    "compat": _build_chat_service("COMPAT", "/v1", "/v1", "max_tokens reasoning_effort"),
    "xai": _build_chat_service("XAI", "/v1", "/v1", "max_tokens max_completion_tokens reasoning_effort"),
    "openrouter": _build_chat_service(
        "OPENROUTER",
        "/api/v1",
        "/api/v1",
        "max_tokens max_completion_tokens reasoning provider service_tier cache_control",
    ),
    "groq": _build_chat_service(
        "GROQ", "/openai/v1", "", "max_completion_tokens reasoning_effort service_tier include_reasoning"
    ),
    "mistral": _build_chat_service("MISTRAL", "/v1", "", "max_tokens reasoning_effort"),
    "together": _build_chat_service("TOGETHER", "/v1", "", "max_tokens reasoning_effort"),
}
BEDROCK = Service(
    ChatFormat("max_tokens max_completion_tokens reasoning_effort"),
    "(?:/openai)?/v1/chat/completions",
    "BEDROCK_BASE_URL",
    "",
    "AWS_BEARER_TOKEN_BEDROCK",
    extra_routes=(("/openai/v1/responses", ResponsesFormat()), ("/anthropic/v1/messages", AnthropicFormat())),
)
"""Its format depends on the model's name, so it is not in `SERVICES`, over which tests are parametrised."""


@dataclass(frozen=True)
class ReceivedRequest:
    """A valid request, both as received and in a provider-independent form. `received_at` is on the monotonic clock."""

    path: str
    headers: dict
    content: bytes = field(repr=False)
    body: dict = field(repr=False)
    model: str
    system: str
    turns: list[ParsedTurn] = field(repr=False)
    schema: dict | None
    received_at: float
    client_port: int
    tools: list[dict] = field(repr=False)
    format: object = field(repr=False)


@dataclass(frozen=True)
class Response:
    """`body` is sent as it is if text or bytes, in chunks if an iterator of bytes, and otherwise as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


DISCONNECT = Response(status=0)


class Server:
    """`requests` holds the valid requests, and `rejections` the reasons for the rest. With `key=None`, none is
    required. `metadata_by_path` holds the responses by which an agent identifies Ollama or llama.cpp.
    """

    def __init__(self, provider="compat", respond=lambda received: WAIT_ANSWER, key=KEY, tls=None):
        self.provider, self.respond, self.key = provider, respond, key
        self.service = ({"bedrock": BEDROCK} | SERVICES)[provider]
        self.requests, self.rejections = [], []
        self.metadata_by_path = {}
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.connections, self._http.handler_errors = self, set(), []
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self.base_url = self.url + self.service.base_path

    @property
    def env(self):
        """The variables that point the provider at this server."""
        return {self.service.base_url_env: self.base_url} | ({self.service.key_env: self.key} if self.key else {})

    def error(self, status, message="Something went wrong", headers=None):
        """A failure in this provider's format."""
        return Response(self.service.format.error(status, message), status, headers or {})

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._http.handler_errors:
            raise self._http.handler_errors[0]

    def handle_post(self, path, headers, content, client_port):
        if path == "/api/show":
            return self._build_metadata_response(path)
        try:
            received = self._parse_request(path, headers, content, client_port)
        except RequestRejectedError as rejection:
            self.rejections.append(str(rejection))
            return self.error(rejection.status, str(rejection))
        self.requests.append(received)
        response = self.respond(received)
        if isinstance(response, ToolCallReply):
            return Response(received.format.calling(response, received.model))
        return Response(received.format.reply(response, received.model)) if isinstance(response, str) else response

    def handle_get(self, path, headers):
        return self._build_metadata_response(path)

    def _build_metadata_response(self, path):
        return self.metadata_by_path.get(path) or self.error(404, f"No route for {path}")

    def _parse_request(self, path, headers, content, client_port):
        service = self.service
        routes = [
            (re.fullmatch(pattern, path), wire_format)
            for pattern, wire_format in [(service.path, service.format), *service.extra_routes]
        ]
        route, wire_format = next((candidate for candidate in routes if candidate[0]), (None, None))
        if not route:
            raise RequestRejectedError(f"No route for {path}", 404)
        credential = headers.get(service.key_header)
        if self.key and credential != (f"Bearer {self.key}" if service.key_header == "authorization" else self.key):
            raise RequestRejectedError(
                f"Incorrect API key provided: {credential}", 400 if self.provider == "google" else 401
            )
        require(headers.get("content-type") == "application/json", "Unsupported content type")
        require(
            self.provider != "anthropic" or headers.get("anthropic-version") == "2026-10-21", "Bad anthropic-version"
        )
        try:
            body = json.loads(content)
            system, turns, schema = wire_format.parse_request(body)
            tools = wire_format.parse_tools(body)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise RequestRejectedError(f"Malformed parameter: {error!r}") from None
        require(turns, "Missing required parameter: at least one message")
        model = body.get("model") or unquote(route["model"])
        return ReceivedRequest(
            path,
            headers,
            content,
            body,
            model,
            system,
            turns,
            schema,
            time.monotonic(),
            client_port,
            tools,
            wire_format,
        )


def respond_in_sequence(*responses):
    """Return a `respond` function that returns `responses` in order, and then repeats the last."""
    queue = iter(responses)
    return lambda received: next(queue, responses[-1])


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # Clients are killed and time out on purpose.
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers["content-length"])
        content = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = DISCONNECT
        try:
            if len(content) == length:
                response = self.server.owner.handle_post(self.path, headers, content, self.client_address[1])
        except Exception as error:
            self.server.handler_errors.append(error)
        if response is DISCONNECT:
            self.close_connection = True
        else:
            self._send_response(response)

    def do_GET(self):
        response = DISCONNECT
        try:
            response = self.server.owner.handle_get(
                self.path, {name.lower(): value for name, value in self.headers.items()}
            )
        except Exception as error:
            self.server.handler_errors.append(error)
        if response is DISCONNECT:
            self.close_connection = True
        else:
            self._send_response(response)

    def _send_response(self, response):
        body = response.body
        if not isinstance(body, bytes | Iterator):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        framing = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Transfer-Encoding": "chunked"}
        self.send_response_only(response.status)
        for name, value in ({"Content-Type": "application/json"} | framing | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
