"""Give cues and guards to entries that are stored already, and to the rules of rule files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from budmem.entry import Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations.guard_reach import tell_reach
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store.git.privacy import private_paths
from budmem.writing import editing, guarding, life_cycle, lookup
from budmem.writing.drafts import accepted
from budmem.writing.rule_worth import most_to_gain

BATCH = 20  # about as many as a person will read the cues of
MAX_BATCH = 200

Fields = Mapping[str, Sequence[str]]  # `when`, and the guard fields


@reconciled
def lacking(corpus: Corpus, limit: int = BATCH) -> tuple[list[Entry], int]:
    """List the most important entries without cues, then the rules that would gain most.

    Also return how many entries and rules lack cues in all.
    """
    if not 1 <= limit <= MAX_BATCH:
        raise InvalidInputError(f"The limit must be from 1 to {MAX_BATCH}.")
    index = corpus.index
    plain = queries.bare_rules(index)
    private = private_paths(corpus.store, {rule.path for rule in plain})
    unloaded = {file.path for file in index.rule_files() if not (file.names or file.imported_by)}
    rules = most_to_gain([rule for rule in plain if rule.path not in private], unloaded)
    listed = [*queries.worthiest(index, limit, "without cues"), *rules][:limit]
    return listed, index.count_without_cues() + len(rules)


@reconciled
def add_to(corpus: Corpus, batch: Iterable[tuple[str, Fields]]) -> list[Entry]:
    """Add cues and guards to the entries with these ids. One refusal stops the whole batch."""
    batch = list(batch)
    if (count := len({entry_id for entry_id, _ in batch})) > MAX_BATCH:
        raise InvalidInputError(
            f"There are cues for {count:,} entries, and the limit is {MAX_BATCH} at a time."
        )
    with _as_batch_error():
        entries = [lookup.get(corpus, entry_id) for entry_id, _ in batch]
        lookup.by_owner(corpus, (entry for entry in entries if not entry.is_rule))
    with editing.locked(corpus, entries, tie=False) as entries:
        additions: dict[Entry, dict[str, list[str]]] = {}
        for entry, (_, fields) in zip(entries, batch, strict=True):
            with _as_batch_error(f"{entry.id}: "):
                _gather(additions.setdefault(entry, {}), fields)
        planned = {entry: _checked(corpus, entry, new) for entry, new in additions.items()}
        with _as_batch_error():
            editing.check_writable(corpus, planned)
        names = sorted({name for changes in planned.values() for name in changes})
        with editing.journaled(corpus, "edit", list(planned), fields=names):
            saved = editing.change_all(corpus, planned)
    given = zip(saved, planned.values(), strict=True)
    tell_reach(corpus.store, [entry for entry, changes in given if changes.keys() - {"when"}])
    return saved


@contextmanager
def _as_batch_error(subject: str = "") -> Iterator[None]:
    try:
        yield
    except BudmemError as error:
        raise type(error)(f"{subject}{error} Nothing was saved.") from None


def _gather(known: dict[str, list[str]], fields: Fields) -> None:
    for name, items in fields.items():
        if not items:
            raise InvalidInputError(
                "No cue follows the id." if name == "when" else "No pattern follows the label."
            )
        known.setdefault(name, []).extend(items)


def _checked(corpus: Corpus, entry: Entry, new: Fields) -> dict[str, Any]:
    corpus = corpus.holder_of(entry)
    with _as_batch_error(f"{entry.id}: "):
        more = accepted(corpus.store, SecretFilter(corpus.store), new)
        changes = {name: getattr(entry, name) + items for name, items in more.items()}
        changes = accepted(corpus.store, None, changes, as_typed=True)
        life_cycle.check_cues_and_guards(corpus, entry, changes)
        if new.keys() - {"when"}:
            guarding.refuse_to_unite(entry, replace(entry, **more))
            guarding.refuse_idle(corpus.store, vars(entry) | changes)
        return changes
