"""What hooks answer, in no client's dialect, and what a client's module provides."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from budmem.agents.conversations import Conversation, Project
from budmem.agents.loading import Folder, Loaded
from budmem.agents.settings_files import Part, Place, Scope
from budmem.guards.guard import Call, Write

# A stop ends one turn of the agent, and an end the conversation.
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


class Event(NamedTuple):
    client: "Client"
    kind: Kind
    name: str  # the client's own for it
    agent: str  # stands for one context window: a session's main agent, or one of its subagents
    cwd: Path
    project: Path | None  # where the user started the client
    conversation: str = ""  # the same for a main agent and its subagents
    is_subagent: bool = False  # Gemini CLI and Cursor do not mark a subagent's tool calls
    caller: str = "settings"  # which registration of the hook this is, since there may be several
    transcript: Path | None = None
    turns: tuple[
        str, ...
    ] = ()  # the user's latest messages, from a client that has no transcript file
    # Of a start: only after "resume" does the agent still know what it was told. After a tool, "subagent" says that
    # another agent may have been told things in this one's name.
    source: str = ""
    keeps_start: bool = True  # a resumed conversation still has what its start gave
    prompt: str = ""
    delegated: bool = False  # the prompt is an agent's or the client's, and not the user's
    is_echo: Callable[[], bool] = lambda: False  # the same, where finding it out takes time
    relays_hooks: bool = False  # the client sends an end-of-turn hook's text as a prompt
    was_typed: Callable[[], bool] = lambda: False  # the prompt is in the client's keyboard history
    was_continued: bool | None = None  # of a stop: a hook sent the last prompt. None if not known.
    is_interrupted: bool = False  # of a stop: the user or an error has cut the turn short
    can_continue: bool = True  # an answer to this agent's stop can make it go on working
    is_too_large: bool = (
        False  # the payload is past a limit, so its texts or its tool call are left out
    )
    lost: str = ""  # names the latest point at which the agent lost its notes, in a client that has no event for it
    files: tuple[Path, ...] = ()  # that a tool reads or writes
    command: str = ""  # that a tool gives to a shell
    shell: Shell = "posix"  # the language of that command
    writes: tuple[Write, ...] = ()  # what a tool is about to write
    error: str = ""  # what that command printed as it failed
    succeeded: bool | None = (
        None  # of a command that has run. None if the client does not say, or it is still running.
    )
    output: object = None  # the result of a tool that reads or runs, in the client's own shape. None if it is not sent.
    task: dict[str, Any] | None = (
        None  # the arguments of a tool that starts a subagent, if the answer is to extend them
    )

    @property
    def call(self) -> Call:
        return Call(self.cwd, self.command, self.writes, self.shell, self.project)


class Reply(NamedTuple):
    for_agent: str = ""
    for_user: str = ""
    denial: str = ""  # why a tool call must not run
    continuation: str = ""  # what an agent that has stopped is to go on with


class Reader(Protocol):
    """Knows the records of a transcript."""

    def may_hold_words(self, line: bytes) -> bool:
        """Whether a line is worth parsing."""

    def typed(self, record: dict[str, Any]) -> str:
        """What the user typed, as far as this record shows."""

    def answered(self, record: dict[str, Any]) -> str:
        """What the agent said to the user, as far as this record shows."""

    def relayed(self, record: dict[str, Any]) -> str:
        """A hook's text, which a later record will show as the user's message."""


class Client(Reader, Protocol):
    """A module of `clients/`."""

    @property
    def DEFERRED(self) -> tuple[Kind, ...]:  # noqa: N802
        """The events whose answer cannot reach the agent, so that it waits for the next that can.

        A compaction is one of them in a client that has no start after it.
        """

    TITLE: str
    MAX_REPLY_BYTES: int
    SIGNS: list[str]  # the files of a project that uses it
    APPROVAL: str  # what the user must do before the hooks run

    def read_event(self, payload: Any) -> Event | None: ...

    def answer(self, event: Event, reply: Reply) -> dict[str, object]: ...

    def parts(self, scope: Scope) -> Iterable[Part]:
        """All that an install can put in, but for the skill. The hooks come first."""

    def skills_folder(self, scope: Scope) -> Place: ...

    def is_approved(self, scope: Scope, base: Path) -> bool | None:
        """Whether the hooks may run in the project at `base`. None if that cannot be seen."""

    def conversations(self, project: Project) -> Iterable[Conversation]:
        """Those that the user has had with it in a project, and no subagent's."""

    def rule_files(self, folder: Folder) -> Iterable[Loaded]:
        """The rule files of one folder that it loads by itself, at the start or later."""


class Borrower(Client, Protocol):
    """A client that may run the hooks of another."""

    def is_calling(self, payload: object) -> bool:
        """Whether it sent an event to such a hook."""
