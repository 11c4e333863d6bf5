"""An entry that leaves a store or arrives in one is filtered as a whole, and not field by field."""

import json

import pytest

from tests.support import Project, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

SECRET = "Xy7pQ2mZ9k"
TYPED = {
    "cut in the title": f"- The staging db for our billing is postgres://app:{SECRET}@db.internal/shop\n",
    "labelled by the title": f"- **Staging password**: {SECRET}\n",
    "labelled by a heading": log_entry(SECRET, title="Database password"),
    "copied to a tag": log_entry(
        f"Staging is postgres://app:{SECRET}@db/shop", tags=SECRET.lower()
    ),
}
typed_in_any_way = pytest.mark.parametrize("typed", TYPED.values(), ids=TYPED)


def has_secret(*outputs):
    return SECRET[:5].lower() in str(outputs).lower()


@pytest.fixture
def other(tmp_path):
    created = Project.create(tmp_path / "other")
    created.write("MEMORY.md", "# Long-term Memory\n")
    return created


def write(project, typed):
    project.write("MEMORY.md", "# Long-term Memory\n")
    project.write("memory/notes.md", typed)


@typed_in_any_way
def test_no_part_of_a_secret_is_exported_synced_or_imported(project, other, typed):
    project.write("README", "")
    project.commit()
    write(project, typed)
    exported = project.run("export")
    assert (
        "Redacted 1 password" in exported.stderr
        and "[REDACTED:password]" in json.loads(exported.stdout)["text"]
    )
    project.run("sync", "notes")
    notes = project.git("log", "-p", "--glob=refs/notes")
    imported = other.run("import", project.root / "memory/notes.md")
    assert "REDACTED" in notes and "Imported 1 entry" in imported.stdout
    assert not has_secret(exported, notes, imported, other.files())
    assert project.json("import", "-", stdin=exported.stdout)["counts"]["duplicate"] == 1
    assert (
        project.json("sync", "notes")["updated"] == [] and project.read("memory/notes.md") == typed
    )


@typed_in_any_way
def test_block_refuses_such_an_entry_and_warn_and_off_let_it_through(project, other, typed):
    write(project, typed)
    blocked = project.run("export", env={"BUDMEM_SECRETS": "block"})
    assert not blocked.stdout and "is left out" in blocked.stderr
    other.run("import", project.root / "memory/notes.md", env={"BUDMEM_SECRETS": "block"}, status=1)
    assert not has_secret(blocked, other.files())
    warned, unfiltered = (
        project.run("export", env={"BUDMEM_SECRETS": each}) for each in ("warn", "off")
    )
    assert SECRET in warned.stdout and warned.stdout == unfiltered.stdout
    assert "Found 1 password" in warned.stderr and not unfiltered.stderr


def test_add_redacts_a_text_that_its_title_calls_a_password(project):
    done = project.run("add", SECRET, "--title", "Database password")
    assert "Redacted 1 password in the text" in done.stderr and not has_secret(project.files())


def test_a_title_that_ends_before_the_secret_is_kept(project):
    added = project.json("add", f"Staging is postgres://app:{SECRET}@db/shop", "--title", "Staging")
    assert added["entry"]["title"] == "Staging"


@pytest.mark.parametrize("options", [(), ("--json",)])
@pytest.mark.parametrize("command", ["import", "sync"])
def test_a_question_shows_no_secret_of_the_stored_entry(project, other, command, options):
    other.commit()
    other.run("add", "The staging db for our billing team is postgres://app@db.internal/shop")
    other.run("sync", "notes")
    write(
        project,
        f"- The staging db for our billing team is postgres://app:{SECRET}@db.internal/shop\n",
    )
    project.commit()
    project.git("fetch", "-q", other.root, "refs/notes/*:refs/notes/*")
    arguments = ("import", "-") if command == "import" else ("sync", "notes", "--direction", "in")
    done = project.run(*arguments, *options, stdin=other.run("export").stdout, status=3)
    assert "[REDACTED:password]" in done.stdout and not has_secret(done)
    project.run(*arguments, "--merge", stdin=other.run("export").stdout)
    assert project.read("memory/notes.md").count(SECRET) == 1 and "REDACTED" not in project.read(
        "memory/notes.md"
    )


def test_a_backup_gives_back_a_cue_and_leaves_the_typed_secret(project):
    bullet = f"- **Staging password**: {SECRET} <!-- id:aaaaaaaa -->\n"
    write(project, bullet)
    backup = json.loads(project.run("export").stdout) | {"when": ["logging in to staging"]}
    project.run("import", "-", stdin=json.dumps(backup))
    notes = project.read("memory/notes.md")
    assert "logging in to staging" in notes and notes.count(SECRET) == 1 and "REDACTED" not in notes


def test_an_edit_redacts_a_text_that_its_title_calls_a_password(project):
    write(project, log_entry("Ask the team for it.", title="Database password", id="aaaaaaaa"))
    project.run("edit", "aaaaaaaa", "--text", SECRET)
    assert not has_secret(project.files())
