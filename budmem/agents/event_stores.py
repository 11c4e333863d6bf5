"""Find the stores whose guards apply to an event."""

from pathlib import Path

from budmem.agents.events import Event
from budmem.guards.breaches import paths_of
from budmem.store import Store, location, relatives
from budmem.store.local.guard_state import package_mark


def project_of(root: Path, event: Event) -> Path:
    """The folder whose lifted guards count. The personal store serves every project."""
    return root if root != location.personal_root() else event.project or event.cwd


def stores_for(store: Store, event: Event) -> list[Store]:
    """A command at the git root may change or commit a package's files."""
    if not store.repo:
        return relatives.read_with(store)
    paths = paths_of(store, event.call)
    if not event.writes and package_mark().exists():
        from budmem.store.local.turn_state import Facts

        paths += Facts(event.conversation).names("package")
    return relatives.read_with(store, paths)
