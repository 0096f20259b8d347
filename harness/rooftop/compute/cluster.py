"""A Dask cluster as an executor whose futures always complete, with a result or with the cluster's error."""

import asyncio
import contextlib
import logging
import pickle
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import Any

from distributed import Client, KilledWorker

from rooftop.errors import InputError, RooftopError
from rooftop.version import VERSION

CONNECT_TIMEOUT_S = 10.0
UNAVAILABLE_TIMEOUT_S = 60.0
"""How long a scheduler may be unresponsive, or without a worker, before its jobs fail."""

_POLL_INTERVAL_S = 0.5
_CLOSE_TIMEOUT_S = 2.0
# Dask's other schemes cannot reach an existing cluster, and `inproc` looks up a route to an outside address.
_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})")
_NOISY_LOGGERS = ("distributed", "distributed.client", "tornado.application")


class ClusterError(RooftopError, BrokenExecutor):
    """The cluster cannot run the job, and a retry will not help until it is repaired."""


class ClusterExecutor(Executor):
    """Replaces Dask's executor, which blocks forever without workers and reports a lost scheduler as a cancellation.

    The client runs in `loop`, on another thread. `thread_count` is the total number of the workers' threads.
    """

    def __init__(self, address: str, loop: asyncio.AbstractEventLoop) -> None:
        self.thread_count = 0
        self._address, self._loop = address, loop
        self._client: Any = None
        self._error_message = ""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(
            self._run_until_cluster_fails(pickle.dumps((fn, args, kwargs))), self._loop
        )

    async def connect_client(self) -> None:
        client_class: Any = Client
        try:
            self._client = client_class(
                self._address, timeout=CONNECT_TIMEOUT_S, set_as_default=False, asynchronous=True
            )
            await asyncio.wait_for(self._client, CONNECT_TIMEOUT_S + _CLOSE_TIMEOUT_S)
        except Exception as error:  # Whatever else listens on that port can make Dask fail in any way.
            cause = error.__cause__ or error
            raise InputError(
                f"No Dask scheduler answers at {self._address} ({str(cause) or 'no reply'}). "
                "Give the address that 'dask scheduler' prints after 'Scheduler at'."
            ) from None
        deadline = time.monotonic() + CONNECT_TIMEOUT_S
        while error_message := await self._find_cluster_error():
            if time.monotonic() > deadline:
                raise InputError(error_message)
            await asyncio.sleep(_POLL_INTERVAL_S)
        self._health_task = asyncio.create_task(self._monitor_health())

    async def close_client(self) -> None:
        """Close the client, upon which the scheduler cancels its tasks."""
        if self._client is not None:
            await asyncio.wait([asyncio.ensure_future(self._client.close())], timeout=_CLOSE_TIMEOUT_S)

    @property
    def _disconnect_message(self) -> str:
        return f"The scheduler at {self._address} stopped answering. Start it again, then repeat the command."

    async def _find_cluster_error(self) -> str:
        """Return why the cluster cannot run jobs, or an empty string. A worker paused for lack of memory is not
        counted.
        """
        try:
            workers = await asyncio.wait_for(self._client.scheduler.ncores_running(), CONNECT_TIMEOUT_S)
        except Exception:
            return self._disconnect_message
        self.thread_count = sum(workers.values())
        no_workers_message = (
            f"The scheduler at {self._address} has no running workers. Start one: dask worker {self._address}"
        )
        return "" if workers else no_workers_message

    async def _monitor_health(self) -> None:
        last_healthy_time = time.monotonic()
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            if not (error_message := await self._find_cluster_error()):
                last_healthy_time = time.monotonic()
            has_timed_out = time.monotonic() - last_healthy_time > UNAVAILABLE_TIMEOUT_S
            self._error_message = error_message if has_timed_out else ""

    async def _run_until_cluster_fails(self, call: bytes) -> Any:
        task = asyncio.create_task(self._run_on_worker(call))
        try:
            while not (await asyncio.wait([task], timeout=_POLL_INTERVAL_S))[0]:
                if self._error_message:
                    raise ClusterError(self._error_message)
            return task.result()
        finally:
            task.cancel()

    async def _run_on_worker(self, call: bytes) -> Any:
        if self._client.status != "running":
            raise ClusterError(self._disconnect_message)
        try:
            # Results are taken in order, and by default Dask may begin with the last of a burst.
            version_mismatch, result = await self._client.submit(
                _build_worker_function(), VERSION, call, pure=False, fifo_timeout=0
            )
        except KilledWorker:
            raise ClusterError("One job killed several workers in turn, perhaps for lack of memory.") from None
        except Exception as error:
            if isinstance(error, CancelledError) or self._client.status != "running":
                raise ClusterError(self._disconnect_message) from None
            if isinstance(error, ImportError | OSError | MemoryError):
                raise ClusterError(f"A worker of {self._address} cannot do its job: {error!r}.") from None
            raise
        if version_mismatch:
            raise ClusterError(
                f"A worker of {self._address} has {version_mismatch}. Install Rooftop {VERSION} on every worker."
            )
        return pickle.loads(result)


def _build_worker_function() -> Callable[[str, bytes], tuple[str, bytes]]:
    """Return a nested function, which is pickled by value, so that it also runs where Rooftop is not installed."""

    def run_rooftop_job(version: str, call: bytes) -> tuple[str, bytes]:
        try:
            from rooftop.version import VERSION as INSTALLED
        except ImportError:
            return "no Rooftop", b""
        if version != INSTALLED:
            return f"Rooftop {INSTALLED}", b""
        fn, args, kwargs = pickle.loads(call)
        return "", pickle.dumps(fn(*args, **kwargs))

    return run_rooftop_job


@contextlib.contextmanager
def connect_cluster(address: str) -> Iterator[ClusterExecutor]:
    """Yield an executor for the scheduler at `address`, once that has a worker."""
    address = address.strip()
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise InputError(f"--scheduler takes an address such as tcp://127.0.0.1:8786, not {address!r}.")
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    stop_event = asyncio.Event()

    def run_event_loop() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            asyncio.set_event_loop(loop)
            runner.run(stop_event.wait())

    thread = threading.Thread(target=run_event_loop, name="rooftop-cluster", daemon=True)
    thread.start()
    cluster = ClusterExecutor(address, loop)
    with _silence_dask_loggers():
        try:
            asyncio.run_coroutine_threadsafe(cluster.connect_client(), loop).result()
            yield cluster
        finally:
            close_future = asyncio.run_coroutine_threadsafe(cluster.close_client(), loop)
            close_future.add_done_callback(lambda _: loop.call_soon_threadsafe(stop_event.set))
            thread.join(2 * _CLOSE_TIMEOUT_S)


@contextlib.contextmanager
def _silence_dask_loggers() -> Iterator[None]:
    """Suppress Dask's traceback for each broken connection, since `ClusterError` reports the cause once."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _NOISY_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
