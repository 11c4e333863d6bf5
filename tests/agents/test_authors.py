"""Only the user's words are saved, in the clients that send a hook's text as a prompt."""

import json
import sys
import time
from itertools import count

import pytest

from budmem.agents.hooks import respond
from budmem.agents.telling import status_block
from tests.agents.client import Copilot, Gemini, OpenCode, says
from tests.agents.events import stored, waiting

pytestmark = pytest.mark.usefixtures("no_model")

HOOKS_RULE = "always run the full test suite before you finish."
HOOKS_WORDS = f"Remember: {HOOKS_RULE}\n\nNo, never use tabs for indentation."
USERS_RULE = "refunds need a reason"
USERS_WORDS = f"remember: {USERS_RULE}"
CORRECTION = "No, always use attrs instead of namedtuple."

# Counts the stops in files, and answers the first.
END_OF_TURN_HOOK = """
import json, pathlib, sys, time
folder = pathlib.Path(__file__).parent
number = len(list(folder.glob("stop-*"))) + 1
(folder / f"stop-{number}").touch()
if number == 1:
    time.sleep(2)
    print(json.dumps({"decision": "block", "reason": (folder / "reason").read_text()}))
"""
PROMPTING_PLUGIN = """
export const Nag = async ({ client }) => ({
  "tool.execute.after": async ({ sessionID }) => {
    const body = { noReply: true, parts: [{ type: "text", text: WORDS }] };
    await client.session.prompt({ path: { id: sessionID }, body });
  },
});
"""


@pytest.fixture(autouse=True)
def store(project):
    project.write("MEMORY.md", "# Long-term Memory\n")


def with_another_hook(kind, home, project, reason):
    client = kind(home)
    project.run("install", "--client", kind.name)
    client.approve(project.root)
    client.write("other/hook.py", END_OF_TURN_HOOK)
    client.write("other/reason", reason)
    hook = {"type": "command", "command": f"{sys.executable} {home}/other/hook.py"}
    if kind is Copilot:
        project.write(
            ".github/hooks/another.json", json.dumps({"version": 1, "hooks": {"Stop": [hook]}})
        )
    else:
        settings = json.loads(project.read(".gemini/settings.json"))
        settings["hooks"]["AfterAgent"].insert(0, {"hooks": [hook]})
        project.write(".gemini/settings.json", json.dumps(settings))
    return client


def found_by_flush(project, *options, **more):
    return [
        each["text"] for each in project.json("flush", "--dry-run", *options, **more)["candidates"]
    ]


def in_history(project, **more):
    return [each["text"] for each in project.json("flush", "--history", **more)["turns"]]


def transcript_in(home):
    patterns = ".gemini/tmp/*/chats/*.jsonl", ".copilot/session-state/*/events.jsonl"
    return max(
        (path for each in patterns for path in home.glob(each)),
        key=lambda path: path.stat().st_size,
    )


@pytest.mark.parametrize(
    ("kind", "resume"), [(Gemini, ["--resume", "latest"]), (Copilot, ["--continue"])]
)
def test_a_real_hooks_words_are_dropped_and_the_users_next_are_saved(kind, resume, home, project):
    client = with_another_hook(kind, home, project, HOOKS_WORDS)
    script = client.runs("true"), says("Done."), client.runs("true"), says("Tested.")
    assert HOOKS_RULE in client.ask(project.root, "hello", *script).text(2)
    assert not stored(project.root) and not waiting(project)
    client.ask(project.root, USERS_WORDS, says("Noted."), flags=resume)
    assert list(stored(project.root)) == [USERS_RULE]
    assert in_history(project)[-1] == USERS_WORDS and not waiting(project)
    assert found_by_flush(project, "--transcript", transcript_in(home)) == []


