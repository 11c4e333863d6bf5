"""Prefer the entries of a service that a prompt names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from budmem.entry import GENERAL, Entry
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import Index
from budmem.recall.search.scope import Scope
from budmem.text.terms import words

# Each pair is added to a score: the first if the prompt names the entry's service, the second if it
# names only other services. The `Service` field counts for little, because work on one service
# often needs another's entries.
_BY_FIELD = (0.01, -0.05)
# A link to a service's whole folder is stronger evidence that the entry applies only there.
_BY_FOLDER = (0.05, -0.2)
# A folder at the top, such as `tests/`, is no service, and nor is one deep inside a package.
_SERVICE_FOLDER = re.compile(r"[\w-]+/([\w-]+)/")


@dataclass(frozen=True)
class Services:
    """The services of a store, and those of them that a prompt names, in lower case."""

    known: frozenset[str] = frozenset()
    named: frozenset[str] = frozenset()

    def preference(self, entry: Entry) -> float:
        """Return what to add to an entry's score."""
        folders = _folders(entry.links)
        own = self.known.intersection(folders or (name.lower() for name in entry.services))
        if not (self.named and own):
            return 0.0
        if_named, if_other = _BY_FOLDER if folders else _BY_FIELD
        return if_named if own & self.named else if_other

    def narrowed(self, scope: Scope) -> Scope | None:
        """Return the part of a scope that is of the named services, or None if the prompt names
        none.
        """
        if not self.named:
            return None
        condition, names = Filters(services=tuple(self.named)).sql()
        in_folder = " OR ".join("instr(lower(entries.links), ?)" for _ in self.named)
        folders = [f"{name}/" for name in self.named]
        return Scope(
            scope.index,
            f"{scope.condition} AND (({condition}) OR {in_folder})",
            [*scope.parameters, *names, *folders],
        )


def named_in(index: Index, text: str) -> Services:
    linked = index.column(
        "SELECT DISTINCT links FROM entries WHERE links IS NOT NULL AND links LIKE '%/'"
    )
    known = _folders(link for links in linked for link in links.split("\n"))
    known |= {name.lower() for name in index.services() if name != GENERAL}
    said = f" {' '.join(words(text))} " if known else ""
    return Services(
        frozenset(known), frozenset(name for name in known if f" {' '.join(words(name))} " in said)
    )


def _folders(links: Iterable[str]) -> set[str]:
    """Return "billing" for a link to `services/billing/`."""
    matches = map(_SERVICE_FOLDER.fullmatch, links)
    return {found[1].lower() for found in matches if found}
