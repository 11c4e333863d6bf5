"""budmem install"""

import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from budmem.agents import clients
from budmem.agents.settings_files import Scope
from budmem.agents.setup import install
from budmem.agents.setup import pointer as pointers
from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.cli import output, terminal
from budmem.cli.options import json_option, named_store, store_root
from budmem.errors import NoStoreError
from budmem.store import Store, location
from budmem.store.git import pre_commit_hook


def client_option(text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--client", "names", type=click.Choice(clients.NAMES), multiple=True, help=text
    )


@click.command("install")
@client_option("Install for this client, and not for Claude Code. Repeat it for more.")
@click.option(
    "--user", is_flag=True, help="Install for all your projects, and change nothing in this one."
)
@click.option("--mcp", is_flag=True, help="Also register the MCP server.")
@click.option(
    "--agents", is_flag=True, help="Also write the skill to .agents/skills/, for other agents."
)
@click.option(
    "--git-hook",
    "with_git_hook",
    is_flag=True,
    help="Also check memory before each commit in this clone.",
)
@click.option(
    "--pointer",
    type=click.Choice(pointers.FILES),
    help="Also point to MEMORY.md in this file, for teammates without budmem.",
)
@json_option
def command(
    names: tuple[str, ...],
    user: bool,
    mcp: bool,
    agents: bool,
    with_git_hook: bool,
    pointer: str | None,
    as_json: bool,
) -> None:
    """Set up the skill and the hooks for Claude Code, or another client.

    It says what you must still do in the client. All other settings are kept, and it is safe to
    repeat.

    \b
    Examples:
      budmem install --git-hook
      budmem install --user --mcp
      budmem install --client claude --client codex
    """
    base, store = project()
    if with_git_hook and store is None:
        raise NoStoreError(
            "There is no memory store here for --git-hook to check. Run `budmem init` first."
        )
    scope, chosen = Scope(None if user else base), list(dict.fromkeys(names or [clients.DEFAULT]))
    planned = install.plan_install(scope, chosen, mcp=mcp, agents=agents)
    home = None if user or pointer or store is None else pointers.home(base)
    if home and terminal.can_ask():
        wanted = click.confirm(
            f"Point to MEMORY.md in {home}, for teammates without budmem?", default=False
        )
        pointer, home = home if wanted else None, None
    if pointer:
        planned.append(pointers.put(base, pointer, store or base))
    hooked = pre_commit_hook.install(Store(store)) if with_git_hook and store else None
    report(
        file_edits.apply(planned),
        hooked,
        base,
        as_json,
        "Wrote {what} to {path}",
        "Already installed.",
    )
    for client in map(clients.named, chosen):
        if not client.is_approved(scope, base):
            output.notice(client.APPROVAL)
    if not names and (others := install.lacking(base)):
        titles = ", ".join(clients.named(name).TITLE for name in others)
        flags = " ".join(f"--client {name}" for name in others)
        output.notice(
            f"This project also has files of {titles}. "
            f"Run `budmem install {flags}` to add budmem there."
        )
    _advise(has_store=user or store is not None, home=home, mcp=mcp)


def project() -> tuple[Path, Path | None]:
    """Return the folder that the client is started in, and its store if it has one."""
    try:
        store = store_root().resolve()
    except NoStoreError:
        store = None
    named = store if named_store() else None
    here = Path.cwd().resolve()
    base = (named and location.find_repo(named)) or location.find_repo(here) or here
    if store and location.is_store(store) and store != location.personal_root():
        return base, store
    return base, None


def report(
    done: Sequence[Edit], hooked: str | None, base: Path, as_json: bool, line: str, nothing: str
) -> None:
    paths = [
        (edit.path.relative_to(base) if edit.path.is_relative_to(base) else edit.path).as_posix()
        for edit in done
    ]
    if as_json:
        output.say_json({"changed": paths, "git_hook": hooked})
        return
    lines = [line.format(what=edit.what, path=path) for edit, path in zip(done, paths, strict=True)]
    if hooked:
        lines.append(hooked)
    output.say("\n".join(lines) or nothing)


def _advise(*, has_store: bool, home: str | None, mcp: bool) -> None:
    if not shutil.which("budmem"):
        output.notice("Warning: budmem is not on PATH, so the skill and the hooks cannot run it.")
    if mcp and find_spec("mcp") is None:
        output.notice(
            "Warning: the MCP server needs the mcp extra. "
            "`budmem doctor` prints the command that installs it."
        )
    if not has_store:
        output.notice(
            "There is no store here yet, so the hooks stay silent until you run `budmem init`."
        )
    if home:
        output.notice(
            f"For teammates without budmem, `budmem install --pointer {home}` points "
            "to MEMORY.md there."
        )
