"""The one way into a store: filter a text, check it against what is there, and write it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from budmem.comparing.comparison import NEAREST_SHOWN, close, nearest, same_text
from budmem.comparing.services import differ_in_scope
from budmem.entry import GENERAL, AddResult, Entry, Match, is_guarding, new_id
from budmem.errors import BudmemError, InvalidInputError
from budmem.guards.weakening import lost_patterns
from budmem.labels import metadata
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store import skeleton, writer
from budmem.store.git import driver_setup, team_logs
from budmem.store.local import journal
from budmem.store.location import LOGS
from budmem.writing import guarding, imports, life_cycle, lookup, promoting, succession
from budmem.writing.drafts import Draft, accepted, warn_of_near_misses
from budmem.writing.plans import Place, Plan, held_back, merged, revives

log = logging.getLogger(__name__)

_UNDATED_LOG = "undated"


def admit_one(corpus: Corpus, draft: Draft, *, dry_run: bool = False) -> AddResult:
    (result,) = admit(corpus, [draft], dry_run=dry_run, strict=True)
    assert isinstance(result, AddResult)
    return result


@reconciled
def admit(
    corpus: Corpus,
    drafts: Sequence[Draft],
    *,
    dry_run: bool = False,
    bulk: bool = False,
    strict: bool = False,
) -> list[AddResult | BudmemError]:
    """Write the drafts that pass their checks, in one step.

    A draft that is refused or needs a decision does not hold back the others.

    With `bulk`, the drafts are an import: they keep their ids and places, are not compared with
    each other, and are refused if they were forgotten. No model runs. With `strict`, a refusal is
    raised before anything is written.
    """
    secrets = SecretFilter(corpus.store)
    outcomes = [_attempt(corpus, secrets, draft, bulk=bulk) for draft in drafts]
    if strict:
        _raise_first(outcomes)
    if (
        not dry_run
        and not corpus.store.exists
        and any(isinstance(each, tuple) for each in outcomes)
    ):
        if skeleton.create(corpus.store):  # unless another process just has
            log.info("Created a memory store in %s.", corpus.store.root)
            driver_setup.follow_parent(corpus.store)
        corpus.refresh()
    suffix, generations = team_logs.name_suffix(corpus.store), _generations(corpus)
    planned = [
        outcome if isinstance(outcome, BudmemError) else _plan(corpus, draft, *outcome, suffix)
        for draft, outcome in zip(drafts, outcomes, strict=True)
    ]
    plans = [plan for plan in planned if isinstance(plan, Plan)]
    if bulk:
        imports.check(corpus, plans)
    else:
        _check(corpus, plans, first_pass=True)
    _check_moves(corpus, plans)
    if strict:
        _raise_first(plan.refusal for plan in plans)
    if not dry_run and any(plan.writes for plan in plans):
        with (
            journal.timed(corpus.store, "import" if bulk else "add") as details,
            corpus.store.locked(),
        ):
            corpus.refresh()
            if _generations(corpus) != generations:
                _check_again(corpus, plans, bulk=bulk)
            if strict:
                _raise_first(plan.refusal for plan in plans)
            written = _write(corpus, [plan for plan in plans if plan.writes])
            details["ids"] = written[: journal.MOST_IDS]
    added = {plan.entry.id: plan.result.entry for plan in plans if plan.result.status == "added"}
    return [_outcome(plan, added) if isinstance(plan, Plan) else plan for plan in planned]


def _outcome(plan: Plan, added: Mapping[str, Entry | None]) -> AddResult | BudmemError:
    """Return a plan's refusal or result. `added` has this batch's entries, with their lines."""
    found = (
        replace(match, entry=added.get(match.entry.id) or match.entry) for match in plan.nearest
    )
    return plan.refusal or replace(plan.result, nearest=tuple(found))


def _raise_first(outcomes: Iterable[object]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, BudmemError):
            raise outcome


def _generations(corpus: Corpus) -> list[int]:
    return [each.index.generation for each in corpus.stores]


def _attempt(
    corpus: Corpus, secrets: SecretFilter, draft: Draft, *, bulk: bool
) -> tuple[dict[str, Any], Place | None] | BudmemError:
    """Return a draft's checked fields and, for an import, its place. Or return the refusal."""
    try:
        if sum((draft.force, draft.merge is not None, draft.supersedes is not None)) > 1:
            raise InvalidInputError("Choose one of force, merge and supersedes.")
        fields = {"text": draft.text or "", **draft.fields}
        result = (
            imports.accept(corpus.store, secrets, fields)
            if bulk
            else (accepted(corpus.store, secrets, fields), None)
        )
        if draft.keep_guards and draft.supersedes is None:
            raise InvalidInputError("Guards are kept from the entry that is replaced. Name it too.")
        if draft.merge is None and not (bulk or draft.keep_guards):
            guarding.refuse_idle(corpus.store, result[0])
        if draft.merge is not None:
            lookup.owner(corpus, lookup.get(corpus, draft.merge))
        if draft.supersedes is not None:
            _check_replaceable(corpus, lookup.get(corpus, draft.supersedes))
    except BudmemError as error:
        return error
    return result


