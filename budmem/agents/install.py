"""Put budmem into Claude Code and other agents, for a project or for the user, and take it out again."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from budmem import config
from budmem.agents import clients, settings_files
from budmem.agents.settings_files import Edit, Scope
from budmem.errors import BudmemError, StoreError
from budmem.operations.doctor import Probe
from budmem.store import location
from budmem.text.lines import lf_or_crlf

INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")

_SKILL = Path("budmem", "SKILL.md")
_OURS = "<!-- budmem install writes this file"
_EARLIER = "SKILL.md.before-budmem"
_START, _END = "<!-- budmem:start -->", "<!-- budmem:end -->"
_BLOCK = re.compile(rf"(?P<gap>(?:\r?\n){{0,2}}){_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)
_POINTER = (
    "This project's memory is in `{store}MEMORY.md`, with daily logs in `{store}memory/`. Read it before you start."
)


def skill_source() -> Path:
    """In a wheel it is beside this module; in a checkout, at the root."""
    packaged = Path(__file__).with_name("SKILL.md")
    return (packaged if packaged.exists() else Path(__file__).parents[2] / "SKILL.md").resolve()


def plan_install(scope: Scope, *, mcp: bool = False, agents: bool = False) -> list[Edit]:
    skills = [
        edit for folder in _skills_folders(scope)[: 1 + agents] for edit in _put_skill(scope.path(folder, _SKILL))
    ]
    return skills + clients.DEFAULT.plan_install(scope, mcp=mcp)


def _skills_folders(scope: Scope) -> list[Path]:
    """The client's own, and the one that other agents share."""
    return [clients.DEFAULT.skills_folder(scope).absolute(), Path(".agents", "skills")]


def _put_skill(path: Path) -> Iterator[Edit]:
    """A skill of that name that somebody else wrote is kept beside ours, and comes back when ours goes."""
    old = settings_files.read(path)
    if old is not None and _OURS not in old:
        earlier = path.with_name(_EARLIER)
        if earlier.is_symlink() or settings_files.read(earlier) not in (None, old):
            raise StoreError(f"{path} is not budmem's, and {_EARLIER} is taken. Move one of them. Nothing was changed.")
        yield Edit(earlier, settings_files.read(earlier), old, "the skill that was there")
    yield Edit(path, old, settings_files.read(skill_source()), "the skill")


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
    for folder in _skills_folders(scope):
        with suppress(StoreError):
            planned += _take_skill(scope.path(folder, _SKILL))
    planned += clients.DEFAULT.plan_uninstall(scope)
    for name in INSTRUCTION_FILES if scope.base else ():
        with suppress(StoreError):
            text = settings_files.read(path := scope.path(name)) or ""
            if (rest := _BLOCK.sub("", text)) != text:
                planned.append(Edit(path, text, rest if rest.strip() else None, "the pointer to MEMORY.md"))
    done = settings_files.apply(planned)
    for edit in done:
        _remove_empty_folders(edit.path.parent)
    return done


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


def probes(locate: Callable[[], Path]) -> Iterator[Probe]:
    """What `doctor` says of the installation."""
    title, switched_off = clients.DEFAULT.TITLE, False
    base = location.find_repo(Path.cwd()) or Path.cwd()
    with suppress(BudmemError, OSError):  # the store's own probe says why
        switched_off = not config.load(locate()).hooks
    for name, present in clients.DEFAULT.inspect(base).items():
        if present and name == "hooks" and switched_off:
            yield Probe(name, "note", f"Installed for {title}, and switched off by the setting `hooks`.")
        elif name == "hooks" and (lack := clients.outdated(base)):
            yield Probe(name, "note", *lack)
        elif present:
            yield Probe(name, "ok", f"Installed for {title}.")
        else:
            yield Probe(name, "note", f"Not installed for {title}.", "budmem install")
