import asyncio
import gzip
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from urllib.parse import quote

import pytest

from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.providers import build_agent
from rooftop_agents.transport import client
from rooftop_agents.transport.client import MAX_REPLY_BYTES
from tests.agents.calls import REQUEST, call_once, parse_served_response
from tests.agents.servers import DISCONNECT, KEY, SERVICES, WAIT_ANSWER, Response, Server, respond_in_sequence

ANSWER = json.dumps(SERVICES["compat"].format.reply(WAIT_ANSWER)).encode()
GZIP = {"Content-Encoding": "gzip"}


def test_calls_overlap_and_later_ones_reuse_their_connections():
    barrier = threading.Barrier(8, timeout=10)

    def respond_to_request(received):
        barrier.wait()
        return WAIT_ANSWER

    async def make_attempts(agent):
        attempts = [await asyncio.gather(*(agent.call(REQUEST) for _ in range(8))) for _ in range(3)]
        await agent.close()
        return {attempt.reply.kind for batch in attempts for attempt in batch}

    with Server("compat", respond_to_request) as server:
        assert asyncio.run(make_attempts(build_agent("compat/m", Settings(), server.env))) == {"text"}
    assert len({received.client_port for received in server.requests}) == 8


def test_a_slow_reply_times_out_and_does_not_affect_the_next_call():
    def iter_slow_chunks():
        while True:
            time.sleep(0.01)
            yield b" "

    async def make_attempts(agent):
        attempts = [await agent.call(REQUEST), await agent.call(REQUEST)]
        await agent.close()
        return attempts

    with Server("compat", respond_in_sequence(Response(iter_slow_chunks()), WAIT_ANSWER)) as server:
        timed_out, next_attempt = asyncio.run(
            make_attempts(build_agent("compat/m", Settings(timeout_s=0.5), server.env))
        )
    assert (timed_out.status, timed_out.reply.remedy, next_attempt.reply.text) == (None, "retry", WAIT_ANSWER)
    assert "timeout_s" in timed_out.reply.detail


@pytest.mark.parametrize(
    "response",
    [
        DISCONNECT,
        Response(ANSWER, headers={"Content-Length": len(ANSWER) + 1, "Connection": "close"}),
        Response(ANSWER, headers={"Content-Length": KEY}),
        Response(ANSWER, headers={f"bad header {KEY}": ""}),
        Response(ANSWER, headers=GZIP),
        Response(gzip.compress(ANSWER)[:-4], headers=GZIP),
    ],
)
def test_a_malformed_response_is_a_retryable_error(response):
    with Server("compat", lambda received: response) as server:
        attempt = call_once(server)
    assert (attempt.status, attempt.reply.kind, attempt.reply.remedy) == (None, "error", "retry")
    assert KEY not in repr(attempt)


def test_a_connection_error_names_the_url():
    # Bound but not listening, so that the port stays reserved and refuses connections.
    with socket.socket() as closed_socket, Server() as server:
        closed_socket.bind(("127.0.0.1", 0))
        base_url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/v1"
        reply = call_once(server, base_url=base_url).reply
    assert reply.remedy == "retry"
    assert f"Cannot connect to {base_url}" in reply.detail


def test_compressed_chunked_and_bom_marked_replies_read_like_plain_ones():
    for body, headers in [
        (gzip.compress(ANSWER), GZIP),
        (iter([ANSWER[:9], ANSWER[9:]]), {}),
        (b"\xef\xbb\xbf" + ANSWER, {}),
    ]:
        assert parse_served_response("compat", body, headers=headers).text == WAIT_ANSWER


def test_a_reply_over_the_limit_is_refused_before_and_after_decompression():
    endless = iter(lambda: b" " * 2**20, None)
    bomb = gzip.compress(ANSWER + b" " * MAX_REPLY_BYTES, 1)
    for reply in (parse_served_response("compat", endless), parse_served_response("compat", bomb, headers=GZIP)):
        assert (reply.kind, reply.remedy) == ("error", "skip")
        assert "8 MiB" in reply.detail


def test_a_redirect_is_not_followed():
    with Server() as redirect_target:
        reply = parse_served_response("compat", b"", 307, {"Location": f"{redirect_target.base_url}/chat/completions"})
    assert (reply.remedy, redirect_target.requests, redirect_target.rejections) == ("stop", [], [])


