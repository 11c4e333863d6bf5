"""Claude Code: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from budmem.agents import settings_files
from budmem.agents.events import Event, Kind, Reply, text_at
from budmem.agents.settings_files import Edit, Scope, Settings, drop_if_empty, part, present
from budmem.errors import StoreError
from budmem.rules.guard import Change, Write
from budmem.store import location
from budmem.text.lines import with_lines

TITLE = "Claude Code"
# At 10,000 UTF-16 units the client passes on only a preview. No text has more units than it has UTF-8 bytes.
MAX_REPLY_BYTES = 9_900

_KINDS: dict[str, Kind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "failure",
    "PreCompact": "compaction",
    "Stop": "stop",
    "SessionEnd": "end",
}
_SHELLS = ("Bash", "PowerShell")
_WRITERS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_EXIT_CODE = re.compile(r"\AExit code \d+\s*")
_NOT_TYPED = ("isMeta", "isCompactSummary", "isSidechain")

# Quiet for a teammate who lacks budmem. Never status 2, which would block the user's prompt.
COMMAND = "command -v budmem >/dev/null && budmem hook || true"
ALLOWED = (
    "Skill(budmem)",
    *(
        f"Bash(budmem {verb} *)"
        for verb in ("status", "add", "search", "list", "show", "context", "promote", "flush", "enrich", "guards")
    ),
)
MCP_SERVER = {"command": "budmem", "args": ["mcp"]}
# Seconds. A first run builds the index, and a transcript may be hundreds of megabytes.
_TIMEOUTS = {
    "SessionStart": 60,
    "UserPromptSubmit": 30,
    "PreToolUse": 30,
    "PostToolUse": 30,
    "PostToolUseFailure": 30,
    "PreCompact": 60,
    "Stop": 60,
    "SessionEnd": 30,
}
# The first release did not register these. Any other that is missing was taken out on purpose.
_LATER_EVENTS = ("PreToolUse", "PostToolUseFailure")
_MATCHERS = {
    "PreToolUse": {"matcher": "|".join(_SHELLS + _WRITERS)},
    "PostToolUse": {"matcher": "Read|Edit|Write"},
    "PostToolUseFailure": {"matcher": "|".join(_SHELLS)},
}
_RUNS_HOOK = re.compile(r"\bbudmem(?:\.exe)?[\"']? (?:--store[ =]\S+ )?hook\b")
_HOOKS = "hooks and permissions"
_EXCLUSION = "# budmem install\n/.claude/settings.local.json\n"


def project_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("CLAUDE_PROJECT_DIR")) else None


def read_event(payload: Any) -> Event | None:
    if (name := text_at(payload, "hook_event_name")) not in _KINDS:
        return None
    cwd = Path(given if os.path.isdir(given := text_at(payload, "cwd")) else ".").absolute()
    transcript = text_at(payload, "transcript_path")
    is_file_tool = text_at(payload, "tool_name") in ("Read", "Edit", "MultiEdit", "Write")
    file = text_at(payload.get("tool_input"), "file_path") if is_file_tool else ""
    is_shell = text_at(payload, "tool_name") in _SHELLS
    return Event(
        client=sys.modules[__name__],
        kind=_KINDS[name],
        name=name,
        agent="\0".join((text_at(payload, "session_id"), text_at(payload, "agent_id"))),
        cwd=cwd,
        caller="plugin" if os.environ.get("CLAUDE_PLUGIN_ROOT") else "settings",
        transcript=cwd / os.path.expanduser(transcript) if transcript else None,
        source=text_at(payload, "source"),
        prompt=text_at(payload, "prompt"),
        file=cwd / file if file else None,
        command=text_at(payload.get("tool_input"), "command") if is_shell else "",
        writes=_writes(text_at(payload, "tool_name"), payload.get("tool_input"), cwd) if name == "PreToolUse" else (),
        error=_EXIT_CODE.sub("", text_at(payload, "error")) if is_shell and not payload.get("is_interrupt") else "",
    )


def _writes(tool: str, given: Any, cwd: Path) -> tuple[Write, ...]:
    path = text_at(given, "notebook_path" if tool == "NotebookEdit" else "file_path")
    if tool not in _WRITERS or not path:
        return ()
    file = cwd / os.path.expanduser(path)
    if tool == "Write":
        return (Write(file, (Change(None, text_at(given, "content")),)),)
    if tool == "NotebookEdit":
        old = _cell(file, text_at(given, "cell_id")) if given.get("edit_mode") != "insert" else ""
        return (Write(file, (Change(old, text_at(given, "new_source")),)),)
    changes = (
        Change(text_at(edit, "old_string"), text_at(edit, "new_string"), present(edit, "replace_all", bool))
        for edit in present(given, "edits", list) or [given]
    )
    return (Write(file, tuple(changes)),)


def _cell(notebook: Path, cell_id: str) -> str:
    """The source of a cell. The client calls one that has no id by its number."""
    with suppress(StoreError, OSError, ValueError, TypeError):
        for number, cell in enumerate(present(json.loads(settings_files.read(notebook) or ""), "cells", list)):
            if cell_id in (text_at(cell, "id"), f"cell-{number}"):
                return "".join(present(cell, "source", list)) or text_at(cell, "source")
    return ""


def answer(event: Event, reply: Reply) -> dict[str, object]:
    output: dict[str, object] = {}
    if reply.denial:  # never "allow", which would skip the user's own approval
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reply.denial}
        output["hookSpecificOutput"] = {"hookEventName": event.name, **decision}
    if reply.for_agent:
        output["hookSpecificOutput"] = {"hookEventName": event.name, "additionalContext": reply.for_agent}
    if reply.for_user:
        output["systemMessage"] = reply.for_user.encode()[:MAX_REPLY_BYTES].decode(errors="ignore")
    return output


def may_hold_words(line: bytes) -> bool:
    """Quotes within JSON strings are escaped, so these bytes are the record's own structure, not its text."""
    if b'"tool_use_id"' in line and b'"tool_result"' in line:
        return b'"userFeedback"' in line
    return b'"user"' in line or b'"queued_command"' in line


