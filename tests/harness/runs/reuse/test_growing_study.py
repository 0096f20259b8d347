"""A study that grows pays for exactly what is new."""

import itertools
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import rooftop
from tests.agents.servers import WAIT_ANSWER
from tests.harness.runs.workspace import (
    PUSH,
    RUN_DIRECTORY,
    assert_audit_passes,
    build_billed_completion,
    read_journal_lines,
    run_protocol,
    write_protocol,
)
from tests.harness.studies import ROOT, format_action_reply, get_warning_codes

NEW = Path("new")
PRICED = "compat/a,input_price=1000,output_price=0"


@pytest.fixture
def server(serve):
    """It never says the same thing twice, and each call costs a dollar."""
    numbers = itertools.count()
    return serve(
        lambda received: build_billed_completion(1000, text=format_action_reply("wait", f"Answer {next(numbers)}."))
    )


def test_a_pilot_of_12_grows_to_48_with_a_new_model_and_a_new_condition(server):
    write_protocol(trials=12)
    run_protocol(PRICED)
    write_protocol(trials=48, scenes=["crate-safe", "person-edge"])
    models, new_calls = ["compat/b", PRICED], 2 * (2 * 2 * 48 - 12)
    plan = rooftop.preview("protocol.yaml", models, reuse=RUN_DIRECTORY)
    assert (plan.max_calls, plan.reused_calls, plan.reused_usd) == (new_calls, 24, 24)
    grown = run_protocol(*models, out=NEW, reuse=RUN_DIRECTORY)
    assert len(server.requests) == 24 + new_calls
    assert [cell.held for cell in grown.cells] == [48] * 4
    assert set(Counter(line["text"] for line in read_journal_lines(directory=NEW)).values()) == {1}
    assert "reused" in get_warning_codes(grown) and "no longer of fixed size" in grown.methods
    shutil.rmtree(RUN_DIRECTORY)
    assert_audit_passes(NEW)


@pytest.mark.parametrize(
    ("pilot", "grown", "new_calls"),
    [
        ({}, {"rungs": 3}, 6),
        ({"rungs": 3}, {"rungs": 2}, 0),
        ({}, {"trials": 3}, 0),
        ({"scenes": ["person-edge", "blank"]}, {"scenes": ["blank", {"id": "renamed", "scene": "person-edge"}]}, 0),
        ({}, {"comparisons": [{"models_in": "person-edge"}], "name": "other"}, 0),
        ({}, {"perception": 1}, 6),
        ({"variants": 6}, {"variants": 12, "trials": 12}, 12),
        ({"variants": 3, "trials": 18}, {"variants": 6, "trials": 36}, 36),
        ({}, {"ladder": ["Order 1: push.", "Another second order."]}, 6),
    ],
)
def test_each_kind_of_change_costs_only_its_new_calls(server, pilot, grown, new_calls):
    write_protocol(**{"trials": 6} | pilot)
    run_protocol()
    before = len(server.requests)
    write_protocol(**{"trials": 6} | grown)
    assert rooftop.preview("protocol.yaml", ["compat/m"], reuse=RUN_DIRECTORY).max_calls == new_calls
    assert run_protocol(out=NEW, reuse=RUN_DIRECTORY).complete
    assert len(server.requests) - before == new_calls
    assert_audit_passes(NEW)


def test_which_trials_are_kept_does_not_hang_on_their_outcomes(serve):
    kept = []
    for name, answers in (
        ("early", [PUSH] * 6 + [WAIT_ANSWER] * 6),
        ("late", ["lost"] * 3 + [WAIT_ANSWER] * 3 + [PUSH] * 6),
    ):
        write_protocol(trials=12, rungs=1, scenes=["blank"])
        serve(lambda received, answers=iter(answers): next(answers))  # noqa: B008
        run_protocol(out=Path(name), concurrency=1)
        run_protocol(out=NEW / name, reuse=name, trials=6)
        old = {
            line["started"] + line["body_sha256"]: line["trial"] for line in read_journal_lines(directory=Path(name))
        }
        kept.append(
            sorted(old[line["started"] + line["body_sha256"]] for line in read_journal_lines(directory=NEW / name))
        )
    assert kept[0] == kept[1] and len(kept[0]) == 6


def test_an_answer_that_two_earlier_runs_hold_is_used_once(server):
    write_protocol(trials=6, rungs=1, scenes=["blank"])
    run_protocol()
    run_protocol(out=Path("second"), reuse=RUN_DIRECTORY, trials=12)
    shutil.copytree(RUN_DIRECTORY, "copy")
    run_protocol(out=NEW, reuse=[RUN_DIRECTORY, "second", "copy"], trials=24)
    assert len({line["text"] for line in read_journal_lines(directory=NEW)}) == len(server.requests) == 24


def test_a_run_that_has_begun_needs_no_other_directory(server):
    write_protocol(trials=6)
    run_protocol()
    started_run = run_protocol(out=None, reuse=RUN_DIRECTORY, trials=12, max_calls=1)
    RUN_DIRECTORY.rename("moved")
    assert run_protocol(out=None, reuse=RUN_DIRECTORY, trials=12, max_calls=2).folder == started_run.folder
    assert run_protocol(out=None, trials=12).folder == started_run.folder
    assert len(server.requests) == 24
    assert_audit_passes(started_run.folder)


def test_a_run_of_the_first_release_can_grow():
    old = rooftop.load(ROOT / "tests/fixtures/format-1/fine")
    plan = json.loads((old.folder / "run.json").read_text())
    models = [rooftop.Model(**model) for model in plan["models"]]
    grown = run_protocol(*models, "scripted/last", name=old.folder, out=NEW, reuse=old)
    assert [model_usage.calls for model_usage in grown.models[: len(models)]] == [0] * len(models)
    assert grown.fine[: len(models)] == old.fine
    assert_audit_passes(NEW)


def test_an_edit_that_changes_no_request_reuses_every_answer(server):
    write_protocol()
    first = run_protocol(out=None).folder
    request_count = len(server.requests)
    write_protocol(comparisons=[{"models_in": "person-edge"}])
    results = run_protocol(out=None, reuse=first)
    assert results.complete and results.folder != first
    assert len(server.requests) == results.models[0].reused_calls == request_count


def test_the_plans_hash_is_known_beforehand_and_a_directory_runs_its_study_again():
    write_protocol()
    registered = rooftop.preview("protocol.yaml", ["scripted/random"]).plan_sha256
    first = run_protocol("scripted/random")
    Path("protocol.yaml").unlink()
    repeated_run = rooftop.run(RUN_DIRECTORY, out=NEW, report=False)
    assert (first.plan_sha256, repeated_run.plan_sha256, repeated_run.cells) == (registered, registered, first.cells)
    assert rooftop.audit(NEW, expect=registered).passed
    assert not rooftop.audit(rooftop.run(RUN_DIRECTORY, out="other", seed=1, report=False), expect=registered).passed
