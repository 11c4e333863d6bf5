"""A writer that waited for the store's lock sees what others wrote meanwhile."""

import pytest

from budmem import Memory
from budmem.errors import UnknownEntryError
from budmem.operations import review_actions
from budmem.operations.review import review
from budmem.store import Store, location
from tests.support import corpus_of, interrupt, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Always use structlog for logging in Python services"


@pytest.fixture
def other(project):
    with Memory(project.root) as opened:
        yield opened


@pytest.fixture
def meanwhile(monkeypatch):
    """Gives a function that takes what is to happen just before the next lock is taken."""
    return lambda action: interrupt(monkeypatch, Store, "locked", action, before=True)


def test_the_same_text_in_the_personal_store_is_a_duplicate(project, memory, meanwhile):
    project.write_log()
    with Memory(location.personal_root()) as personal:
        personal.add("I like tabs in Makefiles")
        meanwhile(lambda: personal.add(RULE))
        assert memory.add(RULE).status == "duplicate"
    assert not memory.entries()


@pytest.mark.parametrize("answer", ["supersedes", "merge"])
def test_an_answer_that_names_a_forgotten_entry_writes_nothing(
    project, memory, other, meanwhile, answer
):
    project.write_log(log_entry("Use npm", id="aaaa2222"))
    meanwhile(lambda: other.forget("aaaa2222"))
    with pytest.raises(UnknownEntryError):
        memory.add("Use pnpm", **{answer: "aaaa2222"})
    assert not memory.entries()


def test_fixing_a_dead_path_keeps_an_edit(project, memory, other, meanwhile):
    project.write("src/a.py", "parser = 1\n")
    project.commit()
    project.git("mv", "src/a.py", "src/b.py")
    project.commit()
    project.write_log(log_entry("The parser is in `src/a.py`.", id="aaaa2222"))
    (case,) = review(corpus_of(memory), ["stale-link"])
    meanwhile(
        lambda: other.edit("aaaa2222", text="The parser is in `src/a.py`. It is not thread-safe.")
    )
    review_actions.apply(corpus_of(memory), "fix", case)
    assert memory.get("aaaa2222").text == "The parser is in `src/b.py`. It is not thread-safe."


def test_opposite_answers_to_a_conflict_leave_one_entry_current(project, memory, other, meanwhile):
    project.write_log(log_entry(RULE), log_entry(RULE.replace("Always", "Never")))
    (case,) = review(corpus_of(memory), ["conflict"])
    kept = case.entries[1]
    meanwhile(
        lambda: review_actions.apply(
            corpus_of(other), "supersede", review_actions.keeping(case, kept.id)
        )
    )
    assert "already answered" in review_actions.apply(corpus_of(memory), "supersede", case)
    assert [entry.id for entry in memory.entries()] == [kept.id]
