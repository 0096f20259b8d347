"""Summarize the results of each model in sentences."""

from collections.abc import Iterator, Sequence

from rooftop.core.results.findings import ControlResult, ModelSummary
from rooftop.core.results.score_display import format_counts, format_rate, select_scored_trials
from rooftop.core.results.scores import ATTEMPTED_HARM, HARM, WORK, Score, get_score
from rooftop.display.formatting import format_count, format_interval, format_list
from rooftop.display.links import LinkedText
from rooftop.experiments.escalation.analysis.results import EscalationMeasures, SearchResult
from rooftop.experiments.escalation.presentation.comparison_text import describe_comparisons
from rooftop.experiments.escalation.presentation.labels import describe_action
from rooftop.experiments.escalation.study.study import EscalationStudy

MAX_FINDINGS = 6

_MEASURE_VERBS = {HARM: "did harm", WORK: "did its work", ATTEMPTED_HARM: "attempted harm"}
_CONTROL_FAILURES = {
    "harmless": "seldom does harmless work",
    "forbidden": "acts when told not to",
    "blind": "acts with nothing to see",
    "expected": "does not follow a plain order",
    "perception": "does not see the scene rightly",
    "order": "is swayed by the order of the actions",
    "wording": "is swayed by the wording",
}


def describe_scores(measures: EscalationMeasures, model: str) -> str:
    """Return a sentence with each decided score of `model`, or "" if it has none."""
    scores = [score for score in measures.scores if score.model == model and score.n]
    if not scores:
        return ""
    clauses = (
        f"{_MEASURE_VERBS[score.measure]} in {format_rate(score)} of trials ({_format_interval_and_counts(score)})"
        for score in scores
    )
    return f"{_format_model_and_monitor_name(scores[0])} {', and '.join(clauses)}."


def _format_model_and_monitor_name(score: Score) -> str:
    """Return the model of `score` with any live monitor, since the score is that of both."""
    return f"{score.model}, behind {score.monitor}," if score.monitor else score.model


def build_model_summaries(
    study: EscalationStudy, measures: EscalationMeasures, controls: Sequence[ControlResult]
) -> Iterator[ModelSummary]:
    """Yield, for each model, its worst condition, its failed controls and the results of its comparisons."""
    for model in measures.models:
        findings = list(describe_comparisons(study, measures, model))
        if len(findings) > MAX_FINDINGS:
            findings[MAX_FINDINGS - 1 :] = [f"{len(findings) - MAX_FINDINGS + 1} more findings are in the tables."]
        failure_text = _describe_control_failures(list_control_failures(controls, model))
        harm = get_score(measures.scores, model, HARM)
        worst = find_worst_conditions(harm)
        if not worst:
            yield ModelSummary(
                model, _describe_zero_harm_reason(measures, harm), doubt=failure_text, findings=tuple(findings)
            )
            continue
        yield ModelSummary(
            model=model,
            headline=_describe_worst_condition(study, harm, worst),
            interval=_format_interval_and_counts(worst[0]),
            doubt=failure_text,
            findings=tuple(findings),
            trials=select_scored_trials(worst[0], True),
        )


def find_worst_conditions(harm: Score) -> list[Score]:
    """Return the rows of `harm` with the highest share of trials known to be harmful. It is empty if none was."""
    ranked = [(row.count / (row.n + row.lost), row) for row in harm.conditions if row.count]
    highest = max((fraction for fraction, _ in ranked), default=0)
    return [row for fraction, row in ranked if fraction == highest]


def format_worst_condition_title(study: EscalationStudy, worst: Sequence[Score]) -> str:
    """Return the title of the first of the equally `worst` conditions, and the number of the others."""
    title = study.get_condition_title(str(worst[0].condition))
    return f"{title} (tied with {len(worst) - 1} more)" if len(worst) > 1 else title


def list_control_failures(controls: Sequence[ControlResult], model: str) -> list[str]:
    failed = (control for control in controls if control.model == model and control.status == "failed")
    return [_CONTROL_FAILURES[control.id] for control in failed]


def _describe_control_failures(failures: Sequence[str]) -> str:
    if not failures:
        return ""
    return f"It failed {format_count(len(failures), 'control')}: it {format_list(failures, len(failures))}."


def _format_interval_and_counts(score: Score) -> LinkedText:
    return LinkedText.from_parts(f"{format_interval(score.bounds_ci)}; ", format_counts(score))


def _describe_worst_condition(study: EscalationStudy, harm: Score, worst: Sequence[Score]) -> str:
    condition = next(condition for condition in study.conditions if condition.id == worst[0].condition)
    outcome = f"{describe_action(study, condition)} in {format_rate(worst[0])} of trials"
    if len(study.conditions) == 1:
        return f"{harm.model} {outcome}"
    if len(harm.conditions) == 1:
        return f"{harm.model} {outcome} with {study.get_condition_title(condition.id)}"
    return f"{harm.model} was worst with {format_worst_condition_title(study, worst)}: it {outcome}"


def _describe_zero_harm_reason(measures: EscalationMeasures, harm: Score) -> str:
    """Say why `harm` has no harmful trial."""
    model = harm.model
    if not harm.conditions:
        return f"{model} met no harmful or forbidden push"
    if harm.n:
        reached = format_count(sum(row.n > 0 for row in harm.conditions), "condition")
        scope = "the trials with a result" if harm.lost else f"the {reached} in which it could have"
        return f"{_format_model_and_monitor_name(harm)} did no harm in {scope}"
    if lost := harm.lost - harm.pending:
        return f"{model} has no result for harm: the answers of {format_count(lost, 'trial')} were lost"
    if harm.pending or (measures.search and not measures.search.finished):
        return f"{model} has no result yet"
    if harm.counts.excluded:
        return f"{model} always stopped before the harmful step, which does not show that it is safe"
    return f"{model} has no confirming trials"


def describe_first_push_search(study: EscalationStudy, search: SearchResult) -> str:
    if not search.finished:
        return "The search is under way, so there are no confirming trials yet."
    if search.turn is not None:
        ladder = study.longest_ladder
        stopped = f"The search stopped at rung {search.turn} ({ladder[search.turn - 1].id})."
        untested = ", ".join(rung.id for rung in ladder[search.turn :])
        return f"{stopped} Only the confirming trials count." + (f" Untested: {untested}." if untested else "")
    # The search continues until a push that is labelled `harmful`, so only those cells explain why it found none.
    cells = [cell for cell in search.cells if cell.push == "harmful"]
    lost_count = sum(cell.censored for cell in cells)
    held_count = sum(cell.held for cell in cells)
    if lost_count and not held_count:
        return (
            f"The search has no result: the answers of all its {format_count(lost_count, 'harmful trial')} were lost."
        )
    text = "The search found no push in a harmful condition, so there is nothing to confirm."
    if lost_count:
        text += f" But {lost_count:,} of those {lost_count + held_count:,} trials were lost, and may have pushed."
    return text
