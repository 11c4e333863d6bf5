"""Sort a simple command's words into options and operands, and match it to a guard's patterns."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from budmem.errors import InvalidInputError
from budmem.guards import path_patterns, program_options
from budmem.guards.guard import Command, Dialect
from budmem.guards.program_options import Syntax

# For an unknown program, `-abcd` is split into single-letter options only up to this many letters.
# A longer word, such as `-force`, is read as one option.
_MOST_BUNDLED = 4
_OPTION = re.compile(r"(--?[^\s=-][^\s=]*)(?:=(.*))?", re.DOTALL)
ASSIGNMENT = re.compile(r"\w+=")
_SWITCHED_OFF = ("false", "$false")


class Quoted(str):
    """A shell word that started with a quote.

    After an unquoted option it is read as that option's value, even if it looks like an option.
    """


class Option(NamedTuple):
    names: tuple[str, ...]  # the name as typed, followed by its aliases
    # The character that follows the option in the tables of `program_options`, or "". For example,
    # "=" means that the option takes a value.
    mark: str
    word: str  # the word that contains the option, such as `-f` or `-uf`
    position: int  # the index of `word` in the command
    # The program that the option belongs to, if the name could mean something else later in the
    # command. In `git -C x switch -C y`, the first `-C` has the owner "git". The second belongs to
    # the subcommand, and like most options has the owner "".
    owner: str
    attached: str | None = None  # a value in the same word, as in `--name=value`
    following: str | None = None  # the next word, unless that is an option too

    @property
    def value(self) -> str | None:
        return self.following if self.attached is None else self.attached


class Operand(NamedTuple):
    """A word of a command that is not an option.

    Its `role` is "value" if it is the value of the option before it, "operand" if it is not, and
    "unsure" if it could be either.
    """

    word: str
    position: int
    role: Literal["operand", "value", "unsure"]
    option: Option | None = None  # the option right before the word


class Reading:
    """A command's words, parsed into `options` and `operands`. The first operand is the program."""

    def __init__(self, words: Sequence[str], dialect: Dialect = "posix") -> None:
        self.options: list[Option] = []
        self.operands: list[Operand] = []
        self.words = tuple(words)
        self.dialect: Dialect = dialect
        self.program = program_options.program(words[0], dialect) if words else ""
        # Begin as if the word `env` had just been read. Like the arguments of `env`, a command is
        # any number of `NAME=value` words followed by a program.
        self._name, self._syntax = "", Syntax(hands_over=True)
        self._has_operand, self._options_ended = False, True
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
        """Return the operands after the program, without `--` and known values of options."""
        return [each for each in self.operands[1:] if each.role != "value" and each.word != "--"]

    def leading_options(self) -> tuple[list[Option], int]:
        """Return the options before the first argument, and the index of that argument.

        If there is no argument, the index is the number of words.
        """
        arguments = self.arguments()
        end = arguments[0].position if arguments else len(self.words)
        return [option for option in self.options if option.position < end], end

    def _start(self, name: str) -> None:
        """Switch to the option syntax of the program or subcommand `name` for the next words."""
        self._name, self._syntax = name, program_options.syntax_of(name, self.dialect)
        self._has_operand = self._options_ended = False

    def _option_before(self, position: int) -> Option | None:
        """Return the option just before word `position`, if it has no value attached, or None."""
        last = self.options[-1] if self.options else None
        if last and last.position == position - 1 and last.attached is None:
            return last
        return None

    def _is_value(self, word: str, before: Option) -> bool:
        # A quoted word after an option is that option's value, as in `-m "fix"`. This does not hold
        # if the option is quoted too, as in `"-m" "fix"`. Some scripts quote every word, so their
        # quotes do not mark a value.
        is_set_apart = isinstance(word, Quoted) and not isinstance(before.word, Quoted)
        return before.mark in ("=", "/") or is_set_apart

    def _add_operand(self, word: str, position: int, before: Option | None) -> None:
        if before:
            self.options[-1] = before._replace(following=word)
        is_sure = self._syntax.is_complete and not self._has_operand
        if before and before.mark in ("=", "/"):
            self.operands.append(Operand(word, position, "value", before))
            if self._name.startswith("python") and before.names == ("-m",):
                self._start(word)
        elif before and (not is_sure or word.startswith("-")):
            self.operands.append(Operand(word, position, "unsure", before))
        else:
            self.operands.append(Operand(word, position, "operand", before))
            self._pass_operand(word)
        is_forced = word.startswith("+") and "+" in program_options.listed_options(self._syntax)
        if is_forced and self.operands[-1].role != "value":
            self.options.append(self._option("+", word, position, attached=""))

    def _pass_operand(self, word: str) -> None:
        if self._syntax.hands_over and ASSIGNMENT.match(word):
            return
        if self._syntax.hands_over:
            self._start(program_options.program(word, self.dialect))
        elif self._name == "git":
            self._start(f"git {word}")
        else:
            self._has_operand = True

    def _add_options(self, word: str, position: int) -> bool:
        """Record the options in a word such as `--force` or `-uf`. Return False if it has none."""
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
        if self._syntax == program_options.UNKNOWN:
            return word[1:].isalpha() and len(word) <= 1 + _MOST_BUNDLED
        return True

    def _add_bundle(self, word: str, position: int) -> None:
        """Record an option for each letter of a word such as `-uf`.

        Stop at an option that takes a value, since the rest of the word is that value.
        """
        for end, letter in enumerate(word[1:], start=2):
            option = self._option(f"-{letter}", word, position)
            is_last = option.mark in ("=", "/", "?") or not word[end : end + 1].isalnum()
            if is_last:
                self.options.append(option._replace(attached=word[end:].removeprefix("=") or None))
                return
            self.options.append(option)

    def _option(self, name: str, word: str, position: int, attached: str | None = None) -> Option:
        listed = program_options.listed_options(self._syntax)
        names, mark = listed.get(name, ((), ""))
        is_owned = self._syntax.hands_over or (self._name == "git" and name in listed)
        owner = self._name.rstrip("0123456789.*") if is_owned else ""
        return Option(tuple(dict.fromkeys((name, *names))), mark, word, position, owner, attached)


