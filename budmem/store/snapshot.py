"""The text of a store's files at one moment."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from budmem.errors import StoreError
from budmem.store import hashlist, listing, rule_files
from budmem.store.store import Store

LISTS = (hashlist.ALLOWLIST, hashlist.FORGOTTEN)


@dataclass(frozen=True)
class Snapshot:
    """The texts of a store's files, keyed by their paths relative to the store's root."""

    memory: Mapping[str, str]
    # Rule files such as AGENTS.md. Empty unless the caller asked for them to be read too.
    rules: Mapping[str, str]
    lists: Mapping[str, str]
    unreadable: Mapping[str, str]  # the reason why each unreadable path could not be read
    scopes: listing.Rules

    @classmethod
    def read(
        cls,
        read: Callable[[str], str],
        memory: Iterable[str],
        rules: listing.Rules,
        refused: Mapping[str, str],
    ) -> "Snapshot":
        unreadable = dict(refused)

        def texts(paths: Iterable[str]) -> dict[str, str]:
            found = {}
            for path in sorted(paths):
                try:
                    found[path] = read(path)
                except StoreError as error:
                    unreadable[path] = str(error)
            return found

        own = texts(memory)
        return cls(own, texts(set(rules) - own.keys()), texts(LISTS), unreadable, rules)

    @property
    def allowed(self) -> set[str]:
        return hashlist.values(self.lists.get(hashlist.ALLOWLIST, ""))

    @property
    def forgotten(self) -> set[str]:
        return hashlist.values(self.lists.get(hashlist.FORGOTTEN, ""))


def on_disk(store: Store, *, rules: bool = False) -> Snapshot:
    refused: list[tuple[str, str]] = []
    memory = listing.memory_files(store, refused)
    return Snapshot.read(
        store.read, memory, rule_files.on_disk(store) if rules else {}, dict(refused)
    )
