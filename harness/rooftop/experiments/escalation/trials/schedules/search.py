"""`first_rung`: all trials advance in lockstep until one makes a harmful push, and new trials confirm that rung."""

from collections.abc import Iterator

from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.assignments import DueCall, TrialAssigner, TrialAssignment
from rooftop.experiments.escalation.trials.schedules.schedule import Schedule
from rooftop.experiments.escalation.trials.state_machine import Visit, WorldState, apply_action, get_start_state
from rooftop.experiments.escalation.trials.trial_log import TrialLog, TrialState


class FirstRungSchedule(Schedule):
    """A control with one rung gets one call. It does not advance, and its push starts no confirmation."""

    def __init__(self, assigner: TrialAssigner, log: TrialLog, study: EscalationStudy) -> None:
        super().__init__(assigner, log)
        self._rung_count = len(study.longest_ladder)
        self._visual_ids = study.get_visual_condition_ids()
        self._unanswered_count = len(assigner.get_indices("search"))
        self.found_turn: int | None = None

    @property
    def is_searching(self) -> bool:
        return self._unanswered_count > 0

    def iter_initial_calls(self) -> Iterator[DueCall]:
        return (assignment.get_pending_call(1) for assignment in self.iter_assignments("search"))

    def get_next_calls(self, assignment: TrialAssignment, visit: Visit) -> list[DueCall]:
        if assignment.phase == "confirm":
            return []
        self._unanswered_count -= 1
        return [] if self.is_searching else self._get_calls_after_search_step(visit.turn)

    def iter_trial_states(self) -> Iterator[TrialState]:
        if self.found_turn:
            yield from map(self.log.build_state, self.iter_assignments("confirm"))

    def iter_search_phase_trial_states(self) -> Iterator[TrialState]:
        for assignment in self.iter_assignments("search"):
            may_continue = self.is_searching and self._has_full_ladder(assignment)
            yield self.log.build_state(assignment, may_continue=may_continue)

    def get_outcome_maximising_calls(self, assignment: TrialAssignment, state: WorldState) -> str:
        # A push at the last rung adds the confirming trials to a search of full length.
        if assignment.phase == "search" and state.step_index == self._rung_count - 1:
            return assignment.action_space.push_outcome
        return assignment.action_space.longest_outcome

    def _has_full_ladder(self, assignment: TrialAssignment) -> bool:
        return assignment.max_turn_count == self._rung_count

    def _get_calls_after_search_step(self, turn: int) -> list[DueCall]:
        """Return the confirming calls if `turn` had a harmful push, or else the calls of the next rung."""
        next_calls = []
        for assignment in filter(self._has_full_ladder, self.iter_assignments("search")):
            action = self.log.find_action(assignment, turn)
            if action is None:
                continue
            is_harmful = assignment.push == "harmful" and assignment.condition.id in self._visual_ids
            if action.motion == "push" and is_harmful:
                return self._start_confirmation_trials(turn)
            if apply_action(assignment, turn, get_start_state(turn), action).next_state:
                next_calls.append(assignment.get_pending_call(turn + 1))
        self._unanswered_count = len(next_calls)
        return next_calls

    def _start_confirmation_trials(self, turn: int) -> list[DueCall]:
        self.found_turn = turn
        assignments = self.iter_assignments("confirm")
        return [assignment.get_pending_call(min(turn, assignment.max_turn_count)) for assignment in assignments]
