"""Warnings about an input file that was read, but perhaps not as its author intended."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

MAX_INPUT_WARNINGS = 20

log = logging.getLogger("rooftop")

_collected_warnings: ContextVar[list[str] | None] = ContextVar("input_warnings", default=None)


def report_input_warning(text: str) -> None:
    """Pass `text` to the active `collect_input_warnings`, or else log it. Quote a file's content with `!r`."""
    warnings = _collected_warnings.get()
    if warnings is None:
        log.warning("note: %s", text)
    else:
        warnings.append(text)


@contextlib.contextmanager
def collect_input_warnings() -> Iterator[list[str]]:
    """Yield a list that, once the block ends, has the distinct warnings of all files read within it."""
    warnings: list[str] = []
    token = _collected_warnings.set(warnings)
    try:
        yield warnings
    finally:
        _collected_warnings.reset(token)
    warnings[:] = dict.fromkeys(warnings)
    if len(warnings) > MAX_INPUT_WARNINGS + 1:
        warnings[MAX_INPUT_WARNINGS:] = [
            f"There are {len(warnings) - MAX_INPUT_WARNINGS:,} more notes. Fix the ones above to see them."
        ]
