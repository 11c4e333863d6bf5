"""OpenCode: its events, transcripts, rule files and settings.

OpenCode has plugins and no hooks, so budmem's plugin, `opencode.js`, forwards its events here.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import Project, Record, Rows, Said, parsed
from budmem.agents.events import Event, Folder, Kind, Loaded, Reply, first_present
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import (
    HOOKS,
    AgentSetup,
    InstallPart,
    InstallScope,
    nested,
    present,
    setting,
)
from budmem.errors import InvalidInputError

TITLE = "OpenCode"
# OpenCode sets no limit on the size of a hook's reply, so this limit is budmem's own. A reply of
# this size is known to reach the agent.
MAX_REPLY_BYTES = 60_000

_SESSIONS = """SELECT id, directory,
(SELECT coalesce(max(time_updated), 0) FROM message WHERE session_id = session.id)
FROM session WHERE parent_id IS NULL"""
_PARTS = """SELECT message.id, json_extract(message.data, '$.role') AS role, CAST(part.data AS BLOB)
FROM message JOIN part ON part.message_id = message.id
WHERE message.session_id = ? AND json_valid(message.data)
AND (role = 'user' OR (json_valid(part.data) AND json_extract(part.data, '$.type') = 'text'))
AND length(part.data) < 4000000 ORDER BY message.time_created, message.id, part.id"""
DEFERRED = ()

_KINDS: dict[str, Kind] = {
    "experimental.chat.system.transform": "start",
    "chat.message": "prompt",
    "tool.execute.before": "before_tool",
    "tool.execute.after": "after_tool",
    "session.compacted": "compaction",
    "session.idle": "stop",
}
_IN_SUBAGENT: dict[Kind, Kind] = {"start": "subagent_start", "stop": "subagent_stop"}
_TOOLS = payloads.Tools(
    ("bash",),
    ("read",),
    ("write", "edit", "apply_patch"),
    folder=("workdir",),
    path=("filePath",),
    old=("oldString",),
    new=("newString",),
    everywhere="replaceAll",
    patch=("patchText",),
)
_CONFIGS = ("opencode.json", "opencode.jsonc")
_SERVER = {"type": "local", "command": ["budmem", "mcp"]}
# Write `$schema` into the config. Otherwise OpenCode would add it itself, and so change a committed
# file.
_HEAD = {"$schema": "https://opencode.ai/config.json"}


def read_event(payload: Any) -> Event | None:
    if not (event := payloads.read_event(sys.modules[__name__], payload, _KINDS, _TOOLS)):
        return None
    # A subagent has a session id of its own. budmem's plugin sends the top-level session's id as
    # `conversation_id`, so the two ids differ only for a subagent.
    conversation = text_at(payload, "conversation_id") or event.conversation
    is_subagent = conversation != event.conversation
    event = event._replace(
        kind=_IN_SUBAGENT.get(event.kind, event.kind) if is_subagent else event.kind,
        conversation=conversation,
        is_subagent=is_subagent,
        # At the start of a conversation, budmem's hook sends the agent some entries. OpenCode puts
        # them in the system prompt. It rebuilds that prompt when a conversation is resumed, so
        # those entries are then lost.
        keeps_start=False,
        delegated=event.delegated or is_subagent or present(payload, "delegated", bool),
        # A hook cannot send a subagent back to work. By the time the subagent's stop event fires,
        # the parent agent has already received the subagent's report.
        can_continue=not (is_subagent or present(payload, "exits", bool)),
        is_interrupted=present(payload, "interrupted", bool),
    )
    if event.kind == "after_tool":
        event = event._replace(output=text_at(payload, "output") or None)
        if event.command and present(payload, "exit", int):
            return payloads.failed(event, text_at(payload, "output"))
        # A command that was killed or timed out has no exit status, and does not count as a
        # success.
        return event._replace(succeeded=payload.get("exit") == 0) if event.command else event
    messages = present(payload, "messages", list)
    typed = (_words(each) for each in messages if nested(each, "info", "role") == "user")
    return event._replace(prompt=_words(payload), turns=tuple(filter(None, typed)))


def answer(event: Event, reply: Reply) -> dict[str, object]:
    return {name: text for name, text in reply._asdict().items() if text}


def may_hold_words(line: bytes) -> bool:
    return b'"parts"' in line


def said(record: Record) -> Said:
    match nested(record, "info", "role"):
        case "user":
            return "user", _words(record)
        case "assistant":
            return "agent", joined_text(record.get("parts"))
    return None


def _words(message: object) -> str:
    """Return the text that the user typed in a message, without parts added by tools or plugins.

    budmem's plugin puts a "budmem" key in the metadata of the parts that come from a slash command,
    a skill or another plugin, so those are dropped too.
    """
    own = (part for part in present(message, "parts", list) if not present(part, "synthetic", bool))
    text = joined_text([part for part in own if "budmem" not in present(part, "metadata", dict)])
    with suppress(ValueError):  # `opencode run` quotes an argument that has spaces
        return str(json.loads(text, strict=False)) if text.startswith('"') else text
    return text


def conversations(project: Project) -> Iterator[Rows]:
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "opencode")
    moved = os.environ.get("OPENCODE_DB")  # an absolute path, or one within the data folder
    for path in filter(os.path.isfile, [home / moved] if moved else home.glob("opencode*.db")):
        for session, folder, changed in list(_rows(path, _SESSIONS)):
            if project.has(folder):
                yield Rows(session, changed / 1000, partial(_messages, path, session))


def _messages(path: Path, session: str) -> Iterator[Record | None]:
    for (_, role), rows in groupby(_rows(path, _PARTS, session), key=lambda row: row[:2]):
        parts = [parsed(part) for *_, part in rows]
        yield {"info": {"role": role}, "parts": parts} if all(parts) else None


def _rows(path: Path, query: str, *parameters: str) -> Iterator[Any]:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            yield from db.execute(query, parameters)
    except sqlite3.Error as error:
        raise InvalidInputError(f"Cannot read {path}: {error}.") from None


def rule_files(folder: Folder) -> list[Loaded]:
    """Return the patterns of the rule files in `folder` that OpenCode loads by itself.

    It loads a subfolder's AGENTS.md or CLAUDE.md when it reads a file there. The `instructions`
    setting may add more files.
    """
    names = ["AGENTS.md", "CLAUDE.md"]
    if os.environ.get("OPENCODE_DISABLE_CLAUDE_CODE") or os.environ.get(
        "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT"
    ):
        names.remove("CLAUDE.md")
    if folder.is_below_start:
        return [Loaded(name) for name in first_present(folder.path, names)]
    # OpenCode searches the folders from the git root down to the folder where it was started. If
    # any of them has an AGENTS.md, it loads only files of that name, and ignores CLAUDE.md.
    patterns = [
        name for name in names if any(os.path.isfile(each / name) for each in folder.down_to_start)
    ][:1]
    for each in folder.down_to_start:
        for name in (*_CONFIGS, *(f".opencode/{name}" for name in _CONFIGS)):
            patterns += settings_files.texts_of(setting([each / name], "instructions"))
    return list(map(Loaded, patterns))


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    plugin = scope.path(".opencode", _home()) / "plugins/budmem.js"
    yield settings_files.skill(scope)
    yield InstallPart(plugin, HOOKS, Path(__file__).with_suffix(".js"))
    config = scope.path(".", _home()) / "opencode.jsonc"
    if not config.exists():
        config = config.with_suffix(".json")
    yield settings_files.server(config, "mcp", _SERVER, comments=True, head=_HEAD)


def _home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")


SETUP = AgentSetup(signs=(".opencode", *_CONFIGS), home=_home, parts=_parts)
