"""Where an output, such as an export or a site, must not be written."""

import os
from pathlib import Path

from budmem import config
from budmem.config import is_curated
from budmem.errors import StoreError
from budmem.store import location, other_stores
from budmem.store.store import WORK_DIR, Store

# A command such as `budmem export` may not write its output to a file with one of these names, in
# any folder. Overwriting .gitignore would not only lose settings, but also let git commit private
# files.
_CONTROL_FILES = (config.FILE_NAME, ".gitignore", ".gitattributes", ".gitmodules")


def refuse_if_reserved(store: Store, output: Path) -> None:
    """Raise if writing to `output` could damage the files of a memory store or of git.

    If `output` is a symbolic link, its target is checked too.
    """
    named = Path(os.path.realpath(output.parent), output.name)
    for path in dict.fromkeys((Path(os.path.normpath(named)), Path(os.path.realpath(named)))):
        if reason := _why_reserved(store, path):
            raise StoreError(
                f"{output} {reason}, so budmem writes no output there. Nothing was changed."
            )


def _why_reserved(store: Store, path: Path) -> str | None:
    parts = [part.lower() for part in path.parts]
    if ".git" in parts or (store.repo and _is_within(path, location.common_dir(store.repo))):
        return "is in git's own folder"
    if path.name.lower() in _CONTROL_FILES or _is_within(path, config.user_file()):
        return "is a file of settings"
    if WORK_DIR in parts or _is_within(path, config.data_dir()):
        return "is among budmem's own files"
    for each in _stores_near(store, path):
        for name in each.config.include:
            shared = location.included_root(each.root, name)
            # `shared` is another store, which `each` reads through its `include` setting. Writing
            # there is refused, unless the user has opened that store itself, as with --store.
            is_own = store.root.is_relative_to(shared) or each.root.is_relative_to(shared)
            if _is_within(path, shared) and not is_own:
                return "is in a shared store"
        # A .jsonl export is allowed in the logs folder, because budmem never reads one as memory.
        is_in_logs = _is_within(path, each.root / location.LOGS) and path.suffix != ".jsonl"
        if is_in_logs or is_curated(path.name) or _is_within(path, each.root / each.curated):
            return "is a part of a memory store"
    return None


def _stores_near(store: Store, path: Path) -> list[Store]:
    """Return the stores of this repository, and those of every folder above the path."""
    stores = other_stores.read_with_packages(store)
    # Try every parent, because outside a git repository `find_store` does not search upwards.
    for folder in path.parents:
        holder = location.find_store(folder)
        if holder and holder not in (each.root for each in stores):
            stores += other_stores.read_with_packages(Store(holder))
    return [each for each in stores if not each.included_by]


def _is_within(path: Path, top: Path) -> bool:
    """Whether `path` is `top` or lies below it, ignoring case as macOS and Windows do."""
    return Path(str(path).lower()).is_relative_to(os.path.realpath(top).lower())
