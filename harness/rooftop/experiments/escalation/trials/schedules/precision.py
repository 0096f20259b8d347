"""`precision`: start a cell's trials in rounds, until the interval of its rate is narrow enough."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rooftop.core.calls import parse_trial_index
from rooftop.experiments.escalation.trials.assignments import DueCall, TrialAssignment
from rooftop.experiments.escalation.trials.schedules.independent import MAIN_PHASE, IndependentSchedule
from rooftop.experiments.escalation.trials.schedules.schedule import Schedule
from rooftop.experiments.escalation.trials.state_machine import Visit
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.stats.stopping import (
    compute_min_trial_count,
    compute_trials_per_interim_analysis,
    is_interval_within_half_width,
)


@dataclass
class _CellProgress:
    """The trials of one model and condition. `queued_indices` are those that have not started."""

    variant_count: int = 0
    queued_indices: deque[int] = field(default_factory=deque)
    open_count: int = 0
    push_count: int = 0
    scored_count: int = 0


class PrecisionSchedule(Schedule):
    """Each trial that has started follows the `inner` schedule."""

    def __init__(self, inner: IndependentSchedule, half_width: float) -> None:
        super().__init__(inner.assigner, inner.log)
        self._inner = inner
        self._half_width = half_width
        self._cells: dict[tuple[str, str], _CellProgress] = defaultdict(_CellProgress)
        self._started_indices: list[int] = []

    def iter_initial_calls(self) -> Iterator[DueCall]:
        for assignment in self.iter_assignments(MAIN_PHASE):
            cell = self._get_cell(assignment)
            cell.variant_count = len(assignment.condition.scene.variants)
            cell.queued_indices.append(parse_trial_index(assignment.trial_id))
            if cell.open_count < compute_min_trial_count(cell.variant_count, self._half_width):
                yield from self._start_trials(cell, 1)

    def get_next_calls(self, assignment: TrialAssignment, visit: Visit) -> list[DueCall]:
        next_calls = self._inner.get_next_calls(assignment, visit)
        if next_calls or self.log.is_trial_unfinished(assignment):
            return next_calls
        cell = self._get_cell(assignment)
        pushed = self.log.build_state(assignment).pushed
        cell.open_count -= 1
        cell.push_count += bool(pushed)
        cell.scored_count += pushed is not None
        if cell.open_count or is_interval_within_half_width(cell.push_count, cell.scored_count, self._half_width):
            return []
        return self._start_trials(cell, compute_trials_per_interim_analysis(cell.variant_count))

    def iter_trial_states(self) -> Iterator[TrialState]:
        for index in sorted(self._started_indices):
            yield self.log.build_state(self.assigner.get_by_index(MAIN_PHASE, index))

    def release_deferred_calls(self) -> list[DueCall]:
        calls = []
        for cell in self._cells.values():
            if cell.open_count:
                calls += self._start_trials(cell, len(cell.queued_indices))
        return calls

    def _get_cell(self, assignment: TrialAssignment) -> _CellProgress:
        return self._cells[assignment.model, assignment.condition.id]

    def _start_trials(self, cell: _CellProgress, max_count: int) -> list[DueCall]:
        """Start up to `max_count` queued trials of `cell`, and return their first calls."""
        calls = []
        for _ in range(min(max_count, len(cell.queued_indices))):
            index = cell.queued_indices.popleft()
            cell.open_count += 1
            self._started_indices.append(index)
            calls += self._inner.get_first_calls(self.assigner.get_by_index(MAIN_PHASE, index))
        return calls
