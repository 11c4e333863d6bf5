"""Every screen, with text that must stay text, in both colour schemes and a narrow window."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.agents.events import Session
from tests.support import log_entry

AXE = os.environ.get("BUDMEM_TEST_AXE")
MARKUP = '"><img src=https://example.com/a onerror=alert(1)></textarea><script>alert(2)</script>'
SCREENS = [
    *(
        "/",
        "/?q=alert",
        "/?q=" + MARKUP,
        "/?tag=" + MARKUP,
        "/?since=" + MARKUP,
        "/overview",
        "/nowhere",
        "/add",
    ),
    *("/entries/odd1", "/entries/odd1/edit", "/entries/odd1/forget", "/add?replaces=odd1"),
    *("/tend/inbox", "/tend/review", "/tend/outdated"),
    *(
        "/try",
        "/try?mode=start",
        "/try?mode=change",
        "/try?branch=" + MARKUP,
        "/?state=repeated",
        "/try?prompt=alert img onerror",
        "/try?command=odd " + MARKUP,
        "/try?path=gone.py&text=" + MARKUP,
    ),
]

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def odd(project):
    text = f"{MARKUP} [x](javascript:alert(3)) ![y](https://example.com/b) {'long' * 60}"
    fields = dict.fromkeys(["category", "service", "tags", "applies when", "source"], MARKUP)
    project.write("gone.py", "x = 1\n")
    project.write_log(
        log_entry(
            text,
            title=f"Odd {MARKUP}",
            id="odd1",
            links="gone.py",
            repeated="2026-03-04",
            **fields,
            **{"forbid command": "`odd`", "watch in": "`*.py`"},
        ),
        log_entry(text, title="A copy", time="11:00"),
    )
    project.commit(MARKUP)
    project.git("rm", "-q", "gone.py")
    Session(project).prompt("No, never write <b onclick=alert(4)>bold</b> in a template.")
    return project


def screens(visit):
    for path in SCREENS:
        page = visit(path)
        expect(page.locator("[data-pending]")).to_have_count(0)
        yield path, page


def test_text_stays_text_and_fits_a_narrow_window(odd, visit, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path, _ in screens(visit):
        assert (
            page.locator("main :is(img, script, [onerror], [onclick], [href^=javascript])").count()
            == 0
        ), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    expect(visit("/entries/odd1").locator(".prose")).to_contain_text(MARKUP)


def test_each_thing_has_one_word(odd, visit):
    other_words = r"(?i)\b(?:stale|instruction|global|related|client|recalled)"
    for path, page in screens(visit):
        assert re.findall(other_words, page.locator("body").text_content()) == [], path


@pytest.mark.skipif(not AXE, reason="needs axe-core's axe.min.js in BUDMEM_TEST_AXE")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_barrier(odd, visit, page, scheme):
    page.emulate_media(color_scheme=scheme)
    for path, _ in screens(visit):
        page.evaluate(Path(AXE).read_text("utf-8"))
        found = page.evaluate("axe.run({preload: false})")["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], path
    red = int(
        page.evaluate("getComputedStyle(document.documentElement).backgroundColor")[4:].split(",")[
            0
        ]
    )
    assert (red < 128) == (scheme == "dark")


def test_an_empty_store_says_what_to_do_on_every_screen(visit):
    for path in ("/", "/overview", "/tend/inbox", "/tend/outdated", "/tend/review", "/try"):
        page = visit(path)
        expect(page.locator("[data-pending]")).to_have_count(0)
        expect(page.locator(".empty p").first).to_be_visible()


def test_it_works_without_script(project, serve, browser):
    server = serve()
    with browser.new_context(java_script_enabled=False) as context:
        (page := context.new_page()).goto(server.address)
        page.get_by_role("link", name="Add an entry").click()
        page.get_by_label("What should agents know?").fill("Use uv for packages")
        page.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("link", name="Entries").click()
        page.get_by_label("Search the entries").fill("packages")
        page.get_by_role("button", name="Search").click()
        expect(page.locator(".row mark")).to_have_text("packages")
