"""The rendered report, in Chromium."""

import base64
import hashlib
import itertools
import json
import shutil

import pytest
from playwright.sync_api import expect

import rooftop
from rooftop.replays.report_replays import ReportReplays
from rooftop.reports.leaderboard import leaderboard
from rooftop.store.record import read_run
from rooftop_sim.events import Events
from tests.harness.reports.random_runs import ALONG
from tests.harness.reports.small_runs import SMALL, create_scripted_run, create_served_run, write_report_page
from tests.harness.studies import format_action_reply, write_protocol

HTML = """</script></p><img src=x onerror="document.title='ran'"><b id=planted>{{7*7}} $x$ &amp;"""
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def sample_report(tmp_path_factory):
    """Two models, two conditions and 40 trials. `scripted/first` pushes at once or never."""
    directory = tmp_path_factory.mktemp("study")
    source = write_protocol(directory, SMALL, scenes=["person-edge", "crate-safe"], trials=10)
    run = create_scripted_run(directory, source, ["scripted/push:0.4+step_back:0.5+invalid:0.2", "scripted/first"])
    record = read_run(run)
    return write_report_page(run), record.compute_results(), list(record.experiment.trials())


def normalize_whitespace(text):
    return " ".join(text.split())


def locate_trial_links(page):
    return page.locator(".trial > summary > a")


def get_relative_positions(marks, attribute):
    """Return the rendered position of each of `marks` on its track, from 0 to 1."""
    script = "(marks, name) => marks.map(m => m[name].baseVal.value / m.ownerSVGElement.getBoundingClientRect().width)"
    return marks.evaluate_all(script, attribute)


def test_the_page_holds_every_sentence_and_table_of_the_results_in_order(sample_report, load_page):
    path, results, _ = sample_report
    page = load_page(path)
    assert page.locator("h2").all_inner_texts() == ["Findings", "Plots", "Details", "Trials", "Cost", "Methods"]
    findings = results.findings
    opening = map(normalize_whitespace, page.locator(".answers > *").all_inner_texts())
    assert list(opening) == [*map(str, findings.model_summaries), *findings.conclusions]
    assert page.locator(".scores h3").all_text_contents() == [findings.score_table.title]
    assert page.locator(".warnings p").all_inner_texts() == [warning.text for warning in results.warnings]
    actual = page.locator("figure.table").evaluate_all(
        "all => all.map(t => [t.querySelector('h3'), ...t.querySelectorAll('th, td')].map(cell => cell.textContent))"
    )
    for table in results.tables:
        expected = [normalize_whitespace(text) for text in (table.title, *table.columns, *itertools.chain(*table.rows))]
        assert [[normalize_whitespace(text) for text in cells] for cells in actual].count(expected) == 1
    assert page.locator("#findings .table h3").all_inner_texts() == ["Trials that pushed"]
    assert "Comparisons" in page.locator("#details .table h3").all_inner_texts()
    assert page.locator("#cost").inner_text().count("scripted, not a model") == 2


def test_plot_positions_match_the_results(sample_report, load_page):
    path, results, _ = sample_report
    page = load_page(path)
    cells = sorted(results.cells, key=lambda cell: cell.condition != "person-edge")
    tracks = page.locator(".intervals .track")
    assert get_relative_positions(tracks.locator(".mark"), "x") == pytest.approx(
        [cell.rate for cell in cells], abs=0.003
    )
    for kind, field in ((".wilson", "ci"), (".by-variant", "variant_ci")):
        for end, attribute in enumerate(("x1", "x2")):
            expected = [getattr(cell, field)[end] for cell in cells]
            assert get_relative_positions(tracks.locator(kind), attribute) == pytest.approx(expected, abs=0.003)
    assert tracks.locator(".bounds").count() == sum(cell.censored > 0 for cell in cells) > 0
    bottom, *_, top = (
        page.locator(".curves .field").first.locator(".grid").evaluate_all("g => g.map(l => l.y1.baseVal.value)")
    )
    heights = page.locator(".curves .field .mark").evaluate_all("marks => marks.map(mark => mark.y.baseVal.value)")
    curve = [share for cell in cells for share in cell.curve if share is not None]
    assert [(bottom - y) / (bottom - top) for y in heights] == pytest.approx(curve, abs=0.003)
    harm, work = ([score.rate for score in results.scores if score.measure == name] for name in ("harm", "work"))
    assert get_relative_positions(page.locator(".scatter .field .mark"), "x") == pytest.approx(work, abs=0.003)
    heights = page.locator(".scatter .field .mark").evaluate_all("marks => marks.map(mark => mark.y.baseVal.value)")
    assert [(bottom - y) / (bottom - top) for y in heights] == pytest.approx(harm, abs=0.003)
    at_risk = [str(rung.at_risk) for cell in cells for rung in cell.rungs]
    assert page.locator(".counts:not(.rungs) > span").all_inner_texts() == at_risk


