"""The skill's file in a client's folder of skills."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from budmem.agents import clients
from budmem.agents.settings_files import OURS, Place, Scope, copy_of, shared_skills
from budmem.bridges.files import edits
from budmem.bridges.files.edits import Edit
from budmem.errors import StoreError
from budmem.store.git.privacy import refuse_to_expose

_EARLIER = "SKILL.md.before-budmem"


def source() -> Path:
    """In a wheel it is beside this module; in a checkout, at the root."""
    packaged = Path(__file__).with_name("SKILL.md")
    return (packaged if packaged.exists() else Path(__file__).parents[3] / "SKILL.md").resolve()


def place(scope: Scope, client: str = "") -> Place:
    """Where a client looks for it, or else most clients."""
    return (clients.named(client).skills_folder if client else shared_skills)(scope).within(
        "budmem/SKILL.md"
    )


def put(place: Place) -> Iterator[Edit]:
    """A skill of that name that somebody else wrote is kept beside ours, and comes back when ours goes."""
    old = edits.read(path := place.real())
    if old is not None and OURS not in old:
        earlier = path.with_name(_EARLIER)
        if earlier.is_symlink() or edits.read(earlier) not in (None, old):
            raise StoreError(
                f"{path} is not budmem's, and {_EARLIER} is taken. Move one of them. Nothing was changed."
            )
        refuse_to_expose(path, _EARLIER)
        yield Edit(earlier, edits.read(earlier), old, "the skill that was there")
    yield Edit(path, old, copy_of(source(), old), "the skill")


def take(place: Place) -> Iterator[Edit]:
    with suppress(StoreError):  # what lies beyond a link was never written to
        old = edits.read(path := place.real())
        if old and OURS in old and path != source():
            earlier = path.with_name(_EARLIER)
            kept = None if earlier.is_symlink() else edits.read(earlier)
            yield Edit(path, old, kept, "the skill")
            yield Edit(earlier, kept, None, "the copy of the earlier skill, which is back in place")
