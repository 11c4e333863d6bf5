"""Print results and notices. Stored text gets here only as text: its control characters are spelled out."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from budmem.entry import (
    CONTROLS,
    AddResult,
    Entry,
    Match,
    file_of,
    is_guarding,
    marks,
    printable,
    to_json,
)
from budmem.filenames import is_curated
from budmem.text.plurals import count as count

if TYPE_CHECKING:
    from budmem.store import Store


class Styled(str):
    """Text that is already safe to print, with our own colours in it."""


def styled(text: str, **style: Any) -> Styled:
    return Styled(click.style(printable(text), **style))


def join(*pieces: str) -> Styled:
    return Styled(
        "".join(piece if isinstance(piece, Styled) else printable(piece) for piece in pieces)
    )


def say(*pieces: str) -> None:
    click.echo(join(*pieces))


def notice(*pieces: str) -> None:
    click.echo(join(*pieces), err=True)


def say_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False)
    click.echo(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def without_workflow_commands(text: str) -> str:
    """Break up what GitHub Actions would obey in a log: `::` at the start of a line, and `##[` anywhere."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")


class Notices(logging.Handler):
    """Shows what lower layers log, each message once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            notice(
                "Warning: " * (record.levelno >= logging.WARNING),
                without_workflow_commands(message),
            )


def moment(seconds: float) -> str:
    """A time of day, with its date unless that is today."""
    then = datetime.fromtimestamp(seconds)
    return f"{then:%H:%M}" if then.date() == date.today() else f"{then:%Y-%m-%d %H:%M}"


def file(entry: Entry) -> str:
    """The entry's file, as a sentence names it."""
    return f"your personal {entry.path}" if entry.is_personal else file_of(entry)


def place(entry: Entry) -> Styled:
    """`path:line`, the id, and what sets the entry apart."""
    labels = "".join(f"  [{mark}]" for mark in marks(entry))
    return join(
        styled(f"{file_of(entry)}:{entry.line}".replace("\n", "\\n"), fg="cyan"),
        "  ",
        styled(entry.id, fg="yellow"),
        labels,
    )


def line(entry: Entry) -> Styled:
    labels = (
        "  [MEMORY.md]" * is_curated(entry.path)
        + "  [superseded]" * entry.superseded
        + "  [stale]" * bool(entry.stale)
    )
    return join(
        styled(entry.id, fg="yellow"),
        f"  {entry.date or '':10}  {entry.label}",
        styled(labels, dim=True),
    )


def indented(text: str, margin: str = "  ") -> str:
    return "\n".join(margin + line if line else "" for line in text.split("\n"))


def replay_json(store: "Store", entries: Iterable[Entry | None]) -> dict[str, Any]:
    """Return the part of a reply that says how often saved guards would have fired. Without guards it is empty."""
    guarding = [entry for entry in entries if entry and is_guarding(entry)]
    if not guarding:
        return {}
    from budmem.operations import replay

    return {"replay": [each.as_json() for each in replay.of_saved(store, guarding)]}


def result_json(result: AddResult) -> dict[str, Any]:
    entry = to_json(result.entry) if result.entry else None
    matches, nearest = (
        list(map(_match_json, result.matches)),
        list(map(_match_json, result.nearest)),
    )
    return {
        "status": result.status,
        "entry": entry,
        "matches": matches,
        "nearest": nearest,
        "restored": result.restored,
    }


def _match_json(match: Match) -> dict[str, Any]:
    return to_json(match.entry) | {"relation": match.relation, "score": match.score}
