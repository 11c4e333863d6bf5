"""budmem install"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from budmem.agents import install, settings_files
from budmem.agents.settings_files import Edit, Scope
from budmem.cli import output, terminal
from budmem.cli.options import json_option, store_root
from budmem.errors import NoStoreError
from budmem.store import Store, location
from budmem.store.git import pre_commit_hook


@click.command("install")
@click.option("--user", is_flag=True, help="Install for all your projects, and change nothing in this one.")
@click.option("--mcp", is_flag=True, help="Also register the MCP server.")
@click.option("--agents", is_flag=True, help="Also write the skill to .agents/skills/, for other agents.")
@click.option("--git-hook", "with_git_hook", is_flag=True, help="Also check memory before each commit in this clone.")
@click.option(
    "--pointer",
    type=click.Choice(install.INSTRUCTION_FILES),
    help="Also point to MEMORY.md in this file, for teammates without budmem.",
)
@json_option
def command(user: bool, mcp: bool, agents: bool, with_git_hook: bool, pointer: str | None, as_json: bool) -> None:
    """Set up the skill, hooks and permissions for Claude Code.

    All other settings are kept, and it is safe to repeat.

    \b
    Examples:
      budmem install --git-hook
      budmem install --user --mcp
    """
    base, store = project()
    if with_git_hook and store is None:
        raise NoStoreError("There is no memory store here for --git-hook to check. Run `budmem init` first.")
    planned = install.plan_install(Scope(None if user else base), mcp=mcp, agents=agents)
    home = None if user or pointer or store is None else install.pointer_home(base)
    if home and terminal.can_ask():
        wanted = click.confirm(f"Point to MEMORY.md in {home}, for teammates without budmem?", default=False)
        pointer, home = home if wanted else None, None
    if pointer:
        planned.append(install.plan_pointer(base, pointer, store or base))
    hooked = pre_commit_hook.install(Store(store)) if with_git_hook and store else None
    report(settings_files.apply(planned), hooked, base, as_json, "Wrote {what} to {path}", "Already installed.")
    _advise(has_store=user or store is not None, home=home, mcp=mcp)


def project() -> tuple[Path, Path | None]:
    """The folder that the client is started in, and its store if it has one."""
    try:
        store = store_root().resolve()
    except NoStoreError:
        store = None
    named = store if click.get_current_context().obj.store else None
    here = Path.cwd().resolve()
    base = (named and location.find_repo(named)) or location.find_repo(here) or here
    return base, store if store and location.is_store(store) and store != location.personal_root() else None


def report(done: Sequence[Edit], hooked: str | None, base: Path, as_json: bool, line: str, nothing: str) -> None:
    paths = [(edit.path.relative_to(base) if edit.path.is_relative_to(base) else edit.path).as_posix() for edit in done]
    if as_json:
        output.say_json({"changed": paths, "git_hook": hooked})
        return
    lines = [line.format(what=edit.what, path=path) for edit, path in zip(done, paths, strict=True)]
    output.say("\n".join([*lines, *filter(None, [hooked])]) or nothing)


def _advise(*, has_store: bool, home: str | None, mcp: bool) -> None:
    from importlib.util import find_spec

    if not shutil.which("budmem"):
        output.notice("Warning: budmem is not on PATH, so the skill and the hooks cannot run it.")
    if mcp and find_spec("mcp") is None:
        output.notice(
            "Warning: the MCP server needs the mcp extra. `budmem doctor` prints the command that installs it."
        )
    if not has_store:
        output.notice("There is no store here yet, so the hooks stay silent until you run `budmem init`.")
    if home:
        output.notice(f"For teammates without budmem, `budmem install --pointer {home}` points to MEMORY.md there.")
