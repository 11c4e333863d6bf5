"""What a branch does to memory, and the contradictions and secrets that it brings in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import product
from posixpath import join, normpath
from typing import Literal

from budmem.comparing.comparison import NEAREST_SHOWN, close, nearest, relation
from budmem.entry import GUARD_FIELDS, Entry, Tie, file_of, fingerprint, is_guarding, shorten
from budmem.file_checks import changes, comebacks
from budmem.file_checks.changes import Change, Kind
from budmem.file_checks.files import Checker
from budmem.file_checks.scanned_file import Scanned
from budmem.findings import Finding, summary_of
from budmem.operations import check_guards
from budmem.operations.public import private_files, without_private
from budmem.operations.verify import verify
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.review import rule_changes
from budmem.review.dismissals import Dismissals
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, relatives, snapshot
from budmem.store.git import diffs, trees
from budmem.store.git.privacy import private_paths, tell_left_out
from budmem.store.hashlist import DISMISSED
from budmem.store.location import is_imported
from budmem.store.snapshot import Snapshot

_WIDTH = 240
_CANDIDATES = 12  # the entry's own copies and the other rules of its file are among the nearest
_MERGE_DAMAGE = ("mixed", "left-behind", "repeated-id")
_SELF_ALLOWED = (
    "which only this change's own allowlist lets through. If it is no secret, merge that line"
    " first."
)

Files = Mapping[str, Scanned]


@dataclass(frozen=True)
class Quote:
    """An entry as it may be shown: on one line, and without its secrets."""

    id: str
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Item:
    kind: Kind
    entry: Quote
    before: str | None  # the earlier text, if that changed
    fields: tuple[str, ...]


@dataclass(frozen=True)
class GuardChange:
    """A change of an entry's guards. `before` and `after` map fields to the patterns in force."""

    kind: Literal["added", "altered", "removed"]
    entry: Quote
    before: dict[str, list[str]]
    after: dict[str, list[str]]


@dataclass(frozen=True)
class Report:
    base: str
    changes: list[Item]
    contradictions: list[tuple[Quote, Quote]]  # the change's own entry first
    related: list[tuple[Quote, Quote]]  # for a person to look at
    secrets: list[Finding]
    allowed: list[str]  # hashes that the change puts on the allowlist
    unchecked: list[str]  # what could not be looked at, and why
    breaches: list[Finding]  # of guards, anywhere in the repository
    breaches_fail: bool
    guards: list[GuardChange]
    outdated: list[tuple[Quote, Finding, str]]  # with the evidence
    damage: list[Finding]  # that a merge has done to entries
    detached: list[Finding]  # annotations whose rules the change deletes or reverses
    raised: list[Finding] = field(default_factory=list)  # by watches, anywhere in the repository

    @property
    def findings(self) -> list[Finding]:
        return [
            *(_contradiction(*pair) for pair in self.contradictions),
            *self.secrets,
            *self.damage,
            *(self.breaches if self.breaches_fail else []),
        ]


def examine(corpus: Corpus, ref: str) -> Report:
    """Compare the store and its packages with the commit at which HEAD left `ref`."""
    store = corpus.store
    base = trees.merge_base(store, ref)
    report, allowed = _examine(corpus, ref, base)
    change = diffs.since(store.base, base, may_fetch=True)
    writable = {each.root for each in relatives.packages(store)}
    for other in relatives.kept_within(store, diffs.paths_of(change)):
        is_shared = other.exists and other.root not in writable
        with closing(Corpus(Store(other.root, included_by=store if is_shared else None))) as own:
            more = _examine(own, ref, base, other.place, allowed)[0]
        lists = {name: value for name, value in vars(more).items() if isinstance(value, list)}
        report = Report(
            **vars(report) | {name: getattr(report, name) + value for name, value in lists.items()}
        )
    breaches, raised, left_out = check_guards.in_change(store, change)
    return replace(report, breaches=breaches, raised=raised, unchecked=report.unchecked + left_out)


