"""budmem edit"""

from typing import Any

import click

from budmem.cli import editor, output, terminal
from budmem.cli.options import field_options, json_option, pass_corpus
from budmem.entry import FIELDS, GUARD_FIELDS, LISTS, to_json
from budmem.operations.edit import edit
from budmem.operations.show import get
from budmem.recall.corpus import Corpus
from budmem.writing.drafts import given

_CLEARED = [name for name, field in FIELDS.items() if field.flag and field.shape in LISTS]


@click.command("edit")
@click.argument("entry_id", metavar="ID")
@click.option("--text", help="The new text, or - to read it from standard input.")
@field_options
@click.option(
    "--clear",
    multiple=True,
    type=click.Choice([*_CLEARED, "guards"]),
    metavar="LIST",
    help=f"Empty one of {', '.join(_CLEARED)}, or all guards. May be repeated.",
)
@click.option(
    "--merge",
    metavar="ID",
    help="Fold this other entry in, and remove it. --text gives the joined wording.",
)
@json_option
@pass_corpus
def command(
    corpus: Corpus,
    entry_id: str,
    text: str | None,
    clear: tuple[str, ...],
    merge: str | None,
    as_json: bool,
    **changes: Any,
) -> None:
    """Change an entry, in its log and in MEMORY.md alike.

    With no option, $VISUAL or $EDITOR opens at its line. An option for a list replaces all of it. A
    rule in a rule file takes only cues and guards, which are kept under memory/.

    \b
    Examples:
      budmem edit k3f6 --text "Use structlog everywhere" --tag logging
      budmem edit k3f6 --clear when --clear guards
      budmem edit k3f6 --merge m2c7 --text "Use structlog, and never print"
    """
    cleared = [name for name in clear if name != "guards"]
    if "guards" in clear:
        cleared += GUARD_FIELDS
    if any(changes[name] for name in cleared):
        raise click.UsageError("A list cannot be both set and cleared.")
    changes |= dict.fromkeys(cleared, ())
    if not given(text=text, merge=merge, **changes):
        entry = editor.open_entry(corpus, get(corpus, entry_id).id)
    else:
        new_text = None if text is None else terminal.read_given([text])
        entry = edit(corpus, entry_id, given(text=new_text, **changes), merge=merge)
    if as_json:
        sets_guards = any(changes[name] for name in GUARD_FIELDS)
        replayed = output.replay_json(corpus.store, [entry]) if sets_guards else {}
        output.say_json({"entry": to_json(entry) if entry else None, **replayed})
    elif entry and entry.is_rule:
        kept = (
            f"Its cues and guards are in {entry.log_path}."
            if entry.log_path
            else "It has no cues or guards now."
        )
        output.say(f"Edited {entry.id}, the rule at {output.file(entry)}:{entry.line}. {kept}")
    elif entry:
        log = f" and {entry.log_path}" if entry.log_path else ""
        output.say(f"Edited {entry.id} in {output.file(entry)}:{entry.line}{log}")
    else:
        output.say("The entry is gone from its file.")
    if entry and merge and text is None:
        editor.join_wordings(corpus, entry)
