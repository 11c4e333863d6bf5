"""What an agent has been told since it last lost its context."""

from collections.abc import Collection, Iterable

from budmem.agents.events import Event
from budmem.entry import Entry, derived_id, normalise
from budmem.recall.corpus import Corpus
from budmem.store.local import sessions


def start_afresh(corpus: Corpus, event: Event) -> None:
    for each in corpus.stores:
        sessions.start_afresh(each.store, derived_id(event.agent))
    has_newly_lost(corpus, event)  # record the compaction again, since its record was just cleared


def has_newly_lost(corpus: Corpus, event: Event) -> bool:
    return bool(event.lost and is_first_time(corpus, event, f"lost {event.lost}"))


def is_first_time(corpus: Corpus, event: Event, *keys: str) -> bool:
    """Record keys as told to the agent, and return whether any of them is new."""
    return bool(sessions.tell(corpus.store, derived_id(event.agent), keys))


def new_keys(corpus: Corpus, event: Event, keys: Collection[str]) -> set[str]:
    return sessions.untold(corpus.store, derived_id(event.agent), keys)


def untold(
    corpus: Corpus, event: Event, entries: Iterable[Entry], occasion: str = ""
) -> list[Entry]:
    """Return the entries whose present wording the agent has not had on this kind of occasion."""
    return _unmarked(corpus, event, without_given_rules(corpus, event, entries), occasion)


def has_had_any(corpus: Corpus, event: Event, entries: Collection[Entry], occasion: str) -> bool:
    """Whether any entry was given on this kind of occasion. Rules record no occasion."""
    stored = {entry for entry in entries if not entry.is_rule}
    return len(_unmarked(corpus, event, stored, occasion)) < len(stored)


def _unmarked(corpus: Corpus, event: Event, entries: Iterable[Entry], occasion: str) -> list[Entry]:
    keys = {entry: key_of(entry, occasion) for entry in entries}
    new: set[str] = set()
    for each in corpus.stores:
        new |= new_keys(each, event, [keys[entry] for entry in kept_by(each, corpus, keys)])
    return [entry for entry, key in keys.items() if key in new]


def without_given_rules(corpus: Corpus, event: Event, entries: Iterable[Entry]) -> list[Entry]:
    """Leave out the entries whose words the agent has had as a rule of a rule file."""
    keys = {entry: _words_key("rule", entry) for entry in entries}
    new = new_keys(corpus, event, keys.values())
    return [entry for entry, key in keys.items() if key in new]


def mark(corpus: Corpus, event: Event, entries: Collection[Entry], occasion: str = "") -> None:
    """Record that the agent is being given some entries or rules whole, or has read them."""
    for each in corpus.stores:
        keys = set()
        for entry in kept_by(each, corpus, entries):
            keys |= {key_of(entry), key_of(entry, occasion)}
            keys.add(_words_key("rule" if entry.is_rule else "entry", entry))
        is_first_time(each, event, *keys)


def key_of(entry: Entry, occasion: str = "") -> str:
    """Return the key that shows whether the agent has had an entry on a kind of occasion.

    A rule's key is made from its words, so that an entry with the same words counts as the rule.
    """
    if entry.is_rule:
        return _words_key("entry", entry)
    return derived_id(entry.id, entry.wording, occasion)


def _words_key(kind: str, entry: Entry) -> str:
    return derived_id(kind, normalise(entry.wording))


def kept_by(holder: Corpus, opened: Corpus, entries: Collection[Entry]) -> list[Entry]:
    """Return the entries whose records `holder` keeps. The opened store keeps those of rules."""
    rules = [entry for entry in entries if entry.is_rule] if holder is opened else []
    return holder.own(entries) + rules
