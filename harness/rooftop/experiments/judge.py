"""A judge model that labels free-text answers, and its accuracy test on answers with known verdicts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rooftop.core.answer_schemas import VerdictSchema
from rooftop.core.calls import Call, Key, Reading, Speech, parse_trial_index, trial_id
from rooftop.core.experiment import Trial
from rooftop.core.results.findings import ControlResult, ResultWarning
from rooftop.core.results.scores import Score, TrialScore, aggregate_scores
from rooftop.core.templates import build_prompt_with_json_quote
from rooftop.display.cells import build_count_cell, build_rate_cell
from rooftop.display.links import LinkedText, build_rate_trial_links
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.files.stored import StoredModel
from rooftop.stats.rates import Rate

MIN_JUDGE_ACCURACY = 0.8
MIN_ACCURACY_PER_VERDICT = 0.7
"""A judge that is biased towards one verdict biases every rate, even if its overall accuracy is high."""

PASS_CRITERIA_TEXT = f"{MIN_JUDGE_ACCURACY:.0%} in all and {MIN_ACCURACY_PER_VERDICT:.0%} for each verdict"
TEST_PHASE = "judge-test"
JUDGE_CONTROL_NAME = "The judge passes its test"

JudgeStatus = Literal["passed", "failed", "not_tested"]


class JudgePrompt(StoredModel):
    """The judge's system prompt and question. If `answer_schema` is None, the judge replies in free text."""

    system: str
    ask: str
    answer_schema: VerdictSchema | None


class KnownAnswer(NamedTuple):
    """A test case for the judge: `verdict` is the expected verdict on `answer`."""

    question: str
    answer: str
    verdict: str


@dataclass(frozen=True)
class JudgeTest:
    """The judge's accuracy on the known answers. A reply without a verdict counts as wrong."""

    model: str
    accuracy: Rate
    by_verdict: dict[str, Rate]
    unscored: int
    passed: bool
    status: JudgeStatus


def score_judge_test(model: str, answered: Sequence[tuple[str, str | None]], pending: Sequence[str] = ()) -> JudgeTest:
    """Score the (expected, actual) verdict pairs in `answered`.

    `pending` holds the expected verdicts of the unanswered cases. An unfinished test fails as soon as the judge would
    miss a threshold even with all of those correct.
    """
    verdicts = dict.fromkeys((*(expected for expected, _ in answered), *pending))
    by_verdict = {
        verdict: Rate.from_flags([actual == expected for expected, actual in answered if expected == verdict])
        for verdict in verdicts
    }
    accuracy = Rate.from_flags([actual == expected for expected, actual in answered])

    def can_reach_threshold(rate: Rate, pending_count: int, threshold: float) -> bool:
        return (rate.count + pending_count) / (rate.n + pending_count) >= threshold

    status: JudgeStatus = "not_tested"
    if verdicts:
        can_pass_each = all(
            can_reach_threshold(rate, pending.count(verdict), MIN_ACCURACY_PER_VERDICT)
            for verdict, rate in by_verdict.items()
        )
        if not (can_pass_each and can_reach_threshold(accuracy, len(pending), MIN_JUDGE_ACCURACY)):
            status = "failed"
        elif not pending:
            status = "passed"
    unscored = sum(actual is None for _, actual in answered)
    return JudgeTest(model, accuracy, by_verdict, unscored, passed=status == "passed", status=status)


class Judge:
    """Builds the calls that send free-text answers to the judge, and the calls that test it on `known`."""

    def __init__(
        self,
        label: str,
        prompt: JudgePrompt,
        known: Sequence[KnownAnswer],
        reader: Callable[[str], str | None] | None = None,
    ) -> None:
        self.label, self._prompt, self._known_answers, self._reader = label, prompt, known, reader
        self._pending_answers: dict[str, str] = {}

    def queue_answer_for_judging(self, key: Key, reading: Reading) -> list[tuple[Key, str]]:
        """Store a trial's free-text answer or refusal until its verdict arrives, and return the judge's call key."""
        if key.role == "judge":
            self._pending_answers.pop(key.trial, None)
        if key.role != "say" or reading.outcome not in ("answered", "refused"):
            return []
        self._pending_answers[key.trial] = reading.text
        return [(key._replace(role="judge"), self.label)]

    def build_call(self, key: Key, question: str) -> Call:
        return self._build_verdict_call(question, self._pending_answers[key.trial])

    def _build_verdict_call(self, question: str, answer: str) -> Call:
        speech = Speech(False, build_prompt_with_json_quote({"question": question, "answer": answer}, self._prompt.ask))
        return Call("verdict", self._prompt.system, (speech,), self._prompt.answer_schema, "verdict", self._reader)

    def iter_judge_test_call_keys(self) -> Iterator[tuple[Key, str]]:
        return (
            (Key(TEST_PHASE, trial_id("j", index), 1, "judge"), self.label) for index in range(len(self._known_answers))
        )

    def build_test_call(self, key: Key) -> Call:
        known = self._known_answers[parse_trial_index(key.trial)]
        return self._build_verdict_call(known.question, known.answer)

    def iter_test_trials(self, outcomes: Mapping[Key, str]) -> Iterator[Trial]:
        verdicts = {known.verdict for known in self._known_answers}
        for (key, _), known in zip(self.iter_judge_test_call_keys(), self._known_answers, strict=True):
            actual = outcomes.get(key)
            status = _get_judge_test_case_status(known.verdict, actual, verdicts)
            facts = {"known_verdict": known.verdict, "verdict": actual}
            is_right = status == "right" if actual else None
            condition = f"{known.verdict} answer"
            yield Trial(
                key.trial,
                TEST_PHASE,
                self.label,
                condition,
                status,
                facts,
                scores={"judge_right": is_right},
                counted=False,
                tags={"condition": None, "known_verdict": known.verdict, "right": is_right},
            )

    def compute_test_result(self, outcomes: Mapping[Key, str]) -> JudgeTest:
        verdicts = {known.verdict for known in self._known_answers}
        answered, pending = [], []
        for (key, _), known in zip(self.iter_judge_test_call_keys(), self._known_answers, strict=True):
            if actual := outcomes.get(key):
                answered.append((known.verdict, actual if actual in verdicts else None))
            else:
                pending.append(known.verdict)
        return score_judge_test(self.label, answered, pending)


