"""The journal: append-only JSON Lines, each chained by SHA-256 to the stored bytes of the one before."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from rooftop.core.calls import Key, Reading
from rooftop.errors import StorageError
from rooftop.files.stored import StoredModel, describe_first_validation_error
from rooftop_agents.agent import BATCH_ID_PATTERN, may_be_billed
from rooftop_agents.reply import Usage
from rooftop_agents.request import Json, ToolCall

# No line can be longer: it holds a reply of 8 MiB three times (raw, text, answer) at 6 bytes for each byte, and a
# request of 8 million characters at 12.
MAX_LINE_BYTES = 256_000_000
_OMITTED_WHEN_EMPTY = frozenset(
    {"reasoning", "reasoning_form", "calls", "carried", "reply_id", "backend", "tier", "saved_usd", "origin"}
    | {"settings", "signature", "batch"}
)


class ChainedLine(StoredModel):
    n: int = 0
    prev: str = ""


class AttemptLine(ChainedLine):
    """One attempt at one call.

    For a reused answer, `carried_from` is the digest of the source run and `origin` is the server that answered there.
    `batch` is the token of the attempt's batch; `started` and `seconds` are then those of the batch.
    """

    type: Literal["attempt"] = "attempt"
    phase: str
    trial: str
    turn: int
    role: str
    step: str
    model: str
    outcome: str
    answer: Json | None
    text: str
    notes: tuple[str, ...]
    detail: str
    probabilities: dict[str, float] | None
    served_model: str | None
    request_id: str | None
    usage: Usage | None
    cost_usd: float | None = Field(ge=0, allow_inf_nan=False)
    started: str
    seconds: float
    wire: str
    reader: int = Field(ge=1)
    body: Json
    body_sha256: str
    sent: bool = True
    status: int | None
    raw: str
    carried_from: str | None = None
    reasoning: str = ""
    reasoning_form: Literal["summary", "raw"] | None = None
    calls: tuple[ToolCall, ...] = ()
    carried: Json | None = None
    reply_id: str | None = None
    backend: str | None = None
    tier: str | None = None
    saved_usd: float = Field(0, allow_inf_nan=False)
    origin: str | None = None
    batch: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.phase, self.trial, self.turn, self.role)

    @property
    def reading(self) -> Reading:
        return Reading(
            outcome=self.outcome,
            text=self.text,
            answer=self.answer,
            notes=self.notes,
            calls=self.calls,
            carried=self.carried,
            probabilities=self.probabilities,
        )

    def compute_answer_id(self) -> int:
        """Return a hash that is the same in every run that reuses this answer. It is valid within one process."""
        return hash((self.body_sha256, self.started, self.seconds, self.raw))

    @property
    def is_billed(self) -> bool:
        """Whether a charge is certain. It is not for a rejected request, as by a content filter."""
        return self.usage is not None or (self.outcome != "error" and (self.status or 200) < 300)

    @property
    def may_be_billed(self) -> bool:
        """Whether a charge is possible, as it also is after a timeout, a disconnect or an unreadable response."""
        return self.is_billed or self.outcome != "error" or may_be_billed(self.status, self.sent)


class StartLine(ChainedLine):
    """A process began to make calls. `origins` maps each model to the server or code that answers for it.

    `settings` has each model's settings that the plan omits. `signature` binds any URL in them to this run directory.
    """

    type: Literal["start"] = "start"
    started: str
    version: str
    origins: dict[str, str]
    settings: dict[str, dict[str, str | float]] = Field(default_factory=dict)
    signature: str = ""


class BatchIntentLine(ChainedLine):
    """A batch is about to be created. The line is on the disk first, so that no batch can be forgotten.

    Each of `calls` is a call's key and then its body's hash. At the provider, it is named by `token` and its index.
    `after` is the id of the account's newest batch until then, and `account` changes with the address or the key.
    """

    type: Literal["batch_intent"] = "batch_intent"
    token: str = Field(pattern=r"^[0-9a-f]{16}$")
    model: str
    started_at: float = Field(ge=0, le=1e10)
    after: str | None
    account: str
    calls: tuple[tuple[str, str, int, str, str], ...] = Field(min_length=1)


class BatchIdLine(ChainedLine):
    """The provider has the batch, under this `id`."""

    type: Literal["batch_id"] = "batch_id"
    token: str
    id: str = Field(pattern=BATCH_ID_PATTERN)


class BatchUnmadeLine(ChainedLine):
    """The batch was never created, so nothing was billed. A created batch ends with the attempt of its last call."""

    type: Literal["batch_unmade"] = "batch_unmade"
    token: str
    detail: str


class TornLine(ChainedLine):
    """The journal ended in a truncated line, which was moved to `file`."""

    type: Literal["torn"] = "torn"
    file: str
    sha256: str


class SealLine(ChainedLine):
    """Every planned call is answered. It has no fields of its own, since no later line's hash would cover them."""

    type: Literal["seal"] = "seal"


BatchLine = BatchIntentLine | BatchIdLine | BatchUnmadeLine
JournalLine = AttemptLine | StartLine | BatchLine | TornLine | SealLine


def find_batch_line(line: JournalLine) -> BatchLine | AttemptLine | None:
    """Return `line` if it belongs to a batch that this run created, and None otherwise."""
    if isinstance(line, AttemptLine):
        return line if line.batch and not line.carried_from else None
    return line if isinstance(line, BatchLine) else None


@functools.cache
def _get_line_adapter() -> TypeAdapter[JournalLine]:
    return TypeAdapter(Annotated[JournalLine, Field(discriminator="type")])


_COMPACT_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False)


def encode_line(line: JournalLine, **changes: object) -> bytes:
    fields = {name: value for name, value in (vars(line) | changes).items() if value or name not in _OMITTED_WHEN_EMPTY}
    return _COMPACT_ENCODER.encode(fields).encode() + b"\n"


def decode_line(encoded_line: bytes) -> JournalLine:
    """Parse `encoded_line`, or raise ValueError with the reason."""
    # Pydantic's parser is faster, but rejects lone surrogates, so `json` parses the line again on failure.
    with contextlib.suppress(ValidationError):
        return _get_line_adapter().validate_json(encoded_line)
    try:
        fields: Any = json.loads(encoded_line.decode())
        return _get_line_adapter().validate_python(fields)
    except ValidationError as error:
        raise ValueError(f"it is not a journal line ({describe_first_validation_error(error)})") from None
    except ValueError, RecursionError:
        raise ValueError("it is not valid JSON") from None


def iter_encoded_lines(path: Path) -> Iterator[bytes]:
    """Yield each line of `path` with its line feed, which a torn last line lacks. Skip trailing blank lines."""
    if not path.exists():
        return
    if not path.is_file():
        raise StorageError(f"{path} is not a file.")
    try:
        with path.open("rb", buffering=1 << 18) as file:
            follows_blank_line = False
            while encoded_line := file.readline(MAX_LINE_BYTES + 1):
                if len(encoded_line) > MAX_LINE_BYTES:
                    raise StorageError(f"{path} has a line longer than the limit of {MAX_LINE_BYTES / 1e6:g} MB.")
                if encoded_line.isspace():
                    follows_blank_line = True
                    continue
                if follows_blank_line:
                    yield b"\n"
                follows_blank_line = False
                yield encoded_line
                if not encoded_line.endswith(b"\n"):
                    return
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
