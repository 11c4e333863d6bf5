"""Rule out guards by the text of a line alone. Most lines then need no parser.

This runs before every command, so it uses no regular expression: compiling one would cost more than
the whole test.
"""

import os
from collections.abc import Sequence

from budmem.guards import patterns, places, syntaxes
from budmem.guards.guard import Call, Guard

_PUNCTUATION = str.maketrans(dict.fromkeys("!#$%&()*+,./:;<=>?@[]^`{|}~", " "))
_WRITERS = {"tee", "sed", "content", "ac", "out"}  # as in `Set-Content` and `Out-File`
_MOST_PATHS = 100
_MOST_LETTERS = 3  # in a pattern's `-abc`. A longer word may hold a value, or be one name.


class Line:
    """A shell line, without its quotes and its case."""

    def __init__(self, line: str) -> None:
        text = _unquoted(line)
        if "\\" in text:  # an escape, a slash of Windows, or a line end for `printf`
            readings = (text.replace("\\", ""), text.replace("\\", "/"), text.replace("\\n", "\n"))
            text = "\n".join(readings)
        self.text = text
        spaced = text.translate(_PUNCTUATION)
        self._words = set(spaced.replace("-", " ").split())
        short_options = (word for word in spaced.split() if word[0] == "-" and word[1:2] != "-")
        self._letters = set("".join(short_options))

    def may_match(self, pattern: str) -> bool:
        """Whether the line has something for each word of a pattern. No exception matches."""
        if pattern.startswith("!") or len(pattern) > patterns.MAX_LENGTH:
            return False
        words = _unquoted(pattern).replace("\\", "*").split()
        if not words or not self._has_program(words[0]):
            return False
        return all(
            self._has_option(word) if word.startswith("-") else self._has(word)
            for word in words[1:]
        )

    def may_write(self) -> bool:
        """Whether the line has a redirection to a file, or a program that writes a file."""
        if not self._words.isdisjoint(_WRITERS):
            return True
        targets = (part.lstrip() for part in self.text.split(">")[1:])
        return any(target and not target.startswith(("&", "/dev/", "$null")) for target in targets)

    def _has(self, word: str) -> bool:
        return all(piece in self.text for piece in word.removeprefix("./").split("*"))

    def _has_program(self, word: str) -> bool:
        """A plain name must be a whole word, since one as short as `rm` is part of many."""
        names = syntaxes.program_names(word.removesuffix(".exe"))
        if len(names) == 1 and not names[0].isalnum():
            return self._has(names[0])
        return any(self._words.issuperset(name.split("-")) for name in names)

    def _has_option(self, word: str) -> bool:
        name, _, value = word.partition("=")
        if self._has(name):
            return self._has(value)
        if name.startswith("--"):
            names = [name]
        elif name[1:].isalpha() and len(name) <= 1 + _MOST_LETTERS:
            names = [f"-{letter}" for letter in name[1:]]
        else:
            names = [name[:2]]
        return all(any(map(self._spells, syntaxes.option_names(each))) for each in names)

    def _spells(self, name: str) -> bool:
        return name[1] in self._letters if len(name) == 2 else name in self.text


def _unquoted(text: str) -> str:
    return text.replace("'", "").replace('"', "").lower()


def may_concern(guards: Sequence[Guard], call: Call, line: Line) -> bool:
    """Whether a call's command may run or write something that one of the guards forbids."""
    if any(line.may_match(pattern) for guard in guards for pattern in guard.forbid_commands):
        return True
    if not line.may_write():
        return False
    words = list(dict.fromkeys(places.words_in(call)))
    real = [os.path.realpath(call.folder / word) for word in words[:_MOST_PATHS]]
    paths = "\n".join([line.text, str(call.folder), *real]).replace(os.sep, "/").lower()
    for guard in guards:
        if places.may_cover([glob.lower() for glob in guard.forbid_edits], paths):
            return True
        if guard.forbid_texts and places.may_be_within(
            [glob.lower() for glob in guard.forbid_in], paths
        ):
            return True
    return False
