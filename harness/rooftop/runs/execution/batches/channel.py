"""The state and operations that sending and collecting one model's batches share."""

from collections.abc import Callable, Iterator
from typing import Protocol

from rooftop.core.calls import Call, Key
from rooftop.runs.execution.budget import Budget
from rooftop.runs.execution.model_queue import ModelQueue
from rooftop.store.appender import JournalAppender
from rooftop.store.batches import OpenBatch
from rooftop.store.journal import BatchIdLine, BatchUnmadeLine
from rooftop.store.record import RunRecord
from rooftop_agents.agent import Attempt
from rooftop_agents.request import Request
from rooftop_agents.transport.batches import BatchClient

DEFAULT_SEARCH_TIMEOUT_S = 600.0
"""The timeout of the search for an unconfirmed batch. The poll delay is at most a tenth of it."""
INITIAL_POLL_DELAY_S = 1.0
POLL_BACKOFF_FACTOR = 1.5
MAX_FAILED_CREATES = 6


class CallHandler(Protocol):
    """Builds requests and records attempts, in the same way for direct calls and batches."""

    def build_request(self, queue: ModelQueue, key: Key, call: Call) -> Request:
        """Build a request without cache breakpoints: in a batch, hits are unpredictable and a miss costs 25% more."""

    def can_send(self, queue: ModelQueue, key: Key, call: Call, request: Request) -> bool: ...

    def record_attempt(
        self,
        queue: ModelQueue,
        key: Key,
        call: Call,
        attempt: Attempt,
        started: float,
        seconds: float,
        batch: str | None,
    ) -> list[Key]:
        """Append `attempt` to the journal, and return the keys that become due."""


class BatchChannel:
    """One model's batch client, with the run's journal and budget. `on_change` reports progress."""

    def __init__(
        self,
        queue: ModelQueue,
        record: RunRecord,
        append: JournalAppender,
        budget: Budget,
        handler: CallHandler,
        on_change: Callable[[], None],
    ) -> None:
        self.queue, self.record, self.append, self.budget = queue, record, append, budget
        self.handler, self.on_change = handler, on_change
        self.api = BatchClient(queue.agent)
        self.search_timeout_s = queue.model.batch_wait_s or DEFAULT_SEARCH_TIMEOUT_S
        self.failed_create_count = 0

    def list_open_batches(self) -> list[OpenBatch]:
        return self.record.batches.list_model_batches(self.queue.label)

    def iter_poll_delays(self) -> Iterator[float]:
        delay_s = INITIAL_POLL_DELAY_S
        while True:
            yield (delay_s := min(delay_s, self.search_timeout_s / 10))
            delay_s *= POLL_BACKOFF_FACTOR

    def record_created_batch_id(self, batch: OpenBatch, batch_id: str) -> None:
        self.append(BatchIdLine(token=batch.token, id=batch_id))
        self.failed_create_count = 0

    def record_failed_create(self, batch: OpenBatch, detail: str) -> None:
        self.append(BatchUnmadeLine(token=batch.token, detail=detail))
        self.failed_create_count += 1
        if self.failed_create_count >= MAX_FAILED_CREATES:
            self.stop_sending(f"No batch could be made in {MAX_FAILED_CREATES} tries. {detail}")

    def stop_sending(self, reason: str) -> None:
        """Send no more batches, because of `reason`. Open batches are still collected."""
        self.queue.is_stopped, self.queue.last_error = True, reason
