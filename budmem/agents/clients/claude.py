"""Claude Code: its hooks' payloads and answers, its transcripts, and budmem's settings."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import Project, Record, Said, files, opening
from budmem.agents.events import Event, Folder, Loaded, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import (
    AgentSetup,
    InstallPart,
    InstallScope,
    hook_lines,
    hook_table,
    nested,
    present,
    setting,
)
from budmem.guards.guard import Change, Write
from budmem.store import location

TITLE = "Claude Code"
# If a hook's text has 10,000 UTF-16 code units or more, Claude Code shows the agent only a preview
# of it. Counting UTF-8 bytes instead is safe, since a text never has more code units than bytes.
MAX_REPLY_BYTES = 9_900
# Claude Code keeps a project's data in a folder named after the project's path. It cuts that name
# at this length, and appends a hash.
_NAME_WIDTH = 200
# The environment variable that overrides the name of Claude Code's data folder for a project.
_RENAMED = "CLAUDE_CODE_PROJECT_DIR_NAME"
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
_HOOK = {"type": "command", "command": hook_lines().any_shell}
HOOK_TABLE = hook_table(
    payloads.KINDS,
    lambda kind, seconds: {**_HOOK, "timeout": seconds},
    before_tool=_TOOLS.guarded,
    after_tool="Read|Edit|Write|Bash|PowerShell",
    failure="Bash|PowerShell",
)
# The folder of an administrator's managed settings, which override all other settings.
_MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": "C:/Program Files/ClaudeCode",
}.get(sys.platform, "/etc/claude-code")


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
        # Choose the syntax by the tool and not by the OS: Claude Code's Bash tool is Git Bash on
        # Windows, and its PowerShell tool runs on any system.
        shell="powershell" if text_at(payload, "tool_name") == "PowerShell" else "posix",
        caller="plugin" if os.environ.get("CLAUDE_PLUGIN_ROOT") else "settings",
        error=re.sub(_EXIT_CODE, "", text_at(payload, "error")) if has_failed else "",
    )


def answer(event: Event, reply: Reply) -> dict[str, object]:
    """Return a reply as the JSON object that Claude Code expects from a hook.

    `reply.continuation` is a message that makes the agent carry on after it has ended its turn. It
    is sent as additional context for the agent. A `block` decision could carry it too, but Claude
    Code would show that to the user as a hook error.
    """
    if reply.continuation:
        reply = Reply(for_agent=reply.continuation, for_user=reply.for_user)
    return payloads.nested_answer(event, reply)


def _has_succeeded(event: Event, payload: Any) -> bool | None:
    """Return whether a shell command succeeded, or None if its result is unknown.

    A background command fires its hook when it starts and not when it ends, so it gives None.
    """
    if event.kind == "failure" or present(event.output, "interrupted", bool):
        return False
    # Claude Code reports exit status 1 as a success, with this field set, if the line ends in a
    # program such as `grep`. Count it as a failure, since in `make test && grep x` the status may
    # be that of the tests.
    if text_at(event.output, "returnCodeInterpretation"):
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
    """Return the source of a notebook cell, or "" if it cannot be found.

    Claude Code refers to a cell that has no id as `cell-N`, where N is its index.
    """
    with suppress(OSError, ValueError, TypeError):
        cells = json.loads(notebook.read_bytes()) if notebook.is_file() else None
        for number, cell in enumerate(present(cells, "cells", list)):
            if cell_id in (text_at(cell, "id"), f"cell-{number}"):
                return "".join(nested(cell, "source"))
    return ""


def may_hold_words(line: bytes) -> bool:
    """Whether a raw transcript line may hold a message from the user, and so is worth parsing.

    Quotes inside JSON strings are escaped, so these substrings match only whole keys and values,
    and never part of a message's text.
    """
    if b'"tool_use_id"' in line and b'"tool_result"' in line:
        return b'"userFeedback"' in line
    return b'"user"' in line or b'"queued_command"' in line


def said(record: Record) -> Said:
    if any(map(record.get, _NOT_TYPED)):
        return None
    match record:
        case {"type": "assistant", "message": {"content": content}}:
            return "agent", joined_text(content)
        case {"type": "user", "userFeedback": str(feedback)}:
            return "user", feedback
        case {"type": "user", "message": {"content": content}}:
            text = joined_text(content)
            if "origin" in record or "turnOrigin" in record:
                return ("user", text) if _is_human(record) else None
            # Older versions do not record who wrote a message. So skip what looks generated by
            # Claude Code: a message that starts with a tag, or the notice of an interruption.
            if not text.lstrip().startswith(("<", "[Request interrupted")):
                return "user", text
        case {"type": "attachment", "attachment": {"type": "queued_command"} as queued}:
            is_prompt = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
            if is_prompt and ("origin" not in queued or _is_human(queued)):
                return "user", joined_text(queued.get("prompt"))
    return None


def _is_human(record: Record) -> bool:
    if record.get("origin") is None:  # a prompt given to `claude --print` has no origin
        return record.get("turnOrigin") == "sdk"
    return bool(nested(record, "origin", "kind") == "human")


def conversations(project: Project) -> Iterator[Path]:
    """Yield the paths of Claude Code's transcripts for a project.

    Transcripts are in a folder named after the path where Claude Code was started. Different paths
    can give the same name, so the working directory recorded in each transcript is checked too.
    """
    names = tuple(map(_folder_name, project.folders))
    for folder in _project_folders(names):
        for path in files(folder, "*.jsonl"):
            cwd = next((record["cwd"] for record in opening(path) if "cwd" in record), "")
            if project.has(cwd) or (folder.name in names and _folder_name(cwd) != folder.name):
                yield path


def memory_folders(project: Project) -> list[Path]:
    """Return the folders in which Claude Code keeps its own memory notes on a project.

    The setting `autoMemoryDirectory` is read only from the user's settings, since an untrusted
    repository's settings could point it at any folder.
    """
    names = tuple(map(_folder_name, project.folders))
    moved = setting([_home() / "settings.json"], "autoMemoryDirectory")
    folders = [
        folder / "memory"
        for folder in _project_folders(names)
        if folder.name[:_NAME_WIDTH] in (*names, os.environ.get(_RENAMED))
    ]
    if isinstance(moved, str) and os.path.isabs(os.path.expanduser(moved)):
        folders.append(Path(moved).expanduser())
    return [folder for folder in folders if files(folder, "*.md")]


def _project_folders(names: tuple[str, ...]) -> list[Path]:
    """Return the data folders under Claude Code's `projects/` that may belong to a project.

    `names` are matched as prefixes, because a session started in a subfolder of the project gets a
    data folder with a longer name.
    """
    return [
        folder
        for folder in _home().glob("projects/*")
        if folder.name.startswith(names) or folder.name == os.environ.get(_RENAMED)
    ]


def _folder_name(folder: object) -> str:
    return re.sub(r"[^a-zA-Z0-9]", "-", str(folder))[:_NAME_WIDTH]


def rule_files(folder: Folder) -> list[Loaded]:
    """Return the patterns of the rule files in `folder` that Claude Code loads by itself.

    Some of these are loaded only once the agent works on the code that they cover: the rule files
    of subfolders, and those with `paths` in their front matter.

    Claude Code skips the files named in its setting `claudeMdExcludes`, but the patterns match
    those files too. That is on purpose. budmem sends the agent only files that do not match, so it
    does not send rules that the user has excluded.
    """
    patterns = [*_OWN_RULES, ".claude/rules/**/*.md"]
    choice = _choice_of_rules()
    if choice == "claude-md-and-agents-md" or (
        choice == _DEFAULT_CHOICE and not _has_own_rules(folder)
    ):
        patterns += ["AGENTS.md", ".claude/AGENTS.md"]
    return [Loaded(pattern, follows_imports=True) for pattern in patterns]


def _choice_of_rules() -> str:
    """Return Claude Code's "Project instructions" setting, which says if AGENTS.md is loaded.

    It can be set only in the user's own settings, so a project's settings are not read.
    """
    plugins = present(setting([_home() / "settings.json"]), "pluginConfigs", dict)
    for name in plugins:
        if name.endswith("agents-md@builtin"):
            return text_at(nested(plugins, name, "options"), "instructionFiles") or _DEFAULT_CHOICE
    return _DEFAULT_CHOICE


def _has_own_rules(folder: Folder) -> bool:
    """Whether a CLAUDE.md exists in `folder`, or in or above the folder where the agent started.

    The user's personal ~/.claude/CLAUDE.md does not count.
    """
    files = (
        each / name
        for each in (folder.path, folder.start, *folder.start.parents)
        for name in _OWN_RULES
    )
    return any(file != _home() / "CLAUDE.md" and os.path.isfile(file) for file in files)


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    """Yield what to install for Claude Code: the skill, hooks, permissions and MCP server.

    A project gets the hooks in both settings.json and settings.local.json. Only the first is
    committed, and only the second takes effect when Claude Code starts in a subfolder.
    """
    folder, what = scope.path(".claude", _home()), "hooks and permissions"
    content = {**HOOK_TABLE, "permissions": {"allow": list(ALLOWED)}}
    yield settings_files.skill(scope, folder)
    yield InstallPart(folder / "settings.json", what, content)
    if not scope.is_user:
        yield InstallPart(_local_settings(scope.base), what, content, is_local=True)
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home())
    yield settings_files.server(scope.path(".mcp.json", home / ".claude.json"), "mcpServers")


def _settings(base: Path) -> list[Path]:
    own = _home() / "settings.json", base / ".claude/settings.json", _local_settings(base)
    return [*own, Path(_MANAGED, "managed-settings.json")]


def _local_settings(base: Path) -> Path:
    """Return the path of settings.local.json, which all worktrees read from the main checkout."""
    return location.main_checkout(base) / ".claude/settings.local.json"


def has_plugin(base: Path) -> bool:
    switches: dict[str, object] = {}
    for path in _settings(base):
        switches |= present(setting([path]), "enabledPlugins", dict)
    return any(is_on for name, is_on in switches.items() if name.startswith("budmem@"))


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


SETUP = AgentSetup(
    signs=(".claude", "CLAUDE.md"),
    home=_home,
    parts=_parts,
    settings=_settings,
    off_switches={"disableAllHooks": True, "allowManagedHooksOnly": True},
)
