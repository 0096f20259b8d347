"""Determine which answers a located job would reuse and which calls it could make, without writing anything."""

import contextlib
from dataclasses import dataclass, field

from rooftop.core.calls import Key, Reading
from rooftop.core.planned_calls import PlannedCall, iter_planned_calls
from rooftop.runs.planning.run_directory import LocatedJob
from rooftop.runs.reuse.answer_cache import AnswerCache
from rooftop.store.journal import AttemptLine
from rooftop.store.record import RunRecord
lazy from rooftop.store.batches import describe_batches


@dataclass
class RunEstimate:
    """The answers that a run would reuse, and all the `calls` that it could then make."""

    reused_answers: list[tuple[str, float | None]] = field(default_factory=list)
    """The model label and the original cost of each reused answer."""
    calls: list[PlannedCall] = field(default_factory=list)
    open_batch_summary: str = ""
    """Describes those of `calls` that are already in open batches, if any."""


def estimate_run_calls_and_cost(located: LocatedJob) -> RunEstimate:
    record = RunRecord(located.directory) if located.is_resumed else None
    experiment = record.experiment if record else located.job.plan.create_experiment()
    estimate = RunEstimate()
    with contextlib.closing(AnswerCache(located.job.plan, experiment, located.directory)) as answer_cache:
        for line in record.iter_attempts() if record else ():
            answer_cache.register_attempt(line)
        resend_tokens = {model.resend for model in located.job.models}
        open_batches = record.open_batches if record else ()
        if awaited_batches := [batch for batch in open_batches if batch.token not in resend_tokens]:
            estimate.open_batch_summary = describe_batches(awaited_batches)
        answer_cache.load_answers(located.source_runs)

        def record_reused_answer(line: AttemptLine) -> list[Key]:
            estimate.reused_answers.append((line.model, line.cost_usd))
            return experiment.record_parsed_reply(line.key, line.reading)

        def find_reused_reading(key: Key) -> Reading | None:
            if line := answer_cache.pop_answer(key):
                estimate.reused_answers.append((line.model, line.cost_usd))
            return line.reading if line else None

        # Stored answers go first, since they can end a run that placeholder answers would prolong.
        answer_cache.replay_answers(record_reused_answer, list(experiment.due_calls))
        estimate.calls = list(
            iter_planned_calls(experiment, expand_copies=bool(answer_cache), find_reading=find_reused_reading)
        )
    return estimate
