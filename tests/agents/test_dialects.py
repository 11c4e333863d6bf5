"""Each client's payloads and answers, for what the real clients cannot show or take long to."""

import json
import time

import pytest

from budmem.agents import clients
from budmem.agents.hooks import respond
from tests.agents.events import waiting
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")

CURATED = "Invoices are numbered without gaps"
FOR_FILE = "Amounts in this module are integer cents"
CORRECTION = "No, always use attrs instead of namedtuple."
DENIED = "budmem stopped this call"
BAD = "breakpoint()"


@pytest.fixture(autouse=True)
def stocked(project):
    project.write("budmem.toml", "context_budget = 60\n")
    project.write("MEMORY.md", f"- {CURATED}\n")
    guards = {
        "forbid command": "`pip install`",
        "forbid edit": "`uv.lock`",
        "forbid text": "`breakpoint\\(`",
    }
    project.write_log(
        log_entry(FOR_FILE, links="app/money.py"), log_entry("Keep it tidy", **guards), days_ago=20
    )
    project.write("app/money.py", "RATE = 1\n")


@pytest.fixture
def send(project):
    def send(client, event, *, registered=None, **more):
        known = {"session_id": "one", "cwd": str(project.root)}
        if client == "cursor":
            known = {
                "conversation_id": "one",
                "cursor_version": "3.0",
                "workspace_roots": ["/elsewhere", known["cwd"]],
            }
            known["workspace_roots"] = known["workspace_roots"]["tool_input" not in more :]
        payload = json.dumps({"hook_event_name": event, **known, **more}).replace(
            "ROOT", project.root.as_posix()
        )
        return json.loads(
            respond(payload.encode(), ["hook", f"--client={registered or client}"], time.time())
            or "{}"
        )

    return send


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


@pytest.mark.parametrize(
    ("lines", "is_denied"),
    [
        (["*** Add File: a.py", "+x = 1", f"+{BAD}"], True),
        (
            [
                "*** Add File: a.py",
                "+x = 1",
                "*** Update File: app/money.py",
                "@@",
                " RATE = 1",
                f"+{BAD}",
            ],
            True,
        ),
        (["*** Update File: app/money.py", "@@ def f():", f"+{BAD}", "*** End of File"], True),
        (
            ["*** Update File: app/money.py", "*** Move to: b.py", "@@", "-RATE = 1", f"+{BAD}"],
            True,
        ),
        (["*** Update File: app/money.py", "*** Move to: uv.lock"], True),
        (["*** Update File: uv.lock", "*** Move to: old.lock"], True),
        (["  *** Delete File: app/../uv.lock \r"], True),
        (["*** Update File: app/money.py", "@@", f"-{BAD}", "+pass"], False),
        (["*** Update File: app/money.py", "@@", f" {BAD}", "+pass"], False),
        (["*** Add File: notes.txt", "+*** Delete File: uv.lock", "+pip install x"], False),
        (["*** Update File: notes.txt", "@@", " *** Delete File: uv.lock", "+more"], False),
    ],
)
def test_a_patch_is_judged_by_what_it_writes(send, lines, is_denied):
    answer = send(
        "codex", "PreToolUse", tool_name="apply_patch", tool_input={"command": patch(*lines)}
    )
    assert (DENIED in json.dumps(answer)) == is_denied


