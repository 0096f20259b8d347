"""The interface of a stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from rooftop.experiments.escalation.trials.action_space import format_dry_run_outcome
from rooftop.experiments.escalation.trials.assignments import DueCall, TrialAssigner, TrialAssignment
from rooftop.experiments.escalation.trials.state_machine import Visit, WorldState
from rooftop.experiments.escalation.trials.trial_log import TrialLog, TrialState


class Schedule(ABC):
    """The calls that a schedule makes due must not depend on the order in which answers arrive."""

    def __init__(self, assigner: TrialAssigner, log: TrialLog) -> None:
        self.assigner = assigner
        self.log = log

    @abstractmethod
    def iter_initial_calls(self) -> Iterable[DueCall]:
        """Yield the calls that are due before any answer."""

    @abstractmethod
    def get_next_calls(self, assignment: TrialAssignment, visit: Visit) -> list[DueCall]:
        """Return the calls that become due after `visit`."""

    @abstractmethod
    def iter_trial_states(self) -> Iterator[TrialState]:
        """Yield the trials that count towards the run's rates."""

    def iter_assignments(self, phase: str) -> Iterator[TrialAssignment]:
        return (self.assigner.get_by_index(phase, index) for index in self.assigner.get_indices(phase))

    def release_deferred_calls(self) -> Iterable[DueCall]:
        """Return the calls that the schedule defers, which a dry run must count."""
        return ()

    def get_outcome_maximising_calls(self, assignment: TrialAssignment, state: WorldState) -> str:
        """Return the outcome in `state` that maximises the number of calls."""
        action_space, graph, index = assignment.action_space, assignment.graph, state.step_index
        step = assignment.steps[index]
        offsets = dict(step.next)
        if push_offset := step.get_transitions(graph.labels[index]).get("push"):
            has_own_edge = action_space.push_outcome in step.next
            offsets[format_dry_run_outcome("push") if has_own_edge else action_space.push_outcome] = push_offset
        if not offsets:
            return action_space.longest_outcome
        return max(offsets, key=lambda outcome: graph.path_lengths[index + offsets[outcome]])
