import errno
import json
import os
import subprocess

import pytest

from budmem.bridges import export_format
from budmem.errors import BudmemError
from budmem.store import Store
from tests.bridges.stores import SIZE, contents
from tests.support import BUDMEM, posix_only

RULE = "Retry failed webhook deliveries three times with exponential backoff."
ROWS = [{"id": "jitteraa", "text": f"{RULE[:-1]} and jitter."}, {"text": "Lint with ruff."}]


def _lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_export_pipes_into_import(project, full, other, other_corpus):
    exported = project.run("export").stdout
    assert (
        project.json("export", "--output", "all.jsonl")["exported"] == SIZE
        and project.read("all.jsonl") == exported
    )
    assert {json.loads(line)["schema_version"] for line in exported.splitlines()} == {1}
    assert other.run("import", "-", stdin=exported).stdout == f"Imported {SIZE} entries.\n"
    assert contents(other_corpus) == contents(full)


def test_import_starts_a_store_only_in_a_folder_that_is_named(project):
    project.write("rows.jsonl", _lines(ROWS))
    assert "budmem init" in project.run("import", "rows.jsonl", status=1).stderr
    project.run("--store", "new", "import", "rows.jsonl", "--dry-run")
    assert list(project.files()) == ["rows.jsonl"]
    assert project.json("--store", "new", "import", "rows.jsonl")["counts"]["added"] == 2


def test_a_similar_row_waits_for_a_flag_and_holds_back_no_other(project, memory):
    memory.add(RULE)
    project.write("rows.jsonl", _lines(ROWS))
    done = project.run("import", "rows.jsonl", status=3)
    assert (
        "rows.jsonl:1  jitteraa" in done.stdout
        and "--force" in done.stderr
        and len(memory.entries()) == 2
    )
    project.run("import", "rows.jsonl", "--force", "--only", "another", status=3)
    project.run("import", "rows.jsonl", "--force", "--only", "jitteraa")
    assert len(memory.entries()) == 3


def test_a_row_that_supersedes_an_entry_says_so_and_names_the_flag(project, memory):
    old = memory.add("Lint with flake8.").entry
    project.write(
        "rows.jsonl",
        _lines([{"id": "newlintr", "text": "Lint with ruff.", "supersedes": [old.id]}]),
    )
    done = project.run("import", "rows.jsonl", status=3)
    assert f"supersedes {old.path}:{old.line}  {old.id}" in done.stdout
    assert "--supersede" in done.stderr and "--force" not in done.stderr
    results = project.json("import", "rows.jsonl", "--supersede")["results"]
    assert results == [{"path": "rows.jsonl", "line": 1, "status": "added", "id": "newlintr"}]
    assert memory.get(old.id).superseded


def test_a_failed_export_leaves_the_last_one_whole(project, full, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.write("all.jsonl", "the last export\n")
    before = project.files()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(BudmemError, match="No space left"):
        export_format.write_export(
            Store(project.root), project.root / "all.jsonl", b"half", is_private=False
        )
    assert project.files() == before


@posix_only
def test_an_export_keeps_a_link_and_a_mode_and_may_go_to_a_device(project, full):
    project.write("all.jsonl", "").chmod(0o600)
    (project.root / "link.jsonl").symlink_to("all.jsonl")
    project.run("export", "-o", "link.jsonl")
    assert (project.root / "all.jsonl").stat().st_mode & 0o777 == 0o600
    assert project.run("export", "-o", "/dev/stdout").stdout.startswith(
        project.read("all.jsonl") or "nothing"
    )


@posix_only
def test_a_closed_standard_input_holds_no_entries(project, full):
    command = ["sh", "-c", '"$@" <&-', "sh", *BUDMEM, "import", "-"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert done.stderr == "Warning: The input holds no entries.\n"


def test_a_bad_row_is_named_and_the_rest_are_imported(project, memory):
    memory.add(RULE)
    project.write("rows.jsonl", "{oops\n" + _lines(ROWS[1:]))
    assert "rows.jsonl:1 is skipped" in project.run("import", "rows.jsonl", status=1).stderr
    assert len(memory.entries()) == 2


@posix_only
def test_a_terminal_is_asked(project, memory):
    old = memory.add(RULE).entry
    project.write("rows.jsonl", _lines(ROWS))
    project.at_terminal("import", "rows.jsonl", answers=["r"])
    assert memory.get(old.id).superseded


def test_sync_notes_reports_both_ways(project, full):
    assert (
        project.run("sync", "notes").stdout
        == f"Imported 0 entries.\nSent {SIZE} entries to git notes.\n"
    )
    assert project.json("sync", "notes")["sent"] == []


def test_the_personal_store_never_goes_into_notes(project):
    assert (
        "never goes into a repository" in project.run("sync", "notes", "--global", status=1).stderr
    )


def test_a_missing_mem0_key_is_only_a_warning(project, full):
    done = project.run("sync", "mem0")
    assert done.stderr.startswith("Warning: MEM0_API_KEY is not set") and not done.stdout
