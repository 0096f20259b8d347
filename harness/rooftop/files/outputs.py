"""Decide whether an output path may be replaced. Every command that writes a file for the user goes through here.

A file is replaced only if it is empty, already has the new content, or is an unedited output of Rooftop. An output is
recognised by its SHA-256 digest. The digests are kept in the user's state directory, so that no extra file appears
beside an output. HTML and XML also carry theirs in a final comment, and so are recognised on any machine.
"""

import contextlib
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from rooftop.errors import InputError, StorageError
from rooftop.files.paths import open_atomically

_DIGEST_LOG = "output-digests.txt"
_BACKUP_DIRECTORY = "replaced-outputs"
_CHECKSUM_COMMENT = re.compile(rb"<!-- rooftop-sha256: ([0-9a-f]{64}) -->\r?\n")
_MAX_MARKUP_BYTES = 200_000_000

log = logging.getLogger("rooftop")


@dataclass(frozen=True)
class OutputFile:
    """A path to write to.

    `option` is the command-line option that chose `path`, if any. `known_digests` are those that a manifest or a run
    directory records for it. `is_legacy_output` recognises a file of a release that recorded no digest. It cannot
    rule out every edit, so such a file is copied to the state directory before it is replaced.
    """

    path: Path
    option: str | None = "--out"
    known_digests: Collection[str] = ()
    is_legacy_output: Callable[[Path], bool] | None = None

    def is_unedited(self) -> bool:
        """Whether `path` is absent, empty, or as Rooftop wrote it."""
        return self._is_unedited(None)

    def check_replaceable(self) -> None:
        """Raise `InputError` unless `path` may be replaced with any content. Call it before slow work."""
        if not self.is_unedited():
            self._require_legacy_output()

    def write(self, content: bytes) -> None:
        write_outputs((self, content))

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open a temporary file that replaces `path` at the end of the block, if that is allowed then."""
        with open_atomically(self.path.resolve()) as file:
            yield file
            file.flush()
            digest, _ = _compute_file_digests(Path(file.name))
            self.authorize_overwrite_and_record_digest(digest)

    def authorize_overwrite_and_record_digest(self, new_digest: str) -> None:
        """Allow content with `new_digest` to replace `path`, and record that digest; or raise `InputError`."""
        if not self._is_unedited(new_digest):
            self._require_legacy_output()
            _back_up_file(self.path)
        _record_digest(new_digest)

    def _is_unedited(self, new_digest: str | None) -> bool:
        try:
            if not self.path.exists():
                return True
            if not self.path.is_file():
                return False
            if self.path.stat().st_size == 0:
                return True
            digest, exact_digest = _compute_file_digests(self.path)
            if digest == new_digest or digest in self.known_digests or exact_digest in self.known_digests:
                return True
            return _is_output_digest_recorded(digest) or _has_valid_checksum(self.path)
        except OSError as error:
            raise StorageError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _require_legacy_output(self) -> None:
        alternative = f", or give {self.option} another path" if self.option else ""
        if not self.path.is_file():
            raise InputError(f"{self.path} is not a regular file. Move it{alternative}.")
        if self.is_legacy_output and self.is_legacy_output(self.path):
            return
        raise InputError(
            f"{self.path} was not written by Rooftop on this machine, or was edited since, so it is left as it is. "
            f"Move or delete it{alternative}."
        )


def write_outputs(*outputs: tuple[OutputFile, bytes]) -> None:
    """Write each file with its content, or none of them if one may not be replaced."""
    # All are checked before any is replaced, since a legacy output may be recognised by its neighbour.
    with contextlib.ExitStack() as stack:
        for output, content in reversed(outputs):
            file = stack.enter_context(open_atomically(output.path.resolve()))
            file.write(content)
            output.authorize_overwrite_and_record_digest(compute_digest(content))


def append_checksum(markup: bytes) -> bytes:
    """Return the HTML or XML document `markup` with its digest in a final comment."""
    return markup + f"<!-- rooftop-sha256: {compute_digest(markup)} -->\n".encode()


def compute_digest(content: bytes) -> str:
    """Hash `content` with CRLF read as LF, since Git's conversion of line endings is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _compute_file_digests(path: Path) -> tuple[str, str]:
    """Return the `compute_digest` of the file and the SHA-256 of its exact bytes, in bounded memory."""
    normalized, exact = hashlib.sha256(), hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            if chunk.endswith(b"\r") and file.peek(1).startswith(b"\n"):
                chunk += file.read(1)
            normalized.update(chunk.replace(b"\r\n", b"\n"))
            exact.update(chunk)
    return normalized.hexdigest(), exact.hexdigest()


def _has_valid_checksum(path: Path) -> bool:
    if path.stat().st_size > _MAX_MARKUP_BYTES:
        return False
    content = path.read_bytes()
    start = content.rfind(b"<!--")
    comment = _CHECKSUM_COMMENT.fullmatch(content, max(start, 0))
    return comment is not None and comment[1].decode() == compute_digest(content[:start])


def _get_state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "rooftop")


def _is_output_digest_recorded(digest: str) -> bool:
    try:
        return digest.encode() in (_get_state_directory() / _DIGEST_LOG).read_bytes()
    except OSError, RuntimeError:
        return False


def _record_digest(digest: str) -> None:
    """Append `digest` to the log. Without a writable home directory the output is still written, and later kept."""
    if _is_output_digest_recorded(digest):
        return
    with contextlib.suppress(OSError, RuntimeError):
        directory = _get_state_directory()
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / _DIGEST_LOG).open("a", encoding="ascii") as file:
            file.write(f"{digest}\n")


def _back_up_file(path: Path) -> None:
    digest, _ = _compute_file_digests(path)
    backup = _get_state_directory() / _BACKUP_DIRECTORY / f"{digest[:16]}{path.suffix}"
    backup.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copyfile(path, backup)
    log.warning("note: %s was written by an earlier release, and is replaced. A copy is in %s.", path, backup)
