"""Schedule one model's batches in rounds. A round sends the due calls, and ends when its batches are collected."""

import asyncio
from collections import Counter

from rooftop.core.calls import Key
from rooftop.runs.execution.batches.channel import BatchChannel
from rooftop.runs.execution.batches.collector import BatchCollector
from rooftop.runs.execution.batches.sender import BatchSender


class BatchScheduler:
    """Runs one round at a time. `task` is the current round, or None."""

    def __init__(self, channel: BatchChannel) -> None:
        self._channel, self._sender = channel, BatchSender(channel)
        self._failure_counts: Counter[Key] = Counter()
        self.task: asyncio.Task[None] | None = None
        for batch in channel.list_open_batches():
            channel.budget.reserve_open_batch(channel.queue.label, batch.pending_calls)

    async def run_batch_send_and_collect_cycle(self) -> list[Key]:
        """Collect the open batches, first sending new ones if there are none. Return the keys that become due."""
        if not self._channel.list_open_batches():
            await self._sender.send_pending_calls()
        due_keys = []
        for batch in self._channel.list_open_batches():
            if not self._sender.is_halted:
                due_keys += await BatchCollector(self._channel, batch, self._failure_counts).collect_results()
        return due_keys

    def request_shutdown(self) -> bool:
        """Stop polling. Return whether a batch is being created, in which case its id must be awaited."""
        if self.task and not (self._sender.is_creating or self._sender.is_halted):
            self.task.cancel()
        self._sender.is_halted = True
        return self._sender.is_creating