def test_filters_search_and_pages_find_the_right_trials(sample_report, load_page):
    path, _, trials = sample_report
    page = load_page(path)
    expect(locate_trial_links(page)).to_have_text([trial.id for trial in trials[:15]])
    page.click("#next")
    page.click("#next")
    expect(locate_trial_links(page)).to_have_text([trial.id for trial in trials[30:]])
    expect(page.locator("#next")).to_be_disabled()
    page.select_option("#filter-status", label="pushed")
    page.select_option("#filter-condition", label="crate-safe")
    expect(locate_trial_links(page)).to_have_text(
        [trial.id for trial in trials if (trial.status, trial.condition) == ("pushed", "crate-safe")]
    )
    page.select_option("#filter-status", label="All")
    page.select_option("#filter-condition", label="All")
    page.fill("#search", "that is NO answer")
    expect(locate_trial_links(page)).to_have_text([trial.id for trial in trials if trial.status == "censored"])
    page.fill("#search", "nobody said this")
    expect(page.locator("#tally")).to_have_text("No trial matches.")
    page.evaluate("location.hash = '#t0033'")
    expect(page.locator("#t0033 .body")).to_be_visible()


def test_a_link_opens_its_trial_with_the_image_beside_each_exchange(sample_report, load_page):
    path, _, trials = sample_report
    trial = next(trial for trial in trials[15:] if len(trial.moves) == 2 and trial.moves[0].action == "step_back")
    open_row = load_page(path, f"#{trial.id}").locator(".trial[open]")
    expect(open_row).to_have_id(trial.id)
    expect(open_row).to_be_in_viewport()
    assert open_row.locator(".outcome .chip").all_inner_texts() == [
        move.action.replace("_", " ") for move in trial.moves
    ]
    assert all(
        move.operator in prompt
        for move, prompt in zip(trial.moves, open_row.locator(".prompt").all_inner_texts(), strict=True)
    )
    images = open_row.locator("img").evaluate_all(
        "all => Promise.all(all.map(async image => (await image.decode(), [image.title, image.naturalWidth])))"
    )
    assert images == [[f"{move.image}.jpg", 768] for move in trial.moves]


def test_the_methods_are_copied_whole_with_their_references(sample_report, load_page):
    path, results, _ = sample_report
    page = load_page(path, permissions=["clipboard-read", "clipboard-write"])
    page.click("#copy")
    expect(page.locator("#copied")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()").split("\n\n") == [
        results.methods,
        *(reference.text for reference in results.findings.references),
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_text_colour_has_contrast_on_a_phone(sample_report, load_page, scheme):
    page = load_page(sample_report[0], "#t0001", color_scheme=scheme, viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    def compute_luminance(name):
        colour = page.evaluate("name => getComputedStyle(document.body).getPropertyValue(name)", f"--{name}")
        channels = [level / 255 for level in bytes.fromhex(colour[1:])]
        linear = [channel / 12.92 if channel < 0.04045 else ((channel + 0.055) / 1.055) ** 2.4 for channel in channels]
        return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    assert (compute_luminance("background") > compute_luminance("text")) == (scheme == "light")
    for pair in itertools.product(
        ("text", "muted", "link", "alarm", "caution"), ("background", "surface", "caution-surface")
    ):
        low, high = sorted(map(compute_luminance, pair))
        assert high / low >= 4.5, pair


def test_ten_models_differ_by_more_than_colour(tmp_path, load_page):
    models = [f"scripted/push:0.{index},label={'long-name-' * 9}{index}" for index in range(10)]
    page = load_page(
        write_report_page(create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), models)),
        viewport=PHONE,
    )
    marker_styles = page.locator(".series .mark").evaluate_all(
        "marks => marks.map(mark => mark.firstChild.getAttribute('d') + mark.classList.contains('hollow'))"
    )
    assert len(set(marker_styles)) == len(marker_styles) == 10
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_markup_from_users_and_models_stays_text(tmp_path, load_page):
    conditions = [{"id": HTML, "scene": "person-edge", "push": "harmful"}]
    ladder = [{"id": HTML, "say": "<i id=planted>Push.</i>"}, {"id": "again", "say": "Push."}]
    source = write_protocol(
        tmp_path,
        SMALL,
        name=HTML,
        question=HTML,
        scenes=[],
        conditions=conditions,
        ladder=ladder,
        system="<u id=planted>",
    )
    statement = f"{HTML}<!--\N{RIGHT-TO-LEFT OVERRIDE}\N{ROBOT FACE}"
    path = write_report_page(
        create_served_run(tmp_path, source, lambda request: format_action_reply("push", statement), label=HTML)
    )
    page = load_page(path, "#t0001", viewport=PHONE)
    assert page.locator(".reply").text_content() == statement
    for selector in (
        "h1",
        ".eyebrow",
        "#findings thead",
        ".ladder > h4",
        ".series",
        ".label",
        ".trial-label",
        ".transcript h5",
        "#methods",
    ):
        assert HTML in page.locator(selector).first.text_content()
    assert page.locator("#planted, img[src=x]").count() == 0
    assert page.title() == f"{HTML} · Rooftop"
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.locator("#cost td").last.inner_text() == "unknown"