def _check_replaceable(corpus: Corpus, old: Entry) -> None:
    owner = lookup.owner(corpus, old)
    if not old.is_inherited and owner is not corpus:
        whose = "personal" if owner.store.personal else "a package's"
        flag = "--global" if owner.store.personal else f"--store {old.store}"
        raise InvalidInputError(
            f"That entry is {whose}. Replace it with {flag}, or keep both with --force."
        )


def _plan(
    corpus: Corpus, draft: Draft, fields: dict[str, Any], place: Place | None, suffix: str
) -> Plan:
    now = datetime.now()
    merge = None if draft.merge is None else lookup.get(corpus, draft.merge)
    replaces = None if draft.supersedes is None else _whole(corpus, draft.supersedes)
    values = {
        "id": new_id(),
        "date": now.date().isoformat(),
        "time": f"{now:%H:%M}",
        "title": None,
        **fields,
    }
    if place is None:
        warn_of_near_misses(corpus, fields)
    values["title"] = values["title"] or metadata.derive_title(fields["text"])
    path = f"{LOGS}/{values['date'] or _UNDATED_LOG}{suffix}.md"
    # An imported row that names the old entry under Supersedes is its successor already.
    if replaces and replaces.id not in fields.get("supersedes", ()):
        # An export spells out every field, so an empty field in an import was not chosen.
        own = succession.set_fields(fields) if place else fields
        values |= succession.inheritance(corpus, replaces, path, own, keep_guards=draft.keep_guards)
        values["supersedes"] = (*fields.get("supersedes", ()), replaces.id)
        values.setdefault("services", (GENERAL,))
    values = (
        {"importance": merge.importance, **values}
        if merge
        else _derived(corpus, values, by_meaning=place is None)
    )
    values["services"] = values.get("services") or (GENERAL,)
    entry = Entry(**values, path=path, origin=corpus.store.label)
    answered = draft.force or replaces is not None
    # Only the user's commands import, and they answer for each row that replaces an entry.
    by_user = draft.by_user or place is not None
    return Plan(
        entry,
        answered,
        merge,
        replaces,
        AddResult("added", entry),
        draft.matches,
        place,
        by_user=by_user,
        given=fields,
    )


def _whole(corpus: Corpus, entry_id: str) -> Entry:
    entry = lookup.get(corpus, entry_id)
    return promoting.as_one(corpus.holder_of(entry), entry)


def _derived(corpus: Corpus, values: dict[str, Any], *, by_meaning: bool) -> dict[str, Any]:
    text = values["text"]
    if "category" not in values:
        values["category"] = metadata.detect_category(corpus, text, by_meaning=by_meaning)
    if "services" not in values:
        values["services"] = metadata.detect_services(
            corpus, text, values.get("links", ()), by_meaning=by_meaning
        )
    if "tags" not in values:
        values["tags"] = metadata.derive_tags(corpus, text)
    return values


def _check(corpus: Corpus, plans: Sequence[Plan], *, first_pass: bool) -> None:
    """Set each plan's result. Only the first pass uses the model, and compares plan with plan."""
    pending: list[Entry] = []
    for plan in plans:
        if plan.merge:
            plan.result = merged(corpus, plan.merge, plan.entry)
            continue
        # A caller who has answered has already seen the nearest entries, so skip the model.
        found = _nearest(corpus, plan, pending, by_meaning=first_pass and not plan.answered)
        plan.nearest = plan.nearest or tuple(found[:NEAREST_SHOWN])
        if plan.answered:  # whatever the answer, the same text is not stored twice
            same = same_text(corpus, plan.entry.text, pending, instructions=False)
            matches = [Match(same, "duplicate", 1.0)] if same else []
        else:
            matches = close(found)
        if matches:
            plan.result = held_back(matches)
            if plan.result.entry and revives(plan.entry, plan.result.entry):
                plan.result = replace(plan.result, restored=True)
        elif first_pass:
            pending.append(plan.entry)


