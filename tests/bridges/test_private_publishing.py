"""`publish` copies no private text, and writes into no store."""

import pytest

from tests.support import log_entry, posix_only

BULLET = "- Amounts are cents. <!-- id:centsaaa -->\n"


def test_an_ignored_memory_is_published_only_to_an_ignored_file(project):
    project.write("MEMORY.md", BULLET)
    project.write(".gitignore", "MEMORY.md\n")
    assert "would commit its text in AGENTS.md" in project.run("publish", status=1).stderr
    assert "AGENTS.md" not in project.files()
    project.write(".gitignore", "MEMORY.md\nAGENTS.md\n")
    project.run("publish")
    assert "Amounts are cents." in project.read("AGENTS.md")


def test_a_bullet_is_published_without_what_its_ignored_log_says(project):
    project.write("MEMORY.md", BULLET)
    project.write(".gitignore", "memory/\n")
    project.write(
        "memory/mine.md",
        log_entry("Why.", title="PRIVATE title", id="centsaaa", links="PRIVATE/**"),
    )
    assert "git ignores it: memory/mine.md" in project.run("publish").stderr
    assert "Amounts are cents." in project.read("AGENTS.md") and "PRIVATE" not in project.read(
        "AGENTS.md"
    )


@posix_only
@pytest.mark.parametrize("target", ["memory/notes.md", "vendor/org/AGENTS.md"])
def test_publishing_follows_no_link_into_a_store(project, target):
    project.write("budmem.toml", 'include = ["vendor/org"]\n')
    for path in ("MEMORY.md", "vendor/org/MEMORY.md", target):
        project.write(path, BULLET)
    (project.root / "AGENTS.md").symlink_to(target)
    assert "writes no output there" in project.run("publish", status=1).stderr
    assert project.read(target) == BULLET
