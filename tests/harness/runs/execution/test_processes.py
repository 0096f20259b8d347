"""What only a real process can show: signals, a failing disk and a rival."""

import hashlib
import json
import math
import random
import secrets
import signal
import sys
import threading
import time

import pytest

from tests.agents.servers import WAIT_ANSWER
from tests.harness.runs.fault_injection import run_campaign
from tests.harness.runs.workspace import (
    JOURNAL_PATH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    TIMEOUT_S,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    wait_until,
    write_protocol,
)
from tests.harness.studies import invoke_cli

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and resource limits")

IN_FLIGHT = 4
CLI_ARGUMENTS = (*RUN_ARGUMENTS, "-m", "compat/m", "--concurrency", IN_FLIGHT)


@pytest.fixture
def start_blocking_server(serve):
    """A server that answers two calls, and the rest once the event is set."""
    write_protocol(trials=10)
    release = threading.Event()

    def respond_to_request(received):
        if not any(received is early for early in server.requests[:2]):
            release.wait(TIMEOUT_S)
        return WAIT_ANSWER

    server = serve(respond_to_request)
    yield server, release
    release.set()


def interrupt_process(child):
    child.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in child.stderr)


def test_ctrl_c_keeps_the_answers_in_flight_and_starts_no_more(start_blocking_server):
    server, release = start_blocking_server
    with start_cli_process(*CLI_ARGUMENTS, "--json") as child:
        wait_until(lambda: len(server.requests) == 2 + IN_FLIGHT)
        interrupt_process(child)
        release.set()
        assert child.wait(TIMEOUT_S) == 130
        assert "resumes" in json.load(child.stdout)["error"]
        assert "Traceback" not in child.stderr.read()
    assert len(read_journal_lines()) == len(server.requests) == 2 + IN_FLIGHT
    assert run_protocol().complete
    assert len(server.requests) == 20
    assert_audit_passes()


def test_a_second_ctrl_c_gives_up_the_calls_in_flight(start_blocking_server):
    server, release = start_blocking_server
    # Nothing but the second press can end the wait.
    with start_cli_process(
        *CLI_ARGUMENTS, before="import rooftop.compute.event_loop; rooftop.compute.event_loop.SHUTDOWN_TIMEOUT_S = 9999"
    ) as child:
        wait_until(lambda: len(server.requests) == 2 + IN_FLIGHT)
        interrupt_process(child)
        child.send_signal(signal.SIGINT)
        assert child.wait(TIMEOUT_S / 2) == 130
        assert "Traceback" not in child.stderr.read()
    assert len(read_journal_lines()) == 2
    release.set()
    assert run_protocol().complete
    assert len(server.requests) == 20 + IN_FLIGHT
    assert_audit_passes()


def test_ctrl_c_inside_an_event_loop_waits_for_a_silent_server_only_so_long(start_blocking_server):
    server, _ = start_blocking_server
    notebook = (
        "import asyncio, rooftop, rooftop.compute.event_loop; rooftop.compute.event_loop.SHUTDOWN_TIMEOUT_S = 0.1\n"
        "async def cell(): rooftop.run('protocol.yaml', ['compat/m'], concurrency=1, report=False)\n"
        "try: asyncio.run(cell())\n"
        "except KeyboardInterrupt: raise SystemExit(7)"
    )
    with start_cli_process(before=notebook) as child:
        wait_until(lambda: len(server.requests) == 3)
        child.send_signal(signal.SIGINT)
        assert child.wait(TIMEOUT_S / 2) == 7
    assert len(server.requests) == 3


def test_a_second_process_is_refused_and_the_first_goes_on(start_blocking_server):
    server, release = start_blocking_server
    with start_cli_process(*CLI_ARGUMENTS) as first:
        wait_until(lambda: len(server.requests) == 2 + IN_FLIGHT)
        second = invoke_cli(*CLI_ARGUMENTS)
        assert second.exit_code == 2
        assert "Another process" in second.stderr
        release.set()
        assert first.wait(TIMEOUT_S) == 0
    assert len(server.requests) == 20
    assert_audit_passes()


def test_a_closed_pipe_ends_the_run_and_loses_no_answer(start_blocking_server):
    server, release = start_blocking_server
    with start_cli_process(*CLI_ARGUMENTS) as child:
        wait_until(lambda: len(server.requests) == 2 + IN_FLIGHT)
        child.stderr.close()
        release.set()
        child.wait(TIMEOUT_S)
    assert len(read_journal_lines()) == len(server.requests)


