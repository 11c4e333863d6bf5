"""The commands that change saved entries: `edit`, `promote`, `restore`, `forget` and `undo`."""

from typing import Any

import click

from budmem.cli import asking, editor, output
from budmem.cli.options import (
    completing,
    dry_run_option,
    field_options,
    flag,
    id_argument,
    id_option,
    json_option,
    pass_corpus,
    read_value,
    repeated,
    yes_option,
)
from budmem.cli.output import moment, notice, say, say_json, say_some, where
from budmem.entry import FIELDS, GUARD_FIELDS, LISTS, LONG_LISTS, Entry
from budmem.operations.edit import edit
from budmem.operations.show import get
from budmem.operations.undo import PastWrite, WriteEndsGuardError, last_writes, undo
from budmem.recall.corpus import Corpus
from budmem.writing import lookup
from budmem.writing.drafts import given

_CLEARED = [name for name, field in FIELDS.items() if field.flag and field.shape in LISTS]


@click.command
@id_argument("entry_id", metavar="ID")
@click.option("--text", help="The new text, of up to 100 KB. - reads it from standard input.")
@field_options
@repeated(
    "--clear",
    type=click.Choice([*_CLEARED, "guards"]),
    metavar="LIST",
    help=f"Empty one of these lists: {', '.join(_CLEARED)}. `guards` empties all the guards."
    " May be repeated.",
)
@id_option("--merge", help="Fold this other entry in, and remove it. --text joins their words.")
@json_option
@pass_corpus
def edit_command(
    corpus: Corpus,
    entry_id: str,
    text: str | None,
    clear: list[str],
    merge: str | None,
    as_json: bool,
    **changes: Any,
) -> None:
    """Change an entry, in its log and in MEMORY.md alike.

    With no option, $VISUAL or $EDITOR opens at its line. An option for a list replaces all of it. A
    rule in a rule file takes only cues and guards, which are kept under memory/. The limits are
    those of `add`.

    \b
    Examples:
      budmem edit k3f6 --text "Use structlog everywhere" --tag logging
      budmem edit k3f6 --clear when --clear guards
      budmem edit k3f6 --merge m2c7 --text "Use structlog, and never print"
    """
    for name in clear:
        for cleared in GUARD_FIELDS if name == "guards" else [name]:
            if changes[cleared]:
                raise click.UsageError("A list cannot be both set and cleared.")
            changes[cleared] = ()
    changes = given(text=text and read_value(text), **changes)
    if changes or merge is not None:
        entry: Entry | None = edit(corpus, entry_id, changes, merge=merge)
    else:
        entry = editor.open_entry(corpus, get(corpus, entry_id).id)
    if as_json:
        guarded = [entry] if any(map(changes.get, GUARD_FIELDS)) else []
        say_json({"entry": entry, **output.replay_json(corpus.store, guarded)})
    if not entry:
        say("The entry is gone from its file.")
        return
    say(_edited(entry))
    if changes.keys() & LONG_LISTS:
        output.say_cues_and_guards(entry)
    if merge and text is None:
        editor.join_wordings(corpus, entry)


def _edited(entry: Entry) -> str:
    log = entry.log_path
    if not entry.is_rule:
        return f"Edited {entry.id} in {where(entry)}" + (f" and {log}" if log else "")
    kept = f"Its cues and guards are in {log}." if log else "It has no cues or guards now."
    return f"Edited {entry.id}, the rule at {where(entry)}. {kept}"


@click.command
@id_argument("terms", metavar="[ID_OR_WORDS]...", nargs=-1)
@click.option(
    "--section",
    metavar="HEADING",
    help="Put it under this heading, which is created if need be."
    "  [default: that of its category or service]",
)
@json_option
@pass_corpus
def promote_command(corpus: Corpus, terms: list[str], section: str | None, as_json: bool) -> None:
    """Put log entries in MEMORY.md, where agents always see them.

    Words match the entries that have all of them. With no argument, you pick from the last seven
    days. If there is a choice and no terminal, it lists the entries and exits 3.

    \b
    Examples:
      budmem promote k3f6a2xq
      budmem promote structlog --section "Coding Preferences"
    """
    from budmem.operations.promote import candidates, promote
    from budmem.recall.context import curated_overflow

    entries, must_pick = candidates(corpus, terms)
    if not entries:
        notice("The last seven days hold nothing to promote.")
    if must_pick and not asking.can_ask():
        if as_json:
            say_json({"promoted": [], "candidates": entries})
        asking.list_numbered(entries)
        asking.undecided(
            "Nothing was promoted. Run `budmem promote ID...` with the ids that you want."
        )
    if must_pick:
        entries = asking.pick("Promote which?", entries)
    promoted = promote(corpus, [entry.id for entry in entries], section=section)
    if as_json:
        say_json({"promoted": promoted, "candidates": []})
    for before, entry in zip(entries, promoted, strict=True):
        stayed = (before.path, before.section) == (entry.path, entry.section)
        verb = "Already in" if stayed else "Promoted to"
        say(f"{verb} {where(entry)} under {entry.section}: {lookup.name_of(entry)}")
    if promoted and (overflow := curated_overflow(corpus)):
        notice(overflow)


