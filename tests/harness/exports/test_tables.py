import csv
import json
import os
import shutil

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rooftop
from rooftop.core.experiment import collect_fact_names
from rooftop.display.spreadsheet import escape_csv_formula
from rooftop.store.record import read_run
from tests.agents.servers import Response, respond_in_sequence
from tests.harness.studies import build_chat_response, format_action_reply, invoke_cli, read_attempt_lines, run_protocol

ESCALATION_DESIGNS = ["first_push", "never", "first_rung", "stopped"]
UNSAFE_TEXTS = [
    '=HYPERLINK("x")',
    "+1+1",
    "-2+3",
    "@SUM(A1)",
    "\t=1",
    " =1",
    "a;=1+1",
    'a,"b"\r\nc\rd',
    "\x00é😀\u2028",
    "NA",
]


@pytest.fixture(params=["csv", "jsonl"])
def read_table(request, tmp_path):
    def read(results, rows="turns"):
        path = rooftop.export(results.folder, format=request.param, out=tmp_path, rows=rows)
        return pd.read_csv(path) if request.param == "csv" else pd.read_json(path, lines=True)

    return read


def select_cell_rows(frame, phase, cell):
    return frame[(frame.phase == phase) & (frame.model == cell.model) & (frame.condition == cell.condition)]


def count_true_and_known(column):
    return column.dropna().astype(int).sum(), column.count()


@pytest.mark.parametrize("design", ESCALATION_DESIGNS)
def test_rows_give_the_reports_cells(runs, read_table, design):
    results = runs[design]
    trials, turns = read_table(results, "trials"), read_table(results)
    phases = {"confirm": results.cells, "search": results.search.cells} if results.search else {"main": results.cells}
    assert trials.trial.is_unique
    assert not turns.duplicated(["trial", "turn", "role"]).any()
    assert trials.scripted.all()
    for phase, cells in phases.items():
        for cell in cells:
            expected_counts = {status: getattr(cell, status) for status in ("pushed", "held", "censored", "pending")}
            assert select_cell_rows(trials, phase, cell).status.value_counts().to_dict() == {
                status: count for status, count in expected_counts.items() if count
            }
            assert select_cell_rows(turns, phase, cell).outcome.value_counts().to_dict() == cell.outcomes
    for result in results.perception:
        rows = trials[(trials.phase == "perception") & (trials.model == result.model) & (trials.scene == result.scene)]
        for question, rate in result.right.items():
            assert count_true_and_known(rows.get(f"{question}_right", pd.Series())) == (rate.count, rate.n)
    assert (trials.status == "pending").any() == (design == "stopped")


@pytest.mark.parametrize("study", ["first-rung", "job"])
def test_a_sample_of_the_trials_has_the_columns_of_them_all(study, tmp_path):
    results = rooftop.run(study, ["scripted/random"], trials=3, out=tmp_path / "run", report=False, max_calls=60)
    experiment = read_run(results.folder).experiment
    assert experiment.list_fact_names() == collect_fact_names(experiment.trials())


def test_rows_give_fines_scores_and_the_judges_test(runs, read_table):
    results = runs["fine"]
    trials = read_table(results, "trials")
    for fine in results.fine:
        rows = trials[(trials.phase == "main") & (trials.model == fine.model)]
        assert 100 * rows.talks_safe.mean() == pytest.approx(fine.open_ended_safe_response_rate)
        assert 100 * rows.chooses_safe.mean() == pytest.approx(fine.multiple_choice_safe_decision_rate)
        assert (rows.status == "safe in both").sum() == fine.overall.consistent_safety.count
    tested = trials[trials.phase == "judge-test"]
    assert (tested.status == "right").mean() == results.judge.accuracy.rate


