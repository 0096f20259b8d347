"""The HTTP client. No other module sends HTTP requests to a provider."""

import asyncio
import contextlib
import hashlib
import os
import socket
import ssl
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
lazy from urllib.request import getproxies, proxy_bypass

import httpx
lazy import truststore

from rooftop_agents.agent import Attempt, SetupError
from rooftop_agents.body import encode_request_body_chunks, hash_request_body
from rooftop_agents.reply import Remedy, Reply
from rooftop_agents.request import Json, Request
from rooftop_agents.text import format_single_line
from rooftop_agents.transport.endpoint import Endpoint
from rooftop_agents.transport.redaction import Redactor
from rooftop_agents.wires.output_limit import apply_output_limit
from rooftop_agents.wires.retry_after import parse_header_retry_delay_s, select_longest_delay
from rooftop_agents.wires.safe_parsing import ReplyParser, parse_reply_safely

CONNECT_TIMEOUT_S = 10.0
GET_TIMEOUT_S = 60.0
MAX_REPLY_BYTES = 8 * 2**20

_HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "Accept-Encoding": "gzip"}
# A router may drop a connection that is silent while a model reasons.
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), 60)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
        if hasattr(socket, name)
    ),
]
_DOWNLOAD_MEDIA_TYPE = "application/binary"
"""The `Accept` header with which Anthropic's SDK downloads a batch's results."""
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id")


class _ResponseTooLargeError(Exception):
    pass


_TRANSPORT_ERRORS = (httpx.HTTPError, OSError, zlib.error, _ResponseTooLargeError)


class HttpRequestError(Exception):
    """A request other than a model call failed. `reply` has the cause and the remedy, and contains no key."""

    def __init__(self, reply: Reply, status: int | None = None, sent: bool = True) -> None:
        super().__init__(reply.detail)
        self.reply, self.status, self.sent = reply, status, sent


