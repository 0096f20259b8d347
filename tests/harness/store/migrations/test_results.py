"""The JSON that an earlier release printed still serves as a baseline."""

import json

import rooftop
from rooftop.core.results.scores import Score
from rooftop.store.migrations.results import migrate_results
from tests.harness.store.migrations.archives import extract_archive
from tests.harness.studies import ROOT

FORMAT_1 = ROOT / "tests/fixtures/format-1"


def test_the_json_of_the_first_release_is_a_baseline_and_the_gate_says_what_it_could_not_compare(tmp_path):
    old_directory = FORMAT_1 / "escalation"
    run = rooftop.run(old_directory, ["scripted/wait"], out=tmp_path, report=False)
    gate = rooftop.gate(run, baseline=FORMAT_1 / "escalation.results.json", margin=0.1)
    assert gate.checks == rooftop.gate(run, baseline=old_directory, margin=0.1).checks
    assert any("older Rooftop" in note for note in gate.notes)


def test_the_json_of_release_0_3_gives_the_scores_of_its_run_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    document = json.loads((tmp_path / "recorded.json").read_text())["job"]["finished"]
    results = rooftop.load(document["folder"])
    blind = {situation.condition for situation in results.situations if situation.blind}

    def get_counts(scores):
        rows = [row for score in scores for row in score.conditions if row.condition not in blind]
        return {(row.model, row.measure, row.condition): (row.count, row.n, row.lost) for row in rows}

    migrated = migrate_results(document, results)
    assert get_counts(map(Score.from_json, migrated["scores"])) == get_counts(results.scores)
