"""Gather one entry's history, successors, usage, and what the code says of the entry."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from budmem.entry import Entry, heading_of
from budmem.errors import GitError
from budmem.findings import Finding
from budmem.guards import patterns, places, wording
from budmem.operations.tally import Usage, usage_in
from budmem.operations.verify import verify_one
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.index.suspects import screen_for
from budmem.store import location, relatives
from budmem.store.git.revisions import Revision, revisions
from budmem.store.local import guard_state
from budmem.writing import lookup
from budmem.writing.editing import as_typed, log_copies, logged_wording
from budmem.writing.succession import superseding


class EntryDetails(NamedTuple):
    entry: Entry
    logged: Entry | None  # a promoted entry as its log has it, if the text differs there
    replaced: dict[str, Entry | None]  # by the ids that it supersedes
    replaced_by: list[Entry]
    outdated: Finding | None
    unfit: list[str]  # why some of its patterns guard nothing
    example: dict[str, str]  # a call that its guards are about, as the inputs of Try
    lifted_until: float | None
    usage: Usage
    history: list[Revision]
    no_history: str  # why git cannot tell


@reconciled
def details(corpus: Corpus, entry_id: str) -> EntryDetails:
    entry = lookup.get(corpus, entry_id)
    holder = corpus.holder_of(entry)
    typed = as_typed(corpus, entry)  # with any secret that was typed into it
    history, no_history = _history(holder, typed)
    stores = dict.fromkeys([*corpus.stores, holder])
    return EntryDetails(
        entry,
        logged_wording(corpus, entry),
        {
            old: next((e for each in stores for e in queries.with_id(each.index, old)), None)
            for old in entry.supersedes
        },
        [new for each in stores for new in superseding(each, entry.id)],
        verify_one(corpus, entry),
        _unfit(typed, entry),
        _example(entry, relatives.package_of(holder.store)),
        guard_state.lifts(holder.store, location.clone_of(corpus.store.root)).get(entry.id),
        usage_in(holder.store)[entry.id],
        history,
        no_history,
    )


@reconciled
def log_copy(corpus: Corpus, entry: Entry) -> Entry | None:
    """Return the daily log's version of an entry that is also in MEMORY.md."""
    return next(iter(log_copies(corpus, entry)), None)


def _unfit(typed: Entry, shown: Entry) -> list[str]:
    """Say why patterns guard nothing. Each is judged as typed, but quoted with secrets hidden."""
    reasons = []
    for name, pattern, why in patterns.faults(vars(typed)):
        position = getattr(typed, name).index(pattern)
        reasons.append(wording.unfit(name, getattr(shown, name)[position], why))
    return reasons


def _example(entry: Entry, package: str) -> dict[str, str]:
    """Make up a command or a path from an entry's first patterns. `package` is its folder."""

    def first_name(globs: Sequence[str]) -> str:
        return next((places.samples(glob)[0] for glob in places.split(globs)[0]), "")

    within, branches = places.split_branches(entry.forbid_in)
    commands = places.split([*entry.forbid_commands, *entry.check_before])[0]
    if not commands:
        path = first_name([*entry.forbid_edits, *within, *entry.watch_in])
        return {"mode": "file", "path": path or f"{package}NAME"}
    command = " ".join(word.replace("*", "NAME") for word in commands[0].split() if word != "*")
    if branch := first_name(branches):
        command = f"git switch {branch} && {command}"
    folder = first_name([glob.removesuffix("/**") for glob in within])
    return {"command": command, "folder": folder or package}


def _history(holder: Corpus, entry: Entry) -> tuple[list[Revision], str]:
    if not entry.is_writable or holder.store.personal:
        return [], "budmem shows history only for the entries of this repository's own stores."
    try:
        return _without_secrets(revisions(holder.store, entry), entry, screen_for(holder.store)), ""
    except GitError as error:
        return [], str(error)


def _without_secrets(
    history: list[Revision], entry: Entry, screen: Callable[[Entry], Entry]
) -> list[Revision]:
    """Hide the secrets in an entry's history, which git has as it was typed.

    A secret can span two fields, as in "**Password**: hunter2". So each version is rebuilt whole,
    going back from today's entry, before its secrets are hidden.
    """

    def shown(version: Entry) -> dict[str, object]:
        hidden = screen(version)
        return vars(hidden) | {"title": heading_of(hidden)}

    result = []
    for revision in history:
        after = replace(entry, **{name: new for name, (_, new) in revision.changes.items()})
        before = replace(entry, **{name: old for name, (old, _) in revision.changes.items()})
        old_values, new_values = shown(before), shown(after)
        changes = {name: (old_values[name], new_values[name]) for name in revision.changes}
        subject = screen(Entry(id="", title="", text=revision.commit.subject)).text
        result.append(
            revision._replace(commit=revision.commit._replace(subject=subject), changes=changes)
        )
        entry = before
    return result
