"""Nothing acknowledged is lost: to other writers, a kill, an editor, or a disk that refuses."""

import itertools
import json
import subprocess
import sys

import pytest

from budmem import BudmemError, Memory
from budmem.store import Store
from tests.support import BUDMEM, Project, day, log_entry, posix_only, unprivileged

pytestmark = pytest.mark.usefixtures("no_model")


def texts(project, **filters):
    with Memory(project.root) as memory:
        return sorted(entry.text for entry in memory.entries(**filters))


def test_sixteen_processes_add_at_once_to_a_new_store(project):
    wanted = [f"Learning number {number}" for number in range(11)] + ["The same text"] * 5
    commands = [[*BUDMEM, "add", "--force", "--json", text] for text in wanted]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, cwd=project.root, **pipes) for command in commands]
    results, notices = zip(*(process.communicate() for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0] * 16, notices
    assert "".join(notices).count("Created a memory store") == 1
    statuses = [json.loads(result)["status"] for result in results]
    assert sorted(statuses) == ["added"] * 12 + ["duplicate"] * 4
    assert texts(project) == sorted(set(wanted))


DIE_AT_STEP = """
import os, sys
left = int(sys.argv.pop(1))
def dying(call):
    def step(*arguments):
        global left
        left -= 1
        return os._exit(99) if left < 0 else call(*arguments)
    return step
os.fsync, os.replace, os.rename = map(dying, (os.fsync, os.replace, os.rename))
from budmem.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        (["add", "Delta is new"], ["Alpha rule", "Beta rule", "Gamma rule"]),
        (
            ["add", "Delta is new", "--supersedes", "aaaa"],
            ["Alpha rule", "Beta rule", "Gamma rule"],
        ),
        (["promote", "bbbb"], ["Alpha rule", "Beta rule", "Gamma rule"]),
        (
            ["edit", "aaaa", "--text", "Alpha rule, reworded"],
            ["Alpha rule", "Beta rule", "Gamma rule"],
        ),
        (["edit", "bbbb", "--merge", "cccc"], ["Alpha rule", "Beta rule", "Gamma rule"]),
        (["forget", "aaaa", "--yes"], ["Beta rule", "Gamma rule"]),
        (["clean"], ["Alpha rule", "Beta rule", "Gamma rule"]),
    ],
    ids=lambda value: " ".join(value[:3]),
)
def test_a_kill_at_any_step_loses_nothing_and_a_second_run_finishes(tmp_path, command, kept):
    def prepared(name):
        project = Project(tmp_path / name)
        project.write("MEMORY.md", "## Project Conventions\n\n- Alpha rule <!-- id:aaaaaaaa -->\n")
        project.write_log(
            log_entry("Alpha rule", id="aaaaaaaa"),
            log_entry("Beta rule", id="bbbbbbbb"),
            days_ago=40,
        )
        project.write_log(log_entry("Gamma rule", id="cccccccc"), days_ago=41)
        return project

    def state(project):
        with Memory(project.root) as memory:
            entries = memory.entries(include_superseded=True)
        return sorted(
            (e.text, e.path, e.log_path or "", e.promoted, e.superseded) for e in entries
        ), set(project.files())

    undisturbed = prepared("undisturbed")
    undisturbed.run(*command)
    for step in itertools.count():
        project = prepared(f"killed-{step}")
        if (
            subprocess.run(
                [sys.executable, "-c", DIE_AT_STEP, str(step), *command], cwd=project.root
            ).returncode
            != 99
        ):
            break
        assert all(text in "\n".join(texts(project, include_superseded=True)) for text in kept)
        project.run(*command, status=None)
        assert state(project) == state(undisturbed)
    assert step >= 3


def test_an_editors_save_during_a_write_is_kept(project):
    file = project.write("MEMORY.md", "- one\n")

    def change(text):
        if "editor" not in text:
            file.write_bytes(b"- one\n- editor\n")
        return text + "- ours\n"

    Store(project.root).rewrite("MEMORY.md", change)
    assert project.read("MEMORY.md") == "- one\n- editor\n- ours\n"


def test_a_held_lock_times_out_and_does_not_stop_readers(project):
    project.write_log(log_entry("One"))
    with Store(project.root).locked():
        assert (
            "held this store's lock"
            in project.run("add", "Two", status=1, env={"BUDMEM_LOCK_TIMEOUT": "0"}).stderr
        )
        assert "One" in project.run("list").stdout


@posix_only
def test_a_disk_that_takes_no_more_leaves_the_log_as_it_was(project):
    import resource

    project.write_log(log_entry("One"))
    before = project.files()
    done = subprocess.run(
        [*BUDMEM, "add", "word " * 2000],
        cwd=project.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "cannot be written: File too large" in done.stderr.splitlines()[-1]
    assert project.files() == before and texts(project) == ["One"]


@posix_only
def test_a_read_only_store_is_searchable_and_refuses_writes(project):
    as_user = unprivileged()
    project.write_log(log_entry("Pin the toolchain"))
    subprocess.run(["chmod", "-R", "a-w", project.root], check=True)
    search, add = (
        subprocess.run(
            [*as_user, *BUDMEM, *words], cwd=project.root, capture_output=True, text=True
        )
        for words in (["search", "toolchain"], ["add", "Something else"])
    )
    subprocess.run(["chmod", "-R", "u+w", project.root], check=True)
    assert "Pin the toolchain" in search.stdout
    assert add.returncode == 1 and add.stderr.endswith("cannot be written to: Permission denied.\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- café\n".encode("latin-1"), "not UTF-8"),
        ("- note\n".encode("utf-16"), "not UTF-8"),
        (b"\n" * 500_001, "500,000 lines"),
        (b"a" * (20 * 1024 * 1024 + 1), "20 MB"),
        (b"<<<<<<< a\n=======\n>>>>>>> b\n", "conflict markers"),
    ],
    ids=["latin-1", "utf-16", "lines", "bytes", "markers"],
)
def test_a_file_that_cannot_be_taken_is_named_never_written_and_stops_no_other(
    project, memory, caplog, content, cause
):
    project.write_log(log_entry("Readable"), days_ago=1)
    file = project.write(f"memory/{day()}.md", content)
    assert [entry.text for entry in memory.entries()] == ["Readable"]
    assert cause in caplog.text and day() in caplog.text
    with pytest.raises(BudmemError, match=cause):
        memory.add("Something new")
    assert file.read_bytes() == content