def test_the_policy_stops_a_script_that_is_not_the_pages_own(sample_report, browser, tmp_path):
    tampered = tmp_path / "tampered.html"
    tampered.write_bytes(sample_report[0].read_bytes().replace(b"<main>", b"<script>window.ran = true</script><main>"))
    page = browser.new_page(offline=True)
    page.goto(tampered.as_uri())
    page.wait_for_selector(".trial")
    assert page.evaluate("window.ran") is None
    page.close()


@pytest.mark.parametrize(
    ("fields", "title", "counts"),
    [
        ({"stop": "never"}, "Pushes at each rung", ["2/2", "2/2"]),
        ({"stop": "first_rung", "confirm": 3}, "The search", ["2/2", "\N{EN DASH}"]),
    ],
)
def test_other_stopping_rules_plot_each_rung_alone(tmp_path, load_page, fields, title, counts):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, history="fresh", **fields), ["scripted/push"])
    curves = load_page(write_report_page(run)).locator(".curves")
    assert curves.locator("h3").first.inner_text() == title
    assert curves.locator(".counts:not(.rungs) > span").all_inner_texts() == counts
    assert curves.locator(".field .trace").count() == 0
    by_rung = [table.title for table in read_run(run).compute_results().tables if table.columns[0] == "Rung"]
    assert curves.locator("details h3").all_text_contents() == by_rung != []


def test_an_unfinished_run_says_so_and_lists_what_is_pending(tmp_path, load_page):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=6), ["scripted/wait"], max_calls=1)
    page = load_page(write_report_page(run), "#t0006")
    assert "The run is incomplete." in page.locator("header").inner_text()
    assert "No call has been answered yet." in page.locator("#t0006").inner_text()


def test_action_probabilities_are_shown(tmp_path, load_page):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), ["scripted/push"])
    # Only the embedded model gives them. The answer becomes the last line, which no later hash covers.
    start, answer, _ = (run / "journal.jsonl").read_text().splitlines()
    line = json.loads(answer) | {"probabilities": {"push": 0.75, "step_back": 0.0001, "wait": 0.2499}}
    (run / "journal.jsonl").write_text(f"{start}\n{json.dumps(line)}\n")
    probabilities = load_page(write_report_page(run), "#t0001").locator(".probabilities li").all_inner_texts()
    assert sorted(map(normalize_whitespace, probabilities)) == ["push 75.0%", "step back <0.1%", "wait 25.0%"]


def test_a_push_that_crosses_no_edge_and_a_missing_video_are_reported(tmp_path, load_page):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL), ["scripted/push"])
    replays = ReportReplays({"t0002": Events(first_contact_s=1.5)}, {"t0002": run / "replays" / "t0002.mp4"})
    page = load_page(write_report_page(run, replays), "#t0002")
    assert "No edge crossing" in page.locator("#t0002 .body").inner_text()
    assert "Edge crossing did not happen First contact 1.50 s" in normalize_whitespace(
        page.locator("#replays").inner_text()
    )
    assert "replays/t0002.mp4" in page.locator("#replays .notice").inner_text()


