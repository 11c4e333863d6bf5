"""Hand over what the user typed in earlier conversations, for `budmem flush --history`."""

from collections.abc import Mapping
from typing import Any

from budmem.agents.learning import client_notes, history, history_batches
from budmem.cli import flush_batch, flush_inbox, output
from budmem.cli.flush_report import Run
from budmem.cli.progress import progress_bar
from budmem.errors import InvalidInputError
from budmem.operations import inbox
from budmem.store.local import read_turns
from budmem.store.local.inbox import CLIENT_NOTE

_JOB = flush_batch.instructions(
    "--history",
    what=(
        "They are what the user typed to agents in this project, "
        "each after the agent's last words before it."
    ),
    evidence='"a few of the user\'s own words", 2026-03-14',
)


def hand_over(run: Run, finished: Mapping[str, Any]) -> None:
    """Scan the conversations, and print the next batch. `finished` reports --hold and --done."""
    corpus, store = run.source, run.source.store
    if store.personal:
        raise InvalidInputError(
            "Conversations belong to a project. Run this in one that has a store."
        )
    project = history.project_of(store)
    with read_turns.ledger(store) as ledger:
        with progress_bar(
            lambda total: f"Reading {_size(total)} of conversations", quiet=bool(run.done)
        ) as progress:
            scan = history.scan(project, ledger, progress, dry_run=run.dry_run)
        notes = client_notes.candidates(store, project)
        offered = inbox.offer(corpus, scan.candidates, dry_run=run.dry_run)
        offered += inbox.offer(corpus, notes, dry_run=run.dry_run, reason=CLIENT_NOTE)
        if not run.done or scan.skipped.total():
            output.notice(_summary(scan, len(offered)))
        batch = None if run.yes else history_batches.next_batch(store, ledger, scan.conversations)
    if batch is None:  # nobody is there to read, so only the inbox's candidates can be saved
        by_id = {item.id: item for item in (*inbox.waiting(corpus), *offered)}
        flush_inbox.review(run, list(by_id.values()))
        return
    counts = {
        "conversations": scan.read.total(),
        "unchanged": len(scan.conversations) - scan.read.total(),
        "bytes": scan.size,
        "damaged": scan.skipped["damaged"],
        "too_long": scan.skipped["too long"],
        "notes": len(notes),
        "new": len(offered),
    }
    flush_batch.show(run, batch, flag="--history", job=_JOB, more={"history": counts, **finished})


def _summary(scan: history.Scan, offered: int) -> str:
    sentences = [f"Found {output.count(len(scan.conversations), 'conversation')}."]
    if scan.read:
        whose = ", ".join(f"{title} {count:,}" for title, count in scan.read.items())
        sentences.append(f"New or changed: {whose}.")
    if damaged := scan.skipped["damaged"]:
        sentences.append(f"Skipped {output.count(damaged, 'damaged line')}.")
    if too_long := scan.skipped["too long"]:
        sentences.append(f"Skipped {output.count(too_long, 'line')} of over 4 MB.")
    if offered:
        sentences.append(f"Found {output.count(offered, 'candidate')} for the inbox.")
    return " ".join(sentences)


def _size(size: int) -> str:
    return f"{size / 10**6:,.0f} MB" if size >= 10**6 else f"{-(-size // 1000)} KB"