def typed(record: dict[str, Any]) -> str:
    if any(record.get(flag) for flag in _NOT_TYPED):
        return ""
    match record:
        case {"type": "user", "userFeedback": str(feedback)}:
            return feedback
        case {"type": "user", "message": {"content": content}} if _is_human(record):
            return _text(content)
        case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} as queued}:
            is_prompt = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
            return _text(prompt) if is_prompt and ("origin" not in queued or _is_human(queued)) else ""
    return ""


def _is_human(record: dict[str, Any]) -> bool:
    match record:
        case {"origin": {"kind": kind}}:
            return bool(kind == "human")
    return record.get("origin") is None and record.get("turnOrigin") == "sdk"


def _text(content: object) -> str:
    if isinstance(content, list):
        blocks = (block.get("text") for block in content if isinstance(block, dict) and block.get("type") == "text")
        return "\n\n".join(text for text in blocks if isinstance(text, str))
    return content if isinstance(content, str) else ""


def skills_folder(scope: Scope) -> Path:
    return _folder(scope) / "skills"


def plan_install(scope: Scope, *, mcp: bool) -> list[Edit]:
    planned = [settings_files.of_settings(path, _HOOKS, add_hooks, add_permissions) for path in _settings(scope)]
    if mcp:
        planned.append(settings_files.of_settings(_servers(scope), "the MCP server", add_server))
    return [*planned, *_exclusion(scope, wanted=True)]


def plan_uninstall(scope: Scope) -> list[Edit]:
    planned = [settings_files.of_settings(path, _HOOKS, remove_hooks, remove_permissions) for path in _settings(scope)]
    if planned[-1].new is None:
        planned += _exclusion(scope, wanted=False)
    servers = None
    with suppress(StoreError):  # only some installs write to it, so a file that is not ours must not stop this
        servers = _servers(scope) if "budmem" in (settings_files.read(_servers(scope)) or "") else None
    return planned + ([settings_files.of_settings(servers, "the MCP server", remove_server)] if servers else [])


def inspect(base: Path) -> dict[str, bool]:
    """Each may come from the project, the user or the plugin."""
    user, own = _folder(Scope(None)), base / ".claude"
    found = [settings for _, settings in _in_force(base)]
    plugin = any({name: on for each in found for name, on in plugin_switches(each).items()}.values())
    skill = any((folder / "skills/budmem/SKILL.md").is_file() for folder in (own, user))
    return {"skill": skill or plugin, "hooks": plugin or any(map(_hooked, found))}


def missing_hooks(base: Path) -> tuple[list[str], bool]:
    found = [(is_users, hooked) for is_users, settings in _in_force(base) if (hooked := _hooked(settings))]
    missing = [event for event in _LATER_EVENTS if found and not any(event in hooked for _, hooked in found)]
    return missing, all(is_users for is_users, _ in found)


