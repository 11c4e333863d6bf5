import pytest
from playwright.sync_api import expect

from tests.agents.events import Session
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")


def answer(page, *keys):
    """The last key leads to another page."""
    expect(page.locator("[data-item]:focus")).to_have_count(1)
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def texts(project, *flags):
    return sorted(
        entry["text"] for entry in project.json("list", *flags)["entries"] if not entry["stale"]
    )


def test_the_inbox_is_emptied_by_keyboard(project, visit):
    project.write_log(log_entry("Always use npm for installs"))
    said = [
        "No, always run the linter before a commit.",
        "I prefer short answers with no emoji.",
        "No, never mock the database in tests.",
        "No, always use pnpm for installs.",
        "No, always name branches after the ticket.",
    ]
    for each in said:
        Session(project).prompt(each)
    page = visit()
    expect(page.locator("#queue-inbox .tally")).to_have_text("5")
    page.locator("#queue-inbox").click()
    answer(page, "j", "m")
    answer(page, "d")
    answer(page, "a")
    answer(page, "r")
    answer(page, "e")
    page.get_by_label("What should agents know?").fill("Name a branch after its ticket")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    answer(page, "a")
    expect(page.get_by_text("The inbox is empty")).to_be_visible()
    assert texts(project) == sorted(["Name a branch after its ticket", said[0], said[3]])
    assert texts(project, "--global") == [said[1]]
    assert project.json("flush", "--dry-run")["candidates"] == []


def test_the_findings_of_review_are_emptied_by_keyboard(project, visit):
    project.write_log(
        log_entry("Use npm for installs", time="09:00"),
        log_entry("Use pnpm for installs"),
        log_entry("Staging is reset every Sunday night", tags="staging"),
        log_entry("Staging is reset every Sunday night", tags="sunday", time="11:00"),
        log_entry("Sign every release tag", importance=5, id="sign1"),
    )
    project.write_log(
        log_entry("The office plant needs water"),
        log_entry("Invoices go out monthly"),
        days_ago=400,
    )
    page = visit()
    expect(page.locator("#queue-review .tally")).to_have_text("5")
    page.locator("#queue-review").click()
    for keys in ("2s", "m", "p", "r", "d"):
        answer(page, *keys)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert project.json("review")["findings"] == [] and "sign1" in project.read("MEMORY.md")
    kept = [
        "Invoices go out monthly",
        "Sign every release tag",
        "Staging is reset every Sunday night",
        "Use npm for installs",
    ]
    assert texts(project) == kept


def test_outdated_entries_are_emptied_by_keyboard_and_follow_the_code(project, visit):
    project.write("app.py", "def charge_card():\n    pass\n\ndef send_invoice():\n    pass\n")
    project.write("jobs.py", "nightly = 1\n")
    project.write_log(
        log_entry("Nightly work must be safe to run twice", links="jobs.py", id="link1"),
        log_entry("Call `charge_card` once for each order", id="card1"),
        log_entry("Call `send_invoice` after the payment", id="invoice1"),
    )
    project.commit()
    page = visit("/tend/outdated")
    expect(page.get_by_text("Nothing is outdated")).to_be_visible()
    project.write("app.py", "def take_payment():\n    pass\n\ndef mail_bill():\n    pass\n")
    project.git("mv", "jobs.py", "nightly.py")
    page.reload()
    answer(page, "f")
    answer(page, "c")
    answer(page, "e")
    page.get_by_label("What should agents know?").fill("Call `mail_bill` after the payment")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Nothing is outdated")).to_be_visible()
    assert project.json("verify")["findings"] == [] and project.json("show", "link1")["links"] == [
        "nightly.py"
    ]


def test_a_finding_whose_entry_has_changed_is_shown_again_before_any_answer(project, visit):
    path = project.write_log(
        log_entry("Use npm for installs", time="09:00", id="old1"),
        log_entry("Use pnpm for installs"),
    )
    page = visit("/tend/review")
    expect(page.locator(".item")).to_have_count(1)
    project.write(
        path,
        edited := project.read(path).replace("Use npm for installs", "Publish the docs weekly"),
    )
    answer(page, "s")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert project.read(path) == edited


def test_a_candidate_for_just_me_meets_the_team_s_rules(project, visit):
    project.write_log(log_entry("Always use npm for installs"))
    Session(project).prompt(said := "No, always use pnpm for installs.")
    page = visit("/tend/inbox")
    answer(page, "m")
    expect(page.locator("#question-title")).to_have_text("This contradicts an entry")
    answer(page, "b")
    expect(page.get_by_text("The inbox is empty")).to_be_visible()
    assert (texts(project), texts(project, "--global")) == (["Always use npm for installs"], [said])


