"""What the checks of a conversation's work remember between hooks.

The state is kept with the user's data and not in a clone, because one turn may work in several
repositories. Losing it costs one check or repeats one question, so a database that cannot be used
stops nothing.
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
    # These belong to one agent's turn.
    "start",  # the checkpoint at which the turn began, for each working tree
    "written",  # the files that the agent's tools have written
    "worked",  # when a tool last ended
    "stopped",  # the agent has ended the turn at least once
    "continued",  # the turn has had its one continuation
    "unmended",  # the rules of that continuation that are still raised
    "denied",  # how often each requirement has stopped a command
    # These belong to a conversation, with its subagents.
    "run",  # the checkpoint after a command that a guard names
    "asked",  # the places at which a rule has been raised
    "package",  # the packages with guards of their own in which tools have written
    "undelivered",  # a continuation that the agent's program may not have sent to the model
]


class Facts(NamedTuple):
    """Named values of one agent's turn, or with no agent those of the whole conversation."""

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
        """Give each name a value that is made of built-in types. Say whether any was recorded."""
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
    """Remove the undelivered texts that quote these entries."""
    state.wipe(
        config.data_dir(),
        _DATABASE.name,
        "facts",
        "kind = 'undelivered' AND instr(value, CAST(? AS BLOB))",
        ids,
    )


def _run(statement: str, *values: object) -> list[Any]:
    return _DATABASE.run(config.data_dir(), statement, *values)
