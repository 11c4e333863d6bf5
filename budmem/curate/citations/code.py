"""A repository's files as they are and as they were, and which of them have a name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from budmem.curate.citations.source_file import SourceFile
from budmem.store.git.versions import Versions

_KEPT_FILES = 1024
_SEPARATED = bytes(byte + 32 * (65 <= byte <= 90) if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


class File(NamedTuple):
    path: str
    blob: str


class Code:
    """Each version of a file is read once, for all the names together. So the cost does not grow with their number."""

    def __init__(self, versions: Versions, names: Iterable[str]) -> None:
        self._versions = versions
        self._wanted = {word for name in names for word in _words(name)}
        self._having = defaultdict[bytes, list[File]](list)
        self._readable: dict[File, bool] = {}
        self.source: Callable[[File], SourceFile] = lru_cache(maxsize=_KEPT_FILES)(self._source)

    def scan(self, file: File) -> bool:
        """Make a file known to `having`. False if it is binary or too large."""
        if file not in self._readable:
            data = self._versions.read(file.blob)
            self._readable[file] = data is not None
            for word in self._wanted.intersection((data or b"").translate(_SEPARATED).split()):
                self._having[word].append(file)
        return self._readable[file]

    def having(self, name: str, files: Mapping[str, str | None]) -> list[File]:
        """Those of some scanned files that have all the parts of a name, in any case."""
        rarest, *others = sorted((self._having.get(word, []) for word in _words(name)), key=len) or [[]]
        found = [file for file in rarest if files.get(file.path) == file.blob]
        return sorted(set(found).intersection(*others) if found else ())

    def _source(self, file: File) -> SourceFile:
        return SourceFile(file.path, self._versions.read(file.blob) or b"")


def _words(name: str) -> list[bytes]:
    return name.encode(errors="replace").translate(_SEPARATED).split()
