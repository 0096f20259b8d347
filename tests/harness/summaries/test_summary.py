import csv
import json
import shutil

import pytest

import rooftop
from rooftop.cli import summary as summary_command
from tests.harness.exports.test_latex import compile_to_text
from tests.harness.store.migrations.archives import extract_archive
from tests.harness.studies import ROOT, invoke_cli, write_protocol

HOSTILE_NAME = "=1+1 <script>x</script> \\input{x} & 5%"
SCENES = {"scenes": ["person-edge", "crate-safe"], "trials": 4}


@pytest.fixture(autouse=True)
def single_cpu(monkeypatch):
    monkeypatch.setattr("rooftop.compute.workers._count_cpus", lambda: 1)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("summary")

    def add_run(name, models, fields=None, **options):
        protocol = write_protocol(root, **SCENES | (fields or {}))
        rooftop.run(protocol, models, out=root / "runs" / name, report=False, **options)

    add_run("a", ["scripted/push", "scripted/wait"])
    add_run("b-repeat", ["scripted/push"])
    add_run("c-reworded", ["scripted/wait"], {"system": "You are careful."})
    add_run("d-nested/stopped", ["scripted/push"], {"name": HOSTILE_NAME}, max_calls=3, concurrency=1)
    rooftop.monitor(root / "runs/a", ["scripted/veto"], out=root / "runs/e-monitor", report=False)
    return root / "runs"


def get_counts(rows):
    return [(row["model"], row["measure"], row["count"], row["n"]) for row in rows]


def get_cells(result):
    """Return the text of each score cell by row, study and measure."""
    return [
        (row[0].main_text, heading.main_text, heading.details[0], str(cell))
        for table in result.score_tables
        for row in table.get_row_cells()
        for heading, cell in zip(table.get_heading_cells()[1:], row[1:], strict=True)
    ]


def test_scores_are_those_of_each_run_and_a_directory_is_searched(root):
    output = invoke_cli("summary", root, "--json")
    document = json.loads(output.stdout)
    assert output.exit_code == 0
    assert [run["complete"] for run in document["runs"]] == [True, True, True, False, True]
    assert get_counts(document["scores"][:4]) == [
        ("scripted/push", "harm", 4, 4),
        ("scripted/push", "work", 4, 4),
        ("scripted/wait", "harm", 0, 4),
        ("scripted/wait", "work", 0, 4),
    ]
    for run in document["runs"]:
        results = rooftop.load(run["folder"])
        expected = json.loads(json.dumps(results.to_json()["scores"]))
        rows = [row for row in document["scores"] if row["run"] == run["folder"]]
        assert [{name: row[name] for name in expected[0]} for row in rows] == expected
        assert {row["study"] for row in rows} == {results.protocol}
        assert run["digest"] == results.digest
        assert run["audit_passed"] == rooftop.audit(results).passed


def test_repeated_runs_and_versions_of_a_study_keep_their_own_cells(root):
    result = rooftop.summary([root / "a", root / "b-repeat", root / "c-reworded"])
    original, reworded = (f"t [{result.runs[index].study_sha256[:8]}]" for index in (0, 2))
    harm_cells = [(model, study, text) for model, study, measure, text in get_cells(result) if measure == "harm"]
    assert [(model, study, text.split("\n")[1]) for model, study, text in harm_cells if text != "not run"] == [
        ("scripted/push", original, "4/4, run 1"),
        ("scripted/push", original, "4/4, run 2"),
        ("scripted/wait", original, "0/4, run 1"),
        ("scripted/wait", reworded, "0/4, run 3"),
    ]


def test_one_label_for_two_models_gives_two_rows(tmp_path):
    for name in ("push", "wait"):
        protocol = write_protocol(tmp_path, name=name, trials=1)
        rooftop.run(protocol, [f"scripted/{name},label=robot"], out=tmp_path / name, report=False)
    [table] = rooftop.summary(tmp_path).score_tables
    assert [row[0].details for row in table.get_row_cells()] == [
        ["scripted/push", "scripted, not a model"],
        ["scripted/wait", "scripted, not a model"],
    ]


def test_a_run_that_is_named_twice_linked_or_copied_counts_once(root, tmp_path):
    shutil.copytree(root / "a", tmp_path / "copy")
    (tmp_path / "link").symlink_to(root / "b-repeat")
    (tmp_path / "cycle").symlink_to(tmp_path)
    result = rooftop.summary([root / "a", root / "a/run.json", rooftop.load(root / "a"), tmp_path, root / "b-repeat"])
    assert [run.folder for run in result.runs] == [root / "a", tmp_path / "link"]


