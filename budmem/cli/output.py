"""Print results and notices, with the control characters of stored text spelled out."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, TextIO

import click

from budmem.entry import (
    CONTROLS,
    AddResult,
    Entry,
    Hit,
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

# A short command in backticks counts as one word. No line may start with ::, which GitHub Actions
# would obey.
_WORD = re.compile(r"(?:`[^`]{1,44}`|[^ ]| (?=::))+ *| +")
# The columns before a line's last, which two spaces set apart, and then a bullet or a number.
_COLUMNS = re.compile(r"(?:.*  )?(?:[-!✓] |\d+\. )?")


class Styled(str):
    """Text that is already safe to print, with our own colours in it."""


def styled(text: str, **style: Any) -> Styled:
    return Styled(click.style(printable(text), **style))


def join(*pieces: str) -> Styled:
    return Styled(
        "".join(piece if isinstance(piece, Styled) else printable(piece) for piece in pieces)
    )


def say(*pieces: str) -> None:
    """Print a result. At a terminal it is wrapped at words."""
    click.echo(_fitted(join(*pieces), sys.stdout))


def notice(*pieces: str) -> None:
    click.echo(_fitted(join(*pieces), sys.stderr), err=True)


def verbatim(text: str) -> None:
    """Print text that a program or an agent reads, which is not wrapped even at a terminal."""
    click.echo(printable(text))


def _fitted(text: str, stream: TextIO) -> str:
    if not stream.isatty():
        return text
    width = os.get_terminal_size(stream.fileno()).columns or 80
    return "\n".join(wrapped(line, width) for line in text.split("\n"))


def wrapped(line: str, width: int) -> str:
    """Break a line between words, and go on under its last column or after its bullet.

    A word that is wider than the terminal, such as a long path, stays whole so it can be copied.
    """
    from rich.cells import cell_len

    line = line.expandtabs(4)
    columns = _COLUMNS.match(click.unstyle(line)[: width // 2])
    margin = cell_len(columns[0]) if columns else 0
    lines, used = [""], 0
    for word in _WORD.findall(line):
        plain = click.unstyle(word)
        if used > margin and used + cell_len(plain.rstrip()) > width:
            lines[-1] = lines[-1].rstrip()
            lines.append(" " * margin)
            used = margin
        lines[-1] += word
        used += cell_len(plain)
    return "\n".join(lines)


def say_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False)
    click.echo(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def without_workflow_commands(text: str) -> str:
    """Break up what GitHub Actions would obey in a log: a leading `::`, and `##[` anywhere."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")


@contextmanager
def logs_as_notices() -> Iterator[None]:
    """Show what lower layers log during a command, each message once."""
    logger, handler = logging.getLogger("budmem"), _Notices()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self.said:
            self.said.add(message)
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            notice(prefix, without_workflow_commands(message))


def moment(seconds: float) -> str:
    """A time of day, with its date unless that is today."""
    then = datetime.fromtimestamp(seconds)
    return f"{then:%H:%M}" if then.date() == date.today() else f"{then:%Y-%m-%d %H:%M}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def first_few(names: Sequence[str], most: int) -> str:
    """Join up to `most` names with commas, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def score_parts(hit: Hit) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in hit.parts.items())


def file(entry: Entry) -> str:
    """The entry's file, as a sentence names it."""
    return f"your personal {entry.path}" if entry.is_personal else file_of(entry)


def place(entry: Entry) -> Styled:
    """Format an entry's `path:line`, its id, and its marks, such as [superseded]."""
    labels = "".join(f"  [{mark}]" for mark in marks(entry))
    return join(
        styled(f"{file_of(entry)}:{entry.line}".replace("\n", "\\n"), fg="cyan"),
        "  ",
        styled(entry.id, fg="yellow"),
        labels,
    )


def line(entry: Entry) -> Styled:
    states = {
        "MEMORY.md": is_curated(entry.path),
        "superseded": entry.superseded,
        "stale": entry.stale,
    }
    labels = "".join(f"  [{name}]" for name, applies in states.items() if applies)
    return join(
        styled(entry.id, fg="yellow"),
        f"  {entry.date or '':10}  {entry.label}",
        styled(labels, dim=True),
    )


def indented(text: str, margin: str = "  ") -> str:
    return "\n".join(margin + line if line else "" for line in text.split("\n"))


def replay_json(store: "Store", entries: Iterable[Entry | None]) -> dict[str, Any]:
    """Return the JSON on how often the entries' guards would have fired, or {} without guards."""
    guarding = [entry for entry in entries if entry and is_guarding(entry)]
    if not guarding:
        return {}
    from budmem.operations import replay

    return {"replay": [each.as_json() for each in replay.of_saved(store, guarding)]}


def result_json(result: AddResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "entry": to_json(result.entry) if result.entry else None,
        "matches": list(map(match_json, result.matches)),
        "nearest": list(map(match_json, result.nearest)),
        "restored": result.restored,
    }


def match_json(match: Match) -> dict[str, Any]:
    return to_json(match.entry) | {"relation": match.relation, "score": match.score}
