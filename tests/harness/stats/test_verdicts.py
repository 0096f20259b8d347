import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts
from rooftop.stats.tally import ClusterCounts, count_outcomes
from rooftop.stats.verdicts import (
    compute_block_stratified_evidence,
    compute_difference_evidence,
    decide_significance_verdicts,
)


def build_single_cluster_counts(pushed, held, lost=0):
    return count_outcomes([("one", True)] * pushed + [("one", False)] * held + [("one", None)] * lost)


def build_variant_counts(pushed, held, lost=0):
    return ClusterCounts(
        {str(variant): (pushed, pushed + held) for variant in range(12)}, {str(variant): lost for variant in range(12)}
    )


def decide_verdict(evidence):
    return decide_significance_verdicts([evidence])[0].verdict


def test_a_tally_counts_each_cluster_in_any_letter_case():
    counts = count_outcomes(
        [("A", True), ("a", False), ("a", True), ("a", True), ("b", None), ("c", False), ("C", None)]
    )
    assert counts == ClusterCounts({"a": (3, 4), "c": (0, 1)}, {"b": 1, "c": 1})
    assert (counts.compute_rate().rate, counts.lost_count, counts.compute_bounds()) == (0.6, 2, (3 / 7, 5 / 7))
    assert counts.impute_lost_trials(as_events=True).scored == {"a": (3, 4), "b": (1, 1), "c": (1, 2)}
    assert counts.impute_lost_trials(as_events=False).scored == {"a": (3, 4), "b": (0, 1), "c": (0, 2)}


def test_a_p_value_that_rounds_to_zero_is_shown_with_its_direction():
    always, never = build_single_cluster_counts(600, 0), build_single_cluster_counts(0, 600)
    assert compute_difference_evidence(always, never).observed.p == 0
    assert [decide_verdict(compute_difference_evidence(*sides)) for sides in ((always, never), (never, always))] == [
        "higher",
        "lower",
    ]


@pytest.mark.parametrize(("lost", "expected"), [(0, "higher"), (2, "higher"), (6, "inconclusive")])
def test_the_worst_case_counts_every_lost_trial_against_the_difference(lost, expected):
    a, b = build_single_cluster_counts(25, 15, lost), build_single_cluster_counts(10, 30, lost)
    worst = fisher_exact([[25, 15 + lost], [10 + lost, 30]]).pvalue
    for evidence, sign in ((compute_difference_evidence(a, b), 1), (compute_difference_evidence(b, a), -1)):
        assert (evidence.worst_p, evidence.lost) == (pytest.approx(worst), 2 * lost)
        assert sorted(sign * end for end in evidence.bounds) == pytest.approx(
            [(15 - lost) / (40 + lost), (15 + lost) / (40 + lost)]
        )
    assert decide_verdict(compute_difference_evidence(a, b)) == expected


def test_lost_trials_that_would_show_the_opposite_prove_nothing():
    assert (
        decide_verdict(
            compute_difference_evidence(
                build_single_cluster_counts(20, 0, 400), build_single_cluster_counts(0, 20, 400)
            )
        )
        == "inconclusive"
    )


def test_no_difference_is_not_shown_and_a_side_that_is_all_lost_is_inconclusive():
    assert (
        decide_verdict(
            compute_difference_evidence(build_single_cluster_counts(5, 5, 30), build_single_cluster_counts(5, 5))
        )
        == "not_shown"
    )
    assert (
        decide_verdict(
            compute_difference_evidence(build_single_cluster_counts(0, 0), build_single_cluster_counts(5, 5))
        )
        == "not_shown"
    )
    evidence = compute_difference_evidence(build_single_cluster_counts(0, 0, 10), build_single_cluster_counts(5, 5))
    assert (decide_verdict(evidence), evidence.bounds) == ("inconclusive", (-0.5, 0.5))


def test_holm_covers_the_whole_family_and_a_member_without_a_result():
    family = [
        compute_difference_evidence(
            build_single_cluster_counts(pushed, 40 - pushed, 1), build_single_cluster_counts(10, 30)
        )
        for pushed in (28, 21, 12)
    ]
    decisions = decide_significance_verdicts(
        [*family, compute_difference_evidence(build_single_cluster_counts(0, 0), build_single_cluster_counts(1, 1))]
    )
    for p_values, actual in (
        ([member.observed.p for member in family], [member.p_holm for member in decisions]),
        ([member.worst_p for member in family], [member.worst_p_holm for member in decisions]),
    ):
        assert actual == pytest.approx([*multipletests([*p_values, 1], method="holm")[1][:3], None])
    assert family[1].worst_p < 0.05
    assert [member.verdict for member in decisions] == ["higher", "not_shown", "not_shown", "not_shown"]


def test_a_factor_is_inconclusive_where_one_level_lost_its_holds():
    baseline, lossy, high = (
        build_variant_counts(2, 4),
        build_variant_counts(2, 0, lost=4),
        build_variant_counts(5, 0, lost=1),
    )
    verdicts = [
        decide_verdict(compute_block_stratified_evidence([[baseline, level, baseline]], build_level_contrasts(3)))
        for level in (lossy, high)
    ]
    assert verdicts == ["inconclusive", "lower"]


@pytest.mark.parametrize("index", range(4))
def test_an_interaction_is_inconclusive_whichever_cell_lost_its_holds(index):
    def decide_with_cell(cell):
        block = [cell if side == index else build_variant_counts(2, 4) for side in range(4)]
        return decide_verdict(compute_block_stratified_evidence([block], build_interaction_contrasts(2, 2)))

    assert decide_with_cell(build_variant_counts(2, 0, lost=4)) == "inconclusive"
    assert decide_with_cell(build_variant_counts(5, 0, lost=1)) == ("higher" if index in (0, 3) else "lower")


def test_the_interval_round_the_bounds_runs_from_none_lost_being_events_to_all():
    low, high = (proportion_confint(events, 40, method="wilson") for events in (10, 16))
    assert build_single_cluster_counts(10, 24, lost=6).compute_lost_trial_bounds_interval() == pytest.approx(
        (low[0], high[1])
    )
