"""Write a run's `report.html`: one self-contained file of at most MAX_PAGE_BYTES."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from markupsafe import Markup

from rooftop.core.experiment import Trial
from rooftop.core.results.findings import MAX_MODEL_SUMMARIES, ControlResult
from rooftop.display import formatting
from rooftop.display.cells import build_count_cell, build_label_cell
from rooftop.display.tables import Table
from rooftop.files.outputs import OutputFile
from rooftop.files.paths import resolve_child_path
from rooftop.replays.report_replays import ReportReplays
from rooftop.reports import media
from rooftop.reports.rendering import render_macro, render_page
from rooftop.reports.transcripts import Transcripts, TrialHeading
from rooftop.reports.trial_blocks import compress_trials_within_byte_limit
from rooftop.store.derived_files import read_derived_file_digests
from rooftop.store.directory import REPORT_FILENAME
from rooftop.store.exchanges import ExchangeIndex
from rooftop.store.migrations.outputs import is_legacy_page
from rooftop.store.record import RunRecord
from rooftop.store.results import ModelUsage, Results
from rooftop_sim.events import Events

MAX_PAGE_BYTES = 15_000_000
MAX_VIDEO_BYTES = 3_000_000
MAX_THUMBNAIL_BYTES = 4_000_000
MAX_SAMPLE_IMAGES, SAMPLE_IMAGE_BYTES = 8, 160_000
MAX_WRONG_FRAMES, WRONG_FRAME_BYTES = 24, 40_000
NOTICE_BYTES = 10_000
"""Reserved for the notices about omitted content."""

_NOTICES_PLACEHOLDER, _BLOCKS_PLACEHOLDER = Markup("<!-- notices -->"), Markup("<!-- blocks -->")
"""Replaced once the size of the rest of the page is known. User text is escaped, so it cannot contain them."""

SCRIPTS = ("store.js", "trial.js", "tools.js", "filters.js", "browser.js")
"""Concatenated into one module, so each may use the names of those before it."""


@dataclass(frozen=True)
class ReportVideo:
    """`source` is the data URL, or None if the video is not embedded."""

    trial: TrialHeading
    file: str
    source: str | None
    events: Events | None


def get_page_output(record: RunRecord) -> OutputFile:
    path = resolve_child_path(record.directory, REPORT_FILENAME)
    digests = read_derived_file_digests(record.directory, path)
    return OutputFile(path, option=None, known_digests=digests, is_legacy_output=None if digests else is_legacy_page)


def write_page(exchanges: ExchangeIndex, trials: Sequence[Trial], results: Results, replays: ReportReplays) -> Path:
    """Write the page. The byte budget goes first to the results, then to videos and thumbnails, and last to trials."""
    record, findings = exchanges.record, results.findings
    transcripts = Transcripts(exchanges, trials, replays.events, findings.roles, video_trial_ids=replays.videos)
    thumbnails = list(media.iter_thumbnails(record, exchanges.image_indexes, MAX_THUMBNAIL_BYTES))
    # An absolute path would disclose the author's directory layout to any reader of the page.
    directory = record.directory.name if record.directory.is_absolute() else record.directory.as_posix()
    view = {
        "stages": findings.stages,
        "alarming": findings.alarming,
        "uncounted": dict(findings.uncounted),
        "directory": shlex.quote(directory),
        "noun": "case" if any(trial.reviewed for trial in trials) else "trial",
    }
    body = render_page(
        "report.html",
        SCRIPTS,
        results=results,
        start_date=record.plan.created[:10],
        example_images=[
            (sample, media.build_thumbnail(record, sample.image, SAMPLE_IMAGE_BYTES))
            for sample in findings.example_images[:MAX_SAMPLE_IMAGES]
        ],
        wrong_frames=[
            (frame, media.build_thumbnail(record, frame.image, WRONG_FRAME_BYTES))
            for frame in findings.wrong_frames[:MAX_WRONG_FRAMES]
        ],
        overview=findings.overview if len(findings.model_summaries) > MAX_MODEL_SUMMARIES else None,
        sentences=_list_remaining_summary_sentences(results),
        controls=_group_controls_by_name(findings.controls),
        headline_tables=[table for table in _iter_top_level_tables(results) if table.headline],
        detail_tables=[table for table in _iter_top_level_tables(results) if not table.headline],
        secondary_plots=[plot for plot in findings.list_plots() if plot != findings.lead_plot],
        videos=list(_iter_videos(transcripts.headings, replays)),
        thumbnails=[asdict(thumbnail) for thumbnail in thumbnails],
        cost_table=_build_cost_table(results),
        view=view,
        notices=_NOTICES_PLACEHOLDER,
        blocks=_BLOCKS_PLACEHOLDER,
    )
    packed = compress_trials_within_byte_limit(transcripts, replays.videos, MAX_PAGE_BYTES - len(body) - NOTICE_BYTES)
    notices = render_macro("trials.html", "render_notices", packed, len(exchanges.image_indexes) - len(thumbnails))
    blocks = render_macro("trials.html", "render_blocks", packed)
    output = get_page_output(record)
    output.write(body.replace(_NOTICES_PLACEHOLDER.encode(), notices).replace(_BLOCKS_PLACEHOLDER.encode(), blocks))
    return output.path


def _list_remaining_summary_sentences(results: Results) -> list[str]:
    """Return the sentences of the summary that the opening does not already give."""
    if results.findings.score_table:
        return []
    opening_sentences = set(map(str, results.findings.model_summaries))
    return [sentence for sentence in results.summary if sentence not in opening_sentences]


def _group_controls_by_name(controls: Iterable[ControlResult]) -> list[tuple[str, list[ControlResult]]]:
    by_name: dict[str, list[ControlResult]] = {}
    for control in controls:
        by_name.setdefault(control.name, []).append(control)
    return list(by_name.items())


def _iter_top_level_tables(results: Results) -> Iterator[Table]:
    return (table for table in results.tables if table.under is None and table is not results.findings.score_table)


def _iter_videos(headings: Iterable[TrialHeading], replays: ReportReplays) -> Iterator[ReportVideo]:
    headings_by_id = {heading.id: heading for heading in headings if heading.id in replays.videos}
    sources = media.encode_videos(replays.videos, MAX_VIDEO_BYTES)
    for trial, path in replays.videos.items():
        yield ReportVideo(headings_by_id[trial], path.name, sources.get(trial), replays.events.get(trial))


def _build_cost_table(results: Results) -> Table:
    rows = [
        (_build_agent_cell(usage), *_iter_usage_cells([usage]), formatting.format_dollars(usage.cost_usd))
        for usage in results.models
    ]
    if len(rows) > 1:
        rows.append(("Total", *_iter_usage_cells(results.models), formatting.format_dollars(results.cost_usd)))
    note = "Calls include failed attempts. A cost is an estimate from the reported tokens, and unknown without a price."
    if results.saved_usd > 0:
        note += f" Caching and cheaper tiers saved {formatting.format_dollars(results.saved_usd)}."
    if results.source_digest:
        note += " Answers taken from the earlier run are not counted again."
    return Table(
        "Calls and cost", ("Agent", "Calls", "Failed", "Input tokens", "Output tokens", "Cost"), tuple(rows), note
    )


def _build_agent_cell(usage: ModelUsage) -> str:
    served = f"served as {', '.join(usage.served_models)}" if usage.served_models else ""
    return build_label_cell(usage.label, usage.disclaimer or served)


def _iter_usage_cells(usages: Iterable[ModelUsage]) -> Iterator[str]:
    counts = ((usage.calls, usage.errors, usage.input_tokens, usage.output_tokens) for usage in usages)
    return (build_count_cell(sum(column)) for column in zip(*counts, strict=True))
