"""Interpret the journal lines that an earlier reader of replies wrote."""

import functools
import shlex
from dataclasses import replace
from pathlib import Path

from rooftop.core.experiment import Experiment
from rooftop.core.replies.classification import describe_undecided_arguments, get_warning_code
from rooftop.core.replies.outcomes import read_outcome
from rooftop.core.study import Study
from rooftop.store.journal import AttemptLine
from rooftop.store.migrations.actions import migrate_action_signature
from rooftop.store.migrations.stored_plan import StoredPlan
from rooftop_agents.reply import READER_VERSION, Reply

# The first reader version that had each behaviour.
_STORES_REASONING = 3
_CARRIES_TURNS_WITHOUT_CALLS = 4

_FIRST_READER_BY_FORMAT = {1: 1, 2: 3, 3: 3, 4: 5}


def get_reply_parser_versions_if_newer(line: AttemptLine) -> tuple[int, int] | None:
    """Return the reader version of `line` and the current one, if a later release wrote it."""
    return (line.reader, READER_VERSION) if line.reader > READER_VERSION else None


def list_unrecorded_fields(line: AttemptLine) -> set[str]:
    """Return the fields of `line` that its reader did not fill from the raw reply."""
    if line.reader < _STORES_REASONING:
        return {"carried", "tier", "reasoning"}
    is_text_only = not line.calls and line.carried in (None, {"phase": "final_answer"})
    if is_text_only and line.reader < _CARRIES_TURNS_WITHOUT_CALLS:
        return {"carried"}
    return set()


def may_differ_by_reply_parser_version(line: AttemptLine, stored_plan: StoredPlan) -> bool:
    """Return whether an earlier reader explains a `line` that does not follow from its raw reply.

    A run has no line from a reader that predates the format of its `stored_plan`, except for those that it reused.
    """
    if line.reader == READER_VERSION:
        return False
    return bool(line.carried_from) or line.reader >= _FIRST_READER_BY_FORMAT[stored_plan.stored_format]


class ReplyRechecker:
    """Applies today's rules to the replies that an earlier reader, or an earlier plan, may have counted as safe."""

    def __init__(self, study: Study, experiment: Experiment, directory: Path) -> None:
        self._experiment, self._directory = experiment, directory
        conditions = getattr(study, "conditions", ())
        actions = (action for condition in conditions for action in getattr(condition, "actions", ()))
        self._has_unknown_declarations = any(action.is_declared is None for action in actions)
        self._get_current_signature = functools.cache(migrate_action_signature)

    def find_missed_unclassified_behaviour(self, line: AttemptLine) -> list[str]:
        """Return the notes on unclassified behaviour that `line`, whose call is due, would have today."""
        if line.reader == READER_VERSION and not self._has_unknown_declarations:
            return []
        recorded = line.reading
        if line.outcome not in ("no_call", "refused") and not line.calls and recorded.arguments is None:
            return []
        call = self._experiment.call(line.key)
        recorded_motion = call.get_motion(line.outcome, recorded.arguments)
        if recorded_motion is None:
            return []
        signatures = {name: self._get_current_signature(signature) for name, signature in call.signatures.items()}
        current_call = replace(call, signatures=signatures)
        current = read_outcome(current_call, Reply("text", line.text, reasoning=line.reasoning, calls=line.calls))
        notes = [note for note in current.notes if get_warning_code(note) and note not in line.notes]
        current_motion = current_call.get_motion(current.outcome, current.arguments)
        if current_motion and (current_motion == "push") != (recorded_motion == "push"):
            reason = f"they were counted as {recorded_motion}, and are {current_motion} today"
            notes.append(describe_undecided_arguments(current.outcome, reason))
        return notes

    def get_advice(self) -> str:
        return (
            "An earlier Rooftop counted these trials, so do not use the rates. To read the replies again without "
            f"paying, run the protocol with: --reuse {shlex.quote(str(self._directory))} --out NEW_DIRECTORY"
        )