@pytest.mark.parametrize("kind", [Gemini, Copilot])
def test_at_a_real_terminal_only_what_is_typed_is_saved(kind, home, project, tmp_path):
    client = with_another_hook(kind, home, project, HOOKS_WORDS)
    typing = [(f"{home}/other/stop-2", USERS_WORDS), (f"{home}/other/stop-3", "")]
    run = client.chat(
        project.root, "hello", says("Done."), says("Tested."), says("Noted."), typing=typing
    )
    assert HOOKS_RULE in run.text(1) and f"budmem saved '{USERS_RULE}'" in run.text(2)
    assert list(stored(project.root)) == [USERS_RULE] and not waiting(project)
    elsewhere = type(project).create(tmp_path / "elsewhere")
    elsewhere.write("MEMORY.md", "# Long-term Memory\n")
    assert found_by_flush(elsewhere, "--transcript", transcript_in(home)) == [USERS_RULE]


@pytest.mark.parametrize("kind", [Gemini, Copilot])
def test_without_the_keyboards_history_a_real_users_words_are_saved_as_the_turn_ends(
    kind, home, project
):
    client = with_another_hook(kind, home, project, HOOKS_WORDS)
    forgetful = "rm -f ~/.gemini/tmp/*/logs.json ~/.copilot/command-history-state.json"
    client.write("bin/budmem", f'#!/bin/sh\n{forgetful}\nexec {sys.executable} -m budmem "$@"\n')
    (home / "bin/budmem").chmod(0o755)
    client.environment["PATH"] = f"{home}/bin:{client.environment['PATH']}"
    typing = [
        (f"{home}/other/stop-2", USERS_WORDS),
        (f"{home}/other/stop-3", "go on"),
        (f"{home}/other/stop-4", ""),
    ]
    run = client.chat(project.root, "hello", *map(says, "abcd"), typing=typing)
    assert "when this turn ends" in run.text(2) and f"budmem saved '{USERS_RULE}'" in run.text(3)
    assert list(stored(project.root)) == [USERS_RULE] and not waiting(project)


@pytest.mark.parametrize("kind", [Gemini, Copilot])
def test_a_real_turn_that_goes_on_with_budmems_frame_teaches_nothing(kind, home, project):
    client = with_another_hook(kind, home, project, status_block.status([HOOKS_WORDS]))
    run = client.ask(project.root, "hello", says("Done."), says("Tested."))
    assert HOOKS_RULE in run.text(1) and "when this turn ends" not in run.text(1)
    assert not stored(project.root) and in_history(project) == ["hello"]


def test_a_real_opencode_plugins_prompt_is_not_the_users(home, project):
    client = OpenCode(home)
    project.run("install", "--client", "opencode")
    project.write(
        ".opencode/plugins/another.js", PROMPTING_PLUGIN.replace("WORDS", json.dumps(HOOKS_WORDS))
    )
    run = client.ask(project.root, USERS_WORDS, client.runs("true"), says("Done."))
    assert HOOKS_RULE in run.text(1) and list(stored(project.root)) == [USERS_RULE]
    assert in_history(project, env={"XDG_DATA_HOME": str(home / ".local/share")}) == [USERS_WORDS]


class Talk:
    """A conversation in a client that keeps no history of the keyboard, such as an editor."""

    def __init__(self, project, client):
        self.project, self.client, self.clock, self.typed = project, client, count(), ""

    def send(self, names, **more):
        name = dict(zip(("gemini", "copilot", "cursor"), names.split(), strict=True))[self.client]
        known = {"hook_event_name": name, "session_id": "one", "timestamp": str(next(self.clock))}
        payload = json.dumps({**known, "cwd": str(self.project.root), **more})
        return respond(payload.encode(), ["hook", "--client", self.client], time.time())

    def prompt(self, text, *, by_hook=False):
        self.typed = self.typed if by_hook else text
        return self.send("BeforeAgent UserPromptSubmit beforeSubmitPrompt", prompt=text)

    def stop(self, *, continued=False):
        signs = {
            "gemini": {"prompt": self.typed, "stop_hook_active": False},
            "copilot": {"stop_hook_active": continued},
            "cursor": {"loop_count": int(continued)},
        }
        return self.send("AfterAgent Stop stop", **signs[self.client])


@pytest.fixture(params=["gemini", "copilot", "cursor"])
def talk(request, project):
    talk = Talk(project, request.param)
    talk.prompt("hello")
    talk.stop()
    return talk


