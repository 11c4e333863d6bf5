"""`budmem enrich`: list entries that lack cues, or save cues and guards from standard input."""

import re

import click

from budmem.cli import options, output
from budmem.cli.options import instructions_option, json_option, pass_corpus
from budmem.cli.output import say, say_json
from budmem.entry import FIELDS, GUARD_FIELDS
from budmem.errors import InvalidInputError
from budmem.markdown.fields import read_value, split_field, split_phrases
from budmem.operations import enrich
from budmem.recall.corpus import Corpus
from budmem.text.lines import split_lines

MAX_INPUT = 1024 * 1024
_SHOWN_WIDTH = 600
# Matches an input line `ID: text`. The id may follow a list bullet, or be wrapped in bold,
# backticks or brackets, as when the line is copied from a chat or a note.
_LINE = re.compile(
    r"(?:[-+*] +|\d{1,3}[.)] +)?[*`\[]*([A-Za-z0-9-]{1,64})[*`\]]*(?: ?:\**|(?<=\]) )(.*)"
)


@click.command
@click.argument("piped", metavar="[-]", required=False, type=click.Choice(["-"]))
@click.option("--limit", default=enrich.BATCH, show_default=True, help="List this many, up to 200.")
@instructions_option("enrich", "guards")
@json_option
@pass_corpus
def enrich_command(corpus: Corpus, piped: str | None, limit: int, as_json: bool) -> None:
    """List the entries and rules that lack cues, or save cues and guards.

    A cue is a task or a symptom that an entry applies to. The most important entries are listed
    first. Then come the rules of rule files that would gain most from cues or guards. budmem keeps
    those under memory/.

    With -, each line of standard input is an id, a colon, and cues with semicolons between them.
    Write \\; for one inside a cue. In place of cues, a line may have one field of a guard, as a
    file has it. All are added to what the entry has. If one line is refused, none is saved.
    The limits are 1 MB of input, 200 entries, and for each entry 20 cues of 200 characters.

    \b
    Examples:
      budmem enrich --limit 5
      echo 'k3f6a2xq: adding a package; setting up a new laptop' | budmem enrich -
      echo 'k3f6a2xq: Forbid command: `pip install`' | budmem enrich -
    """
    batch = _read_batch(options.read_value(piped, MAX_INPUT)) if piped else []
    saved = enrich.add_to(corpus, batch) if batch else []
    entries, total = enrich.lacking(corpus, 1 if batch else limit)
    without_cues = corpus.index.count_without_cues()
    # `total` counts two things: entries without cues (search hints), and rules in files such as
    # CLAUDE.md that have neither cues nor guards. Subtracting the entries leaves the rules.
    rules_left = total - without_cues
    kinds = {"cues" if "when" in fields else "guards" for _, fields in batch}
    if as_json:
        replayed = output.replay_json(corpus.store, saved) if "guards" in kinds else {}
        listed = {"enriched": saved} if batch else {"entries": entries}
        say_json({**listed, "without_cues": without_cues, "rules_left": rules_left, **replayed})
    left = f"Entries without cues: {without_cues:,}."
    if rules_left:
        left += f" Rules with neither cues nor guards: {rules_left:,}."
    if batch:
        say(f"Saved {' and '.join(sorted(kinds))} for {output.count(len(saved), 'entry')}. {left}")
    elif entries:
        for entry in entries:
            say(output.place(entry), "  ", output.dim(", ".join((*entry.services, *entry.links))))
            output.quote(entry.wording, _SHOWN_WIDTH)
        say(
            f"Shown: {len(entries):,}. {left}"
            " `budmem enrich -` reads a line `ID: cue; cue` for each."
        )
    else:
        say("No entry lacks cues.")


def _read_batch(text: str) -> list[tuple[str, enrich.Fields]]:
    batch = []
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if found := _LINE.fullmatch(line):
            batch.append((found[1], _fields(found[2], number)))
        elif line and not line.startswith("```"):
            raise InvalidInputError(
                f"Line {number} is not of the form `ID: cue; cue`. Nothing was saved."
            )
    if not batch:
        raise InvalidInputError("The input is empty. Give a line `ID: cue; cue` for each entry.")
    return batch


def _fields(text: str, number: int) -> enrich.Fields:
    name, raw = split_field(text) or (None, "")
    try:
        if name in GUARD_FIELDS:
            return {name: read_value(name, raw)}
        if re.search(
            r"(?i)\bforbid\w*[ _-]\w+\**:|\b(?:watch|require|check)\w*[ _-]\w+\**:\**\s*`", text
        ):
            labels = ", ".join(FIELDS[each].label for each in GUARD_FIELDS)
            raise InvalidInputError(
                f"Give each field of a guard a line of its own. They are {labels}."
            )
    except InvalidInputError as error:
        raise InvalidInputError(f"Line {number}: {error} Nothing was saved.") from None
    return {"when": split_phrases(text)}
