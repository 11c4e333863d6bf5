"""Keep an import from sharing ignored files that it finds in a folder or through an `@path`."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from budmem.bridges.records import Row
from budmem.store import Store
from budmem.store.git.privacy import private_paths, tell_left_out, why_private

log = logging.getLogger(__name__)


class PrivateFiles:
    """Decides which ignored files an import may read.

    A file's home is the store's file that takes its entries, and `home_of` gives that for a file's
    name. An ignored file is read only if git also ignores its home, or if it is `named`: the file
    that the user asked for.
    """

    def __init__(
        self,
        store: Store,
        home_of: Callable[[str], str],
        *,
        include_private: bool,
        named: Path | None = None,
    ) -> None:
        self._store, self._home_of, self._include_private = store, home_of, include_private
        self._named = named.resolve() if named else None
        self._ignored: set[str] = set()  # by the names that their rows have
        self.left_out: set[Path] = set()

    def unwanted(self, files: Iterable[Path]) -> set[Path]:
        """Return the files that an import must not read."""
        return self._unwanted({file: self._home_of(file.name) for file in files})

    def wanted(self, homes: Mapping[Path, str]) -> dict[Path, str]:
        """Return the files that may be read, with their homes. The others count as left out."""
        self.left_out |= self._unwanted(homes)
        return {file: home for file, home in homes.items() if file not in self.left_out}

    def _unwanted(self, homes: Mapping[Path, str]) -> set[Path]:
        if self._include_private:
            return set()
        files = {str(file.absolute()): file for file in homes if file.resolve() != self._named}
        ignored = [files[path] for path in private_paths(self._store, files)]
        self._ignored.update(map(shown_name, ignored))
        private_homes = private_paths(self._store, (homes[file] for file in ignored))
        return {file for file in ignored if homes[file] not in private_homes}

    def finish(self, rows: list[Row]) -> list[Row]:
        """Say what was left out, and mark the rows of the ignored files that were read."""
        if self.left_out:
            ignored = why_private(self._store, (str(file.absolute()) for file in self.left_out))
            tell_left_out(map(shown_name, ignored.values()))
            log.info("To share such a file, import it by its name, or give --include-private.")
        return [
            replace(row, record=row.record | {"private": True})
            if row.path in self._ignored
            else row
            for row in rows
        ]


def shown_name(file: Path) -> str:
    """Return a file's path from the working folder, if it lies there."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
