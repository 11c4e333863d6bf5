"""Print results and notices, and format the entries and findings in them.

Stored text is never read as markup, and its control characters are spelled out, so it cannot steer
a terminal. Only a terminal gets colours and wrapping.
"""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

import click

from budmem.config import is_curated
from budmem.entry import (
    CONTROLS,
    FIELDS,
    GUARD_FIELDS,
    Entry,
    Hit,
    Match,
    code_span,
    file_of,
    is_guarding,
    marks,
    printable,
    shorten,
    to_json,
)
from budmem.findings import Finding
from budmem.text.plurals import count as count

if TYPE_CHECKING:
    from budmem.store import Store

# Matches one word for line wrapping, with its trailing spaces. A budmem command in backticks counts
# as one word, so that it can be copied. A line is never broken before `::`, because GitHub Actions
# runs a line that starts with `::` as a workflow command.
_WORD = re.compile(r"(?:`/?budmem [^`]{1,40}`|[^ ]| +(?=::))+ *| +")
# Matches the start of a line, up to the point under which its wrapped lines are aligned. That is
# everything up to the last double space (the column separator), and then any bullet, list number or
# label such as "Applies when: ".
_COLUMNS = re.compile(r"(?:.*  (?:[A-Z][a-z]+ [a-z]+: )?)?(?:[-!✓] |\d+\. )?")


class Styled(str):
    """Text that is ready to print, and must not be escaped again.

    Its control characters are already escaped, except for the colour codes that budmem added.
    """


def styled(text: str, **style: Any) -> Styled:
    return Styled(click.style(printable(text), **style))


bold = partial(styled, bold=True)
dim = partial(styled, dim=True)
an_id = partial(styled, fg="yellow")


def join(*pieces: str) -> Styled:
    return Styled("".join(each if isinstance(each, Styled) else printable(each) for each in pieces))


def wants_json() -> bool:
    # A thread of a server has no click context, so accept None instead of raising.
    ctx = click.get_current_context(silent=True)
    return bool(ctx and ctx.params.get("as_json"))


def say(*pieces: str) -> None:
    """Print a result for people, wrapped at words if this is a terminal.

    With --json it prints nothing, since standard output must then hold the JSON alone.
    """
    if not wants_json():
        click.echo(_fitted(join(*pieces), sys.stdout))


def quote(text: str, width: int, margin: str = "  ") -> None:
    """Print a stored text as one indented paragraph, cut to `width` characters."""
    say(margin, shorten(text, width))


def say_some(lines: Sequence[str], most: int, rest: str = "more") -> None:
    """Print up to `most` lines, indented, and then how many were left out."""
    for text in lines[:most]:
        say("  ", text)
    if len(lines) > most:
        say(f"  and {len(lines) - most:,} {rest}")


def say_cues_and_guards(entry: Entry) -> None:
    if entry.when:
        say(dim(f"  {FIELDS['when'].label}: "), "; ".join(entry.when))
    say_guards(entry)


def say_guards(holder: object) -> None:
    """Print one line for each guard field that is set on `holder`, an `Entry` or a `Guard`."""
    for name in GUARD_FIELDS:
        if patterns := getattr(holder, name):
            say(dim(f"  {FIELDS[name].label}: "), ", ".join(map(code_span, patterns)))


def notice(*pieces: str) -> None:
    click.echo(_fitted(join(*pieces), sys.stderr), err=True)


def notice_sentences(*sentences: object) -> None:
    """Join the sentences into one notice on standard error, skipping any that are falsy.

    A caller can therefore pass an optional sentence as `condition and "Sentence."`.
    """
    notice(" ".join(str(each) for each in sentences if each))


def verbatim(text: str) -> None:
    """Print text that a program or an agent reads, which is not wrapped even at a terminal."""
    click.echo(printable(text))


def _fitted(text: str, stream: TextIO) -> str:
    if not stream.isatty():
        return text
    from shutil import get_terminal_size  # slow to import, and a pipe does not need it

    width = get_terminal_size().columns
    return "\n".join(wrapped(line, width) for line in text.split("\n"))


