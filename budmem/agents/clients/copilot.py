"""GitHub Copilot, in its CLI and in VS Code: payloads, answers, transcripts and settings."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import (
    Project,
    Record,
    Said,
    files,
    first_record,
    parsed,
)
from budmem.agents.events import Event, Folder, Kind, Loaded, Reply
from budmem.agents.payloads import text_at
from budmem.agents.settings_files import (
    HOOKS,
    AgentSetup,
    InstallPart,
    InstallScope,
    hook_lines,
    hook_table,
    nested,
    present,
    setting,
)

TITLE = "Copilot"
# Copilot truncates the text that a hook adds after a tool call at about 10,000 characters.
MAX_REPLY_BYTES = 9_500
DEFERRED: tuple[Kind, ...] = ("compaction",)

_VS_CODE_SHELLS = ("run_in_terminal", "send_to_terminal")
_VS_CODE_WRITERS = (
    "create_file",
    "replace_string_in_file",
    "multi_replace_string_in_file",
    "insert_edit_into_file",
    "edit_notebook_file",
    "apply_patch",
)
_TOOLS = payloads.Tools(
    ("Bash", *_VS_CODE_SHELLS),
    ("Read", "read_file"),
    ("Write", "Edit", *_VS_CODE_WRITERS),
    path=("path", "filePath"),
    content=("file_text", "content"),
    old=("old_str", "oldString"),
    new=("new_str", "newString", "code", "newCode"),
    edits="replacements",
    patch=("input", "patch"),
)
_INSTRUCTIONS = ".github/instructions/**/*.instructions.md"
_TASK = "create_and_run_task"
# These tools give the result of a command that ran in the background.
_WAITERS = ("read_bash", "read_powershell")
_STATUS = r"(?:<[^<>\n]*exit code|Command exited with code) (-?\d+)>?\s*\Z"
_STATUS_WIDTH = 1000  # how many characters at the end of a result are searched for an exit status
# The openings of prompts that Copilot CLI generates itself. Nothing else in the payload
# distinguishes them from prompts that the user typed.
_NOT_TYPED = (
    "You have not yet marked the task as complete",
    "You are now in fleet mode.",
    "The user explicitly invoked the ",
    "Analyze this codebase and create a .github/copilot-instructions.md",
)
_LINES = hook_lines("copilot")
_HOOK = {"type": "command", "command": _LINES.posix, "powershell": _LINES.powershell}
# The hooks are registered under Claude Code's event names, because Copilot CLI then sends the same
# payload fields as VS Code. The tool matchers affect only the CLI: VS Code ignores them.
_HOOK_TABLE = hook_table(
    payloads.KINDS,
    lambda kind, seconds: {**_HOOK, "timeoutSec": seconds},
    grouped=False,
    before_tool="Bash|Write|Edit",
    after_tool="|".join(("Bash|Read|Write|Edit", *_WAITERS)),
)


def is_calling(payload: object) -> bool:
    is_vs_code = text_at(payload, "tool_name") in ("read_file", *_VS_CODE_SHELLS, *_VS_CODE_WRITERS)
    return is_vs_code or bool(os.environ.get("COPILOT_CLI"))


def read_event(payload: Any) -> Event | None:
    # Copilot CLI omits `hook_event_name` when a subagent starts, so fill it in.
    if text_at(payload, "agent_id") and "hook_event_name" not in payload:
        payload = {
            **payload,
            "hook_event_name": "SubagentStart",
            "session_id": text_at(payload, "sessionId"),
        }
    if not (event := payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)):
        return None
    if event.is_subagent:
        if event.kind == "stop":  # ignore it, since a SubagentStop event follows
            return None
        # In a subagent's events, `session_id` is sometimes its own id and sometimes its parent's.
        # Always use the parent's, so that all the events belong to one conversation.
        conversation = text_at(payload, "parent_agent_id") or event.conversation
        event = event._replace(
            agent=f"{conversation}\0{text_at(payload, 'agent_id')}", conversation=conversation
        )
    if not event.transcript and (session := Path(text_at(payload, "session_id")).name):
        event = event._replace(transcript=_home() / "session-state" / session / "events.jsonl")
    event = payloads.echoing(payloads.never_repeated(event), "runSubagent")
    was_typed = partial(
        payloads.is_in_history, _home() / "command-history-state.json", event.prompt
    )
    event = event._replace(relays_hooks=True, was_typed=was_typed)
    if text_at(payload, "tool_name") == _TASK:
        task = present(payload.get("tool_input"), "task", dict)
        arguments = shlex.join(map(str, present(task, "args", list)))
        return event._replace(
            command=f"{text_at(task, 'command')} {arguments}", shell=payloads.system_shell()
        )
    output = text_at(payload.get("tool_result"), "text_result_for_llm")
    output = output or text_at(payload, "tool_response")
    event = event._replace(output=output or None)
    status = re.search(_STATUS, output[-_STATUS_WIDTH:])
    if status and text_at(payload, "tool_name") in (*_TOOLS.shells, *_WAITERS):
        if status[1] == "0":
            return event._replace(succeeded=True)
        return payloads.failed(event, output.removesuffix(status[0]))
    return event._replace(delegated=event.delegated or event.prompt.lstrip().startswith(_NOT_TYPED))


def answer(event: Event, reply: Reply) -> dict[str, object]:
    """Return a reply as the JSON object that Copilot expects from a hook.

    It holds the reply twice: in top-level keys for Copilot CLI, and nested under
    `hookSpecificOutput` for VS Code.
    """
    keys = payloads.answer_keys(reply) | payloads.nested_answer(event, reply)
    if reply.continuation:
        keys["hookSpecificOutput"] = {
            "hookEventName": event.name,
            "decision": "block",
            "reason": reply.continuation,
        }
    return keys


def may_hold_words(line: bytes) -> bool:
    return b'"user.message"' in line or (b'"hook.end"' in line and b'"reason"' in line)


def said(record: Record) -> Said:
    data, is_main_agent = present(record, "data", dict), not record.get("agentId")
    match record.get("type"):
        case "hook.end":
            return "hook", text_at(data.get("output"), "reason")
        case "assistant.message" if is_main_agent:
            return "agent", text_at(data, "content")
        case "user.message" if is_main_agent and not data.get("isAutopilotContinuation"):
            if text_at(data, "source") in ("", "user"):
                return "user", text_at(data, "content")
    return None


def conversations(project: Project) -> Iterator[Path]:
    for path in files(_home(), "session-state/*/events.jsonl"):
        if project.has(nested(first_record(path, "session.start"), "data", "context", "cwd")):
            yield path
    yield from _in_vs_code(project)


def _in_vs_code(project: Project) -> Iterator[Path]:
    from urllib.parse import unquote, urlsplit

    from platformdirs import user_config_path

    for edition in ("Code", "Code - Insiders"):
        storage = (
            user_config_path(edition, appauthor=False, roaming=True) / "User" / "workspaceStorage"
        )
        for path in files(storage, "*/workspace.json"):
            address = text_at(parsed(path.read_bytes()), "folder")
            # `urllib.request` could turn this URL into a path, but is too slow to import in a hook.
            folder = payloads.without_drive_slash(unquote(urlsplit(address).path))
            if address.startswith("file:///") and project.has(folder):
                yield from files(path.parent, "GitHub.copilot-chat/transcripts/*.jsonl")


def rule_files(folder: Folder) -> list[Loaded]:
    """Return the patterns of the rule files in `folder` that Copilot loads by itself.

    VS Code and the CLI differ. The CLI also loads other agents' rule files, and loads a subfolder's
    rule files when it reads a file there.
    """
    if not os.environ.get("COPILOT_CLI"):
        return [Loaded(pattern) for pattern in _rule_files_of_vs_code(folder)]
    importing = ["AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"]
    plain = ["GEMINI.md", _INSTRUCTIONS, ".claude/rules/**/*.md"]
    if folder.is_below_start:
        plain.append(".claude/CLAUDE.md")
    return [*(Loaded(name, follows_imports=True) for name in importing), *map(Loaded, plain)]


def _rule_files_of_vs_code(folder: Folder) -> Iterator[str]:
    chosen = partial(setting, [folder.start / ".vscode/settings.json"])
    if folder.path == folder.start:
        yield from (".github/copilot-instructions.md", _INSTRUCTIONS)
        if chosen("chat.useAgentsMdFile") is not False:
            yield "AGENTS.md"
        if chosen("chat.useClaudeMdFile") is not False:
            yield from ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    elif folder.is_below_start and chosen("chat.useNestedAgentsMdFiles"):
        yield "AGENTS.md"


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    folder = scope.path(".github", _home())
    is_moved = scope.is_user and os.environ.get("COPILOT_HOME")
    yield settings_files.skill(scope, folder if is_moved else None)
    yield InstallPart(folder / "hooks/budmem.json", HOOKS, _HOOK_TABLE, head={"version": 1})
    yield settings_files.server(scope.path(".mcp.json", folder / "mcp-config.json"), "mcpServers")
    if not scope.is_user:
        yield settings_files.server(scope.base / ".vscode/mcp.json", "servers", comments=True)


def _is_approved(scope: InstallScope) -> bool:
    trusted = settings_files.texts_of(setting([_home() / "config.json"], "trustedFolders"))
    return scope.is_user or any(map(scope.base.is_relative_to, trusted))


def _settings(base: Path) -> list[Path]:
    shared = [
        base / folder / name
        for folder in (".claude", ".github/copilot")
        for name in ("settings.json", "settings.local.json")
    ]
    own = _home() / "config.json", _home() / "settings.json"
    return [*own, *shared, base / ".github/hooks/budmem.json"]


def _home() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot")


SETUP = AgentSetup(
    signs=(".github/copilot-instructions.md", ".github/instructions", ".github/hooks"),
    home=_home,
    parts=_parts,
    approval="Copilot runs the hooks once you trust this folder. Its CLI and VS Code ask when"
    " they start here.",
    is_approved=_is_approved,
    settings=_settings,
    off_switches={"disableAllHooks": True, "allowManagedHooksOnly": True},
)
