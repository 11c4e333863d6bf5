"""Hook events and replies in a form that all clients share, and what a client module provides."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from budmem.agents.conversations import Conversation, Project, Record, Said
from budmem.agents.settings_files import AgentSetup
from budmem.guards.guard import Call, Write
from budmem.text.lines import joined

# A "stop" ends one turn of the agent, and an "end" ends the conversation.
# Each shell command that has run gives either "after_tool" or "failure".
Kind = Literal[
    "start",
    "prompt",
    "before_tool",
    "after_tool",
    "failure",
    "compaction",
    "stop",
    "end",
    "subagent_start",
    "subagent_stop",
]
Shell = Literal["posix", "powershell"]


class Loaded(NamedTuple):
    """A rule file that a client loads itself, at the start or when the agent reaches its scope."""

    pattern: str  # a name or a glob, from the folder that was asked about
    follows_imports: bool = False
    most_bytes: int | None = None  # the client drops the rest of the file


class Folder(NamedTuple):
    """A folder that may hold rule files: the client's start folder, or one above or below it."""

    path: Path
    start: Path  # where the user started the client
    top: Path  # the git root

    @property
    def is_below_start(self) -> bool:
        return self.start in self.path.parents

    @property
    def down_to_start(self) -> list[Path]:
        """The folders from the git root to the start. Empty if the start is above the git root."""
        folders = (*reversed(self.start.parents), self.start)
        return [each for each in folders if each.is_relative_to(self.top)]


def first_present(folder: Path, names: Iterable[str]) -> list[str]:
    """The first of some files that a folder has, for a client that loads only one of them."""
    return [name for name in names if os.path.isfile(folder / name)][:1]


class Reader(Protocol):
    """Knows the records of a transcript."""

    def may_hold_words(self, line: bytes) -> bool:
        """Whether a line is worth parsing."""

    def said(self, record: Record) -> Said:
        """Return who speaks in a record, and the words. Most records give None."""


class Client(Reader, Protocol):
    """A module of `clients/`."""

    @property
    def DEFERRED(self) -> tuple[Kind, ...]:  # noqa: N802
        """The events whose reply cannot reach the agent, and is held for a later event.

        These include "compaction" if the client sends no start after a compaction.
        """

    TITLE: str
    MAX_REPLY_BYTES: int
    SETUP: AgentSetup

    def read_event(self, payload: Any) -> "Event | None": ...

    def answer(self, event: "Event", reply: "Reply") -> dict[str, object]: ...

    def conversations(self, project: Project) -> Iterable[Conversation]:
        """Yield the user's conversations with this client in a project, without subagents'."""

    def rule_files(self, folder: Folder) -> Iterable[Loaded]:
        """Return the rule files of a folder that the client loads itself, at the start or later."""


class Event(NamedTuple):
    client: Client
    kind: Kind
    name: str  # the client's own name for the event
    agent: str  # stands for one context window: a session's main agent, or one of its subagents
    cwd: Path
    project: Path | None  # where the user started the client
    conversation: str = ""  # the same for a main agent and its subagents
    payload: bytes = b""  # as the client sent it
    started: float = 0  # when this hook's process began
    is_subagent: bool = False  # Gemini CLI and Cursor do not mark a subagent's tool calls
    caller: str = "settings"  # which registration of the hook this is, since there may be several
    transcript: Path | None = None
    # The user's latest messages, from a client that has no transcript file.
    turns: tuple[str, ...] = ()
    # Why a start came. Only after "resume" does the agent still know what it was told.
    # After a tool, "subagent" means that a subagent may have been given notes in this agent's name.
    source: str = ""
    keeps_start: bool = True  # a resumed conversation still has what its start gave
    prompt: str = ""
    delegated: bool = False  # the prompt is an agent's or the client's, and not the user's
    # Whether the model sent this prompt. This is a function because it reads files.
    is_echo: Callable[[], bool] = lambda: False
    relays_hooks: bool = False  # the client sends an end-of-turn hook's text as a prompt
    was_typed: Callable[[], bool] = lambda: False  # the prompt is in the client's keyboard history
    was_continued: bool | None = None  # of a stop: a hook sent the last prompt. None if not known.
    is_interrupted: bool = False  # of a stop: the user or an error has cut the turn short
    can_continue: bool = True  # an answer to this agent's stop can make it go on working
    is_too_large: bool = False  # the payload is past a limit, so its texts or call are left out
    # Identifies the latest compaction, in a client that sends no event for compactions.
    lost: str = ""
    files: tuple[Path, ...] = ()  # that a tool reads or writes
    command: str = ""  # that a tool gives to a shell
    shell: Shell = "posix"  # the language of that command
    writes: tuple[Write, ...] = ()  # what a tool is about to write
    error: str = ""  # what that command printed as it failed
    # Whether a command succeeded. None if the client does not say, or the command still runs.
    succeeded: bool | None = None
    output: object = None  # a tool's result in the client's own shape, if the client sends it
    # The arguments of a tool that starts a subagent, if the reply is to add notes to them.
    task: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        """The name under which local state is kept for `agent`, whose own name has no bound."""
        from budmem.entry import derived_id  # too slow to import before every tool call

        return derived_id(self.agent)

    @property
    def call(self) -> Call:
        return Call(self.cwd, self.command, self.writes, self.shell, self.project)


class Reply(NamedTuple):
    for_agent: str = ""
    for_user: str = ""
    denial: str = ""  # why a tool call must not run
    continuation: str = ""  # what an agent that has stopped is to go on with

    def followed_by(self, other: "Reply") -> "Reply":
        return Reply(*map(joined, self, other))


class Borrower(Client, Protocol):
    """A client that may run the hooks that were installed for Claude Code."""

    def is_calling(self, payload: object) -> bool:
        """Whether this client sent the payload."""
