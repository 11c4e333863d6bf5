"""Gemini CLI: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budmem.agents import hook_tables, payloads, settings_files
from budmem.agents.events import Event, Kind, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import JsonFile, Part, Scope, Settings, peek, present

TITLE = "Gemini CLI"
MAX_REPLY_BYTES = 60_000  # it has no limit, and this much was seen to arrive
SIGNS = [".gemini", "GEMINI.md"]
# Without a terminal it puts a start's context before the prompt, and drops that whole message when the session resumes.
DEFERRED: tuple[Kind, ...] = ("start", "compaction")

_KINDS: dict[str, Kind] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "PreCompress": "compaction",
    "AfterAgent": "stop",
    "SessionEnd": "end",
}
_TOOLS = payloads.Tools(
    ("run_shell_command",), ("read_file",), ("write_file", "replace"), folder=("dir_path",), everywhere="allow_multiple"
)
_FAILED = r"(?m)^Exit Code: (?!0\b)"
_INJECTED = r"(?s)<(hook_context|session_context|state_snapshot)>.*?(?:</\1>|\Z)|--- Content from referenced files.*"


def _group(seconds: int, matcher: str = "") -> Settings:
    return hook_tables.group("gemini", 1000 * seconds, matcher, name="budmem")


# A tool's matcher is searched for in its name. PreCompress also comes before every request, as "auto".
_HOOKS = {
    "SessionStart": _group(60),
    "BeforeAgent": _group(30),
    "BeforeTool": _group(30, f"^({_TOOLS.guarded})$"),
    "AfterTool": _group(30, f"^({_TOOLS.every})$"),
    "PreCompress": _group(60, "manual"),
    "AfterAgent": _group(60),
    "SessionEnd": _group(30),
}


def is_calling(payload: object) -> bool:
    return os.environ.get("GEMINI_SESSION_ID") == text_at(payload, "session_id") or (
        text_at(payload, "hook_event_name") in _KINDS.keys() - payloads.KINDS.keys()
    )


def read_event(payload: Any) -> Event | None:
    event = payloads.read_event(sys.modules[__name__], payload, _KINDS, _TOOLS)
    if not event or (event.kind == "compaction" and text_at(payload, "trigger") != "manual"):
        return None
    result = payload.get("tool_response")
    if event.command and re.search(_FAILED, text_at(result, "llmContent")):
        return payloads.failed(event, text_at(result, "returnDisplay", "llmContent"))
    return event._replace(prompt=_own(event.prompt))


def answer(event: Event, reply: Reply) -> dict[str, object]:
    return {"decision": "deny", "reason": reply.denial} if reply.denial else payloads.nested_answer(event, reply)


def may_hold_words(line: bytes) -> bool:
    return b'"user"' in line and b'"functionResponse"' not in line


def typed(record: dict[str, Any]) -> str:
    return _own(joined_text(record.get("content"))) if record.get("type") == "user" else ""


def _own(message: str) -> str:
    return re.sub(_INJECTED, "", message).strip("\n")


def rule_files(base: Path) -> list[str]:
    for folder in (base / ".gemini", _home()):
        context = present(peek(folder / "settings.json"), "context", dict)
        if names := present(context, "fileName", list) or text_at(context, "fileName").splitlines():
            return [name for name in names if isinstance(name, str)]
    return ["GEMINI.md"]


def parts(scope: Scope) -> Iterator[Part]:
    file = JsonFile(scope.place(".gemini", _home()).within("settings.json"), comments=True)
    yield hook_tables.in_file(file, _HOOKS)
    yield settings_files.server_in_json(file, "mcpServers")


def left_to_do(scope: Scope, base: Path) -> str:
    """The rule for the nearest folder decides."""
    rules = peek(Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _home() / "trustedFolders.json"))
    levels = {Path(path).parent if level == "TRUST_PARENT" else Path(path): level for path, level in rules.items()}
    nearest = next((levels[folder] for folder in (base, *base.parents) if folder in levels), "DO_NOT_TRUST")
    if nearest != "DO_NOT_TRUST" or not scope.base:
        return ""
    return (
        "Gemini CLI runs the hooks once you trust this folder, and only when it starts here, not in a subfolder."
        " Start it here, and trust the folder when it asks."
    )


def _home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")
