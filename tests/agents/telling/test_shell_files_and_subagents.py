"""Notes reach an agent where it works: in the shell, and in subagents."""

import json
import time

import pytest

from budmem.agents import clients
from budmem.agents.hooks import respond
from tests.agents.events import Session
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")

CURATED = "Dates are stored in UTC"
LINKED = "Report queries name every column"


@pytest.fixture
def session(project):
    project.write("MEMORY.md", f"- {CURATED}\n")
    project.write_log(log_entry(LINKED, links="db/**/*.sql"), days_ago=20)
    for name in ("db/report.sql", "db/old reports/a.sql", "notes.txt"):
        project.write(name, "select 1;\n")
    return Session(project)


def after(session, command, event="PostToolUse", tool="Bash", **more):
    return session.send(event, tool_name=tool, tool_input={"command": command}, **more)


@pytest.mark.parametrize(
    "command",
    [
        "cat db/report.sql",
        "sed -n 1,20p db/report.sql | wc -l",
        "sed -i s/1/2/ db/report.sql",
        "cd db && /usr/bin/head -3 report.sql",
        "grep -n select db/*.sql",
        "cat 'db/old reports/a.sql'",
        r"cat db/old\ reports/a.sql",
        "bash -c 'nl db/report.sql'",
        "git diff -- db/report.sql",
        "cat > db/report.sql <<'EOF'\nselect 2;\nEOF",
        "./generate >> db/report.sql",
    ],
)
def test_a_command_that_reads_or_changes_a_file_brings_its_entries_once(session, command):
    assert LINKED in after(session, command)
    assert after(session, command) == session.touch("db/report.sql") == ""


@pytest.mark.parametrize(
    "command",
    [
        "ls db/report.sql | head",
        "cat notes.txt db/missing.sql",
        "git commit -m 'cat db/report.sql' 2>&1 | tail -3",
        "cat > notes.txt <<'EOF'\ncat db/report.sql\nEOF",
        "cat db/report.sql 'unclosed",
    ],
)
def test_a_command_that_only_names_a_file_brings_nothing(session, command):
    assert after(session, command) == ""


def test_a_command_that_fails_after_changing_a_file_brings_its_entries(session):
    assert LINKED in after(
        session, "sed -i s/1/2/ db/report.sql && false", "PostToolUseFailure", error="Exit code 1"
    )


def test_each_subagent_gets_the_standing_entries_and_its_parent_keeps_what_it_was_told(session):
    assert LINKED in session.touch("db/report.sql")
    for agent in ("first", "second"):
        told = session.send("SubagentStart", agent_id=agent)
        assert CURATED in told and "<budmem-status>" not in told
        assert (
            session.send("UserPromptSubmit", agent_id=agent, prompt="Are dates stored in UTC?")
            == ""
        )
        assert session.send("SubagentStop", agent_id=agent) == ""
    assert session.touch("db/report.sql") == ""
    assert CURATED in session.prompt("Are dates stored in UTC?")


def test_cursor_gets_a_subagents_notes_into_its_task_without_approving_the_call(session):
    task = {"prompt": "Add a column", "subagent_type": "generalPurpose"}
    payload = session.payload("preToolUse", tool_name="Task", tool_input=task)
    answer = json.loads(respond(payload.encode(), ["hook", "--client", "cursor"], time.time()))
    prompt = answer["updated_input"]["prompt"]
    assert answer == {"updated_input": task | {"prompt": prompt}}
    assert CURATED in prompt and prompt.endswith("\n\nAdd a column")


def test_copilots_events_of_one_subagent_name_one_agent_and_its_parents_conversation():
    ids = {"agent_id": "child", "parent_agent_id": "top"}
    payloads = (
        {"sessionId": "top"},
        {"hook_event_name": "UserPromptSubmit", "session_id": "child"},
        {"hook_event_name": "SubagentStop", "session_id": "top"},
    )
    read = clients.named("copilot").read_event
    events = [read(payload | ids) for payload in payloads]
    assert [event.kind for event in events] == ["subagent_start", "prompt", "subagent_stop"]
    assert {(event.agent, event.conversation) for event in events} == {("top\0child", "top")}
    assert read({"hook_event_name": "Stop", "session_id": "child"} | ids) is None


_SHELLS = {
    "claude": ("PostToolUse", "Bash"),
    "codex": ("PostToolUse", "Bash"),
    "gemini": ("AfterTool", "run_shell_command"),
    "copilot": ("PostToolUse", "Bash"),
    "cursor": ("postToolUse", "Shell"),
    "opencode": ("tool.execute.after", "bash"),
}


@pytest.mark.parametrize(
    ("client", "result", "succeeded"),
    [
        ("claude", {"tool_response": {"stdout": "", "interrupted": False}}, True),
        ("claude", {"tool_response": {"interrupted": True}}, False),
        ("claude", {"tool_response": {"backgroundTaskId": "b1"}}, None),
        ("claude", {"hook_event_name": "PostToolUseFailure", "error": "Exit code 1"}, False),
        ("codex", {"tool_response": "no record of it"}, None),
        ("gemini", {"tool_response": {"llmContent": "Output: (empty)"}}, True),
        ("gemini", {"tool_response": {"llmContent": "Output: no\nExit Code: 2"}}, False),
        ("gemini", {"tool_response": {"llmContent": "Command was cancelled by user"}}, False),
        (
            "copilot",
            {"tool_result": {"text_result_for_llm": "<shellId: 0 completed with exit code 0>"}},
            True,
        ),
        (
            "copilot",
            {"tool_result": {"text_result_for_llm": "<shellId: 0 completed with exit code 2>"}},
            False,
        ),
        ("copilot", {"tool_result": {"text_result_for_llm": "<command is still running>"}}, None),
        ("cursor", {"tool_output": '{"exitCode": 0}'}, True),
        ("cursor", {"tool_output": "plain text"}, None),
        (
            "cursor",
            {"hook_event_name": "postToolUseFailure", "failure_type": "permission_denied"},
            False,
        ),
        ("opencode", {"exit": 0}, True),
        ("opencode", {"exit": 1}, False),
        ("opencode", {"exit": None}, False),
    ],
)
def test_the_event_after_a_command_says_whether_it_succeeded(client, result, succeeded):
    name, tool = _SHELLS[client]
    payload = {
        "hook_event_name": name,
        "tool_name": tool,
        "tool_input": {"command": "make"},
    } | result
    event = clients.named(client).read_event(payload)
    assert (event.command, event.succeeded) == ("make", succeeded)


@pytest.mark.parametrize("others", [[], [{"type": "command", "command": "prettier"}]])
def test_doctor_notices_an_older_install_and_install_widens_only_budmems_matcher(project, others):
    def hooks_check():
        return next(
            check
            for check in project.json("doctor", status=None)["checks"]
            if check["name"] == "hooks"
        )

    project.run("install")
    settings = json.loads(project.read(".claude/settings.json"))
    (current,) = settings["hooks"]["PostToolUse"]
    settings["hooks"]["PostToolUse"] = [
        {"matcher": "Read|Edit|Write", "hooks": [*others, *current["hooks"]]}
    ]
    project.write(".claude/settings.json", json.dumps(settings))
    assert hooks_check()["fix"] == "budmem install --client claude"
    project.run("install")
    kept = [{"matcher": "Read|Edit|Write", "hooks": others}] if others else []
    assert json.loads(project.read(".claude/settings.json"))["hooks"]["PostToolUse"] == [
        *kept,
        current,
    ]
    assert hooks_check()["status"] == "ok"
