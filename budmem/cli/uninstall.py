"""budmem uninstall"""

import click

from budmem.agents.settings_files import Scope
from budmem.agents.setup.install import uninstall
from budmem.cli.install import client_option, project, report
from budmem.cli.options import json_option
from budmem.store import Store
from budmem.store.git import pre_commit_hook


@click.command("uninstall")
@client_option("Only from this client. Repeat it for more.")
@click.option("--user", is_flag=True, help="Undo `budmem install --user`.")
@json_option
def command(names: tuple[str, ...], user: bool, as_json: bool) -> None:
    """Take out what `install` put in, for every client. Your memory stays.

    \b
    Example:
      budmem uninstall
    """
    base, store = project()
    # The store is opened first, so that bad settings stop any change.
    checked = None if user or names else Store(store or base)
    done = uninstall(Scope(None if user else base), names)
    unhooked = pre_commit_hook.uninstall(checked) if checked else None
    report(
        done,
        unhooked,
        base,
        as_json,
        "Removed {what} ({path})",
        "Nothing of budmem's was installed here.",
    )
