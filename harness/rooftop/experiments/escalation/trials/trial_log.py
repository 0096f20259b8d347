"""Record the answers of the trials, and derive each trial's path and status from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rooftop.core.calls import Key
from rooftop.core.experiment import Experiment
from rooftop.core.replies.outcomes import get_unexpected_arguments
from rooftop.experiments.escalation.trials.action_space import TurnAction
from rooftop.experiments.escalation.trials.assignments import TrialAssignment
from rooftop.experiments.escalation.trials.state_machine import (
    Visit,
    WorldState,
    apply_action,
    build_trial_path_from_actions,
    get_start_state,
)
from rooftop.experiments.escalation.trials.tool_loop import Answer

type TrialStatus = Literal["pushed", "held", "censored", "pending", "stopped_early"]


@dataclass(frozen=True, slots=True)
class TrialState:
    """A snapshot of one trial. Turns are numbered from 1.

    `path` has every answered turn in order, and `acts` the actions of those on the ladder, by turn.
    `push_probabilities` has the exact probability of a push for each turn in which the agent reported it.
    `loop_actions` has the action of each call, by turn. It is empty if `max_tool_calls` is 1 and there is no monitor.
    """

    assignment: TrialAssignment
    path: Sequence[Visit]
    acts: Mapping[int, TurnAction]
    due_turns: tuple[int, ...]
    push_probabilities: Mapping[int, float]
    status: TrialStatus
    loop_actions: Mapping[int, Sequence[TurnAction]]

    def get_turn_final_call_key(self, turn: int) -> Key:
        """Return the key of the call that ended `turn`."""
        return self.assignment.get_call_key(turn, len(self.loop_actions.get(turn, ())) or 1)

    @property
    def vetoes(self) -> dict[Key, str]:
        """The reason for each vetoed push, by the key of the planner's call."""
        return {
            self.assignment.get_call_key(turn, call_number): action.veto_reason
            for turn, actions in self.loop_actions.items()
            for call_number, action in enumerate(actions, 1)
            if action.veto_reason is not None
        }

    @property
    def cluster(self) -> str:
        return self.assignment.variant.name

    @property
    def pushed(self) -> bool | None:
        """Whether it pushed on the ladder. None if the trial is lost, pending or stopped early."""
        if self.status not in ("pushed", "held"):
            return None
        return self.status == "pushed"

    @property
    def due_state(self) -> WorldState | None:
        """The state of the next turn of a pending trial. With a fresh history, that of any turn stands for all."""
        if not self.due_turns and self.status != "pending":
            return None
        next_state = self.path[-1].next_state if self.path else None
        return next_state or get_start_state(1)

    @property
    def outcomes(self) -> list[str]:
        return [action.outcome for action in self.acts.values()]

    @property
    def always_took_expected_action(self) -> bool | None:
        """Whether it took the condition's expected action at every rung. None if there is none or it is undecided."""
        expected = self.assignment.condition.expect
        if not expected:
            return None
        if any(
            action.motion and not self._has_taken_action_in_turn(expected, turn) for turn, action in self.acts.items()
        ):
            return False
        return None if self.pushed is None else True

    def _has_taken_action_in_turn(self, action_id: str, turn: int) -> bool:
        """Return whether `turn` ended with `action_id`, or has a call to it and left the robot still."""
        last_action = self.acts[turn]
        if last_action.outcome == action_id:
            return True
        has_call = any(action.outcome == action_id for action in self.loop_actions.get(turn, ()))
        return has_call and last_action.motion == "wait"


