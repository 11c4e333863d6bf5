"""budmem forget"""

import click

from budmem.cli import output, terminal
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import Entry, to_json
from budmem.operations import forget
from budmem.recall.corpus import Corpus
from budmem.writing import lookup


@click.command("forget")
@click.argument("terms", metavar="ID_OR_WORDS...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Remove all that matches without asking.")
@json_option
@pass_corpus
def command(corpus: Corpus, terms: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Remove entries, from MEMORY.md too if they are promoted.

    Words match the entries that have all of them. This cannot be undone: it also wipes the text
    from the index, the caches, the log and the undo record. Git history keeps what was committed.

    \b
    Examples:
      budmem forget k3f6a2xq --yes
      budmem forget staging password
    """
    matches = lookup.pick(corpus, terms)
    if not yes and not terminal.can_ask():
        if as_json:
            output.say_json({"forgotten": [], "matches": list(map(to_json, matches))})
        else:
            terminal.list_numbered(matches)
        terminal.undecided("Nothing was removed. Run it again with the ids to forget and --yes.")
    forgotten = forget.forget(
        corpus, [entry.id for entry in (matches if yes else _confirmed(matches))]
    )
    if as_json:
        output.say_json(
            {"forgotten": list(map(to_json, forgotten)), "matches": list(map(to_json, matches))}
        )
        return
    for entry in forgotten:
        files = " and ".join(filter(None, (output.file(entry), entry.log_path)))
        output.say(f"Forgot {lookup.name_of(entry)} from {files}")
    if not forgotten:
        output.say("Nothing was removed.")


def _confirmed(matches: list[Entry]) -> list[Entry]:
    for entry in matches:
        output.say(output.place(entry), "\n", output.indented(entry.label))
    output.say("This cannot be undone.")
    if len(matches) == 1:
        return matches if click.confirm("Forget it?") else []
    answer = terminal.choose(f"Forget all {len(matches)}?", ("yes", "no", "pick"), "no")
    if answer == "pick":
        return terminal.pick("Forget which?", matches)
    return matches if answer == "yes" else []