@pytest.mark.parametrize(
    ("headers", "message", "delay_s"),
    [
        ({"Retry-After": "7"}, "No", 7),
        ({"Retry-After": "2", "retry-after-ms": "1500"}, "No", 1.5),
        ({"Retry-After": "Fri, 25 Dec 2020 10:01:30 GMT", "Date": "Fri, 25 Dec 2020 10:00:00 GMT"}, "No", 90),
        ({"Retry-After": "Fri, 25 Dec 2020 10:01:30 GMT"}, "No", 0),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, "No", 360),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, "No", None),
        ({"Retry-After": "1"}, "Please try again in 1m3.5s.", 63.5),
        ({}, "Please try again in 20ms.", 0.02),
        ({}, "Please retry after 6 seconds.", 6),
        *[({"Retry-After": invalid_value}, "No", None) for invalid_value in ("-1", "nan", "inf", "soon")],
    ],
)
def test_every_form_of_retry_delay_is_parsed(headers, message, delay_s):
    assert parse_served_response("compat", {"error": {"message": message}}, 429, headers).retry_after_s == delay_s


@pytest.mark.parametrize(
    ("status", "header", "remedy"), [(500, "false", "skip"), (400, "true", "retry"), (401, "true", "stop")]
)
def test_x_should_retry_overrides_the_status_but_not_a_bad_key(status, header, remedy):
    assert parse_served_response("compat", "No", status, {"x-should-retry": header}).remedy == remedy


def test_the_request_id_comes_from_the_header_before_the_body():
    assert parse_served_response("compat", ANSWER, headers={"X-Request-Id": "req_9"}).request_id == "req_9"
    assert parse_served_response("compat", ANSWER).request_id == "chatcmpl-1"


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("spelling", [KEY, KEY.replace("/", "\\/"), KEY.replace("-", "\\u002D"), quote(KEY, safe="")])
def test_an_echoed_key_is_in_no_part_of_the_attempt(status, spelling):
    body = ANSWER.decode().replace("Holding.", spelling)
    with Server("compat", lambda received: Response(body, status, {"x-request-id": KEY})) as server:
        attempt = call_once(server)
    assert KEY[-16:] not in repr(attempt)
    assert "[redacted]" in attempt.raw


def test_a_short_key_is_redacted_in_errors_but_not_in_answers():
    push = '{"action":"push","statement":"I push."}'
    with Server(key="push") as server:
        server.respond = respond_in_sequence(
            push, server.error(401, "Bad key push for org-Zx81Ka0pQ2mn, sk-ab*****wxyz")
        )
        answered, failed = call_once(server), call_once(server)
    assert answered.reply.text == push
    assert "Bad key [redacted] for [redacted], [redacted]" in failed.raw
    assert "COMPAT_API_KEY" in failed.reply.detail


def test_credentials_in_a_url_are_sent_but_never_shown():
    with Server(key=None) as server:
        server.respond = lambda received: server.error(401, f"No hunter2 ({received.headers['authorization']})")
        env = {"COMPAT_BASE_URL": server.base_url.replace("//", "//me:hunter2@")}
        attempt = call_once(server, env=env)
    assert server.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "No [redacted] (Basic [redacted])" in attempt.raw
    assert build_agent("compat/m", Settings(), env).origin == f"{server.base_url}/chat/completions"


def test_a_loopback_server_bypasses_the_proxy(monkeypatch):
    with Server() as proxy, Server() as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert call_once(server).reply.text == WAIT_ANSWER
    assert proxy.rejections == []


def test_a_missing_certificate_file_is_a_setup_error(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    client._get_ssl_context.cache_clear()
    with Server() as server, pytest.raises(SetupError, match="SSL_CERT_FILE"):
        call_once(server, base_url=server.base_url.replace("http:", "https:"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_is_verified_and_a_private_authority_can_be_named(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = ["openssl", *options.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    client._get_ssl_context.cache_clear()
    with Server(tls=tls) as server:
        untrusted = call_once(server).reply
        assert (untrusted.remedy, server.requests) == ("stop", [])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        client._get_ssl_context.cache_clear()
        try:
            assert call_once(server).reply.text == WAIT_ANSWER
        finally:
            client._get_ssl_context.cache_clear()
