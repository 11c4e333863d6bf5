"""What an agent has been told since it last lost its context, and what it still lacks."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from budmem.agents.events import Event
from budmem.agents.telling.loaded_rules import LoadedRules
from budmem.entry import Entry, derived_id, normalise
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.local import journal, sessions


class Agent:
    """The agent that sent an event. `paths` are the files that it works on, from the git root.

    An entry is told once, and once more on each kind of occasion, such as "file" or "failure".
    """

    def __init__(self, corpus: Corpus, event: Event, paths: Collection[str] = ()) -> None:
        self.corpus, self.event, self.paths = corpus, event, paths
        self._started = time.perf_counter()

    @cached_property
    def loaded(self) -> LoadedRules:
        return LoadedRules(self.corpus, self.event, self.paths)

    def new_keys(self, keys: Iterable[str]) -> set[str]:
        return sessions.untold(self.corpus.store, self.event.key, list(keys))

    def note(self, *keys: str) -> bool:
        """Record keys as told, and return whether any of them is new."""
        return bool(sessions.tell(self.corpus.store, self.event.key, keys))

    def lacks(self, entries: Iterable[Entry], occasion: str = "") -> list[Entry]:
        """Return the entries that the agent has neither been told nor loaded itself."""
        return self.not_loaded(self.untold(self.not_told_as_rules(entries), occasion))

    def untold(self, entries: Collection[Entry], occasion: str = "") -> list[Entry]:
        """Return the entries whose present wording the agent has not had on such an occasion."""
        new: set[str] = set()
        for store, own in self.by_store(entries).items():
            new |= sessions.untold(
                store, self.event.key, [key_of(entry, occasion) for entry in own]
            )
        return [entry for entry in entries if key_of(entry, occasion) in new]

    def not_told_as_rules(self, entries: Iterable[Entry]) -> list[Entry]:
        """Leave out the entries whose words the agent has had as a rule of a rule file."""
        keys = {entry: _words_key("rule", entry) for entry in entries}
        new = self.new_keys(keys.values())
        return [entry for entry, key in keys.items() if key in new]

    def not_loaded(self, entries: list[Entry]) -> list[Entry]:
        """Leave out loaded entries, unless they may be outdated: a rule file carries no warning."""
        known = self.loaded.among(entries) if entries else set()
        known -= warnings_for(self.corpus, list(known)).keys()
        return [entry for entry in entries if entry not in known]

    def mark(self, entries: Iterable[Entry], occasion: str = "") -> None:
        """Record that the agent is being given some entries or rules whole, or has read them."""
        for store, own in self.by_store(entries).items():
            keys = [_words_key("rule" if entry.is_rule else "entry", entry) for entry in own]
            keys += [key_of(entry, each) for entry in own for each in ("", occasion)]
            sessions.tell(store, self.event.key, keys)

    def log(self, reasons: Mapping[Entry, str], kind: str = "inject") -> None:
        """Log that entries were given, or with the kind "loaded" that they were not needed."""
        ms = round(1000 * (time.perf_counter() - self._started))
        for store, own in self.by_store(reasons).items():
            for reason in dict.fromkeys(reasons[entry] for entry in own):
                ids = [entry.id for entry in own if reasons[entry] == reason]
                journal.record(store, kind, event=self.event.name, reason=reason, ids=ids, ms=ms)

    def by_store(self, entries: Iterable[Entry]) -> dict[Store, list[Entry]]:
        """Each store keeps the records of its entries, so no personal id enters a repository."""
        groups = defaultdict(list)
        for entry in entries:
            groups[self.corpus.holder_of(entry).store].append(entry)
        return groups


def key_of(entry: Entry, occasion: str = "") -> str:
    """Return the key that shows whether the agent has had an entry on a kind of occasion.

    A rule's key is made from its words, so that an entry with the same words counts as the rule.
    """
    if entry.is_rule:
        return _words_key("entry", entry)
    return derived_id(entry.id, entry.wording, occasion)


def _words_key(kind: str, entry: Entry) -> str:
    return derived_id(kind, normalise(entry.wording))
