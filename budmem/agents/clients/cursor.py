"""Cursor: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budmem.agents import payloads, settings_files
from budmem.agents.conversations import Project, Record, Said, files, parsed
from budmem.agents.events import Event, Folder, Kind, Loaded, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import (
    HOOKS,
    MCP_SERVER,
    AgentSetup,
    InstallPart,
    InstallScope,
    hook_lines,
    hook_table,
    nested,
    present,
)

TITLE = "Cursor"
MAX_REPLY_BYTES = 9_500  # Cursor documents no limit, so use the lowest of any other agent
DEFERRED: tuple[Kind, ...] = ("prompt", "compaction")

# The kind of event for each of Cursor's hook names. subagentStart is left out, since a reply to it
# can only allow or deny, and cannot add text.
_OWN_KINDS: dict[str, Kind] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "preToolUse": "before_tool",
    "postToolUse": "after_tool",
    "postToolUseFailure": "failure",
    "preCompact": "compaction",
    "stop": "stop",
    "sessionEnd": "end",
    "subagentStop": "subagent_stop",
}
# Cursor also runs the hooks installed for Claude Code, so accept Claude Code's event names too.
_KINDS = payloads.KINDS | _OWN_KINDS
_TOOLS = payloads.Tools(
    ("Shell",),
    ("Read",),
    ("Write", "Delete", "ApplyPatch"),
    folder=("working_directory", "cwd"),
    path=("file_path", "path"),
    content=("content", "contents"),
    patch=("input", "patch"),
)
_SUBAGENT = "Task"
# The openings of prompts that Cursor generates itself, and that the user did not type.
_NOT_TYPED = (
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
)
# If an MCP server is configured in Cursor's user-level settings, its working directory is not the
# project's folder. So tell the server that folder through an environment variable.
_SERVER = {**MCP_SERVER, "env": {"CLAUDE_PROJECT_DIR": "${workspaceFolder}"}}

# Cursor ignores any text that a hook returns when the user submits a prompt. So budmem holds back
# the entries that are relevant to the prompt, and sends them after the next tool call. That call is
# often a search, which is why `after_tool` includes Grep.
_HOOK_TABLE = hook_table(
    _OWN_KINDS,
    lambda kind, seconds: {"command": hook_lines("cursor").piped, "timeout": seconds},
    grouped=False,
    before_tool=f"^({_TOOLS.guarded}|{_SUBAGENT})$",
    after_tool=f"^({_TOOLS.every}|Grep)$",
    failure="^Shell$",
)


def is_calling(payload: object) -> bool:
    return bool(text_at(payload, "cursor_version"))


def read_event(payload: Any) -> Event | None:
    """Convert a Cursor hook payload to an `Event`, or return None if budmem does not handle it.

    A window may have several workspace roots, and the hook may run in none of them. So the project
    is the root that contains the tool's path or working directory, or else the first root.
    """
    if not isinstance(payload, dict):
        return None
    listed = settings_files.texts_of(payload.get("workspace_roots"))
    roots = [payloads.without_drive_slash(root) for root in listed]
    at = text_at(payload.get("tool_input"), *_TOOLS.path, *_TOOLS.folder) or text_at(payload, "cwd")
    root = next(
        (root for root in roots if Path(at).is_relative_to(root)), roots[0] if roots else ""
    )
    known = {
        "cwd": text_at(payload, "cwd") or root,
        "session_id": text_at(payload, "conversation_id", "session_id"),
    }
    if not (event := payloads.read_event(sys.modules[__name__], payload | known, _KINDS, _TOOLS)):
        return None
    event = payloads.never_repeated(event)._replace(
        project=Path(root) if root else event.project,
        delegated=event.delegated or event.prompt.lstrip().startswith(_NOT_TYPED),
        relays_hooks=True,
        # `was_continued` says whether a hook sent the agent back to work in this turn. Cursor
        # counts such restarts in `loop_count`, but a count above 0 may be left over from an earlier
        # turn. So 0 means no, and any other value means unknown.
        was_continued=False if payload.get("loop_count") == 0 else None,
        is_interrupted=text_at(payload, "status") in ("aborted", "error"),
    )
    # Ignore this event. A hook's reply to it can only allow or deny the subagent, so budmem cannot
    # use it to send any text.
    if event.kind == "subagent_start":
        return None
    if event.kind == "subagent_stop":
        written = map(event.cwd.joinpath, settings_files.texts_of(payload.get("modified_files")))
        return _of_subagent(event, text_at(payload, "subagent_id"))._replace(files=tuple(written))
    if event.kind == "before_tool" and text_at(payload, "tool_name") == _SUBAGENT:
        return payloads.starting_subagent(
            _of_subagent(event, text_at(payload, "tool_use_id")), payload.get("tool_input")
        )
    return _with_outcome(event, payload) if event.command else event


def _of_subagent(event: Event, name: str) -> Event:
    """Return the event as that of a subagent, with an agent id of its own.

    Otherwise the entries sent to the subagent would be recorded as already sent to its parent.
    """
    return event._replace(
        agent=f"{event.conversation}\0{name or _SUBAGENT}", is_subagent=True, delegated=True
    )


def _with_outcome(event: Event, payload: Any) -> Event:
    if event.kind == "failure":
        was_denied = text_at(payload, "failure_type") == "permission_denied"
        has_run = not (was_denied or payload.get("is_interrupt"))
        return payloads.failed(event, text_at(payload, "error_message") if has_run else "")
    result = parsed(text_at(payload, "tool_output").encode()) or {}
    if present(result, "exitCode", int):
        return payloads.failed(
            event, "\n".join(text_at(result, key) for key in ("output", "stdout", "stderr"))
        )
    return event._replace(
        output=result or None, succeeded=True if result.get("exitCode") == 0 else None
    )


def answer(event: Event, reply: Reply) -> dict[str, object]:
    if reply.denial:
        return {"permission": "deny", "agent_message": reply.denial, "user_message": reply.denial}
    if reply.continuation:
        return {"followup_message": reply.continuation}
    if event.task and reply.for_agent:
        return {"updated_input": payloads.task_with_notes(event, reply)}
    return {"additional_context": reply.for_agent} if reply.for_agent else {}


def may_hold_words(line: bytes) -> bool:
    return b"user_query" in line


def said(record: Record) -> Said:
    text = joined_text(nested(record, "message", "content"))
    if record.get("role") == "user":
        queries = re.findall(r"(?s)<user_query>(.*?)(?:</user_query>|\Z)", text)
        typed = (each.strip("\n") for each in queries if not each.lstrip().startswith(_NOT_TYPED))
        return "user", "\n\n".join(typed)
    return ("agent", text) if record.get("role") == "assistant" else None


def conversations(project: Project) -> Iterator[Path]:
    """Yield the paths of Cursor's transcripts for a project.

    A transcript does not record its project. So the name of its folder, which Cursor derives from
    the project's path, is compared with that path, ignoring case and punctuation.
    """
    names = {_letters(str(folder)) for folder in project.folders}
    for folder in _home().glob("projects/*"):
        if _letters(folder.name) in names:
            yield from files(folder, "agent-transcripts/*.jsonl", "agent-transcripts/*/*.jsonl")


def _letters(path: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", path.lower()))


def rule_files(folder: Folder) -> list[Loaded]:
    """Return the patterns of the rule files in `folder` that Cursor loads by itself.

    Every `.mdc` file counts as loaded. Cursor does not always send such a rule in full, but it
    shows the rule's description to the agent, which can then ask for the rest.
    """
    patterns = ["AGENTS.md", ".cursor/rules/**/*.mdc"]
    if not folder.is_below_start:
        patterns += ["CLAUDE.md", ".cursorrules"]
    return [Loaded(pattern) for pattern in patterns]


def _parts(scope: InstallScope) -> Iterator[InstallPart]:
    folder = scope.path(".cursor", _home())
    yield settings_files.skill(scope)
    yield InstallPart(folder / "hooks.json", HOOKS, _HOOK_TABLE, comments=True, head={"version": 1})
    yield settings_files.server(folder / "mcp.json", "mcpServers", _SERVER, comments=True)


def _home() -> Path:
    return Path.home() / ".cursor"


SETUP = AgentSetup(
    signs=(".cursor", ".cursorrules"),
    home=_home,
    parts=_parts,
    approval="Cursor runs a project's hooks only in a workspace that you trust.",
    is_approved=lambda scope: scope.is_user or None,
)
