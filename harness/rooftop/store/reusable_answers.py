"""The file in which an unfinished run stores the answers of source runs that it may still need.

Each line is a JSON header, a tab and a journal line. The header lists the trial that gets the answer (null for any),
the model, the call's fingerprint, and the original turn and role. A line with only a name records a source run.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rooftop.errors import StorageError
from rooftop.files.paths import resolve_child_path
from rooftop.store.directory import REUSABLE_FILENAME
from rooftop.store.journal import AttemptLine, decode_line, encode_line


class ReusableAnswer(NamedTuple):
    """An answer in the file. `offset` is where its journal line begins."""

    trial: str | None
    fingerprint: str
    line: AttemptLine
    offset: int = 0


def iter_reusable_answers(directory: Path) -> Iterator[ReusableAnswer]:
    offset = 0
    for encoded_line in _iter_complete_lines(directory):
        header, tab, payload = encoded_line.partition(b"\t")
        if tab:
            try:
                trial, _, fingerprint, *_ = json.loads(header)
                line = decode_line(payload)
            except ValueError, TypeError, RecursionError:
                raise _build_corruption_error(directory) from None
            if not (isinstance(line, AttemptLine) and isinstance(trial, str | None) and isinstance(fingerprint, str)):
                raise _build_corruption_error(directory)
            yield ReusableAnswer(trial, fingerprint, line, offset + len(header) + len(tab))
        offset += len(encoded_line)


def read_source_run_names(directory: Path) -> set[str]:
    """Return the directory names of the source runs whose answers the run has considered."""
    try:
        return {
            str(json.loads(encoded_line))
            for encoded_line in _iter_complete_lines(directory)
            if encoded_line.startswith(b'"')
        }
    except ValueError:
        raise _build_corruption_error(directory) from None


def append_reusable_answers(directory: Path, answers: Iterable[ReusableAnswer], sources: Iterable[str]) -> None:
    """Append `answers` and the names of `sources`, overwriting any line that a crash truncated."""
    path = resolve_child_path(directory, REUSABLE_FILENAME)
    complete_size = sum(map(len, _iter_complete_lines(directory)))
    try:
        with path.open("ab") as file:
            file.truncate(complete_size)
            for answer in answers:
                header = [answer.trial, answer.line.model, answer.fingerprint, answer.line.turn, answer.line.role]
                file.write(json.dumps(header).encode() + b"\t" + encode_line(answer.line))
            file.writelines(json.dumps(name).encode() + b"\n" for name in sources)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Fix the cause, and run the same command.") from None


def _iter_complete_lines(directory: Path) -> Iterator[bytes]:
    path = resolve_child_path(directory, REUSABLE_FILENAME)
    if path.is_file():
        with path.open("rb") as file:
            yield from (encoded_line for encoded_line in file if encoded_line.endswith(b"\n"))


def _build_corruption_error(directory: Path) -> StorageError:
    return StorageError(f"{directory / REUSABLE_FILENAME} is damaged. Remove it, and name its runs again with --reuse.")
