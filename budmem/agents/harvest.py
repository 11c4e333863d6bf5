"""Put the candidates of a transcript in the inbox, reading each part of it once."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from budmem.agents.transcript import read_turns
from budmem.curate.capture.learnings import find_learnings
from budmem.entry import Candidate
from budmem.recall.corpus import Corpus
from budmem.store import location
from budmem.store.local import inbox, sessions

# Progress is kept this often, so that a hook that runs out of time leaves less for the next.
_BATCH_SECONDS = 1
_BATCH_CANDIDATES = 200
_MARK_BYTES = 512


def harvest(corpus: Corpus, path: Path) -> None:
    if not path.is_file():
        return
    key = location.path_key(path)
    start, mark = sessions.bookmark(corpus.store, key)
    for candidates, offset in batches(path, start if mark == _mark(path, start) else 0):
        if candidates:
            _offer(corpus, candidates)
        sessions.move_bookmark(corpus.store, key, offset, _mark(path, offset))


def batches(path: Path, offset: int = 0) -> Iterator[tuple[list[Candidate], int]]:
    """Candidates in order, each batch with the offset that it reaches."""
    found: dict[Candidate, None] = {}
    due = time.monotonic() + _BATCH_SECONDS
    for turn in read_turns(path, offset):
        found |= dict.fromkeys(find_learnings(turn.text))
        if not turn.text or len(found) >= _BATCH_CANDIDATES or time.monotonic() > due:
            yield list(found), turn.offset
            found, due = {}, time.monotonic() + _BATCH_SECONDS


def _offer(corpus: Corpus, candidates: list[Candidate]) -> None:
    from budmem.curate.capture import offers

    known = inbox.states(corpus.store)
    offers.put(corpus, [item for item in offers.unsettled(corpus, candidates) if item.id not in known])


def _mark(path: Path, offset: int) -> str:
    """Tells a transcript that has grown from one that was written anew."""
    with path.open("rb") as file:
        file.seek(max(0, offset - _MARK_BYTES))
        return hashlib.sha256(file.read(min(offset, _MARK_BYTES))).hexdigest()[:16]
