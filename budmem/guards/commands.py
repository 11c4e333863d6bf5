"""Match a simple command against the patterns of a guard."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise

from budmem.errors import InvalidInputError
from budmem.guards import places, syntaxes
from budmem.guards.guard import Command, Dialect
from budmem.guards.options import ASSIGNMENT, Operand, Option, Quoted, Reading

_SWITCHED_OFF = ("false", "$false")


@cache
def words_of(pattern: str) -> list[str]:
    import shlex

    if not any(quote in pattern for quote in "'\""):
        pattern = re.sub(r"\\(?=\w|\.\w)", "/", pattern)  # a path as Windows spells it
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
    """Return the first of a field's patterns that matches a command, unless a `!pattern` does."""
    own, exceptions = places.split(patterns)
    found = next((each for each in own if matches(each, command.words, command.dialect)), None)
    if found is None:
        return None
    # Doubt lets a command through, so `!* --dry-run` also excepts `npm run deploy -- --dry-run`.
    readings = (command.words, [word for word in command.words if word != "--"])
    for exception in exceptions:
        if any(matches(exception, words, command.dialect) for words in readings):
            return None
    return found


def matches(pattern: str, words: Sequence[str], dialect: Dialect = "posix") -> bool:
    """Whether a command starts with a pattern's operands, and has its options in any position.

    A lone `*` is any number of words. Options that the pattern does not name are passed over.
    """
    wanted = words_of(pattern)
    if wanted and wanted[0] != "*" and not (words and _is_program(wanted[0], words[0], dialect)):
        return False
    return _Match(wanted, words, dialect).holds()


class _Match:
    """One pattern, tried on one command."""

    def __init__(self, wanted: Sequence[str], words: Sequence[str], dialect: Dialect) -> None:
        self.wanted, self.given = Reading(wanted, dialect), Reading(words, dialect)
        self.dialect: Dialect = dialect
        self.first_star = wanted.index("*") if "*" in wanted else len(wanted)
        name = syntaxes.program(words[0], dialect) if words else ""
        self.is_cmdlet = syntaxes.syntax_of(name, dialect).is_cmdlet

    def holds(self) -> bool:
        has_options = all(self._has(option, option.attached) for option in self.wanted.options)
        return has_options and self._has_operands()

    def _has(self, wanted: Option, value: str | None) -> bool:
        """Whether the command has an option, with a value if one is given."""
        for option in self.given.options:
            # After a `*`, the pattern does not say whose option it means.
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
        """Follow all the ways to match at once, so that nothing is tried twice."""
        starts, after_star = {0}, False  # the operands at which the rest of the pattern may start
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
        """Return the place after each operand that fits, passing over the values of options."""
        ends, is_in_reach = set(), False
        for number, operand in enumerate(self.given.operands):
            is_in_reach = is_in_reach or number in starts
            # `--body "*plan*"` in a pattern must not match `--title "The plan"`.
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
    """Whether a word is a path that ends as the wanted one does."""
    if ASSIGNMENT.match(word):
        return bool(ASSIGNMENT.match(wanted)) and _fits(wanted, word)
    wanted = syntaxes.as_path(wanted, dialect).removeprefix("./").removesuffix(".exe")
    parts = syntaxes.as_path(word, dialect).split("/")
    ending = "/".join(parts[-wanted.count("/") - 1 :])
    if _fits(wanted, ending) or _fits(wanted, syntaxes.without_ending(ending)):
        return True
    return dialect == "powershell" and ending in syntaxes.program_names(wanted)


def _fits(wanted: str, word: str) -> bool:
    if "*" not in wanted:
        return word == wanted
    return fnmatchcase(word, re.sub(r"[\[?]", r"[\g<0>]", wanted))


def lifts_guards(words: Sequence[str]) -> bool:
    """Whether a command is `budmem allow`, alone or behind `uv run`, `uvx` or `python -m`."""
    for at, (before, word) in enumerate(pairwise(["run", *words])):
        if before in ("run", "-m", "uvx") and syntaxes.program(word, "cmd") == "budmem":
            return "allow" in words[at + 1 : at + 4]
    return False


def named_in(rule: str) -> set[tuple[str, ...]]:
    """The commands that a rule names in backticks, as in "Regenerate it with `uv export > FILE`".

    They may write the files of its `Forbid edit`. Only the first paragraph counts, because an agent
    may merge more paragraphs into a rule.
    """
    spans = rule.partition("\n\n")[0].split("`")[1::2]
    return {tuple(span.partition(">")[0].split()) for span in spans} - {()}
