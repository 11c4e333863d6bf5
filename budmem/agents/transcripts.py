"""Read the user's own words, and the learnings in them, from transcripts of any size."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from budmem.agents.conversations import (
    Conversation,
    Record,
    Rows,
    is_subagents,
    opened,
    opening,
    parsed,
)
from budmem.agents.events import Reader
from budmem.agents.settings_files import present
from budmem.entry import Candidate, derived_id
from budmem.errors import InvalidInputError, warn
from budmem.recall.corpus import Corpus
from budmem.store import location
from budmem.store.local import sessions
from budmem.text.lines import well_formed

# Longer transcript lines are skipped, since parsing a line can take some thirty times its size in
# memory. A turn with a pasted screenshot or two still fits.
MAX_LINE_BYTES = 4 * 1024 * 1024
# How many bytes to read from the end of a transcript to find the user's latest turns. The smaller
# size is tried first. A single tool result can be that long, so the larger size is tried if too few
# turns are found.
_TAIL_BYTES = (256 * 1024, MAX_LINE_BYTES)

# Once this many possible lessons are found, they are queued for the user's approval, and the
# position in the transcript is saved.
_MOST_AT_ONCE = 200
# The most characters of the user's messages to search for lessons each time the agent ends a turn.
_MOST_AT_A_STOP = 1_000_000
_MARK_BYTES = 512
# Some agents record a hook's reply a second time, as if the user had typed it. To recognise such a
# message, search this many bytes before it for the hook's original reply.
_RELAY_BYTES = 128 * 1024
_MAX_EXPORT_BYTES = 64 * 1024 * 1024


class TypedTurn(NamedTuple):
    """One message that the user typed. `offset` is the byte offset at which to go on reading."""

    text: str
    offset: int
    start: int = 0  # the offset from which to read this turn again, including its `before`
    place: int = 0  # its position in the conversation: a byte offset, or a record number
    before: str = ""  # the agent's last message since the user's previous turn
    identity: str = ""  # an id that stays the same in a fork of the conversation, or ""
    time: float = 0  # Unix time, or 0 if the record has no timestamp


# (record, position, start offset, end offset). The record is None if it was not parsed. For a line
# of a file, the position is its start offset. For any other record, the position is its index, and
# both offsets are 0.
_Placed = tuple[Record | None, int, int, int]


def read_turns(
    reader: Reader, source: Conversation, offset: int = 0, skipped: Counter[str] | None = None
) -> Iterator[TypedTurn]:
    """Yield the user's turns from a conversation: JSON Lines, one JSON object, or database rows.

    JSON Lines are read from the byte `offset`, or from the start if the file is shorter than that.
    A transcript that does not exist yet counts as empty.

    After the real turns comes one extra turn with no text. Its `offset` says where to resume
    reading, which is before any half-written last line.

    If a `skipped` counter is given, every line is parsed. Unusable lines are counted in it as
    "damaged" or "too long".
    """
    if isinstance(source, Rows):
        yield from _turns(reader, _numbered(source.read(), skipped))
        return
    try:
        if not source.exists():
            yield TypedTurn("", 0)
        elif not source.is_file():
            raise InvalidInputError(f"The transcript {source} is not a regular file.")
        elif (exported := _exported(source)) is not None:
            yield from _turns(reader, _numbered(exported, skipped))
        else:
            with opened(source) as file:
                if offset < 0 or (offset > source.stat().st_size and source.suffix != ".zst"):
                    offset = 0
                relayed = _relayed_before(reader, file, offset)
                yield from _turns(reader, _lines(reader, file, skipped), offset, relayed)
    except OSError as error:
        raise InvalidInputError(f"Cannot read the transcript {source}: {error.strerror}.") from None


def last_turns(reader: Reader, path: Path, count: int) -> list[str]:
    """The user's latest turns, oldest first.

    Only the file's tail is read, so there may be fewer than `count`.
    """
    size = path.stat().st_size if path.is_file() else 0
    texts: list[str] = []
    for tail in _TAIL_BYTES:
        # Reading may start in mid-line. That fragment is not valid JSON, so it is skipped.
        texts = [turn.text for turn in read_turns(reader, path, max(0, size - tail)) if turn.text]
        if len(texts) >= count or tail >= size:
            break
    return texts[max(0, len(texts) - count) :]


def _lines(reader: Reader, file: BinaryIO, skipped: Counter[str] | None) -> Iterator[_Placed]:
    start = position = file.tell()
    while line := file.readline(MAX_LINE_BYTES):
        is_whole, is_finished = position == start, line.endswith(b"\n")
        position += len(line)
        is_wanted = is_whole and (skipped is not None or reader.may_hold_words(line))
        record = parsed(line) if is_wanted else None
        if skipped is not None and is_whole and record is None:
            if is_finished and not line.isspace():
                skipped["damaged"] += 1
            elif len(line) == MAX_LINE_BYTES and reader.may_hold_words(line):
                skipped["too long"] += 1
        # A last line without a newline may be half-written, so it is yielded only if it parses.
        if is_finished or record is not None:
            yield record, start, start, position
            start = position


def _numbered(records: Iterable[object], skipped: Counter[str] | None) -> Iterator[_Placed]:
    for number, record in enumerate(records):
        if isinstance(record, dict):
            yield record, number, 0, 0
        elif skipped is not None:
            skipped["damaged"] += 1


def _exported(path: Path) -> Iterable[object] | None:
    """Return the records of a conversation that was saved as one JSON object, or else None."""
    if path.suffix != ".json":
        return None
    if path.stat().st_size > _MAX_EXPORT_BYTES:
        raise InvalidInputError(
            f"{path} is larger than the limit of 64 MB for a conversation in one JSON object."
        )
    whole = parsed(path.read_bytes())
    if whole and "messages" in whole:
        return [] if is_subagents(whole) else present(whole, "messages", list)
    # The file may be JSON Lines despite its suffix, and None makes the caller read it as such. If
    # it is not that either, report it as one damaged record.
    return None if any(opening(path)) else [None]


def _turns(
    reader: Reader, records: Iterable[_Placed], offset: int = 0, relayed: Iterable[str] = ()
) -> Iterator[TypedTurn]:
    start, before, from_hooks = offset, "", set(relayed)
    for record, place, record_start, offset in records:
        speaker, text = _said(reader, record or {})
        if not (record and text):
            continue
        if speaker == "agent":
            start, before = record_start, text
        elif speaker == "hook":
            from_hooks.add(text)
        elif text in from_hooks:
            from_hooks.remove(text)
        else:
            yield TypedTurn(text, offset, start, place, before, _identity(record), _time(record))
            start, before = offset, ""
    yield TypedTurn("", offset, start)


def _said(reader: Reader, record: Record) -> tuple[str, str]:
    """Return a transcript record's speaker and text, or empty strings if it is not a message.

    Pasted and injected text is removed from any message but the agent's.
    """
    speaker, text = reader.said(record) or ("", "")
    text = well_formed(text.replace("\0", ""))
    if speaker == "agent" or not text:
        return speaker, text.strip()
    from budmem.learning.lesson_phrases import own_words

    return speaker, own_words(text)


def was_just_relayed(reader: Reader, path: Path, words: str) -> bool:
    """Whether `words` appear as a hook's output near the end of the transcript at `path`.

    If so, a prompt with these words came from a hook and not from the user. Return False if the
    transcript does not exist yet, or cannot be read.
    """
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return words in _relayed_before(reader, file, path.stat().st_size)
    return False


def _relayed_before(reader: Reader, file: BinaryIO, offset: int) -> set[str]:
    """Return the texts that hooks sent to the agent shortly before `offset` in a transcript.

    Only the `_RELAY_BYTES` bytes before `offset` are searched. The file's position is left at
    `offset`.
    """
    start = file.seek(max(0, offset - _RELAY_BYTES))
    lines = filter(reader.may_hold_words, file.read(offset - start).split(b"\n"))
    spoken = (_said(reader, parsed(line) or {}) for line in lines)
    return {text for speaker, text in spoken if speaker == "hook"}


def _identity(record: Record) -> str:
    marks = record.get("uuid") or record.get("id"), record.get("timestamp")
    return derived_id(*map(ascii, marks)) if all(marks) else ""


def _time(record: Record) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(present(record, "timestamp", str)).astimezone().timestamp()
    return 0


def harvest(corpus: Corpus, reader: Reader, path: Path) -> None:
    """Find possible lessons in what the user typed, and queue them for the user's approval.

    Reading of the transcript resumes where the last call stopped. The position is saved every
    second, so that if the hook times out, the next hook need not start over.
    """
    if not path.is_file():
        return
    key = location.path_key(path)
    start, known = sessions.bookmark(corpus.store, key)
    found: list[Candidate] = []
    due = time.monotonic() + 1
    for turn in read_turns(reader, path, start if known == mark(path, start) else 0):
        found += _learnings([turn.text])
        if not turn.text or len(found) >= _MOST_AT_ONCE or time.monotonic() > due:
            _offer(corpus, found)
            sessions.move_bookmark(corpus.store, key, turn.offset, mark(path, turn.offset))
            found, due = [], time.monotonic() + 1


def harvest_turns(corpus: Corpus, turns: Sequence[str]) -> None:
    """Find possible lessons in the user's latest messages, and queue them for the user's approval.

    This is for an agent that has no transcript file. At the end of every turn, such an agent passes
    the user's messages to the hook, including old ones that were already searched. So search only
    the newest messages, up to about `_MOST_AT_A_STOP` characters.
    """
    latest: list[str] = []
    for turn in reversed(turns):
        latest.insert(0, turn)
        if sum(map(len, latest)) > _MOST_AT_A_STOP:
            break
    _offer(corpus, _learnings(latest))


def candidates(reader: Reader, path: Path) -> list[Candidate]:
    """Return the possible lessons in what the user typed in a whole transcript.

    A subagent's transcript gives an empty list, since the user typed none of it.
    """
    if not path.exists():
        raise InvalidInputError(f"The transcript {path} does not exist.")
    if path.is_file() and is_subagents(next(opening(path), {})):
        return []
    skipped = Counter[str]()
    found = _learnings(turn.text for turn in read_turns(reader, path, skipped=skipped))
    if skipped:
        message = "Lines of %s that are no JSON record, or are over 4 MB, were skipped: %d."
        warn(__name__, message, path, skipped.total())
    return found


def _learnings(turns: Iterable[str]) -> list[Candidate]:
    found: list[Candidate] = []
    for turn in filter(None, turns):
        # Imported in the loop, so that a hook with no new turn to read avoids the slow import.
        from budmem.learning import lesson_phrases

        found += lesson_phrases.find_in_message(turn)
    return list(dict.fromkeys(found))


def _offer(corpus: Corpus, found: list[Candidate]) -> None:
    if found:
        from budmem.operations.inbox import put, unsettled
        from budmem.store.local import inbox

        known = inbox.states(corpus.store)
        items = unsettled(corpus, found)
        put(corpus, [item for item in items if item.id not in known])


def mark(path: Path, offset: int) -> str:
    """Return a checksum of the bytes just before `offset` in a transcript.

    Comparing it later shows whether the transcript was only appended to, or was rewritten.
    """
    with opened(path) as file:
        file.seek(max(0, offset - _MARK_BYTES))
        return hashlib.sha256(file.read(min(offset, _MARK_BYTES))).hexdigest()[:16]
