"""Find promoted entries whose bullet and log entry disagree, as after a hand edit to one of them.

Agents get the bullet's words and the log's fields. Nothing in the files says which copy was edited,
so a difference is put to the user.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from budmem.curate import editing, promoting
from budmem.curate.findings import Finding
from budmem.curate.lookup import name_of
from budmem.curate.review.dismissals import Dismissals
from budmem.entry import FIELDS, LISTS, LONG_LISTS, Entry, fingerprint, has_own_title, heading_of, shorten
from budmem.errors import InvalidInputError
from budmem.filenames import is_curated
from budmem.markdown.bullets import noted_fields
from budmem.markdown.parse import parse
from budmem.recall.corpus import Corpus
from budmem.store import writer

_QUOTED_WIDTH = 120


def find(corpus: Corpus) -> list[tuple[Finding, Entry]]:
    """The findings that nobody has dismissed, on retired and superseded entries too."""
    promoted = corpus.index.select("promoted AND origin != 'instructions' ORDER BY path, line")
    noted = _noted_fields(corpus) if any(entry.log_path for entry in promoted) else {}
    bullets = {fingerprint(entry.text) for entry in promoted if is_curated(entry.path)}
    found = []
    for entry in promoted:
        if copies := _copies(corpus, entry):
            bullet, logged = copies
            if phrases := list(_differences(entry, bullet, logged, noted.get(entry.id, []))):
                found.append((_finding(entry, phrases, logged, bullet.state), entry))
        elif not is_curated(entry.path) and entry.state == "current" and fingerprint(entry.text) not in bullets:
            phrase = "is marked [PROMOTED], but no bullet of MEMORY.md has its id or its words"
            found.append((_finding(entry, [phrase], entry, "missing"), entry))
    dismissed = Dismissals(corpus.store)
    return [(finding, entry) for finding, entry in found if not dismissed.cover(finding)]


def _finding(entry: Entry, phrases: list[str], logged: Entry, bullet_state: str) -> Finding:
    """Its id changes with the log's words, so that a dismissal does not cover the next edit there."""
    message = f"{name_of(entry)} {'; and it '.join(phrases)}"
    about = [fingerprint(logged.wording), logged.state, bullet_state]
    return Finding.of("copies", entry.path, entry.line, message, [entry.id], about=about)


def _copies(corpus: Corpus, entry: Entry) -> tuple[Entry, Entry] | None:
    """The bullet and the log entry, if it has both."""
    places = {place.path: place for place in reversed(corpus.index.places(entry.id))} if entry.log_path else {}
    return (places[entry.path], places[entry.log_path]) if entry.log_path in places else None


def _noted_fields(corpus: Corpus) -> dict[str, list[str]]:
    """By id, the fields in a bullet's comment that only count in a log entry."""
    document = parse(corpus.store.read(corpus.store.curated), corpus.store.curated)
    ignored = FIELDS.keys() - {"id", "date", *LONG_LISTS}
    return {
        span.entry.id: [name for name in noted_fields(document, span) if name in ignored] for span in document.spans
    }


def _differences(entry: Entry, bullet: Entry, logged: Entry, noted: list[str]) -> Iterator[str]:
    log = f"{logged.path}:{logged.line}"
    if _is_reworded(entry, bullet, logged):
        yield f"reads otherwise in {log}, and agents do not get that: {shorten(logged.wording, _QUOTED_WIDTH)}"
    if bullet.state != logged.state:
        yield f"is {bullet.state} in MEMORY.md and {logged.state} in {log}, so it counts as {entry.state}"
    if labels := [FIELDS[name].label for name in _only_in_bullet(bullet, logged, noted)]:
        yield f"has {', '.join(labels)} in its bullet's comment, which only counts in {log}"


def _is_reworded(entry: Entry, bullet: Entry, logged: Entry) -> bool:
    """The words of an entry that agents do not get are of no concern."""
    is_retitled = has_own_title(bullet) and heading_of(logged) not in ("", entry.title)
    return entry.state == "current" and (entry.text != logged.text or is_retitled)


def _only_in_bullet(bullet: Entry, logged: Entry, noted: list[str]) -> dict[str, Any]:
    """The changes that give the log entry what was typed into the bullet's comment."""
    changes = {}
    for name in noted:
        own, typed = getattr(logged, name), getattr(bullet, name)
        value = tuple(dict.fromkeys(own + typed)) if FIELDS[name].shape in LISTS else typed
        if value != own:
            changes[name] = value
    return changes


def reconcile(corpus: Corpus, entry: Entry) -> None:
    """Make the copies agree, with the log's words. The caller holds the lock, and acts for the user."""
    with corpus.screening(False):
        entry = editing.current(corpus, entry)
        copies = _copies(corpus, entry)
    if not copies:
        writer.revise(corpus.store, entry.path, {entry.id: lambda logged: replace(logged, promoted=False)})
        return
    bullet, logged = copies
    changes: dict[str, Any] = {"stale": entry.stale, "superseded": entry.superseded}
    changes |= _only_in_bullet(bullet, logged, _noted_fields(corpus).get(entry.id, []))
    if _is_reworded(entry, bullet, logged):
        if promoting.would_leak(corpus, logged):
            raise InvalidInputError(f"Git ignores {logged.path}, so its words are not copied to MEMORY.md.")
        changes |= {"text": logged.text, "title": logged.title}
    editing.change(corpus, entry, changes, by_user=True)
