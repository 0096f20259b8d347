"""Poll one batch until it ends, and record the result of each of its calls once."""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import replace

from rooftop.core.calls import Key
from rooftop.display.formatting import format_dollars
from rooftop.errors import StorageError
from rooftop.runs.execution.batches.channel import BatchChannel
from rooftop.runs.execution.batches.download import ResultDownloader
from rooftop.runs.execution.batches.search import UnconfirmedBatchSearch
from rooftop.store.batches import OpenBatch, describe_batches
from rooftop_agents.transport.client import HttpRequestError
from rooftop_agents.wires.batches import BatchResult, BatchState

MAX_FAILED_POLLS = 8
MAX_BATCHES_PER_CALL = 3
_NOT_FOUND_MESSAGE = (
    "The provider does not know it (HTTP 404). Results are kept for 29 days, and need the same workspace's key."
)

log = logging.getLogger("rooftop")


class BatchCollector:
    """Collects `batch`. `failure_counts` has, across all rounds, the number of batches in which each call failed."""

    def __init__(self, channel: BatchChannel, batch: OpenBatch, failure_counts: Counter[Key]) -> None:
        self._channel, self._queue, self._batch, self._failure_counts = channel, channel.queue, batch, failure_counts
        self._downloader = ResultDownloader(channel.api, batch, self._record_result)
        self._search = UnconfirmedBatchSearch(
            channel.api, batch, channel.record.batches.batch_ids, channel.search_timeout_s, self._queue.model.batch_id
        )
        self._state: BatchState | None = None
        self._has_warned = False
        self._due_keys: list[Key] = []

    async def collect_results(self) -> list[Key]:
        """Return the keys that become due. If the batch cannot be collected, it stays open and the model is stopped."""
        channel, failed_poll_count = self._channel, 0
        if self._queue.model.resend == self._batch.token:
            self._abandon_batch()
            return self._due_keys
        for delay_s in channel.iter_poll_delays():
            channel.on_change()
            try:
                if await self._poll_batch():
                    break
                failed_poll_count = 0
            except HttpRequestError as error:
                failed_poll_count += 1
                # A new batch may not be found at once.
                if (error.reply.remedy == "stop" and error.status != 404) or failed_poll_count >= MAX_FAILED_POLLS:
                    self._leave_batch_open(error)
                    break
                delay_s = max(delay_s, min(error.reply.retry_after_s or 0, channel.search_timeout_s))
            await asyncio.sleep(delay_s)
        return self._due_keys

    async def _poll_batch(self) -> bool:
        """Poll the batch once, record any results, and return whether it is closed."""
        if not self._batch.id:
            await self._find_batch_id()
        if not self._batch.id:
            return False
        self._state = state = await self._channel.api.fetch_state(self._batch.id)
        if not (state.ended and await self._downloader.read_results(state.id)):
            return False
        if state.cancelled and state.succeeded != state.size:
            self._channel.stop_sending(
                f"Someone cancelled the batch {state.id}. The same command sends what it left undone."
            )
        return True

    async def _find_batch_id(self) -> None:
        channel, batch = self._channel, self._batch
        if batch_id := await self._search.find_batch_id():
            channel.record_created_batch_id(batch, batch_id)
        elif not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: looking for %s. A batch of that size must end before it can be recognised. If none is listed "
                "within %.0f s, this model is stopped. %s",
                *(
                    self._queue.label,
                    describe_batches([batch]),
                    max(self._search.deadline - time.time(), 0),
                    self._describe_remedies(),
                ),
            )

    def _leave_batch_open(self, error: HttpRequestError) -> None:
        if self._batch.pending_calls:
            cause = _NOT_FOUND_MESSAGE if error.status == 404 else error
            problem = f"Rooftop cannot collect {describe_batches([self._batch])}. {cause}"
            self._channel.stop_sending(f"{problem} The same command tries again. {self._describe_remedies()}")
            self._channel.budget.count_reserved_calls_as_spent(self._batch.pending_calls)

    def _describe_remedies(self) -> str:
        channel, batch = self._channel, self._batch
        max_usd = channel.budget.estimate_max_batch_usd(self._queue.label, batch.pending_calls)
        cost_at_risk = f"up to {format_dollars(max_usd)}" if self._queue.price else "all of them"
        remedy = (
            f"To send the calls again, and risk paying twice for {cost_at_risk}, add the setting resend={batch.token}"
        )
        if batch.id:
            return remedy
        return f"If the provider's console shows the batch, add batch_id=ID to the model's settings. {remedy}"

    def _abandon_batch(self) -> None:
        for key in list(self._batch.pending_calls):
            self._record_result(key, None)

    def _record_result(self, key: Key, result: BatchResult | None) -> None:
        """Record `result` for the call `key`, or a lost attempt if it is None."""
        channel, batch, api = self._channel, self._batch, self._channel.api
        call = channel.record.experiment.call(key)
        prepared = api.prepare_request(channel.handler.build_request(self._queue, key, call))
        if prepared.sha256 != batch.pending_calls[key]:
            raise StorageError(
                f"This Rooftop does not write the requests of {describe_batches([batch])} as they were sent. "
                "Collect that batch with the version that sent it."
            )
        attempt = (
            api.build_attempt(prepared, result)
            if result
            else api.build_missing_result_attempt(prepared, may_be_billed=True)
        )
        started = batch.intent.started_at
        self._due_keys += channel.handler.record_attempt(
            self._queue, key, call, attempt, started, time.time() - started, batch.token
        )
        if attempt.reply.remedy in ("retry", "slow_down"):
            self._failure_counts[key] += 1
            if self._failure_counts[key] < MAX_BATCHES_PER_CALL:
                self._due_keys.append(key)
                return
        if attempt.status == 400 and self._state and self._state.succeeded:
            # Other calls in the batch succeeded, so this rejection is specific to the request.
            attempt = replace(attempt, reply=replace(attempt.reply, remedy="skip"))
        self._queue.record_call_result(prepared.request, attempt, is_unresponsive=False)
