"""The state that guard checks keep between the hooks of a conversation.

It is kept in the user's data folder and not in a clone, because one turn may work in several
repositories. Losing it skips one check or repeats one question, so database errors are ignored.
"""

import marshal
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from budmem import config
from budmem.store.local import state

_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS facts (
    conversation TEXT, agent TEXT, kind TEXT, name TEXT, time REAL NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (conversation, agent, kind, name)
);
"""
_DATABASE = state.Database("turns", _SCHEMA)
_KEPT_SECONDS = 7 * 24 * 3600

Kind = Literal[
    # These kinds are stored for one agent's current turn.
    "start",  # a snapshot of each working tree at the start of the turn
    "written",  # the files that the agent's tools have written
    "worked",  # the time at which the last tool call finished
    # The agent has tried to end this turn at least once. It may since have been sent back to work.
    "stopped",
    "continued",  # the agent was sent back to check its changes, which happens once a turn
    "unmended",  # the rules that the agent was sent back for, and has not yet satisfied
    # How many times a command was denied because something that a rule requires was not done first,
    # such as running the tests before `git commit`.
    "denied",
    # The remaining kinds are stored for a whole conversation, including its subagents.
    #
    # A snapshot of the working tree after certain commands: one that a guard requires, such as
    # `make test`, or one that generates files that a guard protects. The snapshot shows later which
    # files have changed since that command.
    "run",
    "asked",  # the places in the code that the agent has already been asked to check against a rule
    # The monorepo packages, such as `packages/api`, that have their own guards and in which the
    # agent's tools have written files.
    "package",
    # A message that asks the agent to check its changes. The agent could not be sent back to work,
    # so the message waits for the user's next prompt.
    "undelivered",
]


class Facts(NamedTuple):
    """Key-value storage for one agent's turn, or for the whole conversation if `agent` is ""."""

    conversation: str
    agent: str = ""

    @property
    def shared(self) -> "Facts":
        return Facts(self.conversation)

    def read(self, kind: Kind) -> dict[str, Any]:
        rows = _run(
            "SELECT name, value FROM facts WHERE conversation = ? AND agent = ? AND kind = ?",
            *self,
            kind,
        )
        with suppress(ValueError, EOFError, TypeError):
            return {name: marshal.loads(value) for name, value in rows}
        return {}

    def names(self, kind: Kind) -> set[str]:
        rows = _run(
            "SELECT name FROM facts WHERE conversation = ? AND agent = ? AND kind = ?", *self, kind
        )
        return {name for (name,) in rows}

    def names_of_other_agents(self, kind: Kind) -> set[str]:
        rows = _run(
            "SELECT name FROM facts WHERE conversation = ? AND agent != ? AND kind = ?", *self, kind
        )
        return {name for (name,) in rows}

    def write(
        self, kind: Kind, names: Iterable[str], value: Any = None, *, replace: bool = True
    ) -> bool:
        """Store `value` under each of `names`, and return whether any row was written.

        `value` must consist of built-in types, since it is serialised with `marshal`.
        """
        rows = [(*self, kind, name, time.time(), marshal.dumps(value)) for name in names]
        statement = (
            f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO facts VALUES (?, ?, ?, ?, ?, ?)"
        )
        return _DATABASE.write(config.data_dir(), statement, *rows) > 0

    def drop(self, kind: Kind) -> None:
        _run("DELETE FROM facts WHERE conversation = ? AND agent = ? AND kind = ?", *self, kind)

    def drop_all(self) -> None:
        """Drop all of this agent's facts, and every fact that has expired."""
        _run(
            "DELETE FROM facts WHERE conversation = ? AND agent = ? OR time < ?",
            *self,
            time.time() - _KEPT_SECONDS,
        )


def wipe(ids: Iterable[str]) -> None:
    """Erase the messages waiting to be sent to an agent that mention any of these entry ids."""
    state.wipe(
        config.data_dir(),
        _DATABASE.name,
        "facts",
        "kind = 'undelivered' AND instr(value, CAST(? AS BLOB))",
        ids,
    )


def _run(statement: str, *values: object) -> list[Any]:
    return _DATABASE.run(config.data_dir(), statement, *values)
