"""Messages that say what a guard matched, or why a pattern is invalid."""

from typing import TYPE_CHECKING

from budmem.entry import FIELDS, code_span, shorten
from budmem.guards.guard import Breach

if TYPE_CHECKING:
    from budmem.guards.judge_change import Raised

_WIDTH = 160


def matched(breach: "Breach | Raised") -> str:
    """Return a sentence that says which text or file matched which pattern of a guard.

    The sentence quotes `breach.found`, the text that matched. If that text might contain a secret,
    the caller must leave `breach.found` empty.
    """
    subject = (
        " in ".join(_code(each) for each in (breach.found, breach.path) if each.strip()) or "This"
    )
    if not breach.pattern:
        return f"{subject} changed."
    return f"{subject} matches {FIELDS[breach.field].label} {_code(breach.pattern)}."


def raised(place: "Raised") -> str:
    """Explain to an agent why its change triggered a rule's guard, and what it must still do.

    For example, a rule requires `make test` after any change to a certain file. The agent has
    changed that file, and `make test` has not succeeded since.
    """
    if place.kind == "missing-change":
        return f"{matched(place)} No file of {_listed('require_changes', place)} has changed."
    if place.kind == "missing-command":
        return f"{matched(place)} {_listed('require_commands', place)} has to succeed after that."
    if place.kind == "hidden-status":
        return (
            f"{_listed('require_commands', place)} ran,"
            " but a pipe or another command hid its exit status."
            " The rule is met if its output showed success. Next time,"
            " start the line with `set -o pipefail;`"
            " and go on from the command with `&&`."
        )
    return matched(place)


def where(place: "Raised") -> str:
    return f"{one_line(place.path)}:{place.line}"


def one_line(path: str) -> str:
    """Escape newlines in a file name, so that it cannot fake a line of budmem's own output."""
    return path.replace("\n", "\\n")


def _listed(field: str, place: "Raised") -> str:
    return f"{FIELDS[field].label} {', '.join(map(_code, getattr(place.guard, field)))}"


def _code(text: str) -> str:
    return code_span(shorten(text, _WIDTH))


def unfit(field: str, pattern: str, why: str) -> str:
    return f"{FIELDS[field].label} {_code(pattern)} {why}."