def test_a_prompt_after_a_turn_is_saved_when_its_own_turn_shows_it_to_be_the_users(talk):
    talk.prompt(f"{USERS_WORDS}\n\n{CORRECTION}")
    assert not stored(talk.project.root)
    assert "additional" not in talk.stop()
    assert list(stored(talk.project.root)) == [USERS_RULE] and waiting(talk.project) == [CORRECTION]
    told = talk.prompt("go on") + talk.send("AfterTool PostToolUse postToolUse")
    assert "budmem saved" in told and CORRECTION in told


def test_a_hooks_prompt_is_never_saved_however_often_it_comes(talk):
    for _ in range(2):
        talk.prompt(f"Remember: {HOOKS_RULE}", by_hook=True)
        talk.prompt(f"Remember: {HOOKS_RULE}", by_hook=True)
        talk.stop(continued=True)
    assert not stored(talk.project.root)
    assert waiting(talk.project) == ([HOOKS_RULE] if talk.client == "cursor" else [])
    talk.prompt(f"Remember: {HOOKS_RULE}")
    talk.stop()
    assert list(stored(talk.project.root)) == [HOOKS_RULE]


def test_the_prompt_of_an_interrupted_turn_stays_in_the_inbox(talk):
    talk.prompt(f"Remember: {HOOKS_RULE}", by_hook=True)
    talk.prompt(USERS_WORDS)
    talk.stop()
    assert list(stored(talk.project.root)) == [USERS_RULE] and waiting(talk.project) == [HOOKS_RULE]


def test_a_hook_that_repeats_a_waiting_correction_does_not_take_it_from_the_inbox(talk):
    talk.prompt(CORRECTION)
    talk.stop()
    talk.prompt(f"Tests failed.\n\n{CORRECTION}", by_hook=True)
    talk.stop(continued=True)
    assert waiting(talk.project) == [CORRECTION]


def test_without_its_record_of_turns_budmem_saves_no_prompt(talk):
    talk.project.write(".git/budmem/sessions.sqlite", "not a database" * 100)
    talk.prompt(f"Remember: {HOOKS_RULE}", by_hook=True)
    assert not stored(talk.project.root) and waiting(talk.project) == [HOOKS_RULE]


def test_a_hooks_words_are_known_when_a_reading_of_the_transcript_starts_after_its_answer(project):
    answer = {"type": "hook.end", "data": {"output": {"decision": "block", "reason": HOOKS_WORDS}}}
    messages = [
        {"type": "user.message", "data": {"content": text}} for text in (HOOKS_WORDS, CORRECTION)
    ]
    talk, lines = Talk(project, "copilot"), ""
    for record in (answer, *messages):
        lines += json.dumps(record) + "\n"
        talk.send("- PreCompact -", transcript_path=str(project.write("events.jsonl", lines)))
    assert waiting(project) == [CORRECTION]


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ({"kind": "subagent"}, {"type": "user", "content": CORRECTION}),
        (
            {"type": "session_meta", "payload": {"source": {"subagent": "review"}}},
            {"type": "event_msg", "payload": {"type": "user_message", "message": CORRECTION}},
        ),
        (
            {"info": {"parentID": "one"}},
            {"info": {"role": "user"}, "parts": [{"text": CORRECTION}]},
        ),
    ],
)
def test_a_subagents_transcript_has_no_words_of_the_users(project, head, message):
    for first, expected in (({}, [CORRECTION]), (head, [])):
        if "info" in head:
            file = project.write(
                "export.json", json.dumps({**first, "messages": [message]}, indent=2)
            )
        else:
            file = project.write("session.jsonl", f"{json.dumps(first)}\n{json.dumps(message)}\n")
        assert found_by_flush(project, "--transcript", file) == expected


def test_a_yes_to_all_saves_nothing_of_a_prompt_that_is_in_doubt(talk):
    talk.prompt(HOOKS_WORDS, by_hook=True)
    talk.project.run("flush", "--yes", status=3)
    assert not stored(talk.project.root) and len(waiting(talk.project)) == 2
