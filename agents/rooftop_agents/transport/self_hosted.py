"""The agent for a URL that may belong to Ollama or llama.cpp, which drop parts of a request without an error."""

import asyncio
import json
import re
from collections.abc import Callable

from rooftop_agents.agent import Attempt
from rooftop_agents.body import hash_request_body
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, Request
from rooftop_agents.transport.client import HttpAgent, HttpRequestError
from rooftop_agents.transport.endpoint import Endpoint
from rooftop_agents.transport.server_limits import ServerProfile, find_request_problem, may_exceed_ollama_context
from rooftop_agents.wires import ollama, responses
from rooftop_agents.wires.fields import count, get_json_objects_at_path, parse, string
from rooftop_agents.wires.safe_parsing import ReplyParser

_API_PATH = re.compile(r"(/api/chat|(/v1)?/(chat/completions|responses|messages))$")
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_METADATA_TIMEOUT_S = 30.0
_PROBE_ATTEMPT_COUNT = 2
"""A connection may break once by chance. Some gateways close it for every unknown route."""
_OLLAMA_MIN_DEFAULT_CONTEXT_TOKENS = 4096


class SelfHostedAgent(HttpAgent):
    """Identifies the server before the first call, and fails a call whose request would not reach the model whole."""

    def __init__(
        self,
        wire: str,
        write: Callable[[Request], Json],
        read: ReplyParser,
        endpoint: Endpoint,
        timeout_s: float,
        model: str,
    ) -> None:
        super().__init__(wire, write, read, endpoint, timeout_s)
        self._model = model
        self._server: ServerProfile | None = None
        self._is_identified = False
        self._identification_lock = asyncio.Lock()
        self._context_tokens: int | None = None

    async def call(self, request: Request) -> Attempt:
        body = self.build_body(request)
        try:
            server = await self._get_server_profile()
        except HttpRequestError as error:
            return _build_failed_attempt(request, body, error.reply)
        if server is None:
            return await self._send_body(request, body)
        if problem := find_request_problem(server, self.wire, request):
            return _build_failed_attempt(request, body, Reply("error", detail=problem, remedy="stop"))
        if server.software == "llama.cpp" and self.wire == responses.WIRE:
            # The type is optional for OpenAI, whose requests must stay as released.
            body = body | {"input": [{"type": "message"} | item for item in body["input"]]}
        attempt = await self._send_body(request, body)
        # Only Ollama's native API can disable truncation.
        if server.software == "Ollama" and self.wire != ollama.WIRE and attempt.reply.kind != "error":
            return await self._reject_shortened_dialogue(request, attempt)
        return attempt

    async def _get_server_profile(self) -> ServerProfile | None:
        async with self._identification_lock:
            if not self._is_identified:
                self._server = await self._identify_server()
                self._is_identified = True
        return self._server

    async def _identify_server(self) -> ServerProfile | None:
        has_ollama_version = bool(string(await self._probe_route("/api/version"), "version"))
        if has_ollama_version or self.wire == ollama.WIRE:
            content = json.dumps({"model": self._model}).encode()
            details = await self._probe_route("/api/show", content, must_succeed=has_ollama_version)
            if details.keys() & {"capabilities", "modelfile"}:
                capabilities = details.get("capabilities")
                return ServerProfile("Ollama", has_vision=isinstance(capabilities, list) and "vision" in capabilities)
        elif "default_generation_settings" in await self._probe_route("/props"):
            return ServerProfile("llama.cpp")
        return None

    async def _reject_shortened_dialogue(self, request: Request, attempt: Attempt) -> Attempt:
        """Return `attempt`, or an error in its place if Ollama may have dropped the start of `request`."""
        try:
            self._context_tokens = self._context_tokens or await self._fetch_context_tokens()
        except HttpRequestError as error:
            return _build_failed_attempt(request, attempt.body, error.reply, sent=True)
        context_tokens = self._context_tokens or _OLLAMA_MIN_DEFAULT_CONTEXT_TOKENS
        if not may_exceed_ollama_context(request, attempt.reply.usage, context_tokens):
            return attempt
        detail = (
            f"This dialogue may not fit Ollama's context of {context_tokens} tokens, and on this API Ollama drops "
            "earlier turns without an error. Name the model as ollama/MODEL."
        )
        return _build_failed_attempt(request, attempt.body, Reply("error", detail=detail, remedy="stop"), sent=True)

    async def _fetch_context_tokens(self) -> int | None:
        """Return the context size with which Ollama has loaded the model, or None if it is not loaded."""
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        loaded_models = get_json_objects_at_path(await self._probe_route("/api/ps"), "models")
        sizes = (count(entry, "context_length") for entry in loaded_models if string(entry, "name").lower() in names)
        return next(sizes, None)

    async def _probe_route(self, path: str, content: bytes | None = None, must_succeed: bool = False) -> Json:
        """Return the JSON at `path` under the server's root, or {} if the server has no such route.

        Raise `HttpRequestError` if the server is unavailable, or with `must_succeed` on any failure but a 404.
        """
        url = self._url.copy_with(path=_API_PATH.sub("", self._url.path) + path)
        for _ in range(_PROBE_ATTEMPT_COUNT):
            try:
                return parse(await self._fetch_text(url, content, min(self.timeout_s, _METADATA_TIMEOUT_S)))
            except HttpRequestError as error:
                is_unavailable = not error.sent or error.status in _TRANSIENT_STATUSES
                if is_unavailable or (must_succeed and error.status != 404):
                    raise
                if error.status is not None:
                    break
        return {}


def _build_failed_attempt(request: Request, body: Json, reply: Reply, sent: bool = False) -> Attempt:
    return Attempt(body, hash_request_body(body, request.images), None, "", reply, sent)
