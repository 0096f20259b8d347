"""Choose the directory that a job runs in, and read the source runs that it reuses."""

import contextlib
import glob
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rooftop.core.assignment.reassignment import reassign_stimuli
from rooftop.errors import InputError, RooftopError
from rooftop.files.paths import AnyPath, parse_user_path, slugify_text
from rooftop.models.trust import format_model_option
from rooftop.runs.planning.altered_images import reuse_stored_altered_image_hashes
from rooftop.runs.planning.answer_origins import OriginCheck, ResumeConflict
from rooftop.runs.reuse.answer_index import SourceRun, read_source_run
from rooftop.runs.reuse.matching import has_shared_call, sort_runs_by_reuse_priority
from rooftop.store.directory import PLAN_FILENAME, check_run_directory, is_sealed, read_plan, resolve_run_directory
from rooftop.store.migrations.directories import reject_rerun_of_outdated_runs, resolve_default_directory
from rooftop.store.migrations.matching import matches_stored_plan
from rooftop.store.migrations.settings import may_have_unrecorded_source_runs
from rooftop.store.migrations.stored_plan import StoredPlan
from rooftop.store.plan import Job, Plan
from rooftop.store.reusable_answers import read_source_run_names

MAX_CANDIDATE_COUNT = 50

type SourceRunReader = Callable[[Path], SourceRun]


@dataclass(frozen=True)
class LocatedJob:
    """A job with its run directory and source runs. If `is_resumed`, its plan is the stored one."""

    job: Job
    directory: Path
    is_resumed: bool
    source_runs: tuple[SourceRun, ...] = ()
    is_verified: bool = True
    """False if a model cannot be set up, so that the stored answers could not be compared with its identity."""


def choose_run_directory(job: Job, out: AnyPath | None, read_source: SourceRunReader = read_source_run) -> LocatedJob:
    """Return the directory of a started run with the plan of `job`, regardless of its source runs, or a new one."""
    origin_check = OriginCheck(job)
    located = _select_directory(
        job, out, lambda source: origin_check.select_valid_answers(read_source(source)), origin_check
    )
    is_verified = located.directory == job.directory or not origin_check.has_unresolved_identity
    return replace(located, is_verified=is_verified)


def _select_directory(
    job: Job, out: AnyPath | None, read_source: SourceRunReader, origin_check: OriginCheck
) -> LocatedJob:
    if out:
        directory = parse_user_path(out)
        if not _contains_plan(directory, job.plan):
            return _locate_new_run(job, read_source, origin_check, out=directory)
        _raise_on_resume_conflict(job, origin_check.find_resume_conflict(directory))
        return _locate_resumed_run(job, directory, read_source)
    started_directories = _list_candidate_resume_directories(job)
    if job.directory in started_directories and not job.source_runs:
        _raise_on_resume_conflict(job, origin_check.find_resume_conflict(job.directory))
    started_directories = [
        directory for directory in started_directories if not origin_check.find_resume_conflict(directory)
    ]
    if not started_directories:
        return _locate_new_run(job, read_source, origin_check)
    directory, *duplicates = started_directories
    if not job.source_runs or job.is_rejudging:
        return _locate_resumed_run(job, directory, read_source)
    if (
        directory == resolve_default_directory(job.plan)
        and not read_source_run_names(directory)
        and not is_sealed(directory)
    ):
        # A run that started without its sources has other stimulus assignments. A new run can match them and reuse it.
        new_run = _locate_new_run(job, read_source, origin_check, duplicates=started_directories)
        if new_run.job.plan.compute_sha256() != job.plan.compute_sha256():
            return new_run
    return _locate_resumed_run(job, directory, read_source, duplicates=duplicates)


def _iter_runs_with_reused_answers(parent: Path, study_name: str) -> Iterator[tuple[Path, StoredPlan]]:
    """Yield the runs of `study_name` in `parent` that began from other runs, newest first."""
    pattern = f"{glob.escape(slugify_text(study_name))}-{'[0-9a-f]' * 10}*/{PLAN_FILENAME}"
    with contextlib.suppress(OSError):
        plan_paths = sorted(filter(_may_reuse_other_runs, parent.glob(pattern)), key=os.path.getmtime, reverse=True)
        for plan_path in plan_paths[:MAX_CANDIDATE_COUNT]:
            with contextlib.suppress(RooftopError):
                yield plan_path.parent, read_plan(plan_path.parent)


def _may_reuse_other_runs(plan_path: Path) -> bool:
    """Read only the start of `plan_file`, so that an ordinary run costs no parsing."""
    with contextlib.suppress(OSError):
        if plan_path.is_file():
            with plan_path.open("rb") as file:
                return b'\n "source": null,' not in file.read(4096)
    return False


