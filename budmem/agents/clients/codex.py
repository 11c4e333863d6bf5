"""Codex: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import (
    Project,
    Record,
    Said,
    files,
    first_record,
    is_subagents,
    parsed,
)
from budmem.agents.events import Event, Folder, Loaded, first_present
from budmem.agents.payloads import joined_text, text_at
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
from budmem.store import location

TITLE = "Codex"
MAX_REPLY_BYTES = 9_500  # Codex cuts the middle out of a text that it counts as over 2,500 tokens
DEFERRED = ()

_TOOLS = payloads.Tools(("Bash",), (), ("apply_patch",), patch=("command",))
# Matches what Codex's editor extension puts before the user's words: the open files, the selection,
# and a "My request" heading.
_REQUEST = r"(?ms).*^## My request(?: for Codex)?:\s*"
_LINES = hook_lines("codex")
# The hooks to install. Codex limits a SessionEnd hook to 3 seconds. Avoid changing this table:
# Codex would make every user approve the hooks again.
_HOOK_TABLE = hook_table(
    payloads.KINDS,
    lambda kind, seconds: {
        "type": "command",
        "command": _LINES.posix,
        "timeout": 3 if kind == "end" else seconds,
        "commandWindows": _LINES.powershell,
    },
    before_tool=_TOOLS.guarded,
    after_tool=_TOOLS.every,
)
_RULE_BYTES = 32 * 1024  # Codex's default for `project_doc_max_bytes`, its limit on rule files
# How much of a transcript's end is searched for a command's record. It is large because the record
# repeats the command's output several times.
_TAIL_BYTES = 4 * 1024 * 1024

answer = payloads.nested_answer


def read_event(payload: Any) -> Event | None:
    """Convert a Codex hook payload to an `Event`, or return None if budmem does not handle it.

    The payload lacks a command's working directory and exit status, so they are read from the
    transcript.
    """
    event = payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)
    if not (event and event.command):
        return event and event._replace(prompt=_own_words(event.prompt))
    call = text_at(payload, "tool_use_id")
    lines = list(payloads.lines_with(event.transcript, call and f'"{call}"', _TAIL_BYTES))
    for _, line in reversed(lines):
        match nested(parsed(line), "payload"):
            case {"type": "function_call", "arguments": str(arguments)}:
                folder = text_at(parsed(arguments.encode(errors="replace")), "workdir")
                event = event._replace(cwd=event.cwd / folder)
            case {"item": {"type": "CommandExecution", "exit_code": int(status)}}:
                event = event._replace(succeeded=status == 0)
    # If there is no transcript, as under `codex exec --ephemeral`, `succeeded` is still None here,
    # and the command is not treated as failed.
    if event.kind == "after_tool" and event.succeeded is False:
        return payloads.failed(event, text_at(payload, "tool_response"))
    return event


def may_hold_words(line: bytes) -> bool:
    return b'"UserMessage"' in line or b'"user_message"' in line


def said(record: Record) -> Said:
    """Return the speaker and text of a transcript record, or None if it is not a message.

    The user's words come only from `event_msg` records. Records with the role "user" are skipped,
    since they also hold AGENTS.md and text added by hooks.
    """
    match record.get("type"), record.get("payload"):
        case ("event_msg", {"item": {"type": "UserMessage", "content": content}}) | (
            "event_msg",
            {"type": "user_message", "message": content},
        ):
            return "user", _own_words(joined_text(content))
        case "event_msg", {"type": "agent_message", "message": str(message)}:
            return "agent", message
        case ("event_msg", {"item": {"type": "AgentMessage", "content": list(blocks)}}) | (
            "response_item",
            {"role": "assistant", "content": list(blocks)},
        ):
            return "agent", "\n\n".join(text_at(block, "text") for block in blocks)
    return None


def _own_words(message: str) -> str:
    wrapper = re.match(_REQUEST, message)
    return message[wrapper.end() :] if wrapper else message


def conversations(project: Project) -> Iterator[Path]:
    """Yield the paths of a project's Codex transcripts, newest first.

    Transcripts of subagents are skipped. Old transcripts, which Codex compresses to `.zst`, are
    included.
    """
    patterns = (
        f"{folder}/**/rollout-*.jsonl{end}"
        for folder in ("sessions", "archived_sessions")
        for end in ("", ".zst")
    )
    for path in reversed(files(_home(), *patterns)):
        head = first_record(path, "session_meta")
        if project.has(nested(head, "payload", "cwd")) and not is_subagents(head):
            yield path


def rule_files(folder: Folder) -> list[Loaded]:
    """Return the rule file in `folder` that Codex loads by itself, or an empty list.

    Codex loads one file from each folder, from the git root down to the folder where Codex was
    started. One size limit covers all these files together. So the limit for this file is what
    remains after the files of the parent folders.
    """
    configs = _configs(*folder.down_to_start)
    others = setting(configs, "project_doc_fallback_filenames")
    names = ["AGENTS.override.md", "AGENTS.md", *settings_files.texts_of(others)]
    room = setting(configs, "project_doc_max_bytes")
    room = room if isinstance(room, int) else _RULE_BYTES
    for each in folder.down_to_start:
        for name in first_present(each, names):
            if each == folder.path:
                return [Loaded(name, most_bytes=room)] if room > 0 else []
            room -= (each / name).stat().st_size
    return []


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    folder = scope.path(".codex", _home())
    yield settings_files.skill(scope)
    for path in dict.fromkeys((folder / "hooks.json", _hooks_file(scope))):
        yield InstallPart(path, HOOKS, _HOOK_TABLE)
    yield settings_files.server(folder / "config.toml", "mcp_servers")


def _hooks_file(scope: InstallScope) -> Path:
    """Return the path of the hooks.json that Codex reads for an installation.

    In a git worktree that has a .codex folder, Codex reads the main checkout's file.
    """
    main = scope._replace(base=location.main_checkout(scope.base))
    return main.path(".codex", _home()) / "hooks.json"


def _is_approved(scope: InstallScope) -> bool:
    """Whether the user has approved all of budmem's hooks in Codex, and disabled none.

    Codex stores a hash of each approved hook in its config, under a key made of the file's path,
    the event, the index of the hook's group, and the hook's index in that group.
    """
    path = _hooks_file(scope)
    states, table = setting(_configs(), "hooks", "state"), setting([path], "hooks")
    for event in _HOOK_TABLE["hooks"]:
        name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for first, item in enumerate(present(table, event, list)):
            for second, hook in enumerate(present(item, "hooks", list)):
                state = present(states, f"{path}:{name}:{first}:{second}", dict)
                if settings_files.runs_hook(text_at(hook, "command")) and not (
                    state.get("enabled", True)
                    and state.get("trusted_hash") == _hash(name, item, hook)
                ):
                    return False
    return True


def _hash(event: str, group: dict[str, Any], hook: dict[str, Any]) -> str:
    """Return the hash that Codex stores for a hook when the user approves it.

    `group` is the object in hooks.json whose "hooks" list holds `hook`. Codex hashes that object
    with `hook` as the list's only item. Of the hook's two commands, for Windows and for other
    systems, only the one for this system is included.
    """
    import hashlib

    own = {"async": False, **hook}
    on_windows = own.pop("commandWindows", hook["command"])
    if os.name == "nt":
        own["command"] = on_windows
    whole = {**group, "event_name": event, "hooks": [own]}
    text = json.dumps(whole, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _configs(*folders: Path) -> list[Path]:
    return [_home() / "config.toml", *(folder / ".codex/config.toml" for folder in folders)]


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


SETUP = AgentSetup(
    signs=(".codex",),
    home=_home,
    parts=_parts,
    approval="Codex skips new or changed hooks in silence. Start it, trust the folder,"
    " and approve them under /hooks.",
    is_approved=_is_approved,
    settings=_configs,
    off_switches={"features.hooks": False},
)
