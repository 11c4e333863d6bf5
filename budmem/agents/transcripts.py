"""Read the user's own words, and the candidates in them, from transcripts of any size."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from budmem.agents import clients
from budmem.agents.conversations import Conversation, Record, Rows, opened, opening, parsed
from budmem.agents.events import Reader
from budmem.agents.messages import find_learnings
from budmem.agents.settings_files import present
from budmem.entry import Candidate, derived_id
from budmem.errors import InvalidInputError
from budmem.learning.prose import own_words
from budmem.recall.corpus import Corpus
from budmem.store import location
from budmem.store.local import inbox, sessions

# A turn with a pasted screenshot or two fits. Parsing a line can take some thirty times its size in
# memory.
MAX_LINE_BYTES = 4 * 1024 * 1024
# One tool result can fill the shorter tail, so a longer tail is tried next.
_TAIL_BYTES = (256 * 1024, MAX_LINE_BYTES)

# Progress is kept this often, so that a hook that runs out of time leaves less for the next.
_BATCH_SECONDS = 1
_BATCH_CANDIDATES = 200
_MOST_AT_A_STOP = 1_000_000  # characters
_MARK_BYTES = 512
_RELAY_BYTES = 128 * 1024  # from the record of a hook's answer to the message that repeats it
_MAX_EXPORT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Turn:
    """What the user typed, and the byte offset from which to go on reading."""

    text: str
    offset: int
    start: int = 0  # the offset from which to read this turn again, with `before`
    place: int = 0  # where it is in its conversation: an offset, or the number of its record
    before: str = ""  # what the agent last said since the turn before
    identity: str = ""  # the same in a conversation that was forked from this one
    time: float = 0  # in seconds, if the record has it


class _Placed(NamedTuple):
    record: Record | None  # None if it was not parsed
    start: int
    end: int


def read_turns(
    reader: Reader, path: Path, offset: int = 0, skipped: Counter[str] | None = None
) -> Iterator[Turn]:
    """Stream the turns from a byte offset, or from the start if the file is shorter than that.

    The last turn has no text, and only gives the offset reached, which is before any half-written
    last line. A transcript that does not exist yet is empty. With `skipped`, every line is parsed,
    and the lines that are "damaged" or "too long" are counted there.
    """
    try:
        if not path.exists():
            yield Turn("", 0)
            return
        if not path.is_file():
            raise InvalidInputError(f"The transcript {path} is not a regular file.")
        with opened(path) as file:
            if offset < 0 or (offset > path.stat().st_size and path.suffix != ".zst"):
                offset = 0
            relayed = _relayed_before(reader, file, offset)
            yield from _turns(reader, _records(reader, file, skipped), offset, relayed)
    except OSError as error:
        raise InvalidInputError(f"Cannot read the transcript {path}: {error.strerror}.") from error


def last_turns(reader: Reader, path: Path, count: int) -> list[str]:
    """The user's latest turns, oldest first.

    Only the file's tail is read, so there may be fewer than `count`.
    """
    size = path.stat().st_size if path.is_file() else 0
    texts: list[str] = []
    for tail in _TAIL_BYTES:
        # The cut line at the start is no JSON, so it is skipped like any other such line.
        texts = [turn.text for turn in read_turns(reader, path, max(0, size - tail)) if turn.text]
        if len(texts) >= count or tail >= size:
            break
    return texts[max(0, len(texts) - count) :]


def _records(reader: Reader, file: BinaryIO, skipped: Counter[str] | None) -> Iterator[_Placed]:
    start = position = file.tell()
    while line := file.readline(MAX_LINE_BYTES):
        is_whole, is_finished = position == start, line.endswith(b"\n")
        position += len(line)
        is_wanted = is_whole and (skipped is not None or reader.may_hold_words(line))
        record = parsed(line) if is_wanted else None
        if skipped is not None and is_whole and record is None:
            skipped["damaged"] += is_finished and not line.isspace()
            skipped["too long"] += len(line) == MAX_LINE_BYTES and reader.may_hold_words(line)
        # A last line with no line end is finished if it parses.
        if is_finished or record is not None:
            yield _Placed(record, start, position)
            start = position


def _turns(
    reader: Reader, records: Iterable[_Placed], offset: int, relayed: set[str]
) -> Iterator[Turn]:
    start, before = offset, ""
    for record, place, offset in records:
        if not record:
            continue
        text = own_words(reader.typed(record).replace("\0", ""))
        if text in relayed:
            relayed.remove(text)
        elif text:
            yield Turn(
                _encodable(text),
                offset,
                start,
                place,
                _encodable(before),
                _identity(record),
                _time(record),
            )
            start, before = offset, ""
        elif answer := reader.answered(record).strip():
            start, before = place, answer
        relayed |= _relayed_in(reader, record)
    yield Turn("", offset, start)


def was_just_relayed(reader: Reader, path: Path, prompt: str) -> bool:
    """Whether the end of a transcript names a prompt as a hook's. It may not be written yet."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return own_words(prompt) in _relayed_before(reader, file, path.stat().st_size)
    return False


