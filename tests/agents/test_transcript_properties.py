"""Each client's transcript gives back what was typed, whatever else is in it and wherever it is
cut.
"""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.agents import clients, transcripts
from budmem.errors import InvalidInputError

# For each client: a record of what the user typed, and one with the same words that the user did
# not type.
RECORDS = {
    "claude": lambda text: (
        {
            "type": "user",
            "origin": {"kind": "human"},
            "message": {"content": [{"type": "text", "text": text}]},
        },
        {
            "type": "user",
            "message": {"content": [{"type": "tool_result", "tool_use_id": "t", "content": text}]},
        },
    ),
    "codex": lambda text: (
        {"type": "event_msg", "payload": {"type": "user_message", "message": text}},
        {
            "type": "response_item",
            "payload": {"role": "user", "content": [{"type": "input_text", "text": text}]},
        },
    ),
    "gemini": lambda text: (
        {"type": "user", "content": [{"text": text}]},
        {"type": "user", "content": [{"functionResponse": {"response": {"output": text}}}]},
    ),
    "copilot": lambda text: (
        {"type": "user.message", "data": {"content": text}},
        {"type": "user.message", "agentId": "a", "data": {"content": text}},
    ),
    "cursor": lambda text: tuple(
        {
            "role": role,
            "message": {
                "content": [{"type": "text", "text": f"<user_query>\n{text}\n</user_query>"}]
            },
        }
        for role in ("user", "assistant")
    ),
    "opencode": lambda text: tuple(
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": text, "synthetic": flag}]}
        for flag in (False, True)
    ),
}
KEYS = ["user", "type", "text", "content", "origin", "id", "timestamp"]
PIECES = [
    *KEYS,
    "tool_use_id",
    "tool_result",
    "functionResponse",
    *'"\\{}:, \n\té\u2028\x85😀',
    '{"type":"user"}',
]
messages = st.lists(st.sampled_from(PIECES), max_size=6).map(
    lambda parts: f"Say {''.join(parts)}".rstrip()
)
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([*KEYS, "\ud800", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=4,
)
readers = st.sampled_from(clients.NAMES)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("transcripts") / "one.jsonl"


@st.composite
def lines(draw, name, said):
    style = {
        "ensure_ascii": draw(st.booleans()),
        "separators": draw(st.sampled_from([None, (",", ":")])),
    }
    end = draw(st.sampled_from(["\n", "\r\n"]))
    return [
        (json.dumps(record, **style) + end).encode()
        for text in said
        for record in RECORDS[name](text)
    ]


def read(name, path, offset=0, skipped=None):
    turns = list(transcripts.read_turns(clients.named(name), path, offset, skipped))
    return [turn.text for turn in turns if turn.text], turns[-1].offset


def changed(value, draw):
    """With any JSON in the place of one part."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 4))):
        return draw(anything)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = changed(value[key], draw)
    return value


@given(readers, st.lists(messages, max_size=4), st.data())
def test_a_transcript_that_is_read_as_it_grows_gives_each_turn_once(path, name, said, data):
    whole, found, offset = b"".join(data.draw(lines(name, said))), [], 0
    for size in (*sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=3))), len(whole)):
        path.write_bytes(whole[:size])
        texts, offset = read(name, path, offset)
        found += texts
    assert (found, offset) == (said, len(whole))
    assert transcripts.last_turns(clients.named(name), path, 2) == said[-2:]


@given(readers, st.lists(messages, min_size=1, max_size=3), st.data())
def test_a_damaged_line_is_counted_and_changes_nothing_else(path, name, said, data):
    good, skipped = data.draw(lines(name, said)), Counter()
    at = data.draw(st.integers(0, len(good) - 1))
    cut = data.draw(st.integers(1, len(good[at].rstrip()) - 1))
    damaged = good[at][:cut] + data.draw(
        st.sampled_from([b"\n", b"\0" + good[at][cut:], b"\xff" + good[at][cut:]])
    )
    path.write_bytes(b"".join([*good[:at], damaged, *good[at:]]))
    assert read(name, path)[0] == read(name, path, skipped=skipped)[0] == said
    assert +skipped == {"damaged": 1}


@given(readers, st.data())
def test_a_record_of_another_shape_changes_no_other_turn_in_lines_or_in_an_export(path, name, data):
    first, odd, last = (
        RECORDS[name](f"remember: the {word} \ud800 ships\0 on Fridays")[0] for word in "abc"
    )
    records, reader = [first, changed(odd, data.draw), last], clients.named(name)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    (export := path.with_suffix(".json")).write_text(json.dumps({"messages": records}))
    texts = read(name, path)[0]
    assert ("the a " in texts[0], "the c " in texts[-1], len(texts) <= 3) == (True, True, True)
    assert texts == [
        turn.text for turn in transcripts.read_turns(reader, export, 0, Counter()) if turn.text
    ]
    assert list(transcripts.candidates(reader, export)) == list(
        transcripts.candidates(reader, path)
    )


def test_an_export_gives_only_text_that_can_be_saved(tmp_path):
    (export := tmp_path / "a.json").write_text(
        json.dumps({"messages": [{"type": "user", "content": "remember: a\0b\ud800c ships"}]})
    )
    assert [each.text for each in transcripts.candidates(clients.named("gemini"), export)] == [
        "ab?c ships"
    ]


def test_an_export_past_the_limit_is_refused_and_not_taken_for_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "_MAX_EXPORT_BYTES", 10)
    (export := tmp_path / "a.json").write_text(
        json.dumps({"messages": RECORDS["gemini"]("remember: we ship daily")})
    )
    with pytest.raises(InvalidInputError, match="limit of 64 MB"):
        transcripts.candidates(clients.named("gemini"), export)


def test_a_message_may_end_in_the_name_of_a_key(path):
    path.write_text(json.dumps(RECORDS["gemini"]('Say "functionResponse')[0]))
    assert read("gemini", path)[0] == ['Say "functionResponse']


def test_a_file_that_is_no_transcript_is_not_passed_over_in_silence(project, no_model):
    project.write("budmem.toml", "")
    project.write("chat.txt", "> No, always use structlog.\n\nI have changed that.\n")
    said = project.run("flush", "--transcript", "chat.txt").stderr
    assert "no JSON record" in said and "skipped: 2." in said
