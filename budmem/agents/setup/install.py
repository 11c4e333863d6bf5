"""Install budmem for agents, in a project or for the user, check an install, and take it out."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from budmem.agents import clients, settings_files
from budmem.agents.settings_files import SERVER, SKILL, InstallPart, InstallScope
from budmem.agents.setup.install_parts import OURS, put, say_the_same, take
from budmem.bridges import file_edits
from budmem.bridges.file_edits import UNCHANGED, Edit
from budmem.errors import GitError, StoreError
from budmem.store import Store, location
from budmem.store.git import git
from budmem.store.git.privacy import refuse_to_expose
from budmem.text.lines import lf_or_crlf, with_block, with_lines

POINTER_FILES = ("CLAUDE.md", "AGENTS.md")
SWITCHED_OFF = "The hooks are switched off by the setting `hooks`."

_EARLIER_SKILL = "SKILL.md.before-budmem"
_START, _END = "<!-- budmem:start -->", "<!-- budmem:end -->"
_POINTER = re.compile(rf"(?s)(?P<gap>(?:\r?\n){{0,2}}){_START}(?:(?!{_START}).)*?{_END}")


def parts_of(scope: InstallScope, names: Iterable[str], *, mcp: bool = False) -> list[InstallPart]:
    every = (part for name in names for part in clients.named(name).SETUP.parts(scope))
    return [part for part in every if mcp or part.what != SERVER]


def plan(scope: InstallScope, parts: Sequence[InstallPart]) -> list[Edit]:
    """Return the edits that install the parts. There are none if all are up to date."""
    edits = _edits(scope, parts, put)
    for edit in list(edits):
        if edit.what == SKILL and edit.old is not None and OURS not in edit.old:
            edits.insert(0, _set_aside(edit))
    for part in parts:
        if part.is_local:
            edits += _exclusion(scope, part, is_wanted=True)
    return edits


def uninstall(scope: InstallScope, names: Sequence[str] = ()) -> list[Edit]:
    """Uninstall budmem from the named agents, or from all, and return the edits that were made.

    A file is kept if an agent that stays installed also needs it.
    """
    names = names or clients.NAMES
    staying = [name for name in clients.NAMES if name not in names and _has_hooks(scope, name)]
    needed = {part.path for part in parts_of(scope, staying, mcp=True)}
    parts = [part for part in parts_of(scope, names, mcp=True) if part.path not in needed]
    edits = []
    # Parse only the files that mention budmem. The others have nothing to remove, so a syntax error
    # in one of them must not stop the uninstall.
    for edit in _edits(scope, [part for part in parts if "budmem" in _peek(scope, part)], take):
        edits += _put_back(edit) if edit.what == SKILL else [_as_in_git(scope, edit)]
    if not (scope.is_user or staying):
        edits += _without_pointers(scope.base)
    done = file_edits.apply(edits)
    for edit in done:
        _remove_empty_folders(edit.path.parent, Path.home() if scope.is_user else scope.base)
    for part in parts:
        if part.is_local and not part.path.exists():
            done += file_edits.apply(_exclusion(scope, part, is_wanted=False))
    return done


def installed_scope(base: Path, name: str) -> InstallScope | None:
    """Return where an agent has budmem's hooks: in the project, or else in the user's settings."""
    scopes = InstallScope(base), InstallScope(base, is_user=True)
    return next((scope for scope in scopes if _has_hooks(scope, name)), None)


def is_installed(base: Path, name: str) -> bool:
    return bool(installed_scope(base, name)) or clients.has_plugin(name, base)


def has_signs(base: Path, name: str) -> bool:
    """Whether a project has files that show that it uses an agent."""
    return any(os.path.exists(base / sign) for sign in clients.named(name).SETUP.signs)


def switched_off(base: Path, name: str) -> str | None:
    """Return a message naming the agent's own setting that disables its hooks, or None."""
    client = clients.named(name)
    for key, off in client.SETUP.off_switches.items():
        value = settings_files.setting(client.SETUP.settings(base), *key.split("."))
        if value is off or off in settings_files.texts_of(value):
            return f"{client.TITLE} does not run the hooks, because of its setting `{key}`."
    return None


