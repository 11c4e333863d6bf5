"""What is typed into a form is read as meant, and compared with the files and the team's rules."""

import pytest
from playwright.sync_api import expect

from budmem.web import form
from tests.support import log_entry
from tests.web.test_writing import TEXT, entries, press

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.mark.parametrize(
    ("name", "typed", "items"),
    [
        ("forbid_commands", "`terraform destroy`", ["terraform destroy"]),
        (
            "forbid_commands",
            "npm install, yarn add\n`pip`, `!pip list`",
            ["npm install", "yarn add", "pip", "!pip list"],
        ),
        ("forbid_commands", '`cut -d, -f1`; "rm -rf"', ["cut -d, -f1", "rm -rf"]),
        ("forbid_commands", '["npm install", "yarn add"]', ["npm install", "yarn add"]),
        ("forbid_edits", "src/**/*.{js,ts}, `gen/**`", ["src/**/*.{js,ts}", "gen/**"]),
        ("forbid_in", " `api/**`, !api/tools/** ", ["api/**", "!api/tools/**"]),
        ("forbid_texts", r"\d{1,3}\.[,;] ", [r"\d{1,3}\.[,;] "]),
        ("forbid_texts", r"`\bprint\(`, `a, b`", [r"\bprint\(", "a, b"]),
        ("forbid_texts", "`` a`b ``", ["a`b"]),
        (
            "links",
            "`a,b.py`, src/{c,d}.py\napp\\__init__.py",
            ["a,b.py", "src/{c,d}.py", "app/__init__.py"],
        ),
        ("links", "app/[slug]/page.tsx:3", ["app/[slug]/page.tsx:3"]),
    ],
)
def test_patterns_are_read_as_in_a_file_and_shown_so_that_they_read_back(name, typed, items):
    assert form.to_fields({name: typed}, [name]) == {name: tuple(items)}
    assert form.to_fields(form.of_fields({name: items}), [name]) == {name: tuple(items)}


def test_a_guard_typed_as_a_list_denies_each_command_and_an_unclear_one_is_refused(project, visit):
    project.write_log(log_entry("Use pnpm", id="pnpm1", **{"forbid command": "`cut -d, -f1`"}))
    page = visit("/entries/pnpm1/edit")
    field = page.get_by_label("Forbid command")
    shown = field.input_value()
    field.fill(unclear := f"{shown}\n`npm install` instead of `pnpm add`")
    press(page, "Save")
    expect(field).to_be_focused()
    expect(field).to_have_value(unclear)
    expect(page.get_by_role("alert")).to_contain_text("not clear where each pattern ends")
    field.fill(f"{shown}\nnpm install, `yarn add`")
    press(page, "Save")
    for command in ("cut -d, -f1 prices.csv", "npm install left-pad", "yarn add left-pad"):
        expect(visit(f"/try?command={command}").locator("#outcome")).to_contain_text(
            "would be denied"
        )


@pytest.mark.parametrize("edited", ["before the form opens", "while it is open"])
def test_a_hand_edit_to_a_promoted_entry_s_log_is_shown_before_it_is_replaced(
    project, visit, edited
):
    path = project.write_log(log_entry("Retry three times.", title="Retries", id="retry1"))
    project.run("promote", "retry1")
    page = visit("/entries/retry1/edit")
    project.write(
        path, project.read(path).replace("three times.", "three times. Then page on-call.")
    )
    if edited == "before the form opens":
        page.reload()
    before = project.files()
    page.get_by_label(TEXT).fill("Retry five times.")
    press(page, "Save")
    assert project.files() == before
    expect(page.locator("#question .as-typed")).to_have_text(
        ["Retry three times. Then page on-call.", "Retry five times."]
    )
    expect(page.locator("#question")).to_contain_text(f"now in {path}")
    project.write(path, project.read(path).replace("on-call", "the owner"))
    press(page, "Save mine in its place")
    expect(page.locator("#question")).to_contain_text("Then page the owner.")
    press(page, "Save mine in its place")
    assert "Retry five times." in project.read(path) and "Retry five times." in project.read(
        "MEMORY.md"
    )


