"""A pre-commit hook that runs `budmem check --staged`, beside any existing hook.

A shell script gets a few lines at its top, so its name, its folder and its own `exit` or `exec`
work as before. Any other hook is renamed, and run by a script of ours. Where a hook manager
generates the hook, the check goes into the script that this manager runs.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from budmem.errors import StoreError
from budmem.store import disk, location, sparse_checkout
from budmem.store.git import git, privacy, runner
from budmem.store.store import Store

_NAME = "pre-commit"
_KEPT = "pre-commit.before-budmem"
_IN_CONFIG = "Git's setting "
# The name of a file in the store's state folder. It exists if the user has installed the pre-commit
# check in this clone.
_WANTED = "git-hook"
_BY_HAND = re.compile(r"(?m)^[^#\n]*\bbudmem\b([^#\n]*)\bcheck\b(?![^#\n]*--base)")
_ANY_CHECK = re.compile(rb"(?s)# budmem: start of the check.*?(?:# budmem: end of the check|\Z)")
_SCRIPT = f"""\
#!/bin/sh
# Written by budmem. `budmem uninstall` removes it.
kept="$(dirname "$0")/{_KEPT}"
if [ -x "$kept" ]; then exec "$kept" "$@"; fi
""".encode()
_SHELL = re.compile(rb"#! ?(?:\S*/env +(?:-S +)?|\S*/)(?:ba|da|z|k|a)?sh(?: [^\r\n]*)?\n")
_READS_ITS_NAME = re.compile(
    rb"(?i)basename\W{0,6}(?:0|sys\.argv|process\.argv|program_name|__file__)|\$\{0##"
)

_LEFTHOOK_FILES = ("lefthook*.*", ".lefthook*.*", ".config/lefthook*.*")
# The pre-commit tool renames an existing hook to this, and runs that file before its own hooks.
_LEGACY = "pre-commit.legacy"


class HookManager(NamedTuple):
    """A tool such as husky that generates git's hooks, overwriting any lines added to them."""

    name: str
    script: Path | None  # the shell script that the manager runs and never rewrites, if any
    settings: tuple[Path, ...] = ()
    is_active: bool = True  # whether the manager has been set up in this clone


def install(store: Store) -> str:
    """Add `budmem check --staged` to this clone's pre-commit hook.

    Return a message that says what was done, or what the user must do by hand.
    """
    if store.repo is None:
        raise StoreError(
            f"{store.root} is not in a git repository, so there is no commit to check."
        )
    hook, manager, holder = _find(store)
    if holder:
        done = f"{holder} already checks memory before each commit"
    elif hook.parent.exists() and not hook.parent.is_dir():
        raise StoreError(
            f"Git's hooks are switched off here, since core.hooksPath is {hook.parent}."
            " Unset that with `git config`, and try again."
        )
    elif manager and not manager.script:
        settings = _shown(store, manager.settings[0])
        done = (
            f"lefthook rewrites git's hooks, so add the check to {settings}:"
            "\n\npre-commit:\n  commands:\n    budmem:\n"
            f"      run: {json.dumps(_command(store), ensure_ascii=False)}"
        )
    else:
        script = manager.script if manager else None
        done = _add(store, script or hook, is_husky=bool(manager and manager.name == "husky"))
    if manager and manager.script and not manager.is_active:
        done += f". It runs once {manager.name} is set up in this clone"
    if manager and _file_with_check(store, [hook]):
        done += (
            f"\n{_shown(store, hook)} has the check too, until {manager.name} rewrites that file."
        )
    store.state_dir.mkdir(parents=True, exist_ok=True)
    (store.state_dir / _WANTED).touch()
    return done


def _add(store: Store, hook: Path, *, is_husky: bool) -> str:
    assert store.repo
    if not _is_own_folder(store.repo, hook.parent):
        raise _by_hand(store, f"{hook.parent} holds hooks for other repositories too")
    old = hook.read_bytes() if hook.is_file() else b""
    # husky runs its script with `sh`, so that script needs no shebang or executable bit.
    if (is_husky or (_SHELL.match(old) and os.access(hook, os.X_OK))) and not hook.is_symlink():
        _write(hook, old if hook.is_file() else None, _with_check(store, old))
        return f"Added the memory check to the top of {_shown(store, hook)}"
    kept = os.path.lexists(hook)
    if kept:
        if os.path.lexists(hook.with_name(_KEPT)) or _READS_ITS_NAME.search(old):
            raise _by_hand(store, f"{_shown(store, hook)} cannot be renamed safely")
        privacy.refuse_to_expose(hook, _KEPT)
        hook.rename(hook.with_name(_KEPT))
    _write(hook, None, _with_check(store, _SCRIPT))
    hook.chmod(0o755)
    then = f", and then runs the earlier hook, now {_KEPT}" if kept else ""
    return f"Wrote {_shown(store, hook)}, which checks memory before each commit{then}"


