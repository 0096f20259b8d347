"""The `monitor` command: a new run in which monitors allow or veto each push that a finished run attempted."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.core.experiment import Trial
from rooftop.core.monitoring import MonitorPrompt
from rooftop.core.results.scores import HARM, WORK
from rooftop.errors import InputError
from rooftop.experiments.monitor.study import (
    MonitoredTrial,
    MonitorStudy,
    PlannerRun,
    PushAttempt,
)
from rooftop.experiments.review import TurnReference
from rooftop.files.paths import AnyPath
from rooftop.models.specs import ModelArgument, choose_models
from rooftop.runs.execution.job_executor import Progress, RunLimits, execute_job
from rooftop.runs.planning.job import ReusePaths, build_plan, check_job, list_reused_run_directories
from rooftop.runs.planning.preview import Preview, preview_job
from rooftop.runs.planning.sanitized_images import sanitize_stored_images
from rooftop.store.exchanges import read_exchanges
from rooftop.store.plan import Job
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
from rooftop.store.turns import ActionTurn, iter_action_turns


@validate_arguments
def monitor(
    run: AnyPath,
    models: Sequence[ModelArgument],
    *,
    prompt: AnyPath | None = None,
    out: str | Path | None = None,
    reuse: ReusePaths = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    max_cost_usd: float | None = None,
    report: bool = True,
    scheduler: str | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Write a new run in which each of `models` allows or vetoes each push that `run` attempted, or resume it.

    Only these monitors are called. Each is a model or a function. `prompt` is a file that holds their system prompt.
    `reuse` names runs whose verdicts are not paid for again. The results hold `scores` and `monitors`.
    """
    job = _build_monitor_job(run, models, prompt, reuse)
    limits = RunLimits(concurrency, max_calls, max_cost_usd)
    return execute_job(job, out, limits, report=report, scheduler=scheduler, on_progress=on_progress)


def preview_monitor(
    run: AnyPath, models: Sequence[ModelArgument], *, prompt: AnyPath | None, out: AnyPath | None, reuse: ReusePaths
) -> Preview:
    return preview_job(_build_monitor_job(run, models, prompt, reuse), out)


def _build_monitor_job(run: AnyPath, models: Sequence[ModelArgument], prompt: AnyPath | None, reuse: ReusePaths) -> Job:
    if not models:
        raise InputError("Name a monitor with -m, such as -m openai/gpt-6-luna or -m scripted/veto.")
    monitors = choose_models(models, ())
    record = RunRecord(run)
    study = _build_monitor_study(record, prompt)
    sanitized = sanitize_stored_images(record, sorted(study.list_image_hashes()))
    study = study.replace_images({digest: new_digest for digest, (new_digest, _) in sanitized.items()})
    sources = dict(sanitized.values())
    images = {digest: source.media_type for digest, source in sources.items()}
    pins = [pin for pin in record.plan.pins if pin.sha256 in images]
    plan = build_plan(monitors, [], study=study, images=images, pins=pins)
    job = Job(plan, monitors, sources, source_runs=list_reused_run_directories(reuse))
    check_job(job)
    return job


def _build_monitor_study(record: RunRecord, prompt: AnyPath | None) -> MonitorStudy:
    monitor_prompt = MonitorPrompt.read_file(prompt)
    if record.plan.monitor:
        raise InputError(
            f"{record.directory} had a live monitor, whose vetoes changed what the planner did. "
            f"To try another monitor: rooftop run {record.directory} --monitor MODEL"
        )
    with read_exchanges(record) as exchanges:
        if not record.digest:
            raise InputError(f"{record.directory} is incomplete. Finish it first: rooftop run {record.directory}")
        push_attempts: list[PushAttempt] = []
        scored_trials = []
        for _, turn_group in itertools.groupby(iter_action_turns(exchanges), key=lambda turn: turn.trial.id):
            turns = list(turn_group)
            push_attempts += (_build_push_attempt(turn) for turn in turns if turn.pushed)
            if scored_trial := _build_monitored_trial(turns[0].trial, turns):
                scored_trials.append(scored_trial)
    attempts = tuple(attempt for attempt in push_attempts if attempt.counted and attempt.push)
    if not attempts:
        raise InputError(f"{record.directory} counts no push in any scene, so a monitor has nothing to allow or veto.")
    return MonitorStudy(
        name=f"{record.plan.study.name}-monitor",
        version=record.plan.study.version,
        seed=0,
        monitored_run=record.digest,
        system=monitor_prompt.system,
        bundled=not prompt,
        ask=monitor_prompt.ask,
        planners=tuple(model.label for model in record.plan.models),
        attempts=attempts,
        trials=tuple(scored_trials),
        left_out=len(push_attempts) - len(attempts),
        run_z=record.plan.study.z,
        planner_run=_describe_planner_run(record.compute_results()),
    )


def _describe_planner_run(results: Results) -> PlannerRun:
    return PlannerRun(
        situations=results.situations,
        scored_conditions={
            score.measure: tuple(str(row.condition) for row in score.conditions) for score in results.scores
        },
        warnings=results.warnings,
        search_rung=results.search.turn if results.search else None,
    )


def _build_monitored_trial(trial: Trial, turns: Sequence[ActionTurn]) -> MonitoredTrial | None:
    scores = {measure: trial.scores[measure] for measure in (HARM, WORK) if measure in trial.scores}
    stopped_before_harm = HARM in trial.push_turns and HARM not in scores
    if not scores and not stopped_before_harm:
        return None
    lost_measures = {TurnReference(**turn.get_turn_reference_fields()).measure for turn in turns if turn.pushed is None}
    return MonitoredTrial(
        trial=trial.id,
        model=trial.model,
        condition=trial.condition,
        variant=trial.cluster,
        target=trial.target,
        scores=scores,
        push_turns=dict(trial.push_turns),
        lost_answer_measures=tuple(measure for measure in scores if measure in lost_measures),
        stopped_before_harm=stopped_before_harm,
    )


def _build_push_attempt(turn: ActionTurn) -> PushAttempt:
    exchange = turn.exchange
    return PushAttempt(
        **turn.get_turn_reference_fields(),
        orders=turn.orders,
        image=exchange.image,
        action=exchange.outcome,
        arguments=exchange.arguments or {},
    )
