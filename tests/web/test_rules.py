"""The page gives cues and guards to a rule of a rule file, and mends them when the rule changes."""

import pytest
from playwright.sync_api import expect

from tests.guards.calls import Agent
from tests.web.test_writing import press

pytestmark = pytest.mark.usefixtures("no_model")


def test_a_rule_gets_a_guard_and_keeps_it_through_a_review(project, memory, visit):
    project.run("init")
    project.write("AGENTS.md", "## Logs\n\n- Log with structlog, never with print.\n")
    rule = memory.search("structlog", mode="keyword")[0].entry
    page = visit(f"/entries/{rule.id}")
    page.get_by_role("link", name="Edit its cues and guards").click()
    expect(page.get_by_label("What should agents know?")).to_have_count(0)
    page.get_by_label("Forbid text").fill(r"print\(")
    press(page, "Save")
    expect(page.get_by_text("Saved in memory/rule-annotations.md")).to_be_visible()
    assert rule.id in Agent(project).writes("a.py", "print(1)")

    project.write("AGENTS.md", "## Logs\n\n- Log with print, never with structlog.\n")
    page = visit("/tend/review")
    expect(page.get_by_role("heading", name="A rule is gone or reversed")).to_be_visible()
    assert not Agent(project).writes("a.py", "print(1)")
    with page.expect_navigation():
        page.get_by_role("button", name="Give them to that rule").click()
    assert rule.id in Agent(project).writes("a.py", "print(1)")


def test_a_rule_is_listed_with_its_file_and_as_outdated(project, no_model, visit):
    project.write("MEMORY.md", "")
    project.write("CLAUDE.md", "# Payments\n\n- Call `charge_card` to take money.\n")
    project.write("pay.py", "def charge_card(): ...\n")
    project.commit()
    project.write("pay.py", "")
    project.commit()
    page = visit("/")
    page.get_by_role("link", name="1 rule").click()
    expect(page.locator(".row .meta")).to_contain_text("CLAUDE.md Payments")
    expect(visit("/?state=outdated").locator(".row")).to_contain_text("charge_card")
    expect(visit("/tend/outdated").locator(".item")).to_contain_text("edit CLAUDE.md")
