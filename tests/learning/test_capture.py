import json

import pytest

from budmem.errors import SecretError
from budmem.learning.work_events import parse_event
from budmem.operations.capture import capture
from budmem.store.local import activity_log
from tests.support import corpus_of, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

QUEUE = "Background jobs go through the shared queue, with a dead letter box."
QUEUE_AGAIN = "Background jobs go through the shared queue, with a dead letter box for failures."
DECISION = {"event_type": "decision", "title": "Queueing", "summary": QUEUE}
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def store(project):
    project.write("MEMORY.md", "# Long-term Memory\n")
    return project


def send(memory, **fields):
    return capture(corpus_of(memory), parse_event(DECISION | fields))


def logged(memory):
    return [
        record
        for record in activity_log.read(corpus_of(memory).store)
        if record["kind"] == "capture"
    ]


def on_disk(project):
    return b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_an_event_that_matters_becomes_an_entry_without_the_project_path(store, memory):
    scope = {"project_path": "/elsewhere/shop", "branch_name": "feature/queue", "topic": "jobs"}
    links = [{"path": "/elsewhere/shop/app/jobs.py", "line": 4}, {"path": "docs/"}]
    outcome = send(
        memory, content="It retries.", tags=["queue"], links=links, scope=scope, source_ref="PR 12"
    )
    assert (outcome.status, outcome.signal_score, outcome.promotion_threshold) == (
        "promoted",
        3.7,
        2.25,
    )
    entry = memory.get(outcome.promoted_memory_id)
    assert (entry.title, entry.text, entry.tags) == (
        "Queueing",
        f"{QUEUE}\n\nIt retries.",
        ("queue",),
    )
    assert (entry.kind, entry.importance, entry.confidence, entry.source) == (
        "knowledge",
        4,
        0.82,
        "PR 12",
    )
    assert (entry.links, entry.scope) == (
        ("app/jobs.py:4", "docs/"),
        "branch=feature/queue, topic=jobs",
    )
    assert b"elsewhere" not in on_disk(store)


def test_every_event_is_logged_through_the_filter(store, memory):
    before = store.files()
    ignored = send(
        memory,
        event_type="task",
        status="in_progress",
        title=f"Looked at {TOKEN}",
        summary=f"{'x ' * 190}{TOKEN}",
    )
    assert (ignored.status, ignored.promoted_memory_id, store.files()) == ("ignored", None, before)
    kept = send(memory, summary=f"The bot signs in with {TOKEN}")
    assert [(record["event_id"], record["status"]) for record in logged(memory)] == [
        (ignored.event_id, "ignored"),
        (kept.event_id, "promoted"),
    ]
    assert TOKEN[:10].encode() not in on_disk(store)


def test_an_event_that_is_refused_is_logged_too(store, monkeypatch, request):
    monkeypatch.setenv("BUDMEM_SECRETS", "block")
    memory = request.getfixturevalue("memory")
    with pytest.raises(SecretError):
        send(memory, summary=f"The bot signs in with {TOKEN}")
    assert [record["status"] for record in logged(memory)] == ["refused"]
    assert TOKEN.encode() not in on_disk(store)


def test_a_similar_event_is_merged_and_one_sent_again_is_a_duplicate(store, memory):
    first = send(memory, tags=["a"], links=[{"path": "a.py"}], importance=90, confidence=0.5)
    again = {
        "summary": QUEUE_AGAIN,
        "tags": ["b"],
        "links": [{"path": "b.py"}],
        "importance": 10,
        "confidence": 0.9,
    }
    outcomes = [send(memory), send(memory, **again), send(memory, **again), send(memory)]
    assert [outcome.status for outcome in outcomes] == [
        "duplicate",
        "merged",
        "duplicate",
        "duplicate",
    ]
    assert {outcome.promoted_memory_id for outcome in outcomes} == {first.promoted_memory_id}
    (entry,) = memory.entries()
    assert entry.text == f"{QUEUE}\n\nQueueing: {QUEUE_AGAIN}"
    assert (entry.tags, entry.links, entry.importance, entry.confidence) == (
        ("a", "b"),
        ("a.py", "b.py"),
        5,
        0.9,
    )


@pytest.mark.parametrize(
    "other", [{"kind": "rule"}, {"scope": {"topic": "jobs"}}, {"tags": list(map(str, range(50)))}]
)
def test_a_similar_event_that_cannot_be_merged_stands_alone(store, memory, other):
    send(memory, tags=["queue"])
    assert send(memory, summary=QUEUE_AGAIN, **other).status == "promoted"
    assert {entry.text for entry in memory.entries()} == {QUEUE, QUEUE_AGAIN}


def test_a_source_under_the_project_path_is_written_without_it(store, memory):
    outcome = send(
        memory, scope={"project_path": "/elsewhere/shop"}, source_ref="/elsewhere/shop/docs/adr.md"
    )
    assert memory.get(outcome.promoted_memory_id).source == "docs/adr.md"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Agreed at the standup.", "Agreed at the standup."),
        ("Fixed and added a regression test.", "Fixed it and added regression tests."),
    ],
)
def test_events_that_differ_in_their_titles_alone_are_both_kept_once(store, memory, first, second):
    events = [
        {"title": "Null pointer in invoice export", "summary": first},
        {"title": "Drop IE11 support", "summary": second},
    ]
    assert [send(memory, **event).status for event in events * 2] == ["promoted"] * 2 + [
        "duplicate"
    ] * 2
    assert {entry.wording for entry in memory.entries()} == {
        "{title}: {summary}".format(**event) for event in events
    }


def test_a_text_that_stands_on_its_own_is_a_duplicate_under_any_title(store, memory):
    titles = ["Queue choice", "Messaging backend selected"]
    statuses = [
        send(memory, title=title, summary="We chose SQS for background jobs.").status
        for title in titles
    ]
    assert statuses == ["promoted", "duplicate"]


def test_nothing_is_merged_into_what_a_person_wrote(store, memory):
    store.write_log(log_entry(QUEUE, id="written"))
    assert send(memory, summary=QUEUE_AGAIN).status == "promoted"
    assert memory.get("written").text == QUEUE


def test_the_id_of_a_personal_duplicate_stays_out_of_the_repository(store, memory):
    own = store.json("add", "--global", QUEUE)["entry"]["id"]
    assert send(memory).promoted_memory_id == own
    assert own.encode() not in on_disk(store)


def test_a_conflict_waits_in_the_inbox(store):
    store.write_log(log_entry("Thumbnails are cached for 2 hours."))
    before, text = store.files(), "Thumbnails are cached for 10 minutes."
    done = store.run("capture", stdin=json.dumps(DECISION | {"summary": text}), status=3)
    result = json.loads(done.stdout)
    assert list(result) == [
        "event_id",
        "event_type",
        "signal_score",
        "promotion_threshold",
        "promoted_memory_id",
        "status",
    ]
    assert (result["status"], result["promoted_memory_id"], store.files()) == ("held", None, before)
    assert "inbox" in done.stderr and text in store.run("flush", "--json", status=None).stdout


def test_capture_starts_no_store_and_names_bad_input(project):
    for options in ([], ["--store", "."]):
        assert (
            "budmem init"
            in project.run(*options, "capture", stdin=json.dumps(DECISION), status=1).stderr
        )
    assert project.files() == {}
    project.write("MEMORY.md", "# Long-term Memory\n")
    assert "not valid JSON" in project.run("capture", "--json", stdin="{", status=1).stderr
