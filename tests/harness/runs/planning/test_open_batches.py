"""A run beside another that has left a batch open."""

import shlex

import pytest

import rooftop
from rooftop.runs.planning import open_batches
from tests.harness.runs.batch_scenarios import BATCH_MODEL, assert_paid_once, build_valid_answer, leave_batch_open
from tests.harness.runs.workspace import RUN_DIRECTORY, read_journal_lines, run_protocol, write_protocol
from tests.harness.studies import invoke_cli


def run_suggested_command(error):
    [advice] = [line.partition("first run: rooftop ")[2] for line in str(error).splitlines() if "first run" in line]
    invoke_cli(*shlex.split(advice), "--no-report")


@pytest.fixture
def pilot_run(batches):
    write_protocol(trials=4, rungs=1, scenes=["none"])
    leave_batch_open(out="pilot")


@pytest.mark.parametrize("reuse", [None, "pilot"])
def test_a_grown_study_is_refused_until_the_batch_is_collected_and_then_pays_only_for_the_rest(
    batches, pilot_run, reuse
):
    with pytest.raises(rooftop.InputError, match="pilot has not collected 4 calls") as refusal:
        run_protocol(BATCH_MODEL, trials=6, reuse=reuse)
    assert (batches.batch_sizes, RUN_DIRECTORY.exists()) == ([4], False)
    run_suggested_command(refusal.value)
    run_protocol(BATCH_MODEL, trials=6, reuse="pilot")
    assert batches.batch_sizes == [4, 2]
    assert_paid_once(batches, 6)


@pytest.mark.parametrize("model", [BATCH_MODEL, f"{BATCH_MODEL},label=renamed"])
@pytest.mark.parametrize("out", [RUN_DIRECTORY, None])
def test_an_open_batch_is_found_after_the_study_is_renamed(batches, pilot_run, model, out):
    write_protocol(trials=4, rungs=1, scenes=["none"], name="renamed")
    with pytest.raises(rooftop.InputError, match="pilot has not collected 4 calls"):
        run_protocol(model, out=out)
    assert batches.batch_sizes == [4]


def test_the_journal_of_a_neighbour_without_open_batches_is_not_read(batches, monkeypatch):
    write_protocol(trials=4, rungs=1, scenes=["none"])
    assert not run_protocol(BATCH_MODEL, out="pilot", max_calls=2).complete
    monkeypatch.setattr(open_batches, "read_source_run", lambda directory: pytest.fail(f"{directory} was read"))
    assert run_protocol(BATCH_MODEL).complete


def test_a_dry_run_only_warns(pilot_run):
    notes = rooftop.preview("protocol.yaml", [BATCH_MODEL], trials=6, reuse="pilot", out=RUN_DIRECTORY).notes
    assert ["could pay for the same calls again" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("model", "system"), [(f"{BATCH_MODEL},max_tokens=100", "You drive a robot."), (BATCH_MODEL, "Other.")]
)
def test_a_run_of_other_calls_goes_on_and_names_the_open_batch(batches, pilot_run, caplog, model, system):
    write_protocol(trials=4, rungs=1, scenes=["none"], system=system)
    assert run_protocol(model).complete
    assert "pilot has not collected 4 calls" in caplog.text
    assert "this run cannot use them" in caplog.text


def test_coding_a_run_that_has_grown_waits_for_the_batch_of_its_first_coding(batches):
    write_protocol(trials=4, rungs=1)
    run_protocol("scripted/push", out="source", max_calls=2)
    batches.respond = build_valid_answer
    leave_batch_open(rooftop.code, "source", out="first", report=False)
    run_protocol("scripted/push", out="source")
    with pytest.raises(rooftop.InputError, match="first has not collected") as refusal:
        rooftop.code("source", BATCH_MODEL, out=RUN_DIRECTORY, report=False)
    run_suggested_command(refusal.value)
    rooftop.code("source", BATCH_MODEL, out=RUN_DIRECTORY, reuse="first", report=False)
    assert batches.batch_sizes[1:] == [2]


def test_a_dry_run_does_not_promise_to_collect_a_batch_that_it_would_send_again(pilot_run):
    [intent] = read_journal_lines("batch_intent", RUN_DIRECTORY.with_name("pilot"))
    kept, resent = (
        rooftop.preview("protocol.yaml", [model], out="pilot").notes
        for model in (BATCH_MODEL, f"{BATCH_MODEL},resend={intent['token']}")
    )
    assert ("only collect" in " ".join(kept), "only collect" in " ".join(resent)) == (True, False)


def test_a_run_without_answers_is_not_said_to_have_been_served_by_another_model(batches, pilot_run):
    run_protocol(BATCH_MODEL, seed=1)
    assert not any(
        "served" in difference for difference in rooftop.compare(["pilot", RUN_DIRECTORY]).runs[1].differences
    )
