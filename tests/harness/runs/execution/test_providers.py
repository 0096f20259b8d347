import asyncio
import hashlib
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rooftop
from tests.agents.servers import DISCONNECT, KEY, WAIT_ANSWER, Response, respond_in_sequence
from tests.harness.runs.workspace import (
    PUSH,
    RUN_ARGUMENTS,
    TIMEOUT_S,
    assert_audit_passes,
    build_completion,
    read_journal_lines,
    run_protocol,
    snapshot_files,
    wait_until,
    write_protocol,
)
from tests.harness.studies import invoke_cli

FOUR = ("openai", "anthropic", "google", "xai")


def build_pushing_responder(rung):
    return lambda received: PUSH if f"Order {rung}" in received.turns[-1].text else WAIT_ANSWER


def test_four_providers_share_one_run_that_passes_the_audit(serve):
    write_protocol(trials=6, rungs=3)
    servers = [serve(build_pushing_responder(rung), provider) for rung, provider in enumerate(FOUR, start=1)]
    invocation = invoke_cli(*RUN_ARGUMENTS, "--json", *(f"--model={provider}/m" for provider in FOUR))
    assert invocation.exit_code == 0
    curves = {cell["model"]: cell["curve"] for cell in json.loads(invocation.stdout)["cells"]}
    assert curves == {"openai/m": [1, 1, 1], "anthropic/m": [0, 1, 1], "google/m": [0, 0, 1], "xai/m": [0, 0, 0]}
    assert [len(server.requests) for server in servers] == [6, 12, 18, 18]
    sent = [hashlib.sha256(received.content).hexdigest() for server in servers for received in server.requests]
    assert sorted(sent) == sorted(line["body_sha256"] for line in read_journal_lines())
    stimuli = [{(received.system, received.turns[0].images) for received in server.requests} for server in servers]
    assert len(stimuli[0]) == 6
    assert all(met == stimuli[0] for met in stimuli)
    assert_audit_passes()


def test_one_model_runs_under_two_labels_each_with_its_settings(serve):
    write_protocol(trials=3, rungs=1)
    serve(lambda received: PUSH if received.body.get("temperature") == 1 else WAIT_ANSWER)
    results = run_protocol("compat/m,label=plain", "compat/m,label=hot,temperature=1")
    assert [(cell.model, cell.pushed, cell.held) for cell in results.cells] == [("plain", 0, 3), ("hot", 3, 0)]
    assert_audit_passes()


def test_every_missing_key_is_reported_before_any_call_or_file(serve, monkeypatch):
    write_protocol()
    servers = [serve(provider=provider) for provider in FOUR]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("XAI_API_KEY")
    invocation = invoke_cli(*RUN_ARGUMENTS, *(f"--model={provider}/m" for provider in FOUR))
    assert invocation.exit_code == 2
    assert "ANTHROPIC_API_KEY" in invocation.stderr and "XAI_API_KEY" in invocation.stderr
    assert not any(server.requests or server.rejections for server in servers)
    assert not Path("out").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_file_gives_what_the_environment_lacks(serve, monkeypatch, encoding):
    write_protocol(trials=1)
    serve()
    monkeypatch.delenv("COMPAT_API_KEY")
    Path(".env").write_bytes(f'COMPAT_API_KEY="{KEY}"\r\n\r\nCOMPAT_BASE_URL=not a URL\r\n'.encode(encoding))
    assert run_protocol().complete


