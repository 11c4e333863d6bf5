"""Check and write imported entries, which already have an id and a file path."""

import heapq
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from budmem.config import is_curated
from budmem.duplicate_check import NEAREST_SHOWN, close, nearest
from budmem.entry import (
    FIELDS,
    GATHERED_LISTS,
    MAX_CUE,
    MAX_CUES,
    MAX_LIST,
    MAX_TITLE,
    SECTION_SEPARATOR,
    AddResult,
    Entry,
    Match,
    derived_id,
    fingerprint,
    shorten,
)
from budmem.errors import InvalidInputError, StoreError
from budmem.guards.weakening import lost_patterns
from budmem.markdown import placement, sections
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, hashlist, listing, writer
from budmem.store.git import team_logs
from budmem.store.location import log_date
from budmem.writing import intake, succession
from budmem.writing.drafts import Draft, accepted
from budmem.writing.intake import held_back, merged

log = logging.getLogger(__name__)

# Matches an id that budmem generated, which can be assumed to be unique. An id that was typed by
# hand, such as `12`, may belong to several unrelated entries.
_UNIQUE_ID = re.compile(r"[a-z2-7]{8}")
_PORTABLE_PATH = re.compile(r"(?:[^\x00-\x1f\x7f/\\:*?\"<>|]{1,120}(?:/|$)){2,8}")
# Matches paths that git cannot check out on Windows: those with a device name such as `con`, with
# `git~1` (the short name of `.git`), or with a name that ends in a dot or a space.
_RESERVED = re.compile(
    r"(?i)/(?:con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]|conin\$|conout\$|git~1) *[./]|[. ]/"
)
_MAX_PATH = 180  # leaves room for a clone's own path within the 260 characters that Windows allows
# An import starts a further log file after this many entries. At about ten lines an entry, that
# keeps each log well below the size limit for a file.
_ENTRIES_PER_LOG = 10_000


@dataclass
class _Import(intake.Arrival):
    """An entry that is being imported, with the paths that it had in its original store."""

    path: str | None = None
    log_path: str | None = None
    # For an entry that is in both MEMORY.md and a daily log: the title and text of the log's copy,
    # if they differ from those in MEMORY.md.
    log_wording: Mapping[str, str] = field(default_factory=dict)
    table_head: str = ""  # the header of the markdown table, if the entry is a row of a table
    # For an entry that belongs in both MEMORY.md and a daily log: the log's copy, if that copy
    # needs to be written.
    logged: Entry | None = None


@reconciled
def admit(corpus: Corpus, drafts: Sequence[Draft], *, dry_run: bool = False) -> list[AddResult]:
    """Write imported drafts in one step, keeping their ids and paths. Return a result for each.

    The embedding model is not used, and the drafts are not compared with each other. Only the user
    can start an import, so every draft is marked `by_user`. That allows a draft to replace a stored
    entry even if this weakens the stored entry's guards.
    """
    secrets = SecretFilter(corpus.store)
    rows = [_Import(replace(draft, by_user=True)) for draft in drafts]
    for row in rows:
        with row.refusing():
            _accept(corpus.store, secrets, row)
            intake.read_decision(corpus, row)
    passed = [row for row in rows if not row.result.error]
    if passed and not dry_run:
        intake.create_store(corpus)
    suffix, before = team_logs.name_suffix(corpus.store), intake.generations(corpus)
    for row in passed:
        # If the imported entry replaces a stored entry, it inherits that entry's values for the
        # fields that the import leaves unset. But an export lists every field, even the unset ones.
        # So treat a field as unset if it has its default value.
        intake.make_entry(corpus, row, succession.set_fields(row.fields), suffix, by_meaning=False)
    _check(corpus, passed)
    writing = [] if dry_run else [row for row in passed if row.writes or row.logged]
    if writing:
        with intake.written(corpus, "import", writing):
            if intake.generations(corpus) != before:
                _check(corpus, writing)
            _write(corpus.store, writing)
            corpus.index.refresh()
    return [row.result for row in rows]


