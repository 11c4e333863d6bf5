import re

import pytest
from playwright.sync_api import expect

from tests.support import day, log_entry
from tests.web.served import words

TEXT = "What should agents know?"
TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zC2"

pytestmark = pytest.mark.usefixtures("no_model")


def entries(project, *flags):
    return {entry["id"]: entry for entry in project.json("list", *flags)["entries"]}


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_add_promote_and_forget(project, visit):
    page = visit()
    page.get_by_role("link", name="Add the first entry").click()
    page.get_by_label(TEXT).fill(f"Use uv, with the token {TOKEN}\n\nIt keeps 锁 files in step.")
    page.get_by_label("Cues").fill("adding a package, or two\n\nsetting up")
    page.get_by_label("Tags").fill("python, tools")
    page.get_by_text("Guards", exact=True).click()
    page.get_by_label("Forbid text").fill(r"a{1,2} ")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#notices")).to_contain_text(
        re.compile(r"Added to memory/.*Redacted 1", re.S)
    )
    ((key, entry),) = entries(project).items()
    assert TOKEN not in entry["text"] and entry["text"].endswith("\n\nIt keeps 锁 files in step.")
    assert (entry["when"], entry["tags"]) == (
        ["adding a package, or two", "setting up"],
        ["python", "tools"],
    )
    assert entry["forbid_texts"] == ["a{1,2} "]
    press(page, "Promote")
    assert key in project.read("MEMORY.md")
    before = project.files()
    page.get_by_role("link", name="Forget").click()
    expect(page.get_by_role("link", name="Keep it")).to_be_focused()
    assert project.files() == before
    press(page, "Forget it")
    assert entries(project) == {}


@pytest.mark.parametrize(
    ("key", "texts"),
    [
        ("r", ["Use pnpm for installs"]),
        ("b", ["Use npm for installs", "Use pnpm for installs"]),
        ("m", ["Use npm for installs\n\nUse pnpm for installs"]),
        ("x", ["Use npm for installs"]),
    ],
)
def test_a_contradiction_stands_beside_the_new_text_until_it_is_answered(
    project, visit, key, texts
):
    project.write_log(log_entry("Use npm for installs", id="npm1", importance=2))
    page = visit("/add")
    page.get_by_label(TEXT).fill("Use pnpm for installs")
    press(page, "Add")
    expect(page.locator("#question del, #question ins")).to_have_text(["npm", "pnpm"])
    with page.expect_navigation():
        page.get_by_label("Title").press("Enter")  # asks again, and answers nothing
    expect(page.locator("#question")).to_be_focused()
    with page.expect_navigation():
        page.keyboard.press(key)
    assert project.json("show", "npm1")["importance"] == 2
    assert sorted(entry["text"] for entry in entries(project).values()) == texts


def test_an_error_stands_beside_its_field_and_keeps_what_was_typed(project, visit):
    project.write("budmem.toml", 'secrets = "block"\n')
    page = visit("/add")
    page.get_by_label(TEXT).fill(typed := "\nNo </textarea> & no printing")
    page.get_by_text("Guards", exact=True).click()
    for label, value, message in [
        ("Forbid text", "print(", "Forbid text print("),
        ("Forbid in", "src/**", "only limits"),
        ("Links", "../elsewhere", "inside the repository"),
        ("Cues", f"logging in with {TOKEN}", "set to block"),
        ("Title", "x" * 401, "limit of 400"),
    ]:
        page.locator("details").evaluate("each => each.open = true")
        (field := page.get_by_label(label, exact=True)).fill(value)
        press(page, "Add")
        expect(field).to_be_focused()
        expect(field).to_have_accessible_description(re.compile(re.escape(message)))
        assert (field.input_value(), page.get_by_label(TEXT).input_value()) == (value, typed)
        field.clear()
    page.get_by_label(TEXT).fill(large := "é" * 400_000)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#too-large")).to_be_in_viewport()
    assert page.get_by_label(TEXT).input_value() == large and entries(project) == {}


