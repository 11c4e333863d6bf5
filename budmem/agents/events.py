"""What hooks answer, in no client's dialect, and what a client's module provides."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from budmem.rules.guard import Write

if TYPE_CHECKING:
    from budmem.agents.settings_files import Edit, Scope

# A stop ends one turn of the agent, and an end the conversation.
Kind = Literal["start", "prompt", "before_tool", "after_tool", "failure", "compaction", "stop", "end"]


class Event(NamedTuple):
    client: "Client"
    kind: Kind
    name: str  # the client's own for it
    agent: str  # stands for one context window: a session's main agent, or one of its subagents
    cwd: Path
    caller: str  # which registration of the hook this is, since there may be several
    transcript: Path | None = None
    source: str = ""  # of a start. Only after "resume" does the agent still know what it was told.
    prompt: str = ""
    file: Path | None = None  # that a tool reads or writes
    command: str = ""  # that a tool gives to a shell
    writes: tuple[Write, ...] = ()  # what a tool is about to write
    error: str = ""  # what that command printed as it failed


class Reply(NamedTuple):
    for_agent: str = ""
    for_user: str = ""
    denial: str = ""  # why a tool call must not run


class Client(Protocol):
    """A module of `clients/`."""

    TITLE: str
    MAX_REPLY_BYTES: int

    def project_folder(self) -> Path | None:
        """Where the user started the client, if it is running us."""

    def read_event(self, payload: object) -> Event | None: ...

    def answer(self, event: Event, reply: Reply) -> dict[str, object]: ...

    def may_hold_words(self, line: bytes) -> bool:
        """Whether a line of a transcript is worth parsing."""

    def typed(self, record: dict[str, Any]) -> str:
        """What the user typed, in a record of a transcript."""

    def skills_folder(self, scope: "Scope") -> Path: ...

    def plan_install(self, scope: "Scope", *, mcp: bool) -> "list[Edit]": ...

    def plan_uninstall(self, scope: "Scope") -> "list[Edit]": ...

    def inspect(self, base: Path) -> dict[str, bool]:
        """Whether the client, started in a project, has the `skill` and the `hooks`."""

    def missing_hooks(self, base: Path) -> tuple[list[str], bool]:
        """The events that an earlier install did not register, and whether that install is the user's own."""


def text_at(payload: object, key: str) -> str:
    """A text in a payload, or nothing if the payload has another shape."""
    value = payload.get(key) if isinstance(payload, dict) else None
    return value.replace("\0", "").encode(errors="replace").decode() if isinstance(value, str) else ""
