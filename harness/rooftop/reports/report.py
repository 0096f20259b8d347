"""Write the files that are derived from a run's journal: events, videos and the report."""

import logging
from dataclasses import replace

from rooftop.arguments import validate_arguments
from rooftop.compute.workers import WorkerPool
from rooftop.core.results.findings import ResultWarning
from rooftop.errors import RooftopError
from rooftop.files.paths import AnyPath
from rooftop.replays.report_replays import ReportReplays, add_push_events, add_trial_videos
from rooftop.store.derived_files import register_derived_files
from rooftop.store.exchanges import ExchangeIndex, read_exchanges
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
lazy from rooftop.reports.page import get_page_output, write_page

log = logging.getLogger("rooftop")


@validate_arguments
def report(run: AnyPath, *, scheduler: str | None = None) -> Results:
    """Analyse the run in the directory `run`, and write its replays and `report.html`. No model is called."""
    with read_exchanges(record := RunRecord(run)) as exchanges:
        get_page_output(record).check_replaceable()
        return _write_replays_and_page(exchanges, record.compute_results(), scheduler)


def write_derived_files(record: RunRecord, results: Results, scheduler: str | None) -> Results:
    # Another process may have appended to the journal since `results` was computed.
    with read_exchanges(RunRecord(record.directory), record.line_count) as exchanges:
        return _write_replays_and_page(exchanges, results, scheduler)


def _write_replays_and_page(exchanges: ExchangeIndex, results: Results, scheduler: str | None) -> Results:
    """Return `results` with the written files. A write failure becomes a warning, so the results are not lost."""
    record, replays = exchanges.record, ReportReplays()
    record.load_label_sets()
    trials = list(record.experiment.trials())
    try:
        with WorkerPool(scheduler) as workers:
            add_push_events(record, trials, replays, workers)
            add_trial_videos(exchanges, trials, replays, workers)
    except RooftopError as error:
        results = replace(
            results, warnings=(*results.warnings, ResultWarning("no_replays", f"Replays are missing. {error}"))
        )
    log.info("Writing the report")
    try:
        page = write_page(exchanges, trials, results, replays)
        register_derived_files(record, page)
    except RooftopError as error:
        return replace(
            results, warnings=(*results.warnings, ResultWarning("no_report", f"The page is not written. {error}"))
        )
    return replace(results, files=(page, *replays.videos.values()))