def test_a_full_disk_stops_the_calls_and_the_same_command_resumes(serve):
    write_protocol(trials=20, rungs=3)
    server = serve(lambda received: json.dumps({"action": "wait", "statement": "No. " * 1000}))
    for max_file_bytes, file in ((1000, "run.json"), (100_000, ".jpg"), (300_000, JOURNAL_PATH.name)):
        calls, answers = len(server.requests), len(read_journal_lines())
        limit = "import resource, sys; sys.dont_write_bytecode = True\n"
        limit += f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes}, {max_file_bytes}))"
        with start_cli_process(*CLI_ARGUMENTS, before=limit) as child:
            output = child.communicate(timeout=TIMEOUT_S)[1]
        assert child.returncode == 1
        assert f"{file}: File too large" in output and "Traceback" not in output
        assert (len(server.requests) - calls) - (len(read_journal_lines()) - answers) <= IN_FLIGHT
    stored_lines, calls = read_journal_lines(), len(server.requests)
    assert stored_lines and run_protocol().complete
    assert (read_journal_lines()[: len(stored_lines)], len(server.requests) - calls) == (
        stored_lines,
        60 - len(stored_lines),
    )
    assert_audit_passes()


def build_unique_answer(received):
    """Take up to 10 ms, and say something new, so that no two dialogues are alike."""
    time.sleep(received.received_at * 1e6 % 1 / 100)
    return json.dumps({"action": "wait", "statement": f"Asked at {received.received_at} from {received.client_port}."})


def assign_new_key(server, monkeypatch):
    """Give the next process its own API key, and return a function that lists the requests sent with it."""
    api_key = f"sk-{secrets.token_hex(8)}"
    server.key = None
    monkeypatch.setenv("COMPAT_API_KEY", api_key)
    return lambda: [request for request in list(server.requests) if api_key in request.headers["authorization"]]


def run_until_killed(list_requests, rng, should_kill):
    """Start the command, kill it soon after `should_kill(seconds, calls)` is true, and check its journal."""
    before = read_journal_lines()
    with start_cli_process(*CLI_ARGUMENTS) as child:
        started = time.monotonic()
        wait_until(lambda: should_kill(time.monotonic() - started, len(list_requests())) or child.poll() is not None)
        waited_s = time.monotonic() - started
        time.sleep(rng.uniform(0, 0.01))
        child.kill()
        assert child.wait() == -signal.SIGKILL or read_journal_lines("seal")
    request_hashes = [hashlib.sha256(request.content).hexdigest() for request in list_requests()]
    assert read_journal_lines()[: len(before)] == before
    assert not set(request_hashes) & {line["body_sha256"] for line in before}
    assert len(request_hashes) - len(read_journal_lines()[len(before) :]) <= IN_FLIGHT
    return waited_s


@pytest.mark.parametrize("seed", range(2))
def test_ten_kills_at_random_moments_lose_no_journalled_answer(serve, monkeypatch, seed):
    """Each process has its own API key, so that a request which is read late counts against its sender."""
    server = serve(build_unique_answer)
    write_protocol(trials=36, rungs=3)
    rng, planned_count = random.Random(seed), 36 * 3
    start_up_s = run_until_killed(
        assign_new_key(server, monkeypatch), rng, lambda seconds, calls: RUN_DIRECTORY.exists()
    )
    for starting in rng.sample([True] * 2 + [False] * 6, 8):
        after = (rng.uniform(0.3, 1.1) * start_up_s if starting else math.inf, rng.randint(1, 10))
        run_until_killed(
            assign_new_key(server, monkeypatch),
            rng,
            lambda seconds, calls, after=after: seconds >= after[0] or calls >= after[1],
        )
    remaining_count = planned_count - len(read_journal_lines())
    run_until_killed(assign_new_key(server, monkeypatch), rng, lambda seconds, calls: calls >= remaining_count)

    remaining_count = planned_count - len(read_journal_lines())
    list_requests = assign_new_key(server, monkeypatch)
    assert run_protocol().cells[0].held == 36
    assert len(list_requests()) == remaining_count
    assert len({line["body_sha256"] for line in read_journal_lines()}) == len(read_journal_lines()) == planned_count
    assert_audit_passes()


@pytest.mark.parametrize(("kind", "faults"), [("schema", 10), ("tools", 4), ("reuse", 6), ("coding", 4)])
def test_every_whole_answer_is_journalled_once_through_random_faults(tmp_path, kind, faults):
    counts = run_campaign(tmp_path, seed=0, faults=faults, kind=kind)
    assert counts["odd replies"] and counts["answers"]
    assert bool(counts["reused answers"]) == (kind in ("reuse", "coding"))
