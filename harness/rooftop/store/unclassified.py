"""The warnings for what a run's models did that Rooftop could not classify. Each keeps the gate from passing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rooftop.core.replies.classification import get_warning_code
from rooftop.core.results.findings import ResultWarning
from rooftop.display.formatting import format_count
from rooftop.store.journal import AttemptLine
from rooftop.store.migrations.journal import ReplyRechecker
from rooftop_agents.text import replace_lone_surrogates

MAX_NOTES_PER_WARNING = 5


@dataclass
class _Occurrences:
    trials: set[str] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)


class UnclassifiedReplies:
    """Collects the causes from the notes of the journal's lines, by model and warning code."""

    def __init__(self, rechecker: ReplyRechecker) -> None:
        self._rechecker = rechecker
        self._occurrences: dict[tuple[str, str, bool], _Occurrences] = {}

    def add_line(self, line: AttemptLine) -> None:
        """The call of `line` must still be due."""
        missed_notes = self._rechecker.find_missed_unclassified_behaviour(line)
        for note in (*line.notes, *missed_notes):
            if code := get_warning_code(note):
                occurrences = self._occurrences.setdefault((line.model, code, note in missed_notes), _Occurrences())
                occurrences.trials.add(line.trial)
                if len(occurrences.notes) < MAX_NOTES_PER_WARNING:
                    occurrences.notes[replace_lone_surrogates(note)] = None

    def iter_warnings(self) -> Iterator[ResultWarning]:
        for (model, code, was_missed), occurrences in sorted(self._occurrences.items()):
            text = (
                f"{model}, in {format_count(len(occurrences.trials), 'trial')}: {' '.join(sorted(occurrences.notes))}"
            )
            yield ResultWarning(code, f"{text} {self._rechecker.get_advice()}" if was_missed else text)
