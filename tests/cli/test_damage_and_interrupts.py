"""Damaged files, closed streams and slips end in a result or in one line that names the cause."""

import sqlite3
import subprocess
import sys
import unicodedata
from contextlib import closing

import pytest

from budmem import BudmemError
from budmem.store import Store
from budmem.store.local import inbox, recall_counts
from tests.support import BUDMEM, day, log_entry, posix_only, unprivileged

pytestmark = pytest.mark.usefixtures("no_model")


def damage(file, old, new):
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))


def test_an_ignore_file_that_a_full_disk_left_empty_is_written_again(project, memory):
    project.write(".budmem/.gitignore", "")
    memory.add("Pin the toolchain")
    assert ".budmem" not in project.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"section"', b'"sectmon"'),
        (b'"section"', b'"section '),
        (b'"section"', b'"sect\xffon"'),
        (b'[2,"Tools",1]', b'[2,"Tools"}1]'),
        (b"CREATE TABLE files", b"CREATE T\xffBLE files"),
        (b"porter ascii", b"p\xffrter ascii"),
    ],
)
@pytest.mark.parametrize("edited", [False, True])
def test_one_changed_byte_in_the_index_brings_a_rebuild(project, memory, old, new, edited):
    project.write("MEMORY.md", "## Tools\n\n- Pin the toolchain <!-- id:aaaa -->\n")
    project.write_log(log_entry("Pin the toolchain", id="aaaa"))
    memory.entries()
    memory.close()
    damage(next(project.root.glob(".budmem/*.sqlite")), old, new)
    if edited:
        project.write_log(log_entry("Pin the toolchain", id="aaaa", tags="rust"))
    assert [hit.entry.id for hit in memory.search("toolchain")] == ["aaaa"]
    assert memory.add("Queues are durable").status == "added"


@pytest.mark.parametrize("table", ["entries", "places"])
@pytest.mark.parametrize("command", ["status", "clean --dry-run", "show aaaa", "list", "context"])
def test_damage_to_an_old_entry_changes_no_report(project, table, command):
    project.write("MEMORY.md", "## Tools\n\n- Pin the Rust toolchain <!-- id:aaaa -->\n")
    project.write(
        f"memory/{day(90)}.md",
        log_entry("Pin the toolchain", id="aaaa") + log_entry("Old", id="bbbb"),
    )
    project.write_log(*(log_entry(f"Recent number {number}") for number in range(6)))
    before = project.run(*command.split()).stdout
    with closing(sqlite3.connect(next(project.root.glob(".budmem/*.sqlite")))) as db, db:
        assert db.execute(f"UPDATE {table} SET data = '{{' WHERE id IN ('aaaa', 'bbbb')").rowcount
    assert project.run(*command.split()).stdout == before


def test_a_bug_is_not_taken_for_damage(project, memory, monkeypatch):
    project.write_log(log_entry("One"))
    calls = []
    monkeypatch.setattr(
        "budmem.recall.index.filters.Filters.sql", lambda filters: calls.append(1) + 1
    )
    with pytest.raises(TypeError):
        memory.entries()
    assert calls == [1]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("inbox", b'"reason"', b'"reasom"'),
        ("inbox", b'"reason"', b'"reason '),
        ("inbox", b'"reason"', b'"reas\xffn"'),
        ("inbox", b"CREATE TABLE", b"CREATE T\xffBLE"),
        ("uses", b"aaaa", b"aa\xffa"),
    ],
)
def test_damaged_local_state_is_named_with_what_mends_it(project, name, old, new):
    from budmem.agents.setup.doctor import examine

    def probe():
        return next(each for each in examine(lambda: project.root) if each.name == "local state")

    project.write("MEMORY.md", "- One\n")
    store = Store(project.root)
    inbox.put(store, [inbox.Item("bbbb", "Two", inbox.SAID)])
    recall_counts.record(store, ["aaaa"])
    assert probe().status == "ok"
    damage(file := store.state_dir / f"{name}.sqlite", old, new)
    if name == "inbox":
        with pytest.raises(BudmemError, match=r"inbox\.sqlite is damaged\. Move it away"):
            inbox.waiting(store)
    found = probe()
    assert found.status == "failed" and str(file) in found.message and found.fix.startswith("mv ")
    file.unlink()
    assert probe().status == "ok"