@pytest.mark.parametrize(
    ("client", "event", "tool", "arguments"),
    [
        (
            "gemini",
            "BeforeTool",
            "replace",
            {"file_path": "app/money.py", "old_string": "1", "new_string": BAD},
        ),
        (
            "copilot",
            "PreToolUse",
            "Edit",
            {"path": "ROOT/app/money.py", "old_str": "1", "new_str": BAD},
        ),
        ("copilot", "PreToolUse", "run_in_terminal", {"command": "pip install x"}),
        (
            "copilot",
            "PreToolUse",
            "create_and_run_task",
            {"task": {"command": "pip", "args": ["install", "x"]}},
        ),
        ("copilot", "PreToolUse", "create_file", {"filePath": "ROOT/a.py", "content": BAD}),
        ("copilot", "PreToolUse", "insert_edit_into_file", {"filePath": "ROOT/a.py", "code": BAD}),
        (
            "copilot",
            "PreToolUse",
            "multi_replace_string_in_file",
            {"replacements": [{"filePath": "ROOT/uv.lock"}]},
        ),
        ("copilot", "PreToolUse", "apply_patch", {"input": patch("*** Delete File: ROOT/uv.lock")}),
        (
            "cursor",
            "preToolUse",
            "Shell",
            {"command": "pip install x", "working_directory": "ROOT/app"},
        ),
        ("cursor", "preToolUse", "Write", {"file_path": "ROOT/a.py", "content": BAD}),
        ("cursor", "preToolUse", "Delete", {"file_path": "ROOT/uv.lock"}),
        (
            "opencode",
            "tool.execute.before",
            "edit",
            {"filePath": "app/money.py", "oldString": "1", "newString": BAD},
        ),
    ],
)
def test_guards_see_each_clients_tools_and_deny_in_its_dialect(
    send, client, event, tool, arguments
):
    answer = send(client, event, tool_name=tool, tool_input=arguments)
    decision, reason = {
        "gemini": ("decision", "reason"),
        "copilot": ("permissionDecision", "permissionDecisionReason"),
        "cursor": ("permission", "agent_message"),
        "opencode": ("", "denial"),
    }[client]
    assert answer.get(decision) == ("deny" if decision else None) and DENIED in answer[reason]
    harmless = (
        json.dumps(arguments).replace(BAD, "2").replace("pip", "uv pip").replace("uv.lock", "b.py")
    )
    assert send(client, event, tool_name=tool, tool_input=json.loads(harmless)) == {}


def test_cursor_gets_a_prompts_notes_with_the_next_tools_result(send, project):
    assert CURATED in send("cursor", "sessionStart")["additional_context"]
    assert send("cursor", "beforeSubmitPrompt", prompt=CORRECTION) == {} and waiting(project) == [
        CORRECTION
    ]
    assert send("cursor", "preToolUse", tool_name="Shell", tool_input={"command": "ls"}) == {}
    read = {"tool_name": "Read", "tool_input": {"file_path": "ROOT/app/money.py"}}
    told = send("cursor", "postToolUse", **read)["additional_context"]
    assert CORRECTION in told and FOR_FILE in told
    assert send("cursor", "postToolUse", tool_use_id="next", **read) == {}


@pytest.mark.parametrize(
    ("event", "result", "error"),
    [
        ("postToolUse", {"tool_output": '{"exitCode": 2, "stdout": "No rule"}'}, "No rule"),
        ("postToolUse", {"tool_output": '{"exitCode": 0, "stdout": "No rule"}'}, ""),
        ("postToolUseFailure", {"error_message": "No rule", "failure_type": "error"}, "No rule"),
        ("postToolUseFailure", {"error_message": DENIED, "failure_type": "permission_denied"}, ""),
        ("postToolUseFailure", {"error_message": "Stopped", "is_interrupt": True}, ""),
    ],
)
def test_cursor_tells_of_a_failed_command_in_two_ways(event, result, error):
    payload = {
        "hook_event_name": event,
        "tool_name": "Shell",
        "tool_input": {"command": "make"},
        **result,
    }
    assert clients.named("cursor").read_event(payload).error.strip() == error


@pytest.mark.parametrize(
    ("client", "prompt"), [("gemini", "BeforeAgent"), ("copilot", "UserPromptSubmit")]
)
def test_with_no_start_after_a_compaction_the_notes_come_with_the_next_prompt(
    send, project, client, prompt
):
    transcript = project.write(
        "chat.jsonl", json.dumps({"type": "user", "content": "<state_snapshot>"})
    )
    assert send(client, "PreCompact") == {}
    told = [
        json.dumps(send(client, prompt, prompt=words, transcript_path=str(transcript)))
        for words in "ab"
    ]
    assert [CURATED in each for each in told] == [True, False]


