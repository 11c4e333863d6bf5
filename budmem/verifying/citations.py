"""Find the paths and the names of code that an entry cites."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from budmem.entry import Entry
from budmem.review.dead_links import linked, paths_in
from budmem.text.negation import HEDGE, stretches
from budmem.text.sentences import statements, typed_words
from budmem.text.terms import STOP_WORDS

# The kinds of word in an entry that may refer to code. A "name" looks like code, such as
# `parse_day`. A "word" may be ordinary English, so it is treated as code only if the project
# declares it. A "target", such as `lint` in `make lint`, is treated as code only if a file like the
# Makefile defines it.
Kind = Literal["name", "word", "target"]

_MOST_SENTENCES = 60
_LONGEST_SENTENCE = 1000
_LONGEST_NAME = 100
LITERALS = ("true", "false", "none", "null", "nil")
_SPAN = re.compile(r"`+([^`]+)`+")
_FENCED = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)")
_NAME = re.compile(r"\w+://\S+|(?<![\w-])(?:--|@)?[^\W\d]\w*(?:[-./]\w+)*")
_CODE_SHAPE = re.compile(r"^--|^@|_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|\w\w\.\w\w")
# Matches "the", "a" or "an" before a word, which shows that the word is plain English and not a
# code name. In "the standard handler", "standard" is plain English. The pattern does not match "the
# standard package", because there `standard` may be a package's name.
_ARTICLE = re.compile(
    r"\b(?:[Tt]he|[Aa]n?) (?=[a-z]+ (?!package|library|module|crate|gem|dependency|option|setting))"
)
_TARGET = re.compile(
    r"\b(?:make|just|(?:npm|pnpm|yarn|bun) run|(?:pnpm|yarn)(?! run)) (\w[\w:-]*\w)"
)

# These two patterns recognise a word that is only a part of a name, by the text just before it or
# just after it. That text can be a wildcard (`*Error`), a placeholder (`{name}_id`), or words such
# as "the prefix".
_BEFORE_FRAGMENT = re.compile(
    r"""(?:(?<![*\w])\*[.-]?|\{\w+\}[.-]?|<\w+>[.-]?"""
    r"""|(?i:(?:(?:pre|suf)fix\w*:?"""
    r"""|(?:(?:pre|suf)fix\w*(?: \S+){0,4}|(?:start|begin|end)(?:s|n?ing)?)"""
    r""" (?:with|in)) [`"'.]*))$"""
)
_AFTER_FRAGMENT = re.compile(
    r"""[-./]?(?:\*(?!\*)|\$?\{\w+\})|[-.]<\w+>|-[`"']|[`"']?[ -](?:pre|suf)fix"""
)
_EMPHASIS = re.compile(r"(?<![\w*`])\*(\w(?:[^*`]*\w)?)\*(?![\w*`])")
# Matches where the reach of a negation ends. In "tests that cannot run are listed in X", it ends
# before "are", so X is not negated.
_END_OF_DENIAL = re.compile(
    r"(?<=\S) (?:is|are|and|when|where|if|while|then|since|so|by)\b|,(?!.*\bn?or\b)"
)
# How many characters before a name are searched for `_BEFORE_FRAGMENT`.
_LEAD_IN = 80


class Citation(NamedTuple):
    name: str
    kind: Kind
    sentence: str
    paths: tuple[str, ...]  # the file paths that the same sentence mentions
    # True if the name is in a fenced code block, where a value is only an example of use.
    is_example: bool = False

    @property
    def owner(self) -> str:
        """The class or module that qualifies the name in its sentence: `a` in `a.name`, or ""."""
        before, found, _ = self.sentence.partition(f".{self.name}")
        return re.split(r"\W", before[-_LONGEST_NAME:])[-1] if found else ""


class Citations(NamedTuple):
    names: list[Citation]
    # Each path that the entry mentions. The value is normally True. It is False if the entry only
    # forbids the path or says that it is gone, as in "Never import old/api.py".
    paths: dict[str, bool]
    is_whole: bool  # false if the entry is so long that only a part of it was read


def cited(entry: Entry, is_path: Callable[[str], bool]) -> Citations:
    """Return the code names and the paths that an entry mentions.

    An entry such as "Never use X" is not outdated when X is removed. So a name is left out if the
    entry forbids it or says that it is gone. A path of that kind is kept, with the value False in
    the result's `paths`.
    """
    names, paths, denied = list[Citation](), list[str](), set[str]()
    sentences = statements(entry.wording)
    prose = " ".join(_FENCED.sub("", entry.wording).split())
    has_code = bool(_FENCED.search(entry.wording))
    for sentence in (each[:_LONGEST_SENTENCE] for each in sentences[:_MOST_SENTENCES]):
        own = tuple(path for _, path in paths_in(sentence) if is_path(path))
        paths += own
        is_example = has_code and " ".join(sentence.split()) not in prose
        names += [
            Citation(name, kind, sentence, own, is_example) for name, kind in _names(sentence, own)
        ]
        if not HEDGE.search(sentence):
            denied.update(_denied(sentence))
    denied.update(part for word in list(denied) if "/" not in word for part in word.split("."))
    return Citations(
        [each for each in dict.fromkeys(names) if each.name.lower().lstrip("@") not in denied],
        {path: path.lower() not in denied for path in paths} | dict.fromkeys(linked(entry), True),
        len(sentences) <= _MOST_SENTENCES
        and all(len(each) <= _LONGEST_SENTENCE for each in sentences),
    )


def _denied(sentence: str) -> Iterator[str]:
    """Yield the words that a sentence forbids or says are gone, in lower case."""
    for stretch, is_negated in stretches(sentence):
        if is_negated:
            yield from typed_words(_END_OF_DENIAL.split(stretch)[0].lower())


def _names(sentence: str, paths: tuple[str, ...]) -> Iterator[tuple[str, Kind]]:
    yield from ((target, "target") for target in _TARGET.findall(sentence))
    # Strip markdown emphasis, so that its asterisks are not mistaken for wildcards.
    sentence = _EMPHASIS.sub(r"\1", sentence)
    spans = [range(*found.span(1)) for found in _SPAN.finditer(sentence)]
    everyday = {found.end() for found in _ARTICLE.finditer(sentence)}
    for found in _NAME.finditer(sentence):
        name = found[0]
        if (
            "://" in name
            or len(name) > _LONGEST_NAME
            or _is_fragment(found)
            or any(path.endswith(name) or name in path.split("/") for path in paths)
        ):
            continue
        in_backticks = any(found.start() in span for span in spans)
        is_called = sentence.startswith("(", found.end())
        is_code = in_backticks or is_called or bool(_CODE_SHAPE.search(name))
        if not is_code and found.start() in everyday:
            continue
        parts = name.split(".") if is_code and "/" not in name else []
        for each in dict.fromkeys([*parts, name]):
            if (
                len(each) > 2
                and each.lower() not in LITERALS
                and (each != name or each.lower() not in STOP_WORDS)
            ):
                yield each, "name" if is_code and "." not in each else "word"


def _is_fragment(found: re.Match[str]) -> bool:
    """Return whether a match is a prefix or a suffix of names, as `openai_` and `*Error` are.

    The code seldom contains such a fragment as a whole word, so its absence would not show that the
    entry is outdated.
    """
    name, sentence = found[0], found.string
    if name.endswith("_") and not name.startswith("_"):
        return True
    before = sentence[max(0, found.start() - _LEAD_IN) : found.start()]
    return bool(_BEFORE_FRAGMENT.search(before) or _AFTER_FRAGMENT.match(sentence, found.end()))
