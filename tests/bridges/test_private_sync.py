"""A sync sends nothing from a file that git ignores, and takes that for no deletion."""

import pytest

from budmem.bridges import notes_background
from budmem.store.local import activity_log
from tests.bridges.stores import texts
from tests.bridges.test_mem0 import server, sync  # noqa: F401
from tests.bridges.test_notes import origin, refs  # noqa: F401
from tests.bridges.test_notes import sync as sync_notes
from tests.support import log_entry

# ruff: noqa: F811

MINE = "memory/mine.md"
SALARIES = log_entry("PRIVATE notes on salaries.", id="salaryaa")


@pytest.fixture
def store(project, corpus):
    """Its file MINE is not ignored yet, and not committed."""
    project.write("MEMORY.md", "- Lint with ruff. <!-- id:lintaaaa -->\n")
    project.commit()
    project.write(MINE, SALARIES)
    return corpus


def ignore(project, pattern=MINE):
    project.write(".git/info/exclude", pattern)


def history(repository):
    return repository.git("log", "-p", "-m", "--all")


def test_a_private_entry_enters_neither_local_notes_nor_a_background_push(
    origin, project, store, monkeypatch
):
    monkeypatch.setattr(notes_background, "WAIT_SECONDS", 120)
    ignore(project)
    done = project.run("sync", "notes")
    assert "1 left out as private" in done.stdout and MINE in done.stderr
    notes_background.push_at_stop(store)
    assert "ruff" in history(origin) and "PRIVATE" not in history(origin) + history(project)
    assert activity_log.read(store.store)[-1]["private"] == 1
    assert project.json("sync", "notes")["private"] == ["salaryaa"]


@pytest.mark.parametrize("then", ["kept", "forgotten", "deleted", "moved"])
def test_a_local_note_from_before_its_entry_was_private_is_never_pushed(
    origin, project, memory, store, other_corpus, then
):
    sync_notes(store)
    ignore(project, "memory/secret.md" if then == "moved" else MINE)
    if then == "forgotten":
        memory.forget("salaryaa")
    elif then == "deleted":
        (project.root / MINE).unlink()
    elif then == "moved":
        (project.root / MINE).rename(project.root / "memory/secret.md")
    sync_notes(store, remote="origin", direction="out")
    before = refs(origin), refs(project)
    sync_notes(store, remote="origin", direction="out")
    assert (refs(origin), refs(project)) == before
    memory.edit("lintaaaa", text="Format with black.")
    sync_notes(store, remote="origin", direction="out")
    assert "PRIVATE" not in history(origin)
    sync_notes(other_corpus, remote="origin")
    assert texts(other_corpus) == ["Format with black."]


def test_teammates_go_on_syncing_beside_a_held_note_which_goes_out_once_it_is_shared(
    origin, project, memory, store, other_memory, other_corpus
):
    sync_notes(store)
    ignore(project)
    for text in ("Deploy on Mondays.", "Prices are cents."):
        other_memory.add(text)
        for each in (other_corpus, store):
            sync_notes(each, remote="origin")
    memory.forget("lintaaaa")
    sync_notes(store, remote="origin")
    tip = origin.git("grep", "-h", "", *origin.git("for-each-ref", "--format=%(refname)").split())
    assert (
        "Mondays" in tip
        and "cents" in tip
        and "ruff" not in tip
        and "PRIVATE" not in history(origin)
    )
    ignore(project, "")
    sync_notes(store, remote="origin")
    sync_notes(other_corpus, remote="origin")
    assert "PRIVATE notes on salaries." in texts(other_corpus)


def test_a_pushed_note_stays_as_it_was_when_its_entry_becomes_private(
    origin, project, memory, store, other_corpus
):
    sync_notes(store, remote="origin")
    memory.edit("salaryaa", text="UNPUSHED wording.")
    sync_notes(store)
    ignore(project)
    memory.edit("salaryaa", text="LATER wording.")
    memory.add("Deploy on Mondays.")
    for _ in range(2):
        assert (
            "copies there stay as they are: salaryaa"
            in project.run("sync", "notes", "--remote").stdout
        )
    assert "wording" not in history(origin) and memory.get("salaryaa").text == "LATER wording."
    sync_notes(other_corpus, remote="origin")
    assert texts(other_corpus) == [
        "Deploy on Mondays.",
        "Lint with ruff.",
        "PRIVATE notes on salaries.",
    ]


def test_a_bullet_is_pushed_without_what_its_private_log_entry_says(origin, project, store):
    project.write(MINE, log_entry("PRIVATE reasons.", id="lintaaaa", tags="PRIVATE"))
    sync_notes(store)
    ignore(project)
    sync_notes(store, remote="origin")
    assert "Lint with ruff." in history(origin) and "private" not in history(origin).lower()


def test_a_clone_that_ignores_its_whole_store_takes_in_and_removes_nothing(
    origin, store, other, other_corpus
):
    sync_notes(store, remote="origin")
    other.git("rm", "-q", "--cached", "MEMORY.md")
    ignore(other, "MEMORY.md\nmemory/\n")
    before = refs(origin)
    for _ in range(2):
        report = sync_notes(other_corpus, remote="origin")
        assert (
            report.private == ["lintaaaa", "salaryaa"] and not report.changes and not report.absent
        )
    assert refs(origin) == before and "salaries" in other.read(MINE)


def test_mem0_gets_a_private_entry_only_when_asked(sync, server, project, store):
    ignore(project)
    assert sync(store).private == ["salaryaa"] and "PRIVATE" not in str(server.items)
    assert sync(store, include_private=True).changes == {"sent": ["salaryaa"]}


def test_mem0_keeps_the_item_of_an_entry_that_became_private(sync, server, project, memory, store):
    sync(store)
    ignore(project)
    memory.edit("salaryaa", text="LATER wording.")
    project.write("memory/.forgotten", "salaryaa\n")
    report = sync(store)
    assert report.exposed == ["salaryaa"] and not report.changes and not report.incoming
    assert sorted(each["memory"] for each in server.items.values()) == [
        "Lint with ruff.",
        "PRIVATE notes on salaries.",
    ]
    memory.forget("salaryaa")
    assert sync(store).changes == {"removed": ["salaryaa"]}


@pytest.mark.parametrize("then", ["forgotten", "reworded", "listed as forgotten"])
def test_text_that_is_gone_before_its_first_push_is_never_pushed(
    origin, project, memory, store, other_corpus, then
):
    sync_notes(store)
    if then == "forgotten":
        memory.forget("salaryaa")
    elif then == "reworded":
        memory.edit("salaryaa", text="Ask about pay.", title="Pay")
    else:
        project.write("memory/.forgotten", "salaryaa\n")
    sync_notes(store, remote="origin")
    before = refs(origin), refs(project)
    sync_notes(store, remote="origin")
    assert (refs(origin), refs(project)) == before
    memory.edit("lintaaaa", text="Format with black.")
    sync_notes(store, remote="origin")
    assert "PRIVATE" not in history(origin)
    sync_notes(other_corpus, remote="origin")
    assert "Format with black." in texts(other_corpus) and (
        "Ask about pay." in texts(other_corpus)
    ) == (then == "reworded")
