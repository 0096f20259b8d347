"""Send the due calls, with a separate queue for each model, and record every attempt in the journal."""

import asyncio
import contextlib
import functools
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import replace

from rooftop.core.calls import Call, Key
from rooftop.errors import InputError
from rooftop.runs.execution.budget import Budget
from rooftop.runs.execution.model_queue import ModelQueue
from rooftop.runs.execution.replies import build_attempt_line
from rooftop.runs.planning.connections import build_journal_start_line
from rooftop.runs.planning.prompt_cache import get_cache_prefix
from rooftop.runs.reuse.answer_cache import AnswerCache
from rooftop.store.appender import JournalAppender
from rooftop.store.directory import create_image_reader
from rooftop.store.pending_reply import ReceivedReply
from rooftop.store.record import RunRecord
from rooftop_agents.agent import FLEX, Attempt, SetupError
from rooftop_agents.parsing import answers
from rooftop_agents.request import Cache, Request
from rooftop_agents.retry import FLEX_RETRY_POLICY, RetryPolicy, iter_attempts
lazy from rooftop.runs.execution.batches.channel import BatchChannel
lazy from rooftop.runs.execution.batches.scheduler import BatchScheduler

MAX_REQUEST_CHARACTERS = 8_000_000
RETRY_POLICY = RetryPolicy()

log = logging.getLogger("rooftop")


