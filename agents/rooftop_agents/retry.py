"""Rate limiting and retries. Only a reply of kind `error` is retried: retrying any other would resample the model."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace

from rooftop_agents.agent import Agent, Attempt, SetupError
from rooftop_agents.reply import Reply
from rooftop_agents.request import Json, Request
from rooftop_agents.wires import plain
from rooftop_agents.wires.fields import parse
from rooftop_agents.wires.retry_after import select_longest_delay
from rooftop_agents.wires.safe_parsing import format_exception_location, validate_reply

_RECOVERY_FACTOR = 0.9
_NEGLIGIBLE_INTERVAL_S = 0.001

# A separate generator, so that retries never advance a seeded one.
_jitter = random.Random()


@dataclass(frozen=True)
class RetryPolicy:
    """`max_attempts` limits a call's failures, and `max_throttled_attempts` the number of times it is throttled.

    A call waits at most `deadline_s` in total between its attempts. An error with a status in `busy_statuses` counts as
    throttling, as does a timeout in the queue of the tier `flex`. Time in that queue counts as waiting.
    """

    max_attempts: int = 6
    max_throttled_attempts: int = 12
    first_delay_s: float = 0.5
    max_delay_s: float = 8.0
    deadline_s: float = 300.0
    busy_statuses: tuple[int, ...] = ()

    def compute_delay_s(self, failure_count: int, retry_after_s: float | None) -> float:
        """Return the delay after `failure_count` failures, which is at least the server's `retry_after_s`."""
        if retry_after_s is not None:
            return retry_after_s + _jitter.uniform(0, min(retry_after_s / 4, 2.0) + self.first_delay_s / 10)
        backoff_s = self.first_delay_s * 2.0 ** min(failure_count - 1, 32)
        return min(backoff_s, self.max_delay_s) * _jitter.uniform(0.75, 1.25)


FLEX_RETRY_POLICY = RetryPolicy(max_throttled_attempts=500, max_delay_s=60, deadline_s=6 * 3600, busy_statuses=(503,))
"""For a tier that serves requests only when it has spare capacity."""
FLEX_CONCURRENCY = 64
"""Calls of the tier `flex` spend most of their time in the provider's queue, so many run concurrently."""


def is_queue_timeout(body: Json, status: int | None, raw: str) -> bool:
    """Return whether the provider timed out a call of the tier `flex`, which is treated as a lack of capacity.

    A gateway's error page does not count: the model behind it may still run and be billed.
    """
    is_flex_request = "flex" in (body.get("service_tier"), body.get("serviceTier"))
    return status in (408, 504) and is_flex_request and isinstance(parse(raw).get("error"), dict)