def uninstall(store: Store) -> str | None:
    """Remove budmem's check from the pre-commit hook, restoring the hook as it was before.

    Return a message that says what was done, or None if there was no check to remove.
    """
    if store.repo is None:
        return None
    (store.state_dir / _WANTED).unlink(missing_ok=True)
    hook, manager, _ = _find(store)
    files = dict.fromkeys([hook, *_durable_files(hook, manager)])
    return "\n".join(filter(None, (_take_out(store, file) for file in files))) or None


def status(store: Store) -> tuple[Literal["ok", "note", "failed"], str] | None:
    """Return a level and a message for `budmem doctor` on whether the pre-commit check runs.

    Return None if no hook has the check and the user never installed it in this clone.
    """
    if store.repo is None:
        return None
    hook, manager, holder = _find(store)
    is_run = (not manager or manager.is_active) and os.access(hook, os.X_OK)
    if holder and (is_run or holder.startswith(_IN_CONFIG)):
        return "ok", f"{holder} checks memory before each commit."
    if holder:
        remedy = (
            f"Set up {manager.name} in this clone."
            if manager
            else f"Make {_shown(store, hook)} executable."
        )
        return "note", f"{holder} has the check, but git does not run it. {remedy}"
    if manager and _file_with_check(store, [hook]):
        return (
            "failed",
            f"The check is in {_shown(store, hook)}, "
            f"and {manager.name} will overwrite or bypass that file.",
        )
    if (store.state_dir / _WANTED).exists():
        return "failed", "The check was asked for in this clone, but no pre-commit hook has it."
    return None


def _find(store: Store) -> tuple[Path, HookManager | None, str | None]:
    """Return the pre-commit hook's path, its hook manager, and where budmem's check is installed.

    The manager is a tool such as husky, or None if there is none. The third item is the name of a
    file or of a git setting, for use in messages. It is None if the check is not installed.
    """
    # Ask git for the hooks folder, because `core.hooksPath` and worktrees can move it.
    folder = runner.output(store.base, "rev-parse", "--git-path", "hooks").rstrip(b"\r\n")
    hook = store.base / os.fsdecode(folder) / _NAME
    manager = _manager_of(store.base, hook)
    file = _file_with_check(store, _durable_files(hook, manager))
    return hook, manager, _shown(store, file) if file else _setting_with_check(store)


def _setting_with_check(store: Store) -> str | None:
    """Return a name for the `hook.<name>.command` setting that runs budmem's check, or None.

    Recent versions of git can define hooks in their config as well as in script files.
    """
    for name in runner.answer(store.base, "hook", "list", _NAME).splitlines():
        setting = f"hook.{name}.command"
        if _is_checked_by_hand(store, git.setting(store.base, setting)):
            return _IN_CONFIG + setting
    return None


def _manager_of(repo: Path, hook: Path) -> HookManager | None:
    """Return the tool (husky, pre-commit or lefthook) that generates git's hook, or None.

    A tool that the project uses but that is not yet set up in this clone is returned as inactive.
    """
    script = hook.read_bytes() if hook.is_file() else b""
    has_run = hook.with_name("h").is_file()
    if hook.parent.name == "_" and (has_run or hook.parent.parent.name == ".husky"):
        return HookManager("husky", hook.parent.with_name(hook.name), is_active=has_run)
    if b"File generated by pre-commit" in script:
        return HookManager(
            "pre-commit", hook.with_name(_LEGACY), (repo / ".pre-commit-config.yaml",)
        )
    settings = tuple(sorted(file for pattern in _LEFTHOOK_FILES for file in repo.glob(pattern)))
    if settings:
        return HookManager("lefthook", None, settings, is_active=b"lefthook" in script)
    if (repo / ".husky").is_dir() and hook.parent != repo / ".husky":
        return HookManager("husky", repo / ".husky" / hook.name, is_active=False)
    return None


