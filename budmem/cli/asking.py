"""Terminal prompts: single questions, and a numbered series of questions with undo and quit."""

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
    """The state that the function `walk` keeps while it asks the user about one item of a list."""

    position: int
    moves: Mapping[str, str]  # the extra answers for each question: `quit`, and maybe `undo`
    step: str = ""  # the id of the undo log step that groups the writes for this item
    has_asked: bool = False


_visit: ContextVar[_Visit | None] = ContextVar("visit", default=None)


class _Move(Exception):  # noqa: N818
    """The user has answered `undo` or `quit`. `walk` catches this."""


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and not output.wants_json()


def undecided(message: str) -> NoReturn:
    """Print `message` and exit with status 3: a decision is needed, but nobody can be asked."""
    output.notice(message)
    raise click.exceptions.Exit(UNDECIDED)


def choose(question: str, answers: Mapping[str, str], default: str) -> str:
    """Ask a multiple-choice question, and return the chosen key of `answers`.

    `answers` maps each answer to a description of its effect. The user may type any unique prefix.
    Inside `walk`, the extra answers `undo` and `quit` raise `_Move`.
    """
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
    """Ask the user to confirm a change that removes a guard, and exit unless they agree.

    Only the user may allow that, so with no terminal this prints `without_terminal` and exits.
    """
    if not can_ask():
        undecided(without_terminal)
    output.say(problem)
    if not confirm("Go on?", yes="go on, and end those guards", no="change nothing"):
        output.say("Nothing was changed.")
        raise click.exceptions.Exit(1)


def done(*pieces: str) -> None:
    """Print a tick mark and a message that says what the user's answer did."""
    output.say(TICK, *pieces)


def walk(
    items: Sequence[Item],
    visit: Callable[[Item], Result],
    corpus: "Corpus | None" = None,
    *,
    is_open: Callable[[Item], bool] = lambda item: True,
) -> list[Result]:
    """Call `visit` on each item under a counter such as "2 of 9", and return the results.

    `visit` shows an item, asks about it and reports the outcome. Each of its questions also offers
    `quit`, which returns the results so far, and `undo`, which goes back to the previous item asked
    about. The writes of one visit form one step of `budmem undo`. Pass `corpus` if visits write to
    the memory, so that answering `undo` reverts those writes. An item is skipped if `is_open`
    returns False when it is reached.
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
    """Revert the writes recorded under the undo log's `step`, if there are any.

    If that is no longer possible, print why and return False.
    """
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
