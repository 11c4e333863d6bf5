"""budmem doctor"""

from functools import partial

import click

from budmem.cli import output
from budmem.cli.options import global_option, json_option, store_root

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
    from budmem.agents.setup import install
    from budmem.operations import doctor

    locate = partial(store_root, personal=personal)
    probes = [*doctor.examine(locate), *install.probes(locate), *doctor.extras()]
    failed = any(probe.status == "failed" for probe in probes)
    if as_json:
        output.say_json({"ok": not failed, "checks": list(map(vars, probes))})
    else:
        for probe in probes:
            status = output.styled(f"{probe.status:6}", fg=_COLOURS[probe.status])
            output.say(status, f"  {probe.name:12}  {probe.message}")
            if probe.fix:
                output.say(f"{'':22}Run: {probe.fix}")
    if failed:
        raise click.exceptions.Exit(1)
