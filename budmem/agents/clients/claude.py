"""Claude Code: its hooks' payloads and answers, its transcripts, and budmem's settings."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from budmem.agents import hook_tables, payloads, settings_files
from budmem.agents.conversations import Project, files, opening
from budmem.agents.events import Event, Folder, Loaded, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import (
    JsonFile,
    Part,
    Place,
    Scope,
    Settings,
    drop_if_empty,
    part,
    present,
)
from budmem.bridges import file_edits
from budmem.errors import StoreError
from budmem.guards.guard import Change, Write
from budmem.store import location
from budmem.text.lines import with_lines

TITLE = "Claude Code"
# At 10,000 UTF-16 units the client passes on only a preview. No text has more units than it has
# UTF-8 bytes.
MAX_REPLY_BYTES = 9_900
SIGNS = [".claude", "CLAUDE.md"]
_NAME_WIDTH = 200  # of a project's folder, before a hash takes the place of the rest
APPROVAL = ""
DEFERRED = ()

_TOOLS = payloads.Tools(
    ("Bash", "PowerShell"), ("Read",), ("Edit", "MultiEdit", "Write", "NotebookEdit")
)
_OWN_RULES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_DEFAULT_CHOICE = "claude-md-or-agents-md"
_EXIT_CODE = r"\AExit code \d+\s*"
_NOT_TYPED = ("isMeta", "isCompactSummary", "isSidechain")

_ALLOWED_COMMANDS = "status add search list show context promote flush enrich guards audit"
ALLOWED = ("Skill(budmem)", *(f"Bash(budmem {verb} *)" for verb in _ALLOWED_COMMANDS.split()))


def _group(seconds: int, matcher: str = "") -> Settings:
    """Return a hook group, with a PowerShell command for Copilot, which runs these hooks too.

    On Windows, Copilot would deny every tool if the command failed.
    """
    return hook_tables.group(
        hook_tables.command(), seconds, matcher, powershell=hook_tables.powershell()
    )


# Time-outs are in seconds. A first run builds the index, and a transcript may be hundreds of
# megabytes.
HOOKS = {
    "SessionStart": _group(60),
    "UserPromptSubmit": _group(30),
    "PreToolUse": _group(30, _TOOLS.guarded),
    "PostToolUse": _group(30, "Read|Edit|Write|Bash|PowerShell"),
    "PostToolUseFailure": _group(30, "|".join(_TOOLS.shells)),
    "PreCompact": _group(60),
    "Stop": _group(60),
    "SessionEnd": _group(30),
    "SubagentStart": _group(60),
    "SubagentStop": _group(60),
}
_EXCLUSION = "# budmem install\n/.claude/settings.local.json\n"

relayed = payloads.nothing_relayed


def project_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("CLAUDE_PROJECT_DIR")) else None


def read_event(payload: Any) -> Event | None:
    if not (event := payloads.read_event(sys.modules[__name__], payload, payloads.KINDS, _TOOLS)):
        return None
    if event.kind == "before_tool" and text_at(payload, "tool_name") == "NotebookEdit":
        event = event._replace(writes=_notebook_writes(payload.get("tool_input"), event.cwd))
    if event.command and event.kind in ("after_tool", "failure"):
        event = event._replace(succeeded=_has_succeeded(event, payload))
    has_failed = text_at(payload, "tool_name") in _TOOLS.shells and not payload.get("is_interrupt")
    return payloads.echoing(event, "ScheduleWakeup", "CronCreate")._replace(
        project=project_folder(),
        # Its Bash tool is Git Bash on Windows, and its PowerShell tool runs on any system.
        shell="powershell" if text_at(payload, "tool_name") == "PowerShell" else "posix",
        caller="plugin" if os.environ.get("CLAUDE_PLUGIN_ROOT") else "settings",
        error=re.sub(_EXIT_CODE, "", text_at(payload, "error")) if has_failed else "",
    )


def answer(event: Event, reply: Reply) -> dict[str, object]:
    """Send a continuation as context, since the user would see `block` as a hook's error."""
    if reply.continuation:
        reply = Reply(for_agent=reply.continuation, for_user=reply.for_user)
    return payloads.nested_answer(event, reply)


