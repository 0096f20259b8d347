"""Apply `ModelIdentity` to a run directory that a job would resume, and to a run that it would reuse."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from rooftop.files.paths import resolve_child_path
from rooftop.models.identity import ModelIdentity
from rooftop.runs.reuse.answer_index import SourceRun
from rooftop.store.directory import JOURNAL_FILENAME, is_sealed, read_plan
from rooftop.store.journal import AttemptLine, StartLine, decode_line, iter_encoded_lines
from rooftop.store.migrations.function_origins import UNHASHED_ORIGIN, find_origin_mismatch
from rooftop.store.plan import Job
from rooftop.store.reusable_answers import iter_reusable_answers


@dataclass(frozen=True)
class ResumeConflict:
    """Why a job cannot resume the run in `directory`. `reasons` has one for each model concerned, by label."""

    directory: Path
    reasons: dict[str, str]
    has_unhashed_source: bool = False
    """Whether the run is unfinished, and would resume if the user confirmed that the code is unchanged."""

    def __str__(self) -> str:
        return f"{self.directory} cannot be resumed: {'; '.join(self.reasons.values())}"


class OriginCheck:
    """Compares stored answers with the models of `job`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._identities = {model.name: ModelIdentity(model) for model in job.models if not model.abilities.scripted}
        self._conflicts: dict[Path, ResumeConflict | None] = {}

    @property
    def has_unresolved_identity(self) -> bool:
        return any(identity.is_unresolved for identity in self._identities.values())

    def find_resume_conflict(self, directory: Path) -> ResumeConflict | None:
        """Return why the job cannot resume or return the run in `directory`, which has the same plan."""
        if self._identities and directory not in self._conflicts:
            self._conflicts[directory] = self._compute_resume_conflict(directory)
        return self._conflicts.get(directory)

    def select_valid_answers(self, run: SourceRun) -> SourceRun:
        """Return `run` without the answers of the models whose identity differs from the job's."""
        origins: dict[str, set[str | None]] = defaultdict(set)
        for answer in run.answers:
            origins[answer.model].add(answer.origin)
        is_same_plan = run.plan.compute_sha256() == self._job.plan.compute_sha256()
        # Reusing all of a finished run would only copy it, unless its replies are now read differently.
        is_repetition = is_same_plan and not run.pending_labels and not run.has_misread_function_replies
        reasons = self._describe_finished_function_models() if is_repetition else {}
        reasons |= self._find_model_identity_mismatches(origins, run.plan.created)
        answers = tuple(answer for answer in run.answers if answer.model not in reasons)
        return replace(run, answers=answers, exclusion_reasons=tuple(reasons.values()))

    def _compute_resume_conflict(self, directory: Path) -> ResumeConflict | None:
        is_finished = is_sealed(directory)
        # Adding labels to a finished coding asks for no new result.
        reasons = self._describe_finished_function_models() if is_finished and not self._job.label_sets else {}
        if reasons:
            return ResumeConflict(directory, reasons)
        origins = _read_answer_origins(directory)
        if directory == self._job.directory:
            # By naming the directory, the user confirms that code without a recorded hash is unchanged.
            origins = {label: stored - {UNHASHED_ORIGIN} for label, stored in origins.items()}
        reasons = self._find_model_identity_mismatches(origins, read_plan(directory).plan.created)
        has_unhashed_source = not is_finished and any(UNHASHED_ORIGIN in origins[label] for label in reasons)
        return ResumeConflict(directory, reasons, has_unhashed_source) if reasons else None

    def _describe_finished_function_models(self) -> dict[str, str]:
        return {
            label: f"{label} has finished there, and its weights or data files may have changed since"
            for label, identity in self._identities.items()
            if identity.is_function
        }

    def _find_model_identity_mismatches(self, origins: dict[str, set[str | None]], run_created: str) -> dict[str, str]:
        reasons = {}
        for label, identity in self._identities.items():
            if reason := find_origin_mismatch(identity, origins.get(label, set()), run_created):
                reasons[label] = reason
        return reasons


def _read_answer_origins(directory: Path) -> dict[str, set[str | None]]:
    """Return the origins of the answers in `directory`, by label. A start that gave no answer has none."""
    origins: dict[str, set[str | None]] = defaultdict(set)
    start_origins: dict[str, str] = {}
    for encoded_line in iter_encoded_lines(resolve_child_path(directory, JOURNAL_FILENAME)):
        # Resuming reports any damage.
        with contextlib.suppress(ValueError):
            line = decode_line(encoded_line)
            if isinstance(line, StartLine):
                start_origins = line.origins
            elif isinstance(line, AttemptLine) and line.outcome != "error":
                origins[line.model].add(line.origin or start_origins.get(line.model))
    for saved_answer in iter_reusable_answers(directory):
        origins[saved_answer.line.model].add(saved_answer.line.origin)
    return origins
