import json
import random
import tracemalloc

import pytest

from budmem.agents.clients import claude
from budmem.agents.transcripts import MAX_LINE_BYTES, TypedTurn, last_turns, read_turns
from budmem.errors import InvalidInputError


def typed(content, **more):
    return {
        "type": "user",
        "message": {"role": "user", "content": content},
        "origin": {"kind": "human"},
        **more,
    }


def queued(prompt, **more):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt, **more},
    }


def result(content, **more):
    return typed(
        [{"type": "tool_result", "tool_use_id": "t1", "content": content}], origin=None, **more
    )


def lines(*records):
    return b"".join(json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records)


def texts(path, offset=0):
    return [turn.text for turn in read_turns(claude, path, offset) if turn.text]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "transcript.jsonl"


def test_words_are_read_from_prompts_queued_prompts_and_rejections(path):
    path.write_bytes(
        lines(
            typed("café"),
            typed([{"type": "image"}, {"type": "text", "text": "beside an image"}]),
            typed("in print mode", origin=None, turnOrigin="sdk"),
            queued("mid-turn"),
            result("Rejected.", userFeedback="not there"),
            typed('about "tool_result" and "tool_use_id"'),
            typed('see <pasted_content id="1">\na log\n</pasted_content id="1">'),
        )
    )
    assert texts(path) == [
        "café",
        "beside an image",
        "in print mode",
        "mid-turn",
        "not there",
        'about "tool_result" and "tool_use_id"',
        "see",
    ]


@pytest.mark.parametrize(
    "record",
    [
        result("output"),
        result("output", toolUseResult={"userFeedback": "a tool's own field"}),
        typed("x", isMeta=True),
        typed("x", isCompactSummary=True),
        typed("x", isSidechain=True),
        typed("x", origin={"kind": "task-notification"}, turnOrigin="sdk"),
        typed("x", origin=None),
        typed("x", type="assistant"),
        typed("<command-name>/compact</command-name>"),
        typed("<bash-input>ls</bash-input>"),
        typed("[Request interrupted by user]"),
        queued("x", commandMode="task-notification"),
        queued("x", origin={"kind": "agent"}),
    ],
)
def test_what_the_user_did_not_type_is_skipped(path, record):
    path.write_bytes(lines(record))
    assert list(read_turns(claude, path)) == [TypedTurn("", path.stat().st_size)]


def test_a_file_read_as_it_grows_gives_each_turn_once(path):
    data = lines(typed("één"), result("output"), queued("two"), typed("three")).replace(
        b"\n", b"\r\n"
    )
    seen, offset = [], 0
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        turns = list(read_turns(claude, path, offset))
        seen += [turn.text for turn in turns if turn.text]
        offset = turns[-1].offset
    assert (seen, offset) == (["één", "two", "three"], len(data))


def test_a_file_that_became_shorter_is_read_from_its_start(path):
    path.write_bytes(lines(typed("new")))
    assert texts(path, 10_000) == ["new"]


def test_a_missing_transcript_is_empty_and_a_folder_is_refused(path):
    assert (list(read_turns(claude, path)), last_turns(claude, path, 3)) == ([TypedTurn("", 0)], [])
    with pytest.raises(InvalidInputError, match="not a regular file"):
        list(read_turns(claude, path.parent))


def test_broken_lines_do_not_hide_later_ones(path):
    broken = [
        b'"user"',
        b'{"user',
        b'["user",' + b"[" * 200_000,
        b'{"user":"\xff"}',
        b'{"user":' + b"9" * 9000 + b"}",
    ]
    path.write_bytes(b"\n".join(broken) + b"\n" + json.dumps(typed("half \ud83d")).encode())
    assert texts(path) == ["half ?"]


def test_a_huge_line_is_skipped_in_bounded_memory(path):
    path.write_bytes(
        b" " * 8 * MAX_LINE_BYTES + lines(typed("end of the huge line"), typed("next"))
    )
    tracemalloc.start()
    try:
        assert texts(path) == ["next"]
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()


def test_records_of_any_shape_are_survived(path):
    rng = random.Random(0)

    def mutate(value):
        if rng.random() < 0.15:
            return rng.choice(
                [None, 1, True, "user", [], {}, [None], [{"type": "text", "text": 1}], {"kind": []}]
            )
        if isinstance(value, dict):
            return {key: mutate(item) for key, item in value.items()}
        return [mutate(item) for item in value] if isinstance(value, list) else value

    models = [typed([{"type": "text", "text": "a"}]), queued("a"), result("b", userFeedback="a")]
    path.write_bytes(lines(*(mutate(rng.choice(models)) for _ in range(2000))))
    assert set(texts(path)) == {"a", "user"}


def test_the_last_turns_come_from_the_tail_alone(path):
    far, near = result("x" * MAX_LINE_BYTES), result("x" * 500_000)
    path.write_bytes(
        lines(typed("out of reach"), far, typed("one"), near, typed("two"), typed("three"))
    )
    assert [last_turns(claude, path, count) for count in (0, 1, 5)] == [
        [],
        ["three"],
        ["one", "two", "three"],
    ]
