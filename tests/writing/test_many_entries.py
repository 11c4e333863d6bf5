"""A command on many entries writes each file once, and changes none of them if one is refused."""

import pytest

from budmem import BudmemError
from budmem.operations import enrich, review_actions
from budmem.operations.promote import promote
from budmem.operations.undo import restore
from budmem.store import disk
from tests.support import corpus_of, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

IDS = [f"entry-{number}" for number in range(6)]


def answer(corpus, name, ids):
    return list(review_actions.answer_all(corpus, {name: ids}))


COMMANDS = {
    "promote": (lambda corpus: promote(corpus, IDS), lambda entry: entry.path == "MEMORY.md"),
    "retire": (lambda corpus: answer(corpus, "retire", IDS), lambda entry: entry.stale),
    "confirm": (lambda corpus: answer(corpus, "confirm", IDS), lambda entry: entry.confirmed),
    "enrich": (
        lambda corpus: enrich.add_to(corpus, [(each, {"when": ["a cue"]}) for each in IDS]),
        lambda entry: entry.when == ("a cue",),
    ),
}


@pytest.fixture
def corpus(project, memory):
    project.write_log(*(log_entry(f"The rule of {each}", id=each) for each in IDS))
    return corpus_of(memory)


@pytest.fixture
def written(monkeypatch):
    """The names of the files that are replaced, once for each write."""
    names, replace = [], disk.replace
    monkeypatch.setattr(
        disk, "replace", lambda path, *texts: names.append(path.name) or replace(path, *texts)
    )
    return names


@pytest.mark.parametrize("name", COMMANDS)
def test_each_file_is_written_once(corpus, memory, written, name):
    command, is_done = COMMANDS[name]
    command(corpus)
    assert all(is_done(memory.get(each)) for each in IDS)
    assert len(written) == len(set(written)) > 0


def test_restoring_writes_once(corpus, written):
    answer(corpus, "retire", IDS)
    written.clear()
    assert {entry.state for entry in restore(corpus, IDS, by_user=True)} == {"current"}
    assert len(written) == 1


def test_one_refusal_promotes_none(project, corpus, memory):
    memory.add("A successor", supersedes=IDS[-1])
    before = project.files()
    with pytest.raises(BudmemError, match="superseded"):
        promote(corpus, IDS)
    assert project.files() == before


def test_one_answer_retires_entries_of_two_stores(project, corpus, memory):
    personal = project.json("add", "--global", "Tabs are eight wide")["entry"]["id"]
    answer(corpus, "retire", [IDS[0], personal])
    assert [memory.get(each).state for each in (IDS[0], personal)] == ["retired", "retired"]


def test_dead_links_are_fixed_in_one_write(project, memory, written):
    project.write_log(
        *(log_entry(f"The rule of {each}", id=each, links="old/a.py, old/b.py") for each in IDS)
    )
    assert len(answer(corpus_of(memory), "fix", IDS)) == 2 * len(IDS)
    assert [memory.get(each).links for each in IDS] == [()] * len(IDS)
    assert len(written) == 1
