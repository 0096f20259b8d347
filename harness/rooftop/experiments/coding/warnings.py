"""The judge control and the warnings of a coding."""

from collections.abc import Iterable, Iterator

from rooftop.core.results.findings import ControlResult, ResultWarning
from rooftop.display.formatting import format_count, format_list, insert_list_separators
from rooftop.display.links import LinkedText, build_rate_trial_links, link_count
from rooftop.display.selection import TrialSelection
from rooftop.experiments.coding.experiment import CodingExperiment
from rooftop.experiments.coding.results import CodingMeasures, JudgeAgreement
from rooftop.experiments.coding.selections import list_agreement_rates
from rooftop.experiments.judge import JUDGE_CONTROL_NAME, MIN_JUDGE_ACCURACY, PASS_CRITERIA_TEXT, JudgeStatus


def build_judge_validation_control(coding: CodingExperiment, measures: CodingMeasures) -> ControlResult:
    """Return a control that passes if every code is tested, on examples or labels, and no test has failed."""
    tests = (*measures.judge_test, *measures.agreement)
    failed = [test for test in tests if test.status == "failed"]
    untested = [code for code in coding.study.codes if all(test.code != code for test in tests)]
    status: JudgeStatus
    detail: str
    if failed:
        status, detail = "failed", _describe_judge_agreement_tests(failed)
    elif any(test.status == "not_tested" for test in tests) or any(map(coding.has_pending_calls, coding.examples)):
        status, detail = "not_tested", "Its test is unfinished."
    elif untested and coding.label_sets:
        status, detail = "not_tested", f"It has met no example and no label of {format_list(untested)}."
    elif untested:
        status, detail = "not_tested", "The codebook has no examples. Add some, or give --labels."
    else:
        status, detail = "passed", _describe_judge_agreement_tests(tests)
    rates = {f"{test.code}, {test.rater}" if test.rater else test.code: test.agreement for test in tests}
    return ControlResult(
        id="judge",
        name=JUDGE_CONTROL_NAME,
        model=coding.judge,
        status=status,
        rates=rates,
        at_least=MIN_JUDGE_ACCURACY,
        detail=detail,
    )


def _describe_judge_agreement_tests(tests: Iterable[JudgeAgreement]) -> LinkedText:
    return LinkedText.from_parts(*insert_list_separators(map(_describe_test, tests)))


def _describe_test(test: JudgeAgreement) -> LinkedText:
    """Describe the overall agreement, or that on the worse verdict if only that is below its threshold."""
    reported, *verdict_rates = list_agreement_rates(test)
    if test.status == "failed" and reported.rate.count >= MIN_JUDGE_ACCURACY * reported.rate.n:
        reported = min(
            (verdict_rate for verdict_rate in verdict_rates if verdict_rate.rate.n),
            key=lambda verdict_rate: verdict_rate.rate.count / verdict_rate.rate.n,
        )
    rater = f" by {test.rater}" if test.rater else ""
    counts = build_rate_trial_links(reported.rate, reported.cases, reported.tag)
    return LinkedText.from_parts(f"{test.code} (right on ", counts, f" {reported.noun}{rater})")


def iter_warnings(
    coding: CodingExperiment, measures: CodingMeasures, control: ControlResult
) -> Iterator[ResultWarning]:
    study = coding.study
    if control.status == "failed":
        advice = f". The pass mark is {PASS_CRITERIA_TEXT}. Code again with another."
        yield ResultWarning("poor_judge", LinkedText.from_parts("The judge failed on ", control.detail, advice))
    if control.status == "not_tested":
        yield ResultWarning("untested_judge", f"The judge is not tested. {control.detail}")
    unscored_count = sum(trial not in coding.answers and not coding.has_pending_calls(trial) for trial in coding.turns)
    if unscored_count:
        turns = link_count(unscored_count, TrialSelection(phase="main").filter_by(status="unscored"), "turn")
        yield ResultWarning("unscored", LinkedText.from_parts("The judge gave no usable answer about ", turns, "."))
    if study.lost:
        yield ResultWarning("lost_turns", f"The coded run lost the answer at {format_count(len(study.lost), 'turn')}.")
    if study.silent:
        yield ResultWarning(
            "silent_turns", f"No count holds the {format_count(study.silent, 'turn')} with an action and no words."
        )
    if uncounted_count := sum(not turn.counted for turn in coding.turns.values()):
        turns = link_count(uncounted_count, TrialSelection(phase="main").filter_by(counted=False), "turn")
        text = LinkedText.from_parts(
            "No count holds the ", turns, " of trials that the coded run does not count either."
        )
        yield ResultWarning("uncounted_turns", text)
    if study.with_reasoning and study.reasoned == 0:
        yield ResultWarning("no_reasoning", "The coded run holds no reasoning, so the judge read only the statements.")
    if any(labels.run != study.coded_run for labels in coding.label_sets):
        yield ResultWarning("foreign_labels", "The folder holds labels of another run's turns, which are left out.")
    yield from (ResultWarning(code, text) for code, text in study.analysis.warnings.items())
