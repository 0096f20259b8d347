"""One queue of calls for each model, with its concurrency limit, rate limit and stop conditions."""

import asyncio
import functools
import logging
import sys
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
lazy import resource

from rooftop.core.calls import Key
from rooftop.core.planned_calls import iter_planned_calls
from rooftop.display.formatting import format_count
from rooftop.models.prices import Price
from rooftop.models.specs import Model
from rooftop.runs.execution.rejected_images import RejectedImages
from rooftop.runs.planning.prompt_cache import CachePlan
from rooftop.runs.planning.token_estimate import InputTokenEstimator
from rooftop.store.ledger import AgentAccount
from rooftop.store.plan import Job
from rooftop.store.record import RunRecord
from rooftop_agents.agent import BATCH, FLEX, Agent, Attempt
from rooftop_agents.request import Request
from rooftop_agents.retry import FLEX_CONCURRENCY, RateLimiter

MAX_CONSECUTIVE_FAILURES = 5
MAX_CONSECUTIVE_REJECTED_IMAGES = 25
MAX_INITIAL_INVALID_REPLIES = 10
RESERVED_FILE_DESCRIPTORS = 64

log = logging.getLogger("rooftop")


@dataclass
class ModelQueue:
    """One model's pending calls. Queues do not block each other.

    `cache_write_events` has, for each cached prefix, an event that is set when the call that writes it ends.
    """

    model: Model
    agent: Agent
    price: Price | None
    max_concurrency: int
    rate_limiter: RateLimiter
    account: AgentAccount
    max_invalid_replies: float
    """The number of unusable answers that stops the model, if it has given no usable one."""
    cache_plan: CachePlan | None
    rejected_images: RejectedImages
    pending_keys: deque[Key] = field(default_factory=deque)
    cache_write_events: dict[Hashable, asyncio.Event] = field(default_factory=dict)
    in_flight_count: int = 0
    response_count: int = 0
    consecutive_failure_count: int = 0
    consecutive_rejected_image_count: int = 0
    last_error: str = ""
    is_stopped: bool = False

    @functools.cached_property
    def label(self) -> str:
        return self.model.name

    @functools.cached_property
    def sends_batches(self) -> bool:
        return self.model.tier == BATCH

    @functools.cached_property
    def may_cost_money(self) -> bool:
        """A user's function may call a paid API."""
        return self.model.abilities.own_code or not self.model.abilities.free

    @property
    def has_capacity(self) -> bool:
        if self.is_stopped or self.in_flight_count >= self.max_concurrency:
            return False
        if not self.has_only_invalid_replies:
            return True
        return self.in_flight_count + self.account.lost_count < self.max_invalid_replies

    @property
    def has_only_invalid_replies(self) -> bool:
        """Whether the model has answered, and no answer was usable."""
        return self.account.lost_count > 0 and not self.account.usable_count

    def record_call_result(self, request: Request, last_attempt: Attempt, is_unresponsive: bool) -> None:
        """Stop the model if `last_attempt` of `request` shows that other calls would fail too.

        `is_unresponsive` means that the call exhausted its retries while the server responded to no request.
        """
        reply = last_attempt.reply
        if reply.kind != "error":
            self.consecutive_failure_count = self.consecutive_rejected_image_count = 0
            self.rejected_images.record_success(request)
            return
        if self.is_stopped:
            return
        self.last_error = reply.detail
        must_stop = reply.remedy == "stop"
        if image_hash := self.rejected_images.record_failure(request, last_attempt):
            if self.rejected_images.failure_counts[image_hash] > 1:
                return
            # Try the other images before attributing this failure to the model.
            self.consecutive_rejected_image_count += 1
            must_stop = must_stop and self.consecutive_rejected_image_count >= MAX_CONSECUTIVE_REJECTED_IMAGES
            is_unresponsive = False
        # A rejected request costs nothing and may be the only bad one. An unreadable success is billed.
        self.consecutive_failure_count += reply.remedy not in ("skip", "stop") or last_attempt.possibly_billed
        max_failures = max(self.max_concurrency, MAX_CONSECUTIVE_FAILURES)
        is_failing = is_unresponsive or self.consecutive_failure_count >= max_failures
        # After a halt a call ends without its retries, which says nothing about the server.
        if must_stop or (is_failing and not self.rate_limiter.is_halted):
            self.is_stopped = True
            self.rate_limiter.halt()

    @property
    def is_rejecting_images(self) -> bool:
        """Whether the failures appear to be caused by specific images, and not by the model."""
        rejected_count = len(self.rejected_images.failure_counts)
        return not self.is_stopped and (rejected_count == 1 or (rejected_count > 1 and self.account.usable_count > 0))

    def describe_pending_calls(self, pending_count: int) -> str | None:
        """Return why `pending_count` calls are still due, or None if this model is not the cause."""
        account, pending = self.account, f"at least {format_count(pending_count, 'call')} pending"
        if account.lost_count >= self.max_invalid_replies and not account.usable_count:
            outcome, advice = next(iter(account.advice_by_outcome.items()))
            return (
                f"{self.label} was stopped, with {pending}: its first {account.lost_count} answers were all "
                f"unusable. The first was {outcome}. {advice} If that is what you expect, the same command asks for "
                "as many again."
            )
        if self.is_rejecting_images:
            return f"{self.label} has {pending}. {self.rejected_images.describe_failures()}"
        verb = "was stopped" if self.is_stopped else "had errors"
        return f"{self.label} {verb}, with {pending}: {self.last_error}" if self.last_error else None


