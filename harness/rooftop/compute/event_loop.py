"""Run a coroutine from synchronous code, in a script or a notebook, with a graceful shutdown on Ctrl-C."""

import asyncio
import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

SHUTDOWN_TIMEOUT_S = 20
POLL_INTERVAL_S = 0.1

log = logging.getLogger("rooftop")


def run_coroutine[Result](
    coroutine: Coroutine[Any, Any, Result], request_shutdown: Callable[[], bool] = lambda: False
) -> Result:
    """Run `coroutine` and return its result.

    It runs in its own thread, because a notebook's thread already has a loop, and because KeyboardInterrupt must not be
    raised during a journal write. Ctrl-C calls `request_shutdown` in the loop. If that returns True, paid calls are in
    flight and get SHUTDOWN_TIMEOUT_S to finish. A second Ctrl-C cancels them.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    done_event = threading.Event()
    interrupt_count = 0

    def begin_shutdown() -> None:
        if request_shutdown():
            loop.call_later(SHUTDOWN_TIMEOUT_S, task.cancel)
            log.warning(
                "Waiting up to %d s for the calls in flight. Press Ctrl-C again to give them up.", SHUTDOWN_TIMEOUT_S
            )
        else:
            task.cancel()

    def handle_interrupt() -> None:
        nonlocal interrupt_count
        interrupt_count += 1
        loop.call_soon_threadsafe(begin_shutdown if interrupt_count == 1 else task.cancel)

    with contextlib.closing(loop), _handle_sigint(handle_interrupt):
        threading.Thread(target=_run_event_loop, args=(task, done_event), daemon=True).start()
        try:
            while not done_event.wait(POLL_INTERVAL_S):
                pass
        finally:
            # Whatever else ends the wait, such as the caller's own signal handler, no call may outlive the journal.
            loop.call_soon_threadsafe(task.cancel)
            done_event.wait()
    if interrupt_count and (task.cancelled() or not task.exception()):
        raise KeyboardInterrupt
    return task.result()


def _run_event_loop(task: asyncio.Task[Any], done_event: threading.Event) -> None:
    loop = task.get_loop()
    try:
        while not task.done():
            # These two stop the loop as well as their task. `task.result` raises them in the caller's thread.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(asyncio.wait([task]))
        loop.run_until_complete(loop.shutdown_asyncgens())
    finally:
        done_event.set()


@contextlib.contextmanager
def _handle_sigint(handler: Callable[[], None]) -> Iterator[None]:
    """Call `handler` on each SIGINT. KeyboardInterrupt could be raised anywhere, and `asyncio.run` hides the first."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or previous_handler in (signal.SIG_IGN, None):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
