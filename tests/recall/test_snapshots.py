"""Another process may change the shared index between any two statements of an operation."""

from itertools import count

import pytest

from budmem.operations.review import review
from budmem.operations.status import overview
from budmem.operations.tally import stats as tally
from budmem.recall.corpus import opened
from tests.support import corpus_of, day, log_entry

RULE = "Always use structlog for logging in Python services"
FULL = (RULE, "Use structlog for logging in Python", "Rotate the logging files daily")
TODAY, OLD = f"memory/{day()}.md", f"memory/{day(40)}.md"
CHANGES = {
    "filled": ({TODAY: ()}, {TODAY: FULL}),
    "emptied": ({TODAY: FULL}, {TODAY: ()}),
    "rewritten": ({TODAY: FULL[1:]}, {TODAY: FULL[:1]}),
    "new files": ({TODAY: ()}, {TODAY: (), OLD: FULL[1:], "MEMORY.md": FULL[:1]}),
    "archived": ({TODAY: (), OLD: FULL}, {TODAY: (), OLD.replace("/", "/archive/"): FULL}),
}


def add(memory):
    result = memory.add(RULE, dry_run=True)
    return result.status, [match.entry.text for match in result.matches]


def stats(memory):
    counted, sizes = tally(corpus_of(memory))
    return len(counted.current), sizes["files"]


OPERATIONS = {
    "add": add,
    "search": lambda memory: [hit.entry.text for hit in memory.search("structlog logging")],
    "keyword": lambda memory: [
        hit.entry.text for hit in memory.search("structlog logging", mode="keyword")
    ],
    "context": lambda memory: memory.context(),
    "status": lambda memory: overview(corpus_of(memory)),
    "stats": stats,
    "review": lambda memory: [
        case.kind for case in review(corpus_of(memory), ["duplicate", "conflict"])
    ],
}


# The operations whose answer a change leaves as it was. All others must see the change.
UNAFFECTED = {"rewritten": {"review"}, "archived": OPERATIONS.keys() - {"status"}}


class Interruption:
    """An SQLite trace that runs `action` before statement `step`, not counting those under lock."""

    def __init__(self, step, action):
        self.left, self.action, self.writing, self.done = step, action, False, False

    def __call__(self, statement):
        if not self.writing and not statement.startswith("--"):
            self.left -= 1
            if self.left == -1:
                self.action()
                self.done = True
        self.writing = statement == "BEGIN IMMEDIATE" or (self.writing and statement != "COMMIT")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("change", CHANGES)
def test_an_operation_answers_for_the_store_before_a_change_or_after_it(
    project, memory, name, change
):
    before, after = CHANGES[change]
    operation = OPERATIONS[name]
    with opened(project.root) as second:
        other = second.index

        def change_to(files):
            for path in (before.keys() | after.keys()) - files.keys():
                (project.root / path).unlink(missing_ok=True)
            for path, texts in files.items():
                project.write(path, "\n".join(map(log_entry, texts)))
            other.refresh()

        answers = []
        for files in (before, after):
            change_to(files)
            answers.append(operation(memory))
        assert (answers[0] == answers[1]) == (name in UNAFFECTED.get(change, ()))
        db = corpus_of(memory).index.db
        for step in count():
            change_to(before)
            db.set_trace_callback(interruption := Interruption(step, lambda: change_to(after)))
            answer = operation(memory)
            db.set_trace_callback(None)
            assert answer in answers, step
            if interruption.left >= 0:
                break
            assert interruption.done


def test_no_view_is_kept_between_calls(project, memory):
    project.write_log(log_entry(RULE))
    assert memory.search("logging")
    with opened(project.root) as second:
        other = second.index
        project.write_log()
        other.refresh()
        other.db.execute("PRAGMA busy_timeout = 0")
        blocked, *_ = other.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not blocked
