"""A real server, and the system's Chromium.

A page that logs an error or leaves its own origin fails its test.
"""

import os
import shutil

import pytest

from tests.web.served import Served

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("BUDMEM_TEST_CHROMIUM") or next(
    filter(None, map(shutil.which, _NAMES)), None
)
TIMEOUT = 60_000  # milliseconds
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture
def serve(project):
    """Starts a server, by default on the project, which gets a store if it has none."""
    started = []

    def start(*arguments, cwd="."):
        if not (project.root / "MEMORY.md").exists():
            project.write("MEMORY.md", "# Long-term Memory\n")
        started.append(Served(project.root / cwd, *arguments))
        return started[-1]

    yield start
    for each in started:
        each.stop()


# Not for the whole session: Playwright keeps an event loop running, beside which other tests could
# start none.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH, or in BUDMEM_TEST_CHROMIUM")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    context, faults = browser.new_context(), []
    context.set_default_timeout(TIMEOUT)
    opened = context.new_page()
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("dialog", lambda dialog: faults.append(dialog.message))
    # The second is Chromium's remark that an address's #fragment takes the focus, as it should.
    harmless = ("Failed to load resource", "Autofocus processing was blocked")
    opened.on("console", lambda said: said.text.startswith(harmless) or faults.append(said.text))
    context.on(
        "request",
        lambda r: r.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(r.url),
    )
    yield opened
    context.close()
    assert not faults


@pytest.fixture
def visit(serve, page):
    """Opens a path in the browser, on a server that starts at the first call."""
    servers = []

    def go(path="/"):
        if not servers:
            servers.append(serve())
        page.goto(servers[0].url(path))
        return page

    return go