def installed_agents(base: Path) -> list[str]:
    return [name for name in clients.NAMES if is_installed(base, name)]


def why_hooks_are_off(store: Store) -> list[str]:
    """Return a sentence for each setting, budmem's or an agent's, that switches the hooks off."""
    if not store.config.hooks:
        return [SWITCHED_OFF]
    reasons = (switched_off(store.base, name) for name in installed_agents(store.base))
    return list(filter(None, reasons))


def ignored_by_git(scope: InstallScope, parts: Iterable[InstallPart]) -> str | None:
    """Return a warning if git ignores installed files that teammates need, or else None."""
    shared = [
        part.path.relative_to(scope.base).as_posix()
        for part in parts
        if not (scope.is_user or part.is_local) and part.path.is_relative_to(scope.base)
    ]
    with suppress(GitError):
        if ignored := " and ".join(sorted(git.ignored(scope.base, shared))):
            return f"Git ignores {ignored}, so teammates will lack that. `git add -f` overrides it."
    return None


def _has_hooks(scope: InstallScope, name: str) -> bool:
    return settings_files.runs_hook(_peek(scope, parts_of(scope, [name])[1]))


def _real(scope: InstallScope, part: InstallPart) -> Path:
    """Return the path of a part's file with symlinks resolved.

    In a project install, raise `StoreError` if a symlink leads out of the checkout.
    """
    if scope.is_user:
        return file_edits.confined(part.path, None)
    is_here = part.path.is_relative_to(scope.base)
    return file_edits.confined(
        part.path, scope.base if is_here else location.main_checkout(scope.base)
    )


def _peek(scope: InstallScope, part: InstallPart) -> str:
    """Return the ASCII text in a part's file, even if it is UTF-16, or "" if it cannot be read."""
    with suppress(StoreError, OSError):
        if (path := _real(scope, part)).is_file():
            return path.read_bytes().replace(b"\0", b"").decode("latin-1")
    return ""


def _edits(
    scope: InstallScope,
    parts: Iterable[InstallPart],
    rewrite: Callable[[InstallPart, str | None], str | None],
) -> list[Edit]:
    """Return one edit for each file that changes, however many parts are in the file."""
    found: dict[Path, Edit] = {}
    for part in parts:
        path = _real(scope, part)
        text = file_edits.read(path)
        edit = found.get(path, Edit(path, text, text, ""))
        if (new := rewrite(part, edit.new)) != edit.new:
            what = f"{edit.what} and {part.what}" if edit.what else part.what
            found[path] = Edit(path, text, new, what)
    return list(found.values())


def _set_aside(skill: Edit) -> Edit:
    """Return the edit that backs up an existing SKILL.md that budmem did not write.

    The install overwrites that file, and an uninstall restores it from the backup.
    """
    path = skill.path.with_name(_EARLIER_SKILL)
    if path.is_symlink() or file_edits.read(path) not in (None, skill.old):
        problem = f"{skill.path} is not budmem's, and {_EARLIER_SKILL} is taken. Move one of them."
        raise StoreError(problem, UNCHANGED)
    refuse_to_expose(skill.path, _EARLIER_SKILL)
    return Edit(path, file_edits.read(path), skill.old, "the skill that was there")


def _put_back(skill: Edit) -> list[Edit]:
    path = skill.path.with_name(_EARLIER_SKILL)
    kept = None if path.is_symlink() else file_edits.read(path)
    what = "the copy of the earlier skill, which is back in place"
    return [skill._replace(new=kept), Edit(path, kept, None, what)]


