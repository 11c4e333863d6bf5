"""budmem's part of Claude Code's settings, as changes to parsed JSON that leave the rest alone."""

import re
from typing import Any

Settings = dict[str, Any]

# Quiet for a teammate who lacks budmem. Never status 2, which would block the user's prompt.
COMMAND = "command -v budmem >/dev/null && budmem hook || true"
ALLOWED = (
    "Skill(budmem)",
    *(f"Bash(budmem {verb} *)" for verb in ("status", "add", "search", "list", "show", "context", "promote", "flush")),
)
MCP_SERVER = {"command": "budmem", "args": ["mcp"]}

# Seconds. A first run builds the index, and a transcript may be hundreds of megabytes.
_TIMEOUTS = {
    "SessionStart": 60,
    "UserPromptSubmit": 30,
    "PostToolUse": 30,
    "PreCompact": 60,
    "Stop": 60,
    "SessionEnd": 30,
}
_MATCHERS = {"PostToolUse": {"matcher": "Read|Edit|Write"}}
_RUNS_HOOK = re.compile(r"\bbudmem(?:\.exe)?[\"']? (?:--store[ =]\S+ )?hook\b")


class ShapeError(ValueError):
    """A key holds another kind of value than the client expects."""


def add_hooks(settings: Settings) -> None:
    """An event that runs `budmem hook` already, in whatever way its owner chose, is left as it is."""
    for event, timeout in _TIMEOUTS.items():
        groups = _part(_part(settings, "hooks", dict), event, list)
        if not _runs_hook(groups):
            hook = {"type": "command", "command": COMMAND, "timeout": timeout}
            groups.append({**_MATCHERS.get(event, {}), "hooks": [hook]})


def has_hooks(settings: Settings) -> bool:
    return any(_runs_hook(_present(_present(settings, "hooks", dict), event, list)) for event in _TIMEOUTS)


def remove_hooks(settings: Settings) -> None:
    hooks = _present(settings, "hooks", dict)
    for event in _TIMEOUTS:
        groups = _present(hooks, event, list)
        for group in list(groups):
            listed = _present(group, "hooks", list)
            if ours := [hook for hook in listed if _present(hook, "command", str) == COMMAND]:
                listed[:] = [hook for hook in listed if hook not in ours]
                if not listed:
                    groups.remove(group)
                    _drop_if_empty(settings, "hooks", event)


def add_permissions(settings: Settings) -> None:
    allowed = _part(_part(settings, "permissions", dict), "allow", list)
    allowed += [rule for rule in ALLOWED if rule not in allowed]


def remove_permissions(settings: Settings) -> None:
    allowed = _present(_present(settings, "permissions", dict), "allow", list)
    # Ours were appended, the skill's first, so a rule before that was the user's own; unless the list was sorted since.
    start = allowed.index(ALLOWED[0]) if ALLOWED[0] in allowed else 0
    start = start if any(rule in ALLOWED for rule in allowed[start + 1 :]) else 0
    if any(rule in ALLOWED for rule in allowed):
        allowed[start:] = [rule for rule in allowed[start:] if rule not in ALLOWED]
        _drop_if_empty(settings, "permissions", "allow")


def add_server(settings: Settings) -> None:
    _part(settings, "mcpServers", dict).setdefault("budmem", MCP_SERVER)


def remove_server(settings: Settings) -> None:
    if _present(settings, "mcpServers", dict).get("budmem") == MCP_SERVER:
        del settings["mcpServers"]["budmem"]
        if not settings["mcpServers"]:
            del settings["mcpServers"]


def plugin_switches(settings: Settings) -> dict[str, bool]:
    """Whether the plugin is on, by each marketplace that these settings name for it."""
    return {
        name: bool(on) for name, on in _present(settings, "enabledPlugins", dict).items() if name.startswith("budmem@")
    }


def _runs_hook(groups: list[Any]) -> bool:
    commands = (_present(hook, "command", str) for group in groups for hook in _present(group, "hooks", list))
    return any(map(_RUNS_HOOK.search, commands))


def _part(parent: Settings, key: str, kind: type) -> Any:
    if not isinstance(parent.setdefault(key, kind()), kind):
        raise ShapeError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return parent[key]


def _present(parent: object, key: str, kind: type) -> Any:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()


def _drop_if_empty(settings: Settings, outer: str, inner: str) -> None:
    if not settings[outer][inner]:
        del settings[outer][inner]
    if not settings[outer]:
        del settings[outer]
