"""Read the payloads that agents send to a hook, within limits, and format the common replies."""

import json
import mmap
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from budmem.agents.events import Client, Event, Kind, Reply, Shell
from budmem.agents.settings_files import present
from budmem.guards import apply_patch
from budmem.guards.guard import Change, Write
from budmem.text.lines import well_formed

# The largest real payloads hold an image that a tool has read, which clients keep to about 5 MB.
MAX_PAYLOAD_MB = 16
MAX_PAYLOAD_BYTES = MAX_PAYLOAD_MB * 1024 * 1024

# Patches and edits take longer to process than other payloads of the same size, so they have their
# own limits. These limits are higher than what any model writes in one tool call.
MAX_PATCH = 2 * 1024 * 1024  # characters
# The most edits in one tool call. An edit is a string replacement, or a file or hunk of a patch.
MOST_EDITS = 1000
LONGEST_PATH = 4096

_END_BYTES = 64 * 1024
# Matches a short `"key": "value"` pair in raw JSON. Text inside a JSON string cannot match, since
# its quotes are escaped with backslashes.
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

# The kind of event for each of Claude Code's hook names, which most other agents use too.
KINDS: dict[str, Kind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "failure",
    "PreCompact": "compaction",
    "Stop": "stop",
    "SessionEnd": "end",
    "SubagentStart": "subagent_start",
    "SubagentStop": "subagent_stop",
}


class Tools(NamedTuple):
    """One agent's names for its tools (the first three fields) and their arguments (the rest)."""

    shells: tuple[str, ...]
    readers: tuple[str, ...]
    writers: tuple[str, ...]
    folder: tuple[str, ...] = ()  # the argument for a command's working directory
    path: tuple[str, ...] = ("file_path",)
    content: tuple[str, ...] = ("content",)
    old: tuple[str, ...] = ("old_string",)
    new: tuple[str, ...] = ("new_string",)
    everywhere: str = "replace_all"
    edits: str = "edits"
    patch: tuple[str, ...] = ()

    @property
    def guarded(self) -> str:
        """A regular expression for the names of the tools that guards check: shells and writers."""
        return "|".join(self.shells + self.writers)

    @property
    def every(self) -> str:
        return "|".join(self.shells + self.readers + self.writers)


def text_at(payload: object, *keys: str) -> str:
    """Return the first non-empty string that a payload has under any of the keys, or else ""."""
    text: str = next(filter(None, (present(payload, key, str) for key in keys)), "")
    return well_formed(text.replace("\0", ""))


def joined_text(content: object) -> str:
    """Return the text of a message whose content is a string or a list of content blocks."""
    if isinstance(content, list):
        blocks = (block for block in content if text_at(block, "type") in ("text", ""))
        return "\n\n".join(filter(None, (text_at(block, "text") for block in blocks)))
    return content if isinstance(content, str) else ""


def without_drive_slash(path: str) -> str:
    """Turn a Windows path as a file URL spells it, such as `/c:/Users`, into `c:/Users`."""
    return re.sub(r"^/(?=[A-Za-z]:)", "", path)


def system_shell() -> Shell:
    """Return the shell that agents run commands in: PowerShell on Windows, else a POSIX shell.

    On Windows, this holds even for a tool that the agent calls "Bash".
    """
    return "powershell" if sys.platform == "win32" else "posix"


def read_event(
    client: Client, payload: Any, kinds: Mapping[str, Kind], tools: Tools
) -> Event | None:
    if (name := text_at(payload, "hook_event_name")) not in kinds:
        return None
    given = text_at(payload, "cwd")
    cwd = Path(given if os.path.isdir(given) else ".").absolute()
    transcript = text_at(payload, "transcript_path")
    event = Event(
        client=client,
        kind=kinds[name],
        name=name,
        agent="\0".join((text_at(payload, "session_id"), text_at(payload, "agent_id"))),
        cwd=cwd,
        project=cwd,
        conversation=text_at(payload, "session_id"),
        is_subagent=bool(text_at(payload, "agent_id")),
        transcript=cwd / os.path.expanduser(transcript) if transcript else None,
        source=text_at(payload, "source"),
        prompt=text_at(payload, "prompt"),
        delegated=bool(text_at(payload, "agent_id")),
        was_continued=payload.get("stop_hook_active"),
        output=payload.get("tool_response"),
    )
    tool, arguments = text_at(payload, "tool_name"), payload.get("tool_input")
    if tool in tools.shells:
        folder = cwd / text_at(arguments, *tools.folder)
        return event._replace(
            command=text_at(arguments, "command"), shell=system_shell(), cwd=folder
        )
    if tool in tools.readers and (path := text_at(arguments, *tools.path)):
        return event._replace(files=(cwd / os.path.expanduser(path),))
    if tool not in tools.writers:
        return event
    patch = text_at({"": arguments}, "") or text_at(arguments, *tools.patch)
    if len(patch) > MAX_PATCH or len(present(arguments, tools.edits, list)) > MOST_EDITS:
        return event._replace(is_too_large=True)
    writes = (*apply_patch.writes(patch, cwd), *_writes(tools, arguments, cwd))
    return event._replace(writes=writes, files=tuple(write.file for write in writes))


def _writes(tools: Tools, arguments: object, cwd: Path) -> Iterator[Write]:
    changes: dict[str, list[Change]] = {}
    for edit in present(arguments, tools.edits, list) or [arguments]:
        if path := text_at(edit, *tools.path) or text_at(arguments, *tools.path):
            listed = changes.setdefault(path, [])
            if content := text_at(edit, *tools.content):
                listed.append(Change(None, content))
            elif any(replacement := (text_at(edit, *tools.old), text_at(edit, *tools.new))):
                listed.append(Change(*replacement, present(edit, tools.everywhere, bool)))
    yield from (
        Write(cwd / os.path.expanduser(path), tuple(listed)) for path, listed in changes.items()
    )


