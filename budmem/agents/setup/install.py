"""Put budmem into clients, for a project or for the user, and take it out again."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from budmem import config
from budmem.agents import clients, hook_tables
from budmem.agents.settings_files import SERVER, Part, Rewrite, Scope, peek, say_the_same
from budmem.agents.setup import pointer, skill
from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.errors import BudmemError, GitError, StoreError
from budmem.operations.doctor import Probe
from budmem.store import location
from budmem.store.git import git


def plan_install(
    scope: Scope,
    names: Sequence[str] = (clients.DEFAULT,),
    *,
    mcp: bool = False,
    agents: bool = False,
) -> list[Edit]:
    places = [skill.place(scope, name) for name in names]
    if agents:
        places.append(skill.place(scope))
    skills = [edit for place in places for edit in skill.put(place)]
    return skills + _changes(_parts(scope, names, mcp=mcp), attrgetter("put"))


def uninstall(scope: Scope, names: Sequence[str] = ()) -> list[Edit]:
    """Take budmem out of the named clients, or of all. What another client needs stays."""
    staying = [
        name for name in clients.NAMES if names and name not in names and _has_hooks(scope, name)
    ]
    needed = {part.place for part in _parts(scope, staying)}
    needed |= {skill.place(scope, name) for name in staying}
    skills = dict.fromkeys(skill.place(scope, name) for name in names or clients.NAMES)
    planned = [edit for place in skills if place not in needed for edit in skill.take(place)]
    parts = [
        part
        for part in _parts(scope, names or clients.NAMES)
        if part.place not in needed and _is_named_in(part)
    ]
    planned += [
        _as_in_git(edit) if scope.base else edit for edit in _changes(parts, attrgetter("take"))
    ]
    if scope.base and not staying:
        planned += pointer.take(scope.base)
    done = file_edits.apply(planned)
    for edit in done:
        _remove_empty_folders(edit.path.parent, scope.base or Path.home())
    return done


def _parts(scope: Scope, names: Iterable[str], *, mcp: bool = True) -> list[Part]:
    return [
        part
        for name in names
        for part in clients.named(name).parts(scope)
        if mcp or part.what != SERVER
    ]


def _changes(parts: Iterable[Part], rewrite: Callable[[Part], Rewrite]) -> list[Edit]:
    """Return one edit for each file that changes, however many parts are in the file."""
    found: dict[Path, Edit] = {}
    for part in parts:
        path = part.place.real()
        if path in found:
            edit = found[path]
        else:
            text = file_edits.read(path)
            edit = Edit(path, text, text, "")
        new = rewrite(part)(edit.new)
        if new != edit.new:
            found[path] = edit._replace(
                new=new, what=" and ".join(filter(None, (edit.what, part.what)))
            )
    return list(found.values())


def _is_named_in(part: Part) -> bool:
    """Whether a part's file mentions budmem. Other files are left alone, even if damaged.

    A file behind a link that leads out of the repository was never written to.
    """
    with suppress(StoreError, OSError):
        path = part.place.real()
        return path.is_file() and b"budmem" in path.read_bytes().replace(b"\0", b"")
    return False


def _has_hooks(scope: Scope, name: str) -> bool:
    """A client's first part is its hooks."""
    return _is_named_in(_parts(scope, [name])[0])


def _as_in_git(edit: Edit) -> Edit:
    """Restore a file's staged text, if the edit's result says the same.

    Only git remembers whether an empty list or file was there before the install.
    """
    with suppress(GitError, UnicodeDecodeError):
        staged = git.as_checked_out(edit.path.parent, edit.path.name).decode()
        return edit._replace(new=staged) if say_the_same(staged, edit.new or "") else edit
    return edit


def _remove_empty_folders(folder: Path, top: Path) -> None:
    """Remove the empty folders that an install makes. A skill's folder may hold a store."""
    with suppress(OSError):
        while folder != top and (
            folder.name.startswith(".")
            or folder.name in ("hooks", "plugins")
            or "skills" in folder.parts[-2:]
        ):
            folder.rmdir()
            folder = folder.parent


def lacking(base: Path, used: Collection[str] = ()) -> list[str]:
    """The clients that are `used` or that a project has files of, and that lack budmem."""
    found = []
    for name in clients.NAMES:
        has_files = any(os.path.exists(base / sign) for sign in clients.named(name).SIGNS)
        if (name in used or has_files) and not _scope_with_hooks(base, name):
            found.append(name)
    return found


def _scope_with_hooks(base: Path, name: str) -> Scope | None:
    return next((scope for scope in (Scope(base), Scope(None)) if _has_hooks(scope, name)), None)


def probes(locate: Callable[[], Path]) -> Iterator[Probe]:
    """What `doctor` says of the installation."""
    title, switched_off = clients.named(clients.DEFAULT).TITLE, False
    base = location.find_repo(Path.cwd()) or Path.cwd()
    with suppress(BudmemError, OSError):  # the store's own probe says why
        switched_off = not config.load(locate()).hooks
    for name, present in clients.inspect_default(base).items():
        if name == "hooks" and (scope := _default_scope(base)):
            yield replace(
                _probe(scope, clients.DEFAULT, base, switched_off=switched_off), name=name
            )
        elif present and name == "hooks" and switched_off:
            yield Probe(
                name, "note", f"Installed for {title}, and switched off by the setting `hooks`."
            )
        elif present:
            yield Probe(name, "ok", f"Installed for {title}.")
        else:
            yield Probe(name, "note", f"Not installed for {title}.", "budmem install")
    for name in clients.NAMES[1:]:
        if scope := _scope_with_hooks(base, name):
            yield _probe(scope, name, base, switched_off=switched_off)
    for name in (name for name in lacking(base) if name != clients.DEFAULT):
        message = (
            f"This project has files of {clients.named(name).TITLE},"
            " and budmem is not installed for it."
        )
        yield Probe(name, "note", message, f"budmem install --client {name}")


def _default_scope(base: Path) -> Scope | None:
    """Return the scope whose settings have the default client's hooks.

    `_has_hooks` will not do, since settings that only enable the plugin mention budmem too.
    """
    for scope in (Scope(base), Scope(None)):
        if hook_tables.hooked(peek(_parts(scope, [clients.DEFAULT])[0].place.path)):
            return scope
    return None


def _probe(scope: Scope, name: str, base: Path, *, switched_off: bool) -> Probe:
    client = clients.named(name)
    command = f"budmem install --client {name}" + ("" if scope.base else " --user")
    try:
        lacks = [edit.what for edit in plan_install(scope, [name]) if edit.new != edit.old]
    except (StoreError, OSError) as error:
        return Probe(name, "failed", str(error).removesuffix(" Nothing was changed."), command)
    if lacks:
        return Probe(
            name, "note", f"Missing or out of date for {client.TITLE}: {', '.join(lacks)}.", command
        )
    if switched_off:
        return Probe(
            name, "note", f"Installed for {client.TITLE}, and switched off by the setting `hooks`."
        )
    if approved := client.is_approved(scope, base):
        return Probe(name, "ok", f"Installed for {client.TITLE}.")
    return Probe(
        name,
        "ok" if approved is None else "note",
        f"Installed for {client.TITLE}. {client.APPROVAL}",
    )
