"""budmem enrich"""

import re
from typing import NamedTuple

import click

from budmem.cli import output, terminal
from budmem.cli.options import instructions_option, json_option, pass_corpus
from budmem.entry import FIELDS, GUARD_FIELDS, shorten, to_json
from budmem.errors import InvalidInputError
from budmem.markdown.fields import read_value, split_field, split_phrases
from budmem.operations import enrich
from budmem.recall.corpus import Corpus
from budmem.text.lines import split_lines

_MAX_INPUT = 1024 * 1024
_SHOWN_WIDTH = 600
# A line `ID: text`. The id may have a bullet, bold, backticks or brackets, as in a chat or a note.
_LINE = re.compile(
    r"(?:[-+*] +|\d{1,3}[.)] +)?[*`\[]*([A-Za-z0-9-]{1,64})[*`\]]*(?: ?:\**|(?<=\]) )(.*)"
)


@click.command("enrich")
@click.argument("piped", metavar="[-]", required=False, type=click.Choice(["-"]))
@click.option("--limit", default=enrich.BATCH, show_default=True, help="The most entries to list.")
@instructions_option("enrich", "guards")
@json_option
@pass_corpus
def command(corpus: Corpus, piped: str | None, limit: int, as_json: bool) -> None:
    """List the entries and rules that lack cues, or save cues and guards.

    A cue is a task or a symptom that an entry applies to. The most important entries are listed
    first. Then come the rules of rule files that would gain most from cues or guards. budmem keeps
    those under memory/.

    With -, each line of standard input is an id, a colon, and cues with semicolons between them.
    Write \\; for one inside a cue. In place of cues, a line may have one field of a guard, as a
    file has it. All are added to what the entry has. If one line is refused, none is saved.

    \b
    Examples:
      budmem enrich --limit 5
      echo 'k3f6a2xq: adding a package; setting up a new laptop' | budmem enrich -
      echo 'k3f6a2xq: Forbid command: `pip install`' | budmem enrich -
    """
    if piped:
        batch = _read_batch(terminal.read_stdin(_MAX_INPUT, "1 MB"))
        saved = enrich.add_to(corpus, batch)
        kinds = {"cues" if "when" in fields else "guards" for _, fields in batch}
        left = _left(corpus, enrich.lacking(corpus, 1)[1])
        if as_json:
            replayed = output.replay_json(corpus.store, saved) if "guards" in kinds else {}
            output.say_json({"enriched": list(map(to_json, saved)), **left._asdict(), **replayed})
        else:
            what = " and ".join(sorted(kinds))
            output.say(f"Saved {what} for {output.count(len(saved), 'entry')}. {left.sentences}")
        return
    entries, total = enrich.lacking(corpus, limit)
    left = _left(corpus, total)
    if as_json:
        output.say_json({"entries": list(map(to_json, entries)), **left._asdict()})
        return
    for entry in entries:
        output.say(
            output.place(entry),
            "  ",
            output.styled(", ".join((*entry.services, *entry.links)), dim=True),
        )
        output.say(output.indented(shorten(entry.wording, _SHOWN_WIDTH)))
    if entries:
        output.say(
            f"Shown: {len(entries):,}. {left.sentences} `budmem enrich -` reads a line `ID: cue; "
            "cue` for each."
        )
    else:
        output.say("No entry lacks cues.")


class _Left(NamedTuple):
    without_cues: int  # entries of the store
    rules_left: int  # rules of rule files that have neither cues nor guards

    @property
    def sentences(self) -> str:
        rules = (
            f" Rules with neither cues nor guards: {self.rules_left:,}." if self.rules_left else ""
        )
        return f"Entries without cues: {self.without_cues:,}.{rules}"


def _left(corpus: Corpus, total: int) -> _Left:
    entries = corpus.index.count_without_cues()
    return _Left(entries, total - entries)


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
