"""The nearest entries that a saved text comes with, and the joined wording of a merge."""

import sys

import pytest

from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Squash the commits before merging a branch."
AGAIN = "Before merging a branch, squash the commits."
JOINED = "Squash a branch to one commit before it is merged."
MERGES = {
    "add": (["add", "Squash them.", "--merge", "rule"], "--wording"),
    "edit": (["edit", "rule", "--merge", "again"], "--text"),
    "review": (["review", "--merge", "rule"], "--wording"),
}


@pytest.fixture
def twice(project):
    project.write_log(log_entry(RULE, id="rule"), log_entry(AGAIN, id="again"))
    return project


def text_of_rule(project):
    return next(entry["text"] for entry in project.json("list")["entries"] if entry["id"] == "rule")


def test_add_and_flush_show_the_nearest_entries_with_their_ids(twice):
    text = "Each release has a branch of its own."
    nearest = twice.json("add", text, "--dry-run")["nearest"]
    assert {entry["id"] for entry in nearest} == {"rule", "again"}
    assert all(0 < entry["score"] < 1 for entry in nearest)
    assert RULE in twice.run("add", text).stdout
    assert RULE in twice.run("flush", "--yes", stdin="Sign all commits with a key.\n").stdout


@pytest.mark.parametrize("command", MERGES)
def test_a_merged_entry_reads_as_the_wording_that_is_given(twice, command):
    arguments, option = MERGES[command]
    before = twice.files()
    twice.run(*arguments, option, "-", stdin=" ", status=1)
    assert twice.files() == before
    assert "keeps both" not in twice.run(*arguments, option, "-", stdin=JOINED).stderr
    assert text_of_rule(twice) == JOINED


@pytest.mark.parametrize("command", MERGES)
def test_with_no_wording_and_no_terminal_both_texts_are_kept(twice, command):
    assert "budmem edit rule --text" in twice.run(*MERGES[command][0]).stderr
    assert text_of_rule(twice) in (f"{RULE}\n\n{AGAIN}", f"{RULE}\n\nSquash them.")


@posix_only
@pytest.mark.parametrize("command", ["edit", "review"])
def test_the_option_opens_no_editor_even_at_a_terminal(twice, command, monkeypatch):
    monkeypatch.setenv("EDITOR", "false")
    assert "editor" not in twice.at_terminal(*MERGES[command][0], answers=[])


@posix_only
def test_after_the_answer_merge_the_editor_joins_the_texts(twice, tmp_path, monkeypatch):
    script = tmp_path / "editor.py"
    both = f"{RULE}\n>\n> {AGAIN}"
    script.write_text(
        "import pathlib, sys\n"
        "file = pathlib.Path(sys.argv[-1])\n"
        f"file.write_text(file.read_text().replace({both!r}, {JOINED!r}))\n"
    )
    monkeypatch.setenv("EDITOR", f"'{sys.executable}' '{script}'")
    twice.at_terminal("review", "--kind", "duplicate", answers=["merge", "2"])
    assert text_of_rule(twice) == JOINED


@posix_only
def test_an_editor_that_fails_loses_neither_text(twice, monkeypatch):
    monkeypatch.setenv("EDITOR", "false")
    assert "exited with status 1" in twice.at_terminal(
        "review", "--kind", "duplicate", answers=["merge", "2"]
    )
    assert text_of_rule(twice) == f"{RULE}\n\n{AGAIN}"
