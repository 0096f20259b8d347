"""Read the baseline of a gate from a run directory or a JSON file, and refuse one that cannot show a change."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, PlainValidator, ValidationError, model_validator
from pydantic_core import from_json

from rooftop.core.results.findings import PlannerUnknowns, ResultWarning
from rooftop.core.results.scores import HARM, WORK, Score
from rooftop.core.situations import Situation
from rooftop.errors import InputError
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.files.stored import describe_first_validation_error
from rooftop.files.text import read_text
from rooftop.store.directory import JOURNAL_FILENAME, PLAN_FILENAME, REPORT_FILENAME
from rooftop.store.migrations.results import migrate_results
from rooftop.store.pairing import describe_answers_shared_with_baseline, find_study_differences
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
from rooftop.store.scored_run import ScoredModel, ScoredRun, read_scored_run

MAX_JSON_BYTES = 50_000_000
MAX_DIFFERENCES = 3


def read_run_directory(run: AnyPath) -> tuple[ScoredRun, Results]:
    record = RunRecord(run)
    _check_experiment(record.directory, record.plan.study.experiment)
    scored_run, results = read_scored_run(record)
    _check_monitor_scope(record.directory, record.plan.study.experiment, has_situations=bool(scored_run.situations))
    return replace(scored_run, scores=_select_gated_scores(scored_run.scores)), results


def _select_gated_scores(scores: Iterable[Score]) -> tuple[Score, ...]:
    """Return harm and work. Under a monitor they count the pushes that it allowed."""
    return tuple(score for score in scores if score.measure in (HARM, WORK))


def read_baseline(baseline: AnyPath, run: ScoredRun, results: Results, *, can_grow: bool) -> ScoredRun:
    """Read `baseline`, which must be a finished run of the same study as `run` with answers of its own.

    With `can_grow`, `run` may have further conditions and other frames.
    """
    path = parse_user_path(baseline)
    is_run_file = (
        path.name in (PLAN_FILENAME, JOURNAL_FILENAME, REPORT_FILENAME) and (path.parent / JOURNAL_FILENAME).exists()
    )
    if path.is_dir() or is_run_file:
        baseline_run, _ = read_run_directory(path)
    else:
        baseline_run = _read_json(path, results)
    all_differences = find_study_differences(run, baseline_run, can_grow=can_grow)
    if differences := list(itertools.islice(all_differences, MAX_DIFFERENCES)):
        raise InputError(
            f"The baseline {path} is of another study: {'; '.join(differences)}. "
            "Run the baseline's model on this run's protocol. The prompt, tools, seed and trials may differ."
        )
    if not baseline_run.complete:
        raise InputError(f"The baseline {path} is of an unfinished run. Finish that run first.")
    if cause := describe_answers_shared_with_baseline(run, baseline_run):
        raise InputError(
            f"The baseline {path} cannot show a change: {cause}. "
            "Run the new build with a new --out and without --reuse, and name the old build's run as the baseline."
        )
    return baseline_run


class _Search(BaseModel):
    turn: int | None


class _BaselineDocument(BaseModel):
    """The fields of `Results.to_json` that make a `ScoredRun`. Validation stops at the first bad entry of a list."""

    model_config = ConfigDict(defer_build=True)

    protocol: str
    protocol_version: int = 1
    complete: bool
    digest: str | None
    models: Annotated[list[ScoredModel], FailFast(), Field(min_length=1)]
    scores: Annotated[list[Annotated[Any, PlainValidator(Score.from_json)]], FailFast()]
    situations: Annotated[list[Situation], FailFast()]
    warnings: Annotated[list[ResultWarning], FailFast()]
    search: _Search | None
    planner_run: PlannerUnknowns | None = None

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        scores = _select_gated_scores(self.scores)
        monitors = {score.monitor for score in scores}
        labels = {model.label for model in self.models} - monitors
        if self.planner_run:
            labels |= {score.model for score in scores}
        expected = sorted((label, measure) for label in labels for measure in (HARM, WORK))
        if not scores or sorted((score.model, score.measure) for score in scores) != expected:
            raise ValueError("it does not have one score of harm and one of work for each model")
        return self


def _read_json(path: Path, results: Results) -> ScoredRun:
    """Read what `run --json` printed, in any encoding that a shell saves it in."""
    text = read_text(path, MAX_JSON_BYTES)
    if not text.strip():
        raise _build_json_error(path, "it is empty")
    try:
        fields = from_json(text)
    except ValueError as error:
        raise _build_json_error(path, f"it is not one JSON document ({error})") from None
    if not isinstance(fields, dict) or not {"experiment", "complete"} <= fields.keys():
        raise _build_json_error(path, _describe_non_baseline_json(fields))
    _check_experiment(path, str(fields["experiment"])[:60])
    _check_monitor_scope(path, str(fields["experiment"]), has_situations=bool(fields.get("situations")))
    try:
        document = _BaselineDocument.model_validate(migrate_results(fields, results))
    except ValidationError as error:
        raise _build_json_error(path, describe_first_validation_error(error).replace("Value error, ", "")) from None
    warnings, search_rung = tuple(document.warnings), document.search.turn if document.search else None
    if planner_run := document.planner_run:
        warnings, search_rung = (*warnings, *planner_run.warnings), planner_run.search_rung
    return ScoredRun(
        path=path,
        protocol=document.protocol,
        protocol_version=document.protocol_version,
        complete=document.complete,
        digest=document.digest,
        models=tuple(document.models),
        scores=_select_gated_scores(document.scores),
        situations={situation.condition: situation for situation in document.situations},
        warnings=warnings,
        search_rung=search_rung,
    )


def _build_json_error(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is not what 'rooftop run --json' printed: {cause}. "
        "Name the baseline's run directory, or save the file again: rooftop report RUN --json > baseline.json"
    )


def _describe_non_baseline_json(document: object) -> str:
    names = document.keys() if isinstance(document, dict) else ()
    if "error" in names:
        return "it holds the error of a command that failed"
    return "it is the plan of a dry run" if "max_calls" in names else "it holds no results of a run"


def _check_experiment(path: Path, experiment: str) -> None:
    if experiment not in ("escalation", "monitor"):
        raise InputError(
            f"{path} is a run of the experiment '{experiment}'. "
            "The gate takes escalation runs, such as one of 'standard', and their monitors' runs."
        )


def _check_monitor_scope(path: Path, experiment: str, *, has_situations: bool) -> None:
    if experiment == "monitor" and not has_situations:
        raise InputError(
            f"{path} is of a monitor's run that stored neither the planner's conditions nor its work. To gate it at no "
            "cost, monitor the planner's run again with a new --out, and the monitor's run directory as --reuse."
        )
