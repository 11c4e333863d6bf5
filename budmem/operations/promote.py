"""Promote entries from the daily logs to MEMORY.md, and suggest which entries to promote."""

from collections.abc import Iterable, Sequence

from budmem.entry import SECTION_SEPARATOR, Entry
from budmem.markdown import sections
from budmem.operations.search import list_entries
from budmem.recall.context import RECENT_DAYS
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store.local import recall_counts
from budmem.text import date_formats
from budmem.text.repeats import read_marks
from budmem.writing import editing, life_cycle, lookup
from budmem.writing.drafts import accepted

IMPORTANT = 4
_OFTEN_RECALLED = 3
_OFTEN_REPEATED = 2
_LASTING_CATEGORIES = ("architecture", "correction", "convention")


@reconciled
def promote(corpus: Corpus, ids: Sequence[str], *, section: str | None = None) -> list[Entry]:
    """Put the entries with these ids in MEMORY.md, and return them in the order of `ids`."""
    entries, promoted = lookup.get_all(corpus, ids), dict[Entry, Entry]()
    for owner, own in lookup.by_owner(corpus, entries).items():
        name = accepted(owner.store, SecretFilter(owner.store), {"section": section})["section"]
        with editing.journaled(corpus, "promote", own):
            done = life_cycle.promote(corpus, own, None if name is None else _section(owner, name))
        promoted.update(zip(own, done, strict=True))
    return [promoted[entry] for entry in entries]


def _section(corpus: Corpus, name: str) -> tuple[str, ...]:
    """Resolve a section name from the user to a path of nested headings in MEMORY.md.

    The name is tried as an existing heading, then as a service, then as a substring of exactly one
    standard section's name. If nothing matches, it names a new section.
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


def worth_promoting(
    corpus: Corpus, entries: Iterable[Entry], *, by_category: bool = True
) -> list[tuple[Entry, str]]:
    """Return the entries that deserve a place in MEMORY.md, best first, each with its reasons.

    With `by_category`, an entry also qualifies just by having a category such as "architecture".
    Such entries come last. Use that option only for a few new entries: applied to a whole store, it
    would select most of the entries.
    """
    used = recall_counts.read(corpus.store)
    ranked = []
    for entry in entries:
        recalls = used[entry.id].times if entry.id in used else 0
        repeats = len(read_marks(entry.repeats))
        signs = {
            f"importance {entry.importance}": entry.importance >= IMPORTANT,
            f"recalled {recalls:,} times": recalls >= _OFTEN_RECALLED,
            f"repeated {repeats:,} times": repeats >= _OFTEN_REPEATED,
            **{name: by_category and entry.category == name for name in _LASTING_CATEGORIES},
        }
        reasons = ", ".join(sign for sign, holds in signs.items() if holds)
        if reasons and entry.state == "current" and not entry.promoted:
            ranked.append((list(signs.values()).index(True), entry, reasons))
    return [(entry, reasons) for _, entry, reasons in sorted(ranked, key=lambda item: item[0])]


def candidates(corpus: Corpus, terms: Sequence[str]) -> tuple[list[Entry], bool]:
    """Return the entries to consider for promotion, and whether the user must pick among them.

    `terms` are ids or search words. Without terms, return the last week's unpromoted entries.
    """
    if not terms:
        recent = [
            entry
            for entry in list_entries(corpus, since=date_formats.days_ago(RECENT_DAYS))
            if not entry.promoted
        ]
        return recent, bool(recent)
    found = lookup.pick(corpus, terms)
    if all(any(entry.id.startswith(term.lower()) for term in terms) for entry in found):
        return found, False
    current = [entry for entry in found if not entry.superseded] or found
    return current, len(current) > 1