def test_only_the_user_ends_a_guard_by_superseding(project, visit):
    project.write_log(
        log_entry(
            "Never run pip", id="old1", **{"forbid command": "`pip`", "applies when": "installing"}
        )
    )
    page = visit("/entries/old1")
    page.get_by_role("link", name="Supersede").click()
    page.get_by_label(TEXT).fill("Run pip only in the tools folder")
    page.get_by_label("Forbid in").fill("!tools/**")
    page.get_by_label("Cues").clear()
    press(page, "Supersede")
    assert list(entries(project)) == ["old1"]
    expect(box := page.get_by_label("End these guards")).to_be_focused()
    box.check()
    press(page, "Supersede")
    (new,) = entries(project).values()
    assert (new["supersedes"], new["forbid_commands"], new["forbid_in"], new["when"]) == (
        ["old1"],
        ["pip"],
        ["!tools/**"],
        [],
    )


def test_an_edit_changes_only_the_bytes_of_its_field(project, visit):
    log = log_entry(
        "Retry  three times",
        title="Retries",
        id="retry1",
        owner="platform team",
        tags="b,a",
        kind="BUG",
    ).replace("\n", "\r\n")
    file = project.write(f"memory/{day()}.md", "\ufeff" + log)
    page = visit("/entries/retry1/edit")
    press(page, "Save")
    assert file.read_bytes().decode() == "\ufeff" + log
    visit("/entries/retry1/edit").get_by_label(TEXT).fill("Retry five times")
    press(page, "Save")
    assert file.read_bytes().decode() == "\ufeff" + log.replace(" three", "five")


def test_a_change_on_disk_to_another_field_is_kept(project, visit):
    path = project.write_log(log_entry("Retry three times", title="Retries", id="retry1"))
    page = visit("/entries/retry1/edit")
    page.get_by_label("Cues").fill("a flaky upload")
    project.write(path, project.read(path).replace("three", "four"))
    press(page, "Save")
    entry = entries(project)["retry1"]
    assert (entry["text"], entry["when"]) == ("Retry four times", ["a flaky upload"])


@pytest.mark.parametrize(
    ("button", "texts"),
    [
        ("Save mine in its place", ["Retry five times"]),
        ("Keep both: add mine as a new entry", ["Retry five times", "Retry four times"]),
    ],
)
def test_a_change_on_disk_to_the_same_field_loses_neither_text(project, visit, button, texts):
    path = project.write_log(log_entry("Retry three times", title="Retries", id="retry1"))
    page = visit("/entries/retry1/edit")
    page.get_by_label(TEXT).fill("Retry five times")
    project.write(path, theirs := project.read(path).replace("three", "four"))
    press(page, "Save")
    assert (
        project.read(path) == theirs and page.get_by_label(TEXT).input_value() == "Retry five times"
    )
    expect(page.locator("#question del, #question ins")).to_have_text(["four", "five"])
    press(page, button)
    assert sorted(entry["text"] for entry in entries(project).values()) == texts


def test_a_text_outlives_its_entry_and_its_store(project, visit):
    project.write("MEMORY.md", "- Retry three times\n")
    page = visit(f"/entries/{next(iter(entries(project)))}/edit")
    page.get_by_label(TEXT).fill("Uploads are tried five times")
    project.write(
        "MEMORY.md", "- Retry four times\n"
    )  # with no written id, it is now another entry
    press(page, "Save")
    expect(page.get_by_role("alert").first).to_contain_text("removed or reworded")
    (project.root / "MEMORY.md").rename(project.root / "away")
    press(page, "Add")
    expect(page.get_by_role("alert").first).to_contain_text("has gone")
    (project.root / "away").rename(project.root / "MEMORY.md")
    press(page, "Add")
    assert {entry["text"] for entry in entries(project).values()} == {
        "Retry four times",
        "Uploads are tried five times",
    }


def test_an_entry_that_changed_since_the_question_is_not_forgotten(project, visit):
    path = project.write_log(log_entry("Retry three times", id="retry1"))
    page = visit("/entries/retry1/forget")
    project.write(path, project.read(path).replace("three times", "three times, and page on-call"))
    press(page, "Forget it")
    expect(page.locator("main")).to_contain_text(re.compile("nothing was done.*page on-call", re.S))
    assert "retry1" in entries(project)


