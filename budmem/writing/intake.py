"""Add new texts to a store: filter each, compare it with the stored entries, and write it.

`admit_all` adds new entries. `imports.admit` uses the same steps, with its own comparison. Input,
answers and embeddings are gathered first, so that the lock is never held while waiting for a person
or the model. If anybody has written in the meantime, the comparison is repeated under the lock.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from budmem import derived_labels
from budmem.duplicate_check import (
    MAX_MATCHES,
    NEAREST_SHOWN,
    close,
    differ_in_scope,
    nearest,
    same_text,
)
from budmem.entry import BLANK, GENERAL, AddResult, Entry, Match, is_guarding, new_id
from budmem.errors import BudmemError, InvalidInputError
from budmem.guards.weakening import lost_patterns
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.store.git import driver_setup, team_logs
from budmem.store.local import activity_log, undo_log
from budmem.store.location import LOGS
from budmem.writing import editing, guard_safety, life_cycle, lookup, succession
from budmem.writing.drafts import Draft, accepted, warn_of_near_misses

log = logging.getLogger(__name__)


@dataclass
class Arrival:
    """The working state of one draft while it is being added. Each step fills in more fields."""

    draft: Draft
    strict: bool = False  # raise a validation error, which stops the whole batch
    fields: dict[str, Any] = field(default_factory=dict)  # validated, with secrets redacted
    entry: Entry = BLANK
    merge: Entry | None = None
    replaces: Entry | None = None
    result: AddResult = AddResult("added")  # noqa: RUF009

    @property
    def is_decided(self) -> bool:
        """Whether the draft is to be added even if similar entries exist.

        The caller asks for that with `force`, or by naming an entry to replace in `supersedes`.
        """
        return self.draft.force or self.replaces is not None

    @property
    def writes(self) -> bool:
        """Whether this draft causes a write: it adds, merges, restores or replaces an entry."""
        has_text = self.result.status in ("added", "merged")
        return bool(self.result.entry and (has_text or self.result.restored or self.replaces))

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Catch a `BudmemError` and record it as this draft's result. With `strict`, re-raise."""
        try:
            yield
        except BudmemError as error:
            if self.strict:
                raise
            self.result = AddResult("refused", error=error)


def admit_one(corpus: Corpus, draft: Draft, *, dry_run: bool = False) -> AddResult:
    return admit_all(corpus, [draft], dry_run=dry_run, strict=True)[0]


@reconciled
def admit_all(
    corpus: Corpus, drafts: Sequence[Draft], *, dry_run: bool = False, strict: bool = False
) -> list[AddResult]:
    """Write the drafts that pass their checks, in one step.

    A draft that is refused or needs a decision does not hold back the others. With `strict`, a
    refusal is raised before anything is written.
    """
    secrets = SecretFilter(corpus.store)
    arrivals = [Arrival(draft, strict) for draft in drafts]
    for arrival in arrivals:
        with arrival.refusing():
            draft = arrival.draft
            fields = {"text": draft.text or "", **draft.fields}
            arrival.fields = accepted(corpus.store, secrets, fields)
            if draft.merge is None and not draft.keep_guards:
                guard_safety.refuse_idle(corpus.store, arrival.fields)
            read_decision(corpus, arrival)
    passed = [each for each in arrivals if not each.result.error]
    if passed and not dry_run:
        create_store(corpus)
    suffix, before = team_logs.name_suffix(corpus.store), generations(corpus)
    pending: list[Entry] = []
    for arrival in passed:
        warn_of_near_misses(corpus, arrival.fields)
        make_entry(corpus, arrival, arrival.fields, suffix, by_meaning=True)
        _compare(corpus, arrival, pending, by_meaning=True)
        _check_moves(corpus, arrival)
        if arrival.result.status == "added":
            pending.append(arrival.entry)
    writing = [] if dry_run else [each for each in passed if each.writes]
    if writing:
        with written(corpus, "add", writing):
            # Somebody wrote to a store since the comparison, so compare again. Use words only,
            # because the embedding model must not run while the lock is held.
            if generations(corpus) != before:
                for arrival in writing:
                    if arrival.result.status == "added":
                        _compare(corpus, arrival, [], by_meaning=False)
                    _check_moves(corpus, arrival)
            _append(corpus, writing)
    return _with_lines([arrival.result for arrival in arrivals])


