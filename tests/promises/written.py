"""What a release writes outside the markdown: git notes, Mem0 items, local state and a client's settings."""

import json
import sqlite3
from contextlib import closing, contextmanager

from tests.bridges.mock_mem0 import KEY, MockMem0
from tests.promises.cases import CONFLICTING

# Mem0 knows a project by this address, which nothing contacts.
ORIGIN = "https://example.com/team/shop.git"
_SETTINGS = (".claude/settings.json", ".mcp.json", "AGENTS.md")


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
    return [{key: item[key] for key in ("memory", "user_id", "metadata")} for item in server.items.values()]


def notes_of(project):
    """The note on HEAD in each namespace."""
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/notes/mem/").split()
    return {ref.rpartition("/")[2]: project.git("notes", "--ref", ref, "show") for ref in refs}


def attach_notes(project, folder):
    for note in folder.glob("*.txt"):
        blob = project.git("hash-object", "-w", "--no-filters", note).strip()
        project.git("notes", "--ref", f"mem/{note.stem}", "add", "-C", blob)


def prompt(stage, text):
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": text}
    stage.run("hook", stdin=json.dumps(event))


def leave_behind(stage):
    """Use a release as a person would, without changing its store. Returns the contents of each file to freeze."""
    project = stage.project
    for text in ("No, always use uv instead of pip.", "I prefer short commit subjects.", f"remember: {CONFLICTING}"):
        prompt(stage, text)
    held = {"event_type": "decision", "title": "Installs", "summary": "Never use pnpm for installs.", "importance": 80}
    stage.run("capture", stdin=json.dumps(held | {"tags": ["held"], "source_ref": "PR 40"}))
    stage.json("flush --decline pobg6s4w")
    stage.json("sync notes")

    files = {f"notes/{name}.txt": text for name, text in notes_of(project).items()}
    files["candidates.json"] = stage.json("flush --dry-run")["candidates"]
    files["state/log.jsonl"] = project.read(".git/budmem/log.jsonl")
    for name in ("inbox", "sync", "uses"):
        with closing(sqlite3.connect(project.root / f".git/budmem/{name}.sqlite")) as db:
            files[f"state/{name}.sql"] = "".join(f"{line}\n" for line in db.iterdump())
    with hosted_mem0() as server:  # after the state, which would hold the mock's passing address
        sync_mem0(stage, server)
    files["mem0.json"] = items_of(server)
    assert project.git("status", "--porcelain") == ""
    stage.json("install --mcp --pointer AGENTS.md")
    return files | {"installed.json": {path: project.read(path) for path in _SETTINGS}}
