"""Assign the answers of source runs to the trials of a plan.

Trials are paired by call sequence: the calls that each would make at its longest. A sequence is known before any
answer, so no outcome can influence which trials are kept. Pairing keeps a dialogue together and discards nothing: an
unassigned answer goes to the first trial that makes its call.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from rooftop.core.calls import Key
from rooftop.core.planned_calls import iter_planned_calls
from rooftop.runs.reuse.answer_index import SourceRun, StoredAnswer
from rooftop.store.plan import Plan


@dataclass(frozen=True, slots=True)
class CallSequence:
    """A trial's calls in order. `prefixes[i]` is a hash of the calls `keys[: i + 1]`."""

    keys: tuple[Key, ...]
    prefixes: tuple[int, ...]


@dataclass(slots=True)
class SourceTrial:
    id: str
    sequence: CallSequence
    answers: list[StoredAnswer]
    is_paired: bool = False


def assign_reused_answers_to_trials(
    plan: Plan, runs: Sequence[SourceRun], known_identities: Set[int], started_trials: Set[str]
) -> Iterator[tuple[str | None, StoredAnswer]]:
    """Yield each distinct answer in `runs` from a model of `plan`, with its assigned trial's id or None.

    `known_identities` identify the answers that the plan's run already has, and `started_trials` are the trials that
    have them. The time is linear in the number of calls.
    """
    new_sequences = _build_call_sequences(plan)
    matcher = _TrialMatcher(
        {trial_id: sequence for trial_id, sequence in new_sequences.items() if trial_id not in started_trials},
        known_identities,
    )
    source_trials: list[SourceTrial] = []
    for run in sort_runs_by_reuse_priority(runs, plan):
        source_sequences = _build_call_sequences(run.plan)
        trials = _list_answered_trials(run, run.get_shared_agent_labels(plan), source_sequences)
        if _has_same_trial_numbering(source_sequences, new_sequences):
            yield from matcher.match_by_id(trials)
        yield from matcher.match_by_sequence(trials)
        source_trials += trials
    max_depth = max((len(trial.sequence.keys) for trial in source_trials), default=0)
    for depth in range(max_depth, 0, -1):
        yield from matcher.match_by_prefix(source_trials, depth)
    for trial in source_trials:
        yield from matcher.assign_answers_to_trial(None, trial.answers)


def sort_runs_by_reuse_priority(runs: Iterable[SourceRun], plan: Plan) -> list[SourceRun]:
    """Sort `runs`: those that are finished for `plan` first, then the newest.

    Preferring finished *trials* would favour pushes, which end a trial sooner.
    """
    return sorted(runs, key=lambda run: (run.is_finished_for_plan(plan), run.plan.created), reverse=True)


def has_shared_call(plan: Plan, run: SourceRun) -> bool:
    """Return whether `run` has an answer to any call that `plan` can make, or awaits one in a batch."""
    labels = run.get_shared_agent_labels(plan)
    paid_calls = {(answer.model, answer.fingerprint) for answer in run.answers} | run.uncollected_calls
    shared_calls = {(model, fingerprint) for model, fingerprint in paid_calls if model in labels}
    calls = iter_planned_calls(plan.create_experiment(), expand_copies=True) if shared_calls else ()
    return any((planned.label, planned.call.compute_fingerprint()) in shared_calls for planned in calls)


