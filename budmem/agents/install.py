"""Put budmem into Claude Code and other agents, for a project or for the user, and take it out again."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from budmem.agents import settings, settings_files
from budmem.agents.settings_files import Edit
from budmem.errors import StoreError
from budmem.store import location
from budmem.text.lines import lf_or_crlf, with_lines

INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")

_SKILL = Path("skills", "budmem", "SKILL.md")
_OURS = "<!-- budmem install writes this file"
_EARLIER = "SKILL.md.before-budmem"
_HOOKS = "hooks and permissions"
_EXCLUSION = "# budmem install\n/.claude/settings.local.json\n"
_START, _END = "<!-- budmem:start -->", "<!-- budmem:end -->"
_BLOCK = re.compile(rf"(?P<gap>(?:\r?\n){{0,2}}){_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)
_POINTER = (
    "This project's memory is in `{store}MEMORY.md`, with daily logs in `{store}memory/`. Read it before you start."
)


@dataclass(frozen=True)
class Scope:
    """Where to install: in the project at `base`, or else in the user's home."""

    base: Path | None

    def path(self, *parts: str | Path) -> Path:
        return settings_files.confined((self.base or Path.home()).joinpath(*parts), self.base)

    def claude(self, part: str | Path) -> Path:
        return self.path(".claude", part) if self.base else settings_files.confined(_user_folder() / part, None)

    def settings_files(self) -> list[Path]:
        """Only the local file counts for a client that starts in a subfolder, and only the other is committed."""
        if self.base is None:
            return [self.claude("settings.json")]
        return [self.claude("settings.json"), Scope(_main_checkout(self.base)).claude("settings.local.json")]

    def servers_file(self) -> Path:
        if self.base is None:
            return settings_files.confined(
                Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"), None
            )
        return self.path(".mcp.json")


def _user_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _main_checkout(base: Path) -> Path:
    """The client reads the local settings of the main checkout in all of its worktrees."""
    shared = location.common_dir(base) if (base / ".git").is_file() else None
    return shared.parent if shared and shared.name == ".git" else base


def skill_source() -> Path:
    """In a wheel it is beside this module; in a checkout, at the root."""
    packaged = Path(__file__).with_name("SKILL.md")
    return (packaged if packaged.exists() else Path(__file__).parents[2] / "SKILL.md").resolve()


def plan_install(scope: Scope, *, mcp: bool = False, agents: bool = False) -> list[Edit]:
    planned = [*_put_skill(scope.claude(_SKILL)), *(_put_skill(scope.path(".agents", _SKILL)) if agents else ())]
    for path in scope.settings_files():
        planned.append(settings_files.of_settings(path, _HOOKS, settings.add_hooks, settings.add_permissions))
    if mcp:
        planned.append(settings_files.of_settings(scope.servers_file(), "the MCP server", settings.add_server))
    return [*planned, *_exclusion(scope, wanted=True)]


def _put_skill(path: Path) -> Iterator[Edit]:
    """A skill of that name that somebody else wrote is kept beside ours, and comes back when ours goes."""
    old = settings_files.read(path)
    if old is not None and _OURS not in old:
        earlier = path.with_name(_EARLIER)
        if earlier.is_symlink() or settings_files.read(earlier) not in (None, old):
            raise StoreError(f"{path} is not budmem's, and {_EARLIER} is taken. Move one of them. Nothing was changed.")
        yield Edit(earlier, settings_files.read(earlier), old, "the skill that was there")
    yield Edit(path, old, settings_files.read(skill_source()), "the skill")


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


def plan_pointer(base: Path, name: str, store: Path) -> Edit:
    """A marked block that tells the agent of a teammate without budmem where the memory is."""
    path = Scope(base).path(name)
    text = (old := settings_files.read(path)) or ""
    inside = store.relative_to(base).as_posix() if store.is_relative_to(base) else "."
    sentence = _POINTER.format(store="" if inside == "." else f"{inside}/")
    end = lf_or_crlf(text)
    block = (2 * end).join((_START, sentence, _END))
    if _BLOCK.search(text):
        new = _BLOCK.sub(lambda found: found["gap"] + block, text, count=1)
    elif not text:
        new = block + end
    elif text.endswith("\n"):
        new = text + end + block + end
    else:
        new = text + 2 * end + block
    return Edit(path, old, new, "a pointer to MEMORY.md")


def pointer_home(base: Path) -> str | None:
    """The file that a pointer would best go in, or None if one of them mentions MEMORY.md already."""
    present = [name for name in INSTRUCTION_FILES if (base / name).is_file()]
    with suppress(StoreError, OSError):
        if not any("MEMORY.md" in (settings_files.read(Scope(base).path(name)) or "") for name in present):
            return (*present, INSTRUCTION_FILES[0])[0]
    return None


def uninstall(scope: Scope) -> list[Edit]:
    """Take out all that an install can have put in. A skill's folder may hold a store, so it goes only if empty."""
    planned: list[Edit] = []
    # What lies beyond a link was never written to, and must not keep the rest in place.
    with suppress(StoreError):
        planned += _take_skill(scope.claude(_SKILL))
    with suppress(StoreError):
        planned += _take_skill(scope.path(".agents", _SKILL))
    for path in scope.settings_files():
        planned.append(settings_files.of_settings(path, _HOOKS, settings.remove_hooks, settings.remove_permissions))
    if planned[-1].new is None:
        planned += _exclusion(scope, wanted=False)
    for path, text in _mentioning_budmem(scope):
        if path.suffix == ".json":
            planned.append(settings_files.of_settings(path, "the MCP server", settings.remove_server))
        elif (rest := _BLOCK.sub("", text)) != text:
            planned.append(Edit(path, text, rest if rest.strip() else None, "the pointer to MEMORY.md"))
    done = settings_files.apply(planned)
    for edit in done:
        _remove_empty_folders(edit.path.parent)
    return done


def _mentioning_budmem(scope: Scope) -> Iterator[tuple[Path, str]]:
    """The files that only some installs write to."""
    for name in (None, *(INSTRUCTION_FILES if scope.base else ())):
        with suppress(StoreError):
            path = scope.path(name) if name else scope.servers_file()
            if "budmem" in (text := settings_files.read(path) or ""):
                yield path, text


def _take_skill(path: Path) -> Iterator[Edit]:
    old = settings_files.read(path)
    if old and _OURS in old and path != skill_source():
        earlier = path.with_name(_EARLIER)
        kept = None if earlier.is_symlink() else settings_files.read(earlier)
        yield Edit(path, old, kept, "the skill")
        yield Edit(earlier, kept, None, "the copy of the earlier skill, which is back in place")


def _remove_empty_folders(folder: Path) -> None:
    with suppress(OSError):
        for name in ("budmem", "skills", ".claude", ".agents"):
            if folder.name == name and (name != "budmem" or folder.parent.name == "skills"):
                folder.rmdir()
                folder = folder.parent


def inspect(base: Path) -> dict[str, bool]:
    """Whether the client, started in a project, has the skill and the hooks: from there, the user or the plugin."""
    local = _main_checkout(base) / ".claude" / "settings.local.json"
    found = []
    for path in (_user_folder() / "settings.json", base / ".claude" / "settings.json", local):
        with suppress(StoreError, OSError):
            found.append(settings_files.parse_settings(settings_files.read(path), path))
    plugin = any({name: on for each in found for name, on in settings.plugin_switches(each).items()}.values())
    skill = any((folder / _SKILL).is_file() for folder in (base / ".claude", _user_folder()))
    return {"skill": skill or plugin, "hooks": plugin or any(map(settings.has_hooks, found))}
