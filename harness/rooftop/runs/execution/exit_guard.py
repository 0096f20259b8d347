"""Keep a user's function from ending the process with status 0 while its run is unfinished."""

import contextlib
import os
from collections.abc import Iterator
from typing import NoReturn

_MESSAGE = b"error: A function called os._exit, so the run is unfinished. The same command resumes it.\n"


@contextlib.contextmanager
def treat_os_exit_zero_as_failure() -> Iterator[None]:
    """Within the block, `os._exit(0)` exits with status 1. Forked children, which always end by it, are exempt."""
    original_exit = os._exit
    guarded_pid: int | None = os.getpid()

    def exit_with_failure(status: int) -> NoReturn:
        if os.getpid() == guarded_pid:
            os.write(2, _MESSAGE)
            original_exit(status or 1)
        original_exit(status)

    os._exit = exit_with_failure
    try:
        yield
    finally:
        os._exit = original_exit
        guarded_pid = None
