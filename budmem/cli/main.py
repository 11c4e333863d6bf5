"""The command group, which loads each verb when it is asked for, and the one error boundary."""

import io
import logging
import os
import sqlite3
import sys
from importlib import import_module
from pathlib import Path

import click

from budmem import __version__
from budmem.cli import output
from budmem.cli.options import Target, global_option
from budmem.errors import BudmemError

GROUPS = {
    "Daily": ("status", "add", "search", "promote", "flush", "undo", "clean"),
    "Entries": ("list", "show", "edit", "restore", "forget", "enrich", "review", "verify", "ui"),
    "Guards": ("guards", "audit", "allow"),
    "Set-up": ("init", "install", "uninstall", "index", "watch", "doctor"),
    "Git": ("check", "resolve"),
    "Agents": ("context", "capture", "hook", "mcp", "publish"),
    "Data": ("stats", "log", "export", "import", "sync"),
}
_HIDDEN = ("merge-driver",)
_MODULES = {"import": "import_", "merge-driver": "merge_driver"}


class _Verbs(click.Group):
    """Load each verb from the module of the same name, which defines it as `command`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in GROUPS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*self.list_commands(ctx), *_HIDDEN):
            return None
        command: click.Command = import_module(
            f"budmem.cli.{_MODULES.get(cmd_name, cmd_name)}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in GROUPS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:9}", each.get_short_help_str(66)) for name, each in commands if each]
                )


@click.group(
    "budmem",
    cls=_Verbs,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND] [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--store",
    type=click.Path(path_type=Path),
    envvar="BUDMEM_STORE",
    metavar="FOLDER",
    help="Use the store in this folder, not the nearest one.",
)
@global_option
@click.version_option(__version__, prog_name="budmem", message="%(prog)s %(version)s")
@click.pass_context
def cli(ctx: click.Context, store: Path | None, personal: bool) -> None:
    """A memory for coding agents and their team, kept as plain markdown in git.

    \b
    Examples:
      budmem add "Always use structlog for logging"
      budmem search "which logger do we use?"
    """
    from budmem.store.local import undo_log

    ctx.obj = Target(store, personal)
    ctx.with_resource(undo_log.step())  # `undo` takes back a command as a whole
    if ctx.invoked_subcommand is None:
        from budmem.cli.status import command

        ctx.invoke(command)


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("budmem")
    logger.addHandler(output.Notices())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        cli(prog_name="budmem", windows_expand_args=False)
    except (BudmemError, OSError, sqlite3.Error) as error:
        output.notice(f"Error: {' '.join(_describe(error).splitlines())}")
        # Python would try again to write what a full disk has refused, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, sqlite3.Error):
        return f"The index cannot be used: {error}. Run `budmem index --rebuild`."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