def test_each_write_goes_to_the_store_that_it_is_for(project, serve):
    project.write(f"web/memory/{day()}.md", log_entry("Use yarn here", id="package1"))
    project.write("CLAUDE.md", "- Sign every release tag\n")
    server = serve()
    before = project.files()
    assert "Added to your personal store" in server.post(
        "/add", text="Answer briefly", store="personal"
    )
    (mine,) = entries(project, "--global")
    server.post("/add", text="Answer in one line", replaces=mine, store="personal")
    assert [each["text"] for each in entries(project, "--global").values()] == [
        "Answer in one line"
    ]
    assert "already saved" in server.post("/add", text="Sign every release tag", status=409)
    (rule,) = server.ids(store="rule files")
    assert "which budmem never changes" in words(server.get(f"/entries/{rule}/edit"))
    assert project.files() == before
    server.post("/add", text="Use pnpm here", replaces="package1", store="web")
    assert {path for path, data in project.files().items() if before.get(path) != data} == {
        f"web/memory/{day()}.md"
    }


def test_a_replacement_keeps_its_guards_and_its_place_with_no_question(project, visit):
    project.write(
        "MEMORY.md", "- Never run pip <!-- id:old1; service: api; forbid command: `pip` -->\n"
    )
    page = visit("/add?replaces=old1")
    page.get_by_label(TEXT).fill("Use uv, never pip")
    page.get_by_label("Services").clear()
    press(page, "Supersede")
    (new,) = entries(project).values()
    assert (new["path"], new["forbid_commands"], new["services"]) == (
        "MEMORY.md",
        ["pip"],
        ["general"],
    )
    expect(page.locator("#notices")).to_contain_text("Added to MEMORY.md.")
    expect(page.locator("#notices")).not_to_contain_text("budmem promote")


def test_a_retired_guard_is_restored(project, visit):
    project.write_log(
        log_entry("Never run pip", id="pip1", **{"forbid command": "`pip`"}), days_ago=400
    )
    page, before = visit("/entries/pip1"), project.files()
    assert project.json("review")["findings"] == []  # a guard does its work without being recalled
    press(page, "Retire, and end its guards")
    project.run("guards", "--command", "pip list")
    press(page, "Restore")
    assert project.files() == before


def test_of_two_stores_with_one_id_the_one_that_was_shown_is_changed(project, visit):
    for name in ("api", "web"):
        project.write(f"{name}/MEMORY.md", "- Run the linter\n- Sign tags\n")
    page = visit("/?store=web&q=linter")
    page.locator(".row").click()
    page.get_by_role("link", name="Forget").click()
    press(page, "Forget it")
    visit("/?store=web").locator(".row").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label(TEXT).fill("Sign all tags")
    press(page, "Save")
    visit("/add").get_by_label(TEXT).fill("Bundle with vite")
    page.get_by_label("Save it for").select_option("web")
    press(page, "Add")
    expect(page.locator(".prose")).to_have_text("Bundle with vite")
    assert project.read("api/MEMORY.md") == "- Run the linter\n- Sign tags\n"
    assert sorted(each["text"] for each in project.json("list", cwd="web")["entries"]) == [
        "Bundle with vite",
        "Sign all tags",
    ]


@pytest.mark.parametrize("button", ["Keep both: add mine as a new entry", "Add"])
def test_a_personal_text_that_cannot_be_saved_in_place_stays_personal(project, visit, button):
    mine = project.json("add", "--global", "Ask for a raise in May")["entry"]["id"]
    page = visit("/?store=personal")
    page.locator(".row").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label(TEXT).fill("Ask for a raise in June")
    project.run(
        *(
            ["forget", mine, "--yes"]
            if button == "Add"
            else ["edit", mine, "--text", "Ask in April"]
        )
    )
    press(page, "Save")
    press(page, button)
    assert entries(project) == {}
    assert "Ask for a raise in June" in {
        each["title"] for each in entries(project, "--global").values()
    }


def test_an_id_is_never_taken_for_the_start_of_another(project, serve):
    project.write_log(log_entry("Back up nightly", id="db-backup"))
    server = serve()
    before = project.files()
    assert "a slow query" in server.post(
        "/entries/db/edit", text="Index it", when="a slow query", status=409
    )
    assert project.files() == before
