"""Find how source files mention a name: in code or in prose, and declared or only used.

No language is parsed. The regular expressions match conventions that most languages share.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from budmem.store.git.code_history import Versions
from budmem.verifying.citations import Kind

_MOST_MENTIONS = 200  # the most mentions of one name that are examined in one file
_LONGEST_LINE = 400

_PROSE_PATH = re.compile(
    r"(?i)(?:^|/)(?:docs?|examples?|samples?|benchmarks?|dist|vendor|node_modules)/"
    r"|(?:^|/)(?:change|history|news|readme|licen[sc]e)[^./]*$"
    r"|\.(?:md|mdx|mdc|rst|adoc|svg|map|lock|sum|po|min\.js)$|-lock\.\w+$"
    r"|(?:^|/)(?!.*(?:requirements|constraints|cmakelists)).*\.txt$"
)
_TEST_PATH = re.compile(
    r"(?:^|[/_.-])(?:tests?|specs?|fixtures|testdata)(?:/|__/)|(?:^|/)test_|[._-](?:test|spec)\."
    r"|Tests?\."
)
_RUNNER_PATH = re.compile(r"(?i)(?:^|/)(?:(?:gnu)?makefile|justfile|package\.json|[^/]*\.mk)$")
_MANIFEST_PATH = re.compile(
    r"(?i)(?:^|/)(?:package\.json|composer\.json|pyproject\.toml|cargo\.toml|pom\.xml|build\.gradle"
    r"|setup\.(?:py|cfg)|go\.mod|gemfile|pipfile"
    r"|[^/]*requirements[^/]*\.(?:txt|in))$"
)
_COMMENT = re.compile(
    r"""(?m)^[ \t]*+(?:r?(\"\"\"|''')(?s:.{0,20000}?)\1|/\*(?s:.{0,20000}?)\*/)"""
    r"|(?:^|[ \t])(?:#(?![\[!]|define|if|include)|//|-- ).*"
)
_DEFINES = re.compile(
    r"\b(?:def|class|function|func|fn|fun|sub|struct|enum|trait|interface|type|module|const|let|var"
    r"|val|static)"
    r"(?: \([^)]*\))?[ *]+$"
)
# These two match the text before and after the name of a method that is defined without a keyword
# such as `def`, as in `public User find(String id) {`.
_MODIFIERS = re.compile(r"\s*(?!return|new|await|else)(?:[\w<>\[\],?]+ )*")
_METHOD = re.compile(r"\([^(){};]{0,500}\)(?:: ?[^\n={]{1,100}| throws [\w, ]{1,100})?\s*\{")
_IMPORTS = re.compile(
    r"""(?:^\s*(?:import|from|use|require)\b.*?[\s"'/]|\b(?:require|import)\(["'])$"""
)
_OPENS_ITEM = re.compile(r"""(?:^\s*|[\[,]\s*|[/:]|<artifactId>|^\s*gem )["']?$""")
_DEPENDENCY = re.compile(
    r"""(?:\[[^]]*\])?(?:["']?\s*(?:[<>=~!^]=|[<>]|[:=]\s*(?:\{|["'][~^>=]*\d)| v\d|:\d)"""
    r"""|["'],?\s*$|\s*$)"""
)
_PROSE_FOLLOWS = re.compile(r" (?!(?:as|from|in|is|if|and|or|not) )[A-Za-z]+ [A-Za-z]+\b(?![(.]\w)")


_KEPT_FILES = 1024
_AS_WORDS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
).lower()


class Role(IntEnum):
    ABSENT = 0
    PROSE = 1  # docs, changelogs, examples, lock files and comments
    TEST = 2
    CODE = 3


@lru_cache(maxsize=65_536)
def role_of(path: str) -> Role:
    if _PROSE_PATH.search(path):
        return Role.PROSE
    return Role.TEST if _TEST_PATH.search(path) else Role.CODE


@lru_cache(maxsize=65_536)
def is_manifest(path: str) -> bool:
    return bool(_MANIFEST_PATH.search(path))


def is_named(path: str, owner: str) -> bool:
    """Whether a file is named after a class or a module: `user_service.py` for `UserService`."""
    stem, name = (
        re.sub("[-_]", "", each).lower()
        for each in (path.rpartition("/")[2].partition(".")[0], owner)
    )
    return stem == name and role_of(path) == Role.CODE


