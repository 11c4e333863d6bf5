"""A hook that is killed or cannot deliver its answer has done nothing that keeps a retry quiet."""

import subprocess
import sys
import time
from subprocess import PIPE

import pytest

from budmem.agents.hooks import respond
from tests.agents.events import Session, stored, waiting
from tests.support import BUDMEM, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

NOTE = "The billing export to the ledger runs nightly"
READ = {"tool_name": "Read", "tool_input": {"file_path": "app/money.py"}}
EVENTS = {
    "SessionStart": {"source": "resume"},
    "UserPromptSubmit": {"prompt": "When does the billing export to the ledger run?"},
    "PostToolUse": READ,
}
# Has its answer ready, says so, and never writes it.
STALLED_HOOK = """
import sys, time
from budmem.agents.hooks import respond
def stall(line):
    print("ready", flush=True)
    time.sleep(45)  # less than a hook waits for its turn
respond(sys.argv[1].encode(), ["hook"], time.time(), stall)
"""


@pytest.fixture
def session(project):
    project.write_log(log_entry(NOTE, links="app/"))
    return Session(project)


def started(payload):
    process = subprocess.Popen([*BUDMEM, "hook"], stdin=PIPE, stdout=PIPE, text=True)
    process.stdin.write(payload)
    process.stdin.close()
    return process


def broken_pipe(line):
    raise BrokenPipeError


@pytest.mark.parametrize("event", EVENTS)
def test_one_of_its_twins_answers_for_a_hook_that_is_killed(session, event):
    payload = session.payload(event, **EVENTS[event])
    with subprocess.Popen([sys.executable, "-c", STALLED_HOOK, payload], stdout=PIPE) as first:
        assert first.stdout.readline().strip() == b"ready"
        twins = [started(payload) for _ in range(2)]
        first.kill()
    answers = [twin.stdout.read() for twin in twins]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert any(NOTE in answer for answer in answers)
    assert event == "SessionStart" or sum(NOTE in answer for answer in answers) == 1


@pytest.mark.parametrize("event", EVENTS)
def test_an_answer_that_cannot_be_written_comes_again(session, event):
    payload, together = session.payload(event, **EVENTS[event]).encode(), time.time()
    with pytest.raises(BrokenPipeError):
        respond(payload, ["hook"], together, broken_pipe)
    assert [NOTE in respond(payload, ["hook"], together) for _ in range(2)] == [True, False]


def test_a_held_text_is_kept_until_an_answer_with_it_is_written(session):
    def send(event, write=None, **more):
        return respond(
            session.payload(event, **more).encode(), ["hook", "--client=gemini"], time.time(), write
        )

    send("SessionStart")
    with pytest.raises(BrokenPipeError):
        send("BeforeAgent", broken_pipe, prompt="hello")
    assert [NOTE in send("BeforeAgent", prompt=words) for words in ("hi", "go on")] == [True, False]


def test_the_retry_of_a_prompt_says_what_became_of_its_learning(session):
    payload = session.payload("UserPromptSubmit", prompt="remember: refunds need a reason").encode()
    with pytest.raises(BrokenPipeError):
        respond(payload, ["hook"], time.time(), broken_pipe)
    assert "already has" in respond(payload, ["hook"], 0) and "refunds need a reason" in stored(
        session.project.root
    )


def test_a_transcript_is_read_again_after_the_inbox_failed(session):
    session.record("No, always use attrs instead of namedtuple.")
    inbox = session.project.write(".git/budmem/inbox.sqlite", "not a database" * 100)
    assert "damaged" in session.project.run("hook", stdin=session.payload("Stop")).stderr
    inbox.unlink()
    session.send("Stop")
    assert len(waiting(session.project)) == 1


def test_tools_that_run_side_by_side_bring_a_note_once(session):
    hooks = [started(session.payload("PostToolUse", tool_use_id=name, **READ)) for name in "abc"]
    assert sum(NOTE in hook.stdout.read() for hook in hooks) == 1
    assert [hook.wait() for hook in hooks] == [0, 0, 0]


def test_a_start_does_not_wait_for_a_prompts_hook(session):
    prompt = session.payload("UserPromptSubmit", **EVENTS["UserPromptSubmit"])
    with subprocess.Popen([sys.executable, "-c", STALLED_HOOK, prompt], stdout=PIPE) as slow:
        slow.stdout.readline()
        try:
            assert NOTE in session.start() and slow.poll() is None
        finally:
            slow.kill()


def test_a_denial_does_not_wait_for_a_hook_that_is_at_work(session):
    session.project.write_log(
        log_entry(NOTE), log_entry("Use uv", **{"forbid command": "`pip install`"})
    )
    with subprocess.Popen(
        [sys.executable, "-c", STALLED_HOOK, session.payload("SessionStart")], stdout=PIPE
    ) as slow:
        slow.stdout.readline()
        try:
            assert "Use uv" in session.denial("pip install x") and slow.poll() is None
        finally:
            slow.kill()
