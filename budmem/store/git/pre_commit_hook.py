"""A pre-commit hook that runs `budmem check --staged`, beside whatever hook is there.

A shell script gets a few lines at its top, so its name, its folder and its own `exit` or `exec` work as before. Any
other hook is renamed, and run by a script of ours.
"""

import os
import re
import shlex
from pathlib import Path

from budmem.errors import StoreError
from budmem.store import disk, location, sparse_checkout
from budmem.store.git import git
from budmem.store.store import Store

_NAME = "pre-commit"
_KEPT = "pre-commit.before-budmem"
_ADOPTED = "pre-commit.legacy"  # where `pre-commit install` moves the hook that it finds
_SCRIPT = f"""\
#!/bin/sh
# Written by budmem. `budmem uninstall` removes it.
kept="$(dirname "$0")/{_KEPT}"
if [ -x "$kept" ]; then exec "$kept" "$@"; fi
""".encode()
_SHELL = re.compile(rb"#! ?(?:\S*/env +(?:-S +)?|\S*/)(?:ba|da|z|k|a)?sh(?: [^\r\n]*)?\n")
_READS_ITS_NAME = re.compile(rb"(?i)basename\W{0,6}(?:0|sys\.argv|process\.argv|program_name|__file__)|\$\{0##")


def install(store: Store) -> str:
    """Add the check to the hook that git runs in this clone, and say what was done."""
    if store.repo is None:
        raise StoreError(f"{store.root} is not in a git repository, so there is no commit to check.")
    hook = _folder(store.repo) / _NAME
    if _holder(store, hook):
        return f"{_shown(store, hook)} already checks memory before each commit"
    if not _is_own_folder(store.repo, hook.parent):
        raise _by_hand(store, f"{hook.parent} holds hooks for other repositories too")
    old = hook.read_bytes() if hook.is_file() else b""
    if _SHELL.match(old) and os.access(hook, os.X_OK) and not hook.is_symlink():
        _write(hook, old, _with_check(store, old))
        return f"Added the memory check to the top of {_shown(store, hook)}"
    kept = os.path.lexists(hook)
    if kept:
        if os.path.lexists(hook.with_name(_KEPT)) or _READS_ITS_NAME.search(old):
            raise _by_hand(store, f"{_shown(store, hook)} cannot be renamed safely")
        hook.rename(hook.with_name(_KEPT))
    _write(hook, None, _with_check(store, _SCRIPT))
    hook.chmod(0o755)
    then = f", and then runs the earlier hook, now {_KEPT}" * kept
    return f"Wrote {_shown(store, hook)}, which checks memory before each commit{then}"


def uninstall(store: Store) -> str | None:
    """Leave the hook as it was before, and say what was done; None if it did not have the check."""
    if store.repo is None or (hook := _holder(store, _folder(store.repo) / _NAME)) is None:
        return None
    old = hook.read_bytes()
    new = _check_pattern(store).sub(b"", old)
    if new != _SCRIPT:
        _write(hook, old, new)
    elif os.path.lexists(hook.with_name(_KEPT)):
        os.replace(hook.with_name(_KEPT), hook)
    else:
        hook.unlink()
        return f"Removed {_shown(store, hook)}"
    return f"Took the memory check out of {_shown(store, hook)}"


def _folder(repo: Path) -> Path:
    """Git's answer allows for `core.hooksPath` and worktrees."""
    return repo / os.fsdecode(git.output(repo, "rev-parse", "--git-path", "hooks").rstrip(b"\r\n"))


def _is_own_folder(repo: Path, folder: Path) -> bool:
    """Whether a folder is inside this clone, or its own config names it, and not by way of a committed link."""
    if any(folder.resolve().is_relative_to(top.resolve()) for top in (repo, location.common_dir(repo))):
        return True
    named = git.answer(repo, "config", "--local", "core.hooksPath")
    return bool(named) and not Path(os.path.normpath(folder)).is_relative_to(repo)


def _holder(store: Store, hook: Path) -> Path | None:
    files = (file for file in (hook, hook.with_name(_ADOPTED)) if file.is_file() and not file.is_symlink())
    return next((file for file in files if _check_pattern(store).search(file.read_bytes())), None)


def _place(store: Store) -> str:
    """The store's path from the top of any worktree, which is where git runs a hook."""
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
    first, _, rest = script.partition(b"\n")
    return first + b"\n" + os.fsencode(start + check + end) + rest


def _write(hook: Path, old: bytes | None, new: bytes) -> None:
    sparse_checkout.refuse_if_hidden(Path(os.path.realpath(hook)))
    if not disk.replace(hook, old, new):
        raise StoreError(f"{hook} has just been changed. Try again.")


def _by_hand(store: Store, reason: str) -> StoreError:
    return StoreError(f"{reason}, so it is left alone. Have your pre-commit hook run: {_command(store)}")


def _shown(store: Store, hook: Path) -> str:
    return hook.relative_to(store.base).as_posix() if hook.is_relative_to(store.base) else str(hook)
