"""The `hooks` table of a client's settings: a list of hooks or groups for each event."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from budmem.agents.settings_files import (
    JsonFile,
    Part,
    Settings,
    drop_if_empty,
    in_json,
    part,
    present,
)

HOOKS = "hooks"
_RUNS_HOOK = r"\bbudmem(?:\.exe)?[\"']? (?:--store[ =]\S+ )?hook\b"

_EARLIER_MATCHERS = (
    "Read|Edit|Write",
    "^(run_shell_command|write_file|replace)$",
    "^(Shell|Write|Delete|ApplyPatch)$",
)

Table = Mapping[str, Settings]  # budmem's item for each event


def command(client: str = "") -> str:
    """Return a hook command that is quiet for a teammate who lacks budmem.

    The command always exits with 0, since in some clients any other status blocks a prompt or a
    tool.
    """
    return f"command -v budmem >/dev/null && {call(client)} || true"


def powershell(client: str = "") -> str:
    return f"if (Get-Command budmem -ErrorAction Ignore) {{ {call(client)} }}; exit 0"


def native(client: str) -> str:
    """Return this system's hook command, for a client that has only one field for commands."""
    return _portable(client) if os.name == "nt" else command(client)


def _portable(client: str) -> str:
    """Return a hook command that works in any shell, but complains if budmem is missing."""
    return f"{call(client)}; exit 0"


def call(client: str) -> str:
    return f"budmem hook --client {client}" if client else "budmem hook"


def group(line: str, timeout: int, matcher: str = "", **more: str) -> Settings:
    """Return a group with one hook, in Claude Code's format."""
    hook = {"type": "command", "command": line, "timeout": timeout, **more}
    return {**({"matcher": matcher} if matcher else {}), "hooks": [hook]}


def in_file(file: JsonFile, table: Table) -> Part:
    return in_json(file, HOOKS, partial(add, table), partial(remove, table))


def add(table: Table, settings: Settings) -> None:
    """Add budmem's hook to each event that does not run `budmem hook` in some form already.

    A matcher that an earlier install wrote is brought up to date.
    """
    for event, item in table.items():
        items = part(part(settings, "hooks", dict), event, list)
        if not any(map(runs_hook, items)):
            items.append(item)
        for old in list(items):
            if "matcher" in item and present(old, "matcher", str) in _EARLIER_MATCHERS:
                _update_matcher(items, old, item)


def _update_matcher(items: list[Any], old: Settings, new: Settings) -> None:
    hooks = _hooks(old)
    others = [hook for hook in hooks if not _is_ours(hook)]
    if not others:
        old["matcher"] = new["matcher"]
    elif others != hooks:  # somebody's hooks share the group, and must keep their matcher
        hooks[:] = others
        items.append(new)


def remove(table: Table, settings: Settings) -> None:
    for event in table:
        items = present(present(settings, "hooks", dict), event, list)
        for item in list(items):
            hooks = _hooks(item)
            if ours := [hook for hook in hooks if _is_ours(hook)]:
                hooks[:] = [hook for hook in hooks if hook not in ours]
                if not hooks:
                    items.remove(item)
                    drop_if_empty(settings, "hooks", event)


def _is_ours(hook: object) -> bool:
    """Whether a hook's command is exactly what an install writes, on any system."""
    line = present(hook, "command", str)
    found = re.search(r"--client (\w+)", line)
    client = found[1] if found else ""
    return line in (command(client), _portable(client))


def hooked(settings: Settings) -> list[str]:
    table = present(settings, "hooks", dict)
    return [event for event in table if any(map(runs_hook, present(table, event, list)))]


def runs_hook(item: object) -> bool:
    return any(re.search(_RUNS_HOOK, present(hook, "command", str)) for hook in _hooks(item))


def _hooks(item: object) -> list[Any]:
    return present(item, "hooks", list) or [item]
