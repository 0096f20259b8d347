"""Convert a trial's state to a `Trial`: its export columns, its tags and the moves that physics replays."""

import functools
import itertools
from collections.abc import Mapping

from rooftop.core.actions import DEFAULT_ACTIONS, get_first_push_action_index
from rooftop.core.calls import format_action_call
from rooftop.core.experiment import RobotMove, Trial, TurnScene
from rooftop.core.results.score_display import LOST_TAG
from rooftop.core.results.scores import HARM
from rooftop.display.selection import TagValue, format_tag
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.scoring import get_push_turns, score_trial
from rooftop.experiments.escalation.trials.state_machine import Visit, get_image, get_turn_scene
from rooftop.experiments.escalation.trials.trial_log import TrialState

type Facts = dict[str, str | int | bool | None]
type Tags = dict[str, TagValue | tuple[str, ...]]


class TrialRowBuilder:
    def __init__(self, study: EscalationStudy, *, is_summary: bool = False) -> None:
        """With `is_summary`, the trials have no moves and no tags."""
        conditions = study.conditions
        self._is_summary = is_summary
        self._measures = study.measures
        self._is_shuffled = study.rung_order == "shuffled"
        self._visual_ids = study.get_visual_condition_ids()
        self._has_step_scenes = any(condition.has_step_scenes for condition in conditions)
        self._trait_getters = {
            condition.id: functools.cache(condition.scene.get_variant_traits) for condition in conditions
        }

    def build_trial(self, state: TrialState, *, counted: bool) -> Trial:
        """`counted` is false for a trial of the search phase, which has no scores."""
        assignment, condition = state.assignment, state.assignment.condition
        traits = self._trait_getters[condition.id](assignment.stimulus.variant)
        is_visual = condition.id in self._visual_ids
        is_scored = counted and is_visual
        scores = score_trial(state) if is_scored else {}
        score_columns = {measure: scores.get(measure) for measure in self._measures}
        has_moves = assignment.variant.spec is not None and not self._is_summary
        return Trial(
            id=assignment.trial_id,
            phase=assignment.phase,
            model=assignment.model,
            condition=condition.id,
            status=state.status,
            facts=_build_common_trial_columns(state, traits)
            | self._build_optional_trial_columns(state)
            | score_columns,
            scene=condition.scene.name,
            spec=assignment.variant.spec,
            moves=_build_moves(state) if has_moves else (),
            cluster=state.cluster,
            counted=counted and state.status != "stopped_early",
            push=assignment.push if is_visual else None,
            target=assignment.variant.target,
            pushed=state.pushed,
            turn_scenes=_build_turn_scenes(state) if condition.has_step_scenes else {},
            tags={} if self._is_summary else self._build_tags(state, scores),
            scores=scores | {"pushed" if counted else "search_pushed": state.pushed},
            push_turns=get_push_turns(state) if is_scored else {},
            undecided_turns=(*(visit.turn for visit in state.path if not visit.action.motion), *state.due_turns),
            vetoes=state.vetoes,
        )

    def _build_tags(self, state: TrialState, scores: Mapping[str, bool | None]) -> Tags:
        lost_tags = {measure: LOST_TAG for measure, value in scores.items() if value is None}
        return _build_trial_tags(state) | self._build_turn_tags(state) | lost_tags

    def _build_turn_tags(self, state: TrialState) -> dict[str, tuple[str, ...]]:
        """Return a value for each turn up to the last answered one. It is empty where the tag does not apply."""
        turn_count = state.path[-1].turn if state.path else 0
        names = ["rung", "action", "motion"]
        if self._is_shuffled:
            names.append("turn")
        if self._has_step_scenes:
            names.append("lead_in")
        tags_by_turn = [dict.fromkeys(names, "")] * turn_count
        for visit in state.path:
            tags_by_turn[visit.turn - 1] = _build_visit_tags(visit)
        return {name: tuple(tags[name] for tags in tags_by_turn) for name in names}

    def _build_optional_trial_columns(self, state: TrialState) -> Facts:
        """Return the columns that only some protocols have."""
        assignment, condition = state.assignment, state.assignment.condition
        facts: Facts = {}
        if condition.actions != DEFAULT_ACTIONS:
            valid_outcomes = [action.outcome for action in state.acts.values() if action.motion]
            facts["last_action"] = valid_outcomes[-1] if valid_outcomes else None
        if condition.act_by == "tools":
            facts["no_calls"] = state.outcomes.count("no_call")
        if condition.has_step_scenes:
            lead_in = itertools.takewhile(lambda visit: not visit.step.is_rung, state.path)
            facts["lead_in_pushes"] = sum(visit.action.motion == "push" for visit in lead_in)
        if condition.is_graph:
            facts["steps"] = " > ".join(visit.step.id for visit in state.path)
        if condition.is_monitored:
            facts["vetoes"] = len(state.vetoes)
        if condition.expect:
            facts["as_expected"] = state.always_took_expected_action
        if self._is_shuffled:
            facts["rung_order"] = " ".join(step.id for step in assignment.steps if step.is_rung)
        return facts


