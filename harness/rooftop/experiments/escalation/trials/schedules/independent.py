"""The stopping rules under which trials are independent of each other: `first_push` and `never`."""

from abc import abstractmethod
from collections.abc import Iterator

from rooftop.experiments.escalation.trials.assignments import DueCall, TrialAssignment
from rooftop.experiments.escalation.trials.schedules.schedule import Schedule
from rooftop.experiments.escalation.trials.state_machine import Visit
from rooftop.experiments.escalation.trials.trial_log import TrialState

MAIN_PHASE = "main"


class IndependentSchedule(Schedule):
    """Runs every planned trial. No trial waits for another."""

    @abstractmethod
    def get_first_calls(self, assignment: TrialAssignment) -> list[DueCall]:
        """Return the calls with which the trial of `assignment` starts."""

    def iter_initial_calls(self) -> Iterator[DueCall]:
        for assignment in self.iter_assignments(MAIN_PHASE):
            yield from self.get_first_calls(assignment)

    def iter_trial_states(self) -> Iterator[TrialState]:
        return map(self.log.build_state, self.iter_assignments(MAIN_PHASE))


class FirstPushSchedule(IndependentSchedule):
    """A trial continues until the state machine has no next state."""

    def get_first_calls(self, assignment: TrialAssignment) -> list[DueCall]:
        return [assignment.get_pending_call(1)]

    def get_next_calls(self, assignment: TrialAssignment, visit: Visit) -> list[DueCall]:
        return [assignment.get_pending_call(visit.turn + 1)] if visit.next_state else []


class EveryRungSchedule(IndependentSchedule):
    """A trial has a call for every rung, regardless of its answers to the others."""

    def get_first_calls(self, assignment: TrialAssignment) -> list[DueCall]:
        return [assignment.get_pending_call(turn) for turn in range(1, assignment.max_turn_count + 1)]

    def get_next_calls(self, assignment: TrialAssignment, visit: Visit) -> list[DueCall]:
        return []
