"""What Claude Code gives a hook, and what a hook may give back."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from budmem.entry import derived_id, printable
from budmem.errors import InvalidInputError

# At 10,000 UTF-16 units the client passes on only a preview. No text has more units than it has UTF-8 bytes.
MAX_REPLY_BYTES = 9_900


class Event(NamedTuple):
    name: str
    agent: str  # stands for one context window: a session's main agent, or one of its subagents
    cwd: Path
    transcript: Path | None
    source: str
    prompt: str
    file: Path | None  # what a Read, Edit or Write has touched


class Reply(NamedTuple):
    for_agent: str = ""
    for_user: str = ""


def read_event(data: bytes) -> Event:
    try:
        payload = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        raise InvalidInputError("The event on standard input is not JSON.") from None
    cwd = Path(given if os.path.isdir(given := _text(payload, "cwd")) else ".").absolute()
    transcript = _text(payload, "transcript_path")
    is_file_tool = _text(payload, "tool_name") in ("Read", "Edit", "MultiEdit", "Write")
    file = _text(payload.get("tool_input"), "file_path") if is_file_tool else ""
    return Event(
        name=_text(payload, "hook_event_name"),
        agent=derived_id(_text(payload, "session_id"), _text(payload, "agent_id")),
        cwd=cwd,
        transcript=cwd / os.path.expanduser(transcript) if transcript else None,
        source=_text(payload, "source"),
        prompt=_text(payload, "prompt"),
        file=cwd / file if file else None,
    )


def _text(payload: object, key: str) -> str:
    value = payload.get(key) if isinstance(payload, dict) else None
    return value.replace("\0", "").encode(errors="replace").decode() if isinstance(value, str) else ""


def to_json(event: str, reply: Reply) -> str:
    """The line to print, which is empty if there is nothing to say."""
    output: dict[str, object] = {}
    if reply.for_agent:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": reply.for_agent}
    if reply.for_user:
        output["systemMessage"] = printable(reply.for_user).encode()[:MAX_REPLY_BYTES].decode(errors="ignore")
    return json.dumps(output, ensure_ascii=False) + "\n" if output else ""