def test_a_promoted_entry_s_log_keeps_its_words_when_another_field_is_saved(project, visit):
    path = project.write_log(log_entry("Retry three times.", title="Retries", id="retry1"))
    project.run("promote", "retry1")
    page = visit("/entries/retry1/edit")
    page.get_by_label(TEXT).fill("Retry five times.")
    press(page, "Save")
    expect(page.locator("#notices")).to_contain_text("Saved in MEMORY.md")
    visit("/entries/retry1/edit").get_by_label("Cues").fill("a flaky upload")
    project.write(path, project.read(path).replace("five times.", "five times. Then stop."))
    press(page, "Save")
    assert "Then stop." in project.read(path) and "a flaky upload" in project.read(path)


def test_a_title_typed_into_a_promoted_entry_s_log_is_shown_before_it_is_replaced(project, visit):
    path = project.write_log(log_entry("Try three times.", title="Retries", id="retry1"))
    project.run("promote", "retry1")
    page = visit("/entries/retry1/edit")
    project.write(path, project.read(path).replace("Retries", "Upload retries"))
    page.get_by_label("Title").fill("Attempts")
    press(page, "Save")
    expect(page.locator("#question .as-typed")).to_have_text(["Upload retries", "Attempts"])


def test_keep_both_joins_lists_and_asks_again_about_a_single_value(project, visit):
    fields = {"applies when": "an upload", "tags": "http", "kind": "BUG"}
    path = project.write_log(log_entry("Retry three times", id="retry1", **fields))
    page = visit("/entries/retry1/edit")
    page.get_by_label("Cues").fill("an upload\na slow network")
    page.get_by_label("Tags").fill("http, mine")
    page.get_by_label("Kind").fill("IDEA")
    by_hand = (
        project.read(path)
        .replace("an upload", "an upload; a timeout")
        .replace("http", "http, theirs")
    )
    project.write(path, by_hand.replace("BUG", "FEAT"))
    press(page, "Save")
    press(page, "Keep both")
    expect(page.locator("#question .as-typed")).to_have_text(["FEAT", "IDEA"])
    press(page, "Save mine in its place")
    (entry,) = entries(project).values()
    assert entry["when"] == ["an upload", "a timeout", "a slow network"]
    assert (entry["tags"], entry["kind"]) == (["http", "theirs", "mine"], "IDEA")


def test_keep_both_saves_a_cue_from_the_form_and_one_typed_by_hand(project, visit):
    path = project.write_log(
        log_entry("Retry three times", id="retry1", **{"applies when": "an upload"})
    )
    page = visit("/entries/retry1/edit")
    page.get_by_label("Cues").fill("an upload\na slow network")
    project.write(path, project.read(path).replace("an upload", "an upload; a timeout"))
    press(page, "Save")
    press(page, "Keep both")
    assert [entry["when"] for entry in entries(project).values()] == [
        ["an upload", "a timeout", "a slow network"]
    ]


@pytest.mark.parametrize(
    ("file", "text", "heading"),
    [
        ("MEMORY.md", "Use pnpm for installs", "This contradicts an entry"),
        ("CLAUDE.md", "Use pnpm for installs", "This contradicts an entry"),
        ("MEMORY.md", "Use npm for installs", "A similar entry is already saved"),
    ],
)
def test_a_personal_text_meets_the_team_s_rules_and_never_changes_them(
    project, visit, file, text, heading
):
    project.write(file, "- Use npm for installs\n")
    page = visit("/add")
    before = project.files()
    page.get_by_label(TEXT).fill(text)
    page.get_by_label("Save it for").select_option("personal")
    press(page, "Add")
    expect(page.locator("#question-title")).to_have_text(heading)
    expect(page.locator("#question button")).to_have_text(["Keep both b"])
    assert entries(project, "--global") == {}
    press(page, "Keep both")
    assert [entry["text"] for entry in entries(project, "--global").values()] == [text]
    assert project.files() == before


def test_a_personal_text_still_replaces_a_personal_entry(project, visit):
    project.run("add", "--global", "Use npm for installs")
    page = visit("/add")
    page.get_by_label(TEXT).fill("Use pnpm for installs")
    page.get_by_label("Save it for").select_option("personal")
    press(page, "Add")
    press(page, "Replace it")
    assert [entry["text"] for entry in entries(project, "--global").values()] == [
        "Use pnpm for installs"
    ]