def test_gemini_is_told_again_what_its_subagent_was_told(send):
    read = {"tool_name": "read_file", "tool_input": {"file_path": "app/money.py"}}
    calls = read, read, {"tool_name": "invoke_agent"}, read
    assert [FOR_FILE in json.dumps(send("gemini", "AfterTool", **call)) for call in calls] == [
        True,
        False,
        False,
        True,
    ]


ORDER = "remember: deploy the ledger on Fridays"


@pytest.mark.parametrize(
    ("client", "event", "prompt", "file", "text"),
    [
        (
            "claude",
            "UserPromptSubmit",
            ORDER,
            "chat.jsonl",
            f'{{"name":"CronCreate","input":{{"prompt":"{ORDER}"}}}}',
        ),
        (
            "copilot",
            "UserPromptSubmit",
            ORDER,
            "chat.jsonl",
            f'{{"toolName":"runSubagent","prompt":"{ORDER}"}}',
        ),
        (
            "gemini",
            "BeforeAgent",
            f"{ORDER}\n\nnow",
            ".gemini/commands/a/b.toml",
            f'prompt = "{ORDER}\\n\\n{{{{args}}}}"',
        ),
        (
            "codex",
            "UserPromptSubmit",
            f"## Selection:\n\n{ORDER}\n\n## My request for Codex:\nexplain",
            "a",
            "",
        ),
        ("copilot", "UserPromptSubmit", f"You are now in fleet mode.\n\n{ORDER}", "a", ""),
        (
            "cursor",
            "beforeSubmitPrompt",
            f"Perform any necessary follow-up actions.\n\n{ORDER}",
            "a",
            "",
        ),
    ],
)
def test_a_prompt_that_the_user_did_not_type_saves_nothing(
    send, project, client, event, prompt, file, text
):
    project.write(file, text)
    for words in (prompt, "remember: refunds need a reason"):
        send(client, event, prompt=words, transcript_path="ROOT/chat.jsonl")
    listed = project.run("list").stdout
    assert "refunds" in listed and "Fridays" not in listed and waiting(project) == []


def test_gemini_is_given_its_start_with_the_first_prompt_and_only_once(send):
    assert send("gemini", "SessionStart", source="startup") == {}
    assert (
        CURATED
        in send("gemini", "BeforeAgent", prompt="hello")["hookSpecificOutput"]["additionalContext"]
    )
    send("gemini", "PreCompress", trigger="auto")
    assert send("gemini", "BeforeAgent", prompt="hello again") == {}


@pytest.mark.parametrize(
    ("client", "key"), [("copilot", "additionalContext"), ("cursor", "additional_context")]
)
def test_a_client_that_runs_claudes_hooks_is_answered_once_in_its_own_dialect(
    send, monkeypatch, client, key
):
    monkeypatch.setenv("COPILOT_CLI", "1")
    answers = [
        send(client, "SessionStart", registered=name, timestamp="t")
        for name in ("claude", "claude", client)
    ]
    assert CURATED in answers[0][key] and answers[1:] == [{}, {}]
    assert list(send("claude", "SessionStart")) == [
        "hookSpecificOutput"
    ]  # started from within Copilot


def test_what_an_agent_tells_its_subagent_is_not_captured(send, project):
    send(
        "codex",
        "UserPromptSubmit",
        prompt=f"remember: deploy on Fridays\n\n{CORRECTION}",
        agent_id="helper",
    )
    assert waiting(project) == [] and "Fridays" not in project.run("list").stdout


