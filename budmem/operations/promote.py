"""Promote log entries to MEMORY.md, and tell which deserve it."""

from collections.abc import Iterable, Sequence

from budmem.entry import SECTION_SEPARATOR, Entry
from budmem.markdown import sections
from budmem.operations.search import list_entries
from budmem.recall.context import RECENT_DAYS
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store.local import journal, uses
from budmem.text import dates
from budmem.writing import life_cycle, lookup
from budmem.writing.drafts import accepted

IMPORTANT = 4
OFTEN = 3  # recalls
_LASTING_CATEGORIES = ("architecture", "correction", "convention")


@reconciled
def promote(corpus: Corpus, entry_id: str, *, section: str | None = None) -> Entry:
    entry = lookup.get(corpus, entry_id)
    owner = lookup.owner(corpus, entry)
    name = accepted(owner.store, SecretFilter(owner.store), {"section": section})["section"]
    with journal.timed(owner.store, "promote", id=entry.id):
        return life_cycle.promote(corpus, entry, None if name is None else _section(owner, name))


def _section(corpus: Corpus, name: str) -> tuple[str, ...]:
    """Return the headings that a section name means.

    The name is tried as an existing heading, a service, and part of a standard section's name.
    Otherwise it names a new section.
    """
    key = sections.key(name)
    if key in (sections.key(heading) for _, heading, _ in corpus.index.outline()["headings"]):
        return (name,)
    if key in map(sections.key, corpus.index.services()):
        return sections.SERVICES, name
    standard = [
        section for section in sections.SECTIONS if len(key) > 3 and key in sections.key(section)
    ]
    return tuple(standard if len(standard) == 1 else name.split(SECTION_SEPARATOR))


def worth_promoting(corpus: Corpus, entries: Iterable[Entry]) -> list[tuple[Entry, str]]:
    """Return the entries that look lasting, the strongest first, each with the reason."""
    used = uses.read(corpus.store)
    ranked = []
    for entry in entries:
        recalls = used[entry.id].times if entry.id in used else 0
        if entry.promoted or entry.state != "current":
            continue
        if entry.importance >= IMPORTANT:
            ranked.append((0, entry, f"importance {entry.importance}"))
        elif recalls >= OFTEN:
            ranked.append((1, entry, f"recalled {recalls} times"))
        elif entry.category in _LASTING_CATEGORIES:
            ranked.append((2 + _LASTING_CATEGORIES.index(entry.category), entry, entry.category))
    return [(entry, reason) for _, entry, reason in sorted(ranked, key=lambda item: item[0])]


def candidates(corpus: Corpus, terms: Sequence[str]) -> tuple[list[Entry], bool]:
    """Return the entries that ids or words name, and whether a person must pick among them.

    Without terms, the candidates are the last week's entries.
    """
    if not terms:
        recent = [
            entry
            for entry in list_entries(corpus, since=dates.days_ago(RECENT_DAYS))
            if not entry.promoted
        ]
        return recent, bool(recent)
    found = lookup.pick(corpus, terms)
    if all(any(entry.id.startswith(term.lower()) for term in terms) for entry in found):
        return found, False
    current = [entry for entry in found if not entry.superseded] or found
    return current, len(current) > 1