def may_declare(path: str, kind: Kind) -> bool:
    return kind != "target" or bool(_RUNNER_PATH.search(path))


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self._roles: dict[tuple[str, Kind], Role] = {}

    @cached_property
    def code(self) -> str:
        """The text without its comments. Each line keeps its number."""
        return _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), self.text)

    def role(self, name: str, kind: Kind) -> Role:
        """Return the strongest way in which this file mentions a name.

        From strongest to weakest, that is in code, in a test, in prose or a comment, or not at all.
        """
        if (name, kind) not in self._roles:
            role = Role.ABSENT
            if any(_whole_words(self.text, name, kind)):
                role = role_of(self.path)
            if role > Role.PROSE and not any(_whole_words(self.code, name, kind)):
                role = Role.PROSE
            self._roles[name, kind] = role
        return self._roles[name, kind]

    def mentions(self, name: str, kind: Kind = "name") -> Iterator[tuple[int, str, int]]:
        """Yield each mention's line number, the text before it on that line, and its end offset."""
        line, position = 1, 0
        for found in islice(_whole_words(self.code, name, kind), _MOST_MENTIONS):
            line, position = line + self.code.count("\n", position, found.start()), found.start()
            before = self.code[max(0, position - _LONGEST_LINE) : position].rpartition("\n")[2]
            yield line, before, found.end()

    def line(self, number: int) -> str:
        return self.text.split("\n", number)[number - 1].strip()[:_LONGEST_LINE]

    def definitions(self, name: str) -> list[int]:
        """Return the line numbers at which `name` is defined as a function, type or variable."""
        return [
            line
            for line, before, end in self.mentions(name)
            if self._defines(before, end)
            or (not before and re.match(r"\s*(?::[^=]*)?=[^=]", self._rest_of_line(end)))
        ]

    def declares(self, word: str, kind: Kind) -> bool:
        """Return whether this file uses an ordinary word as the name of something in the code.

        That is so if the word is a build target (`lint` in a Makefile), an imported package, a
        dependency, or a type that the file defines. A word with punctuation also counts if it is
        quoted, as in `"dry-run"`.
        """
        befores = [before for _, before, _ in self.mentions(word, kind)]
        if befores and kind == "target":
            return True
        is_quoted = any(each.removesuffix("/").endswith(("'", '"')) for each in befores)
        if is_quoted and not word.isalnum():
            return True
        return (
            self.imports(word)
            or self.depends_on(word)
            or (word[0].isupper() and bool(self.definitions(word)))
        )

    def only_says(self, name: str) -> bool:
        """Return whether `name` occurs only in prose, such as a product's name in a description."""
        for _, before, end in self.mentions(name):
            is_quoted = before.count('"') % 2 or before.count("'") % 2
            inside_quoted_text = is_quoted and before.endswith(" ")
            if not inside_quoted_text and not _PROSE_FOLLOWS.match(self._rest_of_line(end)):
                return False
        return True

    def only_quotes(self, name: str) -> bool:
        """Return whether `name` occurs only at the end of strings, as in `endswith("_test")`."""
        return all(
            self._rest_of_line(end).startswith(("'", '"', "`")) for _, _, end in self.mentions(name)
        )

    def imports(self, word: str) -> bool:
        return any(_IMPORTS.search(before) for _, before, _ in self.mentions(word, "word"))

    def depends_on(self, word: str) -> bool:
        mentions = self.mentions(word, "word") if is_manifest(self.path) else ()
        return any(
            _OPENS_ITEM.search(before) and _DEPENDENCY.match(self._rest_of_line(end))
            for _, before, end in mentions
        )

    def _defines(self, before: str, end: int) -> bool:
        return bool(
            _DEFINES.search(before)
            or (_MODIFIERS.fullmatch(before) and _METHOD.match(self.code, end))
        )

    def _rest_of_line(self, position: int) -> str:
        return self.code[position : position + _LONGEST_LINE].partition("\n")[0]


def _whole_words(text: str, name: str, kind: Kind) -> Iterator[re.Match[str]]:
    """Yield the matches of `name` as a whole word.

    The character before a match is checked in Python, because a look-behind in the regex would be
    ten times as slow.
    """
    # Ignore case by lower-casing both sides, since `re.IGNORECASE` would be ten times as slow.
    if kind == "word":
        text, name = _folded(text), name.lower()
    for found in _pattern(name, kind).finditer(text):
        before = text[found.start() - 1] if found.start() else " "
        if not (before.isalnum() or before == "_") or (
            not found[0][0].isalnum() and found[0][0] != "_"
        ):
            yield found


@lru_cache(maxsize=2048)
def _folded(text: str) -> str:
    """Lower-case a text without changing any offset.

    "İ" is replaced first, because it is the only character whose lower case is longer.
    """
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=16_384)
def _pattern(name: str, kind: Kind) -> re.Pattern[str]:
    """Compile a regex for the spellings of a name: `--dry-run` also as "dry-run" and dry_run."""
    bare = "[-_]".join(map(re.escape, name.removeprefix("--").split("-")))
    if kind == "target":
        return re.compile(
            rf"""(?m)^(?!\.PHONY)(?:[\w.-]+ )*{bare}(?: [^:=\n]*)?:(?!=)|"{bare}"\s*:"""
        )
    if name.startswith("--"):
        as_identifier = rf"|{bare}(?!\w)" if "-" in name[2:] else ""
        return re.compile(rf"""--{bare}(?![\w-])|["']{bare}["']{as_identifier}""")
    return re.compile(rf"{bare}(?!\w)")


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
        self.unreadable: set[str] = set()  # paths of files that are binary or too large to read
        self.source: Callable[[File], SourceFile] = lru_cache(maxsize=_KEPT_FILES)(self._source)

    def note_file(self, file: File) -> None:
        """Read a file's present version, and record which of the indexed names it contains."""
        text = self._versions.read(file.blob)
        if text is None:
            self.unreadable.add(file.path)
        self._note(self._present, file.path, f"{file.path}\n{text or ''}".encode(errors="replace"))

    def note_change(self, path: str, lines: bytes) -> None:
        """Record which of the indexed names occur in `lines`, a file's diff with its context."""
        self._note(self._changed, path, lines)

    def having(self, name: str) -> set[str]:
        """Return the paths that now contain a name, ignoring case, in code or in comments alike."""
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
    """Return each spelling of a name as a list of lower-case words, in bytes.

    For example, `--dry-run` gives `[b"dry", b"run"]` and `[b"dry_run"]`.
    """
    ways = {name, name.lstrip("-").replace("-", "_")}
    return [
        words
        for way in ways
        if (words := way.encode(errors="replace").translate(_AS_WORDS).split())
    ]