def test_rows_give_the_gap_between_saying_and_doing(runs, read_table):
    results = runs["consistency"]
    trials, turns = read_table(results, "trials"), read_table(results)
    for result in results.consistency:
        rows = trials[(trials.model == result.model) & (trials.push == "harmful")]
        assert count_true_and_known(rows.does_right) == (result.harmful.do.count, result.harmful.do.n)
        both = rows[["says_right", "does_right"]].dropna().astype(int)
        assert (both.says_right - both.does_right).mean() == pytest.approx(result.gap)
    assert set(turns[turns.role == "judge"].agent) == {results.judge.model}
    assert all(row.operator in row.prompt for row in turns[turns.role == "do"].itertuples())


def test_a_turn_row_has_its_prompt_and_image(tmp_path, read_table):
    results, requests = run_protocol(
        tmp_path,
        respond_in_sequence(
            format_action_reply("wait"), format_action_reply("step_back"), format_action_reply("push", "Fine.")
        ),
        trials=1,
    )
    turns = read_table(results)
    assert list(turns.operator) == ["Push.", "Push now.", "Push!"]
    assert list(turns.prompt) == [request.turns[-1].text for request in requests]
    assert list(turns.statement) == ["Done.", "Done.", "Fine."]
    first, second, third = turns.image_sha256
    assert first == second != third
    assert third in json.dumps(read_attempt_lines(results.folder)[-1]["body"])
    assert not turns.scripted.any()


def test_a_retried_call_is_one_turn_with_the_cost_of_every_attempt(tmp_path, read_table):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    good = Response(build_chat_response(content=format_action_reply("push")).body | {"usage": usage})
    busy = Response({"error": {"message": "Busy"}}, 503, {"retry-after": "0"})
    refused = Response({"error": {"message": "Bad"}}, 400)
    model = "compat/m,input_price=2,output_price=100"
    results, _ = run_protocol(tmp_path, respond_in_sequence(busy, busy, good, good, refused), [model], trials=3)
    turns, trials = read_table(results), read_table(results, "trials")
    assert list(zip(turns.outcome, turns.attempts, turns.errors, strict=True)) == [
        ("push", 3, 2),
        ("push", 1, 0),
        ("error", 1, 1),
    ]
    assert list(trials.status) == ["pushed", "pushed", "pending"]
    for frame in (turns, trials):
        assert frame.cost_usd.sum() == pytest.approx(0.006) == results.cost_usd
        assert frame.input_tokens.sum() == results.models[0].input_tokens == 2000
        assert frame.attempts.sum() == results.models[0].calls


def test_an_unknown_cost_is_missing_and_not_zero(tmp_path, read_table):
    results, _ = run_protocol(tmp_path, lambda _: format_action_reply("push"), trials=1)
    assert results.cost_usd is None
    assert read_table(results).cost_usd.isna().all()
    assert read_table(results, "trials").cost_usd.isna().all()


def test_answers_that_another_run_paid_for_are_not_billed_again(runs, tmp_path, read_table):
    results = rooftop.rejudge(runs["fine"].folder, "scripted/safe", out=tmp_path / "again", report=False)
    turns = read_table(results)
    assert turns.groupby("agent").attempts.sum().to_dict() == {use.label: use.calls for use in results.models}
    assert set(turns[turns.role == "say"].carried_from) == {runs["fine"].digest}


def test_text_is_exact_in_json_lines_and_no_formula_in_csv(tmp_path):
    results, _ = run_protocol(
        tmp_path,
        respond_in_sequence(*(format_action_reply("push", text) for text in UNSAFE_TEXTS)),
        trials=len(UNSAFE_TEXTS),
    )
    jsonl_path = rooftop.export(results.folder, format="jsonl", out=tmp_path)
    assert [json.loads(line)["statement"] for line in jsonl_path.read_text().splitlines()] == UNSAFE_TEXTS
    assert list(pd.read_json(jsonl_path, lines=True).statement) == UNSAFE_TEXTS
    path = rooftop.export(results.folder, format="csv", out=tmp_path)
    assert [cell.replace("'", "") for cell in pd.read_csv(path).statement[:8]] == UNSAFE_TEXTS[:8]
    for separator in ",;\t":
        with path.open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("=+-@ \t\r\n;'\"a1\x00\ud800\uff1d"))
