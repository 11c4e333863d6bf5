"""Which files of a repository have a name now, and which have changed near it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from budmem.store.git.versions import Versions
from budmem.verifying.source_file import SourceFile

_KEPT_FILES = 1024
_AS_WORDS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
).lower()


class File(NamedTuple):
    path: str
    blob: str


class Code:
    """An index of which files have which names. Each text is read once, for all the names."""

    def __init__(self, versions: Versions, names: Iterable[str]) -> None:
        self._versions = versions
        self._wanted = {word for name in set(names) for words in _spellings(name) for word in words}
        self._present = defaultdict[bytes, set[str]](set)
        self._changed = defaultdict[bytes, set[str]](set)
        self.unreadable: set[str] = set()  # binary, or too large
        self.source: Callable[[File], SourceFile] = lru_cache(maxsize=_KEPT_FILES)(self._source)

    def note_file(self, file: File) -> None:
        """Take in a file as it is now."""
        text = self._versions.read(file.blob)
        if text is None:
            self.unreadable.add(file.path)
        self._note(self._present, file.path, f"{file.path}\n{text or ''}".encode(errors="replace"))

    def note_change(self, path: str, lines: bytes) -> None:
        """Take in some lines that came or went, with those around them."""
        self._note(self._changed, path, lines)

    def having(self, name: str) -> set[str]:
        """The paths that have a name now, in any case and in any role."""
        return _paths(self._present, name)

    def changed_near(self, name: str) -> set[str]:
        return _paths(self._changed, name) - self.unreadable

    def _note(self, paths: defaultdict[bytes, set[str]], path: str, text: bytes) -> None:
        for word in self._wanted.intersection(text.translate(_AS_WORDS).split()):
            paths[word].add(path)

    def _source(self, file: File) -> SourceFile:
        return SourceFile(file.path, self._versions.read(file.blob) or "")


def _paths(paths: defaultdict[bytes, set[str]], name: str) -> set[str]:
    return {
        path
        for words in _spellings(name)
        for path in set.intersection(*(paths[word] for word in words))
    }


def _spellings(name: str) -> list[list[bytes]]:
    """The words of each way to write a name: `--dry-run` is also `dry_run`."""
    ways = {name, name.lstrip("-").replace("-", "_")}
    return [
        words
        for way in ways
        if (words := way.encode(errors="replace").translate(_AS_WORDS).split())
    ]
