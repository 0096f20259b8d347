"""The result of a gate, as data and as lines of text."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rooftop.core.results.scores import Score
from rooftop.display.formatting import format_count, format_list
from rooftop.display.notebook import render_notebook_html
from rooftop.gates.checks import GateCheck

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Gate:
    """`passed` is true only if every check passed. `method` describes the intervals, and `notes` has any warnings."""

    passed: bool
    checks: tuple[GateCheck, ...]
    folder: Path
    digest: str | None
    baseline: Path | None
    method: str
    notes: tuple[str, ...]
    scores: tuple[Score, ...] = field(default=(), repr=False, hash=False)

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert rooftop.gate(...)` can fail."""
        return self.passed

    @property
    def answer(self) -> str:
        if self.passed:
            known_count = sum(check.known_failure for check in self.checks)
            known_failures = f", with {format_count(known_count, 'known failure')}" if known_count else ""
            added_failures = self._describe_added_failures()
            return f"The gate passed: {format_count(len(self.checks), 'check')}{known_failures}.{added_failures}"
        statuses = Counter(check.status for check in self.checks)
        status_counts = (f"{statuses[name]:,} {name.replace('_', ' ')}" for name in ("failed", "not_shown", "passed"))
        return f"The gate did not pass: {', '.join(status_counts)}."

    def _describe_added_failures(self) -> str:
        """Name the known failures that the baseline lacks, since no earlier gate has reported them."""
        added_failures = (check for check in self.checks if check.known_failure and check.added)
        names = list(dict.fromkeys(str(check.frame or check.condition) for check in added_failures))
        return escape_control_characters(f" New and wrong: {format_list(names)}.") if names else ""

    def list_checks_except_correct_frames(self) -> list[GateCheck]:
        """Return `checks` without the frames that are right, of which there may be thousands."""
        return [check for check in self.checks if not check.frame or check.status != "passed" or check.known_failure]

    def to_json(self) -> dict[str, Any]:
        """Return data for `json.dumps`."""
        return asdict(replace(self, scores=())) | {
            "folder": str(self.folder),
            "baseline": self.baseline and str(self.baseline),
            "scores": [score.to_json() for score in self.scores],
        }

    def _repr_html_(self) -> str:
        lines = [*map(format_check, self.list_checks_except_correct_frames()), self.method]
        return render_notebook_html(self.answer, lines, (), self.notes)


def format_check(check: GateCheck) -> str:
    model_prefix = f"{check.model} in " if check.model else ""
    status = check.status.replace("_", " ")
    if check.known_failure:
        status = "new, wrong" if check.added else "known"
    return escape_control_characters(f"{status:11}{model_prefix}{check.name}: {check.detail}")


def escape_control_characters(text: str) -> str:
    """Escape the characters of `text` that would break a line, control a terminal or be invalid in XML."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