def _has_succeeded(event: Event, payload: Any) -> bool | None:
    """A command that goes on in the background has its event when it starts."""
    if event.kind == "failure" or present(event.output, "interrupted", bool):
        return False
    in_background = present(payload.get("tool_input"), "run_in_background", bool)
    return None if in_background or text_at(event.output, "backgroundTaskId") else True


def _notebook_writes(given: Any, cwd: Path) -> tuple[Write, ...]:
    if not (path := text_at(given, "notebook_path")):
        return ()
    file = cwd / os.path.expanduser(path)
    old = _cell(file, text_at(given, "cell_id")) if given.get("edit_mode") != "insert" else ""
    return (Write(file, (Change(old, text_at(given, "new_source")),)),)


def _cell(notebook: Path, cell_id: str) -> str:
    """Return the source of a cell. The client calls a cell that has no id by its number."""
    with suppress(StoreError, OSError, ValueError, TypeError):
        cells = present(json.loads(file_edits.read(notebook) or ""), "cells", list)
        for number, cell in enumerate(cells):
            if cell_id in (text_at(cell, "id"), f"cell-{number}"):
                return "".join(present(cell, "source", list)) or text_at(cell, "source")
    return ""


def may_hold_words(line: bytes) -> bool:
    """Quotes within JSON strings are escaped, so these bytes match only a record's structure."""
    if b'"tool_use_id"' in line and b'"tool_result"' in line:
        return b'"userFeedback"' in line
    return b'"user"' in line or b'"queued_command"' in line


def typed(record: dict[str, Any]) -> str:
    if any(record.get(flag) for flag in _NOT_TYPED):
        return ""
    match record:
        case {"type": "user", "userFeedback": str(feedback)}:
            return feedback
        case {"type": "user", "message": {"content": content}}:
            text = joined_text(content)
            if "origin" in record or "turnOrigin" in record:
                return text if _is_human(record) else ""
            # Older versions do not say who wrote a message. The client's own start with a tag.
            return "" if text.lstrip().startswith(("<", "[Request interrupted")) else text
        case {
            "type": "attachment",
            "attachment": {"type": "queued_command", "prompt": prompt} as queued,
        }:
            is_prompt = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
            if is_prompt and ("origin" not in queued or _is_human(queued)):
                return joined_text(prompt)
    return ""


def answered(record: dict[str, Any]) -> str:
    is_answer = record.get("type") == "assistant" and not record.get("isSidechain")
    return joined_text(present(record, "message", dict).get("content")) if is_answer else ""


def _is_human(record: dict[str, Any]) -> bool:
    match record:
        case {"origin": {"kind": kind}}:
            return bool(kind == "human")
    return record.get("origin") is None and record.get("turnOrigin") == "sdk"


def conversations(project: Project) -> Iterator[Path]:
    """A folder is named after where the client was started, and several paths give one name."""
    names = tuple(_folder_name(folder) for folder in project.folders)
    for folder in _home().glob("projects/*"):
        if not folder.name.startswith(names):
            continue
        for path in files(folder, "*.jsonl"):
            cwd = next((record["cwd"] for record in opening(path) if "cwd" in record), "")
            if project.has(cwd) or (folder.name in names and _folder_name(cwd) != folder.name):
                yield path


def memory_folders(project: Project) -> list[Path]:
    names = [_folder_name(folder) for folder in project.folders]
    found = []
    for name in names:
        for folder in _home().glob(f"projects/{name}*/memory"):
            if folder.parent.name[:_NAME_WIDTH] in names and files(folder, "*.md"):
                found.append(folder)
    return found


def _folder_name(folder: object) -> str:
    return re.sub(r"[^a-zA-Z0-9]", "-", str(folder))[:_NAME_WIDTH]


def rule_files(folder: Folder) -> list[Loaded]:
    """Claude Code loads lower folders' files, and rules with `paths`, when the agent gets there.

    A file that `claudeMdExcludes` names counts as loaded, since the user does not want it.
    """
    patterns = [*_OWN_RULES, ".claude/rules/**/*.md"]
    choice = _choice_of_rules()
    if choice == "claude-md-and-agents-md" or (
        choice == _DEFAULT_CHOICE and not _has_own_rules(folder)
    ):
        patterns += ["AGENTS.md", ".claude/AGENTS.md"]
    return [Loaded(pattern, follows_imports=True) for pattern in patterns]


