"""budmem allow"""

import re
from pathlib import Path

import click

from budmem.cli import output
from budmem.cli.guards import standing_json
from budmem.cli.options import global_option, guarding_stores, json_option
from budmem.entry import shorten
from budmem.operations.guards import lift

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 24 * 3600}
_SHOWN_WIDTH = 60


def _seconds(ctx: click.Context, parameter: click.Parameter, given: str) -> int:
    if found := re.fullmatch(r"(\d{1,9}) ?([a-z]+)", given.strip().lower()):
        for name, seconds in _UNITS.items():
            if name.startswith(found[2]) and int(found[1]):
                return int(found[1]) * seconds
    raise click.BadParameter("Give a time such as 10m, 2h or 1d.")


@click.command("allow")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--for",
    "seconds",
    default="1h",
    show_default=True,
    callback=_seconds,
    metavar="TIME",
    help="Such as 10m, 2h or 1d.",
)
@click.option("--end", is_flag=True, help="Put the guards back now.")
@global_option
@json_option
def command(ids: tuple[str, ...], seconds: int, end: bool, personal: bool, as_json: bool) -> None:
    """Lift an entry's guards in this clone, for a while.

    This is the user's decision, so `install` does not pre-approve it for agents. `budmem log`
    records it.

    \b
    Examples:
      budmem allow k3f6a2xq
      budmem allow k3f6 --for 10m
    """
    lifted = lift(guarding_stores(personal=personal), Path.cwd(), ids, 0 if end else seconds)
    if as_json:
        output.say_json({"guards": list(map(standing_json, lifted))})
        return
    for guard, _, until, *_ in lifted:
        state = f"lifted in this clone until {output.moment(until)}" if until else "in force"
        output.say(f"The guards of {guard.id} ({shorten(guard.text, _SHOWN_WIDTH)}) are {state}.")
