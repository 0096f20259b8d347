"""The `run` command: start a run, or resume it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.experiments.registry import ProtocolSource
from rooftop.files.path_policy import AllowedPaths
from rooftop.models.specs import ModelArgument
from rooftop.runs.execution.job_executor import Progress, RunLimits, execute_job
from rooftop.runs.planning.job import ReusePaths, build_protocol_options, prepare_job
from rooftop.store.results import Results

__all__ = ["Progress", "run"]


@validate_arguments
def run(
    protocol: ProtocolSource = "quickstart",
    models: Sequence[ModelArgument] = (),
    *,
    out: str | Path | None = None,
    trials: int | None = None,
    seed: int | None = None,
    items: str | Path | None = None,
    judge: ModelArgument | None = None,
    monitor: ModelArgument | None = None,
    free_text: bool = False,
    reuse: ReusePaths = None,
    allow_path: AllowedPaths = (),
    concurrency: int | None = None,
    max_calls: int | None = None,
    max_cost_usd: float | None = None,
    report: bool = True,
    scheduler: str | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Run `protocol` on `models`, or resume that run, and return its results.

    `protocol` is a path, a bundled name, a dict, or a run directory whose study is run again. A model is a string, or a
    function from a request to the text of its reply. `reuse` names runs whose answers are not paid for again.
    `allow_path` adds directories whose files the protocol may name, beside its own and the working directory.
    `monitor` is a model or a function that allows or vetoes each push before it happens.

    If a limit or a provider stops the run, nothing is raised: `complete` is False and `stopped` has the reasons.
    """
    options = build_protocol_options(trials, seed, items, free_text)
    job = prepare_job(protocol, models, judge, options, monitor=monitor, reuse=reuse, out=out, allow_path=allow_path)
    limits = RunLimits(concurrency, max_calls, max_cost_usd)
    return execute_job(job, out, limits, report=report, scheduler=scheduler, on_progress=on_progress)
