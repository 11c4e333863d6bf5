"""Read and put back the copies of a store that a release left in git notes and in Mem0."""

from contextlib import contextmanager

from tests.bridges.mock_mem0 import KEY, MockMem0

# Mem0 knows a project by this address, which nothing contacts.
ORIGIN = "https://example.com/team/shop.git"


@contextmanager
def hosted_mem0(items=()):
    with MockMem0() as server:
        for item in items:
            server.seed(item["memory"], item["metadata"], item["user_id"])
        try:
            yield server
        finally:
            server.shutdown()


def sync_mem0(stage, server):
    stage.project.git("config", "remote.origin.url", ORIGIN)
    return stage.json(f"sync mem0 --host {server.url}", env={"MEM0_API_KEY": KEY})


def items_of(server):
    return [
        {key: item[key] for key in ("memory", "user_id", "metadata")}
        for item in server.items.values()
    ]


def notes_of(project):
    """The note on HEAD in each namespace."""
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/notes/mem/").split()
    return {ref.rpartition("/")[2]: project.git("notes", "--ref", ref, "show") for ref in refs}


def attach_notes(release, project):
    for note in (release / "notes").glob("*.txt"):
        blob = project.git("hash-object", "-w", "--no-filters", note).strip()
        project.git("notes", "--ref", f"mem/{note.stem}", "add", "-C", blob)
