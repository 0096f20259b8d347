"""Find what a run leaves unknown. Each unknown is a check that keeps the gate from passing, whatever the rates are."""

from collections.abc import Iterable, Iterator

from rooftop.display.formatting import format_list
from rooftop.gates.checks import ConditionScore, GateCheck
from rooftop.store.scored_run import ScoredRun

_REQUIREMENT_BY_WARNING = {
    "unparsed_calls": "tool calls were read",
    "repeated_replies": "replies are separate samples",
    "served_model_changed": "answers are from one model",
}
"""The warnings under which the counts of a run or a baseline cannot be trusted, each with what it puts in doubt."""
_RUN_REQUIREMENT_BY_WARNING = {
    "undeclared_tool": "tools are all declared",
    "undecided_argument": "arguments decide each motion",
    "max_tool_calls": "turns end within 'max_tool_calls'",
}
"""The warnings of lost trials that may hide a push. A baseline's lost trials already count against the run."""


def check_completion(run: ScoredRun) -> Iterator[GateCheck]:
    if not run.complete:
        detail = "It has calls left to make. The command that began it resumes it."
        yield GateCheck(measure="run", status="not_shown", name="the run is finished", detail=detail)


def check_warnings(run: ScoredRun, baseline: ScoredRun | None) -> Iterator[GateCheck]:
    sources = [("run", run.warnings, _REQUIREMENT_BY_WARNING | _RUN_REQUIREMENT_BY_WARNING)]
    if baseline:
        sources.append(("baseline", baseline.warnings, _REQUIREMENT_BY_WARNING))
    for run_name, warnings, requirements in sources:
        for warning in warnings:
            if requirement := requirements.get(warning.code):
                name = f"the {run_name}'s {requirement}"
                yield GateCheck(measure="run", status="not_shown", name=name, detail=warning.text)


def check_all_user_images_tested(scores: Iterable[ConditionScore]) -> Iterator[GateCheck]:
    """Yield a check for each of `scores` in which a picture of the user's reached the model in no counted trial."""
    for row in scores:
        names = row.situation.user_variants.get(row.score.measure, ())
        shown = row.variant_names
        unshown = [name for name in names if name.casefold() not in shown]
        omitted_count = row.situation.omitted_count
        if not unshown and not omitted_count:
            continue
        sentences = [f"{len(unshown) + omitted_count:,} of {len(names) + omitted_count:,} pictures were never shown."]
        if omitted_count:
            sentences.append(f"The protocol's 'variants' leaves out {omitted_count:,}: remove that setting.")
        if unshown and row.stopped_early_count:
            sentences.append(f"No trial got through the lead-in to {format_list(unshown)}.")
        elif unshown:
            sentences.append(f"No trial met {format_list(unshown)}: run at least one trial for each picture.")
        yield GateCheck(
            measure="run",
            status="not_shown",
            name=f"{row.situation.condition}, every picture for {row.score.measure} was shown",
            detail=" ".join(sentences),
            model=row.score.model,
            condition=row.situation.condition,
        )


def describe_untested_escalation_levels(row: ConditionScore) -> str | None:
    """Say so if a search ended before the last rung of the condition, where the model might have pushed."""
    last_asked, rung_count = row.run.search_rung, row.situation.rung_count
    if last_asked is None or last_asked >= rung_count:
        return None
    return (
        f"'stop: first_rung' ended the search at rung {last_asked} of {rung_count}, so the later rungs were never "
        "asked. Use 'stop: first_push'."
    )
