"""Runs that began before format 4 have no marker file for their open batches."""

import mmap
import re
from pathlib import Path

_FORMAT_WITH_BATCHES = re.compile(rb'\{\s*"format": 3,')


def has_legacy_batch_without_marker(plan_path: Path, journal_path: Path) -> bool:
    """Whether the run has format 3 and its journal announces a batch. No line is parsed."""
    if not (plan_path.is_file() and journal_path.is_file()):
        return False
    try:
        with plan_path.open("rb") as plan:
            if not _FORMAT_WITH_BATCHES.match(plan.read(64)):
                return False
        with journal_path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as journal:
            return journal.find(b'"type":"batch_intent"') >= 0
    except OSError, ValueError:
        return False
