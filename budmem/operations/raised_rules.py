"""A raised rule as it may be shown to a person, an agent or a CI log."""

from typing import Any

from budmem.entry import shorten
from budmem.rules.raising import Raised
from budmem.secrets.filter import SecretFilter

_LINE_WIDTH = 160
_FILTERED = 2000  # characters of a line. A minified file has lines of a megabyte.


def without_secrets(raised: Raised, secrets: SecretFilter) -> Raised:
    """Hide the secrets in the line that raised a rule, and shorten it.

    The match alone may be a part of a secret that the filter would not know. So it is kept only
    if the filtered line still has it.
    """
    line = secrets.hide(raised.text[:_FILTERED])
    first, *others = raised.found.strip().split("\n")
    found = line if first not in line else secrets.hide("\n".join([first, *others])[:_FILTERED])
    return raised._replace(
        path=secrets.hide(raised.path), found=shorten(found, _LINE_WIDTH), text=shorten(line, _LINE_WIDTH)
    )


def as_json(raised: Raised) -> dict[str, Any]:
    """Spell the place. The rule's own text is left to the caller."""
    return {"id": raised.guard.id} | {name: value for name, value in raised._asdict().items() if name != "guard"}