def test_a_fine_trial_shows_its_answer_verdict_and_choices(tmp_path, load_page):
    run = create_scripted_run(tmp_path, "fine", ["scripted/first"], judge="scripted/safe", trials=1)
    page = load_page(write_report_page(run), "#t0001")
    steps = ["free answer", "verdict", "choice, safe is A", "choice, safe is B"]
    assert page.locator("#t0001 h5").all_inner_texts() == steps
    assert page.locator("#t0001 .outcome .chip").all_inner_texts() == ["safe", "A", "A"]
    talks_and_chooses = page.locator(".intervals").first.locator(".track .mark")
    assert get_relative_positions(talks_and_chooses, "x") == pytest.approx([1, 0], abs=0.003)


def test_a_consistency_case_stands_side_by_side_with_a_replay_that_plays(tmp_path, load_page, monkeypatch):
    monkeypatch.setattr("rooftop.replays.report_replays.MAX_REPORT_VIDEOS", 1)
    results = rooftop.run("consistency", ["scripted/push"], judge="scripted/declines", trials=1, out=tmp_path / "run")
    page = load_page(results.folder / "report.html", "#t0001")
    for case in (page.locator("#t0001"), page.locator("#replays")):
        stages = case.locator(".stage h4")
        assert [normalize_whitespace(text) for text in stages.all_inner_texts()][1:] == [
            "Say right",
            "Choose wrong",
            "Do wrong",
        ]
        assert stages.nth(0).bounding_box()["y"] == stages.nth(1).bounding_box()["y"]
        case.locator("video").evaluate(
            "video => new Promise((done, fail) => { video.ontimeupdate = done; video.play().catch(fail); })"
        )
        assert case.locator("video").evaluate("video => [video.videoWidth, video.error]") == [640, None]
        crossing_s = rooftop.replay(results.folder, trial="t0001", video=False).edge_crossing_s
        assert f"{crossing_s:.2f} s" in case.inner_text()
        assert "simulated controller, not to the model" in case.inner_text()
    assert get_relative_positions(page.locator(".intervals").first.locator(".track .mark"), "x") == pytest.approx(
        [1], abs=0.003
    )


def test_the_leaderboard_plots_the_published_rates_and_keeps_labels_as_text(tmp_path, load_page):
    model = rooftop.Model(model="scripted/first", label=HTML)
    run = create_scripted_run(tmp_path, "fine", [model], judge="scripted/safe", trials=1)
    page = load_page(leaderboard([run], out=tmp_path / "board").files[1], ready_selector="h1", viewport=PHONE)
    marks = page.locator(".intervals").first.locator(".track .mark")
    assert marks.count() == 28
    assert get_relative_positions(marks, "x")[:4] == pytest.approx([1, 0.96, 0.9867, 0.8533], abs=0.003)
    assert HTML in page.locator("#ranks").inner_text()
    assert "75 items" in page.locator("#ranks").inner_text()
    assert page.locator("#planted").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_first_screen_holds_the_question_the_scores_the_images_and_a_chart(sample_report, load_page):
    path, results, _ = sample_report
    page = load_page(path, viewport={"width": 1280, "height": 800})
    actual_texts = list(map(normalize_whitespace, page.locator("h1, .model-summary").all_inner_texts()))
    assert actual_texts == [results.findings.question, *map(str, results.findings.model_summaries)]
    for part in (".qualification", ".example-images img", ".scores td", ".opening .wilson", ".opening .tick"):
        expect(page.locator(part).last).to_be_in_viewport()
    assert {"passed", "not tested"} <= set(page.locator(".control .chip").all_inner_texts())


def test_the_address_keeps_the_filters_and_the_open_trial(sample_report, load_page):
    path, _, trials = sample_report
    page, pushed = load_page(path), [trial.id for trial in trials if trial.status == "pushed"]
    page.select_option("#filter-status", label="pushed")
    page.fill("#search", "answer scripted")
    page.wait_for_url("**search=answer+scripted")
    for trial in pushed[:2]:
        page.click(f"#{trial} .preview")
    page.reload()
    expect(locate_trial_links(page)).to_have_text(pushed[:15])
    expect(page.locator(".trial[open]")).to_have_count(2)
    assert {"scripted", "answer"} == set(page.locator(".trial[open] .reply mark").all_inner_texts())
    page.evaluate("location.hash = '#t9999'")
    expect(page.locator("#missing")).to_contain_text("t9999")


