"""The import of a backup says what came back, and what did not."""

import pytest

pytestmark = pytest.mark.usefixtures("no_model")


def test_the_cues_and_guards_that_came_back_are_named(project):
    added = project.json(
        "add", "Install with uv", "--when", "adding a package", "--forbid-command", "pip install"
    )
    entry_id, backup = added["entry"]["id"], project.run("export").stdout
    lines = project.read(added["entry"]["path"]).splitlines(keepends=True)
    project.write(
        added["entry"]["path"],
        "".join(each for each in lines if "package" not in each and "pip" not in each),
    )
    (result,) = project.json("import", "-", "--dry-run", stdin=backup)["results"]
    assert result["regained"] == ["when", "forbid_commands"]
    said = project.run("import", "-", stdin=backup).stdout
    assert f"{entry_id} got back these fields: Applies when, Forbid command." in said
    assert "got back" not in project.run("import", "-", stdin=backup).stdout


def test_an_entry_whose_bullet_was_deleted_is_named_with_the_remedy(project):
    entry_id = project.json("add", "Install with uv")["entry"]["id"]
    project.run("promote", entry_id)
    backup = project.run("export").stdout
    project.write("MEMORY.md", "# Long-term Memory\n")
    said = project.run("import", "-", stdin=backup).stderr
    assert f"only in a log here: {entry_id}. `budmem promote ID`" in said
    project.run("promote", entry_id)
    assert "Install with uv" in project.read("MEMORY.md")
    assert "promote" not in project.run("import", "-", stdin=backup).stderr
