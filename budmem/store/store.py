"""A store's folder: reading its files, and writing them under its lock.

Readers take no lock. A writer gets the user's answers and the embeddings first, and holds the lock
only to read, change and replace a file. A step that writes two files orders them so that a crash
can leave a duplicate but loses nothing. A symlink is followed only to markdown inside the store.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from budmem import config
from budmem.config import CURATED, is_curated
from budmem.errors import StoreError
from budmem.store import disk, location, sparse_checkout
from budmem.text import globs

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from budmem.entry import Origin

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_FILE_LINES = 500_000
_LIMIT = "the limit of 20 MB or 500,000 lines for a file"
WORK_DIR = ".budmem"
_REWRITE_ATTEMPTS = 5
# Detects UTF-16 and UTF-32 text, which can decode as UTF-8 without an error. It matches NULs that
# alternate with characters, and not the unbroken run of NULs that a crash can leave in a file.
_WIDE = re.compile(rb"[^\0]\0[^\0]\0|(?:[^\0]\0\0\0){2}")


class Store:
    """A folder of memory files.

    `seen_from` is the store that the user works in, if this store is opened alongside that one.
    `included_by` is the store whose `include` setting names this one, which makes this one a
    read-only shared store.
    """

    def __init__(
        self, root: Path, *, seen_from: "Store | None" = None, included_by: "Store | None" = None
    ) -> None:
        self.root, self.seen_from, self.included_by = root.resolve(), seen_from, included_by
        if os.path.isfile(self.root):
            raise StoreError(f"{root} is a file. A store is a folder.")
        self._config_stamp = self._stamp_config()
        self.config: config.Config = included_by.config if included_by else config.load(self.root)
        self.personal = self.root == location.personal_root()
        self.repo: Path | None = (
            None if self.personal else location.find_repo((included_by or self).root)
        )

    def reload_config(self) -> None:
        """Reload budmem.toml if it has changed. This is for long-running programs."""
        if not self.included_by and (stamp := self._stamp_config()) != self._config_stamp:
            self.config, self._config_stamp = config.load(self.root), stamp

    def _stamp_config(self) -> str | None:
        with suppress(OSError):
            return disk.stamp((self.root / config.FILE_NAME).stat())
        return None

    @property
    def exists(self) -> bool:
        return location.is_store(self.root)

    @cached_property
    def label(self) -> "Origin":
        """How this store relates to the store that the user works in. Used as `Entry.origin`.

        It is "project" for the user's current store, and "personal" for their personal store. It is
        "shared" for a store that an `include` setting names, "inherited" for a store in a parent
        folder, and "package" for a store in any other folder, such as `packages/api/`.
        """
        if self.personal or self.included_by:
            return "personal" if self.personal else "shared"
        if self.seen_from is None:
            return "project"
        return "inherited" if self.seen_from.folder.is_relative_to(self.folder) else "package"

    @cached_property
    def place(self) -> str:
        """This store's path relative to the store that the user works in. Used as `Entry.store`.

        It is "" for the user's current store and the personal store, and absolute for a store
        outside the repository.
        """
        if self.seen_from is None or self.personal:
            return ""
        is_near = self.root.is_relative_to(self.base)
        return Path(
            os.path.relpath(self.root, self.seen_from.root) if is_near else self.root
        ).as_posix()

    @property
    def base(self) -> Path:
        """The folder that entries' file links are relative to: the git root, if there is one."""
        return self.repo or (self.included_by or self).root

    @cached_property
    def folder(self) -> Path:
        """The folder where this store's entries apply, such as the git root or `packages/api`."""
        if self.included_by:
            return self.included_by.folder
        folder = location.folder_of(self.root)
        return folder if folder.is_relative_to(self.base) else self.root

    @property
    def is_for_a_package(self) -> bool:
        """Whether this store is for a folder below or beside that of the user's current store.

        An example is the store in `packages/api/`, when the user works at the repository's root or
        in `packages/web/`.
        """
        return bool(
            self.place and self.seen_from and not self.seen_from.folder.is_relative_to(self.folder)
        )

    def lies_within(self, other: "Store") -> bool:
        """Whether this store is for a subfolder of `other`, and so may override `other`'s rules.

        This is false if either store is the personal store, or is named by an `include` setting.
        """
        are_projects = not any(each.personal or each.included_by for each in (self, other))
        return are_projects and other.folder in self.folder.parents

    def excludes(self, path: str) -> bool:
        """Whether the `exclude` setting matches a path, which is relative to the git root."""
        return any(globs.covers(pattern.lstrip("/"), path) for pattern in self.config.exclude)

    @property
    def curated(self) -> str:
        """The file name of MEMORY.md, in the letter case that it has on disk."""
        return max(filter(is_curated, location.names_in(self.root)), default=CURATED)

    @property
    def hidden(self) -> list[str]:
        """Return [warning] if a sparse checkout omits some of the store's files, or else []."""
        return [] if self.included_by else sparse_checkout.warnings(self.root, self.repo)

    @cached_property
    def state_dir(self) -> Path:
        """The folder for local state that survives `git clean` and the removal of this worktree.

        It may not have been created yet.
        """
        if not self.included_by:
            return location.state_dir(self.root, self.repo)
        name = (
            self.root.relative_to(self.base) if self.root.is_relative_to(self.base) else self.root
        )
        return self.clone_state_dir / "shared" / location.path_key(name)

    @property
    def clone_state_dir(self) -> Path:
        """The folder for the state that all the stores of a clone share."""
        return location.state_dir(self.base, self.repo)

    def work_dir(self) -> Path:
        """Return the folder for the index and lock: `.budmem/`, or a fallback in `state_dir`."""
        return (not self.included_by and self._own_work_dir()) or self._local_work_dir()

    def index_dir(self) -> Path:
        """Return the folder for the search index, which is normally the store's `.budmem/`.

        The exception is the store of a monorepo package, such as `packages/api/`, when it is read
        from outside that package. If it has no `.budmem/` yet, its index goes under `state_dir`.
        Merely reading must not create a folder in the package, because the package may be a test
        fixture, or may be included by another package.
        """
        is_untouched = self.label == "package" and not os.path.lexists(self.root / WORK_DIR)
        return self._local_work_dir() if is_untouched else self.work_dir()

    def _local_work_dir(self) -> Path:
        folder = self.state_dir / "work" / location.path_key(self.root)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _own_work_dir(self) -> Path | None:
        folder = self.root / WORK_DIR
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            items = {item.name: item for item in os.scandir(folder)}
            if not folder.is_symlink() and not any(
                item.is_symlink() or item.is_dir() for item in items.values()
            ):
                # Write .gitignore if it is missing or empty. It can be empty if the disk was full
                # during an earlier write.
                if ".gitignore" not in items or not items[".gitignore"].stat().st_size:
                    (folder / ".gitignore").write_bytes(b"*\n")
                if os.access(folder, os.W_OK):
                    return folder
        return None

    def resolve(self, path: str, *, within: Path | None = None) -> Path:
        """Return the absolute form of `path`, which is relative to the store, resolving symlinks.

        Raise if the result is in `.git`, or is outside the folder `within`, which defaults to the
        store's root. Also raise if `path` is a symlink to anything but a markdown file or a folder.
        """
        top, given = within or self.root, self.root / path
        real = Path(os.path.realpath(given))
        markdown = real.suffix.lower() in (".md", ".mdc") or os.path.isdir(real)
        inside = real.is_relative_to(top) and ".git" not in (
            part.lower() for part in real.relative_to(top).parts
        )
        if not inside or (not markdown and os.path.islink(given)):
            raise StoreError(
                f"{path} is a link that leads out of the store, so budmem leaves it alone."
            )
        return real

    def read(self, path: str) -> str:
        """Return a file's text, or "" if it is missing.

        The file may be outside the store's folder, anywhere in the repository. For a store that an
        `include` setting names, it must be inside the store's folder.
        """
        real = self.resolve(path, within=self.root if self.included_by else self.base)
        return decode(self._read_bytes(path, real) or b"", path)

    def _read_bytes(self, path: str, real: Path) -> bytes | None:
        try:
            if real.exists() and not real.is_file():
                raise StoreError(f"{path} is not a regular file.")
            if real.exists() and real.stat().st_size > MAX_FILE_BYTES:
                raise too_large(path)
            return disk.read_bytes(real)
        except OSError as error:
            raise StoreError(f"{path} cannot be read: {error.strerror}.") from None

    def refuse_if_included(self) -> None:
        if self.included_by:
            raise StoreError(
                f"{self.place} is a shared store, which budmem only reads. "
                "Make the change in the repository that it"
                f" comes from, or in place with `budmem --store {self.root}`."
            )

    @cached_property
    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.work_dir() / "lock", timeout=self.config.lock_timeout)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the store's write lock. Never wait for user input or a model while holding it."""
        self.refuse_if_included()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except TimeoutError:
            seconds = self.config.lock_timeout
            raise StoreError(
                f"Another budmem has held this store's lock for {seconds} seconds. Try again."
            ) from None
        except OSError as error:
            raise StoreError(f"{self.root} cannot be written to: {error.strerror}.") from None
        try:
            if self._lock.lock_counter == 1:
                self._sweep()
            yield
        finally:
            self._lock.release()

    def _sweep(self) -> None:
        """Delete the temporary files that a killed writer left behind."""
        for folder in (".", location.LOGS, location.ARCHIVE):
            with suppress(OSError, StoreError):
                (self.resolve(folder) / disk.TEMPORARY).unlink()

    def rewrite(self, path: str, change: Callable[[str], str]) -> bool:
        """Replace a file's text with `change(text)`, and return whether the file changed.

        If an editor saves the file meanwhile, `change` is called again.
        """
        with self.locked():
            real = self.resolve(path)
            for _ in range(_REWRITE_ATTEMPTS):
                old = self._read_bytes(path, real)
                new = change(decode(old or b"", path)).encode()
                if new == (old or b""):
                    return False
                if old is None:
                    sparse_checkout.refuse_if_hidden(real)
                if _is_too_large(new):
                    raise StoreError(
                        f"This would take {path} past {_LIMIT}, so it is as it was. Split it."
                    )
                if old is not None and not os.access(real, os.W_OK):
                    raise StoreError(f"{path} is read-only.")
                try:
                    if disk.replace(real, old, new):
                        return True
                except OSError as error:
                    raise StoreError(
                        f"{path} cannot be written: {error.strerror}. It is as it was."
                    ) from None
        raise StoreError(
            f"{path} keeps changing. Try again when the other program has finished with it."
        )

    def delete_if_empty(self, path: str) -> None:
        with self.locked(), suppress(FileNotFoundError):
            real = self.resolve(path)
            if not real.stat().st_size:
                disk.patiently(real.unlink)


def decode(data: bytes, path: str) -> str:
    if _is_too_large(data):
        raise too_large(path)
    try:
        text, wide = data.decode(), _WIDE.search(data) if b"\0" in data else None
        if not wide:
            return text
        start = wide.start()
    except UnicodeDecodeError as error:
        start = error.start
    line = len(data[: start + 1].splitlines())
    raise StoreError(
        f"{path} is not UTF-8 text at line {line:,}, so it is neither read nor written. "
        "Save it as UTF-8."
    )


def _is_too_large(data: bytes) -> bool:
    return len(data) > MAX_FILE_BYTES or max(data.count(b"\n"), data.count(b"\r")) > MAX_FILE_LINES


def too_large(path: str) -> StoreError:
    return StoreError(f"{path} goes past {_LIMIT}. Split it.")
