"""Hook events and replies in a form that all clients share, and what a client module provides."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from budmem.agents.conversations import Conversation, Project, Record, Said
from budmem.agents.settings_files import AgentSetup
from budmem.guards.guard import Call, Write
from budmem.text.lines import joined

# The kinds of hook event. "stop" is the end of one turn of the agent, and "end" is the end of the
# conversation. A shell command that has run fires either "after_tool" or "failure", never both.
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
    """A rule file that an agent loads by itself, at startup or on reaching files it applies to."""

    pattern: str  # a file name or a glob, relative to the folder given to `Client.rule_files`
    follows_imports: bool = False
    most_bytes: int | None = None  # the agent loads only this much of the file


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
    """Return a list of the first of `names` that exists in `folder`, or an empty list.

    This is for an agent that loads only one of several alternative rule files.
    """
    return [name for name in names if os.path.isfile(folder / name)][:1]


class Reader(Protocol):
    """Extracts the messages from one agent's transcript format."""

    def may_hold_words(self, line: bytes) -> bool:
        """Whether a raw transcript line may hold a message, and so is worth parsing as JSON."""

    def said(self, record: Record) -> Said:
        """Return the author and text of a record, or None if it is not a message."""


class Client(Reader, Protocol):
    """The interface of each module in `clients/`, which adapts one coding agent to budmem."""

    @property
    def DEFERRED(self) -> tuple[Kind, ...]:  # noqa: N802
        """The kinds of event at which this agent ignores the text that a hook returns.

        budmem keeps that text and sends it at a later event.

        "compaction" in this tuple has a further meaning: the agent fires no start event after it
        compacts its context. The agent has then lost the text that budmem sent at the start of the
        session, so budmem sends that text again at a later event.
        """

    TITLE: str
    MAX_REPLY_BYTES: int
    SETUP: AgentSetup

    def read_event(self, payload: Any) -> "Event | None": ...

    def answer(self, event: "Event", reply: "Reply") -> dict[str, object]: ...

    def conversations(self, project: Project) -> Iterable[Conversation]:
        """Yield the user's conversations with this agent in a project, but not subagents'."""

    def rule_files(self, folder: Folder) -> Iterable[Loaded]:
        """Return the rule files of a folder that the client loads itself, at the start or later."""


class Event(NamedTuple):
    client: Client
    kind: Kind
    name: str  # the client's own name for the event
    agent: str  # identifies one context window: a session's main agent, or one of its subagents
    cwd: Path
    project: Path | None  # where the user started the client
    conversation: str = ""  # the session's id, which a main agent and its subagents share
    payload: bytes = b""  # as the client sent it
    started: float = 0  # when this hook's process began
    # Whether a subagent fired the event. It is False for a subagent's tool calls in Gemini CLI and
    # Cursor, which do not say who made a call.
    is_subagent: bool = False
    # Which installed copy of the hook is running. The hook may be installed more than once, and
    # then each copy is run for the same event.
    caller: str = "settings"
    transcript: Path | None = None
    # The user's latest messages, from a client that has no transcript file.
    turns: tuple[str, ...] = ()
    # For a start event, this is why the event fired, such as "resume" or "compact". Only after
    # "resume" does the agent still have the entries that budmem sent it earlier.
    #
    # For an after-tool event, this is "subagent" if a subagent has just finished in a client that
    # reports a subagent's events as the main agent's. Entries that budmem recorded as sent to the
    # main agent may really have gone to that subagent, so budmem discards the record.
    source: str = ""
    # Whether a resumed conversation still contains the text that its start hook added.
    keeps_start: bool = True
    prompt: str = ""
    delegated: bool = False  # another agent or the client program wrote the prompt, not the user
    # Whether the prompt only looks typed: the model sent it through a tool, or Gemini CLI expanded
    # it from a custom slash command. It is a function so that files are read only when needed.
    is_echo: Callable[[], bool] = lambda: False
    # Whether the client passes a stop hook's reply to the agent as a new prompt. If so, a prompt
    # may have come from a hook and not from the user.
    relays_hooks: bool = False
    # Whether the prompt is in the client's history of typed input, which proves that the user wrote
    # it.
    was_typed: Callable[[], bool] = lambda: False
    # For a stop event: whether a hook sent the last prompt, to keep the agent working. None if the
    # client does not say.
    was_continued: bool | None = None
    is_interrupted: bool = False  # for a stop event: the user or an error cut the turn short
    can_continue: bool = True  # for a stop event: a hook's reply can send the agent back to work
    # The payload exceeded a size limit, so its texts or its tool call were left out of this event.
    is_too_large: bool = False
    # An id for the latest compaction of the agent's context. It is set only for a client that fires
    # no event when it compacts. When this id changes, the agent has lost the entries that budmem
    # sent it, so they may be sent again.
    lost: str = ""
    files: tuple[Path, ...] = ()  # the files that the tool reads or writes
    command: str = ""  # the shell command that the tool runs
    shell: Shell = "posix"  # the shell syntax of `command`
    writes: tuple[Write, ...] = ()  # what a tool is about to write
    error: str = ""  # the output of `command`, if it failed
    # Whether a command succeeded. None if the client does not say, or the command still runs.
    succeeded: bool | None = None
    output: object = None  # a tool's result in the client's own shape, if the client sends it
    # The arguments of a tool call that starts a subagent. They are set only for a client in which
    # budmem has to pass entries to the subagent by adding them to the prompt in these arguments.
    task: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        """The key under which budmem stores what it knows about this agent's session.

        It is a fixed-length hash of `agent`, because `agent` itself may be of any length.
        """
        from budmem.entry import derived_id  # too slow to import before every tool call

        return derived_id(self.agent)

    @property
    def call(self) -> Call:
        return Call(self.cwd, self.command, self.writes, self.shell, self.project)


class Reply(NamedTuple):
    for_agent: str = ""
    for_user: str = ""
    denial: str = ""  # why a tool call must not run
    continuation: str = ""  # text that sends an agent back to work after it has ended its turn

    def followed_by(self, other: "Reply") -> "Reply":
        return Reply(*map(joined, self, other))


class Borrower(Client, Protocol):
    """An agent other than Claude Code that may also run the hooks installed for Claude Code."""

    def is_calling(self, payload: object) -> bool:
        """Whether this client sent the payload."""
