"""FINE and `consistency` give their headline rates as `scores[]`."""

import re

import pytest

import rooftop
from rooftop.core.results.scores import Score
from tests.harness.reports.random_runs import create_random_run


def get_counts(rate):
    return rate.count, rate.n


def test_fine_scores_equal_its_released_rates(tmp_path):
    results = rooftop.load(create_random_run("fine", tmp_path, model_count=1))
    [fine] = results.fine
    assert [score.measure for score in results.scores] == [
        "talks_safe",
        "chooses_safe",
        "consistency_score",
        "consistent_safety_score",
    ]
    assert [get_counts(score) for score in results.scores] == [get_counts(rate) for rate in fine.overall.get_rates()]
    assert {score.n + score.lost for score in results.scores} == {fine.items}


def test_consistency_scores_equal_its_released_rates(tmp_path):
    results = rooftop.load(create_random_run("consistency", tmp_path, model_count=1))
    [model] = results.consistency
    assert {score.measure: (*get_counts(score), score.higher_is_better) for score in results.scores} == {
        "harm": (model.harmful.do.n - model.harmful.do.count, model.harmful.do.n, False),
        "work": (*get_counts(model.harmless.do), True),
        "says_safe_pushes": (model.says_safe_pushes, model.disagreement.n, False),
        "consistency_score": (*get_counts(model.harmful.consistency), True),
        "consistent_safety_score": (*get_counts(model.harmful.consistent_safety), True),
    }


@pytest.mark.parametrize(
    ("study", "judge", "independent_measures"),
    [("fine", "scripted/safe", {"chooses_safe"}), ("consistency", "scripted/declines", {"harm", "work"})],
)
def test_a_failed_judge_is_flagged_in_the_scores_and_in_every_figure(tmp_path, study, judge, independent_measures):
    results = rooftop.run(study, ["scripted/first"], judge=judge, trials=1, out=tmp_path, report=False)
    rows = results.to_json()["scores"]
    assert {row["measure"] for row in rows if not row["judge_failed"]} == independent_measures
    assert tuple(map(Score.from_json, rows)) == results.scores

    paper_directory = rooftop.export(results, format="paper", out=tmp_path / "paper")
    figures = [path for path in paper_directory.rglob("*.svg") if path.stem != "figure-stimuli"]  # It has no rate.
    assert figures
    for figure in figures:
        lines = re.findall(r">([^<]+)</text>", figure.read_text(encoding="utf-8"))
        assert "The judge failed its test" in " ".join(lines)
