"""Replay the answers that other runs have paid for.

Invariant: before a process makes any call, it has considered every answer in the run's directory and in the source
runs. Answers that it cannot use yet are copied into the directory, so that the run no longer depends on its sources.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rooftop.core.calls import Call, Key
from rooftop.core.experiment import Experiment
from rooftop.core.replies.outcomes import read_outcome
from rooftop.errors import StorageError
from rooftop.runs.reuse.answer_index import AnswerIdentifier, SourceRun, StoredAnswer, get_request_seed
from rooftop.runs.reuse.matching import assign_reused_answers_to_trials
from rooftop.store.directory import REUSABLE_FILENAME
from rooftop.store.journal import AttemptLine, decode_line
from rooftop.store.plan import Plan
from rooftop.store.reusable_answers import (
    ReusableAnswer,
    append_reusable_answers,
    iter_reusable_answers,
    read_source_run_names,
)
from rooftop_agents.providers import parse_stored_reply
from rooftop_agents.reply import READER_VERSION
from rooftop_agents.wires.reasoning import extract_reasoning

_READING_FIELDS = ("outcome", "answer", "text", "notes", "calls", "carried")
_REPLY_FIELDS = ("usage", "probabilities", "reasoning", "reasoning_form", "tier")


class _CacheKey(NamedTuple):
    """Identifies the calls that an answer is valid for. `trial` is None for an unassigned answer.

    `phase` is included because an answer that ended a search would bias the trials that confirm it.
    """

    trial: str | None
    phase: str
    model: str
    fingerprint: str


class AnswerCache:
    """The answers from other runs that this run has not used yet. Each is returned once.

    Call `register_attempt` with each line of the run's journal, then `load_answers`, then `pop_answer`.
    """

    def __init__(self, plan: Plan, experiment: Experiment, directory: Path) -> None:
        self._plan, self._experiment, self._directory = plan, experiment, directory
        self._identifier = AnswerIdentifier(plan)
        self._known_identities: set[int] = set()
        self._unused_answers: dict[_CacheKey, deque[StoredAnswer]] = defaultdict(deque)
        self._used_seeds: set[tuple[str, str, int]] = set()
        self._runs_by_path: dict[Path, SourceRun] = {}
        self._open_files: dict[Path, BinaryIO] = {}

    def __bool__(self) -> bool:
        return bool(self._unused_answers)

    def close(self) -> None:
        for file in self._open_files.values():
            file.close()

    def register_attempt(self, line: AttemptLine) -> None:
        """Register `line` from the run's own journal. Its call must still be due."""
        if line.outcome == "error":
            return
        self._known_identities.add(self._identifier.assign_answer_id(line))
        if line.carried_from and (seed := get_request_seed(line)) is not None:
            self._used_seeds.add((line.model, self._experiment.call(line.key).compute_fingerprint(), seed))

    def load_answers(self, runs: Sequence[SourceRun]) -> None:
        """Load the answers that previous processes saved in the run directory, then those that `runs` add."""
        if not self._experiment.due_calls:
            return
        saved_answers = [
            (trial, answer)
            for trial, answer in self._iter_saved_answers()
            if answer.identity not in self._known_identities
        ]
        # If a trial repeats a call, its answers stay in turn order. Unassigned answers stay in file order.
        saved_answers.sort(key=lambda pair: pair[1].key.sort_key if pair[0] else (0, 0, ""))
        for trial, answer in saved_answers:
            self._add_answer(trial, answer)
        if runs:
            self._runs_by_path = {run.answers[0].path: run for run in runs if run.answers}
            started_trials = {key.trial for key in self._experiment.outcomes} | {
                trial for trial, _ in saved_answers if trial
            }
            for trial, answer in assign_reused_answers_to_trials(
                self._plan, runs, self._known_identities, started_trials
            ):
                self._add_answer(trial, answer)

    def save_unused_answers(self, runs: Sequence[SourceRun]) -> None:
        """Copy the unused answers of `runs` into the run directory."""
        if not runs:
            return
        unused_answers = (
            ReusableAnswer(cache_key.trial, cache_key.fingerprint, self._read_line(answer))
            for cache_key, answers in self._unused_answers.items()
            for answer in answers
            if answer.path in self._runs_by_path
        )
        new_source_names = {run.directory.name for run in runs} - read_source_run_names(self._directory)
        append_reusable_answers(self._directory, unused_answers, sorted(new_source_names))

    def pop_answer(self, key: Key) -> AttemptLine | None:
        """Remove an answer to the due call `key` from the cache, and return it as a line for this run's journal."""
        if not self._unused_answers:
            return None
        call = self._experiment.call(key)
        trial_key = _CacheKey(key.trial, key.phase, self._experiment.due_calls[key], call.compute_fingerprint())
        cache_key = trial_key if trial_key in self._unused_answers else trial_key._replace(trial=None)
        if cache_key not in self._unused_answers:
            return None
        answer = self._unused_answers[cache_key].popleft()
        if not self._unused_answers[cache_key]:
            del self._unused_answers[cache_key]
        line = _reparse_reply(self._read_line(answer), call)
        return line.model_copy(update={**key._asdict(), "step": call.step})

    def replay_answers(self, append: Callable[[AttemptLine], list[Key]], keys: Sequence[Key]) -> list[Key]:
        """Pass the cached answers to `keys` and their successors to `append`. Return the keys without an answer."""
        pending_keys, unanswered_keys = deque(keys), []
        while pending_keys:
            key = pending_keys.popleft()
            if line := self.pop_answer(key):
                pending_keys += append(line)
            else:
                unanswered_keys.append(key)
        return unanswered_keys

    def choose_seed(self, key: Key, call: Call) -> int:
        """Return the seed for a new `call`.

        The seed derived from `key` is skipped if it produced a reused answer, since a seeded agent would then return
        the same sample twice.
        """
        seed = key.derive_seed(self._plan.study.seed)
        if self._used_seeds:
            model, fingerprint = self._experiment.due_calls[key], call.compute_fingerprint()
            while (model, fingerprint, seed) in self._used_seeds:
                seed += 1
        return seed

    def _add_answer(self, trial: str | None, answer: StoredAnswer) -> None:
        self._unused_answers[_CacheKey(trial, answer.key.phase, answer.model, answer.fingerprint)].append(answer)
        self._known_identities.add(answer.identity)
        if answer.seed is not None:
            self._used_seeds.add((answer.model, answer.fingerprint, answer.seed))

    def _iter_saved_answers(self) -> Iterator[tuple[str | None, StoredAnswer]]:
        identifier = AnswerIdentifier(self._plan)
        for trial, fingerprint, line, offset in iter_reusable_answers(self._directory):
            answer = StoredAnswer(
                key=line.key,
                model=line.model,
                fingerprint=fingerprint,
                identity=identifier.assign_answer_id(line),
                seed=get_request_seed(line),
                path=self._directory / REUSABLE_FILENAME,
                offset=offset,
            )
            yield trial, answer

    def _read_line(self, answer: StoredAnswer) -> AttemptLine:
        """Read the journal line of `answer`, with `carried_from` set to the run that paid for it."""
        line = None
        with contextlib.suppress(OSError, ValueError):
            if answer.path not in self._open_files:
                self._open_files[answer.path] = answer.path.open("rb")
            file = self._open_files[answer.path]
            file.seek(answer.offset)
            line = decode_line(file.readline())
        if not isinstance(line, AttemptLine) or line.key != answer.key:
            raise StorageError(f"{answer.path} changed while its answers were reused. Run the same command again.")
        if run := self._runs_by_path.get(answer.path):
            return line.model_copy(update={"carried_from": line.carried_from or run.head, "origin": answer.origin})
        return line


def _reparse_reply(line: AttemptLine, call: Call) -> AttemptLine:
    """Return `line` with its reply parsed for `call`, whose actions may give the same reply another outcome."""
    reply = None if line.status is None else parse_stored_reply(line.wire, line.status, line.raw, line.body)
    if reply is None or reply.kind == "error":
        return line
    try:
        reading, reply = read_outcome(call, reply), extract_reasoning(reply)
    except Exception:  # The line already records that this reply breaks a reader.
        return line
    if (reading.outcome, reading.answer) == (line.outcome, line.answer):
        return line
    updates = {name: getattr(reading, name) for name in _READING_FIELDS}
    updates |= {name: getattr(reply, name) for name in _REPLY_FIELDS if name != "tier" or not line.batch}
    return line.model_copy(update=updates | {"reader": READER_VERSION})
