"""Say what a guard matched, or why it cannot."""

from typing import TYPE_CHECKING

from budmem.entry import FIELDS, code_span, shorten
from budmem.rules.guard import Breach

if TYPE_CHECKING:
    from budmem.rules.raising import Raised

_WIDTH = 160


def matched(breach: "Breach | Raised") -> str:
    """One sentence. It has only what the breach does, so leave `found` empty where that might be a secret."""
    subject = " in ".join(_code(each) for each in (breach.found, breach.path) if each.strip()) or "This"
    if not breach.pattern:
        return f"{subject} changed."
    return f"{subject} matches {FIELDS[breach.field].label} {_code(breach.pattern)}."


def raised(place: "Raised") -> str:
    """Say why a change raises a rule, and what the rule still requires."""
    if place.kind == "missing-change":
        return f"{matched(place)} No file of {_listed('require_changes', place)} has changed."
    if place.kind == "missing-command":
        return f"{matched(place)} {_listed('require_commands', place)} has to succeed after that."
    return matched(place)


def _listed(field: str, place: "Raised") -> str:
    return f"{FIELDS[field].label} {', '.join(map(_code, getattr(place.guard, field)))}"


def _code(text: str) -> str:
    return code_span(shorten(text, _WIDTH))


def unfit(field: str, pattern: str, why: str) -> str:
    return f"{FIELDS[field].label} {_code(pattern)} {why}."
