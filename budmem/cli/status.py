"""The commands that report on a store: `status`, `stats` and `log`."""

from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus, repeated
from budmem.cli.output import an_id, bold, count, dim, notice, say, say_json, say_some
from budmem.entry import shorten, to_json
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus
from budmem.store.local import activity_log, inbox

if TYPE_CHECKING:
    from budmem.operations.repeats import RepeatTally
    from budmem.operations.status import Overview
    from budmem.operations.tally import Tally

_LISTED = 5
_MONTHS_OF_REPEATS = 6
_BARS = 12
_BAR_WIDTH = 24
# The ways in which an entry can be used, each with its key in the JSON of `stats` and its label in
# the text output.
_USES = {
    "denials": ("denials", "Calls denied"),
    "raised": ("raised", "Rules raised by a change"),
    "changed": ("changed", "Changed by the agent after that"),
    "recalled": ("recalled", "Given for a task or a search"),
    "at start": ("at_start", "Given at the start"),
    "loaded": ("loaded", "Loaded through a rule file"),
}


@click.command
@json_option
@pass_corpus
def status_command(corpus: Corpus, as_json: bool) -> None:
    """Show what needs attention, and then what the store holds.

    It leads with the inbox, unread turns, repeated corrections and outdated entries, and leaves out
    what is empty. It compares entries with the last commit for half a second at most, and otherwise
    goes by their last comparison. Only `budmem verify` is sure to find all that is outdated.

    \b
    Example:
      budmem status
    """
    from budmem.agents.learning import history
    from budmem.bridges import publishing
    from budmem.operations import outdated_warnings, status
    from budmem.operations.repeats import tally_repeats

    repeats, seen = tally_repeats(corpus), status.overview(corpus)
    advice = list(filter(None, [*status.advice(corpus), publishing.advice(corpus)]))
    waiting, unread = len(inbox.waiting(corpus.store)), history.unread(corpus.store)
    outdated, uncompared = outdated_warnings.count_quickly(corpus)
    if as_json:
        say_json(
            {
                "store": str(corpus.store.root),
                **seen._asdict(),
                "inbox": waiting,
                "unread_turns": unread.turns,
                "repeats": repeats.as_json(),
                "outdated": outdated,
                "uncompared": uncompared,
                "sections": [section._asdict() for section in seen.sections],
                "logs": [log._asdict() for log in seen.logs],
                "advice": [*advice, unread.advice] if unread.advice else advice,
            }
        )
        return
    unanswered = _unanswered_repeats(corpus) if repeats.total else 0
    needs = [
        waiting and f"The inbox holds {count(waiting, 'lesson')}. `budmem flush` asks about each.",
        unread.advice,
        unanswered
        and f"{count(unanswered, 'rule')} had to be repeated, and may need a guard."
        " `budmem review --kind repeated` says which.",
        outdated
        and f"The code may have outdated {outdated:,} of the entries and rules."
        " `budmem verify` says why.",
        uncompared
        and f"{uncompared:,} entries have not been compared with the code."
        " `budmem verify` does that.",
    ]
    _show_needs([need for need in needs if need], advice)
    if repeats.total:
        _show_repeats(repeats)
    _show_contents(seen)


def _unanswered_repeats(corpus: Corpus) -> int:
    from budmem.operations.review import review

    return len(review(corpus, ["repeated"]))


def _show_needs(needs: list[str], advice: list[str]) -> None:
    """Print the "Needs attention" section, unless it is empty.

    `needs` go to standard output. `advice`, which is about the set-up, goes to standard error.
    """
    if not needs and not advice:
        return
    tell, mark = say if needs else notice, output.styled("  ! ", fg="red")
    tell(bold("Needs attention"))
    for need in needs:
        say(mark, need)
    for sentence in advice:
        notice(mark, sentence)
    tell()


def _show_repeats(repeats: "RepeatTally") -> None:
    say(bold("Corrections that had to be repeated"), ": ", f"{repeats.total or 'none recorded'}")
    if repeats.total:
        months = list(reversed(repeats.months.items()))[:_MONTHS_OF_REPEATS]
        say("  By month: ", ", ".join(f"{number:,} in {month}" for month, number in months))
        say("  ", repeats.about_guards)
    for each in repeats.most_repeated:
        label = f"  {each.entry.label} "
        say(f"  {each.repeats:3,}  ", an_id(each.entry.id), label, dim(f"({each.about_guard})"))
    say()


def _show_contents(seen: "Overview") -> None:
    if seen.curated:
        say(bold("MEMORY.md"), ": ", count(seen.curated, "entry"))
    for section in seen.sections:
        if section.entries:
            say("  " * (section.level - 1), f"{section.name}: {section.entries}")
    if seen.logs:
        archived = f", {seen.archived:,} more in the archive" if seen.archived else ""
        say(bold("Logs"), ": ", count(len(seen.logs), "file"), archived)
    elif seen.archived:
        say(bold("Logs"), f": {seen.archived:,} in the archive")
    say_some([f"{log.path}: {count(log.entries, 'entry')}" for log in seen.logs], _LISTED, "older")
    _section("Latest", map(output.line, seen.recent))
    if seen.without_cues:
        say(
            f"\nEntries without cues: {seen.without_cues:,}. "
            "`/budmem enrich` has your agent write them."
        )
    elif not (seen.curated or seen.recent):
        say("Nothing is saved yet. Use `budmem add TEXT`, or type `/budmem init` in your agent.")


