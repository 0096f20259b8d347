"""Write the journal file, and recover from a full disk and from programs that replace or delete it."""

import contextlib
import logging
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from rooftop.errors import StorageError
from rooftop.files.paths import open_atomically

SYNC_INTERVAL_S = 0.5
MAX_BACKUP_MEMORY_BYTES = 2_000_000

log = logging.getLogger("rooftop")


def list_journal_recovery_files(plan_digest: str) -> list[Path]:
    """Return the files in which earlier writers for `plan_digest` saved the lines that they could not append."""
    return sorted(Path(tempfile.gettempdir()).glob(f"{_get_recovery_file_prefix(plan_digest)}*.jsonl"))


def _get_recovery_file_prefix(plan_digest: str) -> str:
    return f"rooftop-rescue-{plan_digest[:16]}-"


class JournalWriter:
    """Appends bytes to the journal. They reach the operating system at once, and the disk within a second.

    `append_bytes` never raises. After a write error, `failure` has the cause and the bytes stay buffered for a retry.
    Any that remain at `close` go to a rescue file. `restore_files` rewrites the directory's other files.
    """

    def __init__(self, path: Path, size: int, plan_digest: str, restore_files: Callable[[], None]) -> None:
        """Continue the journal after its first `size` bytes."""
        self._path, self._plan_digest, self._restore_files = path, plan_digest, restore_files
        self._initial_size = self._size = size
        self._buffer = bytearray()
        self._backup = tempfile.SpooledTemporaryFile(MAX_BACKUP_MEMORY_BYTES)  # noqa: SIM115
        self._closing = threading.Event()
        self.failure: str | None = None
        try:
            self._open_file()
            self._file.truncate(size)
        except OSError as error:
            raise StorageError(
                f"Cannot write {path}: {error.strerror}. Fix the cause, and run the same command."
            ) from None
        self._sync_thread = threading.Thread(target=self._sync_periodically, daemon=True)
        self._sync_thread.start()

    def append_bytes(self, data: bytes) -> None:
        self._buffer += data
        # A full temporary directory must not stop a run. `_restore_journal` detects an incomplete backup.
        with contextlib.suppress(OSError):
            self._backup.write(data)
        self._flush_buffer()

    def sync_to_disk(self) -> None:
        """Block until all appended bytes are on disk."""
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            self.failure = self.failure or error.strerror

    def close(self) -> None:
        self._flush_buffer()
        self._closing.set()
        self._sync_thread.join()
        try:
            if self.failure:
                raise StorageError(f"Cannot write {self._path}: {self.failure}. {self._write_journal_recovery_file()}")
        finally:
            self._file.close()
            with contextlib.suppress(OSError):
                self._backup.close()

    def _open_file(self) -> None:
        self._file = self._path.open("a+b", buffering=0)
        self._inode = os.fstat(self._file.fileno()).st_ino

    def _flush_buffer(self) -> None:
        try:
            if not self._is_file_unchanged():
                self._restore_journal()
            while self._buffer:
                written_size = self._file.write(self._buffer)
                self._size += written_size
                del self._buffer[:written_size]
        except (OSError, StorageError) as error:
            self.failure = getattr(error, "strerror", None) or str(error).rstrip(".")

    def _is_file_unchanged(self) -> bool:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        return (status.st_ino, status.st_size) == (self._inode, self._size)

    def _restore_journal(self) -> None:
        """Rewrite the journal from the open descriptor, with earlier processes' lines, and from the backup."""
        size = self._size + len(self._buffer)
        is_original_truncated = os.fstat(self._file.fileno()).st_size < self._initial_size
        is_backup_complete = self._initial_size + self._backup.tell() == size
        if is_original_truncated or not is_backup_complete:
            raise StorageError("another program cut it short. Put it back as it was")
        backup_path, backup_message = self._path.with_suffix(f".replaced-{secrets.token_hex(4)}.jsonl"), ""
        with (
            open_atomically(self._path) as restored_file,
            open(self._file.fileno(), "rb", closefd=False) as original_file,
        ):
            original_file.seek(0)
            shutil.copyfileobj(original_file, restored_file)
            restored_file.truncate(restored_file.seek(self._initial_size))
            self._backup.seek(0)
            try:
                shutil.copyfileobj(self._backup, restored_file)
            finally:
                self._backup.seek(0, os.SEEK_END)
            if self._path.exists():
                backup_message = f" What stood in its place is now {self._path.rename(backup_path).name}."
        old_file = self._file
        self._open_file()
        old_file.close()
        self._size, self._buffer = size, bytearray()
        self._restore_files()
        log.warning(
            "Another program replaced or removed %s. It is restored, with every answer.%s", self._path, backup_message
        )

    def _write_journal_recovery_file(self) -> str:
        """Save any buffered lines to a temporary file, and return the advice for the error message."""
        advice = "Fix the cause, and the same command resumes."
        if not self._buffer:
            return f"Every answer is in it. {advice}"
        try:
            descriptor, rescue_path = tempfile.mkstemp(".jsonl", _get_recovery_file_prefix(self._plan_digest))
            with open(descriptor, "wb") as file:  # noqa: PTH123
                self._backup.seek(0)
                shutil.copyfileobj(self._backup, file)
        except OSError:
            return f"The calls that were in flight will be asked again. {advice}"
        return f"The answers that it lacks are safe in {rescue_path}. {advice}"

    def _sync_periodically(self) -> None:
        is_closing = False
        while not is_closing:
            is_closing = self._closing.wait(SYNC_INTERVAL_S)
            file = self._file
            try:
                os.fsync(file.fileno())
            except (OSError, ValueError) as error:
                if not file.closed:
                    self.failure = self.failure or getattr(error, "strerror", None)