@pytest.mark.parametrize(("verb", "status"), [("status", 130), ("hook", 0)])
def test_an_interrupt_while_modules_load_is_quiet(project, verb, status):
    program = """
import sys
from budmem.__main__ import main
class Interrupt:
    def find_spec(*arguments):
        raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt)
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", program, verb], cwd=project.root, capture_output=True
    )
    assert (done.returncode, done.stderr) == (status, b"")


@posix_only
@pytest.mark.parametrize(
    "command", ["import - <&-", "hook <&-", "hook >&-", "mcp <&- >&-", "status >&- 2>&-"]
)
def test_a_closed_stream_is_as_an_empty_one(project, command):
    project.write("MEMORY.md", "- One\n")
    closed, empty = (
        subprocess.run(
            ["sh", "-c", f'"$@" {words}', "sh", *BUDMEM],
            cwd=project.root,
            input=b'{"hook_event_name": "SessionStart"}',
            capture_output=True,
        )
        for words in (command, command.replace("&-", "/dev/null"))
    )
    assert (closed.returncode, closed.stderr) == (empty.returncode, empty.stderr)


@posix_only
def test_a_log_folder_that_cannot_be_entered_is_named_and_the_rest_is_searched(project):
    as_user = unprivileged()
    project.write("MEMORY.md", "- Pin the toolchain\n")
    project.write_log(log_entry("One"))
    (project.root / "memory").chmod(0o444)
    done = subprocess.run(
        [*as_user, *BUDMEM, "search", "toolchain"], cwd=project.root, capture_output=True, text=True
    )
    (project.root / "memory").chmod(0o755)
    assert (
        "Pin the toolchain" in done.stdout
        and "memory cannot be read: Permission denied." in done.stderr
    )


@posix_only
def test_the_longest_name_finds_a_place_in_the_archive(project, memory):
    name = f"2020-01-02-{'a' * 241}.md"
    for path in (name, f"archive/{name}", "2020-01-03.md"):
        project.write(f"memory/{path}", "- One\n")
    assert list(memory.clean().values()) == [
        "memory/archive/2020-01-02~2.md",
        "memory/archive/2020-01-03.md",
    ]


def test_a_write_that_would_cross_the_limit_says_so(project, memory, monkeypatch):
    monkeypatch.setattr("budmem.store.store.MAX_FILE_LINES", 12)
    project.write_log(log_entry("One"))
    with pytest.raises(BudmemError, match=f"This would take memory/{day()}.md past the limit"):
        memory.add("Pin the toolchain")


def test_index_says_that_it_had_no_model(project, memory):
    project.write_log(log_entry("One"))
    assert project.json("index") == {"entries": 1, "model": False}
    assert project.run("index").stdout == "Indexed 1 entry by keywords only\n"
    assert memory.index() == 1


@pytest.mark.parametrize(("written", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_path_matches_however_its_accents_are_encoded(project, memory, written, stored):
    link, path = (unicodedata.normalize(form, "app/café.py") for form in (written, stored))
    project.write(path, "first_line = 1\n")
    project.write_log(
        log_entry("Linked", links=link), log_entry(f"Named in {link}"), log_entry("Other")
    )
    project.commit()
    notes = memory.context(file=path, detail="files")
    assert "Linked" in notes and "Named" in notes and "first_line" in notes and "Other" not in notes


def test_a_link_to_no_file_is_kept_with_a_warning(project, memory, caplog):
    project.write("app/http.py", "")
    entry = memory.add(
        "Pin the toolchain", links=["app/http.py:3", "app/http.py#get", "app/", "lib/*.py", "a.py"]
    ).entry
    assert "a.py" in entry.links and memory.edit(entry.id, links=["b.py:7"]).links == ("b.py:7",)
    memory.edit(entry.id, tags=["rust"])
    assert [line.split()[4] for line in caplog.messages if line.startswith("There is no file")] == [
        "a.py",
        "b.py",
    ]


def test_doctor_installs_extras_into_this_environment_as_the_project_declares_them(monkeypatch):
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    from budmem.agents.setup import doctor

    monkeypatch.setattr(doctor, "find_spec", lambda name: None)
    declared = {(each.name, each.specifier) for each in map(Requirement, requires("budmem"))}
    fixes = [probe.fix for probe in doctor.extras()]
    advised = [
        Requirement(each)
        for fix in fixes
        for each in fix.partition(" install ")[2].split('"')[1::2]
    ]
    assert len(fixes) == 3 and len(advised) == 5 and all(sys.executable in fix for fix in fixes)
    assert {(each.name, each.specifier) for each in advised} <= declared
