"""Keep the index up to date and check the files, each time that they change."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from budmem.errors import StoreError
from budmem.file_checks.files import Checker
from budmem.findings import Finding
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import snapshot
from budmem.store.watcher import saves

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    changed: list[str]  # none in the first round
    entries: int
    findings: list[Finding]


def watch(corpus: Corpus, report: Callable[[Round], None]) -> None:
    """Report the store as it is, and again after each change, until interrupted."""
    checker = Checker(corpus.store)
    known: dict[str, str] | None = None
    with closing(saves(corpus.store)) as bursts:
        for _ in bursts:
            files = snapshot.on_disk(corpus.store, rules=True)
            texts = {**files.memory, **files.rules, **files.lists, **files.unreadable}
            if texts == known:
                continue
            changed = (
                [] if known is None else sorted({path for path, _ in texts.items() ^ known.items()})
            )
            try:
                report(Round(changed, _reindex(corpus), checker.check(files)))
                _embed(corpus)
                known = texts
            except StoreError as error:
                log.warning("%s", error)


@reconciled
def _reindex(corpus: Corpus) -> int:
    return corpus.index.count(instructions=False)


@reconciled
def _embed(corpus: Corpus) -> None:
    if corpus.meaning:
        corpus.meaning.complete()
