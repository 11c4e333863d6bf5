"""GitHub Copilot, in its CLI and in VS Code: payloads and answers, transcripts, and budmem's part of the settings."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budmem.agents import hook_tables, payloads, settings_files
from budmem.agents.events import Event, Kind, Reply
from budmem.agents.payloads import text_at
from budmem.agents.settings_files import JsonFile, Part, Scope, Settings, peek, present

TITLE = "Copilot"
MAX_REPLY_BYTES = 9_500  # after a tool it cuts context at about 10,000
SIGNS = [".github/copilot-instructions.md", ".github/instructions", ".github/hooks"]
DEFERRED: tuple[Kind, ...] = ("compaction",)

_CLI = payloads.Tools(("Bash",), ("Read",), ("Write", "Edit"))
_VS_CODE = payloads.Tools(
    ("run_in_terminal",),
    ("read_file",),
    (
        "create_file",
        "replace_string_in_file",
        "multi_replace_string_in_file",
        "insert_edit_into_file",
        "edit_notebook_file",
        "apply_patch",
    ),
)
_TOOLS = payloads.Tools(
    _CLI.shells + _VS_CODE.shells,
    _CLI.readers + _VS_CODE.readers,
    _CLI.writers + _VS_CODE.writers,
    path=("path", "filePath"),
    content=("file_text", "content"),
    old=("old_str", "oldString"),
    new=("new_str", "newString", "code", "newCode"),
    edits="replacements",
    patch=("input", "patch"),
)
_FAILED = r"<[^<>\n]*exit code (?!0\b)-?\d+>\s*\Z"


def _hook(seconds: int, matcher: str = "") -> Settings:
    """A status other than 0 denies the tool, in PowerShell too."""
    windows = "if (Get-Command budmem -ErrorAction Ignore) { budmem hook --client copilot }; exit 0"
    hook = {"type": "command", "command": hook_tables.command("copilot"), "powershell": windows, "timeoutSec": seconds}
    return hook | ({"matcher": matcher} if matcher else {})


# With these names the CLI sends the fields that VS Code does. VS Code ignores matchers.
_HOOKS = {
    "SessionStart": _hook(60),
    "UserPromptSubmit": _hook(30),
    "PreToolUse": _hook(30, _CLI.guarded),
    "PostToolUse": _hook(30, _CLI.every),
    "PreCompact": _hook(60),
    "Stop": _hook(60),
    "SessionEnd": _hook(30),
}


def is_calling(payload: object) -> bool:
    return bool(os.environ.get("COPILOT_CLI")) or text_at(payload, "tool_name") in _VS_CODE.every.split("|")


def read_event(payload: Any) -> Event | None:
    if not (event := payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)):
        return None
    event = payloads.never_repeated(event)
    if not event.transcript and (session := Path(text_at(payload, "session_id")).name):
        event = event._replace(transcript=_home() / "session-state" / session / "events.jsonl")
    output = text_at(payload.get("tool_result"), "text_result_for_llm")
    if event.command and (status := re.search(_FAILED, output)):
        return payloads.failed(event, output[: status.start()])
    return event


def answer(event: Event, reply: Reply) -> dict[str, object]:
    """The CLI reads the flat keys, and VS Code the nested ones."""
    return payloads.answer_keys(reply) | payloads.nested_answer(event, reply)


def may_hold_words(line: bytes) -> bool:
    return b'"user.message"' in line


def typed(record: dict[str, Any]) -> str:
    return text_at(record.get("data"), "content") if record.get("type") == "user.message" else ""


def rule_files(base: Path) -> list[str]:
    return ["AGENTS.md", ".github/copilot-instructions.md", ".github/instructions/budmem.instructions.md"]


def parts(scope: Scope) -> Iterator[Part]:
    hooks = scope.place(".github", _home()).within("hooks/budmem.json")
    yield hook_tables.in_file(JsonFile(hooks, head={"version": 1}), _HOOKS)
    yield settings_files.server_in_json(JsonFile(scope.place(".mcp.json", _home() / "mcp-config.json")), "mcpServers")
    if scope.base:
        yield settings_files.server_in_json(
            JsonFile(scope.place(".vscode/mcp.json", _home()), comments=True), "servers"
        )


def left_to_do(scope: Scope, base: Path) -> str:
    trusted = present(peek(_home() / "config.json"), "trustedFolders", list)
    if not scope.base or any(isinstance(folder, str) and base.is_relative_to(folder) for folder in trusted):
        return ""
    return "Copilot runs the hooks once you trust this folder. Its CLI and VS Code ask when they start here."


def _home() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot")