def _append(corpus: Corpus, arrivals: Iterable[Arrival]) -> None:
    by_path = defaultdict(list)
    for arrival in arrivals:
        if arrival.result.status == "added":
            by_path[arrival.entry.path].append(arrival.entry)
    for path, entries in by_path.items():
        writer.append(corpus.store, path, entries)
    corpus.index.refresh(written=by_path)


def _with_lines(results: Sequence[AddResult]) -> list[AddResult]:
    """Fill in the line numbers of the similar entries that each result lists in `nearest`.

    When entries A and B are added together, the result for B may list A as similar. A was not
    written yet when they were compared, so that copy of A has no line number. Replace it with A as
    it was written.
    """
    added = {each.entry.id: each.entry for each in results if each.entry and each.status == "added"}

    def placed(match: Match) -> Match:
        return replace(match, entry=added.get(match.entry.id, match.entry))

    return [replace(each, nearest=tuple(map(placed, each.nearest))) for each in results]


def generations(corpus: Corpus) -> list[int]:
    """Return each index's write counter, to detect a concurrent write to any store in use."""
    return [each.index.generation for each in corpus.stores]


def create_store(corpus: Corpus) -> None:
    if not corpus.store.exists:
        if writer.create_store(corpus.store):  # false if another process created it first
            log.info("Created a memory store in %s.", corpus.store.root)
            with undo_log.unrecorded():
                driver_setup.set_up(corpus.store)
        corpus.refresh()


def read_decision(corpus: Corpus, arrival: Arrival) -> None:
    """Look up the entry named by a draft's `merge` or `supersedes`, and set it on `arrival`.

    Raise if the options contradict each other, or if that entry cannot be changed from this store.
    """
    draft = arrival.draft
    if sum((draft.force, draft.merge is not None, draft.supersedes is not None)) > 1:
        raise InvalidInputError("Choose one of force, merge and supersedes.")
    if draft.merge is not None:
        arrival.merge = lookup.get(corpus, draft.merge)
        lookup.owner(corpus, arrival.merge)
    if draft.supersedes is not None:
        old = arrival.replaces = _whole(corpus, draft.supersedes)
        owner = lookup.owner(corpus, old)
        if not old.is_inherited and owner is not corpus:
            whose = "personal" if owner.store.personal else "a package's"
            flag = "--global" if owner.store.personal else f"--store {old.store}"
            raise InvalidInputError(
                f"That entry is {whose}. Replace it with {flag}, or keep both with --force."
            )
    elif draft.keep_guards:
        raise InvalidInputError("Guards are kept from the entry that is replaced. Name it too.")


def _whole(corpus: Corpus, entry_id: str) -> Entry:
    """Look up an entry by its id.

    Somebody may have copied the entry by hand from its daily log to MEMORY.md. In that case, return
    both copies combined into one entry.
    """
    entry = lookup.get(corpus, entry_id)
    return editing.as_one(corpus.holder_of(entry), entry)