class RateLimiter:
    """Limits the calls to one model to `rpm` per minute, and backs off temporarily when the server throttles one."""

    def __init__(self, rpm: float | None = None) -> None:
        if rpm is not None and not rpm > 0:
            raise SetupError(f"The setting rpm must be a number above 0, not {rpm}.")
        self._min_interval_s = 60 / rpm if rpm else 0.0
        self._backoff_interval_s = 0.0
        self._last_start = self._paused_until = self._throttled_at = -math.inf
        self._throttle_count = 0
        self._first_attempt_lock = asyncio.Lock()
        self._start_lock = asyncio.Lock()
        self._halt = asyncio.Event()

    @property
    def is_halted(self) -> bool:
        return self._halt.is_set()

    def halt(self) -> None:
        """Wake every waiting call and start no more. Calls in flight finish. Call it from the loop's thread."""
        self._halt.set()

    async def sleep_until(self, wake_time: float) -> None:
        """Sleep until `wake_time` on the monotonic clock, or until `halt` is called."""
        while not self.is_halted and (remaining_s := wake_time - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(remaining_s):
                    await self._halt.wait()

    async def acquire_slot(self, admit: Callable[[], Awaitable[bool]], is_retry: bool = False) -> bool:
        """Wait until the rate limit and `admit` allow a call to start. Return False if it must not start.

        A call with `is_retry` has priority over first attempts: queued last, it could be throttled in every round.
        """
        async with contextlib.nullcontext() if is_retry else self._first_attempt_lock, self._start_lock:
            # Checked again after `admit`, since another call may be throttled while this one awaits it.
            is_admitted = await self._wait_for_next_start() and await admit() and await self._wait_for_next_start()
            self._last_start = time.monotonic()
            return is_admitted

    def pause_calls(self, delay_s: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + delay_s)

    def record_throttling(self, start_time: float, retry_after_s: float | None, policy: RetryPolicy) -> int:
        """Pause all calls and increase their interval. Return the throttling count since the last success."""
        # Concurrent calls are throttled together, and count as one round.
        is_new_round = start_time >= self._throttled_at
        if is_new_round:
            self._throttle_count += 1
            self._throttled_at = time.monotonic()
        if is_new_round or retry_after_s is not None:
            delay_s = policy.compute_delay_s(self._throttle_count, retry_after_s)
            self.pause_calls(delay_s)
            # Bounded by the pause, so that a server that throttles at random cannot slow a run indefinitely.
            self._backoff_interval_s = min(
                max(self._backoff_interval_s * (2 if is_new_round else 1), delay_s / 16), delay_s / 4
            )
        return self._throttle_count

    def record_success(self, start_time: float) -> None:
        self._throttle_count = 0
        if start_time >= self._throttled_at:
            self._backoff_interval_s = (
                self._backoff_interval_s * _RECOVERY_FACTOR
                if self._backoff_interval_s > _NEGLIGIBLE_INTERVAL_S
                else 0.0
            )

    async def _wait_for_next_start(self) -> bool:
        while not self.is_halted and (next_start_time := self._get_next_start_time()) > time.monotonic():
            await self.sleep_until(next_start_time)
        return not self.is_halted

    def _get_next_start_time(self) -> float:
        return max(self._paused_until, self._last_start + self._min_interval_s + self._backoff_interval_s)


async def iter_attempts(
    agent: Agent,
    request: Request,
    rate_limiter: RateLimiter,
    admit: Callable[[], Awaitable[bool]],
    policy: RetryPolicy = RetryPolicy(),
) -> AsyncIterator[tuple[Attempt, float, float]]:
    """Yield each attempt at `request`, with its start as a Unix time and its duration in seconds.

    `admit` is awaited before each attempt, and False ends the call. So does halting `rate_limiter`, even after `admit`,
    in which case nothing may have been yielded. The attempt's remedy becomes `stop` if the server requests a delay
    beyond `policy.deadline_s` or throttles every call.
    """
    failure_count = throttle_count = 0
    deadline = math.inf
    while await _acquire_slot_before_deadline(rate_limiter, admit, deadline):
        started_at, start_time = time.time(), time.monotonic()
        deadline = min(deadline, start_time + policy.deadline_s)
        attempt = await _call_agent(agent, request)
        end_time = time.monotonic()
        if not _is_capacity_error(attempt, policy):
            deadline += end_time - start_time
        attempt = _update_rate_limiter(attempt, start_time, rate_limiter, policy)
        yield attempt, started_at, end_time - start_time

        reply = attempt.reply
        if reply.kind != "error" or reply.remedy not in ("retry", "slow_down"):
            return
        throttle_count += reply.remedy == "slow_down"
        failure_count += reply.remedy == "retry"
        retry_after_s = select_longest_delay(reply.retry_after_s)
        if retry_after_s is not None:
            delay_s = retry_after_s
        elif reply.remedy == "retry":
            delay_s = policy.compute_delay_s(failure_count, None)
        else:
            delay_s = 0.0  # After throttling, `rate_limiter` pauses all calls, including this one.
        if (
            failure_count >= policy.max_attempts
            or throttle_count >= policy.max_throttled_attempts
            or end_time + delay_s >= deadline
        ):
            return
        await rate_limiter.sleep_until(end_time + delay_s)


async def _acquire_slot_before_deadline(
    rate_limiter: RateLimiter, admit: Callable[[], Awaitable[bool]], deadline: float
) -> bool:
    is_retry = deadline < math.inf
    try:
        async with asyncio.timeout(deadline - time.monotonic() if is_retry else None):
            return await rate_limiter.acquire_slot(admit, is_retry) and time.monotonic() < deadline
    except TimeoutError:
        return False


async def _call_agent(agent: Agent, request: Request) -> Attempt:
    try:
        attempt = await agent.call(request)
        validate_reply(attempt.reply)
    except SetupError as error:
        reply = Reply("error", detail=str(error), remedy="stop")
    except Exception as error:
        reply = Reply("error", detail=f"The agent raised {format_exception_location(error)}.", remedy="skip")
    else:
        return attempt
    # The body that the agent sent is unknown, so the journal gets `request` in the plain format.
    return replace(plain.build_attempt("", request, reply), status=None, raw="")


def _update_rate_limiter(
    attempt: Attempt, start_time: float, rate_limiter: RateLimiter, policy: RetryPolicy
) -> Attempt:
    """Report `attempt` to `rate_limiter` before another call can start, and return it with its final remedy."""
    reply = attempt.reply
    if reply.kind != "error":
        rate_limiter.record_success(start_time)
        return attempt
    if reply.remedy not in ("retry", "slow_down"):
        return attempt
    if _is_capacity_error(attempt, policy):
        reply = replace(reply, remedy="slow_down")
        attempt = replace(attempt, reply=reply)
    retry_after_s = select_longest_delay(reply.retry_after_s)
    if retry_after_s is not None and retry_after_s >= policy.deadline_s:
        return _mark_as_fatal(attempt, f"The server asks for a wait of {retry_after_s:.0f} s")
    if reply.remedy == "slow_down":
        if (
            throttle_count := rate_limiter.record_throttling(start_time, retry_after_s, policy)
        ) >= policy.max_throttled_attempts:
            return _mark_as_fatal(attempt, f"The model was throttled {throttle_count} times in a row")
    elif retry_after_s is not None:
        rate_limiter.pause_calls(policy.compute_delay_s(1, retry_after_s))
    return attempt


def _is_capacity_error(attempt: Attempt, policy: RetryPolicy) -> bool:
    return attempt.status in policy.busy_statuses or is_queue_timeout(attempt.body, attempt.status, attempt.raw)


def _mark_as_fatal(attempt: Attempt, reason: str) -> Attempt:
    detail = f"{attempt.reply.detail} {reason}: run the same command later.".lstrip()
    return replace(attempt, reply=replace(attempt.reply, detail=detail, remedy="stop"))
