"""Find whether a name was removed, moved or given another value between two states of the code."""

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
# An entry may state a value for a name in the code, as in "timeout is 30". If the name is an
# ordinary word, the value must be within this many words after the name.
_CLOSE = 5
# If the name is not an ordinary word, as with `MAX_RETRIES`, the entry may state its value within
# this many words before or after the name.
_NEAR = 10
# Matches a token in which digits follow letters, such as `utf-8` or `retries=3`. Such tokens are
# skipped when looking for the value that an entry states. So "`timeout` is 30 with retries=3" is
# not read as saying that `timeout` is 3.
_NUMBER_OF_ANOTHER = re.compile(r"\b(?!v\d)[^\W\d]+[^\s\w,(]*\d[^\s,(]*")
# Matches the code between a name and its value: an assignment, a default, a version constraint, or
# the comma after a quoted name in a call such as `get("retries", 3)`.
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
# The units in which code may store an amount, as multiples of a second, a byte or a percent. For
# example, "5 minutes" in an entry may be 300 or 300000 in the code.
_UNITS = {
    "duration": (0.001, 1, 60, 3600, 86_400),
    "size": (1, 2**10, 2**20, 2**30),
    "share": (100,),
}


class Value(NamedTuple):
    text: str
    path: str
    # The code before the value, such as `self.size =`. An ordinary word such as "size" may name
    # many variables, so two values belong to the same variable only if their frames are equal. For
    # a distinctive name such as `MAX_SIZE`, the frame is "".
    frame: str
    # True if this is the only literal in its statement, as in `size = 3`. False if there are
    # several, as in `sizes = [3, 5]`.
    alone: bool


def values_of(file: SourceFile, citation: Citation) -> dict[Value, int]:
    """Map each literal that a file assigns to the cited name to the first line that does so."""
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
        # The literal after these keywords is a module's path, and not a value, so stop here.
        if token[0] in ("require", "import"):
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
    """Return whether the citation's sentence could be stating a value for the cited name."""
    after = citation.sentence.partition(citation.name)[2]
    # A value in an entry's code block is only an example. And if the name is followed by a member,
    # as `db` is in "db.port is 5432", the value belongs to the member.
    if citation.is_example or re.match(r"[./][^\W\d]", after):
        return False
    is_everyday = citation.kind == "word" and citation.name.isalpha()
    return not is_everyday or bool(_stated(_beside(citation)))


def _beside(citation: Citation) -> str:
    """Return the words around the cited name in its sentence, where its value may be stated.

    A name that is an ordinary word may be meant in its everyday sense, so only the few words right
    after it are returned.
    """
    before, _, after = citation.sentence.partition(citation.name)
    if citation.kind == "word":
        return " ".join(after.split()[:_CLOSE])
    return " ".join([*before.split()[-_NEAR:], *after.split()[:_NEAR]])


def states(citation: Citation, value: str) -> bool:
    """Return whether the citation's sentence says that the cited name has `value`.

    An amount matches in any unit, and a version matches by prefix: "Node 20" matches 20.11.
    """
    beside = _beside(citation)
    if value in _SWITCHES or value[0].isdigit():
        next_words = " ".join(citation.sentence.partition(citation.name)[2].split()[:2])
        return value in _stated(beside) or any(
            value.startswith(f"{each}.") for each in _stated(next_words)
        )
    if value == citation.name or value not in beside or not any(map(str.isalnum, value)):
        return False
    # A plain word such as "model" may just be part of the sentence, so it counts as a value only
    # after a quote, `=`, `:` or a word such as "is".
    lead = r"""(?:["'`]|[=:] ?|\b(?:is|are|be|to|as) )""" if value.isalpha() else r"(?<![\w./-])"
    return bool(re.search(rf"{lead}{re.escape(value)}(?![\w/-])", beside))


@lru_cache(maxsize=4096)
def _stated(sentence: str) -> set[str]:
    """Return the numbers in a text, and its on/off/null words as "true", "false" or "none".

    An amount with a unit is returned once for each unit that code may use: "1 minute" gives 60000,
    60, 1 and so on.
    """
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
    # "On" is usually a preposition, so it means true only after "is", "are" or "turned".
    said = (
        word
        for before, word in zip(["", *words], words, strict=False)
        if word != "on" or before in ("is", "are", "turned")
    )
    return numbers | {_SWITCH[word] for word in said if word in _SWITCH}


def _number(digits: str) -> str:
    return re.sub(r"(?:\.0+)+$", "", re.sub("[_,]", "", digits[:_LONGEST_NUMBER]))


# A name that occurs in more code files than this probably refers to many different things, so a
# value in any one of those files says nothing about it.
_COMMON = 40
_MOST_LEFTOVER_FILES = 3
_QUOTED = 120


class Loss(NamedTuple):
    """A code change that makes an entry outdated.

    The entry mentions a name from the code, such as `MAX_RETRIES`. That name has since been
    removed, moved to another file, or given a new value.
    """

    kind: Literal["gone", "moved", "value"]
    name: str
    words: str
    held: Callable[[SourceFile], bool]  # whether a version of a file still has what was lost
    paths: Sequence[str]  # the files that had the name or the value before the change
    # The new value. The user can dismiss a report of this change by confirming the entry. The value
    # is part of the report's hash, so a further change of the value is reported anew.
    state: str = ""


def is_common(paths: Iterable[str], kind: Kind) -> bool:
    return sum(role_of(path) == Role.CODE and may_declare(path, kind) for path in paths) > _COMMON


def find_loss(
    code: Code, citation: Citation, then: list[File], now: list[File], *, common: bool
) -> Loss | None:
    """Return how a cited name was removed, moved or given another value, or None if it was not.

    `then` and `now` are the files that may contain the name, when the entry was written and today.
    `common` means that the name is in very many files. Then only two things are checked: whether it
    left the file that the entry names, and whether its version in a manifest changed.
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
    """Return a loss if the name was in the code and no longer is, or else None.

    A name that was only ever in tests counts as gone once it has left the tests.
    """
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
    """Return whether `files` used `citation.name` as an identifier.

    `citation.name` is a name that an entry mentions. It does not count as an identifier if the
    files had it only as a word in prose. Nor does it count if it was only a quoted suffix, as
    `_test` is in `endswith("_test")`.
    """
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
    # If tests only used the name and never defined it, its removal does not outdate the entry.
    if role == Role.TEST:
        return False
    could_be_prose = name[0].isalpha() and name.replace("-", "").isalpha()
    return not (could_be_prose and all(file.only_says(name) for file in files))


def _file_gone(code: Code, citation: Citation, then: list[File], now: list[File]) -> Loss | None:
    """Return a loss if a file was named after the cited name and is gone, or else None.

    Some names, such as a plug-in's, exist only as a file's name. There is no loss while any code
    still mentions the name.
    """
    name = citation.name
    # An entry that says `_client` may mean a suffix, as in `http_client`, and not a file. So a name
    # with a leading underscore is not matched against file names.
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
    """Return a loss if the cited name was a dependency and is in no manifest now, or else None.

    A few code files may still mention the name, as long as none imports it.
    """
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
    """Return a loss if the name is no longer in the file where the entry says it is, or else None.

    For example, the entry says "`parse_day` is in dates.py", and dates.py no longer has that name.
    """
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
    """Return a loss if the code has changed the value that the entry states for the name.

    Return None unless the old code had the stated value and the present code has a different one.
    """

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
