"""The values that code gives a name, and whether a sentence states one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from budmem.text.quantities import read_quantity
from budmem.verifying.citations import LITERALS, Citation
from budmem.verifying.source_file import SourceFile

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
