"""Repeat one write on a small disk, which is filled to the last byte one step later each time.

This needs a mount namespace of its own, so `test_refusing_disks.py` starts it through `unshare`.
"""

import itertools
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import budmem
from budmem.__main__ import main
from tests.store.writes import KEPT, WRITES, prepared, state
from tests.support import Project

STEPS = (
    "open",
    "os.rename",
    "os.mkdir",
    "os.link",
    "os.remove",
    "sqlite3.connect",
    "subprocess.Popen",
)


def fill_from(step, disk, reached):
    """From that step on, whatever space comes free is taken at once."""
    filler, left = os.open(disk / "filler", os.O_WRONLY | os.O_CREAT), [step]

    def watch(event, arguments):
        if event in STEPS and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            left[0] -= 1
            if left[0] < 0:
                os.write(reached, b"!")
                with suppress(OSError):
                    while os.write(filler, bytes(1 << 20)):
                        pass

    sys.addaudithook(watch)


def run(project, name, outside, step=None):
    """The exit status, the output, and whether the disk was filled. Forking spares the start-up."""
    arguments, stdin = WRITES[name]
    (outside / "stdin").write_text(stdin.replace("TURN", str(step)))
    with (
        open(outside / "stdin") as given,
        open(outside / "said", "w") as said,
        open(outside / "full", "w") as full,
    ):
        if not (child := os.fork()):
            for number, file in enumerate((given, said, said)):
                os.dup2(file.fileno(), number)
            os.chdir(project.root)
            sys.argv[1:] = arguments.split()
            if step is not None:
                fill_from(step, project.root.parent, full.fileno())
            main()
            sys.exit()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    (project.root.parent / "filler").unlink(missing_ok=True)
    return status, (outside / "said").read_text(), bool((outside / "full").read_text())


def try_each_step(name, outside):
    disk = outside / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk], check=True)
    template, project = prepared(outside / "template"), Project(disk / "project")
    before, refusals = template.files(), 0

    def afresh():
        shutil.rmtree(project.root, ignore_errors=True)
        shutil.copytree(template.root, project.root)

    afresh()
    untouched = state(project)
    status, said, _ = run(project, name, outside)
    wanted = state(project)
    assert status == 0 and wanted != untouched, said
    for step in itertools.count():
        afresh()
        status, said, was_filled = run(project, name, outside, step)
        if not was_filled:
            break
        where, now = f"At step {step}: {said}", state(project)
        assert "Traceback" not in said and status in (0, 1), where
        assert all(text in str(now[0]) for text in KEPT), where
        assert all(
            data in (before.get(path), wanted[1].get(path)) for path, data in now[1].items()
        ), where
        if now != wanted:
            refusals += 1
            # A hook always exits 0, and so does an `init` that only git's own settings are missing
            # from.
            assert status or name in ("save a prompt", "init"), where
            assert re.search(r"No space left|disk is full|`git [\w-]+` failed", said), where
            again = run(project, name, outside)
            assert state(project) == wanted, (where, again, state(project), wanted)
    assert refusals or name == "clean", (
        "The disk never stopped the write."
    )  # renaming takes no room
    sys.stdout.write(f"{step} steps, {refusals} refusals\n")


if __name__ == "__main__":
    for module in pkgutil.walk_packages(budmem.__path__, "budmem."):
        if not re.search(r"\.(web|mcp|review|embedding)", module.name):
            import_module(module.name)
    import_module("filelock")
    try_each_step(sys.argv[1], Path(sys.argv[2]))