def wrapped(line: str, width: int) -> str:
    """Wrap a line between words to fit `width`, with a hanging indent.

    If the line is a row of columns, continuation lines start under the text of its last column. If
    it has a bullet, they start under the text after the bullet. A word wider than `width`, such as
    a long path, stays whole so that it can be copied.
    """
    from rich.cells import cell_len

    line = line.expandtabs(4)
    plain = click.unstyle(line)
    if cell_len(plain) <= width:
        return line
    columns = _COLUMNS.match(plain[: width // 2])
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
    """Print `value` as one line of JSON. It may contain entries, findings or other dataclasses."""
    text = json.dumps(value, ensure_ascii=False, default=_as_json)
    click.echo(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _as_json(value: Any) -> Any:
    return value.as_json() if hasattr(value, "as_json") else vars(value)


@contextmanager
def progress(
    label: Callable[[int], str], *, quiet: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """Show progress during the block, and yield the `callback(done, total)` that updates it.

    `label(total)` returns the description to show. At a terminal this draws a progress bar that
    vanishes at the end. Otherwise it prints only the description, or nothing if `quiet` is set.
    """

    def announce(done: int, total: int) -> None:
        if not done and not quiet:
            notice(label(total))

    if not sys.stderr.isatty():
        yield announce
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", visible=False)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, description=label(total), visible=True
        )


def without_workflow_commands(text: str) -> str:
    """Insert spaces so that GitHub Actions cannot read the text as a workflow command.

    In a log, it would act on `::` at the start of a line, and on `##[` anywhere.
    """
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")


@contextmanager
def logs_as_notices() -> Iterator[None]:
    """Print budmem's log messages to standard error during the block, each message once."""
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
    """Format a time of day, with its date unless that is today."""
    then = datetime.fromtimestamp(seconds)
    return f"{then:%H:%M}" if then.date() == date.today() else f"{then:%Y-%m-%d %H:%M}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def first_few(names: Sequence[str], most: int) -> str:
    """Join up to `most` names with commas, and add "and N more" if any were left out."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def score_parts(hit: Hit) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in hit.parts.items())


def file(entry: Entry) -> str:
    """Return an entry's path for a message. For a personal entry: "your personal <path>"."""
    return f"your personal {entry.path}" if entry.is_personal else file_of(entry)


def where(entry: Entry) -> str:
    return f"{file(entry)}:{entry.line}"


def place(entry: Entry) -> Styled:
    """Format an entry's `path:line`, its id, and any status labels such as [superseded]."""
    path = styled(f"{file_of(entry)}:{entry.line}".replace("\n", "\\n"), fg="cyan")
    return join(path, "  ", an_id(entry.id), *(f"  [{mark}]" for mark in marks(entry)))


def line(entry: Entry) -> Styled:
    """Format an entry for a list: its id, date and label."""
    states = {
        "MEMORY.md": is_curated(entry.path),
        "superseded": entry.superseded,
        "retired": entry.stale,
    }
    labels = (dim(f"  [{name}]") for name, applies in states.items() if applies)
    return join(an_id(entry.id), f"  {entry.date or '':10}  {entry.label}", *labels)


def finding_line(finding: Finding) -> Styled:
    """Format a finding as `path:line: message`, on one line even if a part has line breaks."""
    path = without_workflow_commands(f"{finding.path}:{finding.line}:".replace("\n", "\\n"))
    message = without_workflow_commands(finding.message.replace("\n", " "))
    return join(styled(path, fg="cyan"), " ", message)


def indented(text: str, margin: str = "  ") -> str:
    return "\n".join(margin + line if line else "" for line in text.split("\n"))


def replay_json(store: "Store", entries: Iterable[Entry | None]) -> dict[str, Any]:
    """Return {"replay": [...]}: how often the entries' guards would fire on recent commits.

    Return {} if none of the entries has a guard in force.
    """
    guarding = [entry for entry in entries if entry and is_guarding(entry)]
    if not guarding:
        return {}
    from budmem.operations import replay

    return {"replay": [each.as_json() for each in replay.of_saved(store, guarding)]}


def match_json(match: Match) -> dict[str, Any]:
    return to_json(match.entry) | {"relation": match.relation, "score": match.score}