def _in_force(base: Path) -> Iterator[tuple[bool, Settings]]:
    """The settings that can be read, each with whether they are the user's own."""
    users, local = _folder(Scope(None)) / "settings.json", _main_checkout(base) / ".claude/settings.local.json"
    for path in (users, base / ".claude/settings.json", local):
        with suppress(StoreError, OSError):
            yield path == users, settings_files.parse_settings(settings_files.read(path), path)


def _folder(scope: Scope) -> Path:
    return (
        scope.base / ".claude" if scope.base else Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    )


def _settings(scope: Scope) -> list[Path]:
    """Only the local file counts for a client that starts in a subfolder, and only the other is committed."""
    shared = scope.path(_folder(scope).absolute(), "settings.json")
    return (
        [shared, Scope(_main_checkout(scope.base)).path(".claude", "settings.local.json")] if scope.base else [shared]
    )


def _servers(scope: Scope) -> Path:
    if scope.base:
        return scope.path(".mcp.json")
    return scope.path(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json").absolute())


def _main_checkout(base: Path) -> Path:
    """The client reads the local settings of the main checkout in all of its worktrees."""
    shared = location.common_dir(base) if (base / ".git").is_file() else None
    return shared.parent if shared and shared.name == ".git" else base


def _exclusion(scope: Scope, *, wanted: bool) -> Iterator[Edit]:
    if scope.base and (scope.base / ".git").exists():
        path = (location.common_dir(scope.base) / "info" / "exclude").resolve()
        text = (old := settings_files.read(path)) or ""
        if not wanted and _EXCLUSION in text:
            yield Edit(path, old, text.replace(_EXCLUSION, ""), "the rule that ignores the local settings")
        elif wanted and _EXCLUSION not in text:
            yield Edit(
                path, old, with_lines(text, _EXCLUSION.splitlines(), "\n"), "a rule that ignores the local settings"
            )


def add_hooks(settings: Settings) -> None:
    """An event that runs `budmem hook` already, in whatever way its owner chose, is left as it is."""
    for event, timeout in _TIMEOUTS.items():
        groups = part(part(settings, "hooks", dict), event, list)
        if not _runs_hook(groups):
            hook = {"type": "command", "command": COMMAND, "timeout": timeout}
            groups.append({**_MATCHERS.get(event, {}), "hooks": [hook]})


def _hooked(settings: Settings) -> list[str]:
    return [event for event in _TIMEOUTS if _runs_hook(present(present(settings, "hooks", dict), event, list))]


def remove_hooks(settings: Settings) -> None:
    hooks = present(settings, "hooks", dict)
    for event in _TIMEOUTS:
        groups = present(hooks, event, list)
        for group in list(groups):
            listed = present(group, "hooks", list)
            if ours := [hook for hook in listed if present(hook, "command", str) == COMMAND]:
                listed[:] = [hook for hook in listed if hook not in ours]
                if not listed:
                    groups.remove(group)
                    drop_if_empty(settings, "hooks", event)


def add_permissions(settings: Settings) -> None:
    allowed = part(part(settings, "permissions", dict), "allow", list)
    allowed += [rule for rule in ALLOWED if rule not in allowed]


def remove_permissions(settings: Settings) -> None:
    allowed = present(present(settings, "permissions", dict), "allow", list)
    # Ours were appended, the skill's first, so a rule before that was the user's own; unless the list was sorted since.
    start = allowed.index(ALLOWED[0]) if ALLOWED[0] in allowed else 0
    start = start if any(rule in ALLOWED for rule in allowed[start + 1 :]) else 0
    if any(rule in ALLOWED for rule in allowed):
        allowed[start:] = [rule for rule in allowed[start:] if rule not in ALLOWED]
        drop_if_empty(settings, "permissions", "allow")


def add_server(settings: Settings) -> None:
    part(settings, "mcpServers", dict).setdefault("budmem", MCP_SERVER)


def remove_server(settings: Settings) -> None:
    if present(settings, "mcpServers", dict).get("budmem") == MCP_SERVER:
        del settings["mcpServers"]["budmem"]
        if not settings["mcpServers"]:
            del settings["mcpServers"]


def plugin_switches(settings: Settings) -> dict[str, bool]:
    """Whether the plugin is on, by each marketplace that these settings name for it."""
    return {
        name: bool(on) for name, on in present(settings, "enabledPlugins", dict).items() if name.startswith("budmem@")
    }


def _runs_hook(groups: list[Any]) -> bool:
    commands = (present(hook, "command", str) for group in groups for hook in present(group, "hooks", list))
    return any(map(_RUNS_HOOK.search, commands))