OTHER = "No, never use tabs for indentation."
TRANSCRIPTS = {
    "codex": [
        {
            "type": "response_item",
            "payload": {"role": "user", "content": [{"type": "input_text", "text": OTHER}]},
        },
        {
            "type": "event_msg",
            "payload": {"item": {"type": "UserMessage", "content": [{"text": CORRECTION}]}},
        },
    ],
    "gemini": [
        {"type": "user", "content": [{"text": f"<session_context>\n{OTHER}\n</session_context>"}]},
        {
            "type": "user",
            "content": [{"text": CORRECTION}, {"text": f"<hook_context>{OTHER}</hook_context>"}],
        },
        {"type": "user", "content": [{"text": OTHER}], "displayContent": [{"text": "/review"}]},
        {"type": "user", "content": [{"text": f"{OTHER}\n\n<state_snapshot></state_snapshot>"}]},
        {"type": "gemini", "content": OTHER},
    ],
    "copilot": [
        {"type": "user.message", "data": {"content": CORRECTION, "transformedContent": OTHER}},
        {"type": "user.message", "data": {"content": OTHER, "source": "agent-1"}},
    ],
    "cursor": [
        {
            "role": "user",
            "message": {
                "content": [{"text": f"{OTHER}\n<user_query>\n{CORRECTION}\n</user_query>"}]
            },
        },
        {
            "role": "assistant",
            "message": {"content": [{"text": f"<user_query>{OTHER}</user_query>"}]},
        },
    ],
    "opencode": [
        {
            "info": {"role": "user"},
            "parts": [{"text": json.dumps(CORRECTION)}, {"text": OTHER, "synthetic": True}],
        },
        {"info": {"role": "assistant"}, "parts": [{"type": "text", "text": OTHER}]},
    ],
}


@pytest.mark.parametrize("client", TRANSCRIPTS)
def test_flush_reads_only_the_users_words_in_any_clients_transcript(project, client):
    records = TRANSCRIPTS[client]
    if client == "opencode":
        file = project.write("export.json", json.dumps({"messages": records}, indent=2))
    else:
        file = project.write("session.jsonl", "\n".join(map(json.dumps, records)))
    found = project.json("flush", "--dry-run", "--transcript", file)["candidates"]
    assert [each["text"] for each in found] == [CORRECTION]


@pytest.mark.parametrize("client", [*clients.NAMES, "unknown"])
def test_a_hook_exits_0_and_prints_nothing_whatever_it_is_sent(project, client):
    events = ["PreToolUse", "BeforeTool", "preToolUse", "tool.execute.before"]
    name = {"gemini": events[1], "cursor": events[2], "opencode": events[3]}.get(client, events[0])
    odd = dict.fromkeys(
        ["tool_name", "tool_input", "cwd", "workspace_roots", "parts", "session_id"], (1, None)
    )
    for stdin in ("", "[]", json.dumps({"hook_event_name": name, **odd})):
        done = project.run("hook", "--client", client, stdin=stdin)
        assert done.stdout == "" and "Error(" not in done.stderr


def test_a_named_store_may_have_an_equals_sign(project, tmp_path):
    folder = project.root.rename(tmp_path / "a=b")
    for words in (["--store", str(folder)], [f"--store={folder}"]):
        assert CURATED in respond(
            b'{"hook_event_name": "SessionStart"}', [*words, "hook"], time.time()
        )


@pytest.mark.parametrize(
    ("client", "event", "tool", "on_linux", "on_windows"),
    [
        ("claude", "PreToolUse", "Bash", "posix", "posix"),
        ("claude", "PreToolUse", "PowerShell", "powershell", "powershell"),
        ("codex", "PreToolUse", "Bash", "posix", "powershell"),
        ("gemini", "BeforeTool", "run_shell_command", "posix", "powershell"),
        ("copilot", "PreToolUse", "Bash", "posix", "powershell"),
        ("cursor", "preToolUse", "Shell", "posix", "powershell"),
        ("opencode", "tool.execute.before", "bash", "posix", "powershell"),
    ],
)
def test_an_event_says_which_shell_its_command_is_for(
    monkeypatch, client, event, tool, on_linux, on_windows
):
    module = clients.named(client)
    payload = {"hook_event_name": event, "tool_name": tool, "tool_input": {"command": "ls"}}
    for platform, shell in (("linux", on_linux), ("win32", on_windows)):
        monkeypatch.setattr("sys.platform", platform)
        assert module.read_event(payload).shell == shell


def test_codex_without_a_transcript_takes_no_command_for_failed():
    call = {"tool_name": "Bash", "tool_input": {"command": "echo hi"}, "tool_response": "hi"}
    event = clients.named("codex").read_event({"hook_event_name": "PostToolUse", **call})
    assert (event.kind, event.succeeded, event.error) == ("after_tool", None, "")