def _durable_files(hook: Path, manager: HookManager | None) -> list[Path]:
    """Return the files in which budmem's check would run without being overwritten.

    With a hook manager, these are its user script and config files. Otherwise it is git's hook.
    """
    return list(filter(None, (manager.script, *manager.settings))) if manager else [hook]


def _take_out(store: Store, hook: Path) -> str | None:
    if hook.is_symlink() or not hook.is_file():
        return None
    old = hook.read_bytes()
    new = _check_pattern(store).sub(b"", old)
    if new == old:
        return None
    if new and new != _SCRIPT:
        _write(hook, old, new)
    elif new and os.path.lexists(hook.with_name(_KEPT)):
        os.replace(hook.with_name(_KEPT), hook)
    else:
        hook.unlink()
        return f"Removed {_shown(store, hook)}"
    return f"Took the memory check out of {_shown(store, hook)}"


def _is_own_folder(repo: Path, folder: Path) -> bool:
    """Whether a hooks folder belongs to this clone, so that budmem may write to it.

    A folder that resolves to a place in the work tree or the git folder belongs to the clone. So
    does an outside folder that the clone's own `core.hooksPath` setting names. But a folder that is
    reached through a symlink from the work tree to the outside does not. Anybody could have
    committed that link, to make budmem write elsewhere.
    """
    if any(
        folder.resolve().is_relative_to(top.resolve()) for top in (repo, location.common_dir(repo))
    ):
        return True
    named = runner.answer(repo, "config", "--local", "core.hooksPath")
    return bool(named) and not Path(os.path.normpath(folder)).is_relative_to(repo)


def _file_with_check(store: Store, files: Iterable[Path]) -> Path | None:
    """Return the first file that runs `budmem check` on this store, or None.

    Both the block that budmem installs and a command that the user wrote count.
    """
    for file in (file for file in files if file.is_file()):
        text = file.read_bytes()
        if _check_pattern(store).search(text) or _is_checked_by_hand(
            store, os.fsdecode(_ANY_CHECK.sub(b"", text))
        ):
            return file
    return None


def _is_checked_by_hand(store: Store, text: str) -> bool:
    """Whether a script's text has a `budmem check` command that covers this store.

    A command for the store at the repository root always counts, because it also checks the stores
    in subfolders, such as `packages/api`.
    """
    names = (options.partition("--store")[2].strip(" =\"'\\") for options in _BY_HAND.findall(text))
    return any(os.path.normpath(name) in (".", os.path.normpath(_place(store))) for name in names)


def _place(store: Store) -> str:
    """Return the store's path relative to the worktree root, which is where git runs hooks."""
    return "." if store.root == store.base else f"./{store.root.relative_to(store.base).as_posix()}"


def _command(store: Store) -> str:
    return f"budmem --store {shlex.quote(_place(store))} check --staged"


def _marks(store: Store) -> tuple[str, str]:
    place = ascii(_place(store))[1:-1]
    return f"# budmem: start of the check of {place}\n", f"# budmem: end of the check of {place}\n"


def _check_pattern(store: Store) -> re.Pattern[bytes]:
    return re.compile(".*?".join(map(re.escape, _marks(store))).encode(), re.DOTALL)


def _with_check(store: Store, script: bytes) -> bytes:
    start, end = _marks(store)
    check = f"""\
if ! command -v budmem >/dev/null 2>&1; then
  echo "budmem is not on PATH, so memory was not checked." >&2
elif [ -d {shlex.quote(_place(store))} ]; then
  {_command(store)} || exit 1
fi
"""
    first = script[: script.find(b"\n") + 1] if script.startswith(b"#!") else b""
    return first + os.fsencode(start + check + end) + script[len(first) :]


def _write(hook: Path, old: bytes | None, new: bytes) -> None:
    sparse_checkout.refuse_if_hidden(Path(os.path.realpath(hook)))
    if not disk.replace(hook, old, new):
        raise StoreError(f"{hook} has just been changed. Try again.")


def _by_hand(store: Store, reason: str) -> StoreError:
    return StoreError(
        f"{reason}, so it is left alone. Have your pre-commit hook run: {_command(store)}"
    )


def _shown(store: Store, hook: Path) -> str:
    return hook.relative_to(store.base).as_posix() if hook.is_relative_to(store.base) else str(hook)
