"""Gemini CLI: its hooks' payloads and answers, its transcripts, and budmem's settings."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import Project, Record, Said, files, is_subagents, opening
from budmem.agents.events import Event, Folder, Kind, Loaded, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import (
    HOOKS,
    AgentSetup,
    InstallPart,
    InstallScope,
    hook_lines,
    hook_table,
    present,
    setting,
)

TITLE = "Gemini CLI"
MAX_REPLY_BYTES = 60_000  # Gemini CLI has no limit, and this much was seen to arrive
# Without a terminal, Gemini CLI puts a start's context before the prompt, and drops that whole
# message when the session resumes.
DEFERRED: tuple[Kind, ...] = ("start", "compaction")

_KINDS: dict[str, Kind] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "AfterAgent": "stop",
    "SessionEnd": "end",
}
_TOOLS = payloads.Tools(
    ("run_shell_command",),
    ("read_file",),
    ("write_file", "replace"),
    folder=("dir_path",),
    everywhere="allow_multiple",
)
# A command's own output may have such lines too. Gemini CLI's come first or last in the result.
_FIRST = r"\A(?:<untrusted_context.*\n)?"
_LAST = (
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID): \w.*){0,3}(?:\n</untrusted_context>|\Z)"
)
_FAILED = rf"\nExit Code: (?!0\b)-?\d+{_LAST}"
_CUT_SHORT = rf"{_FIRST}Command was (?:automatically )?cancelled|\nSignal: \w+{_LAST}"
_INJECTED = (
    r"(?s)<(hook_context|session_context)>.*?(?:</\1>|\Z)|--- Content from referenced files ---.*"
)
_SUMMARY = "<state_snapshot>"
_BLOCKED = "Agent execution blocked: "
_SUBAGENT = "invoke_agent"
_DISTINCTIVE_LINE = 20  # characters. A shorter line of a command may be in a prompt by chance.

_HOOK = {"type": "command", "command": hook_lines("gemini").any_shell, "name": "budmem"}
# A matcher is searched for in a tool's name. PreCompress is of no use, since it comes before every
# request.
_HOOK_TABLE = hook_table(
    _KINDS,
    lambda kind, seconds: {**_HOOK, "timeout": 1000 * seconds},
    before_tool=f"^({_TOOLS.guarded}|{_SUBAGENT})$",
    after_tool=f"^({_TOOLS.every}|{_SUBAGENT})$",
)
_ENTITIES = (
    "Gemini CLI has escaped the text above. Read &lt; as a less-than sign, &gt; as a greater-than"
    " sign and &amp; as an ampersand, and write the plain signs in commands and code."
)


def is_calling(payload: object) -> bool:
    return os.environ.get("GEMINI_SESSION_ID") == text_at(payload, "session_id") or (
        text_at(payload, "hook_event_name") in _KINDS.keys() - payloads.KINDS.keys()
    )


def read_event(payload: Any) -> Event | None:
    event = payloads.read_event(sys.modules[__name__], payload, _KINDS, _TOOLS)
    # After a resume, the notes that came with earlier prompts are still in the history.
    if not event or event.source == "resume":
        return None
    if event.kind in ("prompt", "after_tool"):
        event = event._replace(
            lost=next((str(at) for at, _ in payloads.lines_with(event.transcript, _SUMMARY)), "")
        )
    if text_at(payload, "tool_name") == _SUBAGENT:
        if event.kind == "before_tool":
            return payloads.starting_subagent(event, payload.get("tool_input"))
        # A subagent's hooks pass for the main agent's, so the subagent has used up its notes.
        return event._replace(source="subagent")
    result = text_at(event.output, "llmContent")
    if event.command and re.search(_FAILED, result):
        return payloads.failed(event, text_at(event.output, "returnDisplay", "llmContent"))
    if event.command and event.kind == "after_tool":
        if present(event.output, "error", dict) or re.search(_CUT_SHORT, result):
            return event._replace(succeeded=False)
        in_background = present(payload.get("tool_input"), "is_background", bool)
        is_running = in_background or re.match(f"{_FIRST}Command moved to background", result)
        return event._replace(succeeded=None if is_running else True)
    prompt = _own_words(event.prompt)
    if event.transcript:
        history = event.transcript.parent.parent / "logs.json"
        event = event._replace(was_typed=partial(payloads.is_in_history, history, prompt))
    # `stop_hook_active` is false again once a continued turn has used a tool. But a stop carries
    # the user's own prompt, so a prompt that differs from it was a hook's.
    return event._replace(prompt=prompt, is_echo=partial(_is_command, event), relays_hooks=True)


def _is_command(event: Event) -> bool:
    """Whether a prompt is a custom command, which arrives as the text that it stands for."""
    for folder in (event.cwd / ".gemini", _home()):
        for file in folder.glob("**/commands/**/*.toml"):
            lines = map(str.strip, re.split(r"\n|\{.*\}", text_at(setting([file]), "prompt")))
            if any(len(line) >= _DISTINCTIVE_LINE and line in event.prompt for line in lines):
                return True
    return False


def answer(event: Event, reply: Reply) -> dict[str, object]:
    if event.task and reply.for_agent:
        return {
            "hookSpecificOutput": {
                "hookEventName": event.name,
                "tool_input": payloads.task_with_notes(event, reply),
            }
        }
    if reply.denial:
        return {"decision": "deny", "reason": reply.denial}
    return payloads.nested_answer(event, reply._replace(for_agent=_decodable(reply.for_agent)))


def _decodable(context: str) -> str:
    """Tell the model how to read a context, since Gemini CLI turns each < and > into an entity.

    It leaves & alone, so an entity that is in the text already is escaped here.
    """
    escaped = re.sub("&(?=lt;|gt;|amp;)", "&amp;", context)
    without_frames = re.sub(r"</?budmem-\w+>", "", escaped)
    return f"{escaped}\n{_ENTITIES}" if re.search("[<>]|&amp;", without_frames) else context


def may_hold_words(line: bytes) -> bool:
    return (b'"user"' in line or _BLOCKED.encode() in line) and b'"functionResponse":' not in line


def said(record: Record) -> Said:
    text = joined_text(record.get("displayContent") or record.get("content"))
    match record.get("type"):
        case "user" if _SUMMARY not in text:
            return "user", _own_words(text)
        case "gemini":
            return "agent", text
        case "warning" if text.startswith(_BLOCKED):  # only a session at a terminal records this
            return "hook", text.removeprefix(_BLOCKED)
    return None


def _own_words(message: str) -> str:
    return re.sub(_INJECTED, "", message).strip("\n")


def conversations(project: Project) -> Iterator[Path]:
    """A folder names its project in .project_root. Older versions name it by the path's hash."""
    import hashlib

    hashes = {hashlib.sha256(os.fsencode(folder)).hexdigest() for folder in project.folders}
    for folder in _home().glob("tmp/*"):
        owners = (os.fsdecode(path.read_bytes()).strip() for path in files(folder, ".project_root"))
        is_ours = folder.name in hashes or any(map(project.has, owners))
        for path in files(folder, "chats/session-*.jsonl", "chats/session-*.json"):
            head = next(opening(path), {}) if path.suffix == ".jsonl" else {}
            if (is_ours or text_at(head, "projectHash") in hashes) and not is_subagents(head):
                yield path


