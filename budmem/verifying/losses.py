"""What has become of one name between two states of the code: its place and its value."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from budmem.text.globs import ends_with
from budmem.text.quantities import read_quantity
from budmem.verifying.citations import LITERALS, Citation, Kind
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

_LONGEST_STATEMENT = 800
_LONGEST_CALL = 200
_LONGEST_NUMBER = 30
_CLOSE = 5  # words after an everyday word, among which its value stands
_NEAR = 10  # words on either side of a name, among which its value stands
# Digits after a letter belong to another name, or are its value: `utf-8`, `retries=3`.
_NUMBER_OF_ANOTHER = re.compile(r"\b(?!v\d)[^\W\d]+[^\s\w,(]*\d[^\s,(]*")
# What follows a name that is given a value: an assignment or a default, a bound on a version, or
# the next argument after the quoted name.
_GIVES = re.compile(
    r"""["'\]]{0,2}[ \t]*(?:==(?=\d)|[:?]?=(?![=>])|:(?!:)|\|\||\?\?"""
    r"""|(?:[<>~^]=? ?|[@ \t])(?=[v^]?\d))"""
    r"""|(?P<call>["'],)"""
)
_IN_CALL = re.compile(r"""\w\(\s*(?:["'][\w-]+["'],\s*)?["'][\w.-]+$""")
_TOKEN = re.compile(
    r"""(["'`])(?P<text>(?:\\.|(?!\1)[^\\\n])*)\1|(?P<number>\d[\d_]*(?:\.\d+)*)|[^\W\d]\w*"""
    r"""|[][(){},;\n]"""
)
_VERSION = re.compile(r"[\^~<>=v ]*(\d+(?:\.\d+)*)[\w.,<>=*^~ |-]*")
_SWITCHES = {"true": "true on enabled", "false": "false off disabled", "none": "none null nil"}
_SWITCH = {word: value for value, words in _SWITCHES.items() for word in words.split()}
# Code keeps an amount in any of these units, which are given in the smallest of its kind.
_UNITS = {
    "duration": (0.001, 1, 60, 3600, 86_400),
    "size": (1, 2**10, 2**20, 2**30),
    "share": (100,),
}


class Value(NamedTuple):
    text: str
    path: str
    # For a name that is an everyday word, the code before the value, such as `self.size =`. Only
    # values with the same frame are taken for values of the same thing.
    frame: str
    alone: bool  # it is its statement's only literal, and not one of a list of allowed values


def values_of(file: SourceFile, citation: Citation) -> dict[Value, int]:
    """Each literal that a file gives a name, with the first line to do so."""
    found: dict[Value, int] = {}
    is_everyday = citation.name.isalpha() and (citation.kind == "word" or citation.name.islower())
    for line, before, end in file.mentions(citation.name, citation.kind):
        gives = _GIVES.match(file.code, end)
        if gives and (
            not gives["call"] or _IN_CALL.search(file.code[max(0, end - _LONGEST_CALL) : end])
        ):
            frame = ""
            if is_everyday:
                frame = before.strip() + file.code[end - len(citation.name) : gives.end()]
            statement = file.code[gives.end() : gives.end() + _LONGEST_STATEMENT]
            literals = list(_literals(statement, in_call=bool(gives["call"])))
            for text in literals:
                found.setdefault(Value(text, file.path, frame, len(literals) == 1), line)
    return found


def _literals(statement: str, *, in_call: bool) -> Iterator[str]:
    depth = 0
    for token in _TOKEN.finditer(statement):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (token[0] in ",;\n" and not (depth or in_call)):
            return
        if token[0] in ("require", "import"):  # what follows is no value, but where one comes from
            return
        version = _VERSION.fullmatch(token["text"] or "")
        number = token["number"] or (version and version[1])
        if number:
            yield _number(number)
        elif token["text"]:
            yield token["text"]
        elif token[0].lower() in LITERALS:
            yield _SWITCH[token[0].lower()]


def may_state(citation: Citation) -> bool:
    """Tell whether the sentence can give the name a value at all."""
    after = citation.sentence.partition(citation.name)[2]
    if citation.is_example or re.match(r"[./][^\W\d]", after):  # a value after `a.b` is `b`'s
        return False
    is_everyday = citation.kind == "word" and citation.name.isalpha()
    return not is_everyday or bool(_stated(_beside(citation)))


def _beside(citation: Citation) -> str:
    """Return the words in which the name's value may stand.

    A word may be used in its everyday sense, so only what follows it closely counts.
    """
    before, _, after = citation.sentence.partition(citation.name)
    if citation.kind == "word":
        return " ".join(after.split()[:_CLOSE])
    return " ".join([*before.split()[-_NEAR:], *after.split()[:_NEAR]])


def states(citation: Citation, value: str) -> bool:
    """Tell whether the sentence gives the name a value, in any unit. "Node 20" states 20.11 too."""
    beside = _beside(citation)
    if value in _SWITCHES or value[0].isdigit():
        next_words = " ".join(citation.sentence.partition(citation.name)[2].split()[:2])
        return value in _stated(beside) or any(
            value.startswith(f"{each}.") for each in _stated(next_words)
        )
    if value == citation.name or value not in beside or not any(map(str.isalnum, value)):
        return False
    # A sentence may use a word such as "model" without meaning the string "model".
    lead = r"""(?:["'`]|[=:] ?|\b(?:is|are|be|to|as) )""" if value.isalpha() else r"(?<![\w./-])"
    return bool(re.search(rf"{lead}{re.escape(value)}(?![\w/-])", beside))


@lru_cache(maxsize=4096)
def _stated(sentence: str) -> set[str]:
    """Return the numbers and switches in some words. An amount comes in every unit of its kind."""
    own = _NUMBER_OF_ANOTHER.sub(" ", sentence.lower())
    words = re.findall(r"(?:\w|(?<=\d)[.,](?=\d))+|%", own)
    numbers = {_number(digits) for word in words for digits in re.findall(r"^v?(\d[\d_,.]*)", word)}
    for at in range(len(words)):
        if found := read_quantity(words[at : at + 2]):
            amount = found[0]
            numbers.update(
                f"{float(amount.value) / unit:.12g}" for unit in _UNITS.get(amount.kind, ())
            )
            if not amount.kind:
                numbers.add(amount.value)
    # "On" and "off" are mostly prepositions.
    said = (
        word
        for before, word in zip(["", *words], words, strict=False)
        if word != "on" or before in ("is", "are", "turned")
    )
    return numbers | {_SWITCH[word] for word in said if word in _SWITCH}


def _number(digits: str) -> str:
    return re.sub(r"(?:\.0+)+$", "", re.sub("[_,]", "", digits[:_LONGEST_NUMBER]))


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