def test_an_empty_path_drops_the_link_to_a_renamed_file_and_leaves_a_text_alone(project, visit):
    project.write("jobs.py", "nightly = 1\n")
    project.write_log(
        log_entry("Nightly work must be safe to run twice", links="jobs.py", id="link1"),
        log_entry("Schedules live in jobs.py", id="text1", time="11:00"),
    )
    project.commit()
    project.git("mv", "jobs.py", "nightly.py")
    page = visit("/tend/outdated")
    for said in ("Dropped the link", "Type a new path, or edit the entry"):
        expect(path := page.get_by_label("New path").first).to_have_value("nightly.py")
        path.clear()
        with page.expect_navigation():
            path.press("Enter")
        expect(page.locator("#notices")).to_contain_text(said)
    assert project.json("show", "link1")["links"] == []
    assert project.json("show", "text1")["text"] == "Schedules live in jobs.py"


@pytest.mark.parametrize("key", "sr")
def test_the_advice_on_a_conflict_with_a_rule_file_can_be_followed_in_the_page(project, visit, key):
    project.write("CLAUDE.md", "- Use npm for installs\n")
    project.write_log(log_entry("Use pnpm for installs"))
    page = visit("/tend/review")
    page.locator(".option", has_not_text="CLAUDE.md").get_by_role("radio").check()
    with page.expect_navigation():
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("choose “Keep this one” on its rule")
    page.locator(".option", has_text="CLAUDE.md").get_by_role("radio").check()
    with page.expect_navigation():
        page.keyboard.press(key)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert texts(project) == []


@pytest.mark.parametrize("way", ["edit", "edit for me", "merge"])
def test_a_candidate_saved_in_other_words_is_not_offered_again_while_its_entry_stands(
    project, visit, way
):
    project.write(
        "MEMORY.md", "- Always use npm for installs\n" if way == "merge" else "# Memory\n"
    )
    Session(project).prompt(said := "No, always use pnpm for installs.")
    page = visit("/tend/inbox")
    if way == "merge":
        answer(page, "a")
        answer(page, "m")
    else:
        answer(page, "e")
        page.get_by_label("What should agents know?").fill("Install packages with pnpm")
        page.get_by_label("Save it for").select_option(
            "personal" if way == "edit for me" else "project"
        )
        page.keyboard.press("Control+Enter")
    expect(page.get_by_text("The inbox is empty")).to_be_visible()
    Session(project).prompt(said)
    assert project.json("flush", "--dry-run")["candidates"] == []
    (entry,) = project.json("list", *(["--global"] if way == "edit for me" else []))["entries"]
    project.run("forget", entry["id"], "--yes")
    Session(project).prompt(said)
    assert [each["text"] for each in project.json("flush", "--dry-run")["candidates"]] == [said]


@pytest.mark.parametrize("where", ["review", "add"])
def test_a_merge_takes_the_joined_wording(project, visit, where):
    rule, again = (
        "Squash the commits before merging a branch.",
        "Before merging a branch, squash the commits.",
    )
    project.write_log(*map(log_entry, [rule, again] if where == "review" else [rule]))
    page = visit("/tend/review" if where == "review" else "/add")
    if where == "add":
        page.get_by_label("What should agents know?").fill(again)
        page.keyboard.press("Control+Enter")
    page.get_by_label("Joined wording").fill("Merge a branch as one commit.")
    with page.expect_navigation():
        page.get_by_role("button", name="Merge").click()
    assert texts(project) == ["Merge a branch as one commit."]


def test_a_held_repeat_is_recorded_and_adds_no_entry(project, visit):
    project.write_log(log_entry("Always use npm for installs", id="npm1"))
    project.run(
        "flush", "--hold", stdin='Install with npm.\n  repeats npm1@2025-03-14: "why yarn?"\n'
    )
    page = visit("/tend/inbox")
    expect(page.get_by_text("why yarn?")).to_be_visible()
    answer(page, "a")
    expect(page.get_by_text("The inbox is empty")).to_be_visible()
    assert texts(project) == ["Always use npm for installs"]
    assert project.json("status")["repeats"]["months"] == {"2025-03": 1}


def test_write_its_guard_leads_to_the_open_fields_for_guards(project, no_model, visit):
    project.write_log(log_entry("Use uv, never pip", repeated="2026-03-04"))
    page = visit("/tend/review")
    page.get_by_role("link", name="Write its guard").click()
    expect(page.get_by_label("Forbid command")).to_be_in_viewport()