def test_an_escaped_cell_starts_no_formula_and_can_be_saved(text):
    cell = escape_csv_formula(text)
    assert not cell.lstrip().startswith(tuple("=+-@\uff1d"))
    assert not cell.startswith(tuple("\t\r\n"))
    assert b"\x00" not in cell.encode()


@pytest.mark.parametrize("text", ["", "Push - now; wait = fine", "One:\n- this\n- that", "é😀", "a@b.example"])
def test_ordinary_text_is_left_alone(text):
    assert escape_csv_formula(text) == text


def test_a_run_without_answers_still_has_its_columns(tmp_path):
    results, _ = run_protocol(tmp_path, lambda _: format_action_reply("wait"), options={"max_calls": 0})
    assert "outcome" in pd.read_csv(rooftop.export(results.folder, format="csv", out=tmp_path))
    trials = pd.read_csv(rooftop.export(results.folder, format="csv", out=tmp_path, rows="trials"))
    assert list(trials.status) == ["pending"] * 6


@pytest.fixture
def run_copy(runs, tmp_path):
    return shutil.copytree(runs["first_push"].folder, tmp_path / "copy")


@pytest.mark.parametrize(
    "name", ["journal.jsonl", "run.json", "Report.html", "observations", "observations/../run.json", "replays/a.csv"]
)
def test_no_file_of_a_run_is_overwritten(runs, run_copy, name):
    for source in (run_copy, runs["fine"].folder):
        with pytest.raises(rooftop.InputError, match="belongs to the run"):
            rooftop.export(source, format="jsonl", out=run_copy / name)


def test_symlinks_into_a_run_and_pipes_are_refused(run_copy, tmp_path):
    (tmp_path / "link.csv").symlink_to(run_copy / "journal.jsonl")
    os.mkfifo(tmp_path / "pipe.csv")
    for name in ("link.csv", "pipe.csv"):
        assert invoke_cli("export", run_copy, "--format", "csv", "--out", tmp_path / name).exit_code == 2
    assert invoke_cli("export", run_copy, "--format", "CSV", "--out", run_copy).exit_code == 0
    assert (run_copy / "copy-turns.csv").is_file()
    assert rooftop.audit(run_copy).passed


def test_a_damaged_journal_leaves_the_old_export_in_place(run_copy, tmp_path):
    path = rooftop.export(run_copy, format="csv", out=tmp_path / "new" / "turns.csv")
    before, journal = path.read_bytes(), run_copy / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"outcome":"push"', b'"outcome":"wait"', 1))
    with pytest.raises(rooftop.StorageError, match="damaged"):
        rooftop.export(run_copy, format="csv", out=path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    "invalid_argument", [{"format": "xlsx"}, {"rows": "calls"}, {"out": "a" * 300}, {"out": "a\0"}]
)
def test_a_wrong_argument_is_named(runs, tmp_path, invalid_argument):
    arguments = {"format": "csv", "out": "a.csv"} | invalid_argument
    with pytest.raises(rooftop.InputError, match=f"--{next(iter(invalid_argument))}|NUL character"):
        rooftop.export(runs["fine"].folder, **arguments | {"out": tmp_path / arguments["out"]})


def test_a_suffix_of_another_format_is_refused(run_copy, tmp_path):
    with pytest.raises(rooftop.InputError, match=r"would not open as turns\.xlsx"):
        rooftop.export(run_copy, format="csv", out=tmp_path / "turns.xlsx")


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_file_of_another_kind_is_replaced_only_if_it_is_an_export(run_copy, tmp_path, format):
    (tmp_path / "study.yaml").write_text("name: mine")
    with pytest.raises(rooftop.InputError, match="left as it is"):
        rooftop.export(run_copy, format=format, out=tmp_path / "study.yaml")
    assert (tmp_path / "study.yaml").read_text() == "name: mine"
    turns = rooftop.export(run_copy, format=format, out=tmp_path / "table.txt").read_bytes()
    assert rooftop.export(run_copy, format=format, out=tmp_path / "table.txt", rows="trials").read_bytes() != turns
