"""Link the counts on a comparison's page to their trials in each run's own report."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from rooftop.core.results.scores import Score
from rooftop.display.selection import TrialSelection
from rooftop.store.directory import REPORT_FILENAME
from rooftop.store.record import RunRecord
from rooftop.version import VERSION


@dataclass(frozen=True)
class ReportTrials(TrialSelection):
    """Trials in the report at the relative URL `report_url`."""

    report_url: str = ""

    @property
    def url(self) -> str:
        return self.report_url + super().url


class RunLinks:
    """The links from `page` into the report of `record`. There are none if either is missing."""

    def __init__(self, record: RunRecord, page: Path | None) -> None:
        report = record.directory / REPORT_FILENAME
        self._report_url = ""
        self._trial_counts: Counter[tuple[str, str, str, bool]] = Counter()
        if page is None or not _is_current_report(report):
            return
        self._report_url = quote(Path(os.path.relpath(report.resolve(), page.resolve().parent)).as_posix())
        self._trial_counts.update(
            (trial.model, trial.condition, name, value)
            for trial in record.experiment.trials()
            for name, value in {**trial.facts, **trial.tags}.items()
            if isinstance(value, bool)
        )

    def select_trials(self, score: Score) -> tuple[TrialSelection | None, TrialSelection | None]:
        """Return the trials of `score.count` and of `score.n`, if the report's filters give exactly those."""
        conditions = tuple(str(row.condition) for row in score.conditions or (score,))
        true_count, false_count = (
            sum(self._trial_counts[score.model, condition, score.measure, value] for condition in conditions)
            for value in (True, False)
        )
        if not score.n or (true_count, true_count + false_count) != (score.count, score.n):
            return None, None
        trials = ReportTrials(score.model, conditions, report_url=self._report_url)
        return trials.filter_by(**{score.measure: True}), trials.filter_by(**{score.measure: (True, False)})


def _is_current_report(report: Path) -> bool:
    """Whether this version wrote `report`. Another version's page may filter its trials by other names."""
    return report.is_file() and f"Written by Rooftop {VERSION}.".encode() in report.read_bytes()