@reconciled
def _examine(
    corpus: Corpus, ref: str, base: str, place: str = "", allowed: Collection[str] = ()
) -> tuple[Report, set[str]]:
    """Return one store's report, and the secret hashes that were allowed before the change.

    A package, which has a `place`, leaves the checking of rule files to the root store.
    """
    store = corpus.store
    before = trees.read(store, trees.committed(store, base, rules=True))
    after, private = _without_private_files(store, snapshot.on_disk(store, rules=True), place)
    allowed = {*allowed, *(before.allowed & after.allowed)}
    secrets = SecretFilter(store, allowed=allowed)
    old, new = _scan(before, secrets, place), _scan(after, secrets, place)
    own = {path: file for path, file in new.items() if not (place and file.scope)}
    current = changes.memories(new.values())
    found = changes.compare(
        changes.memories(old[path] for path in old if path not in after.unreadable), current
    )
    reworded = {_subject(change).id for change in found if "text" in change.fields}
    found += [
        each
        for each in changes.reworded_logs(old.values(), new.values())
        if _subject(each).id not in reworded
    ]
    pairs: dict[str, list[tuple[Quote, Quote]]] = {"conflict": [], "related": []}
    kept = Dismissals(store)
    for kind, one, other in _overlaps(corpus, found, current):
        if not kept.keep_both(one.id, other.id):
            pairs[kind].append((_quote(one, new), _quote_of_any(other, new, secrets, place)))
    verified = verify(corpus, base=base)
    unreadable = [why for path, why in after.unreadable.items() if path not in before.unreadable]
    damage = _new_damage(store, before, after)
    detached = [each for each in _newly_detached(old, new, secrets) if not kept.cover(each)]
    if place:
        damage = [each.within(place) for each in damage]
        detached = [each.within(place) for each in detached]
    report = Report(
        base=base,
        changes=[_item(change, old, new) for change in found if _is_of_memory(change)],
        contradictions=pairs["conflict"],
        related=pairs["related"],
        secrets=list(_new_secrets(old, own, after.allowed)),
        allowed=[secrets.hide(each) for each in sorted(after.allowed - before.allowed)],
        unchecked=[*map(secrets.hide, unreadable), *verified.unchecked],
        breaches=[],
        breaches_fail=store.config.guards_fail_check,
        guards=[
            *_guard_changes(old, new, secrets),
            *_overridden_guards(corpus, found, new, secrets),
        ],
        outdated=[
            _outdated(each, new)
            for each in verified.outdated
            if each.entry.path in own and each.entry.log_path not in private
        ],
        damage=[*damage, *comebacks.find(store, ref, before, after, new)],
        detached=detached,
    )
    return report, allowed


def _is_of_memory(change: Change) -> bool:
    """Whether a change belongs in the report.

    A pull request already shows the edits to a rule file, so a rule counts only if its cues
    changed.
    """
    if not _subject(change).is_rule:
        return True
    return "when" in change.fields and any(
        each and each.log_path for each in (change.old, change.new)
    )


def _newly_detached(old: Files, new: Files, secrets: SecretFilter) -> Iterator[Finding]:
    before = {tie.annotation.id for tie in changes.ties(old.values()) if tie.fate != "followed"}
    for annotation, fate, rule in changes.ties(new.values()):
        if fate != "followed" and annotation.id not in before:
            yield rule_changes.detached(
                Tie(secrets.hide_in(annotation), fate, rule and secrets.hide_in(rule))
            )


def _new_damage(store: Store, before: Snapshot, after: Snapshot) -> list[Finding]:
    checker = Checker(store)
    changed = {path for path, text in after.memory.items() if before.memory.get(path) != text}
    found = [each for each in checker.check(after, changed) if each.kind in _MERGE_DAMAGE]
    standing = {each.id for each in checker.check(before)} if found else set()
    return [each for each in found if each.id not in standing]


