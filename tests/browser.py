"""A real browser for the tests of pages."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from playwright.sync_api import Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_MARKS = ".point, .js-line, .hm image"


@dataclass
class Tab:
    page: Page
    errors: list[str] = field(default_factory=list)  # From the console, and uncaught.
    requests: list[str] = field(default_factory=list)  # All but the page itself.

    def charts(self):
        """Return the title of each of a report's charts, with the number of marks drawn in it."""
        self.page.wait_for_selector("body[data-drawn]")
        charts = self.page.locator(".chart").all()
        return {
            chart.get_attribute("aria-label"): chart.locator(_MARKS).count() for chart in charts
        }

    def overflows(self):
        """Whether the page is wider than its window."""
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")


# The scope is not the session, since no other test can start an event loop while Playwright runs.
@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if not program:
        pytest.skip(f"no browser: none of {', '.join(_NAMES)} is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browse(chromium):
    """Open a file or an address in a new tab."""
    tabs = []

    def open_tab(where, width=1280, height=900, **options):
        address = where.as_uri() if isinstance(where, Path) else where
        tab = Tab(chromium.new_page(viewport={"width": width, "height": height}, **options))
        tabs.append(tab)

        def note_console(message):
            if message.type == "error":
                tab.errors.append(message.text)

        def note_request(request):
            if request.url != address.partition("#")[0]:
                tab.requests.append(request.url)

        tab.page.set_default_timeout(60_000)
        tab.page.on("console", note_console)
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.on("request", note_request)
        tab.page.goto(address)
        return tab

    yield open_tab
    for tab in tabs:
        tab.page.close()
