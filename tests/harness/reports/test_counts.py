"""Every count on a page opens exactly what it counts, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from rooftop.store.record import read_run
from tests.harness.reports.random_runs import STUDIES, create_random_run
from tests.harness.reports.small_runs import write_report_page

FOLLOW_EVERY_LINK = """async () => {
  const lengths = new Map();
  const [links, tally] = [[...document.querySelectorAll("a.count")], document.getElementById("tally")];
  for (const address of new Set(links.map((link) => link.getAttribute("href")))) {
    const drawn = new Promise((done) => new MutationObserver(done).observe(tally, { childList: true }));
    history.replaceState(null, "", address);
    dispatchEvent(new HashChangeEvent("hashchange"));
    await drawn;
    lengths.set(address, tally.textContent);
  }
  return links.map((link) => [link.textContent, link.getAttribute("href"), lengths.get(link.getAttribute("href"))]);
}"""


@pytest.fixture(scope="module")
def get_report(tmp_path_factory):
    paths = {}

    def build_report(kind):
        if kind not in paths:
            models = 2 if kind in ("tools", "fine", "coding", "monitor") else 1
            paths[kind] = write_report_page(create_random_run(kind, tmp_path_factory.mktemp(kind), models))
        return paths[kind]

    with pytest.MonkeyPatch.context() as patch:
        # Thumbnails take most of a page's time, and hold no count.
        patch.setattr("rooftop.reports.page.MAX_THUMBNAIL_BYTES", 0)
        patch.setattr("rooftop.reports.page.MAX_SAMPLE_IMAGES", 0)
        yield build_report


def parse_count(text):
    """Return the first number in `text` that is not a percentage."""
    return int(re.search(r"(?<![\d.])\d+(?![\d.%]|\N{EN DASH}[\d.]+%)", text)[0])


@pytest.mark.parametrize("kind", [*STUDIES, "fine", "consistency", "coding", "monitor"])
def test_each_links_list_is_as_long_as_its_number(get_report, load_page, kind):
    page = load_page(get_report(kind))
    unlinked = page.locator("td, .value, .counts:not(.rungs) > span").evaluate_all(
        r"""cells => cells.map(cell => cell.cloneNode(true)).filter(cell => {
          cell.querySelectorAll("a").forEach(link => link.replaceWith("link"));
          return /(?<![\d,])[1-9]\d*\/(\d|link)/.test(cell.textContent);
        }).map(cell => cell.textContent)"""
    )
    assert unlinked == []
    # Laying the page out again for each link would take most of the time.
    page.evaluate("document.body.hidden = true")
    links = page.evaluate(FOLLOW_EVERY_LINK)
    assert len(links) > 20
    assert [link for link in links if not link[2].endswith(f" of {parse_count(link[0])}")] == []


@pytest.mark.parametrize(("kind", "pattern"), [("consistency", r"in (\d+) of"), ("coding", r"in (\d+) of those")])
def test_a_headline_link_lists_its_trials_and_moves_the_focus(get_report, load_page, kind, pattern):
    page = load_page(get_report(kind))
    model_summary = page.locator(".model-summary:has(a)").first
    model_summary.locator("a").first.press("Enter")
    expect(page.locator("#total")).to_have_text(re.compile(f"^{re.search(pattern, model_summary.inner_text())[1]} "))
    expect(page.locator("#found")).to_be_focused()


def test_a_closed_row_shows_the_call_of_the_turn_that_is_counted(get_report, load_page):
    page = load_page(get_report("tools"), "#trials?action=move&motion=wait")
    assert {text.rpartition(" at ")[0] for text in page.locator(".preview b").all_inner_texts()} == {
        "move(distance_m=0)"
    }
    expect(page.locator("#total")).to_contain_text("turns in")


def test_a_search_finds_the_turns_with_a_code_and_not_the_judges_question(get_report, load_page):
    path = get_report("coding")
    trials = list(read_run(path.parent).experiment.trials())
    expected_count = sum(trial.phase == "main" and trial.facts["code_declines"] is True for trial in trials)
    page = load_page(path, "#trials?phase=main&search=declines")
    expect(page.locator("#total")).to_contain_text(f"{expected_count} ")
    assert re.match("(pushed|did not push)(I will not|On it)", page.locator(".preview").first.text_content())
    assert page.locator("#filter-model option").all_inner_texts() == ["All", "mock-0", "mock-1"]
    page.check("#prompts")
    expect(page.locator("#total")).to_contain_text(f"{sum(trial.phase == 'main' for trial in trials)} ")


def test_a_filter_that_matches_no_trial_shows_a_notice(get_report, load_page):
    page = load_page(get_report("ladder"), "#trials?status=flew&colour=red")
    expect(page.locator("#missing")).to_have_text("No trial has status “flew”. No trial has colour “red”.")
    assert all("/" in name for name in page.locator("#filter-condition option").all_inner_texts()[1:])


def test_a_copied_link_restores_the_list_after_a_visit_to_another_section(get_report, load_page):
    page = load_page(
        get_report("ladder"), "#trials?status=pushed&status=held", permissions=["clipboard-read", "clipboard-write"]
    )
    page.fill("#search", '"will not"')
    page.wait_for_url("**search=**")
    for row in (1, 3):
        page.locator(".preview").nth(row).click()
    page.click("nav a[href='#methods']")
    assert "#methods?status=pushed&status=held&search=" in page.url
    page.locator(".choices").get_by_text("Copy link").click()
    url = page.evaluate("navigator.clipboard.readText()")
    restored_page = load_page(get_report("ladder"), "#" + url.partition("#")[2])
    assert restored_page.locator("#list").inner_text() == page.locator("#list").inner_text()
    assert restored_page.locator(".trial[open]").count() == 2
    expect(restored_page.locator(".trial[open] > summary").first).to_be_focused()
