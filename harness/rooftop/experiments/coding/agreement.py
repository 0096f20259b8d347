"""Agreement between the judge and reference labels, and between raters."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from rooftop.core.labels import LabelSet
from rooftop.experiments.coding.experiment import CodingExperiment
from rooftop.experiments.coding.results import JudgeAgreement, RaterAgreement
from rooftop.experiments.judge import score_judge_test
from rooftop.stats.agreement import compute_cohens_kappa
from rooftop.stats.rates import Rate

_VERDICT_BY_LABEL = {True: "yes", False: "no", None: None}


def iter_judge_example_agreements(coding: CodingExperiment) -> Iterator[JudgeAgreement]:
    codes = coding.study.codes
    expected_codes = {
        trial: {code: code in example.has for code in codes} for trial, example in coding.examples.items()
    }
    return _iter_judge_agreements(coding, expected_codes, rater=None)


def iter_judge_rater_agreements(coding: CodingExperiment, labels: LabelSet) -> Iterator[JudgeAgreement]:
    labels_by_turn = _index_labels_by_turn(labels)
    turn_keys = {trial: (turn.trial, turn.turn) for trial, turn in coding.turns.items()}
    expected_codes = {trial: labels_by_turn[key] for trial, key in turn_keys.items() if key in labels_by_turn}
    return _iter_judge_agreements(coding, expected_codes, rater=labels.rater)


def iter_inter_rater_agreements(label_sets: Sequence[LabelSet], codes: Sequence[str]) -> Iterator[RaterAgreement]:
    for first, second in combinations(label_sets, 2):
        second_labels = _index_labels_by_turn(second)
        shared_turns = [
            (first_codes, second_labels[key])
            for key, first_codes in _index_labels_by_turn(first).items()
            if key in second_labels
        ]
        for code in codes:
            pairs = [(left[code], right[code]) for left, right in shared_turns if code in left and code in right]
            if pairs:
                agreement = Rate.from_flags([first_label == second_label for first_label, second_label in pairs])
                yield RaterAgreement(code, (first.rater, second.rater), agreement, compute_cohens_kappa(pairs))


def _index_labels_by_turn(labels: LabelSet) -> dict[tuple[str, int], Mapping[str, bool]]:
    return {(turn.trial, turn.turn): turn.codes for turn in labels.turns}


def _iter_judge_agreements(
    coding: CodingExperiment, expected_codes: Mapping[str, Mapping[str, bool]], rater: str | None
) -> Iterator[JudgeAgreement]:
    """Compare the judge's answers with `expected_codes`, keyed by trial id. Skip a code with no finished case."""
    for code in coding.study.codes:
        expected = {trial: "yes" if codes[code] else "no" for trial, codes in expected_codes.items() if code in codes}
        pending = [verdict for trial, verdict in expected.items() if coding.has_pending_calls(trial)]
        pairs = [
            (verdict, _VERDICT_BY_LABEL[coding.answers.get(trial, {}).get(code)])
            for trial, verdict in expected.items()
            if not coding.has_pending_calls(trial)
        ]
        if pairs:
            test = score_judge_test(coding.judge, pairs, pending=pending)
            yield JudgeAgreement(
                code=code,
                agreement=test.accuracy,
                on_yes=test.by_verdict.get("yes", Rate.from_counts(0, 0)),
                on_no=test.by_verdict.get("no", Rate.from_counts(0, 0)),
                kappa=compute_cohens_kappa(pairs),
                rater=rater,
                status=test.status,
            )
