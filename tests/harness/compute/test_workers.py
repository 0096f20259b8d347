import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

import rooftop
from rooftop.compute import workers

psutil = pytest.importorskip("psutil")

# A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
RESTORE_SIGINT_SOURCE = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
SLEEPING_PARENT_SOURCE = f"""{RESTORE_SIGINT_SOURCE}
import sys, time
from rooftop.compute import workers
workers._count_cpus = lambda: 2
try:
    for _ in workers.map_in_parallel(time.sleep, [0, 60, 60, 60]):
        print("working", flush=True)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture(autouse=True)
def two_cpus(monkeypatch):
    monkeypatch.setattr(workers, "_count_cpus", lambda: 2)


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def list_worker_processes(parent):
    with contextlib.suppress(psutil.Error):
        return [child for child in psutil.Process(parent).children() if "--process-name" in child.cmdline()]
    return []


@contextlib.contextmanager
def start_sleeping_parent():
    """Yield a process that runs long jobs in a pool, and its children, once both workers exist."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SLEEPING_PARENT_SOURCE], start_new_session=True, **pipes) as parent:
        children = []
        try:
            wait_until(lambda: len(list_worker_processes(parent.pid)) == 2)
            children = psutil.Process(parent.pid).children()
            yield parent, children
        finally:
            for process in (parent, *filter(is_alive, children)):
                process.kill()


def test_many_small_jobs_return_in_order():
    assert list(workers.map_in_parallel(abs, range(0, -1000, -1))) == list(range(1000))


def test_what_a_worker_prints_stays_off_standard_output(capfd):
    assert list(workers.map_in_parallel(os.system, ["echo one", "echo two"])) == [0, 0]
    output = capfd.readouterr()
    assert (output.out, sorted(output.err.split())) == ("", ["one", "two"])


def test_a_dead_worker_is_a_clear_error():
    with pytest.raises(rooftop.RooftopError, match="worker process died"):
        list(workers.map_in_parallel(os._exit, [1, 1]))
    assert not list_worker_processes(os.getpid())


def test_closing_the_iterator_terminates_the_workers():
    results = workers.map_in_parallel(time.sleep, [0, 60, 60])
    next(results)
    pool = list_worker_processes(os.getpid())
    results.close()
    assert len(pool) == 2
    assert not any(map(is_alive, pool))


@pytest.mark.parametrize("phase", ["starting", "working"])
def test_ctrl_c_leaves_no_process_and_no_traceback(phase):
    with start_sleeping_parent() as (parent, children):
        if phase == "working":
            assert parent.stdout.readline() == "working\n"
        os.killpg(parent.pid, signal.SIGINT)
        # Now and then loky's own tracker races the exit, and warns of a semaphore that is already gone.
        output = parent.communicate(timeout=30)[1].splitlines()
        assert [line for line in output if "resource_tracker" not in line and line != "  warnings.warn("] == []
        assert parent.returncode == 130
        wait_until(lambda: not any(map(is_alive, children)))


def test_workers_do_not_outlive_a_killed_parent():
    with start_sleeping_parent() as (parent, children):
        assert parent.stdout.readline() == "working\n"
        parent.kill()
        wait_until(lambda: not any(map(is_alive, children)), timeout_s=20)