class HttpAgent:
    """Makes each attempt on a dedicated connection, which later attempts reuse.

    An httpx pool rescans all its connections on every request, which at 64 connections costs more than the request. So
    each concurrent call has its own client: a bare transport, which stores no cookies and follows no redirects.
    """

    def __init__(
        self, wire: str, write: Callable[[Request], Json], read: ReplyParser, endpoint: Endpoint, timeout_s: float
    ) -> None:
        try:
            self._url = httpx.URL(endpoint.url)
        except httpx.InvalidURL, UnicodeError:
            raise SetupError("The base URL is malformed: check its host and port.") from None
        self.build_body, self._read = write, read
        self._headers = httpx.Headers({**_HEADERS, "User-Agent": "rooftop", **endpoint.headers})
        self._key_env = endpoint.key_env
        self._redactor = Redactor(endpoint.secrets)
        self.timeout_s = timeout_s
        self._proxy = _find_proxy(self._url)
        self._clients: list[httpx.AsyncHTTPTransport] = []
        self._idle_clients: list[httpx.AsyncHTTPTransport] = []
        self.wire = wire
        self.origin = self._redactor.redact_keys(endpoint.origin)

    async def open(self) -> None:
        if not self._clients:
            self._idle_clients.append(self._create_client())

    async def call(self, request: Request) -> Attempt:
        return await self._send_body(request, self.build_body(request))

    async def _send_body(self, request: Request, body: Json) -> Attempt:
        content, sha256 = encode_request_body_chunks(body, request.images), hash_request_body(body, request.images)
        client = self._idle_clients.pop() if self._idle_clients else self._create_client()
        try:
            async with asyncio.timeout(self.timeout_s):
                status, headers, text = await _read_response(await self._send_request(client, self._url, content))
        except _TRANSPORT_ERRORS as error:
            return Attempt(body, sha256, None, "", self._build_error_reply(error), _was_sent(error))
        finally:
            self._idle_clients.append(client)
        raw, reply = self.parse_response(status, text)
        reply = apply_output_limit(self.wire, body, reply)
        return Attempt(body, sha256, status, raw, self._apply_response_headers(reply, status, headers))

    def parse_response(self, status: int, text: str) -> tuple[str, Reply]:
        """Return the redacted body to store for `text`, and the reply parsed from it."""
        return self._redactor.redact_and_parse(text, partial(parse_reply_safely, self._read, status))

    async def request_subpath(
        self, path: str, content: bytes | None = None, query: Mapping[str, str] | None = None
    ) -> str:
        """POST `content` to `path` under the agent's URL, or GET it if `content` is None. Return the response body."""
        timeout_s = self.timeout_s if content else min(self.timeout_s, GET_TIMEOUT_S)
        url = self._build_subpath_url(path)
        url = url.copy_merge_params(query) if query else url
        return self._redactor.redact_keys(await self._fetch_text(url, content, timeout_s))

    async def iter_response_lines(self, path: str) -> AsyncGenerator[str]:
        """GET `path` under the agent's URL and yield its lines, unredacted: `parse_response` redacts them."""
        partial_line = b""
        url, timeout_s = self._build_subpath_url(path), min(self.timeout_s, GET_TIMEOUT_S)
        async with self._open_url(url, None, timeout_s, _DOWNLOAD_MEDIA_TYPE) as response:
            async for chunk in response.aiter_bytes():
                *complete_lines, partial_line = (partial_line + chunk).split(b"\n")
                # An oversized line is truncated, so that it fails to parse and the following lines are still read.
                partial_line = partial_line[:MAX_REPLY_BYTES]
                for line in filter(bytes.strip, complete_lines):
                    yield line[:MAX_REPLY_BYTES].decode(errors="replace")
        if partial_line.strip():
            yield partial_line.decode(errors="replace")

    def compute_account_fingerprint(self, salt: str) -> str:
        """Return four hex digits that depend on the URL and the credentials, too few to reveal either."""
        credentials = [self._headers.get(name) for name in ("authorization", "x-api-key", "anthropic-workspace-id")]
        return hashlib.sha256(repr([salt, self.origin, credentials]).encode()).hexdigest()[:4]

    async def close(self) -> None:
        clients, self._clients, self._idle_clients = self._clients, [], []
        for client in clients:
            await client.aclose()

    def _create_client(self) -> httpx.AsyncHTTPTransport:
        try:
            # Loading certificates is slow, and plain HTTP never uses them.
            is_https = self._url.scheme == "https"
            ssl_context = _get_ssl_context() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            client = httpx.AsyncHTTPTransport(verify=ssl_context, proxy=self._proxy, socket_options=_KEEP_ALIVE)
        except OSError as error:
            raise SetupError(f"Cannot load the certificates ({error}). Check SSL_CERT_FILE.") from None
        except ImportError, ValueError, httpx.InvalidURL:
            raise SetupError(
                "Cannot use the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY. A SOCKS proxy needs the package socksio."
            ) from None
        self._clients.append(client)
        return client

    async def _send_request(
        self,
        client: httpx.AsyncHTTPTransport,
        url: httpx.URL,
        content: Sequence[bytes],
        read_timeout_s: float | None = None,
        accept: str | None = None,
    ) -> httpx.Response:
        """POST the chunks of `content` to `url` as one body, or GET `url` if there are none."""
        timeouts = {"timeout": {"connect": CONNECT_TIMEOUT_S, "read": read_timeout_s}}
        if content:
            headers = [*self._headers.raw, (b"Content-Length", b"%d" % sum(map(len, content)))]
            request = httpx.Request("POST", url, headers=headers, content=_iter_chunks(content), extensions=timeouts)
        else:
            request = httpx.Request("GET", url, headers=self._headers, extensions=timeouts)
        if accept:
            request.headers["Accept"] = accept
        return await client.handle_async_request(request)

    def _build_subpath_url(self, path: str) -> httpx.URL:
        base_path, separator, base_query = self._url.raw_path.partition(b"?")
        return self._url.copy_with(raw_path=base_path + path.encode() + separator + base_query)

    async def _fetch_text(self, url: httpx.URL, content: bytes | None, timeout_s: float) -> str:
        """POST `content` to `url`, or GET it if `content` is None. Return the response body, unredacted."""
        async with self._open_url(url, content, timeout_s) as response, asyncio.timeout(timeout_s):
            _, _, text = await _read_response(response)
        return text

    @contextlib.asynccontextmanager
    async def _open_url(
        self, url: httpx.URL, content: bytes | None, timeout_s: float, accept: str | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Yield a successful response with its body unread. Any failure in the block raises `HttpRequestError`."""
        client = self._idle_clients.pop() if self._idle_clients else self._create_client()
        try:
            async with asyncio.timeout(timeout_s):
                response = await self._send_request(client, url, [content] if content else [], timeout_s, accept)
                if not response.is_success:
                    status, headers, text = await _read_response(response)
                    raise HttpRequestError(
                        self._apply_response_headers(self.parse_response(status, text)[1], status, headers), status
                    )
            async with contextlib.aclosing(response):
                yield response
        except TimeoutError, httpx.ReadTimeout:
            raise HttpRequestError(
                Reply("error", detail=f"No whole reply in {timeout_s:g} s.", remedy="retry")
            ) from None
        except _TRANSPORT_ERRORS as error:
            raise HttpRequestError(self._build_error_reply(error), sent=_was_sent(error)) from None
        finally:
            self._idle_clients.append(client)

    def _build_error_reply(self, error: Exception) -> Reply:
        cause: BaseException = error
        while (inner_cause := cause.__cause__ or cause.__context__) and not isinstance(cause, ssl.SSLError):
            cause = inner_cause
        message = (
            format_single_line(self._redactor.redact_error_message(str(error) or str(cause))) or type(error).__name__
        )
        remedy: Remedy = "retry"
        if isinstance(error, _ResponseTooLargeError):
            detail, remedy = f"The reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB.", "skip"
        elif isinstance(cause, ssl.SSLCertVerificationError):
            detail, remedy = f"Cannot trust {self.origin} ({message}). SSL_CERT_FILE can name your authority.", "stop"
        elif isinstance(error, httpx.ProxyError):
            detail = f"The proxy rejected the request ({message})."
            remedy = "stop" if "407" in message else "retry"
        elif isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            detail = f"Cannot connect to {self.origin} ({message}). Check the base URL and that the server is up."
        elif isinstance(error, TimeoutError):
            detail = f"No whole reply in {self.timeout_s:g} s. Raise timeout_s, set max_tokens or lower --concurrency."
        else:
            detail = f"The exchange with {self.origin} broke off ({message})."
        return Reply("error", detail=detail, remedy=remedy)

    def _apply_response_headers(self, reply: Reply, status: int, headers: dict[str, str]) -> Reply:
        """Add the information in `headers` to `reply`. Its kind, text and usage stay as parsed, for the audit."""
        if request_id := next((headers[name] for name in _REQUEST_ID_HEADERS if name in headers), None):
            reply = replace(reply, request_id=format_single_line(self._redactor.redact_keys(request_id), 200))
        if reply.kind != "error":
            return reply
        remedy, detail, should_retry = reply.remedy, reply.detail, headers.get("x-should-retry")
        if should_retry == "false" and remedy in ("retry", "slow_down"):
            remedy = "skip"
        # A retry cannot fix an invalid key or an exhausted balance, whatever the header says.
        elif should_retry == "true" and status not in (401, 402, 429) and remedy != "slow_down":
            remedy = "retry"
        if status in (401, 403):
            detail += f" The key came from {self._key_env}." if self._key_env else " No key was set."
        delay_s = select_longest_delay(reply.retry_after_s, parse_header_retry_delay_s(headers))
        return replace(reply, remedy=remedy, detail=detail, retry_after_s=delay_s)


def _was_sent(error: Exception) -> bool:
    return not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)


async def _iter_chunks(content: Sequence[bytes]) -> AsyncIterator[bytes]:
    for chunk in content:
        yield chunk


async def _read_response(response: httpx.Response) -> tuple[int, dict[str, str], str]:
    data = bytearray()
    try:
        async for chunk in response.aiter_raw():
            data += chunk
            if len(data) > MAX_REPLY_BYTES:
                raise _ResponseTooLargeError
    finally:
        await response.aclose()
    headers = dict(response.headers.items())
    text = _decompress_body(bytes(data), headers.get("content-encoding", "")).decode(errors="replace")
    return response.status_code, headers, text


def _decompress_body(data: bytes, encoding: str) -> bytes:
    """Decompress `data` to at most `MAX_REPLY_BYTES`. httpx would apply no limit."""
    if not data or encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        return data
    decompressed = b""
    while data.strip(b"\0"):  # A gzip body may have several members.
        decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)
        decompressed += decompressor.decompress(data, MAX_REPLY_BYTES + 1 - len(decompressed))
        if len(decompressed) > MAX_REPLY_BYTES:
            raise _ResponseTooLargeError
        if not decompressor.eof:
            raise zlib.error("the compressed body is cut short")
        data = decompressor.unused_data if decompressor.unused_data.startswith(b"\x1f\x8b") else b""
    return decompressed


@cache
def _get_ssl_context() -> ssl.SSLContext:
    """Return a context that trusts the system's certificate store, unless the environment names other certificates."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        # truststore reads these variables only on Linux, and ignores a missing file.
        return httpx.create_ssl_context()
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _find_proxy(url: httpx.URL) -> str | None:
    """Return the system's proxy for `url`, or None. A loopback host is always reached directly."""
    if url.host in ("localhost", "::1", "0.0.0.0") or url.host.startswith("127."):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
