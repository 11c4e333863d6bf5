"""Report how a branch changes the entries, and which contradictions and secrets it introduces."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from posixpath import join, normpath
from typing import Any

from budmem.duplicate_check import NEAREST_SHOWN, close, nearest, relation
from budmem.entry import GUARD_FIELDS, Entry, Tie, file_of, fingerprint, shorten
from budmem.file_checks import changes
from budmem.file_checks.changes import EntryChange
from budmem.file_checks.damage import Scanned, damage_in
from budmem.findings import Finding, summary_of
from budmem.operations import check
from budmem.operations.public_view import private_files, without_private
from budmem.operations.verify import verify
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.review import drifted_copies
from budmem.review.dismissals import Dismissals
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, other_stores, snapshot
from budmem.store.git import diffs, trees
from budmem.store.git.privacy import private_paths, tell_left_out
from budmem.store.hashlist import DISMISSED
from budmem.store.location import is_imported
from budmem.store.snapshot import Snapshot

_WIDTH = 240
# How many similar entries to fetch for each changed entry. The number is generous because some
# results are thrown away: copies of the entry itself, and other rules from the same file.
_CANDIDATES = 12
MERGE_DAMAGE = ("mixed", "left-behind", "repeated-id")
_SELF_ALLOWED = (
    "which only this change's own allowlist lets through. If it is no secret, merge that line"
    " first."
)

Files = Mapping[str, Scanned]


@dataclass
class BranchReport:
    """The changes that a branch makes to the entries, and the problems that it introduces.

    The entries here are shortened and have their secrets redacted, so they are safe to show.
    `found` has all findings, whether or not they fail the check. In a finding about two entries,
    the entry that the branch changed comes first.
    """

    base: str
    failing: Collection[str]  # the kinds of finding that fail the check
    changes: list[EntryChange] = field(default_factory=list)
    guards: list[EntryChange] = field(default_factory=list)  # changes to entries' guards
    found: list[Finding] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)  # hashes added to the secret allowlist
    unchecked: list[str] = field(default_factory=list)  # what could not be checked, and why

    def of_kind(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.found if finding.kind in kinds]

    @property
    def findings(self) -> list[Finding]:
        return [finding for kind in self.failing for finding in self.of_kind(kind)]


def examine(corpus: Corpus, ref: str) -> BranchReport:
    """Report how the memory has changed since the merge base of HEAD and `ref`.

    This covers the store and the stores nested in it, such as one in `packages/api`.
    """
    store = corpus.store
    failing = ["conflict", "secret", *MERGE_DAMAGE]
    if store.config.guards_fail_check:
        failing.append("guard")
    report = BranchReport(trees.merge_base(store, ref), failing)
    # A partial clone downloads file contents on demand. Read the diff before reading any store's
    # files, so that git downloads all the changed files in one request.
    change = diffs.since(store.base, report.base, may_fetch=True)
    allowed = _examine(corpus, ref, report)
    writable = {each.root for each in other_stores.packages(store)}
    for other in other_stores.kept_within(store, diffs.paths_of(change)):
        is_shared = other.exists and other.root not in writable
        with closing(Corpus(Store(other.root, included_by=store if is_shared else None))) as own:
            _examine(own, ref, report, other.place, allowed)
    found, left_out = check.in_change(store, change)
    report.found += found
    report.unchecked += left_out
    return report


@reconciled
def _examine(
    corpus: Corpus, ref: str, report: BranchReport, place: str = "", allowed: Collection[str] = ()
) -> set[str]:
    """Add one store's changes and findings to `report`.

    `allowed` has the hashes of texts that look like secrets but are permitted. Return those hashes,
    plus the ones that are on this store's allowlist both before and after the branch.

    `place` is the path of a nested store, such as `packages/api`, or "" for the root store. Rule
    files such as AGENTS.md are checked for secrets and outdated rules only once, with the root
    store.
    """
    store = corpus.store
    before = trees.read(store, trees.committed(store, report.base, rules=True))
    after, private = _without_private_files(store, snapshot.on_disk(store, rules=True), place)
    allowed = {*allowed, *(before.allowed & after.allowed)}
    secrets = SecretFilter(store, allowed=allowed)
    old = _scan(before, secrets, place, {})
    new = _scan(after, secrets, place, old)
    own = {path: file for path, file in new.items() if not (place and file.scope)}
    current = changes.memories(new.values())
    found = changes.between(
        [old[path] for path in old if path not in after.unreadable], new.values()
    )

    def quote(entry: Entry, files: Files = new) -> Entry:
        path = normpath(join(place, file_of(entry)))
        return _quote(entry, Scanned(path, "", secrets) if entry.store else files[entry.path])

    def quoted(change: EntryChange) -> EntryChange:
        sides = change.old and quote(change.old, old), change.new and quote(change.new)
        return EntryChange(change.kind, *sides, change.fields)

    report.changes += map(quoted, filter(_is_of_memory, found))
    report.guards += map(quoted, changes.of_guards(old.values(), new.values()))
    for entry, ended in _overridden_guards(corpus, found):
        guards = {name: getattr(ended, name) for name in GUARD_FIELDS}
        report.guards.append(EntryChange("removed", quote(replace(entry, **guards)), None))

    kept = Dismissals(store)
    for kind, one, other in _overlaps(corpus, found, current):
        if not kept.keep_both(one.id, other.id):
            report.found.append(_pair(kind, quote(one), quote(other)))
    report.found += _new_secrets(old, own, after.allowed)
    changed = {path for path in new if new[path] is not old.get(path)}
    damage = _merge_damage(store, new, after, changed)
    standing = {each.id for each in _merge_damage(store, old, before, set(old))} if damage else ()
    report.found += (each for each in damage if each.id not in standing)
    for finding in _newly_detached(old, new, secrets):
        if not kept.cover(finding):
            report.found.append(finding.within(place) if place else finding)
    report.found += changes.comebacks(store, ref, before, after, new)
    verified = verify(corpus, base=report.base)
    for finding in verified.outdated:
        if finding.entry.path in own and finding.entry.log_path not in private:
            entry = quote(finding.entry)
            message = f'{entry.id} ("{entry.text}") may be outdated: {summary_of(finding.evidence)}'
            report.found.append(
                replace(finding, path=entry.path, message=message, entries=(entry,))
            )

    report.allowed += map(secrets.hide, sorted(after.allowed - before.allowed))
    unreadable = (why for path, why in after.unreadable.items() if path not in before.unreadable)
    report.unchecked += [*map(secrets.hide, unreadable), *verified.unchecked]
    return allowed


def _is_of_memory(change: EntryChange) -> bool:
    """Return whether a changed entry should be listed in the report.

    An edit to a rule file such as AGENTS.md is already visible in the pull request's diff. So a
    rule from such a file is listed only if its `when` field changed, because budmem stores that
    field outside the rule file. `when` lists the tasks that the rule applies to, such as "adding a
    migration".
    """
    is_annotated = any(each and each.log_path for each in (change.old, change.new))
    return not change.entry.is_rule or ("when" in change.fields and is_annotated)


def _newly_detached(old: Files, new: Files, secrets: SecretFilter) -> Iterator[Finding]:
    before = {tie.annotation.id for tie in changes.ties(old.values()) if tie.fate != "followed"}
    for annotation, fate, rule in changes.ties(new.values()):
        if fate != "followed" and annotation.id not in before:
            yield drifted_copies.detached(
                Tie(secrets.hide_in(annotation), fate, rule and secrets.hide_in(rule))
            )


def _merge_damage(store: Store, files: Files, texts: Snapshot, changed: set[str]) -> list[Finding]:
    found = damage_in(store, [files[path] for path in texts.memory], texts.forgotten, changed)
    return [finding for finding in found if finding.kind in MERGE_DAMAGE]


def _without_private_files(store: Store, files: Snapshot, place: str) -> tuple[Snapshot, set[str]]:
    """Return the files that git does not ignore, and the paths of the ignored files.

    The report is posted to a pull request, so it must not quote ignored files, which are private.
    """
    parts = (files.memory, files.rules, files.lists, files.unreadable)
    private = private_paths(store, (path for part in parts for path, text in part.items() if text))
    tell_left_out(normpath(join(place, path)) for path in private)
    memory, rules, lists, unreadable = (
        {path: part[path] for path in part if path not in private} for part in parts
    )
    return Snapshot(memory, rules, lists, unreadable, files.scopes), private


def _scan(files: Snapshot, secrets: SecretFilter, place: str, known: Files) -> Files:
    """Return a `Scanned` for each memory file and rule file, by path.

    If `known` has an identical file, its object is reused so that the file is parsed only once.
    """
    scanned = {}
    for path, text in {**files.memory, **files.rules}.items():
        file = Scanned(
            path, text, secrets, None if path in files.memory else files.scopes[path], place
        )
        scanned[path] = known[path] if known.get(path) == file else file
    return scanned


def _quote(entry: Entry, file: Scanned) -> Entry:
    """Return a copy of an entry that is safe to show in the report.

    It has only the id, location, guards and shortened text, with secrets redacted.
    """
    hide = file.filter.hide
    guards: dict[str, Any] = {
        name: tuple(sorted(map(hide, getattr(entry, name)))) for name in GUARD_FIELDS
    }
    text = shorten(file.wording(entry), _WIDTH)
    return Entry(
        id=hide(entry.id), title="", text=text, path=file.shown_path, line=entry.line, **guards
    )


def keeping_both(entry: Entry, other: Entry) -> str:
    return f"budmem review --dismiss {entry.id}+{other.id}"


def _pair(kind: str, entry: Entry, other: Entry) -> Finding:
    """Make a finding of kind "conflict" or "related" about two entries.

    A "related" finding gets an empty message, since only a conflict's message is ever shown.
    """
    message = (
        f'{entry.id} ("{entry.text}") contradicts {other.id} at {other.path}:{other.line}'
        f' ("{other.text}"). To keep both, run `{keeping_both(entry, other)}`,'
        f" and commit {DISMISSED}."
    )
    return Finding.on(kind, [entry, other], message if kind == "conflict" else "")


def _overridden_guards(
    corpus: Corpus, found: Sequence[EntryChange]
) -> Iterator[tuple[Entry, Entry]]:
    """Yield (overriding entry, overridden entry) for each guard that this branch overrides.

    `corpus` is a nested store, such as one in `packages/api`. An entry there can supersede an entry
    of a parent folder's store. The superseded entry's guard then no longer applies in
    `packages/api`. A pair that existed before the branch is left out.
    """
    above = [each for each in corpus.others if corpus.store.lies_within(each.store)]
    for guarded in (entry for each in above for entry in queries.guarded(each.index)):
        for change in found:
            did_before = change.old and guarded.id in change.old.supersedes
            if change.new and guarded.id in change.new.supersedes and not did_before:
                yield change.new, guarded


def _new_secrets(old: Files, new: Files, allowed: set[str]) -> Iterator[Finding]:
    """Yield a finding for each secret that is in the `new` files and was not in the `old` files.

    A secret that only moves between files, as when a log is archived, is not reported.
    """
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
    corpus: Corpus, found: Sequence[EntryChange], current: Sequence[Entry]
) -> Iterator[tuple[str, Entry, Entry]]:
    """Yield `(kind, changed entry, other entry)` for each conflict or similarity that is new.

    `kind` is "conflict" or "related". A pair that had the same relation before the change is
    skipped.
    """
    standing = {(entry.path, entry.line): entry for entry in current if not entry.superseded}
    # Map each added, reworded or restored entry to its previous version, or to None if it was
    # added.
    earlier = {
        change.new: change.old
        for change in found
        if change.new
        and not change.new.superseded
        and (not change.old or {"text", "superseded"} & set(change.fields))
    }
    # Also compare with the other stores that are read along with this one, such as a parent
    # folder's store, if they are in the same repository.
    above = [
        each
        for each in corpus.others
        if each.store.place and each.store.root.is_relative_to(each.store.base)
    ]
    if not earlier or (not above and all(entry.is_rule for entry in current)):
        # There is nothing to compare, so return before the slow loading of the embedding model.
        # Either no entry changed, or all entries are rules from files such as AGENTS.md. Such rules
        # are never compared with one another.
        return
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
        similar = 0
        for other, kind in _near(entry, corpus, standing, private).items():
            are_rules = _is_rule(entry, rules) and _is_rule(other, rules)
            if are_rules or other == entry or (other, entry) in judged:
                continue
            judged.add((entry, other))
            # `kind` was judged from the text alone. Check a conflict again with the whole entries,
            # since entries for different services or files do not conflict.
            if kind != "conflict" or relation(corpus, entry, other) != "conflict":
                kind = "related"
            if _relation(corpus, before, earlier.get(other, other)) in (kind, "conflict"):
                continue
            if kind == "related":
                similar += 1
            if kind == "conflict" or similar <= NEAREST_SHOWN:
                yield kind, entry, other


def _near(
    entry: Entry,
    corpus: Corpus,
    standing: Mapping[tuple[str, int], Entry],
    private: Mapping[Corpus, set[str]],
) -> dict[Entry, str]:
    """Return {other entry: relation, such as "conflict"} for the entries that resemble `entry`.

    From `corpus`, only the entries in `standing` are returned. `standing` maps (path, line) to each
    entry that is not superseded.

    `private` maps each other store to search to its git-ignored files. Text from those files is
    left out. If `entry` is a rule from a file such as AGENTS.md, the other stores are not searched.
    """
    near: dict[Entry, str] = {}
    for each in (corpus,) if entry.is_rule else (corpus, *private):
        for match in close(nearest(each, entry.text, _CANDIDATES, stop_at_copy=False)):
            place = match.entry.path, match.entry.line
            if each is not corpus:
                shown = without_private(each, each.own([match.entry]), private[each])
                near |= dict.fromkeys(shown, match.relation)
            elif place in standing:
                near[standing[place]] = match.relation
    return near


def _relation(corpus: Corpus, first: Entry | None, second: Entry | None) -> str | None:
    if not (first and second) or first.superseded or second.superseded:
        return None
    return {"near": None, "conflict": "conflict"}.get(relation(corpus, first, second), "related")


def _is_rule(entry: Entry, rules: Collection[str]) -> bool:
    """Return whether an entry is a rule in a rule file, or an imported copy of such a rule.

    `rules` has the fingerprints of those rules' texts.
    """
    return entry.is_rule or (is_imported(entry) and fingerprint(entry.text) in rules)
