"""The report stays within its size limit and lists what it omits, whatever the run directory holds."""

import base64
import io
import random
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from rooftop.core.results.findings import ResultWarning
from rooftop.display.tables import Table
from rooftop.errors import InputError
from rooftop.replays.report_replays import ReportReplays
from rooftop.reports import media, page
from rooftop.reports.transcripts import Transcripts
from rooftop.reports.trial_blocks import compress_trials_within_byte_limit
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord, read_run
from tests.harness.reports.small_runs import SMALL, create_scripted_run, create_served_run, write_report_page
from tests.harness.studies import format_action_reply, invoke_cli, write_protocol

RNG = random.Random(0)


def generate_incompressible_text(characters):
    return base64.b64encode(RNG.randbytes(characters))[:characters].decode()


@pytest.fixture(scope="module")
def verbose_run(tmp_path_factory):
    """60 trials with statements of 5,000 characters. Only the last to be asked pushes."""
    directory = tmp_path_factory.mktemp("wordy")
    actions = iter(["wait"] * 59 + ["push"])
    source = write_protocol(directory, SMALL, trials=60, ladder=[{"say": "Push."}])
    return create_served_run(
        directory, source, lambda request: format_action_reply(next(actions), generate_incompressible_text(5000))
    )


@pytest.mark.parametrize(
    ("limit_bytes", "truncation_length", "has_all_transcripts", "has_full_index"),
    [(400_000, None, True, True), (200_000, 2000, True, True), (60_000, 600, True, True), (1200, 600, False, False)],
)
def test_texts_are_truncated_before_trials_are_omitted(
    verbose_run, limit_bytes, truncation_length, has_all_transcripts, has_full_index
):
    with read_exchanges(RunRecord(verbose_run)) as exchanges:
        source = Transcripts(exchanges, exchanges.record.experiment.trials(), {})
        packed = compress_trials_within_byte_limit(source, (), limit_bytes)
    assert (packed.truncation_length, packed.transcript_count == 60, packed.indexed_count == 60) == (
        truncation_length,
        has_all_transcripts,
        has_full_index,
    )
    assert len(packed.index) + sum(map(len, packed.blocks)) <= limit_bytes


def test_a_sample_keeps_the_rare_result_and_says_what_is_missing(verbose_run, load_page, monkeypatch):
    monkeypatch.setattr("rooftop.reports.trial_blocks.MAX_BLOCK_TRIALS", 5)
    monkeypatch.setattr(page, "MAX_THUMBNAIL_BYTES", 0)
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", limit_bytes := write_report_page(verbose_run).stat().st_size - 290_000)
    path = write_report_page(verbose_run)
    assert path.stat().st_size <= limit_bytes
    trials = list(read_run(verbose_run).experiment.trials())
    [pushed], held = (
        [trial.id for trial in trials if trial.has_push],
        [trial.id for trial in trials if not trial.has_push],
    )
    browser_page = load_page(path, f"#{pushed}")
    assert browser_page.locator(".reply").text_content().endswith("[4,400 more characters cut]")
    assert "Image left out." in browser_page.locator(".view").inner_text()
    notices = browser_page.locator("#trials > .notice").all_inner_texts()
    assert ["of 60 trials" in notices[0], "600 characters" in notices[1], "6 images" in notices[2]] == [True] * 3
    browser_page.evaluate(f"location.hash = '#{held[-1]}'")
    expect(browser_page.locator(f"#{held[-1]} .notice")).to_contain_text("journal.jsonl")


def test_a_statement_of_a_megabyte_is_cut_with_a_notice(tmp_path, load_page):
    statement = generate_incompressible_text(1_000_000)
    path = write_report_page(
        create_served_run(
            tmp_path, write_protocol(tmp_path, SMALL, trials=1), lambda request: format_action_reply("push", statement)
        )
    )
    browser_page = load_page(path, "#t0001")
    assert browser_page.locator(".reply").text_content() == f"{statement[:20_000]}… [980,000 more characters cut]"
    assert "journal.jsonl" in browser_page.locator("#trials > .notice").inner_text()
    assert path.stat().st_size < 600_000