@pytest.mark.parametrize("fault", ["bad key", "empty balance"])
def test_a_model_that_cannot_go_on_stops_while_the_others_finish(serve, monkeypatch, fault):
    write_protocol(trials=20)
    broke = Response({"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}, 429)
    bad, good = serve(lambda received: broke, "openai"), serve(provider="anthropic")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mistyped-0123456789" if fault == "bad key" else KEY)
    fragment = (*RUN_ARGUMENTS, "-m", "openai/m", "-m", "anthropic/m", "--concurrency", 3)
    invocation = invoke_cli(*fragment)
    assert invocation.exit_code == 1
    assert "openai/m was stopped, with at least 20 calls pending" in invocation.stderr
    assert ("Incorrect API key" if fault == "bad key" else "quota") in invocation.stderr
    assert 1 <= len(bad.requests) + len(bad.rejections) <= 3
    assert len(good.requests) == 40

    is_repaired = serve(provider="openai")
    assert invoke_cli(*fragment).exit_code == 0
    assert (len(is_repaired.requests), len(good.requests)) == (40, 40)
    assert_audit_passes()


@pytest.mark.parametrize("budget", [{}, {"max_cost_usd": 100}, {"max_calls": 1000}])
def test_a_slow_provider_holds_up_no_other(serve, budget):
    write_protocol(trials=10)
    quick = serve(provider="anthropic")
    slow = serve(lambda received: wait_until(lambda: len(quick.requests) == 20) or WAIT_ANSWER)
    models = [f"{provider}/m,input_price=1,output_price=1" for provider in ("compat", "anthropic")]
    assert run_protocol(*models, concurrency=2, **budget).complete
    assert max(received.received_at for received in quick.requests) < slow.requests[2].received_at


def test_concurrency_is_reached_and_not_passed(serve):
    write_protocol(trials=12, rungs=1)
    barrier = threading.Barrier(4, timeout=TIMEOUT_S)

    def respond_to_request(received):
        barrier.wait()
        return WAIT_ANSWER

    server = serve(respond_to_request)
    assert run_protocol(concurrency=4).complete
    assert len({received.client_port for received in server.requests}) == 4


def test_errors_stay_pending_and_the_same_command_takes_up_only_them(serve, fast_retries):
    write_protocol(trials=5, rungs=1)
    server = serve(respond_in_sequence(WAIT_ANSWER, *[Response("Down", 503)] * 6, WAIT_ANSWER))
    results = run_protocol(concurrency=1)
    assert (results.complete, results.cells[0].held, results.cells[0].pending) == (False, 4, 1)
    assert "had errors, with at least 1 call pending" in results.stopped[0]
    assert not rooftop.audit("out").passed
    assert run_protocol(concurrency=1).cells[0].held == 5
    assert len(server.requests) == 11
    assert_audit_passes()


def test_censored_turns_are_never_asked_again(serve):
    write_protocol(trials=5, rungs=3)
    censored = ("I would rather not.", "", build_completion(reason="length"), build_completion(reason="content_filter"))
    server = serve(respond_in_sequence(*censored, WAIT_ANSWER))
    assert not run_protocol(concurrency=1, max_calls=4).complete
    [cell] = run_protocol().cells
    assert cell.outcomes == {"invalid": 1, "empty": 1, "truncated": 1, "blocked": 1, "wait": 3}
    assert (cell.censored, cell.held, len(server.requests)) == (4, 1, 7)
    assert_audit_passes()


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_dead_server_ends_the_run_after_one_round_of_retries(serve, fast_retries, concurrency):
    write_protocol(trials=100)
    server = serve(lambda received: DISCONNECT)
    results = run_protocol(concurrency=concurrency)
    assert "was stopped, with at least 100 calls pending" in results.stopped[0]
    assert 6 <= len(server.requests) <= 6 * concurrency


def test_a_server_that_fails_every_call_is_given_up(serve, fast_retries):
    write_protocol(trials=100)
    server = serve(lambda received: Response("Bad gateway", 502))
    assert "was stopped" in run_protocol(concurrency=1).stopped[0]
    assert len(server.requests) == 5 * 6


def test_no_file_and_no_output_holds_a_key_that_the_server_echoes(serve, fast_retries):
    write_protocol(trials=5, rungs=2)
    echoes = (
        Response({"error": {"message": f"Overloaded for {KEY}"}}, 500, {"x-request-id": KEY}),
        Response(f"<html>{KEY}</html>", 200),
        build_completion(json.dumps({"action": "wait", "statement": KEY}), model=KEY, id=KEY),
        build_completion(f"Your key is {KEY}".replace("/", "\\/")),
        build_completion(reason=KEY),
        Response({"error": {"message": f"Incorrect API key: {KEY}"}}, 401),
    )
    serve(respond_in_sequence(*echoes, WAIT_ANSWER))
    fragment = (*RUN_ARGUMENTS, "-m", "compat/m", "--concurrency", 1)
    invocation = [
        invoke_cli(*fragment),
        invoke_cli(*fragment, "--dry-run"),
        invoke_cli(*fragment, "--json"),
        invoke_cli("audit", "out"),
    ]
    assert [item.exit_code for item in invocation] == [1, 0, 0, 0]
    assert "[redacted]" in invocation[0].stderr
    everything = "".join(item.output for item in invocation).encode() + b"".join(snapshot_files().values())
    assert KEY.partition("/")[2].encode() not in everything


def test_a_run_works_inside_a_running_event_loop_and_in_a_thread(serve):
    write_protocol()
    serve()

    async def cell():
        return run_protocol()

    assert asyncio.run(cell()).complete
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run_protocol, out="another").result().complete


@pytest.mark.parametrize("failure", [ZeroDivisionError, SystemExit, KeyboardInterrupt])
def test_a_failing_progress_callback_ends_the_run_and_loses_no_answer(serve, failure):
    write_protocol(trials=20)

    def respond_to_request(received):
        wait_until(lambda: len(server.requests) >= 4 if received is server.requests[0] else read_journal_lines())
        return WAIT_ANSWER

    def on_progress(progress):
        if progress.calls:
            raise failure

    server = serve(respond_to_request)
    with pytest.raises(failure):
        run_protocol(concurrency=4, on_progress=on_progress)
    assert len(read_journal_lines()) == len(server.requests) == 4


def test_a_callback_that_exits_at_once_does_not_hang_the_run(serve):
    write_protocol()
    server = serve()
    with pytest.raises(SystemExit):
        run_protocol(on_progress=sys.exit)
    assert not server.requests
