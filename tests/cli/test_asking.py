"""A walk of questions at a terminal: counting, undoing, editing and stopping."""

import sys

import click
import pytest

from tests.support import log_entry, posix_only

pytestmark = [pytest.mark.usefixtures("no_model"), posix_only]

LESSONS = ["Amounts are integer cents.", "Queues are durable.", "Ship on Mondays."]


@pytest.fixture
def inbox(project):
    project.write("MEMORY.md", "# Memory\n")
    project.run("flush", "--hold", stdin="\n".join(LESSONS))
    return project


@pytest.fixture
def editor(tmp_path, monkeypatch):
    script = tmp_path / "editor.py"
    script.write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[-1])\n"
        "file.write_text(file.read_text().replace('cents', 'pence'))\n"
    )
    monkeypatch.setenv("EDITOR", f"'{sys.executable}' '{script}'")


def saved(project):
    return {entry["text"] for entry in project.json("list")["entries"]}


def waiting(project):
    return [item["text"] for item in project.json("flush", "--dry-run")["candidates"]]


def test_each_question_is_counted_explained_and_confirmed_and_quit_keeps_the_answers(inbox):
    shown = click.unstyle(inbox.at_terminal("flush", answers=["y", "q"]))
    first, second = shown.split("2 of 3")
    assert "1 of 3" in first
    assert "later  leave it in the inbox" in first
    assert "✓ Added to" in first
    assert ("undo" in first, "undo" in second) == (False, True)
    assert (saved(inbox), waiting(inbox)) == ({LESSONS[0]}, LESSONS[1:])


def test_undo_takes_back_answers_one_by_one_and_asks_again(inbox):
    inbox.at_terminal("flush", answers=["y", "n", "u", "u", "n", "y", ""])
    assert (saved(inbox), waiting(inbox)) == ({LESSONS[1]}, [LESSONS[2]])


def test_a_lesson_can_be_reworded_before_it_is_saved(inbox, editor):
    inbox.at_terminal("flush", answers=["e", "y", "q"])
    assert (saved(inbox), waiting(inbox)) == ({"Amounts are integer pence."}, LESSONS[1:])


def test_undo_among_piped_lessons_passes_over_one_that_was_not_asked_about(project, editor):
    project.write_log(log_entry(LESSONS[1]))
    project.at_terminal("flush", piped="\n".join(LESSONS), answers=["n", "u", "e", "y", "q"])
    assert saved(project) == {LESSONS[1], "Amounts are integer pence."}


def test_review_can_undo_a_skipped_kind_and_a_write_and_can_edit(project, editor):
    project.write_log(*(log_entry(each, importance=5) for each in LESSONS[:2]))
    project.write_log(log_entry(LESSONS[2]), days_ago=400)
    project.commit()
    project.at_terminal("review", answers=["next", "undo", "promote", "undo", "quit"])
    assert project.git("status", "--short") == ""
    project.at_terminal("review", "--kind", "promote", answers=["edit", "edit"])
    assert "Amounts are integer pence." in saved(project)
