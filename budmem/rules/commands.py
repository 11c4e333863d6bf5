"""Match the words of a simple command against a `Forbid command`."""

import re
from collections.abc import Sequence
from functools import cache

from budmem.errors import InvalidInputError

ASSIGNMENT = re.compile(r"\w+=")
_QUOTES = str.maketrans("", "", "'\"\\")


def unquoted(text: str) -> str:
    return text.translate(_QUOTES)


def may_match(pattern: str, script: str) -> bool:
    """Whether an `unquoted` script has all of a pattern's words. If not, it need not be parsed."""
    pieces = unquoted(pattern).removeprefix("./").replace("*", " ").split()
    return not pattern.startswith("!") and all(piece in script for piece in pieces)


@cache
def words_of(pattern: str) -> list[str]:
    import shlex

    lexer = shlex.shlex(pattern, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = shlex.split(pattern)
        if list(lexer) == words and not any(word.strip(lexer.punctuation_chars) == "" for word in words):
            return words
    except ValueError:
        raise InvalidInputError("has a quote that is not closed") from None
    raise InvalidInputError("is not one simple command. Leave out |, &&, ; and redirections, or quote the word")


def matches(pattern: str, words: Sequence[str]) -> bool:
    """Whether the words start as the pattern does. A lone `*` is any number of words."""
    runs: list[list[str]] = [[]]
    for wanted in words_of(pattern):
        if wanted == "*":
            runs.append([])
        else:
            runs[-1].append(wanted)
    # Each run takes the first place that it fits, so nothing is ever tried twice.
    at = 0
    for number, run in enumerate(runs):
        starts = range(at, len(words) - len(run) + 1)[: None if number else 1]
        start = next((each for each in starts if all(_fits(w, words, each + n) for n, w in enumerate(run))), None)
        if start is None:
            return False
        at = start + len(run)
    return True


def named_in(rule: str) -> set[tuple[str, ...]]:
    """The commands that a rule names in backticks, as in "Regenerate it with `uv export > FILE`".

    They may write the files of its `Forbid edit`. Only the first paragraph counts, because an agent
    may merge more paragraphs into a rule.
    """
    spans = rule.partition("\n\n")[0].split("`")[1::2]
    return {tuple(span.partition(">")[0].split()) for span in spans} - {()}


def program(word: str, parts: int = 1) -> str:
    """The end of the path to a program."""
    return "/".join(word.split("/")[-parts:]).removesuffix(".exe")


def _fits(wanted: str, words: Sequence[str], position: int) -> bool:
    word = words[position]
    if position == 0 and not ASSIGNMENT.match(word):
        wanted = wanted.removeprefix("./").removesuffix(".exe")
        word = program(word, wanted.count("/") + 1)
    elif position == 0 and not ASSIGNMENT.match(wanted):
        return False
    if "*" not in wanted:
        return word == wanted
    from fnmatch import fnmatchcase

    return fnmatchcase(word, re.sub(r"[\[?]", r"[\g<0>]", wanted))