class Runner:
    """Sends a run's due calls, except those that `answer_cache` can answer."""

    def __init__(
        self,
        record: RunRecord,
        append: JournalAppender,
        queues: Sequence[ModelQueue],
        budget: Budget,
        answer_cache: AnswerCache,
        on_progress: Callable[[], None],
    ) -> None:
        self._record, self._append, self._budget = record, append, budget
        self._answer_cache, self._on_progress = answer_cache, on_progress
        self._experiment = record.experiment
        self._read_image = create_image_reader(record.directory, record.plan)
        self._tasks = asyncio.TaskGroup()
        self._queues = {queue.label: queue for queue in queues}
        self._failure: BaseException | None = None
        self._is_shutting_down = False
        self._schedulers: dict[str, BatchScheduler] = {}
        labels_with_batches = {batch.intent.model for batch in record.open_batches}
        for queue in queues:
            if queue.sends_batches or queue.label in labels_with_batches:
                channel = BatchChannel(queue, record, append, budget, self, on_progress)
                self._schedulers[queue.label] = BatchScheduler(channel)

    async def run_calls(self) -> tuple[str, ...]:
        """Send calls until no more can be sent, and return why any are still pending."""
        answers.preload_validator()
        async with contextlib.AsyncExitStack() as stack:
            for queue in self._queues.values():
                stack.push_async_callback(queue.agent.close)
                try:
                    await queue.agent.open()
                except SetupError as error:
                    raise InputError(str(error)) from None
            origins = {label: queue.agent.origin for label, queue in self._queues.items()}
            self._append(
                build_journal_start_line(
                    self._record.directory, [queue.model for queue in self._queues.values()], origins
                )
            )
            self._on_progress()
            try:
                async with self._tasks:
                    for label in dict.fromkeys(batch.intent.model for batch in self._record.open_batches):
                        self._start_batch_cycle(self._schedulers[label])
                    # Calls that failed before go last, so that a few permanent failures cannot block the rest.
                    self._enqueue_calls(
                        sorted(self._record.list_unsent_keys(), key=self._experiment.failed_keys.__contains__)
                    )
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
            finally:
                if self._record.open_batches and self._is_shutting_down:
                    summary = self._record.batches.describe_open_batches()
                    log.warning("Left running, and still billed: %s. The same command collects the answers.", summary)
        if self._failure:
            raise self._failure
        return tuple(self._iter_stop_reasons())

    def request_shutdown(self) -> bool:
        """Start no more calls and stop polling batches. Return whether a paid request is still in flight."""
        self._stop_admitting_calls()
        self._is_shutting_down = True
        is_creating_batch = [scheduler.request_shutdown() for scheduler in self._schedulers.values()]
        return any(is_creating_batch) or any(
            queue.in_flight_count and not queue.model.abilities.free for queue in self._queues.values()
        )

    def build_request(self, queue: ModelQueue, key: Key, call: Call, cache: Cache | None = None) -> Request:
        request = call.build_request(self._read_image, self._answer_cache.choose_seed(key, call), cache)
        if queue.model.abilities.scripted:
            continues_turn = key.call_number > 1 and len(call.speeches) > 1
            if call.signatures or continues_turn:
                return replace(request, examples=call.build_examples(), continues_turn=continues_turn)
        return request

    def can_send(self, queue: ModelQueue, key: Key, call: Call, request: Request) -> bool:
        if call.character_count > MAX_REQUEST_CHARACTERS:
            queue.last_error = (
                f"The dialogue of {key.trial} is past the limit of {MAX_REQUEST_CHARACTERS:,} characters."
            )
            return False
        return not queue.rejected_images.has_rejected_image(request)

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
        received = ReceivedReply(key, queue.label, queue.agent.wire, attempt, started, seconds, batch)
        if attempt.reply.kind != "error" and queue.may_cost_money:
            self._append.pending_reply.write_reply(received)
        line = build_attempt_line(received, call, queue.price)
        next_keys = self._append(line)
        self._budget.count_attempt(line, call)
        self._finish_attempt(key)
        queue.response_count += attempt.status is not None
        self._on_progress()
        return next_keys

    def _stop_admitting_calls(self) -> None:
        self._budget.close()
        for queue in self._queues.values():
            queue.rate_limiter.halt()

    def _enqueue_calls(self, keys: Sequence[Key]) -> None:
        """Put `keys` at the front of their queues, so started trials finish first, and start the calls that fit."""
        for key in reversed(keys):
            self._queues[self._experiment.due_calls[key]].pending_keys.appendleft(key)
        if self._append.is_failing:
            self.request_shutdown()
        for queue in self._queues.values():
            while queue.pending_keys and queue.has_capacity and not (self._budget.is_closed or queue.sends_batches):
                queue.in_flight_count += 1
                self._tasks.create_task(self._process_call(queue, queue.pending_keys.popleft()))
        for label, scheduler in self._schedulers.items():
            if not scheduler.task and self._can_start_batch_cycle(self._queues[label]):
                self._start_batch_cycle(scheduler)

    def _can_start_batch_cycle(self, queue: ModelQueue) -> bool:
        if not (queue.sends_batches and queue.pending_keys and queue.has_capacity) or self._budget.is_closed:
            return False
        # A reviewer's calls become due one at a time while other models answer, so its batch waits for them.
        reviewer = self._record.plan.reviewer
        if reviewer is None or reviewer.label != queue.label:
            return True
        return not any(other.in_flight_count for other in self._queues.values())

    def _start_batch_cycle(self, scheduler: BatchScheduler) -> None:
        async def run_and_enqueue() -> None:
            next_keys = await self._await_uncached_calls(scheduler.run_batch_send_and_collect_cycle())
            scheduler.task = None
            self._enqueue_calls(next_keys)

        scheduler.task = self._tasks.create_task(run_and_enqueue())

    async def _process_call(self, queue: ModelQueue, key: Key) -> None:
        next_keys = await self._await_uncached_calls(self._send_with_retries(queue, key))
        self._finish_attempt(key)
        queue.in_flight_count -= 1
        self._enqueue_calls(next_keys)

    async def _await_uncached_calls(self, due_keys: Awaitable[list[Key]]) -> list[Key]:
        """Await `due_keys`, replay their cached answers, and return the keys that still need a call."""
        try:
            return self._answer_cache.replay_answers(self._append, await due_keys)
        except asyncio.CancelledError:
            raise
        except BaseException as failure:
            # A failure, such as one in a progress callback, ends the run, but the calls in flight are paid for.
            self._failure = self._failure or failure
            self.request_shutdown()
            return []

    def _finish_attempt(self, key: Key) -> None:
        self._budget.release_reservation(key)
        if self._append.is_failing:
            self.request_shutdown()
        elif self._budget.is_closed:
            self._stop_admitting_calls()  # The open batches are within the budget, and are still collected.

    async def _send_with_retries(self, queue: ModelQueue, key: Key) -> list[Key]:
        call = self._experiment.call(key)
        cache = queue.cache_plan.choose_cache_breakpoints(call) if queue.cache_plan else None
        request = self.build_request(queue, key, call, cache)
        if not self.can_send(queue, key, call, request):
            return []
        admit = functools.partial(self._budget.admit_call, key, queue.label, call)
        policy = FLEX_RETRY_POLICY if queue.model.tier == FLEX else RETRY_POLICY
        next_keys, last_attempt, attempt_count, initial_response_count = [], None, 0, queue.response_count
        async with _wait_for_cache_write(queue, call) if cache and cache.shared else contextlib.nullcontext():
            async for last_attempt, started, seconds in iter_attempts(
                queue.agent, request, queue.rate_limiter, admit, policy
            ):
                next_keys = self.record_attempt(queue, key, call, last_attempt, started, seconds, batch=None)
                attempt_count += 1
        if last_attempt:
            is_unresponsive = attempt_count >= policy.max_attempts and queue.response_count == initial_response_count
            queue.record_call_result(request, last_attempt, is_unresponsive)
        return next_keys

    def _iter_stop_reasons(self) -> Iterator[str]:
        if self._budget.stop_reason and self._experiment.due_calls:
            yield self._budget.stop_reason
        pending_counts = Counter(self._experiment.due_calls.values())
        descriptions = (
            self._queues[label].describe_pending_calls(pending_count) for label, pending_count in pending_counts.items()
        )
        reasons = list(filter(None, descriptions))
        # A new run would pay again for the calls of an open batch.
        can_start_new_run = reasons and not self._record.open_batches
        if can_start_new_run and any(account.usable_count for account in self._record.ledger.accounts.values()):
            search_note = "" if self._record.plan.study.has_independent_models else " The search waits for these calls."
            if any(queue.is_rejecting_images for queue in self._queues.values()):
                remedy = "If the picture is the cause, save it as a smaller JPEG or take it out"
            else:
                remedy = "If they can never succeed, change or drop that model or condition"
            directory = self._record.directory
            reasons[-1] += f"{search_note} {remedy}, and add '--reuse {directory}' to keep the other answers."
        yield from reasons


@contextlib.asynccontextmanager
async def _wait_for_cache_write(queue: ModelQueue, call: Call) -> AsyncIterator[None]:
    """Wait until the first call with the prefix of `call` has written it to the prompt cache.

    A waiting call keeps its concurrency slot, which preserves the order of the calls.
    """
    prefix = get_cache_prefix(call)
    if prefix in queue.cache_write_events:
        await queue.cache_write_events[prefix].wait()
    write_event = queue.cache_write_events.setdefault(prefix, asyncio.Event())
    try:
        yield
    finally:
        write_event.set()
