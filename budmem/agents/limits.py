"""Limits on a hook's payload, and what can be read from a payload that passes them."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from budmem.agents.events import Event

# The largest real payloads hold an image that a tool has read, which clients keep to about 5 MB.
MAX_PAYLOAD_MB = 16
MAX_PAYLOAD_BYTES = MAX_PAYLOAD_MB * 1024 * 1024

# Patches and edits cost more time than their size suggests. No model writes so much in one call.
MAX_PATCH = 2 * 1024 * 1024  # characters
MOST_EDITS = 1000  # replacements, or the files and hunks of a patch
LONGEST_PATH = 4096

_END_BYTES = 64 * 1024
# A quote within a JSON string has a backslash before it, so this matches only real keys.
_SHORT_FIELD = rb'[{,]\s{0,99}+("\w{1,40}+"\s?:\s?"(?:[^"\\]|\\.){0,4096}+")'
_NAMING_KEYS = (
    "hook_event_name",
    "session_id",
    "conversation_id",
    "agent_id",
    "cwd",
    "transcript_path",
    "cursor_version",
    "timestamp",
)


def read_payload(stream: BinaryIO) -> bytes:
    """All of a payload, or the start and the end of one that is over the limit.

    The stream is always read to its end, or the client would be left with a broken pipe.
    """
    data, end = stream.read(MAX_PAYLOAD_BYTES + 1), b""
    while chunk := stream.read(_END_BYTES):
        end = (end + chunk)[-_END_BYTES:]
    return data + end


def bounded(event: Event) -> Event:
    """The event without its tool call, if that has too many edits or too long a path."""
    edits = sum(len(write.changes) or 1 for write in event.writes)
    paths = (event.cwd, *event.files, *(write.file for write in event.writes))
    if edits <= MOST_EDITS and all(len(str(path)) <= LONGEST_PATH for path in paths):
        return event
    cwd = event.cwd if len(str(event.cwd)) <= LONGEST_PATH else event.project or Path.cwd()
    return event._replace(cwd=cwd, command="", files=(), writes=(), is_too_large=True)


def naming_fields(data: bytes) -> dict[str, str]:
    """Return the fields that identify an event, from the two ends of an oversized payload."""
    found: dict[str, str] = {}
    for end in (data[-_END_BYTES:], data[:_END_BYTES]):
        for field in reversed(re.findall(_SHORT_FIELD, end)):
            with suppress(ValueError):
                found |= json.loads(b"{%s}" % field)
    return {key: found[key] for key in _NAMING_KEYS if key in found}
