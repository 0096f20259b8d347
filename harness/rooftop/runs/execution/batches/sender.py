"""Send a model's queued calls in batches. Each batch is recorded in the journal first, and is created at most once."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Iterator, Sequence

from rooftop.core.calls import Key
from rooftop.display.formatting import format_count
from rooftop.runs.execution.batches.channel import BatchChannel
from rooftop.store.batches import OpenBatch
from rooftop.store.journal import BatchIntentLine
from rooftop_agents.transport.batches import PreparedRequest, is_definite_rejection
from rooftop_agents.transport.client import HttpRequestError
from rooftop_agents.wires import batches as wire

MAX_UNTESTED_ROUND_SIZE = 100
"""A model with no usable answer gets a small batch first, if more calls than this are due or it has lost an answer."""

log = logging.getLogger("rooftop")


class BatchSender:
    """`is_creating` is set while a create request is in flight. Once `is_halted` is set, no batch is created."""

    def __init__(self, channel: BatchChannel) -> None:
        self._channel, self._queue, self._budget = channel, channel.queue, channel.budget
        self._has_sent = self._has_logged_budget_note = False
        self.is_creating = self.is_halted = False

    async def send_pending_calls(self) -> None:
        """Send as many queued calls as the budget allows. The others stay in the queue."""
        keys = await self._reserve_calls()
        unsendable_keys: list[Key] = []
        for calls in self._split_into_batches(keys, unsendable_keys):
            if self.is_halted or not await self._create_batch(calls):
                break
        batched_keys = self._channel.record.batches.get_pending_keys()
        for key in set(keys) - batched_keys:
            self._budget.release_reservation(key)
        removed_keys = batched_keys.union(unsendable_keys)
        remaining_keys = [key for key in self._queue.pending_keys if key not in removed_keys]
        self._queue.pending_keys.clear()
        self._queue.pending_keys.extend(remaining_keys)

    async def _reserve_calls(self) -> Sequence[Key]:
        queue, requested_keys = self._queue, list(self._queue.pending_keys)
        output_limit = self._budget.costs[queue.label].max_output_tokens
        is_untested = not (queue.account.usable_count or self._has_sent)
        if queue.has_only_invalid_replies or (is_untested and len(requested_keys) > MAX_UNTESTED_ROUND_SIZE):
            requested_keys = requested_keys[: int(queue.max_invalid_replies) - queue.account.lost_count]
        keys = await self._budget.reserve_budget_for_batch(queue.label, requested_keys)
        if 1 < len(keys) < len(requested_keys) and self._budget.has_calls_left and not self._has_logged_budget_note:
            self._has_logged_budget_note = True
            log.warning(
                "note: %s: --max-cost leaves room for %s of %s in this round, since each may write %s tokens. "
                "A higher limit takes fewer rounds. So does a lower max_tokens, but that starts a new run.",
                *(queue.label, f"{len(keys):,}", format_count(len(requested_keys), "call"), f"{output_limit:,}"),
            )
        return keys

    def _split_into_batches(
        self, keys: Sequence[Key], unsendable_keys: list[Key]
    ) -> Iterator[dict[Key, PreparedRequest]]:
        """Split `keys` into batches within the provider's size limits. Append to `unsendable_keys` those it cannot
        send.
        """
        channel, used_bytes = self._channel, 0
        calls: dict[Key, PreparedRequest] = {}
        for key in keys:
            call = channel.record.experiment.call(key)
            request = channel.handler.build_request(self._queue, key, call)
            if not channel.handler.can_send(self._queue, key, call, request):
                unsendable_keys.append(key)
                continue
            prepared = channel.api.prepare_request(request)
            size = prepared.size_bytes
            if calls and (used_bytes + size > wire.MAX_BYTES or len(calls) == wire.MAX_CALLS):
                yield calls
                calls, used_bytes = {}, 0
            calls[key] = prepared
            used_bytes += size
        if calls:
            yield calls

    async def _create_batch(self, calls: dict[Key, PreparedRequest]) -> bool:
        """Create a batch of `calls`, and return whether the provider confirmed it."""
        channel, batch = self._channel, await self._record_batch_creation_intent(calls)
        if not channel.append.sync_to_disk():
            channel.record_failed_create(batch, "The journal could not be written.")
            return False
        self.is_creating = True
        try:
            state = await channel.api.create_batch(
                {name: calls[key] for name, key in batch.get_keys_by_request_name().items()}
            )
        except HttpRequestError as error:
            failure = error
        else:
            channel.record_created_batch_id(batch, state.id)
            self._has_sent = True
            return True
        finally:
            self.is_creating = False
        if is_definite_rejection(failure):
            await self._handle_rejected_create(batch, failure)
        else:
            log.warning("%s: the provider did not confirm a batch. %s", self._queue.label, failure)
        return False

    async def _record_batch_creation_intent(self, calls: dict[Key, PreparedRequest]) -> OpenBatch:
        channel, token = self._channel, secrets.token_hex(8)
        try:
            previous_batch_id = await channel.api.fetch_newest_batch_id()
        except HttpRequestError:
            previous_batch_id = None  # A search would then have more batches to look through.
        intent = BatchIntentLine(
            token=token,
            model=self._queue.label,
            started_at=round(time.time(), 3),
            after=previous_batch_id,
            account=channel.api.compute_account_fingerprint(token),
            calls=tuple((*key, prepared.sha256) for key, prepared in calls.items()),
        )
        channel.append.mark_open_batch()
        channel.append(intent)
        return channel.record.batches.open_by_token[token]

    async def _handle_rejected_create(self, batch: OpenBatch, error: HttpRequestError) -> None:
        channel, retry_after_s = self._channel, error.reply.retry_after_s or 0
        delay_s = next(itertools.islice(channel.iter_poll_delays(), channel.failed_create_count, None))
        channel.record_failed_create(batch, str(error))
        if error.reply.remedy not in ("retry", "slow_down") or retry_after_s > channel.search_timeout_s:
            may_lack_batches = error.status in (404, 405, 413)
            advice = " If this server cannot take batches, remove tier=batch." if may_lack_batches else ""
            channel.stop_sending(f"The batch was refused. {error}{advice}")
        elif not (self._queue.is_stopped or self.is_halted):
            await asyncio.sleep(max(delay_s, retry_after_s))
