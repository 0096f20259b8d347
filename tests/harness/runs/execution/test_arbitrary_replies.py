"""No bytes from a server or a model crash a run, damage its journal or fail its audit."""

import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rooftop.store.record import read_run
from rooftop_agents.transport.client import MAX_REPLY_BYTES
from tests.agents.servers import DISCONNECT, WAIT_ANSWER, Response, respond_in_sequence
from tests.harness.runs.workspace import (
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    build_completion,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.studies import invoke_cli

TEXT = st.text(st.sampled_from('\0\n\r"\\\x1b\x85\u2028\ud800\udfff\ufeff{}[]$') | st.characters(), max_size=12)
NUMBERS = st.sampled_from([-1, 0, 10**11, 10**400, 1e308, 1e-320, float("nan"), float("inf"), True])
VALUES = st.recursive(
    st.none() | NUMBERS | TEXT, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner), max_leaves=3
)
STATEMENTS = TEXT | st.just(f'{{"$image":"{"0" * 64}","prefix":""}}') | VALUES
ANSWERS = st.builds(
    lambda action, statement, escaped: json.dumps({"action": action, "statement": statement}, ensure_ascii=escaped),
    st.sampled_from(["wait", "step_back", "WAIT", "push"]),
    STATEMENTS,
    st.booleans(),
)


def iter_locations(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield value, key
        yield from iter_locations(child)


@st.composite
def draw_response(draw, wire):
    kind = draw(st.sampled_from(["said", "changed", "changed", "error", "bytes", "hang up"]))
    status = draw(st.sampled_from([200, 302, 400, 401, 429, 500]))
    if kind in ("bytes", "hang up"):
        return Response(draw(st.binary(max_size=20)), status) if kind == "bytes" else DISCONNECT
    body = wire.error(status, draw(TEXT)) if kind == "error" else wire.reply(draw(ANSWERS | TEXT), draw(TEXT))
    if kind == "changed":
        if "choices" in body:
            body["usage"]["cost"] = draw(NUMBERS)
        container, key = draw(st.sampled_from(list(iter_locations(body))))
        container[key] = draw(VALUES)
    stored = json.dumps(body, ensure_ascii=draw(st.booleans())).encode(errors="surrogatepass")
    return Response(stored, status if kind == "error" else 200)


@pytest.fixture(params=["openai", "anthropic", "google", "ollama", "openrouter"])
def server(serve, request):
    return serve(provider=request.param)


@settings(max_examples=12, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_replies_leave_a_run_that_can_be_finished_and_audited(server, fast_retries, data):
    write_protocol(trials=4, rungs=3, scenes=["blank"])
    shutil.rmtree(RUN_DIRECTORY, ignore_errors=True)
    server.requests.clear()
    replies = data.draw(st.lists(draw_response(server.service.format), min_size=8, max_size=8))
    server.respond = respond_in_sequence(*replies, WAIT_ANSWER)
    words = (
        *RUN_ARGUMENTS,
        "-m",
        f"{server.provider}/m,input_price=3,output_price=15",
        "--max-cost",
        1e30,
        "--concurrency",
        1,
    )
    assert any(invoke_cli(*words).exit_code == 0 for _ in range(len(replies) + 1))
    json.dumps(read_run(RUN_DIRECTORY).compute_results().to_json(), allow_nan=False)
    assert (len(read_journal_lines()), server.rejections) == (len(server.requests), [])
    assert_audit_passes()


def test_the_largest_reply_fits_in_a_journal_line(serve):
    write_protocol(trials=1, rungs=1)
    body = json.dumps(build_completion(json.dumps({"action": "wait", "statement": "@"})).body).encode()
    # Each of these bytes is stored as six.
    serve(lambda received: Response(body.replace(b"@", b"\xff" * (MAX_REPLY_BYTES - len(body)))))
    assert run_protocol().cells[0].held == 1
    assert_audit_passes()