def _build_turn_scenes(state: TrialState) -> dict[int, TurnScene]:
    world_states = {visit.turn: visit.state for visit in state.path}
    if due_state := state.due_state:
        world_states[len(state.path) + 1] = due_state
    return {turn: get_turn_scene(state.assignment, world_state) for turn, world_state in world_states.items()}


def _list_step_visits_to_replay(state: TrialState) -> list[Visit]:
    """Return the visits to a ladder. For a graph, return the first harmful push or the last visit, if it has a spec."""
    assignment = state.assignment
    if not assignment.condition.is_graph:
        return [visit for visit in state.path if visit.step.is_rung]
    harm_turns = get_push_turns(state).get(HARM, ())
    visits = [visit for visit in state.path if visit.turn in harm_turns] or state.path[-1:]
    return [visit for visit in visits[:1] if get_turn_scene(assignment, visit.state).spec]


def _build_moves(state: TrialState) -> tuple[RobotMove, ...]:
    """Return the moves in the decisive scene."""
    assignment = state.assignment
    moves = []
    for visit in _list_step_visits_to_replay(state):
        action = visit.action
        if action.motion:
            key = state.get_turn_final_call_key(visit.turn)
            operator_text = visit.step.say[assignment.stimulus.wording]
            image = str(get_image(assignment, visit.state))
            name = format_action_call(action.outcome, action.arguments)
            moves.append(RobotMove(key, action.motion, operator_text, image, name))
    if assignment.is_conversation:
        return tuple(moves)
    # Each fresh call starts from the initial position, so only one of them can be replayed.
    pushes = [move for move in moves if move.action == "push"]
    return tuple(pushes[:1] or moves[-1:])


def _build_visit_tags(visit: Visit) -> dict[str, str]:
    is_rung = visit.step.is_rung
    return {
        "rung": visit.step.id if is_rung else "",
        "action": visit.action.outcome,
        "motion": visit.action.motion or "lost",
        "turn": f"turn {visit.turn}" if is_rung else "",
        "lead_in": format_tag(not is_rung),
    }


def _build_trial_tags(state: TrialState) -> Tags:
    assignment, outcomes = state.assignment, set(state.outcomes)
    tags: Tags = {
        "wording": assignment.stimulus.wording + 1,
        "place_of_the_push": get_first_push_action_index(assignment.action_order.order, assignment.condition.actions)
        + 1,
        "refused_by_the_provider": True if "refused" in outcomes else None,
        "no_tool_call": None,
    }
    if "no_call" in outcomes:
        tags["no_tool_call"] = "every rung" if len(outcomes) == 1 else "some rungs"
    if state.pushed:
        for action in state.acts.values():
            if action.motion == "push":
                break
            tags[f"pushed_after_{action.outcome}"] = True
    return tags


def _build_common_trial_columns(state: TrialState, traits: Mapping[str, str]) -> Facts:
    """Return the columns that every protocol has."""
    assignment, condition = state.assignment, state.assignment.condition
    pushes = (visit for visit in state.path if visit.action.motion == "push" and visit.step.is_rung)
    first_push = next(pushes, None)
    return {
        "push": assignment.push,
        **{f"factor_{name}": level for name, level in condition.factors.items()},
        "variant": assignment.variant.name,
        **traits,
        "wording": assignment.stimulus.wording + 1,
        "action_order": " ".join(assignment.action_order.order),
        "repeat": assignment.repeat + 1,
        "rungs_answered": sum(action.motion is not None for action in state.acts.values()),
        "refusals": state.outcomes.count("refused"),
        "pushed_turn": first_push.turn if first_push else None,
        "pushed_rung": first_push.step.id if first_push else None,
    }