def lines_with(transcript: Path | None, text: str, tail: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and bytes of each transcript line that contains `text`, last line first.

    With `tail`, only that many bytes at the end of the file are searched.
    """
    if text and transcript and transcript.is_file():
        with (
            suppress(OSError, ValueError),
            transcript.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            start, lowest = len(data), max(0, len(data) - tail) if tail else 0
            while (at := data.rfind(text.encode(), lowest, start)) >= 0:
                start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
                yield start, data[start : end if end >= 0 else None]


def echoing(event: Event, *tools: str) -> Event:
    """Return the event with an `is_echo` that tells whether the model wrote the prompt.

    A prompt that the model sends through one of `tools` arrives as if the user had typed it. So
    `is_echo` searches the transcript for a call of such a tool that contains the prompt.
    """

    def is_echo() -> bool:
        prompt = json.dumps(event.prompt.strip(), ensure_ascii=False)[1:-1].encode()
        return any(
            prompt in line
            for tool in tools
            for _, line in lines_with(event.transcript, f':"{tool}"')
        )

    return event._replace(is_echo=is_echo)


def is_in_history(history: Path, prompt: str) -> bool:
    """Whether a prompt is one of the strings in a JSON file of what the user has typed."""
    quoted = json.dumps(prompt.strip(), ensure_ascii=False)
    # A match whose opening quote is escaped is only a quotation inside a longer string, so it does
    # not count.
    whole, inside = quoted.encode(), f"\\{quoted}".encode()
    return any(line.count(whole) > line.count(inside) for _, line in lines_with(history, quoted))


def never_repeated(event: Event) -> Event:
    """Make any later event with the same payload count as a duplicate, and so be ignored.

    `caller` identifies one installed copy of a hook. A payload that comes twice from the same
    `caller` normally counts as two real events. With a random `caller`, the second one always seems
    to come from another copy of the hook, and so is ignored.

    Use this for an agent that runs hooks one after another, and sends a unique payload for each
    event. With such an agent, a repeated payload can only mean that the hook is installed twice.
    """
    return event._replace(caller=os.urandom(4).hex())


def failed(event: Event, output: str) -> Event:
    """Mark a command as failed, for a client that has no separate event for failures."""
    return event._replace(kind="failure", error=output, succeeded=False)


def starting_subagent(event: Event, arguments: object) -> Event | None:
    """Turn the tool call that launches a subagent into a "subagent_start" event.

    With some agents, budmem can send notes to a subagent only by adding them to this call's prompt.
    Return None if `arguments` has no prompt.
    """
    if not (isinstance(arguments, dict) and text_at(arguments, "prompt")):
        return None
    return event._replace(kind="subagent_start", task=arguments, is_subagent=True)


def task_with_notes(event: Event, reply: Reply) -> dict[str, object]:
    """Return the arguments of a call that starts a subagent, with notes prepended to its prompt."""
    return {**(event.task or {}), "prompt": f"{reply.for_agent}\n\n{text_at(event.task, 'prompt')}"}


def answer_keys(reply: Reply) -> dict[str, object]:
    # Either deny the call or give no decision. Answering "allow" would skip the prompt in which the
    # user approves the call.
    if reply.denial:
        return {"permissionDecision": "deny", "permissionDecisionReason": reply.denial}
    return {"additionalContext": reply.for_agent} if reply.for_agent else {}


def nested_answer(event: Event, reply: Reply) -> dict[str, object]:
    output: dict[str, object] = {}
    if reply.continuation:
        output = {"decision": "block", "reason": reply.continuation}
    if keys := answer_keys(reply):
        output["hookSpecificOutput"] = {"hookEventName": event.name, **keys}
    if reply.for_user:
        cut = reply.for_user.encode()[: event.client.MAX_REPLY_BYTES]
        output["systemMessage"] = cut.decode(errors="ignore")
    return output


def read_payload(stream: BinaryIO) -> bytes:
    """Read and return a hook's payload. If it is over the limit, return only its start and end.

    The stream is always read to its end, or the client would be left with a broken pipe.
    """
    data, end = stream.read(MAX_PAYLOAD_BYTES + 1), b""
    while chunk := stream.read(_END_BYTES):
        end = (end + chunk)[-_END_BYTES:]
    return data + end


def bounded(event: Event) -> Event:
    """Return the event, but drop its tool call if that has too many edits or too long a path."""
    edits = sum(len(write.changes) or 1 for write in event.writes)
    paths = (event.cwd, *event.files, *(write.file for write in event.writes))
    if edits <= MOST_EDITS and all(len(str(path)) <= LONGEST_PATH for path in paths):
        return event
    cwd = event.cwd if len(str(event.cwd)) <= LONGEST_PATH else event.project or Path.cwd()
    return event._replace(cwd=cwd, command="", files=(), writes=(), is_too_large=True)


def naming_fields(data: bytes) -> dict[str, str]:
    """Extract the fields that identify an event, such as `session_id`, from raw JSON.

    This is for a payload that is too large to parse. Only its start and its end are searched.
    """
    found: dict[str, str] = {}
    for end in (data[-_END_BYTES:], data[:_END_BYTES]):
        for field in reversed(re.findall(_SHORT_FIELD, end)):
            with suppress(ValueError):
                found |= json.loads(b"{%s}" % field)
    return {key: found[key] for key in _NAMING_KEYS if key in found}
