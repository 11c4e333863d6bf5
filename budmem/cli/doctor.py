"""budmem doctor"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from budmem.cli import output
from budmem.cli.options import global_option, json_option, store_root
from budmem.errors import BudmemError

if TYPE_CHECKING:
    from budmem.operations.doctor import Probe

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@click.command("doctor")
@global_option
@json_option
def command(personal: bool, as_json: bool) -> None:
    """Try each part of the set-up, and say what mends it.

    Exits 1 if a part has failed. A note is about something optional. It uses no network.

    \b
    Example:
      budmem doctor
    """
    from budmem.operations import doctor

    locate = partial(store_root, personal=personal)
    probes = [*doctor.examine(locate), *_agent(locate), *doctor.extras()]
    failed = any(probe.status == "failed" for probe in probes)
    if as_json:
        output.say_json({"ok": not failed, "checks": list(map(vars, probes))})
    else:
        for probe in probes:
            status = output.styled(f"{probe.status:6}", fg=_COLOURS[probe.status])
            output.say(status, f"  {probe.name:12}  {probe.message}", f"\n{'':22}Run: {probe.fix}" * bool(probe.fix))
    if failed:
        raise click.exceptions.Exit(1)


def _agent(locate: Callable[[], Path]) -> Iterator["Probe"]:
    from budmem import config
    from budmem.agents.install import inspect
    from budmem.operations.doctor import Probe
    from budmem.store.location import find_repo

    switched_off = False
    with suppress(BudmemError, OSError):  # the store's own probe says why
        switched_off = not config.load(locate()).hooks
    for name, present in inspect(find_repo(Path.cwd()) or Path.cwd()).items():
        if present and name == "hooks" and switched_off:
            yield Probe(name, "note", "Installed for Claude Code, and switched off by the setting `hooks`.")
        elif present:
            yield Probe(name, "ok", "Installed for Claude Code.")
        else:
            yield Probe(name, "note", "Not installed for Claude Code.", "budmem install")
