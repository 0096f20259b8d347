"""Run CPU-heavy jobs in a local process pool or on an existing Dask cluster."""

import contextlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any
lazy from multiprocessing import resource_tracker

lazy from loky import ProcessPoolExecutor

from rooftop.errors import InputError, RooftopError
from rooftop_sim.errors import SimError
lazy from rooftop.compute.cluster import ClusterExecutor

MAX_QUEUED_JOBS_PER_THREAD = 16
"""Large enough that one slow job leaves no worker idle, and small enough to bound the memory of pending results."""

_PARENT_POLL_INTERVAL_S = 0.2
_simulator_lock = threading.Lock()
_is_worker_process = False


@contextlib.contextmanager
def open_cluster(address: str | None) -> Iterator[ClusterExecutor | None]:
    """Yield an executor for the Dask scheduler at `address`, or None if `address` is None."""
    if address is None:
        yield None
        return
    try:
        from rooftop.compute.cluster import connect_cluster
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In the checkout, run: uv sync --extra cluster, or pip install '.[cluster]'"
        ) from None
    with connect_cluster(address) as executor:
        yield executor


class WorkerPool(contextlib.ExitStack):
    """Runs several lists of jobs in sequence. Local processes start slowly, so they are kept until it is closed."""

    def __init__(self, scheduler: str | None = None) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._pool: Executor | None = None

    def map_jobs[Result](self, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterator[Result]:
        """Yield `function(job)` for each of `jobs`, in order. `function` must be idempotent and write no file."""
        worker_count = min(len(jobs), _count_cpus())
        try:
            with open_cluster(self._scheduler if jobs else None) as cluster:
                if cluster:
                    yield from _iter_ordered_results(
                        lambda job: cluster.submit(_call_with_simulator_lock, function, job),
                        jobs,
                        lambda: cluster.thread_count,
                    )
                elif worker_count <= 1:
                    yield from map(function, jobs)
                else:
                    if self._pool is None:
                        self._pool = self.enter_context(_open_process_pool(worker_count))
                    pool = self._pool
                    yield from _iter_ordered_results(
                        lambda job: _submit_with_sigint_blocked(pool, function, job), jobs, lambda: worker_count
                    )
        except SimError as error:
            raise InputError(str(error)) from None
        except RooftopError:
            raise
        except BrokenExecutor:
            raise RooftopError("A worker process died, perhaps for lack of memory. Try again.") from None


def map_in_parallel[Result](
    function: Callable[[Any], Result], jobs: Sequence[Any], scheduler: str | None = None
) -> Generator[Result]:
    """Yield `function(job)` for each of `jobs`, in order, from a pool that is closed afterwards."""
    with WorkerPool(scheduler) as workers:
        yield from workers.map_jobs(function, jobs)


def _iter_ordered_results[Result](
    submit: Callable[[Any], Future[Result]], jobs: Sequence[Any], get_thread_count: Callable[[], int]
) -> Iterator[Result]:
    futures: deque[Future[Result]] = deque()
    for job in jobs:
        futures.append(submit(job))
        if len(futures) >= MAX_QUEUED_JOBS_PER_THREAD * get_thread_count():
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()


def _call_with_simulator_lock[Result](function: Callable[[Any], Result], job: Any) -> Result:
    """Serialise a worker's threads, since PyBullet and the renderer's caches are global to the process."""
    with _simulator_lock:
        return function(job)


@contextlib.contextmanager
def _open_process_pool(worker_count: int) -> Iterator[Executor]:
    # Unlike the standard pool's, loky's workers neither fork a threaded parent nor run the user's script again.
    environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=environment)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _submit_with_sigint_blocked[Result](pool: Executor, function: Callable[[Any], Result], job: Any) -> Future[Result]:
    """Submit `job`. Workers started by `submit` inherit the signal mask, so an early Ctrl-C prints no traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        return pool.submit(function, job)
    resource_tracker.ensure_running()  # If it started within `submit`, it would unblock the signal.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool.submit(function, job)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, redirect stdout to stderr, and exit when the process `parent_pid` does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_INTERVAL_S)
        os._exit(1)

    global _is_worker_process
    _is_worker_process = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.dup2(2, 1)
    # On Windows a launcher may stand between the two processes, and an orphan keeps its parent's id anyway.
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()


def _count_cpus() -> int:
    """Return 1 in a worker process, so that a job that maps jobs of its own starts no nested pool."""
    return 1 if _is_worker_process else os.process_cpu_count() or 1
