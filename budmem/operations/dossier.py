"""All that is known of one entry: its history, its kin, what the code says of it, and how it has been used."""

from typing import NamedTuple

from budmem.curate import lookup
from budmem.curate.editing import logged_wording
from budmem.entry import Entry
from budmem.errors import GitError
from budmem.operations.usage import Usage, usage_in
from budmem.operations.verify import Outdated, verify_one
from budmem.recall.corpus import Corpus, reconciled
from budmem.rules import patterns, wording
from budmem.store import location
from budmem.store.git.revisions import Revision, revisions
from budmem.store.local import guard_state


class Dossier(NamedTuple):
    entry: Entry
    logged: Entry | None  # a promoted entry as its log has it, if the text differs there
    replaced: dict[str, Entry | None]  # by the ids that it supersedes
    replaced_by: list[Entry]
    outdated: Outdated | None
    unfit: list[str]  # why some of its patterns guard nothing
    lifted_until: float | None
    usage: Usage
    history: list[Revision]
    no_history: str  # why git cannot tell


@reconciled
def dossier(corpus: Corpus, entry_id: str) -> Dossier:
    entry = lookup.get(corpus, entry_id)
    holder = corpus.holder_of(entry)
    history, no_history = _history(holder, entry)
    stores = dict.fromkeys([*corpus.stores, holder])
    return Dossier(
        entry,
        logged_wording(corpus, entry),
        {old: next((e for each in stores for e in each.index.select("id = ?", old)), None) for old in entry.supersedes},
        [new for each in stores for new in _naming(each, entry.id)],
        verify_one(corpus, entry),
        [wording.unfit(*fault) for fault in patterns.faults(vars(entry))],
        guard_state.lifts(holder.store, location.clone_of(corpus.store.root)).get(entry.id),
        usage_in(holder).get(entry.id, Usage()),
        history,
        no_history,
    )


def _naming(corpus: Corpus, entry_id: str) -> list[Entry]:
    found = corpus.index.select("supersedes IS NOT NULL AND instr(supersedes, ?)", entry_id)
    return [entry for entry in found if entry_id in entry.supersedes]


def _history(holder: Corpus, entry: Entry) -> tuple[list[Revision], str]:
    if entry.origin in ("shared", "instructions") or holder.store.personal:
        return [], "budmem shows history only for the entries of this repository's own stores."
    try:
        return revisions(holder.store, entry), ""
    except GitError as error:
        return [], str(error)
