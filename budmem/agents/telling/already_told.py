"""Track what an agent has been sent since it last lost its context, and what it still lacks."""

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
from budmem.store.local import activity_log, sessions


class Agent:
    """Tracks which entries a hook has already sent to an agent, to avoid sending them again.

    An entry is normally sent once. But a caller may name an `occasion`, and the entry can then be
    sent once more for that occasion. For example, the occasion "file" means that the agent used a
    file that the entry applies to. The occasion "failure" means that a command failed.

    `paths` are the files that the agent is working on, relative to the git root.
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
        """Record these keys in the agent's session, and return whether any of them is new.

        A key stands for something that has happened in the session. For example, an entry's key
        records that the entry was sent, and "prompted" records that the agent has had a prompt.
        """
        return bool(sessions.tell(self.corpus.store, self.event.key, keys))

    def lacks(self, entries: Iterable[Entry], occasion: str = "") -> list[Entry]:
        """Return the entries that the agent was not sent, and has not loaded from a rule file.

        `occasion` is a reason for sending an entry, such as "file" when the agent uses a file that
        the entry applies to. If it is given, an entry counts as sent only if it was sent for that
        reason.
        """
        return self.not_loaded(self.untold(self.not_told_as_rules(entries), occasion))

    def untold(self, entries: Collection[Entry], occasion: str = "") -> list[Entry]:
        """Return the entries that have not been sent to the agent in their current wording.

        `occasion` is a reason for sending an entry, such as "file" when the agent uses a file that
        the entry applies to. If it is given, an entry counts as sent only if it was sent for that
        reason.
        """
        new: set[str] = set()
        for store, own in self.by_store(entries).items():
            new |= sessions.untold(
                store, self.event.key, [key_of(entry, occasion) for entry in own]
            )
        return [entry for entry in entries if key_of(entry, occasion) in new]

    def not_told_as_rules(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return the entries, minus those whose text the agent was already sent as a rule.

        A rule comes from a file such as CLAUDE.md, and can have the same text as an entry.
        """
        keys = {entry: _words_key("rule", entry) for entry in entries}
        new = self.new_keys(keys.values())
        return [entry for entry, key in keys.items() if key in new]

    def not_loaded(self, entries: list[Entry]) -> list[Entry]:
        """Return the entries, minus those that the agent loads by itself from a rule file.

        An entry that may be outdated is kept even so, because the agent must be sent the warning
        about it, which the rule file does not contain.
        """
        known = self.loaded.among(entries) if entries else set()
        known -= warnings_for(self.corpus, list(known)).keys()
        return [entry for entry in entries if entry not in known]

    def mark(self, entries: Iterable[Entry], occasion: str = "") -> None:
        """Record that the agent has these entries or rules in full, to avoid sending them again."""
        for store, own in self.by_store(entries).items():
            keys = [_words_key("rule" if entry.is_rule else "entry", entry) for entry in own]
            keys += [key_of(entry, each) for entry in own for each in ("", occasion)]
            sessions.tell(store, self.event.key, keys)

    def log(self, reasons: Mapping[Entry, str], kind: str = "inject") -> None:
        """Write to the activity log which entries were sent to the agent, and why.

        With `kind="loaded"`, log instead that they were skipped because the agent had loaded them.
        """
        ms = round(1000 * (time.perf_counter() - self._started))
        for store, own in self.by_store(reasons).items():
            for reason in dict.fromkeys(reasons[entry] for entry in own):
                ids = [entry.id for entry in own if reasons[entry] == reason]
                activity_log.record(
                    store, kind, event=self.event.name, reason=reason, ids=ids, ms=ms
                )

    def by_store(self, entries: Iterable[Entry]) -> dict[Store, list[Entry]]:
        """Group entries by the store that holds them.

        Callers record each entry in its own store, so that the ids of personal entries are never
        written inside a repository.
        """
        groups = defaultdict(list)
        for entry in entries:
            groups[self.corpus.holder_of(entry).store].append(entry)
        return groups


def key_of(entry: Entry, occasion: str = "") -> str:
    """Return the key under which a session records that an entry was sent to the agent.

    `occasion` is the reason for sending it, such as "file" or "failure". The key for a rule of a
    rule file depends only on the rule's text. So if an entry with the same text was sent, the rule
    counts as sent too.
    """
    if entry.is_rule:
        return _words_key("entry", entry)
    return derived_id(entry.id, entry.wording, occasion)


def _words_key(kind: str, entry: Entry) -> str:
    return derived_id(kind, normalise(entry.wording))