def _section(title: str, lines: Iterable[str]) -> None:
    """Print a heading and its lines, or nothing if there is no line."""
    for number, line in enumerate(lines):
        if not number:
            say("\n", bold(title))
        say("  ", line)


@click.command
@json_option
@pass_corpus
def stats_command(corpus: Corpus, as_json: bool) -> None:
    """Count repeated corrections, entries, and what the entries have done.

    Repeats are the whole team's, since they stand in the files. Denials, raised rules and recalls
    are counted in this clone only.

    \b
    Example:
      budmem stats
    """
    from budmem.operations.repeats import tally_repeats
    from budmem.operations.tally import stats

    repeats, (counted, size) = tally_repeats(corpus), stats(corpus)
    figures: dict[str, Any] = _figures(counted) | size
    if as_json:
        say_json({"repeats": repeats.as_json(), **figures})
        return
    _show_repeats(repeats)
    say(
        f"{count(figures['entries'], 'current entry')} in {count(size['files'], 'file')} ",
        "({promoted:,} promoted), {stale:,} retired and {superseded:,} superseded".format(
            **figures
        ),
    )
    uses = [
        f"{label}: {count(used['entries'], 'entry')}, {count(used['times'], 'time')}"
        for key, label in _USES.values()
        if (used := figures["use"][key])["times"]
    ]
    never = count(figures["never_given"], "entry")
    _section("Use in this clone", [*uses, f"Never given in any way: {never}"])
    _bars("Categories", figures["categories"].items())
    _bars("Services", figures["services"].items())
    months = figures["months"].items()
    # Sort the newest month first, and the row for undated entries last.
    _bars("Months", sorted(months, key=lambda row: (row[0][0].isdigit(), row[0]), reverse=True))
    most = counted.having("recalled")[:_LISTED]
    _section(
        "Most often given for a task or a search",
        (output.join(f"{times:5,}  ", output.line(entry)) for entry, times in most),
    )
    _section(
        f"Never given for a task or a search: {figures['never_recalled']:,}, the oldest first",
        map(output.line, figures["oldest_never_recalled"]),
    )
    say(
        f"\nIndex {size['index_bytes'] / 1e6:,.1f} MB, "
        f"cached vectors {size['vector_bytes'] / 1e6:,.1f} MB"
    )


def _figures(counted: "Tally") -> dict[str, Any]:
    """Return the counts and lists that `stats` shows, keyed as in its JSON output."""
    states = {
        "entries": "current",
        "promoted": "promoted",
        "guarded": "guarded",
        "without_cues": "without cues",
        "superseded": "superseded",
        "stale": "retired",
        "never_recalled": "never recalled",
        "never_given": "never given",
    }
    most = counted.having("recalled")[:_LISTED]
    return {
        **{key: counted.figure(state).entries for key, state in states.items()},
        "categories": counted.by_label("category"),
        "services": {name: total for name, total in counted.by_label("service").items() if total},
        "months": counted.by_month(),
        "use": {key: counted.figure(state)._asdict() for state, (key, _) in _USES.items()},
        "most_recalled": [to_json(entry) | {"recalls": times} for entry, times in most],
        "oldest_never_recalled": counted.oldest("never recalled")[:_LISTED],
    }


def _bars(title: str, totals: Iterable[tuple[str, int]]) -> None:
    rows = [(shorten(name, _BAR_WIDTH), total) for name, total in totals]
    if not rows:
        return
    width, most = max(len(name) for name, _ in rows[:_BARS]), max(total for _, total in rows)
    lines = [
        output.join(
            f"{name:{width}}  {total:{len(f'{most:,}')},}  ",
            output.styled("█" * ceil(_BAR_WIDTH * total / most), fg="cyan"),
        )
        for name, total in rows
    ]
    say("\n", bold(title))
    say_some(lines, _BARS, "more, which --json lists")


@click.command
@repeated(
    "--kind",
    "kinds",
    metavar="KIND",
    help="Only records of this kind, such as add, secret or unguarded. May be repeated.",
)
@click.option("--limit", default=50, show_default=True, help="Give only this many, the latest.")
@json_option
@pass_corpus
def log_command(corpus: Corpus, kinds: list[str], limit: int, as_json: bool) -> None:
    """Show what budmem has lately done in this clone.

    That is its writes, the notes that it gave, the calls that it denied and the secrets that it
    filtered. This record is never committed.

    \b
    Example:
      budmem log --kind secret
    """
    if limit < 1:
        raise InvalidInputError("The limit must be 1 or more.")
    everything, wanted = activity_log.read(corpus.store), [kind.strip().lower() for kind in kinds]
    records = [each for each in everything if not wanted or each.get("kind") in wanted][-limit:]
    if as_json:
        say_json({"records": records})
    elif records:
        say("\n".join(map(_log_line, records)))
    elif everything:
        known = sorted({str(record.get("kind")) for record in everything})
        notice(f"No record is of that kind. The log has {', '.join(known)}.")
    else:
        notice("Nothing has been recorded in this clone.")


def _log_line(record: dict[str, Any]) -> str:
    time = str(record.pop("time", ""))[:19].replace("T", " ")
    kind, took = record.pop("kind", ""), f"{record.pop('ms')} ms" if "ms" in record else ""
    line = f"{time}  {kind!s:10} {took:>8}"
    for name, value in record.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        line += f"  {name}={shorten(text, 100)}"
    return line.rstrip()
