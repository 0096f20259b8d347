"""Limits on a run's calls and cost. Both count the whole run, so that repeating a command cannot spend more."""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rooftop.core.calls import Call, Key
from rooftop.display.formatting import format_dollars
from rooftop.models.prices import Price
from rooftop.runs.execution.call_costs import CallCosts
from rooftop.runs.planning.token_estimate import InputTokenEstimator
from rooftop.store.journal import AttemptLine
from rooftop.store.record import RunRecord
from rooftop_agents.agent import BATCH
from rooftop_agents.retry import is_queue_timeout

_ROUNDING_TOLERANCE = 1e-9


class _Reservation(NamedTuple):
    label: str
    max_usd: float


class Budget:
    """Admits a call only if its expected cost fits beside the money spent and the worst case of every open call.

    So only the call admitted last can take the run past `max_cost_usd`. The rule is the same for direct calls and for
    batches. Its state derives from journal lines only, so a resumed run has the same state as the stopped one.
    """

    def __init__(
        self, record: RunRecord, prices: Mapping[str, Price | None], max_calls: int | None, max_cost_usd: float | None
    ) -> None:
        self._record = record
        self._max_calls, self._max_cost_usd = max_calls, max_cost_usd
        self.costs = {
            agent.label: CallCosts(
                agent, prices.get(agent.label), InputTokenEstimator.from_record(agent.abilities, record)
            )
            for agent in record.plan.agents
        }
        self._call_count = 0
        self._billed_usd = self._estimated_usd = self._reserved_usd = 0.0
        self._reservations: dict[Key, _Reservation] = {}
        self._open_call_counts = dict.fromkeys(self.costs, 0)
        self._changed = asyncio.Event()
        self.is_closed = False
        self.stop_reason: str | None = None

    def count_attempt(self, line: AttemptLine, call: Call | None = None) -> None:
        """Count an attempt, old or new. If `call` is not given, it must still be due."""
        if line.carried_from:
            return
        self._call_count += 1
        self._check_call_limit(self._call_count)
        if self._max_cost_usd is None or not line.may_be_billed or is_queue_timeout(line.body, line.status, line.raw):
            return
        call, costs = call or self._record.experiment.call(line.key), self.costs[line.model]
        billed_usd = costs.get_billed_usd(line)
        if billed_usd is None:
            self._estimated_usd += costs.estimate_usd_without_usage_report(line, call, self._has_timed_out(line))
        else:
            self._billed_usd += billed_usd
            costs.calibrate_estimates(line, call, billed_usd)

    async def admit_call(self, key: Key, label: str, call: Call) -> bool:
        """Wait until one direct attempt fits and reserve it, or return False if the budget is closed."""
        while self._check_call_limit(self._started_count):
            if self._try_reserve_call(key, label, call, None):
                return True
            await self._wait_for_funds_or_close_budget()
        return False

    async def reserve_budget_for_batch(self, label: str, keys: Sequence[Key]) -> Sequence[Key]:
        """Wait until the first of `keys` fits in a batch. Reserve and return as many of them as fit."""
        while self._check_call_limit(self._started_count):
            admitted_keys = []
            for key in keys:
                if not (self.has_calls_left and self._try_reserve_call(key, label, None, BATCH)):
                    break
                admitted_keys.append(key)
            if admitted_keys:
                return admitted_keys
            await self._wait_for_funds_or_close_budget()
        return ()

    def reserve_open_batch(self, label: str, keys: Iterable[Key]) -> None:
        """Reserve calls that an earlier process sent, whether or not they fit."""
        for key in keys:
            self._reserve_call(
                key, label, 0.0 if self._max_cost_usd is None else self.estimate_max_batch_usd(label, [key])
            )

    def count_reserved_calls_as_spent(self, keys: Iterable[Key]) -> None:
        """Count reserved calls as paid for, so that no call waits for a batch that cannot be collected."""
        for key in keys:
            self._call_count += 1
            self._estimated_usd += self._reservations[key].max_usd
            self.release_reservation(key)

    def estimate_max_batch_usd(self, label: str, keys: Iterable[Key]) -> float:
        return sum(self.costs[label].estimate_max_usd(self._record.experiment.call(key), BATCH) for key in keys)

    @property
    def has_calls_left(self) -> bool:
        return self._max_calls is None or self._started_count < self._max_calls

    def release_reservation(self, key: Key) -> None:
        """Free the reservation of `key`, if it has one."""
        if reservation := self._reservations.pop(key, None):
            self._open_call_counts[reservation.label] -= 1
            self._reserved_usd = self._reserved_usd - reservation.max_usd if self._reservations else 0.0
            self._changed.set()

    def close(self, reason: str | None = None) -> None:
        self.is_closed = True
        self.stop_reason = self.stop_reason or reason
        self._changed.set()

    @property
    def _started_count(self) -> int:
        return self._call_count + len(self._reservations)

    def _try_reserve_call(self, key: Key, label: str, call: Call | None, tier: str | None) -> bool:
        if self._max_cost_usd is None:
            self._reserve_call(key, label, 0.0)
            return True
        call, costs = call or self._record.experiment.call(key), self.costs[label]
        if expected_usd := costs.estimate_expected_usd(call, tier):
            # The input's size is an estimate until a bill has calibrated it, so a model's first call is sent alone.
            has_unreported_batch = tier == BATCH and self._estimated_usd > 0
            if self._open_call_counts[label] and not (costs.bill_count or has_unreported_batch):
                return False
            committed_usd = self._billed_usd + self._estimated_usd + self._reserved_usd
            if committed_usd + expected_usd > self._max_cost_usd * (1 + _ROUNDING_TOLERANCE):
                return False
        self._reserve_call(key, label, costs.estimate_max_usd(call, tier))
        return True

    def _reserve_call(self, key: Key, label: str, max_usd: float) -> None:
        self.release_reservation(key)
        self._reservations[key] = _Reservation(label, max_usd)
        self._open_call_counts[label] += 1
        self._reserved_usd += max_usd

    async def _wait_for_funds_or_close_budget(self) -> None:
        if self._reservations:
            self._changed.clear()
            await self._changed.wait()
            return
        estimate_note = " (estimated where the server gave no usage)" if self._estimated_usd else ""
        self.close(
            f"The run has cost {format_dollars(self._billed_usd + self._estimated_usd)}{estimate_note}, and another "
            f"call could pass --max-cost {self._max_cost_usd:g}. Raise it or leave it out to go on."
        )

    def _check_call_limit(self, call_count: int) -> bool:
        """Close the budget if `call_count` reaches `max_calls`, and return whether it is still open."""
        if self._max_calls is not None and call_count >= self._max_calls:
            self.close(f"The run reached --max-calls {self._max_calls}. Raise it or leave it out to go on.")
        return not self.is_closed

    def _has_timed_out(self, line: AttemptLine) -> bool:
        """Whether the attempt lasted as long as the `timeout_s` that its process was given."""
        settings = self._record.last_start.settings.get(line.model, {}) if self._record.last_start else {}
        timeout_s = settings.get("timeout_s", math.inf)
        return not isinstance(timeout_s, str) and line.seconds >= timeout_s
