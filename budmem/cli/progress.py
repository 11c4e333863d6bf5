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
    """Gives a function of the steps done and their total. Each call with none done starts a bar."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not done:
                stack.close()
                bars.append(
                    stack.enter_context(
                        click.progressbar(
                            length=total, label=label(total), file=sys.stderr, hidden=quiet
                        )
                    )
                )
            bars[-1].update(done - bars[-1].pos)

        yield advance
