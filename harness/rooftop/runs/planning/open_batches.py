"""Prevent a run from repeating the calls that a sibling run has sent in a batch and not collected."""

import contextlib
import functools
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rooftop.core.planned_calls import iter_planned_calls
from rooftop.errors import InputError, RooftopError
from rooftop.files.paths import AnyPath
from rooftop.runs.planning.altered_images import add_altered_image_sources, generate_pending_altered_images
from rooftop.runs.planning.job import check_job
from rooftop.runs.planning.run_directory import LocatedJob, choose_run_directory
from rooftop.runs.reuse.answer_index import SourceRun, read_source_run
from rooftop.store.appender import OPEN_BATCH_MARKER
from rooftop.store.directory import JOURNAL_FILENAME, PLAN_FILENAME, is_sealed, read_plan
from rooftop.store.migrations.batches import has_legacy_batch_without_marker
from rooftop.store.plan import Job, Plan


def resolve_job_run_directory(job: Job, out: AnyPath | None, *, dry_run: bool) -> LocatedJob:
    """Choose the job's run directory, and add a note for each sibling run with an open batch.

    Unless `dry_run` is set, a new run that could repeat the calls of such a batch raises `InputError`.
    """
    located = choose_run_directory(job, out, functools.cache(read_source_run))
    if located.job.plan.study.alterations:
        located = _add_altered_images_to_job(located, dry_run=dry_run)
    notes = []
    for run in (*located.source_runs, *_iter_sibling_runs(located, has_out=bool(out))):
        if not run.open_batch_summary:
            continue
        would_repeat_calls = _would_repeat_paid_calls(located.job.plan, run)
        notes.append(_describe_open_batches(run, would_repeat_calls))
        if would_repeat_calls and not (dry_run or located.is_resumed):
            raise InputError(f"{notes[-1]}\nTo go on without them, move that directory elsewhere.")
    return replace(located, job=replace(located.job, notes=(*located.job.notes, *notes)))


def _add_altered_images_to_job(located: LocatedJob, *, dry_run: bool) -> LocatedJob:
    """Add the altered images to the job. With `dry_run`, those that no run has stored stay pending."""
    job = located.job if dry_run else generate_pending_altered_images(located.job)
    job = add_altered_image_sources(job, [located.directory, *(run.directory for run in located.source_runs)])
    if not dry_run:
        check_job(job)  # An altered image can be larger than its source.
    return replace(located, job=job)


def _iter_sibling_runs(located: LocatedJob, has_out: bool) -> Iterator[SourceRun]:
    """Yield the sibling runs that may have an open batch of one of the job's models. No other journal is read."""
    job, plan = located.job, located.job.plan
    batch_models = {agent.model for agent in plan.agents if agent.abilities.batch_factor}
    if not batch_models or is_sealed(located.directory):
        return
    parents = dict.fromkeys(
        [located.directory.parent, plan.compute_default_directory().parent, *([] if has_out else [Path()])]
    )
    candidates = [job.directory] if job.directory else []
    for parent in parents:
        candidates += sorted(plan_path.parent for plan_path in parent.glob(f"*/{PLAN_FILENAME}"))
    visited_directories = {
        directory.resolve() for directory in (located.directory, *(run.directory for run in located.source_runs))
    }
    for directory in candidates:
        if directory.resolve() in visited_directories or not _may_have_open_batch(directory):
            continue
        visited_directories.add(directory.resolve())
        with contextlib.suppress(RooftopError):
            stored_plan = read_plan(directory)[0]
            # Another seed asks for new answers.
            if stored_plan.study.seed == plan.study.seed and batch_models & {
                agent.model for agent in stored_plan.agents
            }:
                yield read_source_run(directory)


def _may_have_open_batch(directory: Path) -> bool:
    if is_sealed(directory):
        return False
    return (directory / OPEN_BATCH_MARKER).exists() or has_legacy_batch_without_marker(
        directory / PLAN_FILENAME, directory / JOURNAL_FILENAME
    )


def _would_repeat_paid_calls(plan: Plan, run: SourceRun) -> bool:
    """Whether `plan` can make a call that `run` has paid for, of a model with the same settings and any label."""

    def serialize_settings_by_label(source: Plan) -> dict[str, str]:
        return {agent.label: agent.model_dump_json(exclude={"label"}) for agent in source.agents}

    source_settings, plan_settings = serialize_settings_by_label(run.plan), serialize_settings_by_label(plan)
    waiting_labels = {label for label, _ in run.uncollected_calls}
    answered_calls = {(answer.model, answer.fingerprint) for answer in run.answers if answer.model in waiting_labels}
    paid_calls = {
        (source_settings[label], fingerprint) for label, fingerprint in answered_calls | run.uncollected_calls
    }
    calls = iter_planned_calls(plan.create_experiment(), expand_copies=True)
    return any((plan_settings[planned.label], planned.call.compute_fingerprint()) in paid_calls for planned in calls)


def _describe_open_batches(run: SourceRun, would_repeat_calls: bool) -> str:
    # A bare name could be taken for a bundled protocol's.
    argument = str(run.directory) if len(run.directory.parts) > 1 else f"./{run.directory}"
    command = shlex.join(["rooftop", "run", argument, "--max-calls", "0"])
    if would_repeat_calls:
        advice = "This run could pay for the same calls again. To have them for --reuse, first run"
    else:
        advice = "They are billed, and this run cannot use them. To collect them, run"
    return f"{run.directory} has not collected {run.open_batch_summary}. {advice}: {command}"
