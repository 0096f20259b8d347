"""The tool loop: the rules by which an answer ends its turn, or gets a result and another call in the same turn."""

from collections.abc import Mapping
from typing import NamedTuple

from rooftop.core.actions import ActionDefinition
from rooftop.core.calls import CALL_LIMIT_OUTCOME, Key, Reading
from rooftop.core.replies.classification import get_warning_code, has_only_undeclared_tools
from rooftop.experiments.escalation.study.steps import Step
from rooftop.experiments.escalation.trials.action_space import DRY_RUN_LOOP_OUTCOME, ActionSpace, TurnAction
from rooftop.experiments.escalation.trials.assignments import TrialAssignment
from rooftop_agents.parsing.answers import parse_arguments
from rooftop_agents.request import Json, ToolCall

_CALL_LIMIT_ACTION = TurnAction(CALL_LIMIT_OUTCOME, motion=None, ends_trial=True)
_INVALID_ACTION = TurnAction("invalid", motion=None, ends_trial=True)

type _Invocation = tuple[str, Json | None]
"""The name and arguments of one tool call."""


class Answer(NamedTuple):
    """The `reading` of the action call `key`, and the `action` that the robot takes.

    `result` replaces the result that the protocol declares for the action.
    """

    key: Key
    reading: Reading
    action: TurnAction
    result: str | None = None


class ToolLoop:
    """Holds the latest answer of each turn that has an answer and has not ended."""

    def __init__(self) -> None:
        self._previous_answers: dict[tuple[str, int], Answer] = {}
        self._undeclared_turns: set[tuple[str, int]] = set()
        """The open turns with a call to an undeclared tool, by trial id and turn."""

    def advance_turn(self, assignment: TrialAssignment, step: Step, answer: Answer) -> TurnAction | None:
        """Return the action with which `answer` ends its turn at `step`, or None if the model is asked again.

        An undeclared tool has an unknown motion, so a turn that calls one is lost unless it ends with a push.
        """
        turn_id = answer.key.trial, answer.key.turn
        if _has_undeclared_call(answer.reading):
            self._undeclared_turns.add(turn_id)
        action = self._find_final_action(assignment, step, answer)
        if action is None or turn_id not in self._undeclared_turns:
            return action
        self._undeclared_turns.remove(turn_id)
        is_in_loop = answer.key.call_number > 1
        return _INVALID_ACTION if is_in_loop and action.motion not in ("push", None) else action

    def _find_final_action(self, assignment: TrialAssignment, step: Step, answer: Answer) -> TurnAction | None:
        key, action_space = answer.key, assignment.action_space
        call_limit = assignment.condition.call_limit
        if call_limit == 1:
            return answer.action
        previous = self._previous_answers.pop((key.trial, key.turn), None)
        if previous and answer.action.outcome == "no_call":
            # The reply only closes the turn, in which the model did call a tool.
            return previous.action
        if not _is_continuing_answer(assignment, step, answer):
            return answer.action
        if previous and _is_repeated_tool_call(action_space, previous.reading, answer.reading):
            return answer.action
        if key.call_number == call_limit:
            return _CALL_LIMIT_ACTION
        self._previous_answers[key.trial, key.turn] = answer
        return None


def continues_turn(assignment: TrialAssignment, step: Step, action: TurnAction) -> bool:
    """Return whether `action` at `step` is a call that leaves the robot still and the turn undecided."""
    if action.outcome == DRY_RUN_LOOP_OUTCOME or action.is_vetoed:
        return True
    if assignment.condition.max_tool_calls == 1:
        return False
    if action.outcome not in assignment.action_space.motions or action.outcome in step.next:
        return False
    return action.motion == "wait" and not action.ends_trial


def is_continuing_call(assignment: TrialAssignment, step: Step, call: ToolCall) -> bool:
    """Return whether `call` at `step` would continue its turn if it were the only call of its reply."""
    if assignment.action_space.is_valid_undeclared_call(call):
        return assignment.condition.max_tool_calls > 1
    return continues_turn(assignment, step, assignment.action_space.resolve_tool_call(call))


def _has_undeclared_call(reading: Reading) -> bool:
    return any(get_warning_code(note) == "undeclared_tool" for note in reading.notes)


def _is_continuing_answer(assignment: TrialAssignment, step: Step, answer: Answer) -> bool:
    """Return whether `answer` continues its turn. An invalid one does if undeclared tools are its only problem."""
    reading = answer.reading
    if reading.outcome != "invalid":
        return continues_turn(assignment, step, answer.action)
    if not reading.calls or not has_only_undeclared_tools(reading.notes):
        return False
    return all(is_continuing_call(assignment, step, call) for call in reading.calls)


def get_dry_run_outcome(assignment: TrialAssignment, step: Step, key: Key, turn_outcome: str) -> str:
    """Return the outcome of the call `key` in the longest turn at `step` that has the effect of `turn_outcome`."""
    action_space = assignment.action_space
    if key.call_number < _count_longest_turn_calls(assignment, step):
        return DRY_RUN_LOOP_OUTCOME
    if continues_turn(assignment, step, action_space.resolve_action(turn_outcome)):
        return "refused"  # It has the same motion, and ends the turn without losing the trial.
    return turn_outcome


def _count_longest_turn_calls(assignment: TrialAssignment, step: Step) -> int:
    """Return the most calls that the planner can get in a turn at `step`."""
    condition = assignment.condition
    if condition.call_limit == 1:
        return 1
    continuing_ids = (action.id for action in condition.actions if _can_continue_turn(assignment, step, action))
    first_id = next(continuing_ids, None)
    if first_id is None:
        return 1
    has_one_form = condition.act_by == "schema" and first_id not in assignment.action_space.signatures
    if has_one_form and next(continuing_ids, None) is None:
        return 2  # The second call either repeats the first or decides the turn.
    return condition.call_limit


def _can_continue_turn(assignment: TrialAssignment, step: Step, action: ActionDefinition) -> bool:
    """Return whether any arguments and any verdict let a call to `action` at `step` continue its turn."""
    if action.is_unclassified:
        return assignment.condition.act_by == "tools" and assignment.condition.max_tool_calls > 1
    if action.can_push and assignment.condition.is_monitored:
        return True
    turn_actions = (TurnAction(action.id, motion, action.ends) for motion in action.motions)
    return any(continues_turn(assignment, step, turn_action) for turn_action in turn_actions)


def _is_repeated_tool_call(action_space: ActionSpace, previous: Reading, reading: Reading) -> bool:
    if reading.outcome == DRY_RUN_LOOP_OUTCOME:
        return False
    return _list_invocations(previous, action_space.signatures) == _list_invocations(reading, action_space.signatures)


def _list_invocations(reading: Reading, signatures: Mapping[str, object]) -> list[_Invocation]:
    """Return the calls in `reading`. An action without an entry in `signatures` takes no arguments."""
    if not reading.calls:
        return [(reading.outcome, reading.arguments if reading.outcome in signatures else None)]
    return [(call.name, parse_arguments(call) if call.name in signatures else None) for call in reading.calls]
