"""The `budmem` command: its table of commands, help screen and completion, and its errors.

`--help` should feel instant, so this module imports the rest of budmem only when needed.
"""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from budmem import __version__

# Each module of this package, with the commands that it defines.
_MODULES = {
    "init": "init",
    "status": "status stats log",
    "add": "add capture",
    "search": "search list show context",
    "change_entries": "edit promote restore forget undo",
    "flush": "flush",
    "enrich": "enrich",
    "review": "review verify",
    "housekeeping": "clean index watch",
    "guards": "guards audit allow",
    "check": "check",
    "import_export": "import export",
    "publish_sync": "publish sync",
    "install": "install uninstall doctor",
    "main": "completion",
    "servers": "ui mcp hook",
    "git_merges": "resolve merge-driver",
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}

_DAILY = {
    "init": "Set up this repository, its rule files and your agents",
    "status": "Show what needs attention. `budmem` alone does the same",
    "add": 'Save a lesson, as in: budmem add "Use structlog for logging"',
    "search": "Find entries and rules by meaning and by keywords",
    "show": "Show one entry",
    "edit": "Change an entry's words, cues or guards",
    "flush": "Answer the inbox: lessons that were noticed and not yet saved",
    "review": "Go through conflicts, duplicates and outdated entries",
    "undo": "Take back the last write",
    "ui": "Read and tend the memory in your browser",
    "doctor": "Check the set-up, and say how to mend it",
}
_MORE = {
    "Entries": "list, forget, promote, restore, enrich, verify, clean, stats, log",
    "Guards": "guards, audit, allow, check",
    "Sharing": "import, export, publish, sync, resolve",
    "Set-up": "install, uninstall, completion, index, watch",
    "Agents": "context, capture, hook, mcp",
}
# Names that users may know from other tools, each with the budmem equivalent. They are not aliases:
# typing one only prints a "Did you mean" suggestion.
_KNOWN_ELSEWHERE = {
    "delete": "forget",
    "remove": "forget",
    "rm": "forget",
    "retire": "review --retire",
    "find": "search",
    "inbox": "flush",
    "help": "--help",
    "version": "--version",
}
# For each shell: its start-up file, and the line there that switches completion on.
_COMPLETION_LINES = {
    "bash": ("~/.bashrc", 'eval "$(budmem completion bash)"'),
    "zsh": ("~/.zshrc, after compinit", 'eval "$(budmem completion zsh)"'),
    "fish": ("~/.config/fish/config.fish", "budmem completion fish | source"),
}


class _Commands(click.Group):
    """Imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_DAILY, *", ".join(_MORE.values()).split(", ")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        defined = vars(import_module(f"budmem.cli.{_MODULE_OF[cmd_name]}")).values()
        command = next(
            each for each in defined if isinstance(each, click.Command) and each.name == cmd_name
        )
        # Shell completion shows this beside the command. click would cut it at 45 characters.
        command.short_help = command.get_short_help_str(limit=100)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _MODULE_OF and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = get_close_matches(args[0].lower(), [*_MODULE_OF, *_KNOWN_ELSEWHERE], n=1)
            hint = (
                f" Did you mean `budmem {_KNOWN_ELSEWHERE.get(near[0], near[0])}`?" if near else ""
            )
            ctx.fail(f"No such command {args[0][:70]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def get_help(self, ctx: click.Context) -> str:
        """Return the top-level help, laid out to fit a terminal of 24 lines and 80 columns."""

        def rows(table: dict[str, str]) -> str:
            return "\n".join(
                f"  {click.style(name.ljust(8), bold=True)} {text}" for name, text in table.items()
            )

        return (
            f"Usage: budmem [--store FOLDER | --global] [--version] COMMAND [ARGS]...\n"
            f"{self.help}\n\n{rows(_DAILY)}\n\n{rows(_MORE)}\n\n"
            "--store uses the store in FOLDER, not the nearest; --global, your personal one.\n"
            "Examples and options: `budmem COMMAND --help`. Tab key: `budmem completion`."
        )


@click.group(
    "budmem",
    cls=_Commands,
    invoke_without_command=True,
    context_settings={
        "help_option_names": ["-h", "--help"],
        # With None, click uses colour only if the output is a terminal.
        "color": False if os.environ.get("NO_COLOR") else None,
    },
)
@click.option("--store", type=click.Path(), envvar="BUDMEM_STORE", help="Use this folder's store.")
@click.option("--global", "personal", is_flag=True, help="Use your personal store.")
@click.version_option(__version__, message="budmem %(version)s")
@click.pass_context
def cli(ctx: click.Context, /, **_: object) -> None:
    """A memory for coding agents and their team, kept as plain markdown in git."""
    from budmem.cli import output
    from budmem.store.local import undo_log

    ctx.with_resource(output.logs_as_notices())
    # Record all writes of this command as one step, so that `budmem undo` reverts them together.
    ctx.with_resource(undo_log.step())
    if ctx.invoked_subcommand is None:
        from budmem.cli.status import status_command

        ctx.invoke(status_command)


@click.command()
@click.argument("shell", type=click.Choice(_COMPLETION_LINES), required=False)
def completion(shell: str | None) -> None:
    """Make the Tab key complete commands, options and ids.

    With a shell's name, it prints that shell's script. Alone, it says which line to put in which
    file. bash must be 4.4 or later.

    \b
    Example:
      echo 'eval "$(budmem completion bash)"' >> ~/.bashrc
    """
    if shell:
        from click.shell_completion import shell_complete

        shell_complete(cli, {}, "budmem", "_BUDMEM_COMPLETE", f"{shell}_source")
        return
    click.echo("To complete commands, options and ids with Tab, add one line for your shell.")
    for name, (file, line) in _COMPLETION_LINES.items():
        click.echo(f"\nFor {name}, in {file}:\n  {line}")


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(cli(prog_name="budmem", windows_expand_args=False, standalone_mode=False))
    except Exception as error:
        from budmem.cli import output

        output.notice(_describe(error))
        # Redirect standard output to the null device. If the error was a full disk, Python would
        # otherwise fail again when it flushes the output at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(error.exit_code if isinstance(error, click.ClickException) else 1)


def _describe(error: Exception) -> str:
    """Return the message to print for an expected error. Re-raise any other error."""
    import sqlite3

    from budmem.errors import BudmemError

    match error:
        case click.Abort():
            return "\nStopped."
        case click.ClickException():
            error.show(usage := io.StringIO())
            return usage.getvalue().rstrip()
        case sqlite3.Error():
            problem = f"The index cannot be used: {error}. Run `budmem index --rebuild`."
        case OSError(strerror=str(reason)):
            problem = f"{error.filename}: {reason}." if error.filename else f"{reason}."
        case BudmemError() | OSError():
            problem = str(error)
        case _:
            raise error
    return f"Error: {' '.join(problem.splitlines())}"
