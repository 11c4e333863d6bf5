"""The notes that a client has kept on a project in a memory of its own."""

import logging

from budmem.agents import clients
from budmem.agents.conversations import Project
from budmem.bridges import sources
from budmem.entry import Candidate
from budmem.errors import BudmemError
from budmem.store import Store

log = logging.getLogger(__name__)


def candidates(store: Store, project: Project) -> list[Candidate]:
    """A client may give two projects one folder, so a note can be another project's."""
    found = []
    for folder in clients.memory_folders(project):
        try:
            # Private notes are read too, because the inbox stays in this clone.
            rows = sources.read_path(store, folder, include_private=True)
        except BudmemError as error:
            log.warning("%s", error)
            continue
        for row in rows:
            if row.problem:
                log.warning("%s is skipped. %s", row.place, row.problem)
            else:
                text = ": ".join(filter(None, (row.record.get("section"), row.record["text"])))
                found.append(Candidate(text, "offer"))
    return found