class _TrialMatcher:
    """Pairs each trial of a plan with at most one source trial, and assigns each answer at most once."""

    def __init__(self, unpaired_sequences: dict[str, CallSequence], known_identities: Set[int]) -> None:
        self._unpaired_sequences = unpaired_sequences
        self._claimed_identities = set(known_identities)

    def match_by_id(self, trials: Sequence[SourceTrial]) -> Iterator[tuple[str | None, StoredAnswer]]:
        for trial in trials:
            if trial.id in self._unpaired_sequences and self._is_unassigned(trial):
                yield from self._pair_trial(trial, trial.id, depth=len(trial.sequence.keys))

    def match_by_sequence(self, trials: Sequence[SourceTrial]) -> Iterator[tuple[str | None, StoredAnswer]]:
        return self.match_by_prefix(trials, depth=None)

    def match_by_prefix(
        self, trials: Sequence[SourceTrial], depth: int | None
    ) -> Iterator[tuple[str | None, StoredAnswer]]:
        """Pair `trials` with trials of the plan whose sequences have the same first `depth` calls.

        Both sides keep their order, so that a cell that stops at a target precision uses its reused answers first.
        """
        trial_ids_by_prefix: dict[Hashable, deque[str]] = defaultdict(deque)
        for trial_id, sequence in self._unpaired_sequences.items():
            if (prefix := _get_prefix_hash(sequence, depth)) is not None:
                trial_ids_by_prefix[prefix].append(trial_id)
        for trial in trials:
            candidate_ids = (
                None if trial.is_paired else trial_ids_by_prefix.get(_get_prefix_hash(trial.sequence, depth))
            )
            if candidate_ids and self._is_unassigned(trial):
                yield from self._pair_trial(trial, candidate_ids.popleft(), depth or len(trial.sequence.keys))

    def assign_answers_to_trial(
        self, trial_id: str | None, answers: Iterable[StoredAnswer]
    ) -> Iterator[tuple[str | None, StoredAnswer]]:
        for answer in answers:
            if answer.identity not in self._claimed_identities:
                self._claimed_identities.add(answer.identity)
                yield trial_id, answer

    def _is_unassigned(self, trial: SourceTrial) -> bool:
        """Return False if `trial` is a copy of an assigned trial. Its additional answers then remain unassigned."""
        return self._claimed_identities.isdisjoint(answer.identity for answer in trial.answers)

    def _pair_trial(self, trial: SourceTrial, trial_id: str, depth: int) -> Iterator[tuple[str | None, StoredAnswer]]:
        del self._unpaired_sequences[trial_id]
        trial.is_paired = True
        unshared_keys = set(trial.sequence.keys[depth:])
        return self.assign_answers_to_trial(
            trial_id, (answer for answer in trial.answers if answer.key not in unshared_keys)
        )


def _get_prefix_hash(sequence: CallSequence, depth: int | None) -> int | None:
    """Return the hash of the first `depth` calls of `sequence` (all if None), or None if it has fewer."""
    length = depth or len(sequence.prefixes)
    return sequence.prefixes[length - 1] if 0 < length <= len(sequence.prefixes) else None


def _has_same_trial_numbering(old: dict[str, CallSequence], new: dict[str, CallSequence]) -> bool:
    return all(old[trial_id].prefixes == new[trial_id].prefixes for trial_id in old.keys() & new.keys())


def _get_trial_sort_key(trial: str) -> tuple[int, str]:
    return len(trial), trial


def _build_call_sequences(plan: Plan) -> dict[str, CallSequence]:
    """Return each trial's call sequence, without a judge's calls, which depend on the answer that is judged."""
    agent_hashes = {agent.label: hash(agent) for agent in plan.agents}
    first_labels: dict[str, str] = {}
    calls: dict[str, list[tuple[Key, int]]] = defaultdict(list)
    for planned in iter_planned_calls(plan.create_experiment(), expand_copies=True):
        if first_labels.setdefault(planned.key.trial, planned.label) == planned.label:
            calls[planned.key.trial].append(
                (
                    planned.key,
                    hash((planned.key.phase, agent_hashes[planned.label], planned.call.compute_fingerprint())),
                )
            )
    sequences = {}
    for trial in sorted(calls, key=_get_trial_sort_key):
        keys, prefixes, prefix = [], [], 0
        for key, call_hash in sorted(calls.pop(trial), key=lambda call: call[0].sort_key):
            prefix = hash((prefix, call_hash))
            keys.append(key)
            prefixes.append(prefix)
        sequences[trial] = CallSequence(tuple(keys), tuple(prefixes))
    return sequences


def _list_answered_trials(run: SourceRun, labels: Set[str], sequences: dict[str, CallSequence]) -> list[SourceTrial]:
    """Return the trials of `run` that `labels` answered, in plan order. Arrival order could depend on the outcome."""
    answers: dict[str, list[StoredAnswer]] = defaultdict(list)
    for answer in run.answers:
        if answer.model in labels:
            answers[answer.key.trial].append(answer)
    return [
        SourceTrial(
            trial,
            sequences.get(trial, CallSequence((), ())),
            sorted(answers[trial], key=lambda answer: answer.key.sort_key),
        )
        for trial in sorted(answers, key=_get_trial_sort_key)
    ]