def rule_files(folder: Folder) -> list[Loaded]:
    """Gemini CLI loads a lower folder's files when a tool works there. Settings may add names."""
    names = settings_files.texts_of(setting(_settings(folder.start), "context", "fileName"))
    return [Loaded(name, follows_imports=True) for name in ("GEMINI.md", *names)]


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    path = scope.path(".gemini", _home()) / "settings.json"
    yield settings_files.skill(scope)
    yield InstallPart(path, HOOKS, _HOOK_TABLE, comments=True)
    yield settings_files.server(path, "mcpServers", comments=True)


def _is_approved(scope: InstallScope) -> bool:
    """The trust rule of the nearest folder decides, for the user's own hooks too."""
    asks = setting([_home() / "settings.json"], "security", "folderTrust", "enabled") is not False
    if not asks or os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    file = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _home() / "trustedFolders.json"
    levels = {
        Path(os.path.realpath(f"{path}/.." if level == "TRUST_PARENT" else path)): level
        for path, level in (setting([Path(file)]) or {}).items()
    }
    for folder in (scope.base, *scope.base.parents):
        if folder in levels:
            return bool(levels[folder] != "DO_NOT_TRUST")
    return False


def _settings(base: Path) -> list[Path]:
    return [_home() / "settings.json", base / ".gemini/settings.json"]


def _home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")


SETUP = AgentSetup(
    signs=(".gemini", "GEMINI.md"),
    home=_home,
    parts=_parts,
    approval="Gemini CLI runs hooks only in a folder that you trust, so start it here and trust"
    " this one. It skips a project's hooks when it starts in a subfolder; `--user` covers that.",
    is_approved=_is_approved,
    settings=_settings,
    off_switches={"hooksConfig.enabled": False, "hooksConfig.disabled": "budmem"},
)
