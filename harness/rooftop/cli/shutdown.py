"""End the command although a user's function has left threads running, which Python would wait for."""

import contextlib
import os
import sys
import threading
lazy import multiprocessing

SHUTDOWN_TIMEOUT_S = 2.0


def schedule_forced_exit(status: int) -> None:
    """Exit with `status` if Python is still joining threads after `SHUTDOWN_TIMEOUT_S`."""
    timer = threading.Timer(SHUTDOWN_TIMEOUT_S, _exit_if_blocked, [status])
    timer.daemon = True
    timer.start()


def _exit_if_blocked(status: int) -> None:
    # The main thread counts as alive until it has joined the thread pools. Slow atexit handlers come after that.
    if not any(thread.is_alive() and not thread.daemon for thread in threading.enumerate()):
        return
    for child in multiprocessing.active_children():
        child.kill()
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(status)
