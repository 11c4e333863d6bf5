import pytest

from budmem.secrets.filter import leak_hash
from tests.secrets.samples import GITHUB
from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")


def test_findings_are_printed_with_their_place_and_fix_mends_what_it_can(project):
    path = project.write_log(log_entry(f"Use {GITHUB}", title="Bot", id="aaaa"), "```\n")
    before = project.files()
    lines = project.run("check", status=1).stdout.splitlines()
    assert [line.split(": ")[0] for line in lines] == [
        f"{path}:8",
        f"{path}:12",
    ] and project.files() == before
    fixed = project.json("check", "--fix", status=1)
    (finding,) = fixed["findings"]
    assert list(finding) == ["id", "kind", "path", "line", "message", "ids"] and finding["ids"] == [
        "aaaa"
    ]
    assert len(fixed["fixed"]) == 1 and GITHUB not in f"{lines}{fixed}"


def test_a_text_is_checked_without_a_store(project):
    assert project.run("check", "--text", "-", stdin=f"One\n{GITHUB}", status=1).stdout.startswith(
        "-:2: "
    )
    assert project.json("check", "--text", "") == {"findings": []}
    assert [path.name for path in project.root.iterdir()] == [".git"]


def test_a_value_is_allowed_by_its_line_and_disallowed_by_its_hash(project):
    project.write("MEMORY.md", line := "- Locally it is postgres://app:hunter2@db/shop\n")
    assert "hunter2" not in project.run("check", "--allow", "-", stdin=line).stdout
    assert (
        project.run("check", "--allowed").stdout
        == project.read("memory/.allowlist")
        == f"{leak_hash('hunter2')}\n"
    )
    assert project.json("check") == {"findings": []}
    assert "hunter2" not in project.run("check", "--disallow", "hunter2", status=1).stderr
    assert project.json("check", "--disallow", leak_hash("hunter2")[:6]) == {"allowed": []}
    assert project.json("check", "--allow", "hunter2") == {"allowed": [leak_hash("hunter2")]}


@posix_only
def test_at_a_terminal_the_value_to_allow_is_asked_for_and_not_shown(project):
    project.write("MEMORY.md", "# Memory\n")
    assert "hunter2" not in project.at_terminal("check", "--allow", "-", answers=["hunter2"])
    assert project.json("check", "--allowed") == {"allowed": [leak_hash("hunter2")]}


def test_two_modes_at_once_are_wrong_usage(project):
    assert "only one" in project.run("check", "--fix", "--staged", status=2).stderr


def test_a_branch_that_contradicts_claude_md_fails(project):
    project.write("CLAUDE.md", "- Always squash commits before merging\n")
    project.write("MEMORY.md", "# Memory\n")
    project.commit()
    project.git("switch", "-qc", "topic")
    assert "none changed" in project.run("check", "--base", "main").stdout
    project.write_log(log_entry("Never squash commits before merging"))
    project.commit()
    shown = project.run("check", "--base", "main", status=1).stdout
    assert (
        "contradicts `Always squash commits before merging` (`CLAUDE.md:1`" in shown
        and "### Added" in shown
    )
