"""The token stays with the page's own port, and what the user has open outlives a restart."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support import log_entry

TEXT = "What should agents know?"

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def neighbour():
    """Another server on the same host. `heard` has the address and the headers of each request."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Neighbour</h1>")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.heard, server.origin = heard, f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def stop(server):
    server.process.terminate()
    server.process.wait()


def test_a_server_on_another_port_gets_nothing_that_opens_the_page(project, serve, page, neighbour):
    project.write_log(log_entry(f"See [the dashboard]({neighbour.origin}/linked)", id="link1"))
    server = serve()
    page.goto(server.url("/entries/link1"))
    page.get_by_role("link", name="the dashboard").click()
    expect(page.get_by_role("heading")).to_have_text("Neighbour")
    page.go_back()
    page.evaluate("address => { location = address }", f"{neighbour.origin}/entries/link1")
    expect(page.get_by_role("heading")).to_have_text("Neighbour")
    assert page.evaluate("[document.referrer, document.cookie, name, localStorage.length]") == [
        "",
        "",
        "",
        0,
    ]
    assert len(neighbour.heard) >= 2 and not re.search(
        f"Cookie|{server.origin}/|{server.token}", "".join(neighbour.heard)
    )
    # Nor does the browser add the token to an address that the neighbour's page leads it to.
    page.evaluate("address => { location = address }", f"{server.origin}/add?text=Planted")
    expect(page.get_by_role("heading")).to_have_text("This page needs its token")
    assert server.token not in page.url


@pytest.mark.parametrize("script", [True, False])
def test_links_reload_back_new_tabs_and_forms_work(project, serve, browser, script):
    project.write_log(log_entry("Never run pip", id="pip1", **{"forbid command": "`pip`"}))
    server = serve()
    with browser.new_context(java_script_enabled=script) as context:
        (page := context.new_page()).goto(server.address)
        page.locator(".row").click()
        assert page.reload().status == 200
        (tab := context.new_page()).goto(
            server.origin + page.get_by_role("link", name="Edit").get_attribute("href")
        )
        tab.get_by_label(TEXT).fill("Never run pip here")
        tab.get_by_role("button", name="Save").click()
        expect(tab.locator("#notices")).to_contain_text("Saved in")
        assert page.go_back().status == 200
        expect(page.locator(".row")).to_contain_text("Never run pip here")
        page.get_by_role("link", name="Try", exact=True).click()
        page.get_by_role("link", name="Command").click()
        page.get_by_label("Shell command").fill("pip list")
        page.get_by_role("button", name="Try it").click()
        expect(page.locator("#outcome")).to_contain_text("would be denied")
        assert context.cookies() == []


def test_a_bookmark_works_again_once_the_new_address_has_been_opened(project, serve, page):
    project.write_log(log_entry("Use structlog", service="api"), log_entry("Use uv", time="11:00"))
    first = serve("--no-open")
    page.goto(bookmark := first.url("/?service=api"))
    page.goto("about:blank")
    stop(first)
    second = serve("--no-open")
    assert second.token != first.token
    assert page.goto(bookmark).status == 403
    page.goto(second.address)
    for address in (bookmark, f"{second.origin}/?service=api"):
        page.goto(address)
        expect(page.locator(".row")).to_have_text([re.compile("Use structlog")])


def test_a_form_waits_for_a_stopped_server_and_is_saved_after_the_restart(project, serve, page):
    first = serve("--no-open")
    page.goto(first.url("/add"))
    page.get_by_label(TEXT).fill("Use uv for packages")
    stop(first)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_text("The server does not answer")).to_be_in_viewport()
    page.context.new_page().goto(serve("--no-open").address)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#notices")).to_contain_text("Added to")
    assert [entry["text"] for entry in project.json("list")["entries"]] == ["Use uv for packages"]


@pytest.mark.parametrize("script", [True, False])
def test_a_draft_with_an_old_token_comes_back_and_is_saved_with_the_new_one(
    project, serve, browser, script
):
    path = project.write_log(
        log_entry("Retry three times", id="retry1", **{"applies when": "an upload"})
    )
    first, before = serve("--no-open"), project.read(path)
    with browser.new_context(java_script_enabled=script) as context:
        (page := context.new_page()).goto(first.url("/entries/retry1/edit"))
        page.get_by_label(TEXT).fill(draft := "Retry five times\n\n</textarea> & then stop")
        page.get_by_label("Cues").clear()
        stop(first)
        second = serve("--no-open")
        page.get_by_role("button", name="Save").click()
        for address in (f"{second.origin}/?token=mistyped", second.address):
            expect(page.get_by_label("Text", exact=True)).to_have_value(draft)
            assert project.read(path) == before
            page.get_by_label("The printed address").fill(address)
            with page.expect_navigation():
                page.get_by_role("button", name="Save").click()
        expect(page.locator("#notices")).to_contain_text("Saved in")
    entry = project.json("show", "retry1")
    assert (entry["text"], entry["when"]) == (draft, [])
