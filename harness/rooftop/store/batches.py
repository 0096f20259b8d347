"""Track the batches that a journal has announced and whose results it does not contain yet."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from rooftop.core.calls import Key
from rooftop.display.formatting import format_count, format_list
from rooftop.store.journal import AttemptLine, BatchIdLine, BatchIntentLine, BatchLine


@dataclass
class OpenBatch:
    """`pending_calls` maps each call without an attempt to its body hash. `id` is None until it is confirmed."""

    intent: BatchIntentLine
    pending_calls: dict[Key, str]
    id: str | None = None

    @property
    def token(self) -> str:
        return self.intent.token

    @property
    def start_time(self) -> datetime:
        return datetime.fromtimestamp(self.intent.started_at, UTC)

    def get_keys_by_request_name(self) -> dict[str, Key]:
        """Map the name of each request at the provider to its call's key."""
        return {f"{self.token}-{index}": Key(*call[:-1]) for index, call in enumerate(self.intent.calls)}


@dataclass
class BatchTracker:
    """A batch closes with the attempt of its last call. `batch_ids` includes those of closed batches."""

    open_by_token: dict[str, OpenBatch] = field(default_factory=dict)
    batch_ids: set[str] = field(default_factory=set)

    def list_model_batches(self, label: str) -> list[OpenBatch]:
        return [batch for batch in self.open_by_token.values() if batch.intent.model == label]

    def get_pending_keys(self) -> set[Key]:
        return {key for batch in self.open_by_token.values() for key in batch.pending_calls}

    def describe_open_batches(self) -> str:
        return describe_batches(self.open_by_token.values())

    def find_line_error(self, line: BatchLine | AttemptLine, due_calls: Mapping[Key, str]) -> str | None:
        """Return why `line` is invalid as the next journal line, or None if it is valid."""
        if isinstance(line, BatchIntentLine):
            keys = {Key(*call[:-1]) for call in line.calls}
            is_new = (
                line.token not in self.open_by_token
                and len(keys) == len(line.calls)
                and keys.isdisjoint(self.get_pending_keys())
            )
            is_due = all(due_calls.get(key) == line.model for key in keys)
            return None if is_new and is_due else "it sends a call that is not due, or that is in a batch already"
        token = line.batch if isinstance(line, AttemptLine) else line.token
        batch = self.open_by_token.get(token or "")
        if batch is None:
            return "it names a batch that is not open"
        if isinstance(line, AttemptLine) and batch.pending_calls.get(line.key) != line.body_sha256:
            return "its request is not one that its batch waits for"
        return None

    def apply_line(self, line: BatchLine | AttemptLine) -> None:
        """Update the open batches with `line`, which must have passed `find_line_error`."""
        if isinstance(line, BatchIntentLine):
            self.open_by_token[line.token] = OpenBatch(line, {Key(*call[:-1]): call[-1] for call in line.calls})
        elif isinstance(line, BatchIdLine):
            self.open_by_token[line.token].id = line.id
            self.batch_ids.add(line.id)
        elif isinstance(line, AttemptLine):
            batch = self.open_by_token[line.batch or ""]
            del batch.pending_calls[line.key]
            if not batch.pending_calls:
                del self.open_by_token[batch.token]
        else:
            del self.open_by_token[line.token]


def describe_batches(batches: Collection[OpenBatch]) -> str:
    """Return a phrase such as "704 calls in the batch msgbatch_01, sent 2026-12-29 14:02 UTC"."""
    calls = format_count(sum(len(batch.pending_calls) for batch in batches), "call")
    names = format_list(batch.id or f"{batch.token} (not confirmed)" for batch in batches)
    first_start_time = min(batch.start_time for batch in batches)
    noun = "batches" if len(batches) > 1 else "batch"
    return f"{calls} in the {noun} {names}, sent {first_start_time:%Y-%m-%d %H:%M %Z}"
