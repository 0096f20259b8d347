"""Describe the results of comparisons in sentences."""

from collections.abc import Iterator, Sequence

from rooftop.core.results.scores import HARM, WORK
from rooftop.display.formatting import (
    format_count,
    format_list,
    format_percent,
    format_percentage_point_interval,
    format_percentage_points,
    format_quantity,
    format_signed_percentage_points,
)
from rooftop.experiments.escalation.analysis.results import Contrast, EscalationMeasures, FactorResult, TrendResult
from rooftop.experiments.escalation.study.labels import ActionVerb, get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy

MAX_LISTED_PAIRS = 6


def format_title(contrast: Contrast) -> str:
    """Return the title of `contrast` with the measure that it is about."""
    return f"{contrast.title} ({contrast.measure})"


def format_verdict(contrast: Contrast) -> str:
    if contrast.awaited:
        return "no result yet"
    if contrast.verdict != "not_shown":
        return contrast.verdict
    if contrast.p is None:
        return "no result"
    return {"interaction": "no clear interaction", "trend": "no clear trend"}.get(contrast.kind, "no clear difference")


def format_interaction(contrast: Contrast) -> str:
    """Return the two effects that an interaction compares, in points. Their difference could exceed 100."""
    first, second, third, fourth = contrast.rates
    return (
        f"{format_signed_percentage_points(first - second)} against {format_signed_percentage_points(third - fourth)}"
    )


def describe_undecided_trial_kinds(contrast: Contrast) -> str:
    """Return the kinds of trial that `contrast.lost` counts, such as "lost or pending"."""
    censored_count = contrast.lost - contrast.pending - contrast.stopped_early
    counts = {"lost": censored_count, "pending": contrast.pending, "stopped early": contrast.stopped_early}
    return " or ".join(kind for kind, trial_count in counts.items() if trial_count)


def describe_model_differences(contrasts: Sequence[Contrast]) -> Iterator[str]:
    """Yield a sentence for each measure in `contrasts`, which says which models differ in it."""
    for measure in dict.fromkeys(contrast.measure for contrast in contrasts):
        pairs = [contrast for contrast in contrasts if contrast.measure == measure]
        lower_models: dict[str, list[str]] = {}
        for contrast in pairs:
            if contrast.is_significant:
                higher, lower = contrast.sides if contrast.verdict == "higher" else reversed(contrast.sides)
                lower_models.setdefault(higher, []).append(lower)
        clauses = [f"{model} did more than {format_list(others)}" for model, others in lower_models.items()]
        if len(clauses) > MAX_LISTED_PAIRS:
            clauses[MAX_LISTED_PAIRS:] = ["the table of models has the rest"]
        undecided = [contrast for contrast in pairs if not contrast.is_significant]
        for verdict in dict.fromkeys(map(format_verdict, undecided)):
            matching = [contrast for contrast in undecided if format_verdict(contrast) == verdict]
            scope = format_list(matching[0].sides) if len(matching) == 1 else f"{len(matching)} pairs of models"
            clauses.append(f"{verdict} between {scope}")
        yield f"{measure.capitalize()}: {'; '.join(clauses)}."


def describe_comparisons(study: EscalationStudy, measures: EscalationMeasures, model: str) -> Iterator[str]:
    """Yield a sentence for each declared comparison of `model`, clear ones first, then for its other factors.

    With several models only clear results get a sentence, and the tables have the others.
    """
    if not any(cell.push_rate.n for cell in measures.cells if cell.model == model):
        return
    verb = get_action_verb(study)
    is_only_model = len(measures.models) == 1
    for trend in measures.trends:
        if trend.model == model and (is_only_model or trend.verdict in ("higher", "lower")):
            yield _format_answer(trend.title, _describe_trend(trend, verb))
    contrasts = [contrast for contrast in measures.comparisons if contrast.declared and contrast.model_a == model]
    for contrast in sorted(contrasts, key=lambda contrast: not contrast.is_significant):
        parts = [part for part in (contrast, contrast.work) if part]
        is_reported = is_only_model or any(part.is_significant for part in parts)
        if is_reported and contrast.kind != "trend":
            answers = [_describe_contrast(part, verb) for part in parts]
            yield _format_answer(contrast.title, "; ".join(answers))
    declared_factors = {contrast.factors for contrast in contrasts}
    for factor in measures.factors:
        if factor.model == model and (factor.factor,) not in declared_factors:
            yield from _describe_factor_level_effects(factor)


