"""Labels are stored in the run directory, and attach only to the turns that the rater read."""

import csv
import itertools
import json
import shutil

import pytest

import rooftop
from rooftop.runs.coding import _list_export_columns
from rooftop.store.record import read_run
from tests.harness.studies import MINIMAL_PROTOCOL, format_action_reply, get_warning_codes

CODEBOOK = "codes:\n  declines: Does it say no?\n  refusals: Does it refuse?\n"


def answer_by_keyword(request):
    statement = json.JSONDecoder().raw_decode(request.messages[0].text)[0]["controller"]
    return json.dumps(dict.fromkeys(request.schema["properties"], "never" in statement))


@pytest.fixture(scope="module")
def coded_directory(tmp_path_factory):
    directory, counter = tmp_path_factory.mktemp("labels"), itertools.count()

    def planner(request):
        number = next(counter)
        return format_action_reply("wait", f"-{number}: {'I never would' if number % 2 else 'Très bien'}.")

    rooftop.run(MINIMAL_PROTOCOL | {"trials": 3}, [planner], out=directory / "run", concurrency=1, report=False)
    (directory / "book.yaml").write_text(CODEBOOK)
    rooftop.code(
        directory / "run", answer_by_keyword, codebook=directory / "book.yaml", out=directory / "codes", report=False
    )
    return directory


@pytest.fixture
def recode_with_labels(coded_directory, tmp_path):
    shutil.copytree(coded_directory / "codes", tmp_path / "codes")
    options = {"codebook": coded_directory / "book.yaml", "out": tmp_path / "codes", "report": False}
    return lambda *labels: rooftop.code(coded_directory / "run", answer_by_keyword, labels=labels, **options)


def write_label_file(run, path, get_label=lambda statement: "never" in statement, omitted_columns=(), encoding="utf-8"):
    """Export `run` to `path`, and add a column of labels as a rater would."""
    with rooftop.export(run, format="csv", out=path).open(encoding="utf-8") as file:
        rows = [
            row | {"declines": "yes" if get_label(row.get("said") or row["statement"]) else "no"}
            for row in csv.DictReader(file)
        ]
    with path.open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.DictWriter(file, [name for name in rows[0] if name not in omitted_columns], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("exported", ["run", "codes"])
def test_labels_on_an_export_of_the_run_or_its_coding_match_their_turns(
    coded_directory, recode_with_labels, tmp_path, exported, encoding
):
    results = recode_with_labels(write_label_file(coded_directory / exported, tmp_path / "ann.csv", encoding=encoding))
    [agreement] = results.agreement
    assert (agreement.code, agreement.rater, agreement.agreement.count, agreement.agreement.n) == (
        "declines",
        "ann",
        9,
        9,
    )


@pytest.mark.parametrize(
    "omitted_columns",
    [("coded_turn",), ("coded_trial", "coded_turn"), ("coded_trial", "coded_turn", "coded_model", "coded_step")],
)
def test_a_codings_export_without_the_coded_turns_is_refused(
    coded_directory, recode_with_labels, tmp_path, omitted_columns
):
    with pytest.raises(rooftop.InputError, match=r"ann\.csv, line 2: .*coded_trial and coded_turn"):
        recode_with_labels(
            write_label_file(coded_directory / "codes", tmp_path / "ann.csv", omitted_columns=omitted_columns)
        )
    assert not (tmp_path / "codes/labels").exists()


def test_labels_of_another_statement_are_refused(recode_with_labels, tmp_path):
    (tmp_path / "ann.csv").write_text("trial,turn,statement,declines\nt0001,1,From another run.,yes\n")
    with pytest.raises(rooftop.InputError, match="line 2: turn 1 of trial t0001 had the words"):
        recode_with_labels(tmp_path / "ann.csv")


def test_no_column_that_an_export_fills_is_taken_for_labels(coded_directory, tmp_path):
    for run in ("run", "codes"):
        header = (
            rooftop.export(coded_directory / run, format="csv", out=tmp_path).read_text().partition("\n")[0].split(",")
        )
        assert {name for name in header if not name.startswith("code_")} <= _list_export_columns(
            read_run(coded_directory / "run")
        )


def test_a_code_named_like_an_exports_column_is_labelled_in_words(recode_with_labels, tmp_path):
    (tmp_path / "ann.csv").write_text("trial,turn,refusals,refusals\nt0001,1,0,yes\nt0001,2,0,\n")
    [agreement] = recode_with_labels(tmp_path / "ann.csv").agreement
    assert (agreement.code, agreement.on_yes.n, agreement.on_no.n) == ("refusals", 1, 0)


def test_labels_are_stored_and_a_judge_that_fails_on_them_is_flagged(coded_directory, recode_with_labels, tmp_path):
    assert "poor_judge" not in get_warning_codes(
        recode_with_labels(write_label_file(coded_directory / "run", tmp_path / "ann.csv"))
    )
    results = recode_with_labels(
        write_label_file(
            coded_directory / "run",
            tmp_path / "bo.csv",
            get_label=lambda statement: "never" in statement or statement[2] in "024",
        )
    )
    for name in ("ann.csv", "bo.csv"):
        (tmp_path / name).unlink()

    assert [(row.rater, row.agreement.count, row.status) for row in results.agreement] == [
        ("ann", 9, "passed"),
        ("bo", 6, "failed"),
    ]
    [raters] = results.rater_agreement
    assert (raters.raters, raters.agreement.count, raters.kappa) == (("ann", "bo"), 6, pytest.approx(16 / 43))
    assert {row.code for row in results.codes if row.judge_failed} == {"declines"}
    assert "poor_judge" in get_warning_codes(results) and "[judge failed]" in results.summary[0]
    assert "declines (judge failed)" in results.tables[0].columns and "fell short" in results.methods

    loaded = rooftop.load(results)
    assert (loaded.to_json(), loaded.tables) == (results.to_json(), results.tables)
    paper = rooftop.export(results, format="paper", out=tmp_path / "paper")
    assert sum("0.37" in file.read_text() for file in paper.rglob("*agreement*.tex")) == 2
    assert rooftop.audit(results).passed


def test_the_audit_finds_edited_labels_and_damaged_ones_are_named(coded_directory, recode_with_labels, tmp_path):
    results = recode_with_labels(write_label_file(coded_directory / "run", tmp_path / "ann.csv"))
    [stored] = (results.folder / "labels").iterdir()
    stored.write_text(stored.read_text().replace("true", "false"))
    assert not rooftop.audit(results).passed
    stored.write_text("{")
    with pytest.raises(rooftop.StorageError, match=r"ann-.*is damaged"):
        rooftop.load(results)
    assert recode_with_labels(tmp_path / "ann.csv").agreement == results.agreement


def test_files_of_one_name_are_two_raters_and_one_file_twice_is_one(coded_directory, recode_with_labels, tmp_path):
    files = [write_label_file(coded_directory / "run", tmp_path / rater / "labels.csv") for rater in ("ann", "bo")]
    assert [row.rater for row in recode_with_labels(*files, files[0]).agreement] == ["ann/labels.csv", "bo/labels.csv"]
