"""Cursor: its hooks' payloads and answers, its transcripts, and budmem's part of its settings."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from budmem.agents import hook_tables, payloads, settings_files
from budmem.agents.conversations import Project, files, parsed
from budmem.agents.events import Event, Folder, Kind, Loaded, Reply
from budmem.agents.payloads import joined_text, text_at
from budmem.agents.settings_files import MCP_SERVER, JsonFile, Part, Scope, Settings, present

TITLE = "Cursor"
MAX_REPLY_BYTES = 9_500  # Cursor documents no limit, so this is the strictest client's
SIGNS = [".cursor", ".cursorrules"]
APPROVAL = "Cursor runs a project's hooks only in a workspace that you trust."
DEFERRED: tuple[Kind, ...] = ("prompt", "compaction")

_KINDS: dict[str, Kind] = {
    **payloads.KINDS,
    **{name[0].lower() + name[1:]: kind for name, kind in payloads.KINDS.items()},
    "beforeSubmitPrompt": "prompt",
}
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
# Cursor's own prompts begin like this.
_NOT_TYPED = (
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
)
# A server of the user's own settings does not start in the project.
_SERVER = {**MCP_SERVER, "env": {"CLAUDE_PROJECT_DIR": "${workspaceFolder}"}}

relayed = payloads.nothing_relayed
skills_folder = settings_files.shared_skills


def _hook(seconds: int, matcher: str = "") -> Settings:
    hook = {"command": hook_tables.native("cursor"), "timeout": seconds}
    return {**hook, "matcher": matcher} if matcher else hook


# A search is often the first tool of a task, and so the first chance to give the notes for its
# prompt.
_HOOKS = {
    "sessionStart": _hook(60),
    "beforeSubmitPrompt": _hook(30),
    "preToolUse": _hook(30, f"^({_TOOLS.guarded}|{_SUBAGENT})$"),
    "postToolUse": _hook(30, f"^({_TOOLS.every}|Grep)$"),
    "postToolUseFailure": _hook(30, "^Shell$"),
    "preCompact": _hook(60),
    "stop": _hook(60),
    "sessionEnd": _hook(30),
    "subagentStop": _hook(60),
}


def is_calling(payload: object) -> bool:
    return bool(text_at(payload, "cursor_version"))


def read_event(payload: Any) -> Event | None:
    """A window may have several roots, and the hook may run in none of them."""
    if not isinstance(payload, dict):
        return None
    listed = (root for root in present(payload, "workspace_roots", list) if isinstance(root, str))
    # On Windows, the roots come as /c:/Users.
    roots = [re.sub(r"^/(?=[A-Za-z]:)", "", root) for root in listed]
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
        # A count above 0 may be left from an earlier turn, so it does not show who sent a prompt.
        was_continued=False if payload.get("loop_count") == 0 else None,
        is_interrupted=text_at(payload, "status") in ("aborted", "error"),
    )
    if event.kind == "subagent_start":  # the answer to this event can only allow or deny
        return None
    if event.kind == "subagent_stop":
        written = (
            event.cwd / path
            for path in present(payload, "modified_files", list)
            if isinstance(path, str)
        )
        return _of_subagent(event, text_at(payload, "subagent_id"))._replace(files=tuple(written))
    if event.kind == "before_tool" and text_at(payload, "tool_name") == _SUBAGENT:
        return payloads.starting_subagent(
            _of_subagent(event, text_at(payload, "tool_use_id")), payload.get("tool_input")
        )
    return _with_outcome(event, payload) if event.command else event


def _of_subagent(event: Event, name: str) -> Event:
    """Give a subagent a name of its own, so that its notes do not count as told to its parent."""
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


def typed(record: dict[str, Any]) -> str:
    queries = re.findall(r"(?s)<user_query>(.*?)(?:</user_query>|\Z)", _said_by("user", record))
    return "\n\n".join(
        query.strip("\n") for query in queries if not query.lstrip().startswith(_NOT_TYPED)
    )


def answered(record: dict[str, Any]) -> str:
    return _said_by("assistant", record)


def _said_by(role: str, record: dict[str, Any]) -> str:
    if record.get("role") != role:
        return ""
    return joined_text(present(record, "message", dict).get("content"))


def conversations(project: Project) -> Iterator[Path]:
    """Only a folder's name says which project its transcripts belong to."""
    names = {_letters(str(folder)) for folder in project.folders}
    for folder in Path.home().glob(".cursor/projects/*"):
        if _letters(folder.name) in names:
            yield from files(folder, "agent-transcripts/*.jsonl", "agent-transcripts/*/*.jsonl")


def _letters(path: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", path.lower()))


def rule_files(folder: Folder) -> list[Loaded]:
    """A rule that has only a description counts too, since Cursor offers it to the agent."""
    patterns = ["AGENTS.md", ".cursor/rules/**/*.mdc"]
    if not folder.is_below_start:
        patterns += ["CLAUDE.md", ".cursorrules"]
    return [Loaded(pattern) for pattern in patterns]


def parts(scope: Scope) -> Iterator[Part]:
    folder = scope.place(".cursor", Path.home() / ".cursor")
    yield hook_tables.in_file(
        JsonFile(folder.within("hooks.json"), comments=True, head={"version": 1}), _HOOKS
    )
    yield settings_files.server_in_json(
        JsonFile(folder.within("mcp.json"), comments=True), "mcpServers", _SERVER
    )


def is_approved(scope: Scope, base: Path) -> bool | None:
    return None if scope.base else True
