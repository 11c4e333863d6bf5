"""One module for each client: its payloads, answers, transcripts and settings.

A hook imports only the module that it needs.
"""

from importlib import import_module
from pathlib import Path
from typing import Any, cast

from budmem.agents.conversations import Project
from budmem.agents.events import Borrower, Client
from budmem.errors import InvalidInputError

DEFAULT = "claude"
NAMES = (DEFAULT, "codex", "gemini", "copilot", "cursor", "opencode")
# These clients run or copy Claude Code's hooks. Each of them sends one of `_FOREIGN_KEYS`, and
# Claude Code sends neither.
_BORROWERS = ("cursor", "gemini", "copilot")
_FOREIGN_KEYS = ("cursor_version", "timestamp")


def named(name: str) -> Client:
    if name not in NAMES:
        raise InvalidInputError(f"The client must be one of {', '.join(NAMES)}.")
    client: Client = import_module(f"{__name__}.{name}")
    return client


def calling(name: str, payload: object) -> Client:
    """The client that sent an event to the hook that was registered for `name`."""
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
    """Reads a transcript of unknown origin. No client's records look like another's."""

    def __init__(self) -> None:
        self._clients = [named(name) for name in NAMES]

    def may_hold_words(self, line: bytes) -> bool:
        return any(client.may_hold_words(line) for client in self._clients)

    def typed(self, record: dict[str, Any]) -> str:
        return next(filter(None, (client.typed(record) for client in self._clients)), "")

    def answered(self, record: dict[str, Any]) -> str:
        return next(filter(None, (client.answered(record) for client in self._clients)), "")

    def relayed(self, record: dict[str, Any]) -> str:
        return next(filter(None, (client.relayed(record) for client in self._clients)), "")


def is_subagents(head: dict[str, Any]) -> bool:
    """Whether a transcript with this first record has an agent in the user's role.

    The other clients mark each of a subagent's records.
    """
    from budmem.agents.clients import codex, gemini, opencode

    return codex.is_subagents(head) or gemini.is_subagents(head) or opencode.is_subagents(head)


def project_folder() -> Path | None:
    """Where the user started the client that is running us, if it says so."""
    from budmem.agents.clients import claude

    return claude.project_folder()


def memory_folders(project: Project) -> list[tuple[str, Path]]:
    """Return the title and the folder of each client that keeps its own notes on a project."""
    from budmem.agents.clients import claude

    return [(claude.TITLE, folder) for folder in claude.memory_folders(project)]


def inspect_default(base: Path) -> dict[str, bool]:
    """Whether the default client, started in a project, has the `skill` and the `hooks`."""
    from budmem.agents.clients import claude

    return claude.inspect(base)