def _exclusion(scope: InstallScope, local: InstallPart, *, is_wanted: bool) -> list[Edit]:
    """Return the edit that adds a local settings file to .git/info/exclude, or removes it.

    `is_wanted` says whether git should ignore the file. The list is empty if nothing needs
    changing.
    """
    if not (scope.base / ".git").exists():
        return []
    path = (location.common_dir(scope.base) / "info/exclude").resolve()
    old = file_edits.read(path)
    text, lines = old or "", ["# budmem install", f"/{local.path.parent.name}/{local.path.name}"]
    rule = "\n".join([*lines, ""])
    if (rule in text) == is_wanted:
        return []
    new = with_lines(text, lines, "\n") if is_wanted else text.replace(rule, "")
    return [Edit(path, old, new, "the rule that ignores the local settings")]


def _as_in_git(scope: InstallScope, edit: Edit) -> Edit:
    """Make an uninstall restore git's version of a settings file, if the settings are the same.

    Taking out budmem's settings can leave a list or the whole file empty, and the uninstall then
    removes that list or file. But the project may have had it, empty, before budmem was installed.
    Removing it would then show up as a needless diff. Writing the version from git's staging area
    avoids that.
    """
    with suppress(GitError, UnicodeDecodeError):
        if not scope.is_user:
            staged = git.as_checked_out(edit.path.parent, edit.path.name).decode()
            return edit._replace(new=staged) if say_the_same(staged, edit.new or "") else edit
    return edit


def _remove_empty_folders(folder: Path, top: Path) -> None:
    """Remove `folder` and then its parents, as long as they are empty, stopping before `top`.

    Only folders that an install could have made are removed, such as `.claude`, `hooks` or a
    skill's folder. A folder that is not empty must stay: a skill's folder, for example, may also
    hold a memory store.
    """
    with suppress(OSError):
        while folder != top and (
            folder.name.startswith(".")
            or folder.name in ("hooks", "plugins")
            or "skills" in folder.parts[-2:]
        ):
            folder.rmdir()
            folder = folder.parent


def pointer(base: Path, name: str, store: Path) -> Edit:
    """Return the edit that adds a short block about MEMORY.md to the rule file `name`.

    The block lets the agent of a teammate who has not installed budmem find the memory.
    """
    path = file_edits.confined(base / name, base)
    old = file_edits.read(path)
    text = old or ""
    folder = store.relative_to(base) if store.is_relative_to(base) else Path()
    body = (
        f"This project's memory is in `{(folder / 'MEMORY.md').as_posix()}`, with daily logs in"
        f" `{(folder / 'memory').as_posix()}/`. Read it before you start."
    )
    # Claude Code reads AGENTS.md only if there is no CLAUDE.md. So a new CLAUDE.md gets an
    # `@AGENTS.md` import, or creating it would hide the rules of AGENTS.md.
    if (
        name != "AGENTS.md"
        and (base / "AGENTS.md").is_file()
        and not _POINTER.sub("", text).strip()
    ):
        body += "\n\n@AGENTS.md"
    block = f"{_START}\n\n{body}\n\n{_END}"
    new, replaced = _POINTER.subn(
        lambda found: found["gap"] + block.replace("\n", lf_or_crlf(text)), text, count=1
    )
    return Edit(path, old, new if replaced else with_block(text, block), "a pointer to MEMORY.md")


def file_for_pointer(base: Path) -> str | None:
    """Return the name of the rule file that should point agents to MEMORY.md.

    Return None if CLAUDE.md or AGENTS.md already mentions MEMORY.md.
    """
    texts = dict(_pointer_texts(base))
    if any("MEMORY.md" in text for text in texts.values()):
        return None
    return next((name for name in POINTER_FILES if (base / name).is_file()), POINTER_FILES[0])


def _without_pointers(base: Path) -> Iterator[Edit]:
    for path, text in _pointer_texts(base):
        if (rest := _POINTER.sub("", text)) != text:
            yield Edit(path, text, rest if rest.strip() else None, "the pointer to MEMORY.md")


def _pointer_texts(base: Path) -> Iterator[tuple[Path, str]]:
    for name in POINTER_FILES:
        with suppress(StoreError, OSError):
            path = file_edits.confined(base / name, base)
            yield path, file_edits.read(path) or ""