def build_model_queues(
    record: RunRecord,
    job: Job,
    agents: Mapping[str, Agent],
    prices: Mapping[str, Price | None],
    concurrency: int | None,
) -> list[ModelQueue]:
    models = job.models
    image_paths = {digest: source.path for digest, source in job.sources.items() if not source.pin}
    default_limits = {
        model.name: FLEX_CONCURRENCY if model.tier == FLEX else model.abilities.concurrency for model in models
    }
    concurrency_limits = {label: concurrency or limit for label, limit in default_limits.items()}
    concurrency_limits |= _cap_concurrency_to_open_file_limit(
        {model.name: concurrency_limits[model.name] for model in models if not model.abilities.free}
    )
    calls = []
    if any(model.abilities.caching for model in models):
        calls = list(iter_planned_calls(record.plan.create_experiment()))
    queues = []
    for model in models:
        label, abilities, account = model.name, model.abilities, record.ledger.accounts[model.name]
        max_invalid_replies = (
            float("inf") if abilities.scripted else max(MAX_INITIAL_INVALID_REPLIES, 2 * account.lost_count)
        )
        model_calls = (planned for planned in calls if planned.label == label)
        cache_plan = (
            CachePlan(abilities.caching, InputTokenEstimator.from_record(abilities, record), model_calls)
            if abilities.caching
            else None
        )
        queue = ModelQueue(
            model=model,
            agent=agents[label],
            price=prices[label],
            max_concurrency=concurrency_limits[label],
            rate_limiter=RateLimiter(model.rpm),
            account=account,
            max_invalid_replies=max_invalid_replies,
            cache_plan=cache_plan,
            rejected_images=RejectedImages(image_paths),
        )
        queues.append(queue)
    return queues


def _cap_concurrency_to_open_file_limit(concurrency_limits: dict[str, int]) -> dict[str, int]:
    """Scale down `concurrency_limits`, so that the connections leave file descriptors free for the journal."""
    if sys.platform == "win32":
        return concurrency_limits
    requested_count = sum(concurrency_limits.values())
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY or requested_count + RESERVED_FILE_DESCRIPTORS <= soft_limit:
        return concurrency_limits
    available_count = max(soft_limit - RESERVED_FILE_DESCRIPTORS, 0)
    scaled_limits = {
        label: max(1, limit * available_count // max(requested_count, 1)) for label, limit in concurrency_limits.items()
    }
    if scaled_limits != concurrency_limits:
        advice = (
            f" 'ulimit -n {requested_count + RESERVED_FILE_DESCRIPTORS}' lifts that."
            if hard_limit != soft_limit
            else ""
        )
        log.warning(
            "The limit of %d open files leaves room for a concurrency of %d per model, not %d.%s",
            *(soft_limit, max(scaled_limits.values()), max(concurrency_limits.values()), advice),
        )
    return scaled_limits
