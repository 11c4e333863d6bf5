"""No write replaces a file that git tracks and has left off the disk."""

import json
import re
import subprocess

import pytest

from tests.support import day, log_entry, posix_only

pytestmark = [pytest.mark.usefixtures("no_model"), posix_only]

TODAY, OLD = f"memory/{day()}.md", f"{day(90)}.md"


@pytest.fixture
def full(project):
    project.run("init")
    project.run("install")
    project.run("forget", project.json("add", "Soon gone")["entry"]["id"], "--yes")
    project.run("add", "The earlier entry")
    project.write("MEMORY.md", "# Long-term Memory\n\n- Curated <!-- id:curated2 -->\n")
    project.write_log(log_entry("Old"), days_ago=90)
    project.write(f"memory/archive/{OLD}", "- Archived\n")
    project.write("src/main.py", "")
    project.write("budmem.toml", "")
    project.commit()
    return project


def mend(project, message):
    subprocess.run(
        re.findall(r"Run `(git .*?)`", message)[-1], shell=True, cwd=project.root, check=True
    )


@pytest.mark.parametrize(
    "hiding",
    [
        "git sparse-checkout set src",
        "git sparse-checkout set --sparse-index src",
        "git sparse-checkout set --no-cone /src /MEMORY.md",
        f"git update-index --skip-worktree {TODAY} && rm {TODAY}",
    ],
)
def test_adding_to_a_hidden_log_is_refused_with_the_command_that_mends_it(full, hiding):
    subprocess.run(hiding, shell=True, cwd=full.root, check=True)
    refusal = full.run("add", "Walruses are tiled in spring", status=1).stderr
    assert (
        f"{TODAY} is in git but not checked out" in refusal
        and full.git("status", "--porcelain") == ""
    )
    mend(full, refusal)
    full.run("add", "Walruses are tiled in spring")
    assert "The earlier entry" in full.read(TODAY) and "Walruses" in full.read(TODAY)


@pytest.mark.parametrize(
    ("shown", "command"),
    [
        (["src"], ["forget", "curated2", "--yes"]),
        (["src"], ["install"]),
        (["src"], ["export", "--output", "exports/all.jsonl"]),
        (["--no-cone", "/*", "!/memory/archive"], ["clean"]),
        (["--no-cone", "/*", "!/MEMORY.md"], ["promote", "earlier"]),
        (["--no-cone", "/*", "!/budmem.toml"], ["init", "--team"]),
    ],
)
def test_no_other_write_replaces_a_hidden_file(full, shown, command):
    full.write("exports/all.jsonl", "")
    full.commit()
    full.git("sparse-checkout", "set", *shown)
    refusal = full.run(*command, status=1).stderr
    assert "not checked out" in refusal and full.git("status", "--porcelain") == ""
    mend(full, refusal)
    full.run(*command)


def test_reading_says_that_part_of_the_store_is_hidden(full):
    for shown, hidden in ((["src"], True), (["src", "memory"], False)):
        full.git("sparse-checkout", "set", *shown)
        start = json.loads(full.run("hook", stdin='{"hook_event_name": "SessionStart"}').stdout)
        said = [
            full.run(*command).stderr for command in (["status"], ["search", "earlier"], ["check"])
        ]
        said += [
            full.run("doctor", status=None).stdout,
            start.get("systemMessage", ""),
            str(start["hookSpecificOutput"]),
        ]
        assert ["git sparse-checkout add memory" in each for each in said] == [hidden] * 6
