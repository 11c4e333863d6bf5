"""Whether a change leaves an entry's guards denying less than they did."""

from collections.abc import Sequence

from budmem.entry import FIELDS, Entry, code_span, is_guarding
from budmem.rules import commands, places

_FORBIDDING = ("forbid_commands", "forbid_edits", "forbid_texts")


def lost_patterns(old: Entry, heirs: Sequence[Entry]) -> list[str]:
    """Name each pattern of `old` that none of `heirs` holds as widely, as "Forbid edit `uv.lock`".

    Patterns are compared as they are spelt, so a respelt one counts as lost.
    """
    if not is_guarding(old):
        return []
    guarding = [heir for heir in heirs if is_guarding(heir)]
    lost = []
    for field in _FORBIDDING:
        for pattern in _forbidden(old, field):
            if not any(pattern in getattr(heir, field) and _is_as_wide(heir, old, field) for heir in guarding):
                lost.append(f"{FIELDS[field].label} {code_span(pattern)}")
    return lost


def _forbidden(entry: Entry, field: str) -> Sequence[str]:
    """The patterns that are no exceptions. A regular expression may start with `!` and be none."""
    patterns: Sequence[str] = getattr(entry, field)
    return patterns if field == "forbid_texts" else places.split(patterns)[0]


def _is_as_wide(heir: Entry, old: Entry, field: str) -> bool:
    """Whether the heir makes no exception to this field's patterns that the old entry did not."""
    if field != "forbid_texts" and _adds_exceptions(getattr(heir, field), getattr(old, field)):
        return False
    if field == "forbid_edits":
        return commands.named_in(heir.text) <= commands.named_in(old.text)
    if _adds_exceptions(heir.forbid_in, old.forbid_in):
        return False
    # A guard with no glob in `Forbid in` holds everywhere.
    heir_places, old_places = set(places.split(heir.forbid_in)[0]), set(places.split(old.forbid_in)[0])
    return not heir_places or (bool(old_places) and old_places <= heir_places)


def _adds_exceptions(new: Sequence[str], old: Sequence[str]) -> bool:
    return not set(places.split(new)[1]) <= set(places.split(old)[1])
