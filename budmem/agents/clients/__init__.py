"""One module for each agent: its payloads, answers, transcripts and settings.

A module turns its agent's payloads into the events of `events.py`, and the replies back. It also
knows which rule files that agent loads. To add an agent, write a module that follows the `Client`
protocol, and add its name to `NAMES`. A hook imports only the module that it needs.
"""

from importlib import import_module
from pathlib import Path
from typing import cast

from budmem.agents.conversations import Project, Record, Said
from budmem.agents.events import Borrower, Client
from budmem.errors import InvalidInputError

DEFAULT = "claude"
NAMES = (DEFAULT, "codex", "gemini", "copilot", "cursor", "opencode")
# These agents also run the hooks installed for Claude Code, or copies of them. Their payloads
# contain one of `_FOREIGN_KEYS`, and Claude Code's never do, which tells them apart.
_BORROWERS = ("cursor", "gemini", "copilot")
_FOREIGN_KEYS = ("cursor_version", "timestamp")


def named(name: str) -> Client:
    if name not in NAMES:
        raise InvalidInputError(f"The agent must be one of {', '.join(NAMES)}.")
    client: Client = import_module(f"{__name__}.{name}")
    return client


def calling(name: str, payload: object) -> Client:
    """Return the client module of the agent that really sent a hook's payload.

    `name` is the agent that the hook was installed for. The sender may be a different one, because
    some agents also run Claude Code's hooks.
    """
    if (
        name == DEFAULT
        and isinstance(payload, dict)
        and any(key in payload for key in _FOREIGN_KEYS)
    ):
        for client in map(named, _BORROWERS):
            if cast(Borrower, client).is_calling(payload):
                return client
    return named(name)


class AnyReader:
    """Reads a transcript from an unknown agent, by trying every agent's reader on each record.

    This is safe because no agent's records look like another's.
    """

    def __init__(self) -> None:
        self._clients = list(map(named, NAMES))

    def may_hold_words(self, line: bytes) -> bool:
        return any(client.may_hold_words(line) for client in self._clients)

    def said(self, record: Record) -> Said:
        readings = (client.said(record) for client in self._clients)
        return next((said for said in readings if said and said[1]), None)


def project_folder() -> Path | None:
    """Return the folder in which the user started Claude Code, or None if that is not known."""
    from budmem.agents.clients import claude

    return claude.project_folder()


def memory_folders(project: Project) -> list[Path]:
    """Return the folders in which Claude Code keeps its own memory notes on a project."""
    from budmem.agents.clients import claude

    return claude.memory_folders(project)


def has_plugin(name: str, base: Path) -> bool:
    """Whether agent `name`, started in `base`, gets the skill and hooks from budmem's plugin."""
    from budmem.agents.clients import claude

    return name == DEFAULT and claude.has_plugin(base)
