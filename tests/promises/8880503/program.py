"""A user's program, written against release 8880503. Run it in a fresh clone of that release's store."""

import dataclasses
import logging
from datetime import date, timedelta
from pathlib import Path

from budmem import AddResult, BudmemError, Candidate, Entry, Hit, Match, Memory, find_learnings

CONFLICTING = "Never use structlog for logging in Python services."
FIELDS = {"category": "convention", "services": "general", "tags": "given"}


def ids(entries):
    return [entry.id for entry in entries]


def raises(error, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except error:
        return True
    return False


def has(result, /, **values):
    return {name: getattr(result, name) for name in values} == values


def read(memory):
    entry = memory.get("lwvb")
    assert isinstance(entry, Entry) and entry in {memory.get("lwvbmkhh")}
    assert has(entry, id="lwvbmkhh", title="Retry storm", text="Fixed the retry storm by adding jitter.")
    assert has(entry, path="memory/2026-12-25.md", line=3, end_line=17, date="2026-12-25", time="16:31")
    assert has(entry, category="correction", services=("general",), tags=("retries",), links=(), importance=5)
    assert has(entry, confidence=0.92, source="PR 12", kind="knowledge", scope="branch=main, topic=http")
    assert has(entry, promoted=False, superseded=False, log_path=None, supersedes=(), stale=None, section=None)
    assert entry.origin == "project" and raises(dataclasses.FrozenInstanceError, setattr, entry, "text", "")
    assert raises(BudmemError, memory.get, "nosuchid")

    assert len(memory.entries()) == 9 and len(memory.entries(include_superseded=True)) == 10
    assert ids(memory.entries(limit=2)) == ["lwvbmkhh", "4ciwrrbi"]
    assert ids(memory.entries(category=["correction", "preference"], service="api")) == ["sm5gtjup"]
    assert ids(memory.entries(since=date(2026, 3, 5), until="2026-03-05")) == ["4ciwrrbi"]
    assert raises(BudmemError, memory.entries, since="soon")

    (hit,) = memory.search("structlog", mode="keyword")
    assert isinstance(hit, Hit) and hit.entry == memory.get("gs2s5sud")
    assert isinstance(hit.score, float) and hit.parts and all(isinstance(part, float) for part in hit.parts.values())
    assert memory.search("npm", tag="npm") == []
    filters = {"category": "architecture", "service": "api", "since": "2026-03-04", "until": "2026-03-04"}
    assert [hit.entry.id for hit in memory.search("order", limit=1, **filters)] == ["linked22"]
    assert ids(memory.entries(tag="retries")) == ["lwvbmkhh"]
    assert memory.search("npm", tag="npm", include_superseded=True)[0].entry.superseded

    assert "Always use structlog" in memory.context() and "tgszedop" not in memory.context()
    assert "Always use structlog" not in memory.context(detail="titles")
    assert "Thumbnails are cached" in memory.context("thumbnails")
    assert "CREATE TABLE" in memory.context(file=Path("app/schema.sql"), detail="files")
    assert "CREATE TABLE" not in memory.context(file="app/schema.sql")
    assert memory.index(rebuild=True, progress=lambda done, total: None) == 10


def add(memory):
    assert memory.add("Ship on Mondays", dry_run=True).status == "added" and len(memory.entries()) == 9
    result = memory.add("Ship on Mondays", date=date(2026, 6, 1), **FIELDS)
    assert isinstance(result, AddResult) and (result.status, result.matches) == ("added", ())
    assert has(result.entry, title="Ship on Mondays", path="memory/2026-06-01.md", tags=("given",), importance=3)
    assert "> Ship on Mondays\n" in Path(result.entry.path).read_text("utf-8")
    assert has(memory.add("ship on  mondays", force=True), status="duplicate", entry=result.entry)

    refused = memory.add(CONFLICTING)
    assert has(refused, status="conflict", entry=None) and isinstance(refused.matches[0], Match)
    assert has(refused.matches[0], relation="conflict", entry=memory.get("gs2s5sud"))
    assert memory.add(CONFLICTING, force=True, dry_run=True).status == "added"
    assert memory.add("Use bun for installs.", supersedes="nj6x").entry.supersedes == ("nj6xtbgx",)
    assert memory.get("nj6xtbgx").superseded
    merged = memory.add("They start at 1000.", merge="linked22")
    assert (merged.status, merged.entry.text) == ("merged", "Order ids are integers.\n\nThey start at 1000.")
    assert raises(BudmemError, memory.add, " ") and raises(BudmemError, memory.add, "Tabs", importance=6)

    notices, handler = [], logging.Handler()
    handler.emit = notices.append
    logging.getLogger("budmem").addHandler(handler)
    assert memory.add("The password is hunter2hunter2").entry.text == "The password is [REDACTED:password]"
    assert notices

    titled = memory.add("Backups run hourly", title="Backups", links=["app/"], importance=4).entry
    assert has(titled, title="Backups", links=("app/",), importance=4)

    assert memory.flush(["[pattern/api] Paginate with cursors"], dry_run=True)[0].status == "added"
    first, second = memory.flush(["[pattern/api] Paginate with cursors", "", "Ship on Mondays"])
    assert has(first.entry, text="Paginate with cursors", category="pattern", services=("api",))
    assert (first.status, second.status) == ("added", "duplicate")


def change(memory):
    edited = memory.edit("4ciwrrbi", text="Staging is rebuilt.", category="pattern", services=["api"], importance=2)
    assert has(edited, text="Staging is rebuilt.", category="pattern", services=("api",), importance=2)
    assert "A bullet typed by hand" in memory.edit("v75z4sdc", merge="5nxpftvp").text

    edited = memory.edit("lwvbmkhh", title="Jitter", tags=["http"], links="app/")
    assert has(edited, title="Jitter", tags=("http",), links=("app/",), importance=5, source="PR 12")
    promoted = memory.promote("lwvbmkhh", section="Lessons")
    assert has(promoted, path="MEMORY.md", section="Lessons", promoted=True, log_path="memory/2026-12-25.md")
    assert memory.promote("lwvbmkhh") == promoted
    assert memory.forget("lwvbmkhh") == promoted and raises(BudmemError, memory.get, "lwvbmkhh")
    assert "jitter" not in Path("MEMORY.md").read_text("utf-8")


def start_anew(folder):
    today = date.today()
    with Memory(folder) as memory:
        for age in (30, 31):
            memory.add(f"A widget is {age} days old", date=today - timedelta(days=age), force=True, **FIELDS)
        name = f"{today - timedelta(days=31)}.md"
        assert len(memory.clean(days=1, dry_run=True)) == 2
        assert memory.clean() == {f"memory/{name}": f"memory/archive/{name}"}
        assert (folder / "memory/archive" / name).is_file()

        (folder / f"memory/{today}.md").write_text("".join(f"- Widget {n} is blue\n" for n in range(400)))
        assert len(memory.entries()) == 402 and len(memory.search("widget")) == 10
        assert len(memory.context(budget=500).encode()) <= 500 * 4 < len(memory.context().encode()) <= 2000 * 4
    Memory(folder).close()


def notice():
    (marked,) = find_learnings("remember: deploys stop on Fridays")
    assert isinstance(marked, Candidate) and has(marked, text="deploys stop on Fridays", action="save")
    assert [each.action for each in find_learnings("No, always use uv instead of pip.")] == ["offer"]
    assert find_learnings("What time is it?") == []


if __name__ == "__main__":
    with Memory.find("app") as found:
        read(found)
        add(found)
        change(found)
    start_anew(Path("../elsewhere"))
    notice()
