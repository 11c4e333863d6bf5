"""Say what a guard matched, or why it cannot."""

from budmem.entry import FIELDS, code_span, shorten
from budmem.rules.guard import Breach

_WIDTH = 160


def matched(breach: Breach) -> str:
    """One sentence. It has only what the breach does, so leave `found` empty where that might be a secret."""
    found, path = (code_span(shorten(each, _WIDTH)) if each.strip() else "" for each in (breach.found, breach.path))
    subject = " in ".join(filter(None, (found, path))) or "This"
    return f"{subject} matches {FIELDS[breach.field].label} {code_span(shorten(breach.pattern, _WIDTH))}."


def unfit(field: str, pattern: str, why: str) -> str:
    return f"{FIELDS[field].label} {code_span(shorten(pattern, _WIDTH))} {why}."