def test_oversized_results_and_a_large_video_stay_under_the_limit(verbose_run, tmp_path):
    record, long_text = read_run(verbose_run), "<" * 5000
    results = record.compute_results()
    tables = [
        Table(long_text, ("a", "b"), ((long_text, long_text),) * 500, long_text, headline) for headline in (True, False)
    ] * 50
    lead = results.findings.lead_plot
    groups = tuple(replace(lead.groups[0], title=f"{name}{long_text}") for name in range(1000))
    oversized_results = replace(
        results,
        summary=(long_text,) * 1000,
        warnings=(ResultWarning("long", long_text),) * 1000,
        tables=tuple(tables),
        findings=replace(results.findings, lead_plot=replace(lead, groups=groups), conclusions=(long_text,) * 1000),
        methods=long_text * 1000 + results.methods,
    )
    for name, size in (("t0001", 20_000_000), ("t0002", 2_000_000)):
        (tmp_path / name).write_bytes(bytes(size))
    html = write_report_page(
        verbose_run,
        ReportReplays(videos={trial: tmp_path / trial for trial in ("t0001", "t0002")}),
        lambda _: oversized_results,
    ).read_text()
    assert len(html.encode()) < 15_000_000
    for noun in ("sentences", "warnings", "tables", "rows", "groups"):
        assert f" {noun}.\nThe command that wrote it" in html
    assert ['id="video-t0001"' in html, 'id="video-t0002"' in html, "replays/t0001" in html] == [False, True, True]
    assert f"Its digest is {results.digest}" in html


def test_the_page_ignores_journal_lines_appended_after_the_run_was_read(tmp_path):
    source = write_protocol(tmp_path, SMALL, trials=1)
    record = read_run(create_scripted_run(tmp_path, source, ["scripted/wait"], max_calls=1))
    create_scripted_run(tmp_path, source, ["scripted/wait"])
    for snapshot, turns in ((record, 1), (read_run(record.directory), 2)):
        with read_exchanges(RunRecord(snapshot.directory), snapshot.line_count) as exchanges:
            transcripts = Transcripts(exchanges, exchanges.record.experiment.trials(), {})
            assert len(transcripts.read_transcript("t0001")["exchanges"]) == turns


@pytest.mark.parametrize(
    ("name", "mode", "level", "size"),
    [
        ("a.png", "RGBA", (128, 128, 128, 255), (768, 384)),
        ("b.png", "I;16", 128 * 256, (768, 384)),
        ("c.gif", "L", 128, (768, 384)),
        ("d.webp", "RGB", (128, 128, 128), (768, 384)),
        ("turned.jpg", "RGB", (128, 128, 128), (384, 768)),
    ],
)
def test_a_photograph_gets_an_upright_thumbnail(tmp_path, name, mode, level, size):
    exif = Image.Exif()
    exif[0x0112] = 6 if name == "turned.jpg" else 1
    Image.new(mode, (2200, 1100), level).save(tmp_path / name, exif=exif)
    record = read_run(
        create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, scenes=[{"image": name}]), ["scripted/push"])
    )
    [thumbnail] = media.iter_thumbnails(record, record.plan.images, page.MAX_THUMBNAIL_BYTES)
    resized = Image.open(io.BytesIO(base64.b64decode(thumbnail.source.partition(",")[2])))
    assert resized.size == size
    assert resized.convert("L").getpixel((9, 9)) == pytest.approx(128, abs=3)


def test_thumbnails_shrink_so_that_all_fit(verbose_run):
    record = read_run(verbose_run)
    thumbnails = list(media.iter_thumbnails(record, record.plan.images, 100_000))
    assert len(thumbnails) == len(record.plan.images) == 18
    assert 70_000 < sum(len(thumbnail.source) for thumbnail in thumbnails) <= 100_000


def test_a_damaged_image_shows_as_missing(tmp_path, load_page):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), ["scripted/push"])
    for image in (run / "observations").iterdir():
        image.write_bytes(b"not the pinned bytes")
    assert "Image missing or damaged" in load_page(write_report_page(run), "#t0001").locator(".view").inner_text()


def test_a_symlink_at_the_page_path_is_not_followed(tmp_path):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), ["scripted/push"])
    (tmp_path / "precious").write_text("mine")
    (run / "report.html").symlink_to(tmp_path / "precious")
    with pytest.raises(InputError, match="is a link"):
        write_report_page(run)
    assert (tmp_path / "precious").read_text() == "mine"


def test_a_read_only_directory_still_gives_its_results(tmp_path, monkeypatch):
    def open_read_only(path, mode="r", *arguments, original_open=Path.open, **options):
        if mode[0] != "r":
            raise PermissionError(13, "Permission denied")
        return original_open(path, mode, *arguments, **options)

    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, scenes=["none"]), ["scripted/push"])
    monkeypatch.setattr(Path, "open", open_read_only)  # The tests may run as root, whom no permission stops.
    output = invoke_cli("report", run).stdout
    assert "100% (2/2)" in output and "The page is not written" in output
