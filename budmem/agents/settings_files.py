"""Read an agent's settings, and describe what an install adds to them.

Every hook imports this module, so the code that changes the files is in `setup/`.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

Settings = dict[str, Any]

# What a part is called in messages.
HOOKS, SKILL, SERVER = "hooks", "the skill", "the MCP server"
MCP_SERVER: Settings = {"command": "budmem", "args": ["mcp"]}
# The hooks of these events may build the index, or read a transcript of hundreds of megabytes.
_SLOW_KINDS = ("start", "compaction", "stop", "subagent_start", "subagent_stop")


class InstallScope(NamedTuple):
    """Where an install writes: in the project at `base`, or in the user's home."""

    base: Path
    is_user: bool = False

    def path(self, in_project: str, of_user: Path) -> Path:
        return of_user.absolute() if self.is_user else self.base / in_project


class InstallPart(NamedTuple):
    """One thing that an install adds to one file."""

    path: Path
    what: str
    content: Settings | Path  # the keys to merge into the file, or a file to copy whole
    comments: bool = False  # the agent can read this JSON file if it has comments
    head: Settings = {}  # noqa: RUF012  # the keys that a new file starts with
    is_local: bool = False  # the file belongs to one clone, so git is told to ignore it


class AgentSetup(NamedTuple):
    """How budmem is installed for one agent, and what can keep its hooks from running."""

    signs: Sequence[str]  # the files that show that a project uses this agent
    home: Callable[[], Path]  # the folder of the user's own settings
    # The first part is the skill, and the second has the hooks.
    parts: Callable[[InstallScope], Iterable[InstallPart]]
    approval: str = ""  # what the user must do before the hooks run
    is_approved: Callable[[InstallScope], bool | None] = lambda scope: True  # None if unknown
    # The files whose settings hold in a project, the one that overrides the others last.
    settings: Callable[[Path], Sequence[Path]] = lambda base: ()
    # Each setting, with the value that switches hooks off. Dots lead into nested tables.
    off_switches: Mapping[str, object] = {}


def present(parent: object, key: str, kind: type) -> Any:
    """Return the value under a key if it has the given type, or else that type's empty value."""
    value = nested(parent, key)
    return value if isinstance(value, kind) else kind()


def nested(value: object, *keys: str) -> Any:
    """Follow keys through nested objects. Return None where one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def texts_of(value: object) -> list[str]:
    """Return the strings of a setting that is a list of them, or a single one."""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]


def setting(files: Sequence[Path], *keys: str) -> Any:
    """Return a setting from the last of the files that has it, or None.

    The files are JSON or TOML. One that cannot be read counts as empty. With no keys, this returns
    all that the file holds.
    """
    for path in filter(os.path.isfile, reversed(files)):
        with suppress(OSError, ValueError, RecursionError):
            value = nested(parse(path.read_text("utf-8-sig"), path), *keys)
            if value is not None:
                return value
    return None


def parse(text: str, path: Path) -> Settings:
    """Parse TOML, or JSON that may have comments. Raises ValueError or RecursionError."""
    if path.suffix == ".toml":
        import tomllib

        return tomllib.loads(text)
    from budmem.text import jsonc

    if not isinstance(settings := jsonc.parse(text), dict):
        raise ValueError("it does not hold an object")
    return settings


def skill(scope: InstallScope, folder: Path | None = None) -> InstallPart:
    """Return the skill, by default in the folder that every agent but Claude Code reads."""
    packaged = Path(__file__).with_name("SKILL.md")  # a checkout has it at its root
    source = packaged if packaged.exists() else Path(__file__).parents[2] / "SKILL.md"
    folder = folder or scope.path(".agents", Path.home() / ".agents")
    return InstallPart(folder / "skills/budmem/SKILL.md", SKILL, source.resolve())


def server(path: Path, key: str, entry: Settings = MCP_SERVER, **options: Any) -> InstallPart:
    return InstallPart(path, SERVER, {key: {"budmem": entry}}, **options)


def hook_table(
    kinds: Mapping[str, str],
    hook: Callable[[str, int], Settings],
    *,
    grouped: bool = True,
    **matchers: str,
) -> Settings:
    """Return the settings that run a hook at each event in `kinds`.

    `hook` takes an event's kind and its time-out in seconds. `matchers` has the tools to match for
    each kind of event, and without an entry for `failure` that event is left out. `grouped` is for
    Claude Code's format, in which a matcher stands beside a list of hooks.
    """
    table = {}
    for event, kind in kinds.items():
        own = hook(kind, 60 if kind in _SLOW_KINDS else 30)
        item = {"hooks": [own]} if grouped else own
        if kind in matchers:
            table[event] = [{"matcher": matchers[kind], **item}]
        elif kind != "failure":
            table[event] = [item]
    return {"hooks": table}


class HookLines(NamedTuple):
    """The command lines that run `budmem hook`.

    Each is quiet for a teammate who lacks budmem, and exits with 0, since in some agents any other
    status blocks a prompt or a tool.
    """

    posix: str
    powershell: str
    # For an agent that has one command for all systems. To sh, \' is a quote character and the rest
    # after # is a comment. To PowerShell, all between the two quotes is a string.
    any_shell: str
    # The same, for an agent that pipes the event into the line's first command. PowerShell heeds a
    # trap wherever it stands. budmem ignores the extra argument, and under sh its stderr is lost.
    piped: str


def hook_lines(agent: str = "") -> HookLines:
    call = f"budmem hook --client {agent}" if agent else "budmem hook"
    posix = f"command -v budmem >/dev/null && {call}"
    powershell = f"if (Get-Command budmem -ErrorAction Ignore) {{ {call} }}; exit 0"
    return HookLines(
        f"{posix} || true",
        powershell,
        rf"echo \' >/dev/null; {posix}; exit 0 #' | Out-Null; {powershell}",
        rf"{call} \' 2>/dev/null; exit 0 #'; exit 0; trap {{exit}}",
    )


def runs_hook(text: str) -> bool:
    """Whether a command, or a file of settings, runs `budmem hook` in any form."""
    return bool(re.search(r"""\bbudmem(?:\.exe)?\\?["']? (?:--store[ =]\S+ )?hook\b""", text))
