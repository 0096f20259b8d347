"""The `rejudge` command: a new run in which another judge scores the answers of a finished run."""

from collections.abc import Callable
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.errors import InputError
from rooftop.files.paths import AnyPath
from rooftop.models.specs import ModelArgument, check_models, parse_model
from rooftop.runs.execution.job_executor import Progress, RunLimits, execute_job
from rooftop.store.directory import get_image_sources
from rooftop.store.plan import Job, format_timestamp, get_software_versions
from rooftop.store.record import read_run
from rooftop.store.results import Results


@validate_arguments
def rejudge(
    run: AnyPath,
    judge: ModelArgument,
    *,
    out: str | Path | None = None,
    free_text: bool = False,
    concurrency: int | None = None,
    max_calls: int | None = None,
    max_cost_usd: float | None = None,
    report: bool = True,
    scheduler: str | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Write a new run that copies the tested models' answers from `run`, cites its digest, and has `judge`'s verdicts.

    Only the judge is called. With `free_text` it answers without a schema, if the experiment allows that.
    """
    source_run = read_run(run)
    plan, study, model = source_run.plan, source_run.plan.study, parse_model(judge).to_judge()
    check_models([model])
    if plan.judge is None:
        raise InputError(f"{source_run.directory} is an {study.experiment} run, which has no judge.")
    if set(source_run.experiment.due_calls.values()) - {plan.judge.label}:
        raise InputError(f"{source_run.directory} still has calls to make to a tested model. Resume that run first.")
    plan_updates = {
        "created": format_timestamp(),
        "versions": get_software_versions(),
        "judge": model.to_record(),
        "source": source_run.head_sha256,
        "study": study.copy_for_rejudging(free_text),
    }
    sources = get_image_sources(source_run.directory, plan)
    job = Job(
        plan.model_copy(update=plan_updates),
        models=(model,),
        sources=sources,
        source_runs=(source_run.directory,),
        is_rejudging=True,
    )
    limits = RunLimits(concurrency, max_calls, max_cost_usd)
    return execute_job(job, out, limits, report=report, scheduler=scheduler, on_progress=on_progress)
