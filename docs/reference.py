"""Write commands.md from the commands' own help."""

from collections.abc import Iterator
from pathlib import Path

import click

from budmem.cli.main import cli

PAGE = Path(__file__).with_name("commands.md")
OPENING = """\
# Commands

To see a command's options, run it with `--help`, as in `budmem add --help`. `make docs` writes this
page from those.

Results go to standard output, notices and errors to standard error. A command asks questions only
at a terminal, and every question has a flag that answers it. A flag that may be repeated also takes
a whole list, as in `--tag '["redis", "cache"]'`. `--forbid-text` does not, since brackets are part
of a regular expression. `--supersedes` may also be spelt `--supersede`.

At a terminal, text is coloured and wrapped at words, and the first letters of an answer are enough.
Piped output is plain and is not wrapped. `budmem completion` sets up the Tab key, which completes
commands, options and ids. The variable `BUDMEM_STORE` stands for `--store`.
[The reference](reference.md#json) has the keys of `--json`.

| Exit status | Meaning |
|---|---|
| 0 | Done. Finding nothing is done too. `hook` always exits 0. |
| 1 | Failed, or `check` or `doctor` found something. |
| 2 | Wrong usage. |
| 3 | Something needs a decision, and was not written. |
"""


def contexts(
    command: click.Command = cli, parent: click.Context | None = None
) -> Iterator[click.Context]:
    """Yield a context for the command and for each one under it."""
    context = click.Context(
        command, parent, command.name, **command.context_settings, terminal_width=100
    )
    yield context
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from contexts(command.get_command(context, name), context)


def render() -> str:
    sections = (
        f"## {context.command_path}\n\n```text\n{click.unstyle(context.get_help())}\n```\n"
        for context in contexts()
    )
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    PAGE.write_bytes(render().encode())