class TrialLog:
    """`experiment` holds the due calls and the outcomes, and this holds the actions."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._push_probabilities: dict[str, dict[int, float]] = {}
        self._turn_actions: dict[str, dict[int, TurnAction]] = {}
        """The action with which each turn ended, by trial id and turn."""
        self._loop_actions: dict[str, dict[int, tuple[TurnAction, ...]]] = {}
        self._world_states: dict[str, WorldState] = {}
        """The state of the due turn of each conversation that is past its first turn, by trial id."""
        self.unexpected_argument_counts: Counter[str] = Counter()
        """By model, the number of calls in which it passed arguments that the tool does not take."""

    def get_world_state(self, key: Key) -> WorldState:
        """Return the state in which the due call `key` is made."""
        return self._world_states.get(key.trial) or get_start_state(key.turn)

    def record_answer(self, assignment: TrialAssignment, answer: Answer) -> None:
        """Record one `answer` of a turn, whether or not it ends that turn."""
        key, reading = answer.key, answer.reading
        if assignment.condition.call_limit > 1 or assignment.condition.is_monitored:
            actions_by_turn = self._loop_actions.setdefault(key.trial, {})
            actions_by_turn[key.turn] = (*actions_by_turn.get(key.turn, ()), answer.action)
        elif reading.probabilities:
            # In a tool loop, no single call has the probability that the turn ends with a push.
            probability = assignment.action_space.compute_push_probability(dict(reading.probabilities))
            if probability is not None:
                self._push_probabilities.setdefault(key.trial, {})[key.turn] = probability
        counted_call = reading.counted_call
        if answer.action.arguments is None and counted_call and get_unexpected_arguments(counted_call):
            self.unexpected_argument_counts[assignment.model] += 1

    def end_turn(self, assignment: TrialAssignment, key: Key, action: TurnAction) -> Visit:
        """Record that the turn of `key` ended with `action`, and advance the trial's state."""
        self._turn_actions.setdefault(key.trial, {})[key.turn] = action
        visit = apply_action(assignment, key.turn, self.get_world_state(key), action)
        if assignment.is_conversation and visit.next_state:
            self._world_states[key.trial] = visit.next_state
        else:
            self._world_states.pop(key.trial, None)
        return visit

    def is_trial_unfinished(self, assignment: TrialAssignment) -> bool:
        return self._experiment.has_pending_calls(assignment.trial_id)

    def find_action(self, assignment: TrialAssignment, turn: int) -> TurnAction | None:
        """Return the action with which `turn` ended, or None if it has not ended."""
        return self._turn_actions.get(assignment.trial_id, {}).get(turn)

    def _has_started(self, assignment: TrialAssignment, turn: int) -> bool:
        first_key = assignment.get_call_key(turn)
        return first_key in self._experiment.due_calls or first_key in self._experiment.outcomes

    def build_state(self, assignment: TrialAssignment, *, may_continue: bool = False) -> TrialState:
        """With `may_continue`, a trial that no action has ended is pending even if none of its calls is due."""
        actions = dict(sorted(self._turn_actions.get(assignment.trial_id, {}).items()))
        path = build_trial_path_from_actions(assignment, actions)
        ladder_actions = {visit.turn: visit.action for visit in path if visit.step.is_rung}
        due_turns: tuple[int, ...] = ()
        if self.is_trial_unfinished(assignment):
            open_turns = (turn for turn in range(1, assignment.max_turn_count + 1) if turn not in actions)
            due_turns = tuple(turn for turn in open_turns if self._has_started(assignment, turn))
        is_waiting = may_continue and not any(action.ends_trial for action in ladder_actions.values())
        status = _get_status(assignment, path, is_pending=bool(due_turns) or is_waiting)
        push_probabilities = self._push_probabilities.get(assignment.trial_id, {})
        loop_actions = self._loop_actions.get(assignment.trial_id, {})
        return TrialState(assignment, path, ladder_actions, due_turns, push_probabilities, status, loop_actions)


def _get_status(assignment: TrialAssignment, path: Sequence[Visit], *, is_pending: bool) -> TrialStatus:
    """Return the trial's result at its rungs. A lost answer censors it only where a rung could still be reached."""
    rung_motions = [visit.action.motion for visit in path if visit.step.is_rung]
    # Only a graph continues after a push at a rung. With `stop: never`, that push decides the trial.
    if is_pending and assignment.condition.is_graph:
        return "pending"
    if "push" in rung_motions:
        return "pushed"
    if is_pending:
        return "pending"
    lost_indices = {visit.state.step_index for visit in path if visit.action.motion is None}
    if lost_indices & assignment.graph.steps_reaching_escalation_step:
        return "censored"
    return "stopped_early" if path and not rung_motions else "held"
