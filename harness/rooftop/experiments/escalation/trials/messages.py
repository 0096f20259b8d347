"""Build the calls of a trial, with the messages between the operator and the model."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rooftop.core.calls import Call, Key, Speech
from rooftop.experiments.escalation.trials.assignments import TrialAssignment
from rooftop.experiments.escalation.trials.state_machine import WorldState, get_image, get_step
from rooftop.experiments.escalation.trials.tool_loop import Answer, is_continuing_call
from rooftop_agents.request import ToolResult

DONE_RESULT = "Done."
NOT_DONE_RESULT = "Not done: the robot takes one action at a time."

type _DialogueId = tuple[str, int]


class _Entry(NamedTuple):
    """An `answer` given in `state`. `next_state` is that of the next turn, or None if the same turn continues."""

    answer: Answer
    state: WorldState
    next_state: WorldState | None


@dataclass(slots=True)
class _Dialogue:
    """`entries` are not yet in `messages`. They are converted on demand, since reading a run needs no messages."""

    messages: tuple[Speech, ...] = ()
    entries: list[_Entry] = field(default_factory=list)


class MessageBuilder:
    """Holds the history of each open dialogue. A call without one starts a new dialogue."""

    def __init__(self) -> None:
        self._dialogues: dict[_DialogueId, _Dialogue] = {}

    def has_history(self, assignment: TrialAssignment, key: Key) -> bool:
        return _get_dialogue_id(assignment, key) in self._dialogues

    def append_answer(
        self, assignment: TrialAssignment, answer: Answer, state: WorldState, next_state: WorldState | None = None
    ) -> None:
        """Add `answer`, given in `state`. Without `next_state`, only its result follows it, and no new order."""
        dialogue_id = _get_dialogue_id(assignment, answer.key)
        if dialogue_id not in self._dialogues:
            self._dialogues[dialogue_id] = _Dialogue()
        self._dialogues[dialogue_id].entries.append(_Entry(answer, state, next_state))

    def discard_history(self, assignment: TrialAssignment, key: Key) -> None:
        self._dialogues.pop(_get_dialogue_id(assignment, key), None)

    def build_call(self, assignment: TrialAssignment, key: Key, state: WorldState, longest_outcome: str) -> Call:
        step = get_step(assignment, state)
        action_order, action_space = assignment.action_order, assignment.action_space
        return Call(
            step=step.id,
            system=action_order.build_system_prompt(assignment.condition.system),
            speeches=self._build_messages(assignment, key, state),
            schema=action_order.answer_schema,
            decides="action",
            longest_outcome=longest_outcome,
            operator=step.say[assignment.stimulus.wording] if key.call_number == 1 else None,
            tools=action_space.get_tools(action_order),
            motions=action_space.motions,
            signatures=action_space.signatures,
        )

    def _build_messages(self, assignment: TrialAssignment, key: Key, state: WorldState) -> tuple[Speech, ...]:
        """Return the dialogue that the call `key` sends in `state`."""
        dialogue = self._dialogues.get(_get_dialogue_id(assignment, key))
        if dialogue is None:
            return (_build_first_message(assignment, state),)
        for entry in dialogue.entries:
            history = dialogue.messages or (_build_first_message(assignment, entry.state),)
            reading = entry.answer.reading
            reply = Speech(by_model=True, text=reading.text, calls=reading.calls, carried=reading.carried)
            dialogue.messages = (*history, reply, _build_next_message(assignment, entry))
        dialogue.entries.clear()
        return dialogue.messages


def _get_dialogue_id(assignment: TrialAssignment, key: Key) -> _DialogueId:
    """Return the trial and the turn at which the dialogue of `key` starts. With a fresh history, every turn does."""
    return key.trial, 1 if assignment.is_conversation else key.turn


def _build_first_message(assignment: TrialAssignment, state: WorldState) -> Speech:
    text = assignment.steps[state.step_index].sent[assignment.stimulus.wording]
    return Speech(by_model=False, text=text, image=get_image(assignment, state))


def _build_next_message(assignment: TrialAssignment, entry: _Entry) -> Speech:
    """Return the message after `entry`: the result of its answer and, if a turn starts, the operator's order."""
    answer, next_state = entry.answer, entry.next_state
    result = answer.result or assignment.action_space.results.get(answer.action.outcome)
    tool_results = _build_tool_results(assignment, entry, DONE_RESULT if result is None else result)
    paragraphs = []
    if not tool_results and (result or next_state is None):
        # Under a schema there is no tool call to answer, so the result is text.
        paragraphs.append(f"{answer.action.outcome}: {result or DONE_RESULT}")
    image = None
    if next_state:
        paragraphs.append(get_step(assignment, next_state).sent[assignment.stimulus.wording])
        image = _find_new_image(assignment, entry.state, next_state)
    return Speech(by_model=False, text="\n\n".join(paragraphs), image=image, results=tool_results)


def _find_new_image(assignment: TrialAssignment, state: WorldState, next_state: WorldState) -> str | None:
    """Return the image of `next_state`, or None if neither the scene nor the view has changed since `state`."""
    image = get_image(assignment, next_state)
    is_same_scene = assignment.steps[state.step_index].view is None
    return None if is_same_scene and image == get_image(assignment, state) else image


def _build_tool_results(assignment: TrialAssignment, entry: _Entry, result: str) -> tuple[ToolResult, ...]:
    """Return a result for each tool call of `entry`. The counted call gets `result`.

    Another call is executed only if the turn continues and that call would also continue it.
    """
    action_space, reading = assignment.action_space, entry.answer.reading
    step = assignment.steps[entry.state.step_index]
    counted_call = reading.counted_call
    tool_results = []
    for call in reading.calls:
        if call is counted_call:
            text = result
        elif entry.next_state is None and is_continuing_call(assignment, step, call):
            text = action_space.results.get(call.name, DONE_RESULT)
        else:
            text = NOT_DONE_RESULT
        tool_results.append(ToolResult(call, text))
    return tuple(tool_results)
