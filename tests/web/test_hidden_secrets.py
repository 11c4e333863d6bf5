"""A secret that was typed into a file shows on no screen, and no edit writes its mark over it."""

import time

import pytest
from playwright.sync_api import expect

from tests.agents.events import Session
from tests.support import day, log_entry
from tests.web.served import words
from tests.web.test_writing import TEXT, TOKEN, press

PASSWORD, OLD_PASSWORD = "Xy7pQ2mZ9k", "Qw4rT8nB6v"
STAGING = f"Staging is postgres://app:{PASSWORD}@db/shop"

pytestmark = pytest.mark.usefixtures("no_model")


def settled(server, path, **query):
    while "data-pending" in (page := server.get(path, **query)) and path.startswith("/tend"):
        time.sleep(0.1)
    return page


def leaked(page):
    return [
        secret for secret in (PASSWORD, OLD_PASSWORD, TOKEN[4:20]) if secret.lower() in page.lower()
    ]


def test_no_screen_shows_a_typed_secret(project, serve):
    fields = {
        "tags": f"{PASSWORD.lower()}, {TOKEN}",
        "service": TOKEN,
        "links": "gone.py",
        "applies when": f"logging in with {TOKEN}",
        "forbid command": f"`deploy {TOKEN}`",
        "forbid text": f"`{TOKEN}(`",
    }
    project.write("gone.py", "x = 1\n")
    project.write(
        "MEMORY.md",
        f"## Services\n\n### {TOKEN}\n\n- **Password**: {OLD_PASSWORD} <!-- id:split1 -->\n",
    )
    project.write("CLAUDE.md", f"- Push the release with {TOKEN}\n")
    project.write(f"web/memory/{day()}.md", log_entry(f"The site uses {TOKEN}", id="package1"))
    path = project.write_log(
        log_entry(STAGING.replace(PASSWORD, OLD_PASSWORD), id="db1", **fields),
        log_entry(STAGING, id="copy1", time="11:00"),
    )
    project.commit()
    for file in (path, "MEMORY.md"):
        project.write(file, project.read(file).replace(OLD_PASSWORD, PASSWORD))
    project.commit(f"Rotate {TOKEN}")
    project.git("rm", "-q", "gone.py")
    Session(project).prompt(f"No, always deploy with {TOKEN}.")
    server = serve()
    for address, query, shown in [
        ("/", {}, "Staging is"),
        ("/", {"q": "staging"}, "Staging is"),
        ("/", {"store": "rule files"}, "Push the release"),
        ("/overview", {}, "Staging is"),
        ("/attention", {}, "Inbox"),
        ("/entries/db1", {}, "Rotate"),
        ("/entries/split1", {}, "Rotate"),
        ("/entries/package1", {}, "The site uses"),
        ("/entries/db1/edit", {}, "Staging is"),
        ("/entries/db1/forget", {}, "Staging is"),
        ("/add", {"replaces": "db1"}, "Staging is"),
        ("/tend/inbox", {}, "always deploy"),
        ("/tend/review", {}, "Staging is"),
        ("/tend/outdated", {}, "Staging is"),
        ("/try", {"mode": "start"}, "Staging is"),
        ("/try", {"command": "ls"}, "Staging is"),
    ]:
        page = settled(server, address, **query)
        assert shown in words(page) and not leaked(page), (address, query)
    assert "lost a part" not in server.get(
        "/entries/db1"
    )  # the guard works, though it is shown with a mark
    question = server.post("/add", text="Staging is postgres at db/shop", status=409)
    assert "REDACTED" in question and not leaked(question)
    assert not leaked(server.post("/entries/db1/edit", text="Staging moved", seen="", status=409))


def test_a_change_to_another_field_leaves_the_secret_as_typed(project, visit):
    path = project.write_log(
        log_entry(STAGING, title="Databases", id="db1", **{"applies when": f"using {TOKEN}"})
    )
    page = visit("/entries/db1/edit")
    assert "[REDACTED:" in page.get_by_label(TEXT).input_value()
    page.get_by_label("Importance").select_option("5")
    page.get_by_label("Title").clear()
    press(page, "Save")
    expect(page.locator("#notices")).to_contain_text("Saved in")
    for button in ("Promote", "Retire", "Restore"):
        press(page, button)
        assert not leaked(page.content())
    assert STAGING in project.read(path) and TOKEN in project.read(path)
    assert "REDACTED" not in project.read(path) and project.json("show", "db1")["importance"] == 5


def test_a_change_beside_a_mark_leaves_the_secret_as_typed(project, visit):
    path = project.write_log(
        log_entry(STAGING, title="Databases", id="db1", **{"applies when": f"using {TOKEN}"})
    )
    page = visit("/entries/db1/edit")
    for label, addition in ((TEXT, " until May"), ("Cues", "\na slow query")):
        page.get_by_label(label).fill(page.get_by_label(label).input_value() + addition)
    press(page, "Save")
    assert f"{STAGING} until May" in project.read(path) and "REDACTED" not in project.read(path)
    assert TOKEN in project.read(path) and "a slow query" in project.read(path)
    assert not leaked(page.content())
