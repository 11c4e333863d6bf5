"""Superseding, merging, restoring and Undo, in the browser."""

import pytest
from playwright.sync_api import expect

from tests.agents.events import Session, waiting
from tests.guards.calls import ID, RULE, Agent, guarded
from tests.support import day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

TEXT = "What should agents know?"


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def key(page, letter):
    with page.expect_navigation():
        page.keyboard.press(letter)


def add(page, text):
    page.get_by_label(TEXT).fill(text)
    press(page, "Add")


def current(project):
    return [entry for entry in project.json("list")["entries"] if not entry["stale"]]


def test_replacing_a_guarded_rule_takes_over_its_fields_and_its_place(project, visit):
    fields = {"applies when": "add a package", "links": "uv.lock", "importance": 5}
    agent = Agent(project).save(guarded(command="pip", **fields))
    project.run("promote", ID)
    page = visit("/add")
    add(page, "Use pip for dependencies, never uv")
    press(page, "Replace it")
    page.get_by_label("End these guards").check()
    press(page, "Supersede")
    (new,) = current(project)
    assert (new["when"], new["links"], new["importance"], new["path"]) == (
        ["add a package"],
        ["uv.lock"],
        5,
        "MEMORY.md",
    )
    expect(page.locator("#notices")).to_contain_text(f"guards of {ID} have ended")
    assert not agent.runs("pip list")


def test_going_back_and_superseding_again_is_refused(project, visit):
    project.write_log(log_entry("Retry three times", id="old1"))
    page = visit("/add?replaces=old1")
    page.get_by_label(TEXT).fill("Retry four times")
    press(page, "Supersede")
    page.go_back()
    page.get_by_label(TEXT).fill("Retry five times")
    press(page, "Supersede")
    expect(page.get_by_role("alert").first).to_contain_text("already superseded")
    expect(page.get_by_label(TEXT)).to_have_value("Retry five times")
    assert [entry["text"] for entry in current(project)] == ["Retry four times"]


def test_a_guard_passes_to_a_stored_entry_that_replaces_its_rule(project, visit):
    agent = Agent(project).save(
        guarded(command="pip"), log_entry("Packages come through uv add", id="aaaa2222")
    )
    page = visit(f"/add?replaces={ID}")
    page.get_by_label(TEXT).fill("Packages come through uv add")
    press(page, "Supersede")
    assert "aaaa2222" in agent.runs("pip list")


@pytest.mark.parametrize("way", ["merge", "say again", "promote"])
def test_a_retired_rule_comes_back_and_the_page_says_so(project, visit, way):
    agent = Agent(project).save(guarded(command="pip", stale=day()))
    page = visit(f"/entries/{ID}" if way == "promote" else "/add")
    if way == "promote":
        press(page, "Promote")
    else:
        add(page, RULE if way == "say again" else f"{RULE} here")
    if way == "merge":
        press(page, "Merge into it")
    expect(page.locator("#notices")).to_contain_text("retired")
    expect(page.locator("#notices")).to_contain_text(f"guards of {ID} hold again")
    assert agent.runs("pip list")


def test_a_superseded_entry_is_restored(project, visit):
    project.write_log(log_entry("Use npm", title="Installs [SUPERSEDED]", id="old1"))
    press(visit("/entries/old1"), "Restore")
    assert [entry["id"] for entry in current(project)] == ["old1"]


def test_undo_takes_back_the_write_of_its_own_notice(project, visit):
    page = visit("/add")
    add(page, "Deploys stop on Fridays")
    project.run("add", "Lint first")
    key(page, "u")
    expect(page.locator("#notices")).to_contain_text("Undid the write that added")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
    assert [entry["text"] for entry in current(project)] == ["Lint first"]


def test_undo_asks_before_it_ends_a_guard(project, visit):
    agent = Agent(project).save(guarded(command="pip", stale=day()))
    page = visit(f"/entries/{ID}")
    press(page, "Restore")
    key(page, "u")
    expect(page.locator("main")).to_contain_text("Forbid command pip")
    assert agent.runs("pip list")
    key(page, "u")
    assert not agent.runs("pip list") and f"/entries/{ID}" in page.url


def test_a_declined_candidate_and_a_dismissed_finding_come_back_to_their_queues(project, visit):
    project.write("MEMORY.md", "- Retry three times <!-- id:aaaa2222 -->\n")
    project.write_log(log_entry("Retry five times", title="Retry [PROMOTED]", id="aaaa2222"))
    Session(project).prompt("No, always run the linter before a commit.")
    for queue, words in (("inbox", "run the linter"), ("review", "MEMORY.md and the log disagree")):
        page = visit(f"/tend/{queue}")
        expect(page.locator("[data-item]:focus")).to_contain_text(words)
        key(page, "d")
        expect(page.locator("[data-item]")).to_have_count(0)
        key(page, "u")
        expect(page.locator("[data-item]:focus")).to_contain_text(words)
    press(page, "Make them agree")
    assert "five" in project.read("MEMORY.md") and len(waiting(project)) == 1


def test_undo_leads_to_no_other_site(serve):
    server = serve()
    form = {"write": "none", "address": "//example.com/"}
    response = server.http.post(
        "/undo", data=form, headers={"Origin": server.origin}, follow_redirects=False
    )
    assert response.headers["Location"].startswith("/?")