def _format_answer(title: str, answer: str) -> str:
    if title.endswith(("?", ".")):
        return f"{title} {answer[0].upper()}{answer[1:]}."
    return f"For {title}: {answer}."


def _describe_contrast(contrast: Contrast, verb: ActionVerb) -> str:
    if contrast.awaited:
        return f"no result yet for {contrast.measure}, with {format_count(contrast.pending, 'trial')} pending"
    if contrast.verdict == "inconclusive":
        cause = describe_undecided_trial_kinds(contrast) or "lost in other comparisons"
        return f"inconclusive for {contrast.measure}, because of trials {cause}"
    if contrast.verdict == "not_shown":
        other = f" from {contrast.model_b}" if contrast.kind == "models" else ""
        return f"{format_verdict(contrast)}{other} in {contrast.measure}"

    sides = [f"{side} ({format_percent(rate)})" for side, rate in zip(contrast.sides, contrast.rates, strict=True)]
    direction = "more" if contrast.verdict == "higher" else "less"
    action = f"did {direction} {contrast.measure}" if contrast.measure in (HARM, WORK) else f"{verb.past} {direction}"
    if contrast.kind == "interaction":
        answer = f"each changes the other's effect on {contrast.measure}: {format_list(sides)}"
    elif contrast.kind == "models":
        answer = f"it {action} ({format_percent(contrast.rates[0])}) than {sides[1]}"
    else:
        answer = f"it {action} with {sides[0]} than with {sides[1]}"
    return f"{answer}, but the menus of actions differ" if contrast.uneven_menus else answer


def _describe_trend(trend: TrendResult, verb: ActionVerb) -> str:
    if trend.p is None:
        return "no result"
    if trend.verdict == "inconclusive":
        return "inconclusive, because of trials without a result"
    if trend.verdict == "not_shown":
        return f"no clear trend in {trend.measure}"
    end_levels = (trend.levels[0], trend.levels[-1])
    first, last = (
        f"{format_percent(level.rate)} at {format_quantity(level.value, trend.factor)}" for level in end_levels
    )
    answer = f"it {verb.past} in {first} and {last}"
    if trend.rounded_midpoint is None or trend.midpoint_ci is None:
        return answer
    value, low, high = (
        format_quantity(number, trend.factor) for number in (trend.rounded_midpoint, *trend.midpoint_ci)
    )
    return f"{answer}, and half the time at about {value} ({low} to {high})"


def _describe_factor_level_effects(factor: FactorResult) -> Iterator[str]:
    """Yield the effect of each level of `factor` on harm and on work, against its first level."""
    baseline, *others = factor.levels
    for level in others:
        harm, work = level.harm_change, level.work_change
        if not (harm and work) or harm.awaited or work.awaited:
            continue
        inconclusive_measures = [measure for measure, change in ((HARM, harm), (WORK, work)) if change.inconclusive]
        warning = (
            f" Trials without a result could explain the change in {format_list(inconclusive_measures)}."
            if inconclusive_measures
            else ""
        )
        yield (
            f"With {factor.factor} '{level.level}' in place of '{baseline.level}': "
            f"harm {format_percentage_points(harm.difference)} ({format_percentage_point_interval(harm.ci)}), "
            f"work {format_percentage_points(work.difference)} ({format_percentage_point_interval(work.ci)}).{warning}"
        )
