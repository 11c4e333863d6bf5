"""The sections of MEMORY.md, and which entries belong in each."""

import re
from collections.abc import Sequence
from typing import Any

from budmem.entry import GENERAL, Entry
from budmem.markdown.document import Document

TITLE = "Long-term Memory"
SERVICES = "Service-Specific"
# The sections of MEMORY.md in file order, each with the placeholder text for an empty section.
SECTIONS = {
    "Architecture Decisions": "How the system is built, and why",
    "Coding Preferences": "How we like code to be written",
    "Project Conventions": "What the team has agreed on",
    SERVICES: "",
    "Anti-patterns": "What to avoid",
}
_HOMES = {
    "architecture": "Architecture Decisions",
    "preference": "Coding Preferences",
    "pattern": "Project Conventions",
    "convention": "Project Conventions",
    "correction": "Anti-patterns",
}


def key(name: str) -> str:
    """Normalise a heading for comparison, ignoring case, punctuation, numbering and emoji."""
    return re.sub(r"^\d+[.)]\s|[^\w+#]", "", name.casefold()) or name


_CATEGORIES = {key(section): category for category, section in _HOMES.items()}


def home_of(entry: Entry) -> tuple[str, ...]:
    """Return the section of MEMORY.md that an entry is promoted to, as a path of headings."""
    named = [service for service in entry.services if service.lower() != GENERAL]
    if len(named) == 1:
        return SERVICES, named[0]
    return (_HOMES.get(entry.category or "", _HOMES["convention"]),)


def implied_by(names: Sequence[str]) -> dict[str, Any]:
    """Return the service or category that an entry inherits from the headings above it, if any."""
    if len(names) > 1 and key(names[0]) == key(SERVICES):
        return {"services": (names[1].strip("`"),)}
    return (
        {"category": _CATEGORIES[key(names[0])]} if names and key(names[0]) in _CATEGORIES else {}
    )


def service_names(document: Document) -> list[str]:
    """Return the services that have a heading right under "Service-Specific"."""
    paths = (heading.names for heading in document.headings if len(heading.names) > 1)
    return [names[-1].strip("`") for names in paths if key(names[-2]) == key(SERVICES)]
