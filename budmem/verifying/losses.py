"""What has become of one name between two states of the code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from budmem.text.globs import ends_with
from budmem.verifying.citations import Citation, Kind
from budmem.verifying.source_file import (
    Code,
    File,
    Role,
    SourceFile,
    is_manifest,
    is_named,
    may_declare,
    role_of,
)
from budmem.verifying.values import Value, may_state, states, values_of

# A name in more files than this stands for many things, so no one value is about it.
_COMMON = 40
_MOST_LEFTOVER_FILES = 3
_QUOTED = 120


class Loss(NamedTuple):
    """Something that the code no longer has of a name."""

    kind: Literal["gone", "moved", "value"]
    name: str
    words: str
    held: Callable[[SourceFile], bool]  # whether a version of a file still has what was lost
    paths: Sequence[str]  # the files that had it
    state: str = ""  # the new value, so that a confirmed entry is reported if it changes again


def is_common(paths: Iterable[str], kind: Kind) -> bool:
    return sum(role_of(path) == Role.CODE and may_declare(path, kind) for path in paths) > _COMMON


def find_loss(
    code: Code, citation: Citation, then: list[File], now: list[File], *, common: bool
) -> Loss | None:
    """Return what the code has lost of a cited name, or None if the entry still holds.

    `then` and `now` are the files that may have the name, in the entry's time and today. A `common`
    name is in so many files that only its place, or its version in a manifest, means anything.
    """
    then, now = (
        [file for file in files if may_declare(file.path, citation.kind)] for files in (then, now)
    )
    if common:
        manifests = ([file for file in files if is_manifest(file.path)] for files in (then, now))
        return _moved(code, citation, then, now) or _value_changed(code, citation, *manifests)
    checks = (_gone, _file_gone, _dependency_dropped, _moved, _value_changed)
    return next(filter(None, (check(code, citation, then, now) for check in checks)), None)


def _sources(code: Code, files: list[File], role: Role) -> Iterator[SourceFile]:
    return (code.source(file) for file in files if role_of(file.path) == role)


def _has(citation: Citation, role: Role, file: SourceFile) -> bool:
    return file.role(citation.name, citation.kind) >= role


def _gone(code: Code, citation: Citation, then: list[File], now: list[File]) -> Loss | None:
    """Find a name that has left the code. One that only tests had must have left the tests too."""
    name, kind = citation.name, citation.kind
    for role in (Role.CODE, Role.TEST):
        held = partial(_has, citation, role)
        if any(map(held, _sources(code, now, role))):
            return None
        if had := list(filter(held, _sources(code, then, role))):
            if not _was_a_name_of(had, citation, role):
                return None
            left = [file.path for file in now if code.source(file).role(name, kind)]
            fate = "is gone"
            if left:
                place = "comments, as in" if role_of(left[0]) == Role.CODE else "places such as"
                fate += f" from the code, and left only in {place} {left[0]}"
            return Loss("gone", name, f"`{name}` {fate}", held, [file.path for file in had])
    return None


def _was_a_name_of(files: list[SourceFile], citation: Citation, role: Role) -> bool:
    """Tell whether some files had a citation as a name, and not as a word of prose or a suffix."""
    name, kind = citation.name, citation.kind
    if (
        name.startswith("_")
        and not name.endswith("_")
        and all(file.only_quotes(name) for file in files)
    ):
        return False
    if any(file.declares(name, kind) for file in files):
        return True
    if kind != "name":
        return False
    if any(file.definitions(name) for file in files):
        return True
    if role == Role.TEST:  # a name that tests only used, and did not define, proves nothing
        return False
    could_be_prose = name[0].isalpha() and name.replace("-", "").isalpha()
    return not (could_be_prose and all(file.only_says(name) for file in files))


def _file_gone(code: Code, citation: Citation, then: list[File], now: list[File]) -> Loss | None:
    """Find the loss of a name that was only a file's name, as a plug-in's often is."""
    name = citation.name
    # `_client` may be a suffix, and is no file's name.
    if citation.kind != "name" or name.startswith("_"):
        return None
    had, has = ([file.path for file in files if is_named(file.path, name)] for files in (then, now))
    if (
        not had
        or has
        or any(_has(citation, Role.CODE, each) for each in _sources(code, now, Role.CODE))
    ):
        return None
    return Loss(
        "moved", name, f"`{name}` is gone, with {had[0]}", lambda file: bool(file.text), had
    )


def _dependency_dropped(
    code: Code, citation: Citation, then: list[File], now: list[File]
) -> Loss | None:
    """Find a package that has left every manifest, even if a few files still have the word."""
    name, held = citation.name, partial(_has, citation._replace(kind="word"), Role.TEST)
    had = [
        file.path
        for file in then
        if is_manifest(file.path)
        and role_of(file.path) == Role.CODE
        and code.source(file).depends_on(name)
    ]
    if not had:
        return None
    left = list(filter(held, _sources(code, now, Role.CODE)))
    if len(left) > _MOST_LEFTOVER_FILES or any(
        is_manifest(file.path) or file.imports(name) for file in left
    ):
        return None
    return Loss(
        "gone", name, f"`{name}` is no longer a dependency", lambda file: file.depends_on(name), had
    )


def _moved(code: Code, citation: Citation, then: list[File], now: list[File]) -> Loss | None:
    """Find a name that has left the file in which the entry's sentence puts it."""
    held, name = partial(_has, citation, Role.TEST), citation.name

    def named(files: list[File]) -> list[str]:
        own = (file for file in files if any(ends_with(file.path, path) for path in citation.paths))
        return [file.path for file in own if held(code.source(file))]

    if citation.kind != "name" or not (had := named(then)) or named(now):
        return None
    old_homes, new_homes = (
        {file.path for file in _sources(code, each, Role.CODE) if file.definitions(name)}
        for each in (then, now)
    )
    home = min(new_homes - old_homes, default=None)
    words = f"`{name}` is no longer in {had[0]}"
    if home:
        words += f", but in {home}"
    return Loss("moved", name, words, lambda file: file.path in had and held(file), had)