def _check(corpus: Corpus, rows: Sequence[_Import]) -> None:
    """Decide what happens to each imported row, and set its `result`. Nothing is written.

    Some entries belong in both MEMORY.md and a daily log. If the log's copy needs to be written,
    also set `row.logged` to that copy.
    """
    # Read the stored entries without redacting secrets, since an entry may be written back.
    register = _Register(corpus.unscreened)
    has_entries = queries.has_own(corpus.index)
    for row in rows:
        row.logged = None
        entry, known = register.identify(row.entry)
        if not known and register.is_forgotten(entry):
            row.result = AddResult("forgotten")
            continue
        with row.refusing():
            entry, logged = register.settle(entry, row)
            if known:
                row.result = _judge_known(corpus, row, entry, known)
            else:
                row.result = _judge(corpus, row, entry, has_entries=has_entries)
            intake.check_moves(corpus, row)
            if row.result.status == "added" or (known and _lacks_its_log(known, entry)):
                row.logged = logged


def _judge(corpus: Corpus, row: _Import, entry: Entry, *, has_entries: bool) -> AddResult:
    """Decide whether an imported entry that is new to the store is added, merged or held back.

    It is held back, and not written, if it duplicates, resembles or contradicts a stored entry.
    """
    if row.merge:
        return merged(corpus, row.merge, entry)
    above = [each for each in corpus.others if each.store.place]
    if row.is_decided or not (has_entries or above):
        return AddResult("added", entry)
    replaced = [old for old_id in entry.supersedes for old in queries.with_id(corpus.index, old_id)]
    matches = [
        Match(old, "conflict", 1.0) for old in replaced if not (old.superseded or old.is_rule)
    ]
    # Look for similar entries only if the imported entry is current. A retired or superseded entry
    # cannot conflict with anything, and must not be merged into a current entry.
    if not matches and entry.state == "current":
        matches = [*row.draft.matches] or _closest(corpus, entry)
        if not matches:
            matches = [
                match
                for each in above
                for match in _closest(each, entry)
                if match.relation == "conflict" and match.entry.id not in entry.supersedes
            ]
    return held_back(matches) if matches else AddResult("added", entry)


def _closest(corpus: Corpus, entry: Entry) -> list[Match]:
    """Return the stored entry most similar to `entry`, as a list of one, or [] if none is close.

    Only words are compared, because the embedding model is too slow for imports.
    """
    found = nearest(corpus, entry.text, NEAREST_SHOWN, by_meaning=False, instructions=False)
    return close(found)[:1]


def _judge_known(corpus: Corpus, row: _Import, entry: Entry, known: Entry) -> AddResult:
    """Decide what to do with an imported `entry` that is already stored as `known`.

    `entry` may have list items that `known` lacks: guards, cues (tasks that the entry applies to),
    or repeats (days on which an agent had to be told again). If so, the result is a merge of those
    items into `known`. Otherwise the result is "duplicate". In both cases, the result's `matches`
    holds the unchanged `known`.

    Nothing is merged if the two entries differ in text, or if either is retired or superseded,
    because the imported guards may then be unwanted.
    """
    unchanged = held_back([Match(known, "duplicate", 1.0)])
    if not any(getattr(entry, name) for name in GATHERED_LISTS):
        return unchanged
    # `entry` may come from an export, in which secrets are redacted. So also compare it with a
    # redacted version of `known`. Otherwise an item with a redacted secret would look new.
    shown = SecretFilter(corpus.store).hide_in(known)
    lacking = [
        name
        for name in GATHERED_LISTS
        if {*getattr(entry, name)} - {*getattr(known, name), *getattr(shown, name)}
    ]
    # `known` may be a MEMORY.md bullet whose copy in the daily log is missing. This import will
    # then write that copy, with the `lacking` fields in it, so no merge is needed.
    gets_its_log = entry.log_path and _lacks_its_log(known, entry)
    if not lacking or not known.line or gets_its_log:
        return unchanged
    is_same = fingerprint(shown.text) == fingerprint(entry.text)
    if is_same and known.state == entry.state == "current":
        addition = replace(known, **{name: getattr(entry, name) for name in GATHERED_LISTS})
        with suppress(InvalidInputError):  # the two sets of guards do not fit in one entry
            result = merged(corpus, known, addition)
            if result.entry and not lost_patterns(known, [result.entry]):
                row.entry = addition
                return replace(result, matches=unchanged.matches)
    labels = ", ".join(FIELDS[name].label for name in lacking)
    log.info(
        "%s differs here, so it was not given these fields of the import: %s.", known.id, labels
    )
    return unchanged


