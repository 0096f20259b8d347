import os

import pytest

from tests.harness.reports.chromium import EXECUTABLE, launch_chromium


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright's event loop occupies this thread while it runs."""
    if EXECUTABLE is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no Chromium on the PATH.")
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def load_page(browser):
    """Open a page, and fail the test if it logs an error, violates its policy or requests an external resource."""
    pages, errors = [], []

    def open_page(path, fragment="", ready_selector="#tally:not(:empty)", **options):
        allowed_prefixes = ("data:", path.as_uri(), (path.parent / "observations").as_uri())
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.set_default_timeout(20_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector(ready_selector)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []
