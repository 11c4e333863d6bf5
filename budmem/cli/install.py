"""The commands that manage the set-up of agents: `install`, `uninstall` and `doctor`."""

import shutil
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from budmem.agents import clients
from budmem.agents.settings_files import InstallScope, skill
from budmem.agents.setup import install
from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.cli import asking, output
from budmem.cli.options import flag, global_option, json_option, named_store, store_root
from budmem.errors import NoStoreError
from budmem.store import Store, location
from budmem.store.git import pre_commit_hook

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


_agent_option = partial(
    click.option, "--client", "names", type=click.Choice(clients.NAMES), multiple=True
)


@click.command("install")
@_agent_option(help="Install for this agent, and not for Claude Code. Repeat it for more.")
@flag("--user", help="Install for all your projects, and change nothing in this one.")
@flag("--mcp", help="Also register the MCP server, which needs the mcp extra.")
@flag("--agents", help="Also write the skill to .agents/skills/, for other agents.")
@flag(
    "--git-hook",
    "with_git_hook",
    help="Also check memory before each commit in this clone.",
)
@click.option(
    "--pointer",
    type=click.Choice(install.POINTER_FILES),
    help="Also point to MEMORY.md in this file, for teammates without budmem.",
)
@json_option
def install_command(
    names: tuple[str, ...],
    user: bool,
    mcp: bool,
    agents: bool,
    with_git_hook: bool,
    pointer: str | None,
    as_json: bool,
) -> None:
    """Set up the skill and the hooks for Claude Code, or another agent.

    It says what you must still do in the agent. All other settings are kept, and it is safe to
    repeat.

    \b
    Examples:
      budmem install --git-hook
      budmem install --user --mcp
      budmem install --client claude --client codex
    """
    base, store = _project()
    if with_git_hook and store is None:
        raise NoStoreError(
            "There is no memory store here for --git-hook to check.", "Run `budmem init` first."
        )
    scope, chosen = InstallScope(base, user), dict.fromkeys(names or [clients.DEFAULT])
    parts = install.parts_of(scope, chosen, mcp=mcp)
    planned = install.plan(scope, [*parts, skill(scope)] if agents else parts)
    if store and not (user or pointer):
        pointer = _offer_pointer(base)
    if pointer:
        planned.append(install.pointer(base, pointer, store or base))
    hooked = pre_commit_hook.install(Store(store)) if with_git_hook and store else None
    done = file_edits.apply(planned)
    _report(done, hooked, base, as_json, "Wrote {what} to {path}", "Already installed.")
    for name in chosen:
        warn_of_obstacles(scope, name)
    if not names:
        _name_other_agents(base)
    if not shutil.which("budmem"):
        output.notice("Warning: budmem is not on PATH, so the skill and the hooks cannot run it.")
    if mcp and find_spec("mcp") is None:
        output.notice(
            "Warning: the MCP server needs the mcp extra. `budmem doctor` says how to add it."
        )
    if not (user or store):
        output.notice("There is no store here yet, so the hooks stay silent until `budmem init`.")


@click.command("uninstall")
@_agent_option(help="Only from this agent. Repeat it for more.")
@flag("--user", help="Undo `budmem install --user`.")
@json_option
def uninstall_command(names: tuple[str, ...], user: bool, as_json: bool) -> None:
    """Take out what `install` put in, for every agent. Your memory stays.

    \b
    Example:
      budmem uninstall
    """
    base, store = _project()
    # Open the store before uninstalling, so that invalid settings raise an error before any file is
    # changed.
    checked = None if user or names else Store(store or base)
    done = install.uninstall(InstallScope(base, user), names)
    unhooked = pre_commit_hook.uninstall(checked) if checked else None
    nothing = "Nothing of budmem's was installed here."
    _report(done, unhooked, base, as_json, "Removed {what} ({path})", nothing)


@click.command("doctor")
@global_option
@json_option
def doctor_command(personal: bool, as_json: bool) -> None:
    """Try each part of the set-up, and say what mends it.

    It exits with 1 if a part has failed. A note is about something optional, or about what keeps an
    agent's hooks from running. It uses no network.

    \b
    Example:
      budmem doctor
    """
    from budmem.agents.setup import doctor

    probes = list(doctor.examine(partial(store_root, personal=personal)))
    failed = any(probe.status == "failed" for probe in probes)
    if as_json:
        output.say_json({"ok": not failed, "checks": [probe._asdict() for probe in probes]})
    else:
        for name, status, message, fix in probes:
            output.say(output.styled(f"{status:6}", fg=_COLOURS[status]), f"  {name:12}  {message}")
            if fix:
                # Print the command unwrapped and with little indentation, so that it stays on one
                # line and can be copied.
                output.verbatim(f"  Run: {fix}")
    if failed:
        raise click.exceptions.Exit(1)


def warn_of_obstacles(scope: InstallScope, name: str) -> None:
    """Print whatever keeps an agent's installed hooks from running, here or for teammates."""
    setup = clients.named(name).SETUP
    obstacles = (
        None if setup.is_approved(scope) else setup.approval,
        install.switched_off(scope.base, name),
        install.ignored_by_git(scope, install.parts_of(scope, [name])),
    )
    for obstacle in filter(None, obstacles):
        output.notice(obstacle)


def _offer_pointer(base: Path) -> str | None:
    """Ask the user whether to add a pointer to MEMORY.md in a file such as CLAUDE.md.

    Return that file's name if they agree. Return None if they decline, or if no file needs the
    pointer. If the user cannot be asked, print the command that adds the pointer, and return None.
    """
    name = install.file_for_pointer(base)
    if name and asking.can_ask():
        yes = "add a few lines, for the agents of teammates who lack budmem"
        is_wanted = asking.confirm(f"Point to MEMORY.md in {name}?", yes=yes, no="leave that file")
        return name if is_wanted else None
    if name:
        command = f"budmem install --pointer {name}"
        output.notice(f"For teammates without budmem, `{command}` points to MEMORY.md there.")
    return None


def _name_other_agents(base: Path) -> None:
    used = (name for name in clients.NAMES if install.has_signs(base, name))
    if others := [name for name in used if not install.is_installed(base, name)]:
        titles = ", ".join(clients.named(name).TITLE for name in others)
        flags = " ".join(f"--client {name}" for name in others)
        output.notice(
            f"This project also has files of {titles}. Run `budmem install {flags}` to add budmem"
            " there."
        )


def _project() -> tuple[Path, Path | None]:
    """Return the folder that agents start in, and the root of the project's store or None.

    The folder is the root of the git repository, or the working folder outside a repository.
    """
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


def _report(
    done: Sequence[Edit], hooked: str | None, base: Path, as_json: bool, line: str, nothing: str
) -> None:
    """Print the files that were edited, and what happened to the git hook.

    `line` is the format string for each edit, and `hooked` is the message about the git hook. The
    text `nothing` is printed if there is neither an edit nor such a message.
    """
    changes = {
        (path.relative_to(base) if path.is_relative_to(base) else path).as_posix(): what
        for path, _, _, what in done
    }
    if as_json:
        output.say_json({"changed": list(changes), "git_hook": hooked})
    lines = [line.format(what=what, path=path) for path, what in changes.items()]
    output.say("\n".join(filter(None, [*lines, hooked])) or nothing)
