import os
import shutil

import pytest

from budmem import Memory
from budmem.recall.index.filters import Filters
from budmem.store import Store, listing
from tests.support import corpus_of, day, interrupt, log_entry

pytestmark = pytest.mark.usefixtures("no_model")


def texts(memory):
    return sorted(entry.text for entry in memory.entries())


def test_a_hand_edit_shows_even_with_the_same_size_and_mtime(project, memory):
    file = project.write("MEMORY.md", "- use npm\n")
    status = file.stat()
    assert texts(memory) == ["use npm"]
    file.write_bytes(b"- use bun\n")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert texts(memory) == ["use bun"]
    file.unlink()
    assert texts(memory) == []


def test_only_changed_files_are_read(project, memory, monkeypatch):
    monkeypatch.setattr("budmem.store.listing._TICK_NS", 0)
    project.write_log(log_entry("One"), days_ago=1)
    memory.entries()
    changed, read, original = project.write_log(log_entry("Two")), [], Store.read
    monkeypatch.setattr(
        Store, "read", lambda store, path: read.append(path) or original(store, path)
    )
    assert texts(memory) == ["One", "Two"] and read == [changed]


def test_a_checkout_shows_at_once(project, memory):
    project.write_log(log_entry("On main"))
    project.commit()
    project.git("switch", "-qc", "other")
    project.write_log(log_entry("On other"))
    assert texts(memory) == ["On other"]
    project.commit()
    project.git("switch", "-q", "main")
    assert texts(memory) == ["On main"] and project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("kept", [0, 50, 4096, 20_000, 60_000])
@pytest.mark.parametrize("filler", [b"", b"\xa5"])
def test_a_damaged_index_is_rebuilt_unasked(project, memory, kept, filler):
    project.write_log(*(log_entry(f"Rule number {number}") for number in range(40)))
    memory.entries()
    memory.close()
    (index,) = (project.root / ".budmem").glob("*.sqlite")
    data = index.read_bytes()
    index.write_bytes(data[:kept] + filler * (len(data) - kept))
    assert len(memory.search("rule", limit=99)) == len(memory.entries()) == 40
    assert memory.add("Something quite different").status == "added"


def test_an_index_that_came_with_a_copy_is_not_opened(project, memory, tmp_path):
    project.write_log(log_entry("One"))
    memory.entries()
    memory.close()
    shutil.copytree(project.root, tmp_path / "copy")
    (foreign,) = (tmp_path / "copy/.budmem").glob("*.sqlite")
    with Memory(tmp_path / "copy") as copy:
        assert texts(copy) == ["One"]
    assert not foreign.exists()


def test_the_folders_readme_and_hidden_files_are_not_memory(project, memory):
    for path in ("README.md", ".draft.md", "notes.txt", "sub/deep.md", "UPPER.MD"):
        project.write(f"memory/{path}", f"- {path}\n")
    assert texts(memory) == ["UPPER.MD", "sub/deep.md"]


def test_a_log_that_is_created_after_a_reader_listed_the_files_stays_in_the_shared_index(
    project, memory, monkeypatch
):
    project.write_log(log_entry("One"), days_ago=1)
    with Memory(project.root) as writer:
        interrupt(
            monkeypatch, listing, "memory_files", lambda: writer.add("Something quite different")
        )
        assert texts(memory) == ["One", "Something quite different"]
        assert len(corpus_of(writer).index.entries(Filters())) == 2


@pytest.mark.parametrize("indexed", [True, False])
def test_a_log_that_is_archived_after_a_reader_listed_the_files_is_still_found(
    project, memory, monkeypatch, indexed
):
    project.write_log(log_entry("Old"), days_ago=40)
    if indexed:
        memory.entries()
    with Memory(project.root) as cleaner:
        interrupt(monkeypatch, listing, "memory_files", cleaner.clean)
        assert [entry.path for entry in memory.entries()] == [f"memory/archive/{day(40)}.md"]


def test_a_log_that_is_moved_just_as_it_is_read_is_found_in_its_new_place(
    project, memory, monkeypatch
):
    path = project.write_log(log_entry("Old"))
    interrupt(
        monkeypatch,
        Store,
        "read",
        lambda: os.rename(project.root / path, project.root / "memory/a.md"),
        before=True,
    )
    assert [entry.path for entry in memory.entries()] == ["memory/a.md"]


def test_logs_that_move_to_a_new_archive_while_they_are_listed_are_found(
    project, memory, monkeypatch
):
    project.write_log(log_entry("Old"), days_ago=40)
    scandir = os.scandir

    def interrupted(folder):
        monkeypatch.setattr(os, "scandir", scandir)
        items = list(scandir(folder))
        memory.clean()
        return items

    monkeypatch.setattr(os, "scandir", interrupted)
    assert list(listing.memory_files(Store(project.root))) == [f"memory/archive/{day(40)}.md"]