def make_entry(
    corpus: Corpus, arrival: Arrival, chosen: dict[str, Any], suffix: str, *, by_meaning: bool
) -> None:
    """Build the entry for a draft, and set it as `arrival.entry`. Nothing is written.

    The entry's path is the daily log for its date, with `suffix` added before `.md`. `chosen` has
    the fields that the caller set. If the entry replaces an older one, it inherits other fields
    from that one. The rest are derived from the text.
    """
    now, text, old = datetime.now(), arrival.fields["text"], arrival.replaces
    values = {"id": new_id(), "date": f"{now:%Y-%m-%d}", "time": f"{now:%H:%M}", **arrival.fields}
    values["title"] = values.get("title") or derived_labels.derive_title(text)
    path = f"{LOGS}/{values['date'] or 'undated'}{suffix}.md"
    # The new entry inherits fields from `old`, the entry that it replaces. Skip that for an
    # imported entry whose Supersedes field already names `old`. Such an entry inherited the fields
    # when it was first written, before it was exported.
    if old and old.id not in values.get("supersedes", ()):
        keep_guards = arrival.draft.keep_guards
        values |= succession.inheritance(corpus, old, path, chosen, keep_guards=keep_guards)
        values["supersedes"] = (*values.get("supersedes", ()), old.id)
        values.setdefault("services", ())
    if arrival.merge:
        values.setdefault("importance", arrival.merge.importance)
    else:
        if "category" not in values:
            values["category"] = derived_labels.detect_category(corpus, text, by_meaning=by_meaning)
        if "services" not in values:
            links = values.get("links", ())
            values["services"] = derived_labels.detect_services(
                corpus, text, links, by_meaning=by_meaning
            )
        if "tags" not in values:
            values["tags"] = derived_labels.derive_tags(corpus, text)
    values["services"] = values.get("services") or (GENERAL,)
    arrival.entry = Entry(**values, path=path, origin=corpus.store.label)


def _compare(
    corpus: Corpus, arrival: Arrival, pending: Sequence[Entry], *, by_meaning: bool
) -> None:
    """Look for duplicate, similar and conflicting entries, and set `arrival.result` from them.

    `pending` has the entries of the same batch that are not written yet. They are compared too.
    """
    entry = arrival.entry
    if arrival.merge:
        arrival.result = merged(corpus, arrival.merge, entry)
        return
    # Similar entries normally block an add. The caller can override that with `force`, or by naming
    # an entry to replace in `supersedes`. Similarity then decides nothing, so skip the slow
    # embedding model.
    found = _nearest(corpus, arrival, pending, by_meaning=by_meaning and not arrival.is_decided)
    matches = close(found)
    if arrival.is_decided:  # whatever the decision, the same text is not stored twice
        same = same_text(corpus, entry.text, pending, instructions=False)
        matches = [Match(same, "duplicate", 1.0)] if same else []
    result = held_back(matches) if matches else AddResult("added", entry)
    arrival.result = replace(
        result,
        restored=bool(result.entry and _revives(entry, result.entry)),
        nearest=arrival.result.nearest or tuple(found[:NEAREST_SHOWN]),
    )


def _nearest(
    corpus: Corpus, arrival: Arrival, pending: Sequence[Entry], *, by_meaning: bool
) -> list[Match]:
    """Return the entries most similar to a new entry, best first, from every store in use.

    If there is a duplicate, only that is returned.
    """
    found = nearest(corpus, arrival.entry.text, pending=pending, by_meaning=by_meaning)
    for other in corpus.others:
        theirs = nearest(other, arrival.entry.text, by_meaning=by_meaning, instructions=False)
        # Ignore the retired and superseded entries of other stores. A match with one would either
        # restore it in that other store, or stop the new text from being added here.
        found += [match for match in theirs if match.entry.state == "current"]
    if copies := [match for match in found if match.relation == "duplicate"]:
        return [min(copies, key=lambda copy: copy.entry.state != "current")]
    matches = []
    for match in sorted(found, key=lambda match: -match.score):
        if match.relation == "conflict" and differ_in_scope(arrival.entry, match.entry):
            matches.append(replace(match, relation="similar"))
        elif not arrival.replaces or match.entry.id != arrival.replaces.id:
            matches.append(match)
    return matches


def merged(corpus: Corpus, entry: Entry, addition: Entry) -> AddResult:
    """Return the result of merging `addition` into `entry`, without writing anything."""
    changes = editing.united(lookup.owner(corpus, entry), entry, addition)
    return AddResult("merged", replace(entry, **changes), restored=_revives(addition, entry))


def _revives(said: Entry, stored: Entry) -> bool:
    """Return whether adding the new entry `said` brings the retired entry `stored` back into use.

    `stored` is the entry that `said` duplicates, or that `said` is merged into.
    """
    return said.state == "current" and stored.state == "retired"