def _choice_of_rules() -> str:
    """The setting "Project instructions", which only the user's own settings can hold."""
    plugins = present(settings_files.peek(_home() / "settings.json"), "pluginConfigs", dict)
    for name in plugins:
        if name.endswith("agents-md@builtin"):
            options = present(plugins[name], "options", dict)
            return text_at(options, "instructionFiles") or _DEFAULT_CHOICE
    return _DEFAULT_CHOICE


def _has_own_rules(folder: Folder) -> bool:
    """Whether a CLAUDE.md is in the folder, or at or above the start.

    The user's personal one does not count.
    """
    files = (
        each / name
        for each in (folder.path, folder.start, *folder.start.parents)
        for name in _OWN_RULES
    )
    return any(file != _home() / "CLAUDE.md" and os.path.isfile(file) for file in files)


def skills_folder(scope: Scope) -> Place:
    return scope.place(".claude", _home()).within("skills")


def parts(scope: Scope) -> Iterator[Part]:
    """A project gets the hooks in both settings.json and settings.local.json.

    Only settings.json is committed, and only settings.local.json counts when the client starts in a
    subfolder. The client reads the main checkout's local file in all of its worktrees.
    """
    yield _settings(scope.place(".claude/settings.json", _home() / "settings.json"))
    if scope.base:
        main = location.main_checkout(scope.base)
        local = _settings(Place(main / ".claude/settings.local.json", main))
        yield local
        if (scope.base / ".git").exists():
            yield _exclusion(location.common_dir(scope.base) / "info" / "exclude", local)
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home())
    yield settings_files.server_in_json(
        JsonFile(scope.place(".mcp.json", home / ".claude.json")), "mcpServers"
    )


def is_approved(scope: Scope, base: Path) -> bool:
    return True


def _settings(place: Place) -> Part:
    return settings_files.in_json(JsonFile(place), "hooks and permissions", _add, _remove)


def _exclusion(path: Path, local: Part) -> Part:
    def put(text: str | None) -> str | None:
        if _EXCLUSION in (text or ""):
            return text
        return with_lines(text or "", _EXCLUSION.splitlines(), "\n")

    def take(text: str | None) -> str | None:
        local_file_stays = local.take(file_edits.read(local.place.path)) is not None
        return text if local_file_stays or not text else text.replace(_EXCLUSION, "")

    return Part(Place(path), "the rule that ignores the local settings", put, take)


def inspect(base: Path) -> dict[str, bool]:
    """Say whether the `skill` and the `hooks` come from the project, the user or the plugin."""
    user, own = _home(), base / ".claude"
    found = list(_in_force(base))
    switches: Settings = {}
    for settings in found:
        switches |= present(settings, "enabledPlugins", dict)
    plugin = any(on for name, on in switches.items() if name.startswith("budmem@"))
    skill = any((folder / "skills/budmem/SKILL.md").is_file() for folder in (own, user))
    return {"skill": skill or plugin, "hooks": plugin or any(map(hook_tables.hooked, found))}


def _in_force(base: Path) -> Iterator[Settings]:
    """Yield the user, project and local settings, skipping files that cannot be read."""
    local = location.main_checkout(base) / ".claude/settings.local.json"
    for path in (_home() / "settings.json", base / ".claude/settings.json", local):
        with suppress(StoreError, OSError):
            yield settings_files.parse_settings(file_edits.read(path), path)


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _add(settings: Settings) -> None:
    hook_tables.add(HOOKS, settings)
    allowed = part(part(settings, "permissions", dict), "allow", list)
    allowed += [rule for rule in ALLOWED if rule not in allowed]


def _remove(settings: Settings) -> None:
    hook_tables.remove(HOOKS, settings)
    allowed = present(present(settings, "permissions", dict), "allow", list)
    # An install appends its rules, the skill's first, so any rule before that is the user's own. If
    # none of ours follows the skill's rule, the list has been sorted since.
    start = allowed.index(ALLOWED[0]) if ALLOWED[0] in allowed else 0
    start = start if any(rule in ALLOWED for rule in allowed[start + 1 :]) else 0
    if any(rule in ALLOWED for rule in allowed):
        allowed[start:] = [rule for rule in allowed[start:] if rule not in ALLOWED]
        drop_if_empty(settings, "permissions", "allow")
