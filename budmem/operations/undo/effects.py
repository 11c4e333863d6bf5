"""What a change of some files does to the entries in them, and the words for that."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from budmem.entry import LONG_LISTS, Entry, shorten
from budmem.filenames import is_curated
from budmem.markdown.parse import parse
from budmem.recall.index.reconcile import memories_of
from budmem.recall.index.suspects import screen_for
from budmem.store import Store, hashlist
from budmem.store.local.undo_log import Change
from budmem.writing.lookup import name_of

_CANDIDATE_WIDTH = 80
_LISTS = {
    hashlist.DISMISSED: "dismissed a finding",
    hashlist.ALLOWLIST: f"changed {hashlist.ALLOWLIST}",
    hashlist.SHARED_RULES: "changed which rule files are shared",
}
_STATES = {"current": "restored", "retired": "retired", "superseded": "superseded"}


class Effect(NamedTuple):
    """An entry before and after a change. None means that the entry does not exist."""

    old: Entry | None
    new: Entry | None


def places_by_id(texts: Mapping[str, str]) -> dict[str, list[Entry]]:
    """The entries in some files, which are given as their texts by their paths."""
    places = defaultdict(list)
    for path in sorted(texts.keys() - set(hashlist.ALL)):
        for entry in parse(texts[path], path).entries:
            places[entry.id].append(entry)
    return places


def changed_ids(old: Mapping[str, list[Entry]], new: Mapping[str, list[Entry]]) -> list[str]:
    """The ids whose entries differ by more than the line that they are on."""

    def content(places: Iterable[Entry]) -> list[dict[str, object]]:
        return [vars(place) | {"line": 0, "end_line": 0} for place in places]

    return [key for key in {**old, **new} if content(old.get(key, ())) != content(new.get(key, ()))]


def joined(places: Iterable[Entry]) -> Entry | None:
    """The entry that the places of one id stand for."""
    return next(iter(memories_of(sorted(places, key=lambda place: (place.path, place.line)))), None)


def of_write(changes: Sequence[Change]) -> list[Effect]:
    """What some recorded changes of one store did, as far as the recorded files show it."""
    files = [change for change in changes if change.kind == "file"]
    old = places_by_id({change.path: change.before or "" for change in reversed(files)})
    new = places_by_id({change.path: change.after for change in files})
    return [
        Effect(joined(old.get(key, ())), joined(new.get(key, ()))) for key in changed_ids(old, new)
    ]


def phrases(store: Store, changes: Sequence[Change], effects: Sequence[Effect]) -> Iterator[str]:
    """Say what the changes of one store did, each as in "added k3f6a2xq (Use structlog)"."""
    screen = screen_for(store)
    whose = "your personal " if store.personal else ""
    for old, new in effects:
        entry = new or old
        assert entry
        yield f"{_verb(old, new)} {whose}{name_of(screen(entry))}"
    for change in changes:
        if change.kind == "move":
            yield f"moved {change.before} to {change.after}"
        elif change.kind == "answer":
            yield _answer(change)
        elif change.path in _LISTS:
            yield _LISTS[change.path]


def _verb(old: Entry | None, new: Entry | None) -> str:
    if (
        new
        and set(new.repeats) - set(old.repeats if old else ())
        and _same_but_for_repeats(old, new)
    ):
        return "recorded a repeat of"
    if not old or not new:
        return "added" if new else "removed"
    if old.state != new.state:
        return _STATES[new.state]
    return "promoted" if is_curated(new.path) and not is_curated(old.path) else "changed"


def _same_but_for_repeats(old: Entry | None, new: Entry) -> bool:
    """Whether only the repeats differ. A rule's first repeat creates its annotation."""
    if old is None:
        return new.is_annotation and not any(getattr(new, name) for name in LONG_LISTS)
    return all(getattr(old, name) == getattr(new, name) for name in ("text", *LONG_LISTS))


def _answer(change: Change) -> str:
    verb = "declined" if change.after == "declined" else "accepted"
    phrase = f"{verb} the candidate {change.path}"
    rows = json.loads(change.before or "")["candidates"]
    if not rows:
        return phrase
    _, data = rows[0]
    return f"{phrase} ({shorten(json.loads(data)['text'], _CANDIDATE_WIDTH)})"
