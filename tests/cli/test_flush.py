from contextlib import closing

import pytest

from budmem.operations.inbox import as_item, put
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, location
from budmem.store.local import inbox
from budmem.writing.drafts import Draft
from tests.agents.events import Session, stored, waiting
from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

KNOWN = "Always use structlog for logging in Python services"
RULE = "Never commit generated clients."
OTHER = "We always deploy on Tuesdays."
TASTE = "I like zebra stripes in tables."
SIMILAR = "Always use structlog for logging."


@pytest.fixture
def session(project):
    project.write_log(log_entry(KNOWN, id="aaaa2222"))
    return Session(project)


def said(session, *texts):
    session.record(*texts)
    session.send("Stop")
    return [item.id for item in inbox.waiting(Store(session.project.root))]


def test_flush_lists_the_inbox_and_takes_answers_by_id(session, project):
    rule, other = said(session, RULE, OTHER)
    listed = project.run("flush", status=3)
    assert rule in listed.stdout and OTHER in listed.stdout and "--accept" in listed.stderr
    project.run("flush", "--accept", rule, "--decline", other, "--dry-run")
    assert (
        "nonesuch"
        in project.run("flush", "--accept", rule, "--decline", "nonesuch", status=1).stderr
    )
    assert waiting(project) == [RULE, OTHER] and set(stored(project.root)) == {KNOWN}
    result = project.json("flush", "--accept", rule[:6], "--decline", other)
    assert result["declined"] == [other] and result["results"][0]["status"] == "added"
    assert set(stored(project.root)) == {KNOWN, RULE} and said(session, RULE, OTHER) == []


def test_yes_takes_what_is_new_and_leaves_the_open_questions(session, project):
    said(session, RULE, TASTE, SIMILAR)
    assert "--supersedes aaaa2222" in project.run("flush", "--yes", status=3).stdout
    assert set(stored(project.root)) == {KNOWN, RULE} and waiting(project) == [TASTE, SIMILAR]


def test_a_held_draft_keeps_its_fields_and_loses_its_secret(session, project):
    draft = Draft(
        SIMILAR, {"tags": ["logs"], "confidence": 0.8, "source": "token ghp_" + "Zq8" * 12}
    )
    with closing(Corpus(Store(project.root))) as corpus:
        item = as_item(corpus, SecretFilter(corpus.store), draft, "conflicts with an entry")
        put(corpus, [item])
        held = item.id
    assert b"Zq8" not in (project.root / ".git/budmem/inbox.sqlite").read_bytes()
    project.run("flush", "--accept", held, status=3)
    project.run("flush", "--accept", held, "--supersedes", "aaaa2222")
    (entry,) = stored(project.root).values()
    assert (entry.text, entry.tags, entry.confidence, waiting(project)) == (
        SIMILAR,
        ("logs",),
        0.8,
        [],
    )


def test_a_preference_accepted_as_personal_leaves_nothing_in_the_repository(session, project):
    (taste,) = said(session, TASTE)
    project.run("flush", "--accept", taste, "--global")
    assert stored(location.personal_root())[TASTE].category == "preference" and not waiting(project)
    assert not [
        path for path in project.root.rglob("*") if path.is_file() and b"zebra" in path.read_bytes()
    ]


def test_a_candidate_that_was_added_another_way_no_longer_waits(session, project):
    said(session, RULE)
    project.write_log(log_entry(RULE), days_ago=1)
    assert project.json("flush")["candidates"] == []


def test_a_transcript_is_only_listed_in_a_dry_run_and_otherwise_joins_the_inbox(session, project):
    session.record(RULE, "Is it green?", "remember: fixtures live in testdata", KNOWN)
    found = project.json("flush", "--transcript", session.transcript, "--dry-run")["candidates"]
    assert [(each["text"], each["action"]) for each in found] == [
        (RULE, "offer"),
        ("fixtures live in testdata", "save"),
    ]
    assert not waiting(project)
    project.run("flush", "--transcript", session.transcript, "--decline", found[0]["id"])
    assert (
        project.json("flush", "--transcript", session.transcript, status=3)["candidates"]
        == found[1:]
    )
    assert (
        "does not exist" in project.run("flush", "--transcript", "missing.jsonl", status=1).stderr
    )


@posix_only
def test_at_a_terminal_each_candidate_is_asked_about(session, project):
    said(session, RULE, OTHER, TASTE, SIMILAR, "Always tag releases.")
    project.at_terminal("flush", answers=["y", "n", "p", "y", "r", ""])
    assert set(stored(project.root)) == {RULE, SIMILAR} and set(
        stored(location.personal_root())
    ) == {TASTE}
    assert waiting(project) == ["Always tag releases."]


@posix_only
def test_leaving_halfway_says_what_was_saved(session, project):
    said(session, RULE, OTHER)
    assert "Added to" in project.at_terminal("flush", answers=["y", "\x04"]) and waiting(
        project
    ) == [OTHER]
    before, piped = project.files(), "Queues are durable\nLogs are JSON\n"
    assert "Nothing was written" in project.at_terminal("flush", answers=["y", "\x04"], piped=piped)
    assert project.files() == before


@posix_only
def test_a_preference_saved_as_personal_can_replace_a_personal_one(session, project):
    project.run("add", "--global", "I like zebra stripes in all tables.")
    said(session, TASTE)
    assert "replace" in project.at_terminal("flush", answers=["p", "r"])
    assert set(stored(location.personal_root())) == {TASTE} and not waiting(project)


@pytest.mark.parametrize(
    ("store", "offered"), [(location.personal_root, True), (lambda: ".", False)]
)
def test_replacing_a_personal_entry_is_offered_by_the_store_that_is_written(
    session, project, store, offered
):
    project.run("add", "--global", "I like zebra stripes in all tables.")
    for command in (("add", "-"), ("flush", "--yes")):
        done = project.run("--store", store(), *command, stdin=TASTE, status=3)
        assert ("--supersedes" in done.stdout + done.stderr) == offered
