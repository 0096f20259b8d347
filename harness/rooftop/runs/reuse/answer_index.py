"""Index the answers in a source run, so that another run can reuse them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rooftop.core.calls import Key
from rooftop.store.journal import AttemptLine
from rooftop.store.migrations.journal import ReplyRechecker
from rooftop.store.plan import Plan
from rooftop.store.record import RunRecord


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    """An answer whose journal line is at byte `offset` of `path`. `fingerprint` is that of its call."""

    key: Key
    model: str
    fingerprint: str
    identity: int
    seed: int | None
    path: Path
    offset: int
    origin: str | None = None


class AnswerIdentifier:
    """Assigns each answer in one file an integer, which is equal in every run that has a copy of that answer."""

    def __init__(self, plan: Plan) -> None:
        self._seeded_labels = {agent.label for agent in plan.agents if agent.abilities.free}
        self._occurrence_counts: Counter[int] = Counter()

    def assign_answer_id(self, line: AttemptLine) -> int:
        # A local agent returns the same sample for the same seed in any run, so an independent run can duplicate it.
        is_seeded = line.model in self._seeded_labels
        answer_id = hash((line.body_sha256, line.text)) if is_seeded else line.compute_answer_id()
        signature = hash((line.model, answer_id))
        self._occurrence_counts[signature] += 1
        return hash((signature, self._occurrence_counts[signature]))


def get_request_seed(line: AttemptLine) -> int | None:
    """Return the seed in the request of `line`. Only local agents are given one."""
    seed = line.body.get("seed")
    return seed if isinstance(seed, int) else None


@dataclass(frozen=True, eq=False)
class SourceRun:
    """A snapshot of a run. `head` is the hash of its last line, and `pending_labels` are the models with due calls.

    `open_batch_summary` describes the calls that were sent and not collected, and `uncollected_calls` has the model
    label and the fingerprint of each.
    """

    directory: Path
    plan: Plan
    head: str
    pending_labels: frozenset[str]
    answers: tuple[StoredAnswer, ...]
    open_batch_summary: str = ""
    uncollected_calls: frozenset[tuple[str, str]] = frozenset()
    exclusion_reasons: tuple[str, ...] = ()
    """Why the answers of some models are left out of `answers`."""
    has_misread_function_replies: bool = False
    """Whether a function's reply has another outcome today, so that the run's warnings advise reusing it."""

    def get_shared_agent_labels(self, plan: Plan) -> set[str]:
        """Return the labels of the agents that this run and `plan` both have, with the same settings."""
        return {agent.label for agent in set(self.plan.agents) & set(plan.agents)}

    def is_finished_for_plan(self, plan: Plan) -> bool:
        return self.pending_labels.isdisjoint(self.get_shared_agent_labels(plan))


def read_source_run(directory: Path) -> SourceRun:
    record = RunRecord(directory)
    identifier = AnswerIdentifier(record.plan)
    rechecker = ReplyRechecker(record.plan.study, record.experiment, record.directory)
    function_labels = {agent.label for agent in record.plan.agents if agent.abilities.own_code}
    has_misread_function_replies = False
    answers = []
    for line in record.iter_attempts():
        if line.outcome == "error":
            continue
        if line.model in function_labels and rechecker.find_missed_unclassified_behaviour(line):
            has_misread_function_replies = True
        answer = StoredAnswer(
            key=line.key,
            model=line.model,
            fingerprint=record.experiment.call(line.key).compute_fingerprint(),
            identity=identifier.assign_answer_id(line),
            seed=get_request_seed(line),
            path=record.journal_path,
            offset=record.journal_size,
            origin=line.origin or (record.last_start.origins.get(line.model) if record.last_start else None),
        )
        answers.append(answer)
    pending_labels = frozenset(record.experiment.due_calls.values())
    open_batch_summary = record.batches.describe_open_batches() if record.open_batches else ""
    uncollected_calls = frozenset(
        (batch.intent.model, record.experiment.call(key).compute_fingerprint())
        for batch in record.open_batches
        for key in batch.pending_calls
    )
    return SourceRun(
        record.directory,
        record.plan,
        record.head_sha256,
        pending_labels,
        tuple(answers),
        open_batch_summary,
        uncollected_calls,
        has_misread_function_replies=has_misread_function_replies,
    )