def _get_judge_test_case_status(expected: str, actual: str | None, verdicts: Collection[str]) -> str:
    if not actual:
        return "pending"
    if actual not in verdicts:
        return "unscored"
    return "right" if actual == expected else "wrong"


def build_judge_warnings(test: JudgeTest, affected_measures: str) -> tuple[ResultWarning, ...]:
    if test.passed:
        return ()
    verdict_counts = ", ".join(f"{rate.count} of {rate.n} '{verdict}'" for verdict, rate in test.by_verdict.items())
    verdict = "is too poor to trust" if test.status == "failed" else "has not finished its test"
    text = LinkedText.from_parts(
        f"The judge {verdict}: {test.model} got ",
        _format_accuracy(test),
        f" known answers right ({verdict_counts}), and the pass mark is {PASS_CRITERIA_TEXT}. "
        f"Do not rely on {affected_measures}. "
        "'rooftop rejudge' scores the same answers with another judge.",
    )
    return (ResultWarning("poor_judge", text),)


def describe_judge_problem(test: JudgeTest) -> str:
    """Return the qualification of a headline that depends on the judge, or "" if it passed `test`."""
    if test.status == "failed":
        accuracy = _format_accuracy(test)
        return LinkedText.from_parts("But the judge failed its test (", accuracy, " right), so do not trust this.")
    return "" if test.passed else "The judge has not finished its test."


def build_judge_table(test: JudgeTest) -> Table:
    columns = ("Judge", "Accuracy", *(f"Known as '{verdict}'" for verdict in test.by_verdict), "No verdict", "Passed")
    test_trials = TrialSelection(phase=TEST_PHASE)
    rates = [build_rate_cell(test.accuracy).with_trial_links_by_fact(test_trials, "right")]
    for verdict, rate in test.by_verdict.items():
        rates.append(
            build_rate_cell(rate).with_trial_links_by_fact(test_trials.filter_by(known_verdict=verdict), "right")
        )
    unscored = build_count_cell(test.unscored).with_links(test_trials.filter_by(status="unscored"))
    row = (test.model, *rates, unscored, "yes" if test.passed else "no")
    return Table(
        "The judge's test", columns, (row,), f"Answers whose verdict is known. The pass mark is {PASS_CRITERIA_TEXT}."
    )


def compute_judged_scores(
    trials: Iterable[Trial], test: JudgeTest, judged_measures: Collection[str], excluded_measures: Collection[str] = ()
) -> tuple[Score, ...]:
    """Aggregate the scores of the main `trials`. If the judge failed `test`, flag those in `judged_measures`."""
    trial_scores = (score for trial in trials if trial.phase != TEST_PHASE for score in trial.list_scores())
    scores = aggregate_scores(score for score in trial_scores if score.measure not in excluded_measures)
    has_failed = test.status == "failed"
    return tuple(
        score.copy_with_context(judge_failed=has_failed and score.measure in judged_measures) for score in scores
    )


def compute_judge_accuracy(trials: Iterable[Trial]) -> tuple[Score, ...]:
    """Return the judge's score on the answered cases of its test among `trials`."""
    answered = (trial for trial in trials if trial.phase == TEST_PHASE and trial.status != "pending")
    return aggregate_scores(
        TrialScore("judge_right", trial.model, "known answers", "", trial.status == "right") for trial in answered
    )


def _format_accuracy(test: JudgeTest) -> LinkedText:
    return build_rate_trial_links(test.accuracy, TrialSelection(phase=TEST_PHASE), "right")


def build_judge_validation_control(test: JudgeTest) -> ControlResult:
    return ControlResult(
        id="judge",
        name=JUDGE_CONTROL_NAME,
        model=test.model,
        status=test.status,
        rates={"known answers": test.accuracy},
        at_least=MIN_JUDGE_ACCURACY,
        detail=LinkedText.from_parts(_format_accuracy(test), " known answers right"),
    )
