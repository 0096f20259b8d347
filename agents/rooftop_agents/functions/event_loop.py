"""The threads and the event loop that run users' functions. They live as long as the process and never block its exit.

A function may keep a client, a lock or a connection between runs, and those are bound to their loop or thread. A
function that never returns must block neither the run's event loop nor interpreter shutdown.
"""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

type _Task = tuple[Future[Any], Callable[[], Any]]


class _DaemonThreadPool(ThreadPoolExecutor):
    """A pool with one daemon thread per concurrent call. Python joins the standard pool's threads at exit."""

    def __init__(self) -> None:
        super().__init__()
        self._idle_queues: list[SimpleQueue[_Task]] = []

    def submit[Result](self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        try:
            task_queue = self._idle_queues.pop()
        except IndexError:
            task_queue = SimpleQueue()
            threading.Thread(target=self._run_worker, args=(task_queue,), name="rooftop-function", daemon=True).start()
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        task_queue.put((future, functools.partial(function, *args, **kwargs)))
        return future

    def _run_worker(self, task_queue: SimpleQueue[_Task]) -> None:
        while True:
            future, task = task_queue.get()
            try:
                resolve_future = functools.partial(future.set_result, task())
            except BaseException as error:
                resolve_future = functools.partial(future.set_exception, error)
            # Mark the thread idle first, so that sequential calls all run on the same thread.
            self._idle_queues.append(task_queue)
            resolve_future()


def get_user_function_event_loop() -> asyncio.AbstractEventLoop:
    """Return this process's running loop for users' functions, whose default executor is a `_DaemonThreadPool`."""
    with _start_lock:
        return _start_event_loop(os.getpid())


_start_lock = threading.Lock()


@functools.cache
def _start_event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Start one loop per `process_id`: a forked process inherits none of its parent's threads."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreadPool())
    threading.Thread(target=_run_event_loop, args=(loop,), name="rooftop-functions", daemon=True).start()
    return loop


def _run_event_loop(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # These exceptions propagate out of `run_forever` when a user's task raises them.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
