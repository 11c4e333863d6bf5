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
from budmem.agents.conversations import Project, files, first_record
from budmem.agents.events import Event, Folder, Loaded, first_present
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import JsonFile, Part, Place, Scope, Settings, peek, present
from budmem.store import location

TITLE = "Codex"
MAX_REPLY_BYTES = 9_500  # Codex cuts the middle out of a text that it counts as over 2,500 tokens
SIGNS = [".codex"]
APPROVAL = (
    "Codex skips new or changed hooks in silence. Start it, trust the folder,"
    " and approve them under /hooks."
)
DEFERRED = ()

_TOOLS = payloads.Tools(("Bash",), (), ("apply_patch",), patch=("command",))
# An editor sends its open files and its selection before this heading.
_REQUEST = r"(?ms).*^## My request(?: for Codex)?:\s*"


def _group(seconds: int, matcher: str = "") -> Settings:
    return hook_tables.group(
        hook_tables.command("codex"), seconds, matcher, commandWindows=hook_tables.call("codex")
    )


# Time-outs are in seconds, and SessionEnd may have no more than 3. A change here needs every user's
# approval again.
_HOOKS = {
    "SessionStart": _group(60),
    "UserPromptSubmit": _group(30),
    "PreToolUse": _group(30, _TOOLS.guarded),
    "PostToolUse": _group(30, _TOOLS.every),
    "PreCompact": _group(60),
    "Stop": _group(60),
    "SessionEnd": _group(3),
    "SubagentStart": _group(60),
    "SubagentStop": _group(60),
}
_RULE_BYTES = 32 * 1024  # unless `project_doc_max_bytes` is set
_TAIL_BYTES = 4 * 1024 * 1024  # the record of a command holds its output several times

answer = payloads.nested_answer
relayed = payloads.nothing_relayed
skills_folder = settings_files.shared_skills


def read_event(payload: Any) -> Event | None:
    """A command's folder and its exit status are not in the payload, but in the transcript."""
    event = payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)
    if not (event and event.command):
        return event and event._replace(prompt=_own_words(event.prompt))
    for record in _records_of(text_at(payload, "tool_use_id"), event.transcript):
        match record:
            case {"payload": {"type": "function_call", "arguments": str(arguments)}}:
                with suppress(ValueError):
                    folder = text_at(json.loads(arguments), "workdir")
                    event = event._replace(cwd=event.cwd / folder)
            case {"payload": {"item": {"type": "CommandExecution", "exit_code": int(status)}}}:
                event = event._replace(succeeded=status == 0)
    # If the transcript has no record of the command, the output may still be an error.
    if event.kind == "after_tool" and not event.succeeded:
        return event._replace(kind="failure", error=text_at(payload, "tool_response"))
    return event


def _records_of(call: str, transcript: Path | None) -> Iterator[object]:
    lines = list(payloads.lines_with(transcript, call and f'"{call}"', _TAIL_BYTES))
    for _, line in reversed(lines):
        with suppress(ValueError, RecursionError):
            yield json.loads(line)


def may_hold_words(line: bytes) -> bool:
    return b'"UserMessage"' in line or b'"user_message"' in line


def typed(record: dict[str, Any]) -> str:
    """Records with the user's role are skipped, since they also hold AGENTS.md and hooks' texts."""
    match record:
        case {
            "type": "event_msg",
            "payload": {"item": {"type": "UserMessage", "content": content}},
        }:
            return _own_words(joined_text(content))
        case {"type": "event_msg", "payload": {"type": "user_message", "message": str(message)}}:
            return _own_words(message)
    return ""


def answered(record: dict[str, Any]) -> str:
    match record:
        case {
            "type": "event_msg",
            "payload": {"item": {"type": "AgentMessage", "content": list(blocks)}},
        }:
            return "\n\n".join(text_at(block, "text") for block in blocks)
        case {"type": "event_msg", "payload": {"type": "agent_message", "message": str(message)}}:
            return message
        case {"type": "response_item", "payload": {"role": "assistant", "content": list(blocks)}}:
            return "\n\n".join(text_at(block, "text") for block in blocks)
    return ""


def _own_words(message: str) -> str:
    wrapper = re.match(_REQUEST, message)
    return message[wrapper.end() :] if wrapper else message


def conversations(project: Project) -> Iterator[Path]:
    """The newest come first. Codex compresses old ones."""
    patterns = (
        f"{folder}/**/rollout-*.jsonl{end}"
        for folder in ("sessions", "archived_sessions")
        for end in ("", ".zst")
    )
    for path in reversed(files(_home(), *patterns)):
        head = first_record(path, "session_meta")
        if project.has(present(head, "payload", dict).get("cwd")) and not is_subagents(head):
            yield path


def is_subagents(head: dict[str, Any]) -> bool:
    return "subagent" in present(present(head, "payload", dict), "source", dict)


def rule_files(folder: Folder) -> list[Loaded]:
    """Codex loads one file from each folder down to the start, within a total size limit."""
    settings = peek(_home() / "config.toml")
    for each in folder.down_to_start:
        settings |= peek(each / ".codex/config.toml")
    others = present(settings, "project_doc_fallback_filenames", list)
    names = ["AGENTS.override.md", "AGENTS.md", *(name for name in others if isinstance(name, str))]
    room = settings.get("project_doc_max_bytes")
    room = room if isinstance(room, int) else _RULE_BYTES
    for each in folder.down_to_start:
        for name in first_present(each, names):
            if each == folder.path:
                return [Loaded(name, most_bytes=room)] if room > 0 else []
            room -= (each / name).stat().st_size
    return []


def parts(scope: Scope) -> Iterator[Part]:
    folder = scope.place(".codex", _home())
    for place in dict.fromkeys((folder.within("hooks.json"), _hooks_file(scope))):
        yield hook_tables.in_file(JsonFile(place), _HOOKS)
    yield settings_files.server_in_toml(folder.within("config.toml"), "mcp_servers")


def _hooks_file(scope: Scope) -> Place:
    """Codex reads the main checkout's hooks.json in each worktree that has a .codex folder."""
    main = Scope(scope.base and location.main_checkout(scope.base))
    return main.place(".codex", _home()).within("hooks.json")


def is_approved(scope: Scope, base: Path) -> bool:
    """Codex keeps a hash of each hook that was approved, under the hook's place in its file."""
    path = _hooks_file(scope).path
    states = present(present(peek(_home() / "config.toml"), "hooks", dict), "state", dict)
    table = present(peek(path), "hooks", dict)
    for event in table:
        name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for first, item in enumerate(present(table, event, list)):
            for second, hook in enumerate(present(item, "hooks", list)):
                state = present(states, f"{path}:{name}:{first}:{second}", dict)
                is_on = state.get("enabled", True)
                if hook_tables.runs_hook(hook) and not (
                    is_on and state.get("trusted_hash") == _hash(name, item, hook)
                ):
                    return False
    return True


def _hash(event: str, item: Settings, hook: Settings) -> str:
    import hashlib

    command = hook.get("commandWindows", hook["command"]) if os.name == "nt" else hook["command"]
    own = {
        "async": False,
        **{key: hook[key] for key in hook if key != "commandWindows"},
        "command": command,
    }
    text = json.dumps(
        {**item, "event_name": event, "hooks": [own]}, sort_keys=True, separators=(",", ":")
    )
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
