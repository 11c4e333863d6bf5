"""Codex: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from budmem.agents import hook_tables, payloads, settings_files
from budmem.agents.events import Event
from budmem.agents.hook_tables import group
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import JsonFile, Part, Scope, peek, present

TITLE = "Codex"
MAX_REPLY_BYTES = 9_500  # it cuts the middle out of what it takes for more than 2,500 tokens
SIGNS = [".codex"]
DEFERRED = ()

_TOOLS = payloads.Tools(("Bash",), (), ("apply_patch",), patch=("command",))
# Time-outs are in seconds, and SessionEnd may have no more than 3. A change here needs every user's approval again.
_HOOKS = {
    "SessionStart": group("codex", 60),
    "UserPromptSubmit": group("codex", 30),
    "PreToolUse": group("codex", 30, _TOOLS.guarded),
    "PostToolUse": group("codex", 30, _TOOLS.every),
    "PreCompact": group("codex", 60),
    "Stop": group("codex", 60),
    "SessionEnd": group("codex", 3),
}
_TAIL_BYTES = 4 * 1024 * 1024  # the record of a command holds its output several times

answer = payloads.nested_answer


def is_calling(payload: object) -> bool:
    return False


def read_event(payload: Any) -> Event | None:
    """A command's folder, its exit status and the files that it read are not in the payload, but in the transcript."""
    event = payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)
    if not (event and event.command):
        return event
    call = text_at(payload, "tool_use_id")
    for record in _records_of(call, event.transcript):
        match record:
            case {"payload": {"type": "function_call", "arguments": str(arguments)}}:
                with suppress(ValueError):
                    event = event._replace(cwd=event.cwd / text_at(json.loads(arguments), "workdir"))
            case {"payload": {"item": {"type": "CommandExecution", "exit_code": 0} as item}}:
                read = (step for step in present(item, "parsed_cmd", list) if text_at(step, "type") == "read")
                return event._replace(files=tuple(event.cwd / text_at(step, "path") for step in read))
    return payloads.failed(event, text_at(payload, "tool_response")) if event.kind == "after_tool" else event


def _records_of(call: str, transcript: Path | None) -> Iterator[object]:
    if call and transcript and transcript.is_file():
        with suppress(OSError), transcript.open("rb") as file:
            file.seek(max(0, transcript.stat().st_size - _TAIL_BYTES))
            for line in file:
                if f'"{call}"'.encode() in line:
                    with suppress(ValueError, RecursionError):
                        yield json.loads(line)


def may_hold_words(line: bytes) -> bool:
    return b'"UserMessage"' in line or b'"user_message"' in line


def typed(record: dict[str, Any]) -> str:
    """Not every record whose role is the user's: those also hold AGENTS.md and what hooks said."""
    match record:
        case {"type": "event_msg", "payload": {"item": {"type": "UserMessage", "content": content}}}:
            return joined_text(content)
        case {"type": "event_msg", "payload": {"type": "user_message", "message": str(message)}}:
            return message
    return ""


def rule_files(base: Path) -> list[str]:
    """Past a size limit it drops the end of the file, which is where the published rules are."""
    name = "AGENTS.override.md" if (base / "AGENTS.override.md").exists() else "AGENTS.md"
    return [name] if (base / name).is_file() and (base / name).stat().st_size <= 32 * 1024 else []


def parts(scope: Scope) -> Iterator[Part]:
    folder = scope.place(".codex", _home())
    yield hook_tables.in_file(JsonFile(folder.within("hooks.json")), _HOOKS)
    yield settings_files.server_in_toml(folder.within("config.toml"), "mcp_servers")


def left_to_do(scope: Scope, base: Path) -> str:
    """Codex keeps a hash of each hook that was approved, under the hook's place in its file."""
    path, config = scope.place(".codex", _home()).path / "hooks.json", peek(_home() / "config.toml")
    approved, table = present(present(config, "hooks", dict), "state", dict), present(peek(path), "hooks", dict)
    keys = (
        f"{path}:{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{first}:{second}"
        for event in table
        for first, item in enumerate(present(table, event, list))
        for second, hook in enumerate(present(item, "hooks", list))
        if hook_tables.runs_hook(hook)
    )
    if all(text_at(approved.get(key), "trusted_hash") for key in keys):
        return ""
    trust = "trust this folder, and " * bool(scope.base)
    return f"Codex skips the hooks in silence until you approve them. Start it, {trust}approve them under /hooks."


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
