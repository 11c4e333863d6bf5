"""Read earlier conversations for `budmem flush --history`, and say what was read."""

from typing import Any

from budmem.agents import history
from budmem.cli import output
from budmem.cli.progress import progress_bar
from budmem.errors import InvalidInputError
from budmem.operations.inbox import offer_history
from budmem.recall.corpus import Corpus
from budmem.store.local.inbox import Item


def gather(corpus: Corpus, *, dry_run: bool) -> tuple[list[Item], dict[str, Any]]:
    """All that then waits, and the reading as JSON."""
    if corpus.store.personal:
        raise InvalidInputError("Conversations belong to a project. Run this in one that has a store.")
    with progress_bar(lambda total: f"Reading {_size(total)} of conversations") as progress:
        reading = history.read(corpus.store, progress)
    items, new = offer_history(corpus, reading.heard, dry_run=dry_run)
    whose = ", ".join(f"{title} {count:,}" for title, count in reading.read.items())
    lines = [f"Read {output.count(reading.read.total(), 'conversation')}{f' ({whose})' * bool(whose)}."]
    lines += [f"Unchanged since the last time: {reading.unchanged:,}."] * bool(reading.unchanged)
    lines += [f"Read {output.count(reading.notes, 'note')} that an agent has kept."] * bool(reading.notes)
    lines += [f"Skipped {output.count(reading.damaged, 'damaged line')}."] * bool(reading.damaged)
    lines += [f"Skipped {output.count(reading.too_long, 'line')} of over 4 MB."] * bool(reading.too_long)
    lines += [f"Found {output.count(new, 'new candidate')}."]
    lines += ["That is the most for one run. Run it again to go on."] * (not reading.is_whole)
    output.notice(" ".join(lines))
    counts = {name: getattr(reading, name) for name in ("unchanged", "notes", "damaged", "too_long")}
    return items, {"conversations": reading.read.total(), "bytes": reading.size, **counts, "new": new}


def _size(size: int) -> str:
    return f"{size / 10**6:,.0f} MB" if size >= 10**6 else f"{-(-size // 1000)} KB"