def _value_changed(
    code: Code, citation: Citation, then: list[File], now: list[File]
) -> Loss | None:
    """Find a value that the entry states, and that the code gave the name but gives it no more."""

    def given(files: list[File]) -> dict[Value, tuple[SourceFile, int]]:
        sources = _sources(code, files, Role.CODE)
        return {
            value: (file, line)
            for file in sources
            for value, line in values_of(file, citation).items()
        }

    if not may_state(citation):
        return None
    changed = [file for file in then if file not in now]
    stated = [value for value in given(changed) if states(citation, value.text)]
    if not stated:
        return None
    new = given(now)
    gained = {value.text for value in new} - {value.text for value in given(then)}
    lost = [
        value
        for value in stated
        if not any(other.text == value.text and other.alone >= value.alone for other in new)
    ]
    if any(states(citation, text) for text in gained):
        return None
    for was in lost:
        rivals = [
            value
            for value in new
            if value.text != was.text
            and value.alone >= was.alone
            and value.frame == was.frame
            and (value.path == was.path or value.text in gained)
        ]
        if rivals:
            rival = max(rivals, key=lambda value: (value.text in gained, value.path == was.path))
            words = f"`{citation.name}` no longer has the value {was.text}: {_quote(*new[rival])}"
            state = " ".join(sorted({value.text for value in rivals}))
            return Loss(
                "value", citation.name, words, partial(_gives, citation, was), [was.path], state
            )
    return None


def _gives(citation: Citation, was: Value, file: SourceFile) -> bool:
    return any(
        value.text == was.text and value.alone >= was.alone for value in values_of(file, citation)
    )


def _quote(file: SourceFile, line: int) -> str:
    return f"{file.path}:{line} has `{file.line(line)[:_QUOTED]}`"