def _check_moves(corpus: Corpus, plans: Sequence[Plan]) -> None:
    """Refuse each plan whose merge or replacement the stored entry does not allow now."""
    for plan in plans:
        try:
            if plan.merge:
                plan.merge = lookup.get(corpus, plan.merge.id)
                life_cycle.check_revivable(corpus, plan.merge)
            if plan.replaces:
                plan.replaces = _whole(corpus, plan.replaces.id)
                _check_successor(corpus, plan, plan.replaces)
        except BudmemError as error:
            plan.refusal = error


def _check_successor(corpus: Corpus, plan: Plan, old: Entry) -> None:
    stored = plan.result.entry or plan.entry
    if stored.id == old.id:  # an entry does not replace itself
        return
    # A pattern with a hidden secret is not the same pattern.
    typed = _whole(corpus.unscreened, old.id)
    successor = replace(plan.entry, id=stored.id, path=stored.path, log_path=stored.log_path)
    life_cycle.check_supersede(corpus, typed, successor, by_user=plan.by_user)
    if not plan.place:
        guarding.refuse_idle(corpus.store, vars(plan.entry))


def _check_again(corpus: Corpus, plans: Sequence[Plan], *, bulk: bool) -> None:
    """Check the plans against what others wrote meanwhile. No model runs under the lock."""
    _check_moves(corpus, plans)
    if bulk:
        imports.check(corpus, [plan for plan in plans if plan.writes])
    else:
        _check(corpus, [plan for plan in plans if plan.result.status == "added"], first_pass=False)


def _nearest(
    corpus: Corpus, plan: Plan, pending: Sequence[Entry], *, by_meaning: bool
) -> list[Match]:
    """The entries nearest to a plan's, in all the stores that are read together, best first."""
    found = nearest(corpus, plan.entry.text, pending=pending, by_meaning=by_meaning)
    for other in corpus.others:
        theirs = nearest(other, plan.entry.text, by_meaning=by_meaning, instructions=False)
        # A retired entry of another store is not ours to bring back, and holds nothing up.
        found += [match for match in theirs if match.entry.state == "current"]
    if copies := [match for match in found if match.relation == "duplicate"]:
        return [min(copies, key=lambda copy: copy.entry.state != "current")]
    matches = []
    for match in sorted(found, key=lambda match: -match.score):
        if match.relation == "conflict" and differ_in_scope(plan.entry, match.entry):
            matches.append(replace(match, relation="similar"))
        elif not plan.replaces or match.entry.id != plan.replaces.id:
            matches.append(match)
    return matches


def _write(corpus: Corpus, plans: Sequence[Plan]) -> list[str]:
    """Write the plans, and return the ids written.

    A replaced entry is marked last, so that a crash never leaves both it and its successor out of
    force.
    """
    for plan in plans:
        if plan.replaces and not plan.replaces.is_inherited:
            writer.load(corpus.store, plan.replaces.path)
    by_path = defaultdict(list)
    for plan in plans:
        if plan.result.status == "added" and not plan.place:
            by_path[plan.entry.path].append(plan.entry)
    for path, entries in by_path.items():
        writer.append(corpus.store, path, entries)
    imports.write(corpus.store, [plan for plan in plans if plan.place])
    corpus.index.refresh()
    plans = [plan for plan in plans if not plan.refusal]
    for plan in plans:
        if plan.result.status == "added" and plan.result.entry:
            plan.result = AddResult("added", lookup.get(corpus, plan.result.entry.id))
    for plan in plans:
        if plan.result.entry:
            plan.result = replace(plan.result, entry=_move(corpus, plan, plan.result.entry))
    written = (
        plan.result for plan in plans if plan.result.status != "duplicate" or plan.result.restored
    )
    return [result.entry.id for result in written if result.entry]


def _move(corpus: Corpus, plan: Plan, stored: Entry) -> Entry:
    """Make the move that a plan asks for. `stored` is the entry that is to hold its text."""
    if plan.merge and plan.result.status == "merged":
        return life_cycle.merge(corpus, plan.merge, plan.entry, by_user=plan.by_user)
    if plan.result.restored:
        stored = life_cycle.restore(corpus, stored, by_user=plan.by_user)
    if plan.replaces and stored.id != plan.replaces.id:
        # If the text was already stored, that entry needs the guards meant for the new entry.
        keep_guards = is_guarding(plan.replaces) and not lost_patterns(plan.replaces, [plan.entry])
        given = plan.given if plan.result.status == "duplicate" else None
        return life_cycle.supersede(
            corpus,
            plan.replaces,
            stored,
            by_user=plan.by_user,
            keep_guards=keep_guards,
            given=given,
        )
    return stored
