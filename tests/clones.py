"""Clones of one repository, each with the merge driver set up."""

from budmem import Memory
from budmem.store import Store, writer
from budmem.store.git import driver_setup
from tests.support import Project


def clones(tmp_path, count=2, *, folder=".", with_driver=True):
    """Clones of a new store in `folder`. The first is the origin of the others."""
    first = Project.create(tmp_path / "clone0")
    store = Store(first.root / folder)
    writer.create_store(store)
    if with_driver:
        driver_setup.set_up(store)
    first.commit("Start")
    made = [first]
    for number in range(1, count):
        first.git("clone", "-q", first.root, tmp_path / f"clone{number}")
        made.append(Project(first.root.with_name(f"clone{number}")))
        if with_driver:
            driver_setup.set_up(Store(made[-1].root / folder))
    return made


def pull(clone, other, *options, check=True):
    return clone.git(
        "pull", "--no-edit", *(options or ["--no-rebase"]), other.root, "main", check=check
    )


def unmerged(clone):
    return clone.git("diff", "--name-only", "--diff-filter=U").splitlines()


def texts(clone, folder="."):
    with Memory(clone.root / folder) as memory:
        return sorted(entry.text for entry in memory.entries())