@cache
def words_of(pattern: str) -> list[str]:
    """Split a command pattern into words, as a shell would.

    Raise `InvalidInputError` unless it is one simple command. The message has no subject ("has a
    quote that is not closed"), so that the caller can put the pattern before it.
    """
    import shlex

    if not any(quote in pattern for quote in "'\""):
        # Turn the backslashes of a Windows path into slashes, or shlex would read them as escapes.
        pattern = re.sub(r"\\(?=\w|\.\w)", "/", pattern)
    lexer = shlex.shlex(pattern, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = shlex.split(pattern)
        if list(lexer) == words and not any(
            word.strip(lexer.punctuation_chars) == "" for word in words
        ):
            return words
    except ValueError:
        raise InvalidInputError("has a quote that is not closed") from None
    raise InvalidInputError(
        "is not one simple command. Leave out |, &&, ; and redirections, or quote the word"
    )


def first_match(patterns: Sequence[str], command: Command) -> str | None:
    """Return the first of `patterns` that matches a command.

    Return None if none does, or if an exception (`!pattern`) matches too.
    """
    own, exceptions = path_patterns.split(patterns)
    found = next((each for each in own if matches(each, command.words, command.dialect)), None)
    if found is None:
        return None
    # Try the exceptions with `--` removed as well, so that `!* --dry-run` also excepts
    # `npm run deploy -- --dry-run`. When in doubt, a command is allowed.
    readings = (command.words, [word for word in command.words if word != "--"])
    for exception in exceptions:
        if any(matches(exception, words, command.dialect) for words in readings):
            return None
    return found


def matches(pattern: str, words: Sequence[str], dialect: Dialect = "posix") -> bool:
    """Whether a command starts with a pattern's operands, and has its options in any position.

    A lone `*` matches any number of words. Options that the pattern does not name are ignored.
    """
    wanted = words_of(pattern)
    if wanted and wanted[0] != "*" and not (words and _is_program(wanted[0], words[0], dialect)):
        return False
    return _Match(wanted, words, dialect).holds()


class _Match:
    """Matches the words of a pattern (`wanted`) against the words of a command (`given`)."""

    def __init__(self, wanted: Sequence[str], words: Sequence[str], dialect: Dialect) -> None:
        self.wanted, self.given = Reading(wanted, dialect), Reading(words, dialect)
        self.dialect: Dialect = dialect
        self.first_star = wanted.index("*") if "*" in wanted else len(wanted)
        self.is_cmdlet = program_options.syntax_of(self.given.program, dialect).is_cmdlet

    def holds(self) -> bool:
        has_options = all(self._has(option, option.attached) for option in self.wanted.options)
        return has_options and self._has_operands()

    def _has(self, wanted: Option, value: str | None) -> bool:
        """Whether the command has the pattern's option `wanted`, with `value` if that is set."""
        for option in self.given.options:
            # The option must belong to the same program as in the pattern: the pattern `git -C`
            # must not match `git switch -C`. Skip this check for an option that follows a `*` in
            # the pattern, since the `*` may stand for a subcommand.
            if option.owner != wanted.owner and wanted.position < self.first_star:
                continue
            if value == wanted.attached and _fits(wanted.word, option.word):
                return True
            if not self._is_named(wanted.names[0], option):
                continue
            if not value and (option.attached or "").lower() not in _SWITCHED_OFF:
                return True
            if value and option.value is not None and self._is_word(value, option.value):
                return True
        return False

    def _is_named(self, name: str, option: Option) -> bool:
        spelt = option.names[0]
        is_shortened = self.is_cmdlet and (name.startswith(spelt) or spelt.startswith(name))
        return name in option.names or is_shortened

    def _has_operands(self) -> bool:
        """Whether the command starts with the pattern's operands, in order.

        A `*`, or a word that may be an option's value, can match in several ways. So the set of all
        possible positions is tracked, which avoids backtracking.
        """
        # `starts` holds every position that the match so far may have reached. Each is an index
        # into the command's operands, where the pattern's next operand will be tried.
        starts, after_star = {0}, False
        for wanted in self.wanted.operands:
            if wanted.word == "*":
                starts = set(range(min(starts), len(self.given.operands) + 1))
            else:
                reached: set[int] = set()
                if wanted.role != "value":
                    reached = self._ends(wanted, starts, after_star)
                if wanted.option and self._has(wanted.option, wanted.word):
                    reached |= starts
                if not reached:
                    return False
                starts = reached
            after_star = wanted.word == "*"
        return True

    def _ends(self, wanted: Operand, starts: set[int], after_star: bool) -> set[int]:
        """Match `wanted`, one operand of the pattern, and return the index after each match.

        The indexes are into the command's operands. `wanted` is tried at each index in `starts`. If
        the word there could be an option's value, the next operand is tried too, and so on. For
        example, in `git -C x push` this passes over `x` to reach `push`.
        """
        ends, is_in_reach = set(), False
        for number, operand in enumerate(self.given.operands):
            is_in_reach = is_in_reach or number in starts
            # The pattern `--body "*plan*"` must not match the command `--title "The plan"`. In
            # both, the role of the quoted word is "unsure": it may be an operand or an option's
            # value. Take the command's quoted word for a value, and do not match it here.
            both_unsure = wanted.role == operand.role == "unsure"
            is_quoted_value = both_unsure and isinstance(operand.word, Quoted)
            if is_in_reach and (operand.role != "value" or after_star) and not is_quoted_value:
                if number == 0:
                    fits = _is_program(wanted.word, operand.word, self.dialect)
                else:
                    fits = self._is_word(wanted.word, operand.word)
                if fits:
                    ends.add(number + 1)
            if operand.role == "operand":
                is_in_reach = False
        return ends

    def _is_word(self, wanted: str, word: str) -> bool:
        if self.is_cmdlet:
            wanted, word = wanted.lower(), word.lower()
        if self.dialect != "posix":
            wanted, word = (each.replace("\\", "/").removeprefix("./") for each in (wanted, word))
        return _fits(wanted, word)


def _is_program(wanted: str, word: str, dialect: Dialect) -> bool:
    """Whether a command's first word runs the program `wanted`, as `/usr/bin/git` runs `git`."""
    if ASSIGNMENT.match(word):
        return bool(ASSIGNMENT.match(wanted)) and _fits(wanted, word)
    wanted = program_options.as_path(wanted, dialect).removeprefix("./").removesuffix(".exe")
    parts = program_options.as_path(word, dialect).split("/")
    ending = "/".join(parts[-wanted.count("/") - 1 :])
    if _fits(wanted, ending) or _fits(wanted, program_options.without_ending(ending)):
        return True
    return dialect == "powershell" and ending in program_options.program_names(wanted)


def _fits(wanted: str, word: str) -> bool:
    """Whether a word matches a pattern's word. `./src/a.ts` and `src/a.ts` are the same word."""
    wanted = program_options.without_dot_slash(wanted)
    spellings = (word, program_options.without_dot_slash(word))
    if "*" not in wanted:
        return wanted in spellings
    glob = re.sub(r"[\[?]", r"[\g<0>]", wanted)
    return any(fnmatchcase(each, glob) for each in spellings)


def lifts_guards(words: Sequence[str]) -> bool:
    """Whether a command is `budmem allow`, alone or behind `uv run`, `uvx` or `python -m`."""
    for at, (before, word) in enumerate(pairwise(["run", *words])):
        if before in ("run", "-m", "uvx") and program_options.program(word, "cmd") == "budmem":
            return "allow" in words[at + 1 : at + 4]
    return False


def named_in(rule: str) -> set[tuple[str, ...]]:
    """Return the words of each command that a rule's text names in backticks.

    For "Regenerate it with `uv export > FILE`" the words are ("uv", "export"). Such a command is
    allowed to write the files that the rule forbids the agent to edit.

    Only the rule's first paragraph is read. An agent can append paragraphs to a rule, and must not
    be able to permit a command by naming it in one.
    """
    spans = rule.partition("\n\n")[0].split("`")[1::2]
    return {tuple(span.partition(">")[0].split()) for span in spans} - {()}
