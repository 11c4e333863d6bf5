"""A bar on standard error, for work that reports how far it is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click


@contextmanager
def progress_bar(
    label: Callable[[int], str], *, quiet: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes the steps done and their total. Zero steps starts a new bar."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not done:
                stack.close()
                bar = click.progressbar(
                    length=total, label=label(total), file=sys.stderr, hidden=quiet
                )
                bars.append(stack.enter_context(bar))
            bars[-1].update(done - bars[-1].pos)

        yield advance
