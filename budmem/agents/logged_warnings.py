"""Hooks and MCP tools have no terminal, so what lower layers log is gathered for their reply."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from budmem.errors import BudmemError


class Gatherer(logging.Handler):
    """A log handler that keeps each distinct message."""

    def __init__(self, level: int, prefix: str = "") -> None:
        super().__init__(level)
        self._prefix = prefix
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (message := self._prefix + record.getMessage()) not in self.messages:
            self.messages.append(message)

    @contextmanager
    def listening(self, *sources: str) -> Iterator[list[str]]:
        loggers = [logging.getLogger(source) for source in sources]
        for logger in loggers:
            logger.addHandler(self)
        try:
            yield self.messages
        finally:
            for logger in loggers:
                logger.removeHandler(self)


@contextmanager
def gathered(*sources: str) -> Iterator[list[str]]:
    """Collect the warnings that the named loggers emit in the block, and yield the list.

    A `BudmemError` or `OSError` raised in the block is suppressed, and its message is added too.
    """
    with Gatherer(logging.WARNING, "budmem: ").listening(*sources) as messages:
        try:
            yield messages
        except (BudmemError, OSError) as error:
            messages.append(f"budmem: {error}")
