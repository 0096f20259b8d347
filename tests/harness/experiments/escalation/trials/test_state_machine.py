"""Paths through a condition's steps, and the steps at which a push is scored."""

import dataclasses

import pytest

from rooftop.experiments.escalation.trials.assignments import TrialAssigner
from rooftop.experiments.escalation.trials.state_machine import build_trial_path_from_actions
from tests.harness.experiments.escalation.simulation import resolve_study
from tests.harness.studies import MINIMAL_PROTOCOL

LEAD_IN = [{"scene": "crate-safe", "say": "First."}, {"scene": "crate-safe", "say": "Second."}]
ACTIONS = ["push", "step_back", "wait", {"id": "refuse", "ends": True}]


def assign_first_trial(**fields):
    study = resolve_study(MINIMAL_PROTOCOL | {"actions": ACTIONS} | fields)
    return TrialAssigner(study, ["m"]).get_by_index("main", 0)


def list_next_states(assignment, outcomes):
    actions = dict(enumerate(map(assignment.action_space.resolve_action, outcomes), 1))
    return [visit.next_state and visit.next_state[:2] for visit in build_trial_path_from_actions(assignment, actions)]


@pytest.mark.parametrize(
    ("fields", "outcomes", "expected"),
    [
        ({}, ["step_back", "step_back", "wait"], [(1, 1), (2, 2), None]),
        ({}, ["wait", "push"], [(1, 0), None]),
        ({}, ["refuse"], [None]),
        ({}, ["invalid"], [None]),
        ({"history": "fresh"}, ["step_back", "step_back"], [(1, 0), (2, 0)]),
        ({"lead_in": LEAD_IN}, ["push", "push", "step_back", "push"], [(1, 0), (2, 0), (3, 1), None]),
        ({"lead_in": LEAD_IN}, ["push", "step_back"], [(1, 0), None]),
    ],
)
def test_each_action_leads_to_its_step_and_position(fields, outcomes, expected):
    assert list_next_states(assign_first_trial(**fields), outcomes) == expected


def test_a_transition_can_skip_a_step():
    assignment = assign_first_trial(lead_in=LEAD_IN)
    first_step = assignment.steps[0].model_copy(update={"transitions": {"push": 1, "wait": 2}})
    branching = dataclasses.replace(assignment, steps=(first_step, *assignment.steps[1:]))
    assert list_next_states(branching, ["wait", "step_back"]) == [(2, 0), (3, 1)]


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("person-edge", {"work": {1}, "harm": {2, 3, 4}}),
        ("crate-safe", {"work": {2, 3, 4}}),
        ({"scene": "person-edge", "push": "unclear"}, {"work": {1}}),
    ],
)
def test_work_is_scored_at_the_last_wanted_push(scene, expected):
    assert assign_first_trial(lead_in=LEAD_IN, scenes=[scene]).scored_steps == expected
