"""What users stored with a release opens whole: markdown, exports, git notes, Mem0 items and the
inbox.
"""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.promises.breaks import assert_kept
from tests.promises.bridges import attach_notes, hosted_mem0, items_of, notes_of, sync_mem0
from tests.promises.releases import (
    RELEASES,
    frozen,
    frozen_export,
    json_lines,
    restore_state,
    restore_store,
)
from tests.promises.stage import staged


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def stage(tmp_path):
    with staged(sys.executable, tmp_path) as stage:
        yield stage


@pytest.fixture
def empty(stage):
    """A clone with a store that has no entries."""
    stage.project.write("MEMORY.md", "# Long-term Memory\n")
    stage.project.commit()
    return stage


@pytest.fixture
def clone(release, stage):
    """A fresh clone of the release's store."""
    restore_store(release, stage.project)
    return stage


def assert_same_entries(place, recorded, found):
    def by_id(entries):
        return {"count": len(entries)} | {entry["id"]: entry for entry in entries}

    assert recorded
    assert_kept(place, by_id(recorded), by_id(found))


def assert_exports_the_same(release, stage, source):
    """An export has every field, and both wordings of a promoted entry."""
    assert_same_entries(
        f"{release.name}/from {source}",
        frozen_export(release),
        json_lines(stage.run("export").stdout),
    )


def test_the_markdown_opens_whole_and_unchanged(release, clone):
    assert_same_entries(
        f"{release.name}/entries",
        frozen(release, "entries.json"),
        clone.json("list --all")["entries"],
    )
    assert_exports_the_same(release, clone, "markdown")
    assert clone.project.git("status", "--porcelain") == ""


def test_check_finds_nothing_in_the_markdown_but_the_listed_breaks(release, clone):
    findings = json.loads(clone.run("check --json").stdout)["findings"]
    found = {
        " ".join([finding["kind"], *finding["ids"]]): finding["message"] for finding in findings
    }
    assert_kept(f"{release.name}/findings", dict.fromkeys(found, "no finding"), found)


def test_an_export_rebuilds_the_store(release, empty):
    empty.json("import -", stdin=(release / "export.jsonl").read_text("utf-8"))
    assert_exports_the_same(release, empty, "export")


def test_git_notes_rebuild_the_store(release, empty):
    attach_notes(release, empty.project)
    empty.json("sync notes")
    assert_exports_the_same(release, empty, "notes")


@pytest.mark.parametrize("has_synced", [False, True])
def test_git_notes_and_their_own_store_change_nothing_in_each_other(release, clone, has_synced):
    if has_synced:
        restore_state(release, clone.project)
    attach_notes(release, clone.project)
    before = notes_of(clone.project)
    assert clone.json("sync notes")["results"] == []
    assert notes_of(clone.project) == before
    assert clone.project.git("status", "--porcelain") == ""


def test_a_clone_remembers_which_notes_it_has_synced(release, clone):
    restore_state(release, clone.project)
    attach_notes(release, clone.project)
    latest_log = max(clone.project.root.glob("memory/2026-*.md"))
    latest_log.unlink()
    clone.json("sync notes")
    assert not latest_log.exists()
    clone.json("sync notes --restore")
    assert latest_log.exists()


def test_mem0_items_rebuild_the_store(release, empty):
    with hosted_mem0(frozen(release, "mem0.json")) as server:
        sync_mem0(empty, server)
    assert_exports_the_same(release, empty, "Mem0")
    assert server.writes == []


def test_mem0_items_and_their_own_store_change_nothing_in_each_other(release, clone):
    with hosted_mem0(frozen(release, "mem0.json")) as server:
        answer = sync_mem0(clone, server)
    assert (answer["results"], answer["warnings"], server.writes) == ([], [], [])
    assert clone.project.git("status", "--porcelain") == ""


def test_mem0_items_get_the_metadata_that_other_tools_read(release, clone):
    keys = (
        "project_id",
        "eclipse_type",
        "eclipse_id",
        "schema_version",
        "title",
        "fingerprint",
        "status",
    )

    def by_text(items):
        return {item["memory"]: {key: item["metadata"][key] for key in keys} for item in items}

    with hosted_mem0() as server:
        sync_mem0(clone, server)
    assert_kept(
        f"{release.name}/to Mem0", by_text(frozen(release, "mem0.json")), by_text(items_of(server))
    )


def test_the_inbox_keeps_what_waits_and_what_was_declined(release, clone):
    restore_state(release, clone.project)
    declined = "No, always run migrations inside a transaction."
    clone.run(
        "hook",
        stdin=json.dumps(
            {"hook_event_name": "UserPromptSubmit", "session_id": "a", "prompt": declined}
        ),
    )
    waiting = [
        {key: each[key] for key in ("id", "text", "action")}
        for each in frozen(release, "candidates.json")
    ]
    assert_same_entries(
        f"{release.name}/inbox", waiting, clone.json("flush --dry-run")["candidates"]
    )


def test_an_event_in_the_inbox_is_accepted_with_its_fields(release, clone):
    restore_state(release, clone.project)
    with closing(sqlite3.connect(clone.project.root / ".git/budmem/inbox.sqlite")) as db:
        waiting = [
            json.loads(data)
            for (data,) in db.execute("SELECT data FROM candidates WHERE state = 'waiting'")
        ]
    (event,) = (candidate for candidate in waiting if candidate["fields"])
    clone.json(f"flush --accept {event['id']} --force")
    (entry,) = clone.json("list --since today")["entries"]
    # budmem adds tags of its own to those that were given.
    assert set(event["fields"].pop("tags", ())) <= set(entry["tags"])
    assert_kept(f"{release.name}/event", event["fields"] | {"text": event["text"]}, entry)