def _relayed_before(reader: Reader, file: BinaryIO, offset: int) -> set[str]:
    """The hooks' texts that are named just before an offset. The file is left at that offset."""
    start = file.seek(max(0, offset - _RELAY_BYTES))
    lines = filter(reader.may_hold_words, file.read(offset - start).split(b"\n"))
    return {text for line in lines for text in _relayed_in(reader, parsed(line) or {})}


def _relayed_in(reader: Reader, record: Record) -> set[str]:
    return {own_words(reader.relayed(record))} - {""}


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _identity(record: Record) -> str:
    marks = record.get("uuid") or record.get("id"), record.get("timestamp")
    return derived_id(*map(ascii, marks)) if all(marks) else ""


def _time(record: Record) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(present(record, "timestamp", str)).astimezone().timestamp()
    return 0


def all_turns(
    reader: Reader, source: Conversation, offset: int, skipped: Counter[str] | None
) -> Iterator[Turn]:
    """Like `read_turns`, for any form of conversation. Only JSON Lines honour the offset."""
    if isinstance(source, Rows):
        return _turns_of(reader, source.read(), skipped)
    if source.suffix == ".json":
        return _turns_of(reader, _exported(source) or [None], skipped)
    return read_turns(reader, source, offset, skipped)


def _turns_of(
    reader: Reader, records: Iterable[Record | None], skipped: Counter[str] | None
) -> Iterator[Turn]:
    def numbered() -> Iterator[_Placed]:
        for number, record in enumerate(records):
            if record is None and skipped is not None:
                skipped["damaged"] += 1
            yield _Placed(record, number, 0)

    return (replace(turn, start=0) for turn in _turns(reader, numbered(), 0, set()))


def harvest(corpus: Corpus, reader: Reader, path: Path) -> None:
    """Put the candidates in the inbox, reading each part of the transcript once."""
    if not path.is_file():
        return
    key = location.path_key(path)
    start, known = sessions.bookmark(corpus.store, key)
    for found, offset in _batches(reader, path, start if known == mark(path, start) else 0):
        if found:
            _offer(corpus, found)
        sessions.move_bookmark(corpus.store, key, offset, mark(path, offset))


def harvest_turns(corpus: Corpus, turns: Sequence[str]) -> None:
    """Put the candidates of the latest turns in the inbox, up to a total length.

    The client sends the same turns again at every stop.
    """
    latest: list[str] = []
    for turn in reversed(turns):
        latest.insert(0, turn)
        if sum(map(len, latest)) > _MOST_AT_A_STOP:
            break
    if found := _learnings(latest):
        _offer(corpus, found)


def candidates(reader: Reader, path: Path) -> Iterable[Candidate]:
    if not path.exists():
        raise InvalidInputError(f"The transcript {path} does not exist.")
    if path.is_file() and clients.is_subagents(next(opening(path), {})):
        return []
    found = dict.fromkeys(candidate for found, _ in _batches(reader, path) for candidate in found)
    return found or _learnings(turn.text for turn in _turns_of(reader, _exported(path), None))


def _learnings(turns: Iterable[str]) -> list[Candidate]:
    return list(
        dict.fromkeys(candidate for turn in turns for candidate in find_learnings(own_words(turn)))
    )


def _exported(path: Path) -> list[Record]:
    """Return the records of a conversation that was saved as one JSON object."""
    if path.suffix != ".json":
        return []
    if path.stat().st_size > _MAX_EXPORT_BYTES:
        raise InvalidInputError(
            f"{path} is larger than the limit of 64 MB for a conversation in one JSON object."
        )
    whole = parsed(path.read_bytes())
    if whole and clients.is_subagents(whole):
        return []
    return [record for record in present(whole, "messages", list) if isinstance(record, dict)]


def _batches(reader: Reader, path: Path, offset: int = 0) -> Iterator[tuple[list[Candidate], int]]:
    """Candidates in order, each batch with the offset that it reaches."""
    found: dict[Candidate, None] = {}
    due = time.monotonic() + _BATCH_SECONDS
    for turn in read_turns(reader, path, offset):
        found |= dict.fromkeys(find_learnings(turn.text))
        if not turn.text or len(found) >= _BATCH_CANDIDATES or time.monotonic() > due:
            yield list(found), turn.offset
            found, due = {}, time.monotonic() + _BATCH_SECONDS


def _offer(corpus: Corpus, found: list[Candidate]) -> None:
    from budmem.learning import offers

    known = inbox.states(corpus.store)
    offers.put(corpus, [item for item in offers.unsettled(corpus, found) if item.id not in known])


def mark(path: Path, offset: int) -> str:
    """Hash the bytes before an offset, to tell a grown transcript from a rewritten one."""
    with opened(path) as file:
        file.seek(max(0, offset - _MARK_BYTES))
        return hashlib.sha256(file.read(min(offset, _MARK_BYTES))).hexdigest()[:16]
