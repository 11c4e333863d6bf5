"""Find the damage that hand edits bring into a store, using neither the index nor the model."""

import posixpath
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from budmem.config import is_curated
from budmem.entry import GUARD_FIELDS, Entry, derived_id, fingerprint, shorten
from budmem.findings import Finding
from budmem.guards import explanations, never_fires, pattern_limits
from budmem.markdown.blocks import split_blocks
from budmem.markdown.document import Document, Problem
from budmem.markdown.parse import ARCHIVE_SUFFIX, parse
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.secrets.filter import SecretFilter, leak_hash
from budmem.secrets.key_shapes import Leak, redaction
from budmem.store import hashlist, other_stores
from budmem.store.git import entry_history
from budmem.store.snapshot import Snapshot, on_disk
from budmem.store.store import Store
from budmem.text.lines import split_lines, tidy

_ADVICE = (
    "Take it out, and revoke it if it was shared. If it is no secret,"
    " allow it with `budmem check --allow -`."
)
_WITHHELD = "(not shown, since it holds a secret)"
# The report of a secret has an id, which is a hash. The hash includes up to this many characters of
# the text before the secret, so that secrets in the same file get different ids.
_LEAD_IN = 40


@dataclass(frozen=True)
class Scanned:
    path: str
    text: str
    filter: SecretFilter
    scope: Scope | None = None  # set only if this is a rule file
    # In a monorepo, a check also covers the stores in subfolders. For a file of such a store, this
    # is the path to that store, such as "packages/api". Otherwise it is empty.
    place: str = ""

    @cached_property
    def document(self) -> Document:
        return (
            parse_rules(self.text, self.path, self.scope)
            if self.scope
            else parse(self.text, self.path)
        )

    @cached_property
    def leaks(self) -> list[Leak]:
        """The secrets in the raw text, including comments, front matter and unknown fields."""
        return self.filter.find(self.text)

    @cached_property
    def shown_path(self) -> str:
        return self.filter.hide(self._full_path)

    @property
    def _full_path(self) -> str:
        return posixpath.normpath(posixpath.join(self.place, self.path))

    def hash_of(self, leak: Leak) -> str:
        return leak_hash(self.text[leak.start : leak.end])

    def finding(
        self, kind: str, line: int, message: str, ids: tuple[str, ...], *about: str
    ) -> Finding:
        """Build a finding in this file, with an id that stays the same when the file is archived.

        The id is derived from `kind`, the file's name and `about`. The entry `ids` are left out of
        it, because an entry's id may be a hash of a text that contains a secret.
        """
        name = ARCHIVE_SUFFIX.sub("", self.shown_path.rpartition("/")[2])
        return Finding(
            derived_id(kind, name, *about),
            kind,
            self.shown_path,
            line,
            message,
            tuple(map(self.filter.hide, ids)),
        )

    def about(self, kind: str, entry: Entry, message: str) -> Finding:
        """Build a finding on one entry. `{0}` in the message is replaced by the entry's id."""
        name = self.filter.hide(entry.id)
        return self.finding(kind, entry.line, message.format(name), (entry.id,), name)

    def secrets(self) -> Iterator[tuple[Leak, Finding]]:
        seen: Counter[tuple[str, str]] = Counter()
        end = 0
        for leak in self.leaks:
            line = self.line_at(leak.start)
            key = (
                leak.type,
                self.text[max(end, self._starts[line - 1], leak.start - _LEAD_IN) : leak.start],
            )
            seen[key] += 1
            message = f"Possible secret ({leak.type}). {_ADVICE}"
            yield (
                leak,
                self.finding("secret", line, message, self.ids_at(line), *key, str(seen[key])),
            )
            end = leak.end

    def secret_in_name(self) -> Iterator[Finding]:
        if self.shown_path != self._full_path:
            yield self.finding("secret", 1, "The file's name may hold a secret. Rename it.", ())

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def ids_at(self, line: int) -> tuple[str, ...]:
        spans = self.document.spans
        position = bisect_right(spans, line, key=lambda span: span.entry.line)
        return (
            (spans[position - 1].entry.id,) if position and line <= spans[position - 1].end else ()
        )

    def values_on(self, first: int, last: int) -> dict[str, str]:
        """Map each secret that overlaps the lines `first` to `last` to its type."""
        if not self.leaks:
            return {}
        start, end = self._starts[first - 1], self._starts[min(last, len(self._starts) - 1)]
        low = bisect_right(self.leaks, start, key=lambda leak: leak.end)
        high = bisect_right(self.leaks, end - 1, key=lambda leak: leak.start)
        return {self.text[leak.start : leak.end]: leak.type for leak in self.leaks[low:high]}

    def wording(self, entry: Entry) -> str:
        """Return an entry's title and text with its secrets redacted.

        Some secrets are recognisable only in the raw markdown, so the secrets found there are
        redacted too. Parsing may have altered such a secret, so that it cannot be found and
        redacted in the parsed text. In that case, return a placeholder instead of the whole text.
        """
        text = entry.wording
        for value, type_ in self.values_on(entry.line, entry.end_line).items():
            if value not in text:
                return _WITHHELD
            text = text.replace(value, redaction(type_))
        return self.filter.hide(text)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, split_lines(self.text)))]