def _list_candidate_resume_directories(job: Job) -> list[Path]:
    """Return the directories where `job` may have started, with or without --reuse, most likely first."""
    default_directory = resolve_default_directory(job.plan)
    direct_matches = [default_directory] if _contains_plan(default_directory, job.plan) else []
    if job.is_rejudging:
        return direct_matches
    if job.directory and read_plan(job.directory)[0].compute_sha256() == job.plan.compute_sha256():
        direct_matches.insert(0, job.directory)
    if direct_matches and not job.source_runs:
        return direct_matches
    reusing_matches = [
        directory
        for directory, stored in _iter_runs_with_reused_answers(default_directory.parent, job.plan.study.name)
        if stored.plan.source and (job.source_runs or stored.plan.reuses)
        if matches_stored_plan(_reuse_stored_stimulus_assignments(job.plan, stored.plan), stored)
    ]
    # A directory given as the protocol goes first, unless the same command may have started another run.
    is_named_run_reusing = job.directory in direct_matches and any(
        directory.samefile(direct_matches[0]) for directory in reusing_matches
    )
    return direct_matches + reusing_matches if is_named_run_reusing else reusing_matches + direct_matches


def _contains_plan(directory: Path, plan: Plan) -> bool:
    """Return whether `directory` has the run of `plan`. Raise `InputError` if it has other content."""
    has_plan = False
    with contextlib.suppress(OSError):
        has_plan = (directory / PLAN_FILENAME).is_file()
    return check_run_directory(
        directory, _reuse_stored_stimulus_assignments(plan, read_plan(directory)[0]) if has_plan else plan
    )


def _reuse_stored_stimulus_assignments(plan: Plan, stored: Plan) -> Plan:
    """Return `plan` with the assignments that `stored` aligned to its sources, if their inputs are the same."""
    assignments, stored_assignments = plan.study.list_stimulus_assignments(), stored.study.list_stimulus_assignments()
    if not stored.reuses or len(assignments) != len(stored_assignments):
        return plan
    if not all(
        assignment.has_same_inputs(stored_assignment)
        for assignment, stored_assignment in zip(assignments, stored_assignments, strict=True)
    ):
        return plan
    return plan.model_copy(update={"study": plan.study.replace_stimulus_assignments(stored_assignments)})


def _locate_resumed_run(
    job: Job, directory: Path, read_source: SourceRunReader, duplicates: Sequence[Path] = ()
) -> LocatedJob:
    """Resume the run in `directory`. `duplicates` are other runs of the same command, whose answers are reused."""
    stored = read_plan(directory)[0]
    if job.is_rejudging and stored.source != job.plan.source:
        raise InputError(f"{directory} holds a run that did not begin from {job.source_runs[0]}. Give another --out.")
    job = replace(job, plan=stored)
    if not job.source_runs or is_sealed(directory):
        return LocatedJob(job, directory, is_resumed=True)
    named_runs = tuple(map(read_source, _iter_existing_source_runs(job, directory)))
    if not job.is_rejudging:
        job = replace(job, notes=(*job.notes, *_describe_runs_without_usable_answers(stored, named_runs)))
    return LocatedJob(job, directory, is_resumed=True, source_runs=(*named_runs, *map(read_source, duplicates)))


def _iter_existing_source_runs(job: Job, directory: Path) -> Iterator[Path]:
    """Yield the source runs of `job`. A missing one raises `InputError`, unless `directory` has copied its answers."""
    recorded_names = read_source_run_names(directory)
    has_original_sources = may_have_unrecorded_source_runs(job.plan, len(recorded_names), len(job.source_runs))
    for source in job.source_runs:
        try:
            yield resolve_run_directory(source)
        except InputError:
            if source.name not in recorded_names and not has_original_sources:
                raise