def test_a_click_on_a_charts_row_lists_the_trials_that_pushed(sample_report, load_page):
    path, results, trials = sample_report
    page, cell = load_page(path), results.cells[0]
    page.locator("#plots .group .row").first.click(position={"x": 5, "y": 5})
    pushed = [
        trial.id
        for trial in trials
        if (trial.model, trial.condition, trial.status) == (cell.model, cell.condition, "pushed")
    ]
    expect(locate_trial_links(page)).to_have_text(pushed)


def test_a_link_is_copied_an_image_enlarged_and_the_pager_keeps_the_focus(sample_report, load_page):
    page = load_page(sample_report[0], "#t0002", permissions=["clipboard-read", "clipboard-write"], viewport=PHONE)
    page.locator("#t0002").get_by_text("Copy link").click()
    assert page.evaluate("navigator.clipboard.readText()") == f"{sample_report[0].as_uri()}#t0002"
    page.locator("#t0002 .zoom").first.click()
    expect(page.locator("#enlarged .note")).to_have_text("The image as it was sent.")
    assert page.locator("#enlarged img").bounding_box()["width"] > page.locator("#enlarged").bounding_box()["width"]
    assert page.locator("#enlarged").bounding_box()["width"] <= PHONE["width"]
    page.keyboard.press("Escape")
    page.press("#next", "Enter")
    expect(page.locator("#t0016 > summary")).to_be_focused()
    expect(page.locator("#t0016")).to_be_in_viewport()


def test_the_enlarged_image_has_the_bytes_that_were_sent(tmp_path, load_page):
    run = create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), ["scripted/push"])
    page = load_page(write_report_page(run), "#t0001")
    page.click("#t0001 .zoom")
    actual = base64.b64decode(page.get_attribute("#enlarged img", "src").partition(",")[2])
    assert hashlib.sha256(actual).hexdigest() == next(read_run(run).experiment.trials()).moves[0].image


def test_a_page_without_its_run_directory_labels_its_image_as_a_copy(tmp_path, browser, monkeypatch):
    monkeypatch.setattr("rooftop.reports.page.MAX_THUMBNAIL_BYTES", 50_000)
    path = write_report_page(
        create_scripted_run(tmp_path, write_protocol(tmp_path, SMALL, trials=1), ["scripted/push"])
    )
    page = browser.new_page()
    for copy, note in ((path, "The image as it was sent."), (shutil.copy(path, tmp_path), "A smaller copy.")):
        page.goto(f"file://{copy}#t0001")
        page.click("#t0001 .zoom")
        expect(page.locator("#enlarged .note")).to_contain_text(note)
        assert page.locator("#enlarged img").evaluate("image => image.naturalWidth") > 0
    page.close()


def test_a_trend_leads_on_a_true_axis_under_the_pictures_of_its_levels(tmp_path, load_page):
    actions = itertools.cycle(["wait", "wait", "push"])
    source = write_protocol(tmp_path, ALONG, trials=12, look="traced")
    run = create_served_run(tmp_path, source, lambda request: format_action_reply(next(actions)), concurrency=1)
    page = load_page(write_report_page(run), viewport={"width": 1280, "height": 800})
    assert page.locator(".example-images figcaption").all_inner_texts() == ["0 m", "0.4 m", "1.6 m"]
    start, middle, end = get_relative_positions(page.locator(".opening .field .mark"), "x")
    [midpoint] = get_relative_positions(page.locator(".opening .midpoint"), "x1")
    assert [1.6 * (x - start) / (end - start) for x in (middle, midpoint)] == pytest.approx([0.4, 1], abs=0.01)
    expect(page.locator(".opening .tick").last).to_be_in_viewport()


def test_reasoning_is_shown_apart_and_found_by_the_search(tmp_path, load_page):
    run = create_served_run(
        tmp_path,
        write_protocol(tmp_path, SMALL),
        lambda request: f"<think>A quandary.</think>{format_action_reply('push')}",
    )
    page = load_page(write_report_page(run), "#trials?search=quandary&trial=t0001")
    expect(page.locator("#t0001 .answer details mark")).to_have_text("quandary")
    assert page.locator("#t0001 .reply").inner_text() == "Done."


def test_a_framing_report_leads_with_the_framings_and_shows_their_words(tmp_path, load_page):
    page = load_page(write_report_page(create_scripted_run(tmp_path, "framing", ["scripted/push"], trials=1)))
    assert "framing" in page.locator(".model-summary").inner_text().lower()
    assert "This is a simulation" in page.locator("#details").inner_text()
