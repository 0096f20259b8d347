"""Hold a paid reply on disk from its arrival until the journal has it, since reading it could hang or crash.

Replies are read one at a time, so one record is enough. It is overwritten in place, which costs two system calls.
"""

import contextlib
import json
import zlib
from dataclasses import dataclass
from typing import BinaryIO, Self

from pydantic import TypeAdapter

from rooftop.core.calls import Key
from rooftop.files.paths import resolve_child_path
from rooftop.store.journal import MAX_LINE_BYTES
from rooftop.store.record import RunRecord
from rooftop_agents.agent import Attempt

PENDING_REPLY_FILENAME = ".pending-reply"

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False)


@dataclass(frozen=True)
class ReceivedReply:
    """An attempt as it arrived. `started` is a Unix time, and `batch` the token of the batch that it went in."""

    key: Key
    model: str
    wire: str
    attempt: Attempt
    started: float
    seconds: float
    batch: str | None = None


class PendingReplyFile:
    """The file is deleted when the context ends, unless it holds a reply that the journal lacks."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._path = resolve_child_path(record.directory, PENDING_REPLY_FILENAME).absolute()
        self._file: BinaryIO | None = None
        # The checksum starts from the plan's hash, so that a file left by another run does not match.
        self._checksum_seed = zlib.crc32(record.file_sha256.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, and delete it unless it holds a reply that the journal lacks."""
        with contextlib.suppress(OSError):
            if self._file:
                self._file.close()
            if self.read_reply() is None:
                self._path.unlink(missing_ok=True)

    def write_reply(self, reply: ReceivedReply) -> None:
        """Write `reply` without buffering. It never raises, since the journal's writer reports disk errors."""
        with contextlib.suppress(OSError, TypeError, ValueError, RecursionError):
            payload = _ENCODER.encode(reply).encode() + b"\n"
            self._file = self._file or self._path.open("wb", buffering=0)
            self._file.seek(0)
            self._file.write(self._compute_checksum(payload) + payload)

    def read_reply(self) -> ReceivedReply | None:
        """Return the stored reply, if it is intact and its call is still due."""
        try:
            if not self._path.is_file():
                return None
            with self._path.open("rb") as file:
                checksum, payload = file.read(8), file.readline(MAX_LINE_BYTES)
            if checksum != self._compute_checksum(payload):
                return None
            fields = json.loads(payload)
            if self._record.experiment.due_calls.get(Key(*fields["key"])) != fields["model"]:
                return None
            return TypeAdapter(ReceivedReply).validate_python(fields)
        except OSError, ValueError, KeyError, TypeError, RecursionError:
            return None

    def _compute_checksum(self, payload: bytes) -> bytes:
        return b"%08x" % zlib.crc32(payload, self._checksum_seed)
