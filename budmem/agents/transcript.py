"""The user's own words in a Claude Code transcript, which is JSON Lines and can run to hundreds of megabytes."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from budmem.curate.capture.prose import own_words
from budmem.errors import InvalidInputError

# A turn with a pasted screenshot or two fits. Parsing a line can take some thirty times its size in memory.
MAX_LINE_BYTES = 4 * 1024 * 1024
# One tool result can fill the nearer part, so the tail is read in two steps.
_TAIL_BYTES = (256 * 1024, MAX_LINE_BYTES)

_NOT_TYPED = ("isMeta", "isCompactSummary", "isSidechain")


@dataclass(frozen=True)
class Turn:
    """What the user typed, and the byte offset from which to go on reading."""

    text: str
    offset: int


def read_turns(path: Path, offset: int = 0) -> Iterator[Turn]:
    """Stream the turns from a byte offset, or from the start if the file has become shorter than that.

    The last turn has no text, and only gives the offset reached. A half-written last line lies beyond it. A
    transcript that does not exist yet is empty.
    """
    try:
        if not path.exists():
            yield Turn("", 0)
            return
        if not path.is_file():
            raise InvalidInputError(f"The transcript {path} is not a regular file.")
        with path.open("rb") as file:
            file.seek(offset if 0 <= offset <= os.fstat(file.fileno()).st_size else 0)
            yield from _turns(file)
    except OSError as error:
        raise InvalidInputError(f"Cannot read the transcript {path}: {error.strerror}.") from error


def last_turns(path: Path, count: int) -> list[str]:
    """The user's latest turns, oldest first. Only the file's tail is read, so there may be fewer than `count`."""
    size = path.stat().st_size if path.is_file() else 0
    texts: list[str] = []
    for tail in _TAIL_BYTES:
        # The cut line at the start is no JSON, so it is skipped like any other such line.
        texts = [turn.text for turn in read_turns(path, max(0, size - tail)) if turn.text]
        if len(texts) >= count or tail >= size:
            break
    return texts[max(0, len(texts) - count) :]


def _turns(file: BinaryIO) -> Iterator[Turn]:
    reached = position = file.tell()
    while line := file.readline(MAX_LINE_BYTES):
        is_whole = position == reached
        position += len(line)
        record = _parse(line) if is_whole and _may_hold_words(line) else None
        # A last line with no line end is finished if it parses.
        if line.endswith(b"\n") or record is not None:
            reached = position
        if text := own_words(_typed(record)) if record else "":
            yield Turn(text.encode(errors="replace").decode(), reached)
    yield Turn("", reached)


def _may_hold_words(line: bytes) -> bool:
    """Quotes within JSON strings are escaped, so these bytes are the record's own structure, not its text."""
    if b'"tool_use_id"' in line and b'"tool_result"' in line:
        return b'"userFeedback"' in line
    return b'"user"' in line or b'"queued_command"' in line


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _typed(record: dict[str, Any]) -> str:
    if any(record.get(flag) for flag in _NOT_TYPED):
        return ""
    match record:
        case {"type": "user", "userFeedback": str(feedback)}:
            return feedback
        case {"type": "user", "message": {"content": content}} if _is_human(record):
            return _text(content)
        case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} as queued}:
            is_prompt = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
            return _text(prompt) if is_prompt and ("origin" not in queued or _is_human(queued)) else ""
    return ""


def _is_human(record: dict[str, Any]) -> bool:
    match record:
        case {"origin": {"kind": kind}}:
            return bool(kind == "human")
    return record.get("origin") is None and record.get("turnOrigin") == "sdk"


def _text(content: object) -> str:
    if isinstance(content, list):
        blocks = (block.get("text") for block in content if isinstance(block, dict) and block.get("type") == "text")
        return "\n\n".join(text for text in blocks if isinstance(text, str))
    return content if isinstance(content, str) else ""
