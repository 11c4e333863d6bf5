"""Questions at a terminal: one alone, or a counted walk through several that can be taken back."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, TypeVar

import click

from budmem.cli import output
from budmem.entry import Entry

if TYPE_CHECKING:
    from budmem.recall.corpus import Corpus

Item = TypeVar("Item")
Result = TypeVar("Result")

UNDECIDED = 3  # the exit status when something needs a decision and was not written

TICK = output.styled("✓ ", fg="green")

_QUIT = {"quit": "stop here, and keep the answers so far"}
_UNDO = {"undo": "take back your last answer, and ask that again"}


@dataclass
class _Visit:
    """A walk's stop at one item."""

    position: int
    moves: Mapping[str, str]  # the answers that the walk adds to each question
    step: str = ""  # of the undo log
    has_asked: bool = False


_visit: ContextVar[_Visit | None] = ContextVar("visit", default=None)


class _Move(Exception):  # noqa: N818
    """The user has answered `undo` or `quit`. `walk` catches this."""


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and not output.wants_json()


def undecided(message: str) -> NoReturn:
    """End a command that needs an answer, and has nobody to ask."""
    output.notice(message)
    raise click.exceptions.Exit(UNDECIDED)


def choose(question: str, answers: Mapping[str, str], default: str) -> str:
    """List the answers with what each does, and return the one whose first letters are typed."""
    visit = _visit.get() or _Visit(0, {})
    visit.has_asked, moves = True, visit.moves
    offered = {**answers, **moves}

    def match(typed: str) -> str:
        typed = typed.strip().lower()
        if typed in offered:
            return typed
        matching = [answer for answer in offered if answer.startswith(typed)]
        if len(matching) != 1:
            raise click.UsageError(f"Answer {', '.join(matching or offered)}.")
        return matching[0]

    output.say(output.styled(question, bold=True))
    width = max(map(len, offered))
    for answer, effect in offered.items():
        output.say("  ", output.styled(answer.ljust(width), fg="green"), "  ", effect)
    answer = str(click.prompt("Answer", default=default, value_proc=match))
    if answer in moves:
        raise _Move(answer)
    return answer


def confirm(question: str, *, yes: str, no: str, default: bool = False) -> bool:
    """Ask for yes or no. `yes` and `no` say what each answer does."""
    return choose(question, {"yes": yes, "no": no}, "yes" if default else "no") == "yes"


def consent_to_end_guard(problem: str, without_terminal: str) -> None:
    """Return only if the user agrees to end a guard. Nobody else may decide that."""
    if not can_ask():
        undecided(without_terminal)
    output.say(problem)
    if not confirm("Go on?", yes="go on, and end those guards", no="change nothing"):
        output.say("Nothing was changed.")
        raise click.exceptions.Exit(1)


def done(*pieces: str) -> None:
    """Confirm what an answer has done."""
    output.say(TICK, *pieces)


def walk(
    items: Sequence[Item],
    visit: Callable[[Item], Result],
    corpus: "Corpus | None" = None,
    *,
    is_open: Callable[[Item], bool] = lambda item: True,
) -> list[Result]:
    """Count through the items, as "2 of 9", and return what `visit` made of each.

    `visit` shows an item, asks about it and confirms the outcome. Each of its questions also offers
    `undo` and `quit`, and after `quit` the list is shorter than `items`. What a visit writes to the
    memory is one step of `budmem undo`. Give `corpus` if visits write, so that the answer `undo`
    takes that step back. An item is passed over if it is not open when its turn comes.
    """
    from budmem.store.local import undo_log

    results: dict[int, Result] = {}
    asked: list[_Visit] = []
    position, is_again = 0, False
    while position < len(items):
        if not is_again and not is_open(items[position]):
            position += 1
            continue
        output.say("\n", output.styled(f"{position + 1:,} of {len(items):,}", reverse=True))
        now, is_again = _Visit(position, _UNDO | _QUIT if asked else _QUIT), False
        token = _visit.set(now)
        try:
            with undo_log.step() as now.step:
                results[position] = visit(items[position])
            position += 1
            if now.has_asked:
                asked.append(now)
        except _Move as move:
            if str(move) == "quit":
                output.say(f"Stopped, with {len(items) - position:,} left.")
                break
            if _take_back(corpus, asked[-1].step):
                position, is_again = asked.pop().position, True
                results = {at: result for at, result in results.items() if at < position}
        finally:
            _visit.reset(token)
    return list(results.values())


def _take_back(corpus: "Corpus | None", step: str) -> bool:
    """Undo what one visit wrote, if anything. Returns False if that is no longer possible."""
    from budmem.errors import BudmemError
    from budmem.operations.undo import is_recorded, undo

    try:
        if corpus and is_recorded(corpus, step):
            done("Undid the write that ", "; ".join(undo(corpus, step, by_user=True).did), ".")
    except BudmemError as error:
        output.notice(str(error))
        return False
    return True


def list_numbered(entries: Sequence[Entry]) -> None:
    for number, entry in enumerate(entries, 1):
        output.say(f"{number:3}. ", output.line(entry))


def pick(question: str, entries: Sequence[Entry]) -> list[Entry]:
    """List the entries with numbers, and return the entries that the user picks."""

    def read(typed: str) -> list[Entry]:
        words = {"all": f"1-{len(entries)}", "none": ""}
        picked: list[Entry] = []
        for part in words.get(typed.strip().lower(), typed).replace(",", " ").split():
            span = re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", part)
            if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(entries):
                raise click.UsageError(f"Give numbers from 1 to {len(entries)}, all or none.")
            picked += entries[int(span[1]) - 1 : int(span[2] or span[1])]
        return list(dict.fromkeys(picked))

    list_numbered(entries)
    prompt = f"{question} Give numbers such as 1 3-4, all, or none to stop"
    return list(click.prompt(prompt, default="none", value_proc=read))
