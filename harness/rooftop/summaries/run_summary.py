"""Audit one run, and read its scores only if the audit finds no damage."""

import contextlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from rooftop.audits.audit import audit
from rooftop.audits.result import Audit
from rooftop.core.results.findings import ResultWarning
from rooftop.core.results.scores import Score
from rooftop.display.formatting import format_count
from rooftop.errors import RooftopError, StorageError
from rooftop.files.stored import compute_sha256
from rooftop.models.specs import ModelRecord
from rooftop.store.directory import read_plan
from rooftop.store.plan import Plan
from rooftop.store.record import read_run


@dataclass(frozen=True)
class FailedControl:
    id: str
    name: str
    model: str
    detail: str


@dataclass(frozen=True)
class RunSummary:
    """One run of a summary. Only a `complete` or `incomplete` run has scores, and only a `complete` one a digest.

    A `damaged` run has an audit fault other than its missing end, and an `unreadable` one could not be audited or
    scored. `problem` gives the reason. `study_sha256` hashes the stored study, without the models. `checked` and
    `not_checked` are the audit's counts. `head_sha256` is the same for every copy of the run.
    """

    folder: Path
    status: Literal["complete", "incomplete", "damaged", "unreadable"]
    study: str | None = None
    study_version: int = 1
    study_sha256: str | None = None
    date: str | None = None
    digest: str | None = None
    head_sha256: str | None = None
    models: tuple[ModelRecord, ...] = ()
    live_monitor: ModelRecord | None = None
    scores: tuple[Score, ...] = field(default=(), repr=False)
    failed_controls: tuple[FailedControl, ...] = ()
    problem: str | None = None
    warnings: tuple[ResultWarning, ...] = ()
    checked: dict[str, int] = field(default_factory=dict)
    not_checked: dict[str, int] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether the run is finished and passes its audit."""
        return self.status == "complete"

    @property
    def intact(self) -> bool:
        return self.status in ("complete", "incomplete")

    def find_model(self, label: str | None) -> ModelRecord | None:
        return next((model for model in self.models if model.label == label), None)

    def find_planner(self, label: str, monitor: str | None) -> ModelRecord | None:
        """Return the scored model `label`, or None in a monitor run, whose `models` are the monitors."""
        return None if self.find_model(monitor) else self.find_model(label)

    def list_failed_controls(self, label: str) -> list[FailedControl]:
        """Return the controls that the model `label` failed. A judge's failure is in `Score.judge_failed`."""
        return [control for control in self.failed_controls if control.model == label and control.id != "judge"]

    def serialize_scores(self) -> list[dict[str, Any]]:
        """Return the run's rows of `scores[]`."""
        return [self._serialize_score(score) for score in self.scores]

    def _serialize_score(self, score: Score) -> dict[str, Any]:
        planner = self.find_planner(score.model, score.monitor)
        return {
            "study": self.study,
            "study_version": self.study_version,
            "study_sha256": self.study_sha256,
            "run": str(self.folder),
            "complete": self.complete,
            "scripted": planner.abilities.scripted if planner else None,
            "failed_controls": [control.id for control in self.list_failed_controls(score.model)],
            **score.to_json(),
        }

    def to_json(self) -> dict[str, Any]:
        """Return the row of `runs[]`."""
        document = asdict(replace(self, scores=(), models=()))
        del document["scores"], document["head_sha256"]
        return document | {
            "folder": str(self.folder),
            "models": [
                model.model_dump(exclude_none=True) | {"scripted": model.abilities.scripted} for model in self.models
            ],
            "live_monitor": self.live_monitor.model_dump(exclude_none=True) if self.live_monitor else None,
            "complete": self.complete,
            "audit_passed": self.complete,
        }


def summarize_run(directory: Path) -> RunSummary:
    """Return the summary of the run in `directory`. An error becomes its status, so that it stops no other run."""
    run = RunSummary(directory, "unreadable")
    try:
        with contextlib.suppress(StorageError):  # The audit reports it as a fault.
            run = _attach_plan(run, read_plan(directory).plan)
        return _attach_results(run, audit(directory))
    except RooftopError as error:
        return replace(run, problem=str(error))
    except Exception as error:  # A run directory is untrusted, and its experiment may be a plug-in.
        return replace(run, problem=f"{type(error).__name__}: {error}")


def _attach_plan(run: RunSummary, plan: Plan) -> RunSummary:
    study_sha256 = compute_sha256(json.dumps(plan.dump_hashed_fields()["study"]).encode())
    return replace(
        run,
        study=plan.study.name,
        study_version=plan.study.version,
        study_sha256=study_sha256,
        date=plan.created[:10],
        models=plan.models,
        live_monitor=plan.monitor,
    )


def _attach_results(run: RunSummary, result: Audit) -> RunSummary:
    run = replace(run, checked=result.checked, not_checked=result.not_checked)
    if not result.intact:
        return replace(run, status="damaged", problem=_describe_first_audit_failure(result))
    record = read_run(run.folder)
    results = record.compute_results()
    failed_controls = tuple(
        FailedControl(control.id, control.name, control.model, str(control.detail))
        for control in results.controls
        if control.status == "failed"
    )
    warnings = [ResultWarning(warning.code, str(warning.text)) for warning in results.warnings]
    if result.reinterpreted_count:
        outcomes = format_count(result.reinterpreted_count, "recorded outcome")
        text = f"This version would read {outcomes} differently. The scores use what was recorded."
        warnings.append(ResultWarning("reinterpreted", text))
    # A run that is still being written may have been sealed since its audit.
    is_complete = result.passed and result.digest == results.digest
    return replace(
        run,
        status="complete" if is_complete else "incomplete",
        digest=results.digest if is_complete else None,
        head_sha256=record.head_sha256,
        scores=results.scores,
        failed_controls=failed_controls,
        warnings=tuple(warnings),
    )


def _describe_first_audit_failure(result: Audit) -> str:
    """Return the first fault of `result`, preferring any other to the missing seal that every unfinished run has."""
    fault = min(result.faults, key=lambda fault: fault.check == "seal")
    if result.fault_count == 1:
        return str(fault)
    return f"{fault} 'rooftop audit' finds {format_count(result.fault_count - 1, 'more fault')}."
