"""Add to, list and take from the hashes that the filter lets through."""

from budmem.errors import InvalidInputError
from budmem.secrets.filter import SecretFilter, leak_hash
from budmem.store import hashlist
from budmem.store.local import journal
from budmem.store.store import Store


def hashes(store: Store) -> list[str]:
    return sorted(hashlist.read(store, hashlist.ALLOWLIST))


def allow(store: Store, text: str) -> dict[str, str | None]:
    """Allow what the filter finds in a text, or else the text itself.

    Returns each hash with the type of its secret, if known.
    """
    if not text.strip():
        raise InvalidInputError(
            "There is nothing to allow. Give the value, or the line that holds it."
        )
    leaks = SecretFilter(store, allowed=frozenset()).find(text)
    found: dict[str, str | None] = {
        leak_hash(text[leak.start : leak.end]): leak.type for leak in leaks
    }
    found = found or {leak_hash(text): None}
    if hashlist.add(store, hashlist.ALLOWLIST, found):
        journal.record(store, "allow", count=len(found))
    return found


def disallow(store: Store, prefix: str) -> str:
    """Remove the hash with this prefix. No error repeats the prefix, which may be the secret."""
    start = prefix.strip().lower()
    matching = [each for each in hashes(store) if start and each.startswith(start)]
    if len(matching) != 1:
        problem = "Several allowed hashes start so" if matching else "That is not an allowed hash"
        raise InvalidInputError(f"{problem}. `budmem check --allowed` lists them.")
    hashlist.remove(store, hashlist.ALLOWLIST, matching)
    journal.record(store, "disallow", count=1)
    return matching[0]
