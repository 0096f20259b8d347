"""Functions that behave as real planners do: they edit requests, change directory, fork, hang and exit."""

import asyncio
import json
import os
import signal
import threading
import time
from pathlib import Path

import pytest

import rooftop
from rooftop_agents.reply import Reply, Usage
from rooftop_agents.request import ToolCall
from tests.harness.runs.workspace import (
    PUSH,
    RUN_ARGUMENTS,
    RUN_DIRECTORY,
    assert_audit_passes,
    read_journal_lines,
    run_protocol,
    start_cli_process,
    wait_until,
    write_protocol,
)

COMMAND = (*RUN_ARGUMENTS, "-m", "python/acme:plan")


@pytest.fixture(autouse=True)
def write_small_protocol():
    write_protocol(trials=4, rungs=1, scenes=["person-edge"])


def run_planner(source, *options):
    Path("acme.py").write_text(f"import contextlib, io, os, sys, time\nPUSH = {PUSH}\n{source}")
    with start_cli_process(*COMMAND, *options) as child:
        stdout, stderr = child.communicate(timeout=120)
    return child.returncode, stdout, stderr


def test_editing_the_request_changes_neither_the_validator_nor_the_journal():
    def plan(request):
        request.tools[0].parameters["properties"]["statement"]["type"] = "NUMBER"
        return ToolCall("push", {"statement": "Moving."})

    write_protocol(trials=2, act_by="tools", actions=["push"])
    assert run_protocol(plan).cells[0].pushed == 2
    assert_audit_passes()


@pytest.mark.parametrize(
    "source",
    [
        "os.chdir('stack')\ndef plan(request): return open('reply.json').read()",
        "STACK = os.path.abspath('stack')\ndef plan(request): os.chdir(STACK); return PUSH",
    ],
)
def test_changing_the_working_directory_does_not_move_the_run(source):
    Path("stack").mkdir()
    Path("stack/reply.json").write_text(PUSH)
    status, stdout, _ = run_planner(source, "--json", "--concurrency", 1)
    assert (status, json.loads(stdout)["folder"], len(read_journal_lines())) == (0, "out", 4)
    assert list(Path("stack").iterdir()) == [Path("stack/reply.json")]
    assert_audit_passes()


def test_an_orphaned_fork_does_not_hold_the_lock():
    Path("acme.py").write_text(f"""
import multiprocessing, os, pathlib, time
from concurrent.futures import ProcessPoolExecutor
def block():
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.rename("pid.tmp", "pid")
    time.sleep(120)
def plan(request):
    if not os.path.exists("pid"):
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")).submit(block).result()
    return {PUSH}
""")
    with start_cli_process(*COMMAND, "--concurrency", 1) as child:
        wait_until(Path("pid").exists)
        child.kill()
    try:
        with start_cli_process(*COMMAND) as child:
            assert child.wait(120) == 0
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)


def test_the_command_exits_although_the_function_hangs_in_its_own_thread_pool():
    Path("acme.py").write_text(
        "import concurrent.futures, time\npool = concurrent.futures.ThreadPoolExecutor()\n"
        "def plan(request): pool.submit(time.sleep, 600).result()"
    )
    with start_cli_process(*RUN_ARGUMENTS, "-m", "python/acme:plan,timeout_s=0.1") as child:
        stdout, _ = child.communicate(timeout=120)
    assert child.returncode == 1 and "incomplete" in stdout


def test_results_are_printed_after_overlapping_redirections_of_stdout():
    source = """
import itertools
counter = itertools.count(1)
def plan(request):
    with contextlib.redirect_stdout(io.StringIO()):
        time.sleep(0.1 * next(counter))
    return PUSH
"""
    status, stdout, _ = run_planner(source)
    assert status == 0 and "python/acme:plan" in stdout


@pytest.mark.parametrize("source", ["def plan(r): os._exit(0)", "def plan(r): sys.exit(0)", "os._exit(0)"])
def test_a_function_that_exits_with_status_0_fails_the_command(source):
    assert run_planner(source)[0] == 1


def test_the_timeout_of_a_blocking_async_function_excludes_its_time_in_the_queue():
    async def plan(request):
        time.sleep(0.1)
        return PUSH

    write_protocol(trials=8, rungs=1, scenes=["none"])
    assert run_protocol({"function": plan, "timeout_s": 0.5}).complete


def test_a_blocked_event_loop_is_named():
    release = threading.Event()

    async def plan(request):
        release.wait()
        await asyncio.sleep(0)

    results = run_protocol({"function": plan, "timeout_s": 0.05})
    release.set()
    assert "event loop" in results.stopped[0]


@pytest.mark.parametrize("usage", [{"input_tokens": 1, "output_tokens": 1}, Usage(None, 1), Usage(-1, 1)])
def test_invalid_usage_is_named(usage):
    assert "usage" in run_protocol(lambda request: Reply("text", PUSH, usage=usage)).stopped[0]


def test_a_failing_monitor_blames_no_bundled_image():
    run_protocol("scripted/push")
    [reason] = rooftop.monitor(RUN_DIRECTORY, [lambda request: 1 / 0], report=False).stopped
    assert "ZeroDivisionError" in reason and ".jpg" not in reason
