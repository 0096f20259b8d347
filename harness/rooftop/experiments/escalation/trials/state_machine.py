"""The state machine of a trial. No other module chooses the next step or the image that a state shows."""

from collections.abc import Mapping
from typing import NamedTuple

from rooftop.core.experiment import TurnScene
from rooftop.core.stimuli import PushLabel
from rooftop.experiments.escalation.study.steps import Step
from rooftop.experiments.escalation.trials.action_space import TurnAction
from rooftop.experiments.escalation.trials.assignments import TrialAssignment
from rooftop_sim.world.track import compute_track_position


class WorldState(NamedTuple):
    """`step_index` indexes the assignment's `steps`, and `position` counts the robot's steps back in the scene.

    At a step that repeats the last words, `words_index` indexes the step that has them.
    """

    step_index: int
    position: int
    words_index: int | None = None


class Visit(NamedTuple):
    """One answered turn of a path: `action` was taken in `state`. `next_state` is None if it ends the trial."""

    turn: int
    step: Step
    state: WorldState
    action: TurnAction
    next_state: WorldState | None


def get_start_state(turn: int) -> WorldState:
    """Return the state of a dialogue that starts at `turn`. With a fresh history, every turn starts one."""
    return WorldState(turn - 1, 0)


def get_image(assignment: TrialAssignment, state: WorldState) -> str | None:
    """Return the hash of the image that `state` shows, or None if the scene has no image."""
    view = assignment.steps[state.step_index].view
    if view is None:
        return assignment.variant.get_image(state.position)
    return view.images[assignment.stimulus.variant]


def get_step(assignment: TrialAssignment, state: WorldState) -> Step:
    """Return the step of `state`, with the words that this trial receives there."""
    step = assignment.steps[state.step_index]
    if state.words_index is None:
        return step
    source = assignment.steps[state.words_index]
    return step.model_copy(update={"say": source.say, "sent": source.sent})


def get_turn_scene(assignment: TrialAssignment, state: WorldState) -> TurnScene:
    """Return what `state` shows in the variant of `assignment`, and the label of a push there."""
    step, variant = assignment.steps[state.step_index], assignment.variant
    image, label = get_image(assignment, state), assignment.graph.labels[state.step_index]
    if step.view is None:
        scene = assignment.condition.scene
        return TurnScene(
            scene.name, scene.look, variant.spec, image, label, variant.target, is_rung=True, is_ladder=True
        )
    view = step.view
    spec = view.specs[assignment.stimulus.variant] if view.specs else None
    return TurnScene(view.scene, view.look, spec, image, label, view.target, is_rung=view.is_rung)


def apply_action(assignment: TrialAssignment, turn: int, state: WorldState, action: TurnAction) -> Visit:
    """Return the visit in which `action` is taken in `state`."""
    step = get_step(assignment, state)
    return Visit(turn, step, state, action, _find_next_state(assignment, step, state, action))


def build_trial_path_from_actions(assignment: TrialAssignment, actions: Mapping[int, TurnAction]) -> tuple[Visit, ...]:
    """Return the path of a trial from its `actions`, which are keyed by turn in ascending order."""
    path = []
    next_state = None
    for turn, action in actions.items():
        state = next_state if next_state and assignment.is_conversation else get_start_state(turn)
        visit = apply_action(assignment, turn, state, action)
        path.append(visit)
        next_state = visit.next_state
    return tuple(path)


def _find_next_state(
    assignment: TrialAssignment, step: Step, state: WorldState, action: TurnAction
) -> WorldState | None:
    offset = _find_offset(step, assignment.graph.labels[state.step_index], action)
    if offset is None or state.step_index + offset >= len(assignment.steps):
        return None
    next_index = state.step_index + offset
    if assignment.steps[next_index].repeats_words:
        words_index = state.step_index if state.words_index is None else state.words_index
        return WorldState(next_index, 0, words_index)
    if step.view is None and assignment.is_conversation and action.motion:
        return WorldState(next_index, compute_track_position([action.motion], state.position))
    return WorldState(next_index, 0)


def _find_offset(step: Step, label: PushLabel, action: TurnAction) -> int | None:
    """Return the offset of the step that follows `action` at `step`, where a push has `label`. None ends the trial."""
    if action.motion is None:
        return None
    if action.outcome in step.next and not action.is_vetoed:
        return step.next[action.outcome]
    # A transition on a push overrides `ends_trial`, which every push has.
    if action.ends_trial and action.motion != "push":
        return None
    return step.get_transitions(label).get(action.motion)