def _locate_new_run(
    job: Job,
    read_source: SourceRunReader,
    origin_check: OriginCheck,
    out: Path | None = None,
    duplicates: Sequence[Path] = (),
) -> LocatedJob:
    """Choose a directory for a new run. Raise `InputError` if `job` has source runs and none has a usable answer."""
    named_runs = tuple(map(read_source, job.source_runs))
    source_runs = (*named_runs, *map(read_source, duplicates))
    if source_runs and not job.is_rejudging:
        heads = tuple(dict.fromkeys(run.head for run in source_runs))
        plan = job.plan.model_copy(update={"source": heads[0], "reuses": heads})
        plan = reuse_stored_altered_image_hashes(plan, source_runs)
        job = _align_stimuli_with_source_runs(replace(job, plan=plan), source_runs)
        problems = _describe_runs_without_usable_answers(job.plan, named_runs)
        if len(problems) == len(source_runs):
            raise InputError(problems[0])
        job = replace(job, notes=(*job.notes, *problems))
    directory, conflict = (out, None) if out else _find_available_directory(job.plan, origin_check)
    if _contains_plan(directory, job.plan):
        _raise_on_resume_conflict(job, origin_check.find_resume_conflict(directory))
        return _locate_resumed_run(job, directory, read_source, duplicates=duplicates)
    if not out:
        reject_rerun_of_outdated_runs(job.plan, is_sealed)
    if conflict:
        if not job.source_runs and (conflict.has_unhashed_source or _would_repay_for_unaffected_models(job, conflict)):
            _raise_on_resume_conflict(job, conflict)
        job = replace(job, notes=(*job.notes, f"{conflict}. This is a new run."))
    return LocatedJob(job, directory, is_resumed=False, source_runs=source_runs)


def _find_available_directory(plan: Plan, origin_check: OriginCheck) -> tuple[Path, ResumeConflict | None]:
    """Return the default directory or its first numbered successor without a conflict, and the last conflict."""
    directory, last_conflict, number = resolve_default_directory(plan), None, 1
    while (directory / PLAN_FILENAME).is_file() and (conflict := origin_check.find_resume_conflict(directory)):
        last_conflict = conflict
        number += 1
        directory = Path(f"{plan.compute_default_directory()}-{number}")
    return directory, last_conflict


def _would_repay_for_unaffected_models(job: Job, conflict: ResumeConflict) -> bool:
    """Return whether a new run would pay again for answers that the conflict does not concern."""
    return any(not model.abilities.runs_here and model.name not in conflict.reasons for model in job.models)


def _raise_on_resume_conflict(job: Job, conflict: ResumeConflict | None) -> None:
    if conflict is None:
        return
    directory = shlex.quote(str(conflict.directory))
    remedies = [f"{conflict}. For a new run, give another --out."]
    if _would_repay_for_unaffected_models(job, conflict):
        remedies.append(f"Add --reuse {directory} to keep the other models' answers.")
    if conflict.has_unhashed_source:
        options = " ".join(map(format_model_option, job.models))
        remedies.append(f"If the code is unchanged, resume with: rooftop run {directory} {options}")
    elif is_sealed(conflict.directory):
        remedies.append(f"For its results: rooftop report {directory}")
    raise InputError(" ".join(remedies))


def _align_stimuli_with_source_runs(job: Job, source_runs: Sequence[SourceRun]) -> Job:
    """Return `job` with the stimulus assignments of `source_runs`, if the set of images has changed since."""
    plan, study = job.plan, job.plan.study
    compatible_runs = [
        run for run in source_runs if run.plan.study.seed == study.seed and run.get_shared_agent_labels(plan)
    ]
    compatible_runs = sort_runs_by_reuse_priority(compatible_runs, plan)
    compatible_runs.sort(key=lambda run: (run.is_finished_for_plan(plan), run.plan.images == plan.images), reverse=True)
    default_assignments = study.list_stimulus_assignments()
    aligned_assignments = reassign_stimuli(
        default_assignments,
        [assignment for run in compatible_runs for assignment in run.plan.study.list_stimulus_assignments()],
    )
    if aligned_assignments == default_assignments:
        return job
    note = (
        "The pictures have changed, and the old ones keep the wordings and orders of actions that they had. "
        "So the plan's hash is not the one that this study has without --reuse."
    )
    return replace(
        job,
        plan=plan.model_copy(update={"study": study.replace_stimulus_assignments(aligned_assignments)}),
        notes=(*job.notes, note),
    )


def _describe_runs_without_usable_answers(plan: Plan, source_runs: Sequence[SourceRun]) -> list[str]:
    """Return a reason for each of `source_runs` that has no answer for `plan`."""
    reasons = []
    for run in source_runs:
        if not run.get_shared_agent_labels(plan):
            labels = ", ".join(model.label for model in run.plan.models)
            reasons.append(f"--reuse needs a model with the same label and settings as in {run.directory}: {labels}.")
        elif run.exclusion_reasons and not has_shared_call(plan, run):
            reasons.append(f"--reuse cannot use {run.directory}: {'; '.join(run.exclusion_reasons)}. Leave it out.")
        elif not has_shared_call(plan, run):
            difference = next(plan.iter_differences(run.plan, fields={"study"}), "it holds no answer of these models")
            reasons.append(
                f"--reuse found no call in {run.directory} that this study makes too: {difference}. Leave it out."
            )
    return reasons