def _lacks_its_log(known: Entry, entry: Entry) -> bool:
    """Return whether `known` is `entry`, stored without its copy in the daily log.

    Some entries belong in both MEMORY.md and a daily log. An import writes MEMORY.md first, so an
    interrupted import can leave the log's copy missing.
    """
    same = (known.id, known.path, known.text) == (entry.id, entry.path, entry.text)
    return same and bool(known.line) and not known.log_path


def _write(store: Store, rows: Sequence[_Import]) -> None:
    """Write the rows' entries. If a file cannot be written, only its own rows are refused."""
    found = [(row, row.result.entry) for row in rows if row.result.entry]
    added = [entry for row, entry in found if row.result.status == "added"]
    heads = {entry.id: row.table_head for row, entry in found}
    # Write MEMORY.md first. A crash after that leaves bullets without their log entries, and the
    # next import adds the missing log entries.
    failed = _write_file(store, store.curated, [e for e in added if is_curated(e.path)], heads)
    plain = [entry for entry in added if not is_curated(entry.path)]
    promoted = [row.logged for row in rows if row.logged and row.logged.id not in failed]
    for path, entries in _by_log(plain, promoted).items():
        failed |= _write_file(store, path, entries, heads)
    for row, entry in found:
        if entry.id in failed:
            row.result = AddResult("refused", error=failed[entry.id])


