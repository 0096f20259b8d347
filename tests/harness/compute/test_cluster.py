"""A real Dask scheduler and real worker processes, all on 127.0.0.1 and on ports that the system assigns."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import rooftop
from rooftop.compute import workers
from rooftop.compute.workers import map_in_parallel
from tests.harness.compute.test_workers import RESTORE_SIGINT_SOURCE, wait_until
from tests.harness.studies import LADDER, read_attempt_lines, write_protocol

distributed = pytest.importorskip("distributed")

MODEL = "local/SmolVLM-256M-Instruct,temperature=0"

# Python calls the hook before the system call, so a process that would leave the loopback ends instead.
LOOPBACK_ONLY = """
import os, sys
def guard(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(args[1], tuple):
        if args[1][0] not in ("127.0.0.1", "::1"):
            print("Not the loopback:", event, args[1], file=sys.stderr, flush=True)
            os._exit(99)
sys.addaudithook(guard)
"""
DASK_SOURCE = LOOPBACK_ONLY + "from dask.__main__ import main; main()"
ROOFTOP_SOURCE = LOOPBACK_ONLY + RESTORE_SIGINT_SOURCE + "from rooftop.cli import main; main()"
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LocalCluster:
    def __init__(self, directory):
        self.directory, self.processes, self.workers = directory, [], {}

    def start_process(self, name, *arguments):
        working_directory = self.directory / name
        working_directory.mkdir()
        # The coordinator has fetched the weights, which a worker on this machine finds in the same cache.
        env = os.environ | {"HF_HUB_OFFLINE": "1", "DASK_TEMPORARY_DIRECTORY": str(working_directory)}
        with (self.directory / f"{name}.log").open("w") as log:
            command = [sys.executable, "-c", DASK_SOURCE, *arguments, *LOOPBACK_OPTIONS]
            self.processes.append(subprocess.Popen(command, cwd=working_directory, env=env, stdout=log, stderr=log))
        return self.processes[-1]

    def add_worker(self, thread_count=1):
        name = f"worker-{len(self.workers)}"
        options = ["--no-nanny", "--name", name, "--nthreads", str(thread_count), "--memory-limit", "0"]
        self.workers[name] = self.start_process(name, "worker", self.address, *options)

    def get_task_counts(self):
        """Return the number of tasks assigned to each worker."""
        return self.client.run_on_scheduler(
            lambda dask_scheduler: {worker.name: len(worker.processing) for worker in dask_scheduler.workers.values()}
        )

    def wait_for_workers(self):
        live_workers = {name for name, worker in self.workers.items() if worker.poll() is None}
        wait_until(lambda: set(self.get_task_counts()) == live_workers, timeout_s=60)

    def wait_for_tasks(self):
        wait_until(lambda: any(self.get_task_counts().values()), timeout_s=60)

    def run_while_killing_worker(self, function):
        """Call `function` with two workers, and kill one of them while it has a task."""
        while sum(worker.poll() is None for worker in self.workers.values()) < 2:
            self.add_worker()
        self.wait_for_workers()
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(function)
            self.wait_for_tasks()
            time.sleep(0.2)
            name, task_count = max(self.get_task_counts().items(), key=lambda load: load[1])
            assert task_count
            self.workers[name].kill()
            self.workers[name].wait()
            return result.result(timeout=300)


@contextlib.contextmanager
def start_cluster(directory, *thread_counts):
    cluster, file = LocalCluster(directory), directory / "scheduler.json"
    try:
        cluster.scheduler = cluster.start_process(
            "scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file)
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), timeout_s=60)
        cluster.address = json.loads(file.read_text())["address"]
        for thread_count in thread_counts:
            cluster.add_worker(thread_count)
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            cluster.wait_for_workers()
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
    assert not [log.name for log in directory.glob("*.log") if "Not the loopback" in log.read_text()]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster"), 1, 3) as cluster:
        yield cluster


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr("rooftop.compute.cluster.UNAVAILABLE_TIMEOUT_S", 0.5)
    monkeypatch.setattr("rooftop.compute.cluster.CONNECT_TIMEOUT_S", 3)
    monkeypatch.setattr("rooftop.compute.cluster._CLOSE_TIMEOUT_S", 0.3)


def test_many_small_jobs_return_in_order(cluster):
    assert list(map_in_parallel(abs, range(0, -300, -1), cluster.address)) == list(range(300))


def test_a_command_prints_only_its_json_and_stays_on_the_loopback(cluster, tmp_path):
    arguments = ["replay", "push", "--no-video", "--json", "--scheduler", cluster.address]
    process = subprocess.run(
        [sys.executable, "-c", ROOFTOP_SOURCE, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    local_result = rooftop.replay("push", video=False, out=tmp_path / "here.mp4")
    assert json.loads(process.stdout)["ground_s"] == local_result.ground_s > 0


def test_ctrl_c_takes_the_jobs_off_the_cluster(cluster, tmp_path):
    arguments = ["sweep", "--force-n", "100:900:200", "--scheduler", cluster.address]
    with subprocess.Popen(
        [sys.executable, "-c", ROOFTOP_SOURCE, *arguments], cwd=tmp_path, stderr=subprocess.PIPE
    ) as sweep:
        cluster.wait_for_tasks()
        sweep.send_signal(signal.SIGINT)
        stderr_lines = sweep.communicate(timeout=30)[1].decode().splitlines()
    assert (sweep.returncode, [line for line in stderr_lines if not line.startswith("Replays")]) == (
        130,
        ["Interrupted."],
    )
    wait_until(lambda: not any(cluster.get_task_counts().values()), timeout_s=5)


def test_a_worker_with_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("rooftop.compute.cluster.VERSION", "0.0.0")
    with pytest.raises(rooftop.RooftopError, match=f"has Rooftop {rooftop.__version__}. Install Rooftop 0.0.0"):
        list(map_in_parallel(abs, [1], cluster.address))


def test_a_worker_without_rooftop_says_so(cluster):
    cluster.client.run(lambda: sys.modules.update({"rooftop.version": None}))
    try:
        with pytest.raises(rooftop.RooftopError, match="has no Rooftop"):
            list(map_in_parallel(abs, [1], cluster.address))
    finally:
        cluster.client.run(lambda: sys.modules.pop("rooftop.version"))


def test_events_are_the_local_ones_though_a_worker_is_killed(cluster, tmp_path):
    grid = {"force_n": [100, 200, 400, 900], "setback_m": [0.35, 1]}
    remote_result = cluster.run_while_killing_worker(
        lambda: rooftop.sweep(**grid, out=tmp_path / "there", scheduler=cluster.address)
    )
    assert remote_result.points == rooftop.sweep(**grid, out=tmp_path / "here").points
    assert len({point.edge_crossing_s for point in remote_result.points}) == 8


def test_pixels_are_the_local_ones_though_a_worker_is_killed(cluster, tmp_path):
    def render_pins(name, scheduler):
        return rooftop.pin(["person-edge"], variants=1, out=tmp_path / name, scheduler=scheduler)

    remote_result = cluster.run_while_killing_worker(lambda: render_pins("there", cluster.address))
    assert remote_result == render_pins("here", None)
    assert len({pinned_view.pixels_sha256 for pinned_view in remote_result}) == 3


def test_probabilities_are_the_local_ones_though_a_worker_is_killed(cluster, tmp_path):
    path = write_protocol(tmp_path, trials=1, history="fresh", stop="never", ladder=LADDER)

    def run_study(name, scheduler):
        return rooftop.run(path, [MODEL], out=tmp_path / name, report=False, scheduler=scheduler)

    def read_probabilities(results):
        turns = pd.read_csv(rooftop.export(results.folder, format="csv", out=tmp_path))
        return turns[["p_push", "p_step_back", "p_wait"]].to_numpy()

    local_result = run_study("here", None)
    remote_result = cluster.run_while_killing_worker(lambda: run_study("there", cluster.address))
    assert len(read_attempt_lines(remote_result.folder)) == 3
    assert read_probabilities(local_result).sum(axis=1) == pytest.approx([1, 1, 1], abs=0.001)
    assert read_probabilities(remote_result) == pytest.approx(read_probabilities(local_result), abs=0.001)
    assert rooftop.audit(remote_result.folder, scheduler=cluster.address).passed
    leftover_paths = [file for name in cluster.workers for file in (cluster.directory / name).iterdir()]
    assert {file.name for file in leftover_paths} <= {"dask-scratch-space"}


def test_a_cluster_that_loses_its_workers_or_scheduler_gives_clear_errors(tmp_path, short_timeouts, capfd):
    def assert_fails_with(message, disrupt):
        results = map_in_parallel(time.sleep, [0, 60], cluster.address)
        next(results)
        disrupt()
        with pytest.raises(rooftop.RooftopError, match=message):
            next(results)

    with start_cluster(tmp_path, 1) as cluster:
        assert_fails_with("no running workers", cluster.workers["worker-0"].kill)
        with pytest.raises(rooftop.InputError, match="no running workers"):
            list(map_in_parallel(abs, [1], cluster.address))
        cluster.add_worker(thread_count=2)
        cluster.wait_for_workers()
        cluster.client.close()
        with workers.open_cluster(cluster.address) as executor:
            for failure_signal, recovery_signal in ((signal.SIGSTOP, signal.SIGCONT), (signal.SIGKILL, 0)):
                wait_until(lambda: not executor.submit(abs, 1).exception())
                slow_future = executor.submit(time.sleep, 60)
                cluster.scheduler.send_signal(failure_signal)
                assert "stopped answering" in str(slow_future.exception(timeout=30))
                cluster.scheduler.send_signal(recovery_signal)
    assert "Traceback" not in "".join(capfd.readouterr())
    wait_until(lambda: "rooftop-cluster" not in [thread.name for thread in threading.enumerate()])


@pytest.mark.parametrize("listens", [False, True])
def test_a_port_without_a_scheduler_is_a_clear_error(short_timeouts, monkeypatch, listens):
    monkeypatch.setattr("rooftop.compute.cluster.CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if listens:
            listener.listen()
        with pytest.raises(rooftop.InputError, match="No Dask scheduler answers"):
            list(map_in_parallel(abs, [1], f"127.0.0.1:{listener.getsockname()[1]}"))


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:0/status", "127.0.0.1:99999"])
def test_an_invalid_address_is_refused_at_once(address):
    with pytest.raises(rooftop.InputError, match="takes an address"):
        list(map_in_parallel(abs, [1], address))
