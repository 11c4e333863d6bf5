"""A case is one request to budmem, and says which parts of the answer the release's docs show.

Only those parts are recorded, with the exit status and the changes to files.
"""

import json
from dataclasses import dataclass, field

TODAY = "2026-12-28"


@dataclass(frozen=True)
class Case:
    line: str = ""  # the arguments of a command
    mcp: dict | None = None  # or else a request to the MCP server
    stdin: str = ""
    env: dict = field(default_factory=dict)
    today: str = TODAY
    write: dict = field(default_factory=dict)  # files to write first
    git: tuple = ()  # git commands to run after that
    keys: str = ""  # the JSON keys whose values are recorded, at any depth, with spaces between
    types: str = (
        ""  # the JSON keys of which only the type is recorded, such as a message or a score
    )
    look_for: tuple = ()  # phrases; it is recorded whether the output has each one
    guesses: bool = (
        False  # budmem chooses the category, services and tags, so their lines are left out
    )


def hook(event, payload=None, *, client="claude", **options):
    sent = {"hook_event_name": event, "session_id": "one", "transcript_path": "../transcript.jsonl"}
    return Case(
        "hook" if client == "claude" else f"hook --client {client}",
        stdin=json.dumps(sent | (payload or {})),
        keys="hookSpecificOutput hookEventName permissionDecision",
        guesses=True,
        **options,
    )


def tool(name, arguments=None, **options):
    return Case(mcp={"name": name, "arguments": arguments or {}}, **options)