def _without_private_files(store: Store, files: Snapshot, place: str) -> tuple[Snapshot, set[str]]:
    """Return the files that git does not ignore, and the paths of the ignored files.

    The report is posted to a pull request, so it must not quote private files.
    """
    parts = (files.memory, files.rules, files.lists, files.unreadable)
    private = private_paths(store, (path for part in parts for path, text in part.items() if text))
    tell_left_out(normpath(join(place, path)) for path in private)
    memory, rules, lists, unreadable = (
        {path: part[path] for path in part if path not in private} for part in parts
    )
    return Snapshot(memory, rules, lists, unreadable, files.scopes), private


def _scan(files: Snapshot, secrets: SecretFilter, place: str) -> Files:
    return {
        path: Scanned(
            path, text, secrets, None if path in files.memory else files.scopes[path], place
        )
        for path, text in {**files.memory, **files.rules}.items()
    }


def _subject(change: Change) -> Entry:
    entry = change.new or change.old
    assert entry
    return entry


def _quote(entry: Entry, files: Files) -> Quote:
    file = files[entry.path]
    return Quote(
        file.filter.hide(entry.id),
        file.shown_path,
        entry.line,
        shorten(file.wording(entry), _WIDTH),
    )


def _quote_of_any(entry: Entry, files: Files, secrets: SecretFilter, place: str) -> Quote:
    if not entry.store:
        return _quote(entry, files)
    path, text = normpath(join(place, file_of(entry))), shorten(secrets.hide(entry.wording), _WIDTH)
    return Quote(secrets.hide(entry.id), secrets.hide(path), entry.line, text)


def _item(change: Change, old: Files, new: Files) -> Item:
    reworded = {"text", "title"} & set(change.fields)
    before = _quote(change.old, old).text if change.old and reworded else None
    return Item(
        change.kind, _quote(_subject(change), new if change.new else old), before, change.fields
    )


def _guard_changes(old: Files, new: Files, secrets: SecretFilter) -> Iterator[GuardChange]:
    """Yield the guards that were added, altered or removed.

    A guard also counts as removed if its entry is superseded, stale or in an unreadable file.
    """

    def in_force(files: Files) -> list[Entry]:
        entries = changes.memories(files.values(), as_flagged=True)
        return [
            entry
            for entry in entries
            if is_guarding(entry) and (entry.log_path or not entry.is_rule)
        ]

    for change in changes.compare(in_force(old), in_force(new)):
        before, after = _patterns(secrets, change.old), _patterns(secrets, change.new)
        if before != after:
            quote = _quote(_subject(change), new if change.new else old)
            kind: Literal["added", "altered"] = "altered" if change.old else "added"
            yield GuardChange(kind if change.new else "removed", quote, before, after)


def _patterns(secrets: SecretFilter, entry: Entry | None) -> dict[str, list[str]]:
    listed = {name: sorted(map(secrets.hide, getattr(entry, name, ()))) for name in GUARD_FIELDS}
    return {name: each for name, each in listed.items() if each}


def _overridden_guards(
    corpus: Corpus, found: Sequence[Change], files: Files, secrets: SecretFilter
) -> Iterator[GuardChange]:
    """Yield the guards that end in a package because a new entry overrides an inherited entry."""
    for change in found:
        if not change.new:
            continue
        ids = set(change.new.supersedes) - set(change.old.supersedes if change.old else ())
        above = (each for each in corpus.others if corpus.store.lies_within(each.store))
        for each, old_id in product(above, sorted(ids)):
            for old in queries.guarded(each.index):
                if old.id == old_id:
                    quote = _quote(change.new, files)
                    yield GuardChange("removed", quote, _patterns(secrets, old), {})


def _outdated(found: Finding, files: Files) -> tuple[Quote, Finding, str]:
    quote = _quote(found.entry, files)
    message = f'{quote.id} ("{quote.text}") may be outdated: {summary_of(found.evidence)}'
    return quote, replace(found, path=quote.path, message=message), summary_of(found.evidence)


