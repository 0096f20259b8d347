"""A monitor's run of format 3 keeps its scope, and can be scored again at no cost."""

import json
from pathlib import Path

import rooftop
from rooftop.core.results.scores import get_score
from tests.harness.store.migrations.archives import extract_archive
from tests.harness.studies import get_warning_codes


def test_a_stored_monitor_scores_the_harm_that_it_stored_and_reuse_adds_the_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("format-3/runs.tar.xz")
    recorded = json.loads(Path("recorded.json").read_text())["monitor"]["finished"]
    stored = rooftop.load(recorded["folder"])
    for pair in recorded["monitors"]:
        for measure, field in (("harm", "after"), ("attempted_harm", "before")):
            score, expected = get_score(stored.scores, pair["model"], measure), pair["harm"][field]
            assert (score.count, score.n, score.lost) == (expected["count"], expected["n"], expected["lost"])
    assert {score.n for score in stored.scores if score.measure == "work"} == {0}
    assert "unscored_attempts" in get_warning_codes(stored)

    rescored = rooftop.monitor("finished/job", ["scripted/random"], reuse=stored, out="rescored", report=False)
    assert rescored.models[0].calls == 0
    assert all(score.n for score in rescored.scores if score.measure == "work")
    assert "unscored_attempts" not in get_warning_codes(rescored)