@click.command
@id_argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
@pass_corpus
def restore_command(corpus: Corpus, ids: list[str], as_json: bool) -> None:
    """Make a retired or superseded entry current.

    Agents get it again, and its guards hold. An entry that had replaced it stays current too.

    \b
    Example:
      budmem restore k3f6a2xq
    """
    from budmem.operations.undo import restore

    restored = []
    earlier = dict.fromkeys(get(corpus, each) for each in ids)
    for before, entry in zip(earlier, restore(corpus, ids, by_user=True), strict=True):
        restored.append(entry)
        verb = "Already current:" if before.state == "current" else "Restored"
        say(f"{verb} {lookup.name_of(entry)} in {where(entry)}")
    if as_json:
        say_json({"restored": restored})


@click.command
@id_argument("terms", metavar="ID_OR_WORDS...", nargs=-1, required=True)
@yes_option(help="Remove all that matches without asking.")
@json_option
@pass_corpus
def forget_command(corpus: Corpus, terms: list[str], yes: bool, as_json: bool) -> None:
    """Remove entries for good, from MEMORY.md too if they are promoted.

    Words match the entries that have all of them. This cannot be undone: it also wipes the text
    from the index, the caches, the log and the undo record. Git history keeps what was committed.
    To end a rule and keep it on record, use `budmem review --retire ID`.

    \b
    Examples:
      budmem forget k3f6a2xq --yes
      budmem forget staging password
    """
    from budmem.operations.clean_and_forget import forget

    matches = lookup.pick(corpus, terms)
    if not yes and not asking.can_ask():
        if as_json:
            say_json({"forgotten": [], "matches": matches})
        asking.list_numbered(matches)
        asking.undecided("Nothing was removed. Run it again with the ids to forget and --yes.")
    forgotten = forget(corpus, [entry.id for entry in (matches if yes else _confirmed(matches))])
    if as_json:
        say_json({"forgotten": forgotten, "matches": matches})
    for entry in forgotten:
        files = " and ".join(filter(None, (output.file(entry), entry.log_path)))
        say(f"Forgot {lookup.name_of(entry)} from {files}")
    if not forgotten:
        say("Nothing was removed.")


def _confirmed(matches: list[Entry]) -> list[Entry]:
    for entry in matches:
        say(output.place(entry), "\n  ", entry.label)
    answers = {"yes": "remove for good: this cannot be undone", "no": "remove nothing"}
    if len(matches) > 1:
        answers["pick"] = "choose among them by number"
    answer = asking.choose(f"Forget {output.count(len(matches), 'entry')}?", answers, "no")
    if answer == "pick":
        return asking.pick("Forget which?", matches)
    return matches if answer == "yes" else []


_MOST_SHOWN = 20


@click.command
@click.argument(
    "write_id",
    metavar="[ID]",
    required=False,
    shell_complete=completing(lambda corpus, _: [(w.id, w.did[0]) for w in last_writes(corpus)]),
)
@flag("--list", "lists", help="Show the writes that can be undone, with their ids.")
@yes_option(help="Go on without asking, even if that ends or narrows a guard.")
@dry_run_option
@json_option
@pass_corpus
def undo_command(
    corpus: Corpus, write_id: str | None, lists: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Take back this clone's last write or answer, or the one with this ID.

    Run it again for the one before, up to 20 writes and 30 days back. Later edits by hand are kept.
    If one is in the way, nothing changes and you are told. `forget` cannot be undone.

    \b
    Examples:
      budmem undo
      budmem undo --list
    """
    if lists:
        _list(last_writes(corpus), as_json)
        return
    try:
        write = undo(corpus, write_id, by_user=yes or dry_run, dry_run=dry_run)
    except WriteEndsGuardError as error:
        asking.consent_to_end_guard(
            str(error),
            f"Nothing was changed. {error} Only the user can decide that, and --yes says so.",
        )
        # Retry with the write's id, because a newer write may have been made during the prompt, and
        # would otherwise be undone instead.
        write = undo(corpus, error.write_id, by_user=True)
    if as_json:
        say_json({"written": not dry_run, "undone": _as_json(write), "dropped": write.dropped})
    say("Would undo" if dry_run else "Undid", f" the write of {moment(write.time)}, which")
    say_some(write.did, _MOST_SHOWN)
    if write.dropped:
        say("These words ", "would go" if dry_run else "are gone", " from the memory:")
    say_some([output.indented(entry.text).lstrip() for entry in write.dropped], _MOST_SHOWN)


def _list(writes: list[PastWrite], as_json: bool) -> None:
    if as_json:
        say_json({"writes": list(map(_as_json, writes))})
    for write in writes:
        say(output.an_id(write.id), "  ", moment(write.time))
        say_some(write.did, _MOST_SHOWN)
    if not writes:
        say("There is nothing to undo.")


def _as_json(write: PastWrite) -> dict[str, object]:
    return {"id": write.id, "time": output.timestamp(write.time), "did": write.did}
