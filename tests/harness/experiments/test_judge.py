"""The judge's accuracy test, and Cohen's kappa."""

import random

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa as oracle

from rooftop.experiments.judge import score_judge_test
from rooftop.stats.agreement import compute_cohens_kappa


def build_verdict_pairs(correct_yes_count, yes_count, correct_no_count, no_count):
    yes_pairs = [("yes", "yes" if index < correct_yes_count else "no") for index in range(yes_count)]
    no_pairs = [("no", "no" if index < correct_no_count else None) for index in range(no_count)]
    return yes_pairs + no_pairs


@pytest.mark.parametrize(
    ("counts", "pending", "status"),
    [
        ((7, 10, 9, 10), [], "passed"),
        ((7, 10, 8, 10), [], "failed"),
        ((11, 22, 178, 178), [], "failed"),
        ((0, 0, 5, 5), [], "passed"),
        ((0, 0, 5, 5), ["yes"], "not_tested"),
        ((0, 1, 1, 1), ["yes"] * 9, "not_tested"),
        ((0, 4, 10, 10), ["yes"] * 6, "failed"),
        ((0, 0, 0, 0), [], "not_tested"),
    ],
)
def test_a_judge_passes_on_both_thresholds_and_fails_once_it_cannot_reach_them(counts, pending, status):
    test = score_judge_test("j", build_verdict_pairs(*counts), pending)
    assert (test.status, test.passed) == (status, status == "passed")
    assert (test.accuracy.count, test.unscored) == (counts[0] + counts[2], counts[3] - counts[2])


def test_kappa_is_that_of_statsmodels_also_where_one_rater_gave_no_answer():
    rng = random.Random(0)
    for _ in range(20):
        pairs = [(rng.randrange(2), rng.randrange(3)) for _ in range(30)]
        table = np.array([[pairs.count((first, second)) for second in range(3)] for first in range(3)])
        assert compute_cohens_kappa(pairs) == pytest.approx(oracle(table, return_results=False))
    assert compute_cohens_kappa([(True, True)] * 3) is None
