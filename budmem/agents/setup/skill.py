"""The skill's file in a client's folder of skills."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from budmem.agents import clients
from budmem.agents.settings_files import OURS, Place, Scope, copy_of, shared_skills
from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.errors import StoreError
from budmem.store.git.privacy import refuse_to_expose

_EARLIER = "SKILL.md.before-budmem"


def source() -> Path:
    """Return the path of SKILL.md: beside this module in a wheel, or at a checkout's root."""
    packaged = Path(__file__).with_name("SKILL.md")
    return (packaged if packaged.exists() else Path(__file__).parents[3] / "SKILL.md").resolve()


def place(scope: Scope, client: str = "") -> Place:
    """Return where a client looks for the skill. With no client, return the shared place."""
    folder = clients.named(client).skills_folder(scope) if client else shared_skills(scope)
    return folder.within("budmem/SKILL.md")


def put(place: Place) -> Iterator[Edit]:
    """Install the skill. Somebody else's skill of that name is kept, for `take` to restore."""
    path = place.real()
    old = file_edits.read(path)
    if old is not None and OURS not in old:
        earlier = path.with_name(_EARLIER)
        if earlier.is_symlink() or file_edits.read(earlier) not in (None, old):
            raise StoreError(
                f"{path} is not budmem's, and {_EARLIER} is taken. Move one of them."
                " Nothing was changed."
            )
        refuse_to_expose(path, _EARLIER)
        yield Edit(earlier, file_edits.read(earlier), old, "the skill that was there")
    yield Edit(path, old, copy_of(source(), old), "the skill")


def take(place: Place) -> Iterator[Edit]:
    with suppress(StoreError):  # a file behind a link out of the repository was never written to
        path = place.real()
        old = file_edits.read(path)
        if old and OURS in old and path != source():
            earlier = path.with_name(_EARLIER)
            kept = None if earlier.is_symlink() else file_edits.read(earlier)
            yield Edit(path, old, kept, "the skill")
            yield Edit(earlier, kept, None, "the copy of the earlier skill, which is back in place")
