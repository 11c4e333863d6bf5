"""Sort the words of a simple command into options and operands."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from budmem.guards import syntaxes
from budmem.guards.guard import Dialect
from budmem.guards.syntaxes import Syntax

# In a program that is not known, a longer word such as `-force` is taken for one option.
_MOST_BUNDLED = 4
_OPTION = re.compile(r"(--?[^\s=-][^\s=]*)(?:=(.*))?", re.DOTALL)
ASSIGNMENT = re.compile(r"\w+=")


class Quoted(str):
    """A word that opened with a quote. After an option it is a value, whatever it looks like."""


class Option(NamedTuple):
    names: tuple[str, ...]  # as it is spelt, and then its other names
    mark: str  # as in `syntaxes`
    word: str  # the word that spells the option, alone or in a bundle
    position: int  # of that word
    owner: str  # the program, if the same name means something else after its first operand
    attached: str | None = None  # its value within the word
    following: str | None = None  # the next word, if that is no option

    @property
    def value(self) -> str | None:
        return self.following if self.attached is None else self.attached


class Operand(NamedTuple):
    """A word that is no option. It is "unsure" if it may be the value of the option before it."""

    word: str
    position: int
    role: Literal["operand", "value", "unsure"]
    option: Option | None = None  # the option right before the word


class Reading:
    """The `options` and the `operands` of a command. The first operand is the program."""

    def __init__(self, words: Sequence[str], dialect: Dialect = "posix") -> None:
        self.options: list[Option] = []
        self.operands: list[Operand] = []
        self._dialect: Dialect = dialect
        self._length = len(words)
        self._start("", Syntax(hands_over=True))
        self._options_ended = True
        for position, word in enumerate(words):
            before = self._option_before(position)
            if before and self._is_value(word, before):
                self._add_operand(word, position, before)
            elif word == "--" and not self._options_ended:
                self._options_ended = True
                self.operands.append(Operand(word, position, "unsure"))
            elif self._options_ended or not self._add_options(word, position):
                self._add_operand(word, position, before)

    def find(self, *names: str) -> Option | None:
        """Return the first option that has one of the names."""
        return next((each for each in self.options if not set(names).isdisjoint(each.names)), None)

    def arguments(self) -> list[Operand]:
        """Return the operands after the program, without the words that are surely values."""
        return [each for each in self.operands[1:] if each.role != "value" and each.word != "--"]

    def leading_options(self) -> tuple[list[Option], int]:
        """Return the options before the first argument, and its position, or else the end's."""
        arguments = self.arguments()
        end = arguments[0].position if arguments else self._length
        return [option for option in self.options if option.position < end], end

    def _start(self, name: str, syntax: Syntax) -> None:
        """Read the words that follow by the syntax of a program or of a subcommand."""
        self._name, self._syntax = name, syntax
        self._has_operand = self._options_ended = False

    def _option_before(self, position: int) -> Option | None:
        """Return the option whose value this word could be."""
        last = self.options[-1] if self.options else None
        if last and last.position == position - 1 and last.attached is None:
            return last
        return None

    def _is_value(self, word: str, before: Option) -> bool:
        # A script may quote every word, options included.
        is_set_apart = isinstance(word, Quoted) and not isinstance(before.word, Quoted)
        return before.mark in ("=", "/") or is_set_apart

    def _add_operand(self, word: str, position: int, before: Option | None) -> None:
        if before:
            self.options[-1] = before._replace(following=word)
        is_sure = self._syntax.is_complete and not self._has_operand
        if before and before.mark in ("=", "/"):
            self.operands.append(Operand(word, position, "value", before))
            if self._name.startswith("python") and before.names == ("-m",):
                self._start(word, syntaxes.syntax_of(word, self._dialect))
        elif before and (not is_sure or word.startswith("-")):
            self.operands.append(Operand(word, position, "unsure", before))
        else:
            self.operands.append(Operand(word, position, "operand", before))
            self._pass_operand(word)
        is_forced = word.startswith("+") and "+" in syntaxes.listed_options(self._syntax)
        if is_forced and self.operands[-1].role != "value":
            self.options.append(self._option("+", word, position, attached=""))

    def _pass_operand(self, word: str) -> None:
        if self._syntax.hands_over and ASSIGNMENT.match(word):
            return
        if self._syntax.hands_over:
            name = syntaxes.program(word, self._dialect)
            self._start(name, syntaxes.syntax_of(name, self._dialect))
        elif self._name == "git":
            self._start(f"git {word}", syntaxes.syntax_of(f"git {word}", self._dialect))
        else:
            self._has_operand = True

    def _add_options(self, word: str, position: int) -> bool:
        """Add the options that a word stands for, and say whether there were any."""
        spelt = word.replace(":", "=", 1) if self._syntax.is_cmdlet else word
        if self._is_bundle(word):
            self._add_bundle(word, position)
        elif found := _OPTION.fullmatch(spelt):
            name = found[1].lower() if self._syntax.is_cmdlet else found[1]
            self.options.append(self._option(name, word, position, found[2]))
        else:
            return False
        return True

    def _is_bundle(self, word: str) -> bool:
        if not (self._syntax.bundles and word.startswith("-") and word[1:2].isalnum()):
            return False
        if isinstance(word, Quoted) and " " in word:
            return False
        if self._syntax == syntaxes.UNKNOWN:
            return word[1:].isalpha() and len(word) <= 1 + _MOST_BUNDLED
        return True

    def _add_bundle(self, word: str, position: int) -> None:
        """Add an option for each letter, up to one whose value is the rest of the word."""
        for end, letter in enumerate(word[1:], start=2):
            option = self._option(f"-{letter}", word, position)
            is_last = option.mark in ("=", "/", "?") or not word[end : end + 1].isalnum()
            if is_last:
                self.options.append(option._replace(attached=word[end:].removeprefix("=") or None))
                return
            self.options.append(option)

    def _option(self, name: str, word: str, position: int, attached: str | None = None) -> Option:
        listed = syntaxes.listed_options(self._syntax)
        names, mark = listed.get(name, ((), ""))
        is_owned = self._syntax.hands_over or (self._name == "git" and name in listed)
        owner = self._name.rstrip("0123456789.*") if is_owned else ""
        return Option(tuple(dict.fromkeys((name, *names))), mark, word, position, owner, attached)