def keeping_both(entry: Quote, other: Quote) -> str:
    return f"budmem review --dismiss {entry.id}+{other.id}"


def _contradiction(entry: Quote, other: Quote) -> Finding:
    message = (
        f'{entry.id} ("{entry.text}") contradicts {other.id} at {other.path}:{other.line}'
        f' ("{other.text}").'
    )
    message += f" To keep both, run `{keeping_both(entry, other)}`, and commit {DISMISSED}."
    return Finding.of("conflict", entry.path, entry.line, message, (entry.id, other.id))


def _new_secrets(old: Files, new: Files, allowed: set[str]) -> Iterator[Finding]:
    """A secret that only moves, as in archiving or promoting, is not new."""
    same = {path for path in old.keys() & new.keys() if old[path].text == new[path].text}
    known = {old[path].hash_of(leak) for path in old.keys() - same for leak in old[path].leaks}
    for path, file in new.items():
        if path in same:
            continue
        if path not in old:
            yield from file.secret_in_name()
        for leak, finding in file.secrets():
            if file.hash_of(leak) in allowed - known:
                yield replace(finding, message=f"Possible secret ({leak.type}), {_SELF_ALLOWED}")
            elif file.hash_of(leak) not in known:
                yield finding


def _overlaps(
    corpus: Corpus, found: Sequence[Change], current: Sequence[Entry]
) -> Iterator[tuple[str, Entry, Entry]]:
    """Yield each new "conflict" or "related" pair, with the change's own entry first."""
    standing = {(entry.path, entry.line): entry for entry in current if not entry.superseded}
    # Each entry that says something new, with what it said before.
    earlier = {
        change.new: change.old
        for change in found
        if change.new
        and not change.new.superseded
        and (not change.old or {"text", "superseded"} & set(change.fields))
    }
    # An entry may contradict what its store inherits or includes, too.
    above = [
        each
        for each in corpus.others
        if each.store.place and each.store.root.is_relative_to(each.store.base)
    ]
    if not earlier or (not above and all(entry.is_rule for entry in current)):
        return  # rules are not compared with one another, so the model need not be loaded
    for meaning in filter(None, (each.meaning for each in (corpus, *above))):
        meaning.complete()
    private = {each: private_files(each) for each in above}
    rules = {
        fingerprint(entry.text)
        for entry in (*current, *earlier.values())
        if entry and entry.is_rule
    }
    judged = set()
    for entry, before in earlier.items():
        others = [standing.get((near.path, near.line)) for near in _neighbours(corpus, entry)]
        if not entry.is_rule:
            for each in above:
                others += without_private(each, each.own(_neighbours(each, entry)), private[each])
        found_here = []
        for other in filter(None, others):
            if (
                other == entry
                or (other, entry) in judged
                or (_is_rule(entry, rules) and _is_rule(other, rules))
            ):
                continue
            judged.add((entry, other))
            kind = _relation(corpus, entry, other)
            kind_before = kind and _relation(corpus, before, earlier.get(other, other))
            if kind and kind_before not in (kind, "conflict"):
                found_here.append((kind, entry, other))
        yield from (each for each in found_here if each[0] == "conflict")
        yield from [each for each in found_here if each[0] == "related"][:NEAREST_SHOWN]


def _is_rule(entry: Entry, rules: Collection[str]) -> bool:
    """Whether an entry is a rule, or an imported copy whose fingerprint is in `rules`."""
    return entry.is_rule or (is_imported(entry) and fingerprint(entry.text) in rules)


def _relation(corpus: Corpus, first: Entry | None, second: Entry | None) -> str | None:
    if not (first and second) or first.superseded or second.superseded:
        return None
    found = relation(corpus, first, second)
    if found == "near":
        return None
    return "conflict" if found == "conflict" else "related"


def _neighbours(corpus: Corpus, entry: Entry) -> list[Entry]:
    return [
        match.entry for match in close(nearest(corpus, entry.text, _CANDIDATES, stop_at_copy=False))
    ]
