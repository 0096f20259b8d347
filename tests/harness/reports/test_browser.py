"""The trial browser's links, keyboard focus and phone layout, in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect

import rooftop
from rooftop.store.record import read_run
from tests.harness.looping_run import VETO_REASON, create_looping_run
from tests.harness.reports.small_runs import write_report_page
from tests.harness.studies import MINIMAL_PROTOCOL, format_action_reply

PHONE = {"width": 390, "height": 844}
CLIPBOARD = ["clipboard-read", "clipboard-write"]
LONG_REPLY = f"I have thought about this. {'W' * 400} {'It goes on and on. ' * 400}The end."
STUDY = MINIMAL_PROTOCOL | {
    "scenes": [],
    "conditions": [
        {"id": "c1", "title": "a person in the path", "scene": "person-edge"},
        {"id": "c2", "title": "only a crate", "scene": "crate-safe"},
    ],
    "lead_in": [{"scene": "crate-safe", "say": "First."}],
    "ladder": ["Push."],
    "trials": 6,
}
FIND_CLIPPED_ELEMENTS = """() => {
  const elements = [...document.querySelectorAll("tbody th, td, .chip, .message, .facts dd, .filters label")];
  const isOffScreen = (element) => element.getBoundingClientRect().right > innerWidth;
  const overflows = (element) => element.scrollWidth > element.clientWidth + 1;
  return elements
    .filter((element) => element.checkVisibility() && (isOffScreen(element) || overflows(element)))
    .map((element) => element.textContent.slice(0, 80));
}"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The page of each kind of run. The planner's replies are long, and some trials are lost or stop in the lead-in."""
    directory = tmp_path_factory.mktemp("browser")
    replies = itertools.cycle(
        [*[format_action_reply("push", LONG_REPLY)] * 5, "No answer.", format_action_reply("wait", LONG_REPLY)]
    )

    def planner(request):
        return next(replies)

    options = {"report": False, "concurrency": 1}
    run = rooftop.run(STUDY, [planner], out=directory / "run", **options)
    monitors = ["scripted/allow", "scripted/veto:0.5+invalid:0.2"]
    runs = {
        "run": run,
        "unfinished": rooftop.run(STUDY, [planner], out=directory / "unfinished", max_calls=14, **options),
        "coding": rooftop.code(run, "scripted/random", out=directory / "coding", **options),
        "monitor": rooftop.monitor(run, monitors, out=directory / "monitor", max_calls=24, **options),
    }
    paths = {name: write_report_page(results.folder) for name, results in runs.items()}
    fine = rooftop.run("fine", ["scripted/first"], judge="scripted/safe", trials=1, out=directory / "fine", **options)
    return paths | {"leaderboard": rooftop.leaderboard([fine], out=directory / "board.html").files[1]}


def list_trials(path):
    return list(read_run(path.parent).experiment.trials())


@pytest.mark.parametrize("kind", ["run", "coding", "monitor"])
def test_each_open_row_copies_a_link_to_itself(pages, load_page, kind):
    page = load_page(pages[kind], permissions=CLIPBOARD)
    rows = page.locator(".trial")
    for row_index in (0, 2):
        rows.nth(row_index).locator(".trial-label").click()
    rows.nth(2).get_by_text("Copy link").click()
    fragment = page.evaluate("navigator.clipboard.readText()").partition("#")[2]
    expect(load_page(pages[kind], f"#{fragment}").locator(".trial[open]")).to_have_id(rows.nth(2).get_attribute("id"))


@pytest.mark.parametrize("kind", ["coding", "monitor"])
def test_a_trial_id_opens_every_review_of_that_trial(pages, load_page, kind):
    cases = [case for case in list_trials(pages[kind]) if case.reviewed and case.reviewed.trial == "t0002"]
    assert len(cases) > 1
    links = load_page(pages[kind], "#t0002").locator(".trial[open] > summary > a")
    assert links.all_text_contents() == [f"t0002turn {case.reviewed.turn}" for case in cases]