def _by_log(plain: Sequence[Entry], promoted: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Group entries by the path of their log file.

    `promoted` are the log copies of entries that are also in MEMORY.md, and `plain` are the rest.
    Within a log, the `plain` entries keep their order. The `promoted` entries are inserted among
    them by time of day.
    """
    logs: defaultdict[str, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for entry in plain:
        logs[entry.path][0].append(entry)
    for entry in sorted(promoted, key=_time):
        logs[entry.path][1].append(entry)
    return {path: list(heapq.merge(*both, key=_time)) for path, both in logs.items()}


def _time(entry: Entry) -> str:
    return entry.time or ""


def _write_file(
    store: Store, path: str, entries: list[Entry], heads: Mapping[str, str]
) -> dict[str, StoreError]:
    """Add entries to a file. Return the error for each id that could not be written."""
    if not entries:
        return {}
    place = partial(placement.place, entries=entries, day=log_date(path), heads=heads)
    try:
        writer.extend(store, path, entries, place)
    except StoreError:
        try:
            # If the whole file is parsed as a single entry, a new bullet would become part of that
            # entry. So retry in the log format, which gives each entry a heading of its own.
            writer.extend(store, path, entries, partial(place, bullets=False))
        except StoreError as error:
            return dict.fromkeys((entry.id for entry in entries), error)
    return {}


def _accept(store: Store, secrets: SecretFilter, row: _Import) -> None:
    """Validate an imported row's fields, redact their secrets, and store them on `row`.

    This is more lenient than `add`, since the fields may have been typed into a file by hand. For
    example, a title or a cue that is too long is truncated and not refused.
    """
    rest: dict[str, Any] = {"text": row.draft.text or "", **row.draft.fields}
    row.path, row.log_path = (_path(secrets, rest.pop(name, None)) for name in ("path", "log_path"))
    logged = rest.pop("log", None) or {}
    if not isinstance(logged, dict) or not all(
        isinstance(logged.get(name, ""), str) for name in ("title", "text")
    ):
        raise InvalidInputError("`log` must hold a title and a text.")
    row.log_wording = accepted(
        store, secrets, {name: logged[name] for name in ("title", "text") if logged.get(name)}
    )
    head = rest.pop("table_head", None)
    if isinstance(head, str) and head.strip():
        row.table_head = accepted(store, secrets, {"text": head})["text"]
    titled_by_section = bool(rest.get("section")) and rest["section"] == rest.get("title")
    title = rest.pop("title", None)
    if isinstance(title, str) and len(title) > MAX_TITLE:
        title = shorten(secrets.clean(title, place="the title"), MAX_TITLE)
        log.warning(
            "The title %r is cut to the limit of %d characters.", shorten(title, 40), MAX_TITLE
        )
    cues = rest.get("when")
    if isinstance(cues, list | tuple) and all(isinstance(cue, str) for cue in cues):
        rest["when"] = _cues(secrets, cues)
    links = rest.pop("links") if isinstance(rest.get("links"), list | tuple) else ()
    values = accepted(
        store, secrets, rest | {"title": None if titled_by_section else title}, as_typed=True
    )
    if titled_by_section:
        values["title"] = values["section"]
    if links:
        values["links"] = _links(store, secrets, links)
    row.fields = values


def _path(secrets: SecretFilter, path: object) -> str | None:
    """Return `path` if it is a safe name for a store's file on every platform, or else None."""
    if not isinstance(path, str):
        return None
    is_safe = is_curated(path) or (
        _PORTABLE_PATH.fullmatch(path)
        and path.isprintable()
        and listing.is_memory_file(path)
        and len(path) <= _MAX_PATH
        and not _RESERVED.search(path)
        and path.rpartition("/")[2].lower() not in listing.RULE_FILES
        and not secrets.find(path)
    )
    return path if is_safe else None


def _cues(secrets: SecretFilter, cues: Sequence[str]) -> Sequence[str]:
    """Truncate cues to the limits on their number and length, with a warning.

    A cue is a phrase that says when an entry applies, such as "adding a migration". Search ignores
    whatever is beyond those limits anyway.
    """
    if len(cues) <= MAX_CUES and all(len(cue) <= MAX_CUE for cue in cues):
        return cues
    kept = [shorten(secrets.clean(cue, place="a cue"), MAX_CUE) for cue in cues[:MAX_CUES]]
    start = shorten(kept[0], 40)
    log.warning(
        "The cues that start with %r are cut to %d cues of %d characters.", start, MAX_CUES, MAX_CUE
    )
    return kept


def _links(store: Store, secrets: SecretFilter, links: Sequence[object]) -> tuple[str, ...]:
    """Check imported links. A URL is kept, and a path outside the repository is left out."""
    with suppress(InvalidInputError):
        return tuple(accepted(store, secrets, {"links": links})["links"])
    if len(links) > MAX_LIST:
        raise InvalidInputError(f"There are {len(links):,} links, and the limit is {MAX_LIST}.")
    kept: list[str] = []
    for link in links:
        if not isinstance(link, str):
            raise InvalidInputError("The links must be a list of texts.")
        if re.match(r"https?://", link):
            kept.append(accepted(store, secrets, {"source": link.replace("`", "")})["source"])
            continue
        try:
            kept += accepted(store, secrets, {"links": link})["links"]
        except InvalidInputError as error:
            log.warning("A link was left out. %s", error)
    return tuple(dict.fromkeys(kept))


def _most_current(entries: Sequence[Entry]) -> Entry | None:
    """Return a current entry if there is one, or else a retired one, or else a superseded one.

    Rules from rule files are ignored. Return None if nothing is left.
    """
    own = (entry for entry in entries if not entry.is_rule)
    return min(own, key=lambda entry: (entry.superseded, bool(entry.stale)), default=None)


class _Register:
    """Assigns ids and files to the entries of one import.

    It knows the ids and texts that the store holds, those that the user has deleted with `forget`,
    and the ids already assigned during this import.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._forgotten = hashlist.read(corpus.store, hashlist.FORGOTTEN)
        self._claimed: dict[str, Entry] = {}
        self._per_log: Counter[str] = Counter()
        self._spellings: dict[str, str] = {}
        self._paths = set(corpus.index.paths())
        for path in sorted(self._paths):
            self._spelled(path)

    def identify(self, entry: Entry) -> tuple[Entry, Entry | None]:
        """Return the imported entry, and the stored or already imported entry that it duplicates.

        The second item is None if there is no duplicate. If the entry's id belongs to an unrelated
        entry, the first item has a new id.
        """
        # An annotation is an entry that adds fields, such as guards, to a rule in a file like
        # CLAUDE.md. It has the same id and text as the rule, so the usual check would take it for a
        # duplicate of the rule. Look it up only by id, and only in the store's own files.
        if entry.is_annotation:
            return entry, next(iter(self._corpus.index.places(entry.id)), None)
        key = fingerprint(entry.text)
        while holder := self._claimed.get(entry.id) or self._stored_with_id(entry.id):
            if fingerprint(holder.text) == key or self._is_version_of(entry, holder):
                return entry, holder
            entry = replace(entry, id=derived_id(entry.id, key))
        if same := _most_current(queries.with_text(self._corpus.index, entry.text)):
            return entry, same
        if self.is_forgotten(entry):
            return entry, None
        # No stored entry has this id, but a rule in a file such as CLAUDE.md may have it. In that
        # case, derive another id and retry.
        if queries.with_id(self._corpus.index, entry.id):
            return self.identify(replace(entry, id=derived_id(entry.id, key)))
        self._claimed[entry.id] = entry
        return entry, None

    def is_forgotten(self, entry: Entry) -> bool:
        return not entry.is_annotation and bool(
            {entry.id, fingerprint(entry.text)} & self._forgotten
        )

    def _is_version_of(self, entry: Entry, holder: Entry) -> bool:
        """Return whether `entry` is a reworded version of `holder`, which has the same id."""
        if entry.id in self._claimed or not _UNIQUE_ID.fullmatch(entry.id):
            return False
        # The imported file may use one id for two different entries. An earlier import of that file
        # would have stored the second entry under a new id, derived from its id and text. If the
        # store has that derived id, `entry` is the second entry, and not a rewording of `holder`.
        return not self._stored_with_id(derived_id(entry.id, fingerprint(entry.text)))

    def _stored_with_id(self, entry_id: str) -> Entry | None:
        return _most_current(queries.with_id(self._corpus.index, entry_id))

    def settle(self, entry: Entry, place: _Import) -> tuple[Entry, Entry | None]:
        """Choose the file for an imported entry, and return (entry with its path set, log copy).

        Some entries are written to both MEMORY.md and a daily log. For those, the second item is
        the copy for the daily log. For all other entries it is None.
        """
        if not (is_curated(place.path) if place.path else entry.promoted):
            return replace(entry, path=self._log(entry, place.path)), None
        section = entry.section or (
            None if place.path else SECTION_SEPARATOR.join(sections.home_of(entry))
        )
        bullet = replace(entry, path=self._corpus.store.curated, section=section, promoted=True)
        if place.path and not (place.log_path or place.log_wording or entry.time):
            return bullet, None
        changes: dict[str, Any] = {
            "path": self._log(entry, place.log_path),
            "section": None,
            **place.log_wording,
        }
        logged = replace(bullet, **changes)
        return replace(bullet, log_path=logged.path), logged

    def _log(self, entry: Entry, given: str | None) -> str:
        """Return the log to write an entry to: `given` if it is usable, or else its day's log."""
        if given and not is_curated(given) and (entry.date or not log_date(given)):
            return given if given in self._paths else self._spelled(given)
        self._per_log[entry.path] += 1
        part = (self._per_log[entry.path] - 1) // _ENTRIES_PER_LOG
        return f"{entry.path[:-3]}~{part + 1}.md" if part else entry.path

    def _spelled(self, path: str) -> str:
        """Return a path with the capitalisation and Unicode form in which it was first seen.

        macOS and Windows ignore case, so two paths that differ only in case would collide there.
        """
        folder, _, name = path.rpartition("/")
        key = unicodedata.normalize("NFC", path).casefold()
        if key not in self._spellings:
            self._spellings[key] = f"{self._spelled(folder)}/{name}" if folder else name
        return self._spellings[key]
