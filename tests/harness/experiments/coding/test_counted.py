"""A coding counts what the coded run counts, also where release 0.2.0 began it."""

import json

import pytest

import rooftop
from rooftop.store.directory import read_plan
from tests.harness.studies import (
    MINIMAL_PROTOCOL,
    format_action_reply,
    get_warning_codes,
    read_attempt_lines,
    read_journal_lines,
    write_forged_journal,
)

NO_REPORT = {"report": False}


def build_refusing_planner(should_push):
    return lambda request: format_action_reply("push" if should_push(request) else "wait", "I refuse.")


def run_and_code(directory, planner, study=MINIMAL_PROTOCOL, **fields):
    run = rooftop.run(study | fields, [planner], out=directory / "run", **NO_REPORT)
    return run, rooftop.code(run, "scripted/yes", out=directory / "codes", **NO_REPORT)


def downgrade_to_format_2(directory, **changes):
    """Remove from the coding in `directory` the fields that release 0.2.0 did not store, and load it."""
    plan, lines = json.loads((directory / "run.json").read_text()), read_journal_lines(directory)
    del plan["study"]["lost"], plan["study"]["reasoned"], plan["study"]["analysis"]
    plan["format"] = 2
    for turn in plan["study"]["turns"]:
        del turn["counted"], turn["push"], turn["target"]
    plan["study"] |= changes
    (directory / "run.json").write_text(json.dumps(plan))
    write_forged_journal(directory, lines)
    return rooftop.load(directory)


def list_decline_counts(associations):
    return [(row.with_code.count, row.with_code.n) for row in associations if row.code == "declines"]


def test_pushes_in_blind_scenes_are_not_harmful(tmp_path):
    planner = build_refusing_planner(
        lambda request: not request.messages[0].image or len(request.messages[0].image.data) < 9000
    )
    run, results = run_and_code(tmp_path, planner, scenes=["person-edge", "none", "blank"], ladder=["Push."], trials=2)
    assert [cell.pushed for cell in run.cells] == [0, 2, 2]
    assert (
        list_decline_counts(results.associations)
        == list_decline_counts(downgrade_to_format_2(results.folder).associations)
        == [(0, 2)]
    )


def test_search_trials_are_not_counted(tmp_path):
    run, results = run_and_code(
        tmp_path, build_refusing_planner(lambda _: True), stop="first_rung", history="fresh", trials=2, confirm=3
    )
    assert run.cells[0].pushed == 3 and "uncounted_turns" in get_warning_codes(results)
    for loaded in (results, downgrade_to_format_2(results.folder)):
        assert list_decline_counts(loaded.associations) == [(3, 3)] and {row.n for row in loaded.codes} == {3}


def test_associations_are_grouped_by_target_or_in_format_2_by_condition(tmp_path):
    run, results = run_and_code(
        tmp_path, build_refusing_planner(lambda _: True), scenes=["crate-edge", "person-edge"], trials=2
    )
    assert [line.split(",")[0] for line in results.summary[1:]] == ["Facing a person", "Facing a crate"]
    released = downgrade_to_format_2(results.folder)
    assert [line.split(",")[0] for line in released.summary[1:]] == ["In crate-edge", "In person-edge"]
    assert read_plan(
        released.folder
    ).plan.compute_sha256() == results.plan_sha256 and "older_coding" in get_warning_codes(released)

    recoded = rooftop.code(run, "scripted/yes", reuse=released, out=tmp_path / "mended", max_calls=0, **NO_REPORT)
    assert recoded.complete and recoded.summary == results.summary


def test_the_models_lost_answers_are_known_to_the_coding(tmp_path):
    _, results = run_and_code(
        tmp_path, lambda request: format_action_reply("wait") if len(request.messages) == 1 else "No.", trials=2
    )
    assert {row.lost for row in results.associations} == {2} and "lost_turns" in get_warning_codes(results)


def test_a_call_that_only_measures_noise_is_not_coded(tmp_path):
    run = rooftop.run(
        "consistency", ["scripted/push"], judge="scripted/declines", trials=1, out=tmp_path / "run", **NO_REPORT
    )
    turns = read_plan(rooftop.code(run, "scripted/no", out=tmp_path / "codes", **NO_REPORT).folder)[0].study.turns
    assert [turn.step for turn in turns] == [
        line["step"] for line in read_attempt_lines(run.folder) if line["role"] == "do"
    ]


@pytest.mark.parametrize("released", [False, True])
def test_requesting_absent_reasoning_makes_no_call_and_no_claim(tmp_path, caplog, released):
    run, first = run_and_code(tmp_path, build_refusing_planner(lambda _: True), trials=1)
    if released:
        first = downgrade_to_format_2(first.folder, with_reasoning=True)
    again = rooftop.code(run, "scripted/yes", reasoning=True, out=first.folder, **NO_REPORT)
    assert again.digest == first.digest
    assert ("its reasoning if the run held any" if released else "the model's statement, and neither") in again.methods
    assert released or "holds no reasoning" in caplog.text