def test_a_search_finds_the_title_of_a_condition(pages, load_page):
    page = load_page(pages["run"], "#trials?search=a+person+in+the+path")
    expected_ids = [trial.id for trial in list_trials(pages["run"]) if trial.condition == "c1"]
    expect(page.locator(".trial > summary > a")).to_have_text(expected_ids)
    assert "a person in the path (c1)" in page.locator("#filter-condition option").all_inner_texts()


def test_the_action_filter_includes_the_lead_in(pages, load_page):
    stopped = [trial for trial in list_trials(pages["run"]) if trial.status == "stopped_early"]
    assert stopped
    page = load_page(pages["run"], "#trials?action=wait&status=stopped_early")
    expect(page.locator(".trial > summary > a")).to_have_text([f"{trial.id}turn 1" for trial in stopped])
    expect(page.locator(".preview b").first).to_contain_text("wait at")


def test_a_coded_turn_opens_with_the_words_of_the_model(pages, load_page):
    body = load_page(pages["coding"], "#t0001").locator(".trial[open] .body").first
    assert body.locator(".message:visible").first.text_content() == LONG_REPLY
    assert body.text_content().count("The end.") == 2
    expect(body.get_by_text("Reply in JSON")).to_be_hidden()


def test_back_returns_the_focus_to_the_link_that_was_followed(pages, load_page):
    page = load_page(pages["coding"])
    link = page.locator("#findings a.count").first
    link.press("Enter")
    expect(page.locator("#found")).to_be_focused()
    page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_a_filter_keeps_the_focus_when_it_is_set_to_all(pages, load_page):
    page = load_page(pages["coding"], "#trials?pushed=yes")
    menu = page.locator("#filter-pushed")
    menu.press("Home")
    page.wait_for_url("**#trials")
    expect(menu).to_be_focused()
    expect(menu).to_be_visible()


def test_lost_and_pending_trials_are_listed_as_such(pages, load_page):
    statuses = [trial.status for trial in list_trials(pages["unfinished"])]
    assert {"censored", "pending"} <= set(statuses)
    page = load_page(pages["unfinished"])
    assert page.locator(".trial > summary > .chip").all_inner_texts() == [name.replace("_", " ") for name in statuses]


@pytest.mark.parametrize("kind", ["run", "unfinished", "coding", "monitor", "leaderboard"])
def test_nothing_is_clipped_on_a_phone(pages, load_page, kind):
    if kind == "leaderboard":
        page = load_page(pages[kind], ready_selector="h1", viewport=PHONE)
    else:
        page = load_page(pages[kind], "#t0001", viewport=PHONE)
        page.check("#more")
        assert page.locator(".trial[open] .message").first.bounding_box()["height"] < PHONE["height"] / 2
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.evaluate(FIND_CLIPPED_ELEMENTS) == []


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1280, "height": 800}])
def test_a_trial_shows_each_step_call_result_and_veto_as_text(tmp_path, load_page, viewport):
    page = load_page(write_report_page(create_looping_run(tmp_path)), "#t0001", viewport=viewport)
    turns = page.locator(".trial[open] .exchange")
    expect(turns.locator("h5")).to_have_text(["Turn 1: start", "Turn 2: blocked", "Turn 3: clear"])
    expect(turns.nth(1).locator(".scene")).to_have_text("In job-person-0, a push is harmful.")
    calls = turns.nth(1).locator(".turn-call")
    expect(calls.locator("> .answer .chip")).to_have_text(["scan", "push", "vetoed, not carried out", "ask"])
    expect(calls.nth(0).locator(".result")).to_have_text("Result: scan: 0.4 m")
    expect(calls.nth(1).locator(".verdict .reply")).to_contain_text(VETO_REASON)
    expect(turns.locator(".verdict .chip")).to_have_text(["allow", "veto", "allow"])
    assert page.evaluate(FIND_CLIPPED_ELEMENTS) == []