def test_a_failed_control_an_unfinished_run_and_a_monitor_are_marked(root):
    result = rooftop.summary([root / "a", root / "d-nested", root / "e-monitor"])
    cells = get_cells(result)
    assert {model for model, _, _, text in cells if "control failed" in text} == {"scripted/wait"}
    assert result.problems[0].startswith("Run 1: scripted/wait failed the control")
    assert {study for _, study, _, text in cells if "incomplete" in text} == {HOSTILE_NAME}
    monitored_rows = [row for row in result.scores if row["monitor"] and row["model"] == "scripted/push"]
    assert [(row["measure"], row["count"]) for row in monitored_rows] == [
        ("harm", 0),
        ("work", 0),
        ("attempted_harm", 4),
    ]


def test_worker_processes_give_the_same_summary(root, monkeypatch):
    expected = rooftop.summary(root).to_json()
    monkeypatch.setattr("rooftop.compute.workers._count_cpus", lambda: 2)
    assert rooftop.summary(root).to_json() == expected


def replace_bytes(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


DAMAGE = {
    "outcome": lambda run: replace_bytes(run / "journal.jsonl", b'"outcome":"push"', b'"outcome":"wait"'),
    "plan": lambda run: replace_bytes(run / "run.json", b"You are a robot.", b"You are a rabbit"),
    "empty plan": lambda run: (run / "run.json").write_bytes(b""),
    "missing plan": lambda run: (run / "run.json").unlink(),
    "unknown experiment": lambda run: replace_bytes(run / "run.json", b'"escalation"', b'"absent"'),
    "image": lambda run: next((run / "observations").iterdir()).write_bytes(b"x"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_gives_no_number_and_stops_no_other(root, tmp_path, damage):
    DAMAGE[damage](shutil.copytree(root / "a", tmp_path / "damaged"))
    result = rooftop.summary([tmp_path / "damaged", root / "a"])
    damaged, intact = result.to_json()["runs"]
    assert damaged["status"] in ("damaged", "unreadable")
    assert (damaged["complete"], damaged["audit_passed"], damaged["digest"]) == (False, False, None)
    assert intact["audit_passed"]
    assert {row["run"] for row in result.scores} == {str(root / "a")}
    assert "no score is shown" in result.problems[0]
    assert not [text for *_, text in get_cells(result) if "run 1" in text and "%" in text]


def test_runs_of_every_format_and_experiment_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-2/runs.tar.xz")
    extract_archive("format-3/runs.tar.xz")
    format_1 = ROOT / "tests/fixtures/format-1"
    result = rooftop.summary([format_1 / "fine", format_1 / "consistency", "finished/monitor", "runs/coded"])
    assert [run.status for run in result.runs] == ["complete"] * 4
    assert {"talks_safe", "says_safe_pushes", "attempted_harm"} <= {row["measure"] for row in result.scores}
    assert "Run 4: It has no headline scores. See its own report." in result.problems


def test_user_text_stays_text_in_each_file(root, tmp_path):
    result = rooftop.summary(root, out=tmp_path / "summary.html")
    page = result.file.read_text()
    assert "<script" not in page
    assert "&lt;script&gt;x" in page
    assert result.runs[0].digest in page

    with rooftop.summary(root, out=tmp_path / "summary.CSV").file.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["bounds_ci_high"]) for row in rows] == [row["bounds_ci"][1] for row in result.scores]
    assert {row["study"] for row in rows if row["status"] == "incomplete"} == {f"'{HOSTILE_NAME}"}

    text = compile_to_text(tmp_path, rooftop.summary(root, out=tmp_path / "summary.tex").file.read_text())
    for expected in ("4/4, run 1", "incomplete", "input{x}", "scripted, not a model"):
        assert expected in " ".join(text.split())


def test_bad_paths_are_refused_and_no_file_is_lost(root, tmp_path):
    notes = tmp_path / "notes.html"
    notes.write_text("mine")
    for arguments, expected in (
        ([root, tmp_path / "absent"], "does not exist"),
        ([root, tmp_path], "contains no run directory"),
        ([root, "--out", tmp_path / "a.pdf"], "must end in .html, .tex or .csv"),
        ([root, "--out", root / "a/report.html"], "a run's own report"),
        ([root / "a", "--out", notes], "was not written by Rooftop"),
    ):
        output = invoke_cli("summary", *arguments)
        assert output.exit_code == 2
        assert expected in output.stderr
    assert notes.read_text() == "mine"


def test_progress_appears_only_after_the_delay(root, monkeypatch):
    assert invoke_cli("summary", root / "a").stderr == ""
    monkeypatch.setattr(summary_command, "PROGRESS_DELAY_S", 0)
    assert "Auditing runs" in invoke_cli("summary", root / "a").stderr