def held_back(matches: Sequence[Match]) -> AddResult:
    """Return the result for a text that is not added because it matches stored entries.

    The status is the relation of the first match: duplicate, similar or conflict.
    """
    status = matches[0].relation
    assert status != "near"
    same = matches[0].entry if status == "duplicate" else None
    return AddResult(status, same, tuple(matches[:MAX_MATCHES]))


def _check_moves(corpus: Corpus, arrival: Arrival) -> None:
    with arrival.refusing():
        # A new entry may inherit the guards of the entry that it replaces. The draft was validated
        # without those guards. So check again now, and refuse the draft if any guard could never
        # trigger.
        if check_moves(corpus, arrival):
            guard_safety.refuse_idle(corpus.store, vars(arrival.entry))


def check_moves(corpus: Corpus, arrival: Arrival) -> bool:
    """Raise if a draft asks to merge into or replace an entry, and that cannot be done now.

    Return True if the draft is going to replace an entry.
    """
    if arrival.merge:
        arrival.merge = lookup.get(corpus, arrival.merge.id)
        life_cycle.check_revivable(corpus, arrival.merge)
    stored = arrival.result.entry or arrival.entry
    if not arrival.replaces or stored.id == arrival.replaces.id:
        return False
    # Read the old entry without redaction, since a guard pattern with a redacted secret would not
    # compare equal to the real pattern.
    old = _whole(corpus.unscreened, arrival.replaces.id)
    successor = replace(arrival.entry, id=stored.id, path=stored.path, log_path=stored.log_path)
    life_cycle.check_supersede(corpus, old, successor, by_user=arrival.draft.by_user)
    arrival.replaces = _whole(corpus, old.id)
    if not old.is_inherited:
        # Raises, with the reason, if the file cannot be written.
        writer.load(corpus.store, old.path)
    return True


@contextmanager
def written(corpus: Corpus, kind: str, arrivals: Sequence[Arrival]) -> Iterator[None]:
    """Hold the store's lock while the `with` block writes and indexes the new entries.

    Then, still under the lock, change the existing entries that the drafts merge into, restore or
    replace. An old entry is marked as superseded only after its replacement is written. So a crash
    cannot leave both of them out of use. `kind` names the operation in the activity log.
    """
    with activity_log.timed(corpus.store, kind) as details, corpus.store.locked():
        corpus.refresh()
        yield
        ids = []
        for arrival in arrivals:
            result = arrival.result
            if result.entry and arrival.writes:
                stored = _move(corpus, arrival, result.entry)
                arrival.result = replace(result, entry=stored)
                if result.status != "duplicate" or result.restored:
                    ids.append(stored.id)
        details["ids"] = ids[: activity_log.MOST_IDS]


def _move(corpus: Corpus, arrival: Arrival, stored: Entry) -> Entry:
    """Carry out what adding a text does to existing entries, and return the entry with that text.

    The text may be merged into an entry, bring back a retired entry that it duplicates, or replace
    an entry. `stored` is the entry that already has the text, or that the text is merged into.
    """
    status, old, by_user = arrival.result.status, arrival.replaces, arrival.draft.by_user
    if status == "merged":
        return life_cycle.merge(corpus, stored, arrival.entry, by_user=by_user)
    if status == "added":
        stored = lookup.get(corpus, stored.id)
    if arrival.result.restored:
        (stored,) = life_cycle.restore(corpus, [stored], by_user=by_user)
    if old is None or stored.id == old.id:
        return stored
    # If the new text is a duplicate, `arrival.entry` is never written, and `stored` replaces `old`.
    # If `arrival.entry` has all the guards of `old`, the caller meant to keep them, so they pass to
    # `stored`.
    keep_guards = is_guarding(old) and not lost_patterns(old, [arrival.entry])
    given = arrival.fields if status == "duplicate" else None
    return life_cycle.supersede(
        corpus, old, stored, by_user=by_user, keep_guards=keep_guards, given=given
    )
