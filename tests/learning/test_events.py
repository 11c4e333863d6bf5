import re

import pytest

from budmem.errors import InvalidInputError
from budmem.learning.work_events import EventLink, EventScope, assess, parse_event, read_event

PLAIN = {
    "event_type": "task",
    "status": "in_progress",
    "title": "Cache keys",
    "summary": "They hold the prefix.",
}


def event(**fields):
    return parse_event(PLAIN | fields)


@pytest.mark.parametrize(
    ("fields", "signal", "threshold"),
    [
        ({}, 0, 3),
        ({"status": "ignored"}, 0, 3),
        ({"status": "merged"}, 2.25, 2.75),
        ({"event_type": "decision"}, 2, 2.25),
        ({"event_type": "preference"}, 2, 2.25),
        ({"event_type": "review"}, 2, 2.5),
        ({"event_type": "bugfix", "status": "resolved"}, 3.5, 2.5),
        ({"importance": 75}, 1.5, 3),
        ({"files_changed": 3, "has_tests": True}, 1.35, 3),
        ({"files_changed": 10_000}, 1.5, 3),
        ({"tags": ["a", "b", "a", " "]}, 0.4, 3),
        ({"tags": list("abcdefg")}, 1, 3),
        ({"content": "Fixed the race."}, 1, 3),
        ({"content": "Investigated, then decided on locks."}, 1, 3),
        ({"title": "Exploring the cache"}, 0, 3.75),
        ({"title": "Looked into the cache", "status": "completed"}, 0.75, 3.5),
    ],
)
def test_signal_and_threshold_follow_the_evidence(fields, signal, threshold):
    assessment = assess(event(**fields))
    assert (assessment.signal, assessment.threshold) == (signal, threshold)


def test_an_event_matters_from_exactly_its_threshold():
    assert assess(event(importance=70, files_changed=7, tags=["a"])).matters
    assert not assess(event(importance=69, files_changed=7, tags=["a"])).matters


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("knowledge", 1, 0.45)),
        ({"event_type": "preference"}, ("preference", 2, 0.65)),
        ({"event_type": "bugfix", "status": "resolved"}, ("knowledge", 4, 0.8)),
        (
            {"event_type": "bugfix", "status": "resolved", "files_changed": 9, "has_tests": True},
            ("knowledge", 5, 0.95),
        ),
        (
            {"event_type": "review", "kind": "risk", "importance": 0, "confidence": 0},
            ("risk", 1, 0),
        ),
        ({"importance": 41, "confidence": 1}, ("knowledge", 3, 1)),
    ],
)
def test_kind_importance_and_confidence_are_derived_only_when_unset(fields, expected):
    assessment = assess(event(**fields))
    assert (assessment.kind, assessment.importance, assessment.confidence) == expected


def test_links_and_scope_are_read_and_null_is_unset():
    read = event(
        links=[{"path": "a.py", "line": 3.0}, {"path": "b"}],
        scope={"topic": "x", "feature": None},
        tags=None,
    )
    assert (read.links, read.scope, read.tags) == (
        (EventLink(path="a.py", line=3), EventLink(path="b")),
        EventScope(topic="x"),
        (),
    )


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"event_type": None}, "event_type"),
        ({"status": ["done"]}, "status"),
        ({"title": " "}, "title"),
        ({"title": "x" * 401}, "title"),
        ({"title": "\ud83d"}, "title"),
        ({"summary": None}, "summary"),
        ({"summary": "x" * 4001}, "summary"),
        ({"content": "x" * 20_001}, "content"),
        ({"source_ref": "x" * 1001}, "source_ref"),
        ({"kind": 3}, "kind"),
        ({"importance": 101}, "importance"),
        ({"importance": True}, "importance"),
        ({"confidence": float("nan")}, "confidence"),
        ({"files_changed": 1.5}, "files_changed"),
        ({"files_changed": 10_001}, "files_changed"),
        ({"has_tests": "yes"}, "has_tests"),
        ({"tags": "a"}, "tags"),
        ({"tags": ["a"] * 51}, "tags"),
        ({"tags": ["a", 1]}, "tags[1]"),
        ({"links": [{"line": 1}]}, "links[0].path"),
        ({"links": [{"path": "a", "line": 0}]}, "links[0].line"),
        ({"scope": {"branch": "main"}}, "scope.branch"),
        ({"sumary": "x"}, "sumary"),
    ],
)
def test_an_error_names_the_field(fields, name):
    with pytest.raises(InvalidInputError, match=re.escape(f"`{name}`")):
        event(**fields)


@pytest.mark.parametrize("text", ["", "{", "[]", "[" * 200_000, "9" * 9000], ids=range(5))
def test_text_that_is_no_json_object_is_refused(text):
    with pytest.raises(InvalidInputError, match="The event"):
        read_event(text)


def test_an_event_may_open_with_a_byte_order_mark_and_omit_its_status():
    assert (
        read_event('\ufeff{"event_type": "task", "title": "a", "content": "b"}').status
        == "completed"
    )


@pytest.mark.parametrize(
    "summary", ["Looked around the rules folder.", "Exploring; nothing decided yet."]
)
def test_exploring_is_not_a_decision_for_naming_one(summary):
    assert (assess(event(summary=summary)).signal, assess(event(summary=summary)).threshold) == (
        0,
        3.75,
    )


@pytest.mark.parametrize(
    "fields",
    [{"status": "hunter2"}, {"importance": "hunter2"}, {"title": "hunter2\0"}, {"hunter2": 1}],
)
def test_an_error_repeats_no_value(fields):
    with pytest.raises(InvalidInputError) as refusal:
        event(**fields)
    assert "hunter2" not in str(refusal.value)
