"""Execute a job: lock its directory, replay its journal and source runs, make the due calls, and write the results."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from rooftop.compute.event_loop import run_coroutine
from rooftop.compute.workers import open_cluster
from rooftop.errors import InputError
from rooftop.files.paths import AnyPath
from rooftop.models.agents import build_agents
from rooftop.models.prices import Price, find_price
from rooftop.runs.execution.budget import Budget
from rooftop.runs.execution.exit_guard import treat_os_exit_zero_as_failure
from rooftop.runs.execution.model_queue import build_model_queues
from rooftop.runs.execution.replies import recover_unparsed_reply_after_crash
from rooftop.runs.execution.runner import Runner
from rooftop.runs.planning.open_batches import resolve_job_run_directory
from rooftop.runs.planning.run_directory import LocatedJob
from rooftop.runs.reuse.answer_cache import AnswerCache
from rooftop.store.appender import open_appender
from rooftop.store.derived_files import register_derived_files
from rooftop.store.directory import (
    PLAN_FILENAME,
    REUSABLE_FILENAME,
    check_image_sources,
    check_run_directory,
    encode_plan,
    lock_run_directory,
    populate_run_directory,
)
from rooftop.store.journal import AttemptLine, SealLine
from rooftop.store.labels import write_label_set
from rooftop.store.plan import Job
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
from rooftop_agents.agent import Agent
lazy from rooftop.reports.report import write_derived_files

MAX_CONCURRENCY = 1024

log = logging.getLogger("rooftop")


@dataclass(frozen=True)
class RunLimits:
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost_usd: float | None = None


@dataclass(frozen=True)
class Progress:
    """The progress of a run. `cost_usd` is None if it is unknown.

    `waiting_calls` are in batches at a provider, the oldest of which was sent at `waiting_since`.
    """

    folder: Path
    trials_done: int
    trials: int
    calls: int
    errors: int
    cost_usd: float | None
    waiting_calls: int = 0
    waiting_since: datetime | None = None


@treat_os_exit_zero_as_failure()
def execute_job(
    job: Job,
    out: AnyPath | None,
    limits: RunLimits,
    *,
    report: bool,
    scheduler: str | None,
    on_progress: Callable[[Progress], None] | None,
) -> Results:
    """Start or resume the run of `job`, make as many calls as `limits` allow, and return the results."""
    prices = {model.name: find_price(model) for model in job.models}
    _check_limits(limits, prices)
    check_image_sources(job)
    located = resolve_job_run_directory(job, out, dry_run=False)
    job, directory = located.job, located.directory
    for note in job.notes:
        log.warning("note: %s", note)
    if any(model.function for model in job.models):
        directory = directory.absolute()  # A function may call os.chdir.
    with open_cluster(scheduler) as executor:
        get_agents = functools.cache(lambda: build_agents(job.models, executor))
        # A finished run needs no key, and a new run must fail on a missing key before it creates its directory.
        if not (located.is_resumed and located.is_verified):
            get_agents()
        with _claim_directory(directory, job) as restore_files:
            record = RunRecord(directory)
            stop_reasons = _execute_pending_calls_and_seal(
                record,
                located,
                limits,
                prices,
                get_agents=get_agents,
                restore_files=restore_files,
                on_progress=on_progress,
            )
            if record.digest:
                (directory / REUSABLE_FILENAME).unlink(missing_ok=True)
            for label_set in job.label_sets:
                register_derived_files(record, write_label_set(directory, label_set))
            results = replace(record.compute_results(), stopped=stop_reasons)
            if report:
                results = write_derived_files(record, results, scheduler)
    paths = tuple(located.directory / path.relative_to(directory) for path in results.files)
    return replace(results, folder=located.directory, files=paths)


def _execute_pending_calls_and_seal(
    record: RunRecord,
    located: LocatedJob,
    limits: RunLimits,
    prices: Mapping[str, Price | None],
    *,
    get_agents: Callable[[], Mapping[str, Agent]],
    restore_files: Callable[[], None],
    on_progress: Callable[[Progress], None] | None,
) -> tuple[str, ...]:
    """Read the journal of `record`, answer its due calls, and seal it. Return why any calls are still pending."""
    budget = Budget(record, prices, limits.max_calls, limits.max_cost_usd)
    stop_reasons: tuple[str, ...] = ()
    with contextlib.closing(AnswerCache(record.plan, record.experiment, record.directory)) as answer_cache:

        def count_attempt(line: AttemptLine) -> None:
            budget.count_attempt(line)
            answer_cache.register_attempt(line)

        for line in record.iter_attempts():
            count_attempt(line)
        if record.digest:
            _log_already_finished(record)
            if not record.unterminated_line:
                return stop_reasons
        with open_appender(record, restore_files, count_attempt) as append:
            recover_unparsed_reply_after_crash(record, append, prices, count_attempt)
            answer_cache.load_answers(located.source_runs)
            unanswered_keys = answer_cache.replay_answers(append, record.list_unsent_keys())
            if unanswered_keys or record.open_batches:
                answer_cache.save_unused_answers(located.source_runs)
                queues = build_model_queues(record, located.job, get_agents(), prices, limits.concurrency)
                notify_progress = functools.partial(_notify_progress, record, on_progress)
                runner = Runner(record, append, queues, budget, answer_cache, notify_progress)
                stop_reasons = run_coroutine(runner.run_calls(), runner.request_shutdown)
            if not record.experiment.due_calls and not record.digest:
                # A sealed run is never opened for writing again, so a kill after the seal would leave the file.
                append.pending_reply.close()
                append(SealLine())
    return stop_reasons


@contextlib.contextmanager
def _claim_directory(directory: Path, job: Job) -> Iterator[Callable[[], None]]:
    """Lock `directory` and write the files of `job` to it. Yield a function that restores any that are deleted."""
    with lock_run_directory(directory):
        if check_run_directory(directory, job.plan):
            stored_plan = (directory / PLAN_FILENAME).read_bytes()
        else:
            stored_plan = encode_plan(job.plan)
            # Answers that a killed process left here belong to another plan.
            (directory / REUSABLE_FILENAME).unlink(missing_ok=True)
        populate_run_directory(directory, job, stored_plan)
        sources = {digest: replace(source, path=source.path.absolute()) for digest, source in job.sources.items()}
        yield functools.partial(populate_run_directory, directory, replace(job, sources=sources), stored_plan)


def _log_already_finished(record: RunRecord) -> None:
    origins = dict.fromkeys(origin for account in record.ledger.accounts.values() for origin in account.origins)
    log.warning(
        "%s was already finished, so no call was made. It began at %s, with answers from %s. "
        "For new answers, give another --out or --seed.",
        record.directory,
        record.plan.created,
        "; ".join(origins),
    )


def _check_limits(limits: RunLimits, prices: Mapping[str, Price | None]) -> None:
    if limits.concurrency is not None and not 1 <= limits.concurrency <= MAX_CONCURRENCY:
        raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}, not {limits.concurrency}.")
    for flag, limit in (("--max-calls", limits.max_calls), ("--max-cost", limits.max_cost_usd)):
        if limit is not None and not limit >= 0:
            raise InputError(f"{flag} must be 0 or more, not {limit}.")
    unpriced_labels = [label for label, price in prices.items() if price is None]
    if limits.max_cost_usd is not None and unpriced_labels:
        raise InputError(
            f"--max-cost needs a price for every model, and it is unknown for {', '.join(unpriced_labels)}. Give it "
            "in US dollars per million tokens, as in -m PROVIDER/MODEL,input_price=3,output_price=15, or use "
            "--max-calls."
        )


def _notify_progress(record: RunRecord, on_progress: Callable[[Progress], None] | None) -> None:
    if on_progress is None:
        return
    usage, trial_counts = record.ledger.compute_total_usage(), record.experiment.get_progress()
    progress = Progress(record.directory, *trial_counts, usage.attempts, usage.errors, usage.cost_usd)
    if batches := record.open_batches:
        waiting_count = sum(len(batch.pending_calls) for batch in batches)
        progress = replace(progress, waiting_calls=waiting_count, waiting_since=batches[0].start_time)
    on_progress(progress)
