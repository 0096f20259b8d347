"""Append lines to a run's journal, after recovering from any crash of the previous process."""

import contextlib
from collections.abc import Callable, Iterator

from rooftop.core.calls import Key
from rooftop.files.paths import resolve_child_path, write_atomically
from rooftop.files.stored import compute_sha256
from rooftop.store.directory import TORN_LINES_DIRECTORY
from rooftop.store.journal import AttemptLine, JournalLine, TornLine, decode_line, iter_encoded_lines
from rooftop.store.pending_reply import PendingReplyFile
from rooftop.store.record import RunRecord
from rooftop.store.writer import JournalWriter, list_journal_recovery_files

OPEN_BATCH_MARKER = ".open-batches"
"""An empty file that exists while a batch may be open, so that other runs need not read the journal to find out."""


class JournalAppender:
    """Writes a line to the journal, applies it to the record, and returns the calls that it makes due."""

    def __init__(self, record: RunRecord, writer: JournalWriter, pending_reply: PendingReplyFile) -> None:
        self._record, self._writer = record, writer
        self.pending_reply = pending_reply

    def __call__(self, line: JournalLine) -> list[Key]:
        encoded_line = self._record.encode_next_line(line)
        self._writer.append_bytes(encoded_line)
        return self._record.apply_line(line, encoded_line)

    def mark_open_batch(self) -> None:
        """Create the marker file. Call this before appending a `BatchIntentLine`."""
        write_atomically(resolve_child_path(self._record.directory, OPEN_BATCH_MARKER), b"")

    def sync_to_disk(self) -> bool:
        """Block until every line is on disk, and return whether that succeeded."""
        self._writer.sync_to_disk()
        return not self.is_failing

    @property
    def is_failing(self) -> bool:
        return self._writer.failure is not None


@contextlib.contextmanager
def open_appender(
    record: RunRecord, restore_files: Callable[[], None], on_rescued_attempt: Callable[[AttemptLine], None]
) -> Iterator[JournalAppender]:
    """Open the journal of `record`, repair its last line, and append the lines of any rescue file.

    `on_rescued_attempt` receives each rescued attempt while its call is still due.
    """
    torn_line = _save_truncated_journal_line(record)
    # The record counts the line feed that a valid unterminated line lacks.
    stored_size = record.journal_size - int(record.is_unterminated_line_valid)
    writer = JournalWriter(record.journal_path, stored_size, record.file_sha256, restore_files)
    applied_rescue_paths = set()
    with contextlib.closing(writer), PendingReplyFile(record) as pending_reply:
        append_line = JournalAppender(record, writer, pending_reply)
        if record.is_unterminated_line_valid:
            writer.append_bytes(b"\n")
        for path in list_journal_recovery_files(record.file_sha256):
            for line in _iter_decodable_lines(iter_encoded_lines(path)):
                if record.find_line_error(line):
                    continue
                if isinstance(line, AttemptLine):
                    on_rescued_attempt(line)
                append_line(line)
                applied_rescue_paths.add(path)
        if torn_line and not record.digest:
            append_line(torn_line)
        yield append_line
    if not record.open_batches:
        (record.directory / OPEN_BATCH_MARKER).unlink(missing_ok=True)
    for path in applied_rescue_paths:
        path.unlink(missing_ok=True)


def _save_truncated_journal_line(record: RunRecord) -> TornLine | None:
    """Copy a truncated last line to its own file, and return the journal line that refers to that file."""
    if not record.unterminated_line or record.is_unterminated_line_valid:
        return None
    digest = compute_sha256(record.unterminated_line)
    torn_line = TornLine(file=f"{TORN_LINES_DIRECTORY}/{digest}.txt", sha256=digest)
    write_atomically(resolve_child_path(record.directory, torn_line.file), record.unterminated_line)
    return torn_line


def _iter_decodable_lines(lines: Iterator[bytes]) -> Iterator[JournalLine]:
    with contextlib.suppress(ValueError):
        yield from map(decode_line, lines)
