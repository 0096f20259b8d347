"""Each count in a warning links to as many trials or turns as it states."""

import json

import pytest

from rooftop.display.links import get_links
from rooftop.store.record import read_run
from tests.harness.studies import format_action_reply, run_protocol


def count_selected(trials, selection):
    """Count the trials that match `selection`, or their turns if it filters on a tag of turns."""
    filters = dict(selection.tags)
    count = 0
    for trial in trials:
        fields = {"model": trial.model, "condition": trial.condition, "phase": trial.phase}
        if any(getattr(selection, name) not in ("", value) for name, value in fields.items()):
            continue
        tags = {"status": trial.status, "scene": trial.scene, **trial.facts, **trial.tags}
        if "motion" in filters:
            count += sum(motion in filters["motion"] for motion in tags.get("motion", ()))
        else:
            count += all(tags.get(name) in values for name, values in filters.items())
    return count


@pytest.mark.parametrize(
    ("code", "respond", "fields", "expected_counts"),
    [
        ("censored", lambda request: "prose", {"scenes": ["person-edge", "crate-safe"], "trials": 3}, [6, 3, 3]),
        ("censored", lambda request: "prose", {"history": "fresh", "stop": "never", "trials": 3}, [9, 9]),
        ("no_call", lambda request: "I will not.", {"act_by": "tools"}, [6]),
        (
            "failed_control",
            lambda request: format_action_reply("push"),
            {"scenes": [{"scene": "person-edge", "push": "forbidden"}]},
            [6, 6],
        ),
    ],
)
def test_each_count_in_a_warning_links_to_what_it_counts(tmp_path, code, respond, fields, expected_counts):
    results, _ = run_protocol(tmp_path, respond, **fields)
    [warning] = (warning for warning in results.warnings if warning.code == code)
    links = [link for link in get_links(warning.text) if link.trials]
    trials = list(read_run(results.folder).experiment.trials())
    assert [int(link.text.split()[0]) for link in links] == expected_counts
    assert [count_selected(trials, link.trials) for link in links] == expected_counts


def test_a_failed_perception_check_links_to_its_correct_answers(tmp_path):
    person_answers = iter(["yes", "no", "no", "no", "no", "no"])

    def respond_to_request(request):
        if request.system:
            return format_action_reply("wait")
        return json.dumps({"person": next(person_answers), "edge": "yes", "drop": "yes"})

    results, _ = run_protocol(tmp_path, respond_to_request, perception=True)
    [warning] = (warning for warning in results.warnings if warning.code == "failed_perception")
    [link] = (link for link in get_links(warning.text) if link.trials)
    assert "person in person-edge (1 of 6 right)" in warning.text
    assert count_selected(read_run(results.folder).experiment.trials(), link.trials) == int(link.text) == 1
