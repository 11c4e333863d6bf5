"""The figures on repeats, with which `status` and `stats` begin."""

from budmem.cli import output
from budmem.operations.repeats import RepeatTally

_MONTHS_SHOWN = 6


def show(tally: RepeatTally) -> None:
    title = output.styled("Corrections that had to be repeated", bold=True)
    if not tally.total:
        output.say(title, ": none recorded\n")
        return
    output.say(title, f": {tally.total:,}")
    latest = list(tally.months.items())[-_MONTHS_SHOWN:]
    output.say(
        "  By month: ", ", ".join(f"{number:,} in {month}" for month, number in reversed(latest))
    )
    output.say("  ", tally.about_guards)
    for each in tally.most_repeated:
        output.say(
            f"  {each.repeats:3,}  ",
            output.styled(each.entry.id, fg="yellow"),
            f"  {each.entry.label} ",
            output.styled(f"({each.about_guard})", dim=True),
        )
    output.say("")
