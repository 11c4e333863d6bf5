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

# The names of the parts of an install, as shown in messages.
HOOKS, SKILL, SERVER = "hooks", "the skill", "the MCP server"
MCP_SERVER: Settings = {"command": "budmem", "args": ["mcp"]}
# The events whose hooks get a longer timeout, since they may build the index or read a transcript
# of hundreds of megabytes.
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
    comments: bool = False  # the agent accepts comments in this JSON file
    head: Settings = {}  # noqa: RUF012  # the keys that a new file starts with
    is_local: bool = False  # the file belongs to one clone, so git is told to ignore it


class AgentSetup(NamedTuple):
    """How budmem is installed for one agent, and what can keep its hooks from running."""

    signs: Sequence[str]  # the files that show that a project uses this agent
    home: Callable[[], Path]  # the folder of the user's own settings
    # Returns the parts to install. Callers rely on the order: the skill first, then the hooks.
    parts: Callable[[InstallScope], Iterable[InstallPart]]
    approval: str = ""  # what the user must do before the hooks run
    is_approved: Callable[[InstallScope], bool | None] = lambda scope: True  # None if unknown
    # Returns the agent's settings files that apply to a project. Later files override earlier ones.
    settings: Callable[[Path], Sequence[Path]] = lambda base: ()
    # Maps each setting that can disable hooks to the value that does so. A dotted name such as
    # "a.b" means the key "b" inside the table "a".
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
    """Return a setting's strings as a list, whether its value is a list or a single string."""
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
    """Return the install part that copies SKILL.md into `folder`.

    The default folder is `.agents`, which every agent except Claude Code reads.
    """
    # When budmem is installed, SKILL.md is beside this module. In a clone of budmem's source, it is
    # in the root folder.
    packaged = Path(__file__).with_name("SKILL.md")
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
    """Return the `hooks` section of an agent's settings, with a hook for each event in `kinds`.

    `kinds` maps the agent's event names to budmem's kinds. `hook` builds one hook's settings from a
    kind and a timeout in seconds. `matchers` gives, by kind, the pattern of tool names that fire
    the hook. The "failure" event is left out unless it has a matcher. `grouped` selects Claude
    Code's format, `{"matcher": ..., "hooks": [hook]}`.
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
    """The command lines that run `budmem hook`, for different shells.

    A teammate may get these lines without having budmem installed, and they then print nothing.
    Every line exits with 0, since in some agents any other status blocks a prompt or a tool.
    """

    posix: str
    powershell: str
    # For an agent that uses the same hook command on every system. The line has an sh half followed
    # by a PowerShell half, and the sh half is wrapped in `\'` and `#'`. To sh, `\'` is a literal
    # quote and `#` starts a comment, so sh runs only its own half. To PowerShell, the two quotes
    # make the sh half a string, so PowerShell also runs only its own half.
    any_shell: str
    # For an agent, such as Cursor, that pipes the event's JSON into the first command of the line.
    # That command must be `budmem hook`, so the line cannot first check that budmem is installed.
    # Instead it hides the "command not found" error: in sh with `2>/dev/null`, and in PowerShell
    # with a `trap`, which works even though it comes last.
    #
    # The line is valid in both shells, because its sh-only part is between `\'` and `#'`, which
    # PowerShell reads as a string. In either shell the quote gives budmem an extra argument, which
    # budmem ignores.
    piped: str


def hook_lines(agent: str = "") -> HookLines:
    call = f"budmem hook --client {agent}" if agent else "budmem hook"
    posix = f"command -v budmem >/dev/null && {call}"
    powershell = f"if (Get-Command budmem -ErrorAction Ignore) {{ {call} }}; exit 0"
    return HookLines(
        f"{posix} || true",
        powershell,
        rf"echo \' >/dev/null; {posix}; exit 0 #' | Out-Null; {powershell}"
        " # sh runs the first half of this line, and PowerShell the second",
        rf"{call} \' 2>/dev/null; exit 0 #'; exit 0; trap {{exit}}",
    )


def runs_hook(text: str) -> bool:
    """Whether a command, or a file of settings, runs `budmem hook` in any form."""
    return bool(re.search(r"""\bbudmem(?:\.exe)?\\?["']? (?:--store[ =]\S+ )?hook\b""", text))