_STRAY_MARKER = re.compile(r"(?:>{7}|\|{7}) [^\s>|]")
_FIX = "`budmem check --fix`"


class Checker:
    """Checks successive snapshots of a store's files, rescanning only the files that changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._allowed: set[str] = set()
        self._files: dict[str, Scanned] = {}

    def scan(self, files: Snapshot) -> list[Scanned]:
        allowed = files.allowed | _allowed_above(self._store)
        known = self._files if allowed == self._allowed else {}
        self._allowed = allowed
        secrets = SecretFilter(self._store, allowed=self._allowed)
        self._files = {
            path: known[path]
            if path in known and known[path].text == text
            else Scanned(path, text, secrets)
            for path, text in files.memory.items()
        }
        return list(self._files.values())

    def check(self, files: Snapshot, only: Collection[str] | None = None) -> list[Finding]:
        """Return the findings for a snapshot of the store, sorted by path and line.

        `only` limits the per-file checks to those paths. Cross-file checks cover all files.
        """
        findings = damage_in(self._store, self.scan(files), files.forgotten, only)
        secrets = SecretFilter(self._store, allowed=self._allowed)
        for path, reason in files.unreadable.items():
            findings.append(
                Scanned(path, "", secrets).finding("unreadable", 1, secrets.hide(reason), ())
            )
        return sorted(findings, key=lambda finding: (finding.path, finding.line))


def damage_in(
    store: Store, files: Sequence[Scanned], forgotten: set[str], only: Collection[str] | None = None
) -> list[Finding]:
    """Return the findings for a store's memory files.

    `only` limits the per-file checks to those paths. Cross-file checks cover all files.
    """
    own = (each for file in files if only is None or file.path in only for each in _in_file(file))
    findings = [*own, *_repeated_ids(files)]
    # A `Supersedes` field may name an entry of a parent store, such as the store at the root of a
    # monorepo. Read the parent stores only if such a field names an id that this store lacks.
    if any(_dangling(files, forgotten)):
        findings += _dangling(files, forgotten | _ids_above(store))
    findings += _left_behind(files)
    for file, bullet, _ in mixed_bullets(files):
        message = "A merge has mixed the lines of {0} with another bullet's."
        message += f" {_FIX} takes them from its log."
        findings.append(file.about("mixed", bullet, message))
    return findings + list(_forgotten(store, files, forgotten))


def _allowed_above(store: Store) -> set[str]:
    """Return the allowlist of the store in which the check was started, if that is not `store`.

    An allowlist has the hashes of strings that look like secrets but that the user has allowed.
    When a monorepo is checked from its root, the root's allowlist also applies to the stores in
    subfolders. The set is empty if the check was started in `store` itself.
    """
    return hashlist.read(store.seen_from, hashlist.ALLOWLIST) if store.seen_from else set()


def _ids_above(store: Store) -> set[str]:
    """Return the ids of all entries, present or forgotten, in the parent stores of `store`."""
    found: set[str] = set()
    for files in map(on_disk, other_stores.above(store)):
        found |= files.forgotten | {
            entry.id for path, text in files.memory.items() for entry in parse(text, path).entries
        }
    return found


def _in_file(file: Scanned) -> Iterator[Finding]:
    yield from file.secret_in_name()
    yield from (finding for _, finding in file.secrets())
    seen: Counter[str] = Counter()
    for kind, line, message in (*file.document.problems, *_stray_markers(file)):
        seen[message] += 1
        advice = (
            f" {_FIX} closes it." if kind == "unclosed" and not file.document.conflicted else ""
        )
        yield file.finding(
            kind, line, message + advice, file.ids_at(line), message, str(seen[message])
        )
    yield from _bad_guards(file)


def _bad_guards(file: Scanned) -> Iterator[Finding]:
    """Report the guards that have no effect, such as those with an invalid pattern.

    The guards for a rule in a file such as AGENTS.md are stored in a separate entry. That entry is
    "detached" until it is matched to its rule. No matching is done here, because each file is
    parsed on its own. So detached entries are checked as well as current ones.
    """
    for span in file.document.spans:
        entry = span.entry
        if entry.state not in ("current", "detached"):
            continue
        found = [
            (
                field,
                f"{explanations.unfit(field, file.filter.hide(pattern), why)} It guards nothing.",
            )
            for field, pattern, why in pattern_limits.faults(vars(entry))
        ]
        found += [("", file.filter.hide(lack)) for _, lack in never_fires.reasons(vars(entry))]
        for field, message in found:
            line = span.fields.get(field, [span.start])[0] + 1
            yield file.finding(
                "bad-guard", line, message, (entry.id,), file.filter.hide(entry.id), message
            )


def _stray_markers(file: Scanned) -> Iterator[Problem]:
    """Report the git conflict markers that remain after the opening `<<<<<<<` was deleted."""
    lines = file.document.lines
    if file.document.conflicted or not any(map(_STRAY_MARKER.match, lines)):
        return
    message = "This marker is left from a git conflict. Delete it."
    for block in split_blocks([tidy(line) for line in lines]):
        if block.kind in ("paragraph", "item"):
            for number in range(block.start, block.end):
                if _STRAY_MARKER.match(lines[number]):
                    yield Problem("conflict-markers", number + 1, message)


def repeats(files: Iterable[Scanned]) -> Iterator[tuple[Entry, Entry]]:
    """Yield (entry with a duplicate id, entry that keeps that id) for each duplicate.

    An entry that was copied from its daily log to MEMORY.md has the same id in both files. That
    does not count as a duplicate.
    """
    places: dict[str, list[Entry]] = defaultdict(list)
    for file in files:
        if file.document.conflicted:
            continue
        for span in file.document.spans:
            if span.has_id:
                places[span.entry.id].append(span.entry)
    for same in places.values():
        bullets = [entry for entry in same if is_curated(entry.path)]
        logs = [entry for entry in same if not is_curated(entry.path)]
        if len(bullets) > 1 or len(logs) > 1:
            logs = _by_claim(logs, bullets)
            for claims in (logs, _by_claim(bullets, logs[:1])):
                yield from ((entry, claims[0]) for entry in claims[1:])


def are_rival_versions(one: Entry, other: Entry) -> bool:
    """Return whether two entries with the same id are an old and a new version of one entry.

    They must have the same timestamp or the same text. They must also differ: either in their
    guards, or because only one is current.

    The caller must not fix such a duplicate id by giving one version a new id. Both versions would
    then stay, which would bring back an entry or a guard that somebody has retired or removed.
    """
    same_moment = bool(one.time) and (one.date, one.time) == (other.date, other.time)
    if not same_moment and fingerprint(one.text) != fingerprint(other.text):
        return False
    same_guards = all(getattr(one, name) == getattr(other, name) for name in GUARD_FIELDS)
    return not same_guards or (one.state == "current") != (other.state == "current")


def _by_claim(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
    """Sort entries that share an id, so that the entry that should keep the id comes first.

    If `entries` are from the logs, `others` are the entries with that id in MEMORY.md, and vice
    versa. Prefer an entry whose text is also in `others`. Next prefer a superseded entry, since
    another entry's `Supersedes` field names its id. Then prefer one that is marked as promoted to
    MEMORY.md, and then the oldest.
    """
    paired = {fingerprint(other.text) for other in others}

    def rank(entry: Entry) -> tuple[bool, bool, bool, str]:
        return (
            fingerprint(entry.text) not in paired,
            not entry.superseded,
            not entry.promoted,
            entry.date or "",
        )

    return sorted(entries, key=rank)


def _repeated_ids(files: Sequence[Scanned]) -> Iterator[Finding]:
    by_path: Mapping[str, Scanned] = {file.path: file for file in files}
    seen: Counter[str] = Counter()
    for entry, keeper in repeats(files):
        file, place = by_path[entry.path], f"{by_path[keeper.path].shown_path}:{keeper.line}"
        entry_id = file.filter.hide(entry.id)
        seen[entry_id] += 1
        message = f"The id {entry_id} is repeated from {place}. {_FIX} gives this entry its own."
        if are_rival_versions(entry, keeper):
            message = (
                f"{entry_id} is also at {place}, as a merge can leave it, and the two differ in "
                "their guards or in being current. Delete the one that is out of date."
            )
        yield file.finding(
            "repeated-id", entry.line, message, (entry.id,), entry_id, str(seen[entry_id])
        )


def _dangling(files: Sequence[Scanned], forgotten: set[str]) -> Iterator[Finding]:
    known = forgotten | {span.entry.id for file in files for span in file.document.spans}
    for file in files:
        seen: Counter[str] = Counter()
        for span in file.document.spans:
            line = span.fields.get("supersedes", [span.start])[0] + 1
            for missing in (old for old in span.entry.supersedes if old not in known):
                name = (
                    "an id"
                    if file.values_on(line, line)
                    else shorten(file.filter.hide(missing), 70)
                )
                seen[name] += 1
                message = (
                    f"Supersedes names {name}, which no entry has. Correct the id, or take it out."
                )
                yield file.finding(
                    "dangling-supersedes", line, message, (span.entry.id,), name, str(seen[name])
                )


def _logged_by_id(files: Sequence[Scanned]) -> dict[str, Entry]:
    logs = (file for file in files if not is_curated(file.path))
    return {entry.id: entry for file in logs for entry in file.document.entries}


def _left_behind(files: Sequence[Scanned]) -> Iterator[Finding]:
    """Report the entries that are marked as superseded in their log but not in MEMORY.md.

    This happens when one branch marks an entry as superseded in its daily log, while another branch
    copies the entry to MEMORY.md. Git merges each file separately, so the copy stays unmarked.
    """
    logged = _logged_by_id(files)
    for file in (file for file in files if is_curated(file.path)):
        for span in file.document.spans:
            bullet, log = span.entry, logged.get(span.entry.id)
            if span.has_id and not bullet.superseded and log and log.superseded:
                message = "{0} is superseded in its log, and not here. Strike it through with ~~."
                yield file.about("left-behind", bullet, message)


def mixed_bullets(files: Sequence[Scanned]) -> Iterator[tuple[Scanned, Entry, Entry]]:
    """Yield (file, bullet, its log entry) for each bullet of MEMORY.md that a merge has garbled.

    When two branches add bullets that have lines in common, git keeps those lines only once. One
    bullet then loses lines, and a later bullet may gain them.
    """
    logged = _logged_by_id(files)
    for file in (file for file in files if is_curated(file.path) and not file.document.conflicted):
        pairs = [
            (bullet, logged[bullet.id]) for bullet in file.document.entries if bullet.id in logged
        ]
        for position, (bullet, log) in enumerate(pairs):
            if not log.text.startswith(f"{bullet.text}\n"):
                continue
            lost = _lines(log) - _lines(bullet)
            for later, later_log in pairs[position + 1 :]:
                if lost <= _lines(later) <= lost | _lines(later_log):
                    yield file, bullet, log
                    if _lines(later) != _lines(later_log):
                        yield file, later, later_log
                    break


def _lines(entry: Entry) -> set[str]:
    return set(entry.text.split("\n")) - {""}


def _forgotten(store: Store, files: Sequence[Scanned], forgotten: set[str]) -> Iterator[Finding]:
    """Report the entries that were deleted with `budmem forget` but are in the files again.

    After a squash merge or a cherry-pick, git treats the copy on another branch as new, so a later
    merge brings the entry back.
    """
    found = [
        (file, entry) for file in files for entry in file.document.entries if entry.id in forgotten
    ]
    wanted_back = entry_history.taken_back(store) if found else set()
    for file, entry in found:
        if entry.id not in wanted_back:
            message = (
                "{0} was forgotten, and is here all the same. Run `budmem forget {0}` again."
                f" To keep it, take its id out of {hashlist.FORGOTTEN}."
            )
            yield file.about("left-behind", entry, message)
