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
# Gemini CLI sets no limit on the size of a hook's reply. This limit is a size that was seen to
# reach the model.
MAX_REPLY_BYTES = 60_000
# At these events, budmem holds back its text for the agent, and sends it at a later event. The
# reason for "start" is how Gemini CLI behaves without a terminal. It prepends the start hook's text
# to the user's prompt, and then loses that whole message when the session is resumed.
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
# Gemini CLI adds status lines, such as "Exit Code: 1", at the start or the end of a command's
# result. The command's own output may have similar lines, so `_FIRST` and `_LAST` anchor a pattern
# to the start and the end.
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
# A line of a custom command's template must have this many characters to identify the command. A
# shorter line could occur in a prompt by chance.
_DISTINCTIVE_LINE = 20

_HOOK = {"type": "command", "command": hook_lines("gemini").any_shell, "name": "budmem"}
# The matchers are anchored, because Gemini CLI would also match them inside a longer tool name. No
# PreCompress hook is installed: it fires before every request, not only at a compaction.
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
    # Ignore the start event of a resumed session, since the entries that budmem sent with earlier
    # prompts are still in its history.
    if not event or event.source == "resume":
        return None
    if event.kind in ("prompt", "after_tool"):
        event = event._replace(
            lost=next((str(at) for at, _ in payloads.lines_with(event.transcript, _SUMMARY)), "")
        )
    if text_at(payload, "tool_name") == _SUBAGENT:
        if event.kind == "before_tool":
            return payloads.starting_subagent(event, payload.get("tool_input"))
        # A subagent has just finished. Its hook events looked like the main agent's, so entries
        # recorded as sent to the main agent may really have gone to the subagent. Setting `source`
        # makes the handler clear that record, so that the entries can be sent again.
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
    # Gemini CLI sends a stop hook's text back as if it were a new prompt. `relays_hooks` tells
    # budmem that a prompt may therefore not be the user's. budmem finds out at the stop event,
    # whose payload has the prompt that the user typed. Any other prompt in that turn came from a
    # hook. The payload's `stop_hook_active` flag is no help, because it resets as soon as the agent
    # uses a tool.
    return event._replace(prompt=prompt, is_echo=partial(_is_command, event), relays_hooks=True)


def _is_command(event: Event) -> bool:
    """Whether the event's prompt came from a custom slash command, and was not typed.

    Gemini CLI sends the command's expanded template, not its name. So look in the prompt for a long
    line of any command's template.
    """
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
    """Return a hook's text, adding a note that tells the model how to unescape it, if needed.

    Gemini CLI turns each < into `&lt;` and each > into `&gt;`, but leaves & alone. A literal `&lt;`
    in the text would then look like an escaped <, so it is changed here to `&amp;lt;`. No note is
    added if the only angle brackets are in budmem's own `<budmem-...>` tags.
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
        # A stop hook's text. Gemini CLI records it only in an interactive session.
        case "warning" if text.startswith(_BLOCKED):
            return "hook", text.removeprefix(_BLOCKED)
    return None


def _own_words(message: str) -> str:
    return re.sub(_INJECTED, "", message).strip("\n")


def conversations(project: Project) -> Iterator[Path]:
    """Yield the paths of Gemini CLI's transcripts for a project, without subagents'.

    Each folder under `tmp/` has its project's path in a `.project_root` file. Older versions
    identify the project by the SHA-256 of its path instead.
    """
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
    """Return the rule files that Gemini CLI loads by itself.

    These are GEMINI.md and the files named in its `context.fileName` setting. It also loads files
    with these names from a subfolder, once a tool works in that subfolder.
    """
    names = settings_files.texts_of(setting(_settings(folder.start), "context", "fileName"))
    return [Loaded(name, follows_imports=True) for name in ("GEMINI.md", *names)]


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    path = scope.path(".gemini", _home()) / "settings.json"
    yield settings_files.skill(scope)
    yield InstallPart(path, HOOKS, _HOOK_TABLE, comments=True)
    yield settings_files.server(path, "mcpServers", comments=True)


def _is_approved(scope: InstallScope) -> bool:
    """Whether Gemini CLI trusts the project's folder, and so will run hooks in it.

    The nearest enclosing folder in trustedFolders.json decides. This applies even to hooks
    installed in the user's own settings.
    """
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
