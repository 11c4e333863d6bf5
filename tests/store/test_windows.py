"""What Windows does differently, acted out on any system."""

import os
from pathlib import Path

import pytest

from budmem import BudmemError, Memory
from budmem.errors import GitError
from budmem.store import Store, disk
from budmem.store.git import runner
from tests.support import Project, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(disk, "WINDOWS", True)


def refuse(monkeypatch, owner, name, times, meanwhile=lambda: None):
    original, left = getattr(owner, name), [None] * times

    def call(*arguments):
        if left:
            left.pop()
            meanwhile()
            raise PermissionError(13, "Access is denied")
        return original(*arguments)

    monkeypatch.setattr(owner, name, call)
    return left


@pytest.mark.parametrize(("owner", "name"), [(os, "replace"), (os, "rename"), (Path, "read_bytes")])
def test_a_file_that_is_open_elsewhere_for_a_moment_is_waited_for(
    tmp_path, windows, monkeypatch, owner, name
):
    Project(tmp_path).write_log(
        log_entry("One"), days_ago=400
    )  # outside git, since there is no git.exe to find
    left = refuse(monkeypatch, owner, name, 2)
    with Memory(tmp_path) as memory:
        assert memory.add("Pin the toolchain").status == "added"
        assert len(memory.clean()) == 1 and len(memory.entries()) == 2 and not left


def test_an_editors_save_during_the_wait_is_kept(project, windows, monkeypatch):
    file = project.write("MEMORY.md", "- one\n")
    refuse(monkeypatch, os, "replace", 1, lambda: file.write_bytes(b"- editor\n"))
    Store(project.root).rewrite("MEMORY.md", lambda text: text + "- ours\n")
    assert project.read("MEMORY.md") == "- editor\n- ours\n"


def test_a_listing_without_inodes_does_not_make_files_look_changed(project, memory, monkeypatch):
    class Listed:
        def __init__(self, item):
            self.name, self.path, self.is_dir, self.is_symlink = (
                item.name,
                item.path,
                item.is_dir,
                item.is_symlink,
            )

        def stat(self):
            return os.stat_result((0, 0, 0, 0, 0, 0, os.path.getsize(self.path), 0, 0, 0))

    scandir = os.scandir
    monkeypatch.setattr("budmem.store.listing._TICK_NS", 0)
    project.write_log(log_entry("One"))
    memory.entries()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda folder: map(Listed, scandir(folder)))
        patch.setattr(Store, "read", lambda store, path: pytest.fail(f"{path} was read again"))
        assert len(memory.entries()) == 1


def test_an_index_that_cannot_be_deleted_fails_a_rebuild_and_stops_no_search(
    project, memory, monkeypatch
):
    project.write_log(log_entry("Pin the toolchain"))
    memory.entries()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda path, missing_ok=False: os.rmdir(path))
        with pytest.raises(BudmemError, match="cannot be deleted"):
            memory.index(rebuild=True)
        assert len(memory.search("toolchain")) == 1


@posix_only
def test_a_program_in_the_working_folder_is_not_run(project, windows, monkeypatch, tmp_path):
    for folder, answer in ((project.root, "the clone's"), (tmp_path, "installed")):
        (folder / "git.exe").write_text(f'#!/bin/sh\necho "{answer}"\n')
        (folder / "git.exe").chmod(0o755)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATHEXT", ".com;.exe")
    monkeypatch.setenv("PATH", f".:{tmp_path}")
    assert runner.answer(project.root, "version") == "installed"
    assert disk.find_program("git") == str(tmp_path / "git.exe")
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(GitError, match="not on PATH"):
        runner.run(project.root, "version")
