"""Payloads that are large, and those that are over the limit."""

import json
import subprocess
from subprocess import PIPE

import pytest

from budmem.agents.payloads import MAX_PAYLOAD_BYTES
from tests.agents.events import Session, stored, waiting
from tests.support import BUDMEM, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

LINE = 'some "log" line, with "hook_event_name": "Stop" in it\n'
OVER = LINE * (MAX_PAYLOAD_BYTES // len(LINE) + 1)
TOO_LARGE = "too large to check"
NOTE = "If make says No rule to make target, generate the Makefile with configure first"


@pytest.fixture
def session(project):
    guards = {"forbid command": "`pip install`", "forbid text": "`breakpoint\\(`"}
    project.write_log(log_entry("Keep it tidy", **guards), log_entry(NOTE))
    return Session(project)


def piped(payload, *options):
    """Writing fails if the hook does not read the whole payload."""
    with subprocess.Popen([*BUDMEM, "hook", *options], stdin=PIPE, stdout=PIPE, text=True) as hook:
        hook.stdin.write(payload)
        hook.stdin.close()
        answer = hook.stdout.read()
    assert hook.returncode == 0
    return answer


def unguarded(project):
    return [each["reason"] for each in project.json("log", "--kind", "unguarded")["records"]]


@pytest.mark.parametrize(
    ("client", "event"),
    [
        ("claude", "PreToolUse"),
        ("codex", "PreToolUse"),
        ("gemini", "BeforeTool"),
        ("copilot", "PreToolUse"),
        ("cursor", "preToolUse"),
        ("opencode", "tool.execute.before"),
    ],
)
def test_a_call_over_the_limit_goes_through_and_is_logged_in_each_dialect(session, client, event):
    large, naming = {"tool_input": {"content": OVER * 2}}, json.loads(session.payload(event))
    payload = large | naming if client == "cursor" else naming | large
    answer = piped(json.dumps(payload), "--client", client)
    assert "deny" not in answer and "denial" not in answer
    (reason,) = unguarded(session.project)
    assert TOO_LARGE in reason


def test_the_user_is_told_of_it_only_where_a_guard_is_in_force(session):
    payload = session.payload("PreToolUse", tool_name="Bash", tool_input={"command": OVER})
    assert TOO_LARGE in json.loads(piped(payload))["systemMessage"]
    session.project.write_log(log_entry(NOTE))
    assert piped(payload) == ""


def test_a_large_write_within_the_limit_is_judged_by_its_text(session):
    for last, expected in (("breakpoint()", True), ("pass", False)):
        write = {"file_path": "a.py", "content": LINE * 50_000 + last}
        answer = piped(session.payload("PreToolUse", tool_name="Write", tool_input=write))
        assert ("Keep it tidy" in answer, bool(answer)) == (expected, expected)


@pytest.mark.parametrize(
    ("client", "tool", "arguments"),
    [
        ("codex", "apply_patch", {"command": "*** Delete File: a\n" * 1001}),
        ("codex", "apply_patch", {"command": "*** Add File: a\n" + "+\n" * 1_100_000}),
        ("claude", "MultiEdit", {"file_path": "a", "edits": [{"new_string": "b"}] * 1001}),
        ("claude", "Write", {"file_path": "a/../" * 1000 + "a.py", "content": "b"}),
    ],
    ids=["files", "patch", "edits", "path"],
)
def test_a_call_with_too_much_in_it_goes_through_and_is_logged(session, client, tool, arguments):
    payload = session.payload("PreToolUse", tool_name=tool, tool_input=arguments)
    assert "deny" not in piped(payload, "--client", client)
    assert TOO_LARGE in unguarded(session.project)[0]


def test_the_user_is_told_that_a_prompt_over_the_limit_was_not_read(session):
    answer = piped(
        session.payload("UserPromptSubmit", prompt=f"remember: refunds need a reason\n\n{OVER}")
    )
    assert "16 MB" in json.loads(answer)["systemMessage"]
    assert "refunds need a reason" not in stored(session.project.root)


def test_a_stop_over_the_limit_still_reads_the_transcript(session):
    session.record("No, always use attrs instead of namedtuple.")
    assert piped(session.payload("Stop", last_assistant_message=OVER)) == ""
    assert len(waiting(session.project)) == 1


def test_of_a_long_prompt_the_start_is_saved_and_the_end_is_offered(session):
    log = "12:00:00 INFO all is well\n" * 10_000
    session.prompt(
        "\n\n".join(["remember: refunds need a reason", log, "remember: fixtures live in testdata"])
    )
    assert "refunds need a reason" in stored(session.project.root) and "two ends" in session.said
    assert waiting(session.project) == ["fixtures live in testdata"]


def test_a_prompt_with_very_many_learnings_says_how_many_were_taken(session):
    session.prompt(
        "\n\n".join(f"Always run check{number} before you commit." for number in range(60))
    )
    assert len(waiting(session.project)) == 50 and "50 of this prompt's 60" in session.said


def test_a_long_error_is_explained_by_its_end(session):
    error = "12:00:00 compiling\n" * 200_000 + "make: *** No rule to make target 'ledger'."
    assert NOTE in session.send(
        "PostToolUseFailure", tool_name="Bash", tool_input={"command": "make"}, error=error
    )
