import os
import random
import shutil
from pathlib import Path

import pytest

from budmem import Memory
from budmem.markdown.parse import parse
from tests.clones import clones, pull, texts, unmerged
from tests.support import Project, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

A, B, C = (
    log_entry(f"Rule {word}", time=f"1{n}:00", id=word)
    for n, word in enumerate(["alpha", "beta", "gamma"])
)
ALL = ["Rule alpha", "Rule beta", "Rule gamma"]
OLD = f"memory/{day(40)}.md"


def diverge(one, other):
    """Both have a log with one entry, and each appends another."""
    one.write_log(A)
    one.commit()
    pull(other, one)
    one.write_log(A, C)
    one.commit()
    return other.write_log(A, B)


def logged(clone, path):
    return [entry.text for entry in parse(clone.read(path), path).entries]


def test_two_clones_add_and_promote_on_one_day_and_pull_from_each_other(project, tmp_path):
    project.run("init")
    project.commit()
    project.git("clone", "-q", ".", tmp_path / "other")
    other = Project(tmp_path / "other")
    assert "budmem init" in other.run("status").stderr
    assert other.json("init")["changed"] == []
    for clone, text in ((project, "Pin the Go toolchain"), (other, "Orders live in Postgres")):
        clone.run("promote", clone.json("add", text, "--category", "convention")["entry"]["id"])
        clone.commit()
    pull(project, other)
    pull(other, project)
    entries = project.json("list")["entries"]
    assert entries == other.json("list")["entries"]
    assert [(entry["path"], entry["log_path"]) for entry in entries] == [
        ("MEMORY.md", f"memory/{day()}.md")
    ] * 2


@pytest.mark.parametrize("how", ["merge", "rebase", "cherry-pick", "stash"])
def test_appends_merge_however_git_combines_them(tmp_path, how):
    one, other = clones(tmp_path)
    path = diverge(one, other)
    other.git("fetch", "-q")
    if how == "stash":
        other.git("stash")
        other.git("merge", "origin/main")
        other.git("stash", "pop")
    else:
        other.commit()
        other.git(how, "origin/main")
    assert logged(other, path) == ALL


def test_appends_merge_in_a_worktree_with_the_store_in_a_subfolder_and_other_line_ends(tmp_path):
    folder = "team's notes"
    (main,) = clones(tmp_path, 1, folder=folder)
    main.git("worktree", "add", "-q", tmp_path / "tree")
    tree, path = Project(tmp_path / "tree"), f"{folder}/memory/archive/2026-01-02.MD"
    main.write(path, f"\ufeff{A}\n{C}".replace("\n", "\r\n"))
    tree.write(path, B)
    main.commit()
    tree.commit()
    assert tree.json("--store", folder, "status")["advice"] == []
    tree.git("merge", "main")
    assert tree.read(path) == f"\ufeff{A}\n{B}\n{C}"


def test_a_conflict_has_the_marker_size_of_the_attributes(tmp_path):
    one, other = clones(tmp_path)
    other.write(".git/info/attributes", "*.md conflict-marker-size=11\n")
    for clone, text in ((one, "> One"), (other, "> Other")):
        path = clone.write_log(A.replace("> Rule", text), B)
        clone.commit()
    pull(other, one, check=False)
    assert unmerged(other) == [path]
    assert other.read(path).endswith(f"---\n{'>' * 11} theirs\n\n{B}")


@posix_only
@pytest.mark.parametrize("script", [None, "exit 1", "exit 2", "kill -9 $$"])
def test_without_a_working_budmem_git_merges_by_line(tmp_path, monkeypatch, script):
    one, other = clones(tmp_path)
    path = diverge(one, other)
    other.commit()
    other.git("fetch", "-q")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    if script:
        Project(tmp_path).write("bin/budmem", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    other.git("merge", "origin/main", check=False)
    assert unmerged(other) == [path]
    assert all(text in other.read(path) for text in (*ALL, "<<<<<<< ours"))


@pytest.mark.parametrize("middle", [b"caf\xe9\n" * 3, b"\n" * 500_001], ids=["latin-1", "too long"])
def test_a_file_that_cannot_be_read_is_merged_by_line(project, middle):
    project.write("budmem.toml", "the driver opens no store")
    for name, (first, last) in {
        "base": (b"a", b"z"),
        "ours": (b"A", b"z"),
        "theirs": (b"a", b"Z"),
    }.items():
        project.write(name, b"%s\n%s%s\n" % (first, middle, last))
    assert "merged by line" in project.run("merge-driver", "base", "ours", "theirs").stderr
    assert (project.root / "ours").read_bytes() == b"A\n%sZ\n" % middle
    assert sorted(os.listdir(project.root)) == [".git", "base", "budmem.toml", "ours", "theirs"]


def test_a_binary_file_is_left_in_conflict(project):
    for name in ("base", "ours", "theirs"):
        project.write(name, name.encode("utf-16"))
    project.run("merge-driver", "base", "ours", "theirs", status=3)
    assert Path(project.root, "ours").read_text("utf-16") == "ours"


def test_what_each_side_forgets_is_remembered_by_both(tmp_path):
    one, other = clones(tmp_path)
    one.write_log(A, B, C)
    one.commit()
    pull(other, one)
    for clone, entry_id in ((one, "alpha"), (other, "beta")):
        with Memory(clone.root) as memory:
            memory.forget(entry_id)
        clone.commit()
    pull(one, other)
    assert texts(one) == ["Rule gamma"]
    assert {"alpha", "beta"} < set(one.read("memory/.forgotten").split())


def act(rng, clone, number, expected):
    """One random step. Anyone may promote an entry that never changes; only authors edit others."""
    with Memory(clone.root) as memory:
        entries = sorted(memory.entries(), key=lambda entry: entry.text)
        own = [entry for entry in entries if entry.tags == (f"by{number}",)]
        shared = [entry for entry in entries if entry.tags == ("shared",)]
        step, word = (
            rng.choice(["add", "add", "add", "promote", "edit", "forget", "clean"]),
            rng.getrandbits(40),
        )
        if step == "promote" and shared:
            entry = memory.promote(rng.choice(shared).id)
            expected[entry.id] = entry.text, True
        elif step == "edit" and own:
            entry = memory.edit(rng.choice(own).id, text=f"Changed to w{word:x}")
            expected[entry.id] = entry.text, False
        elif step == "forget" and (recent := [entry for entry in own if entry.date == day()]):
            del expected[memory.forget(rng.choice(recent).id).id]
        elif step != "clean" or not memory.clean():
            fields = {
                "services": rng.choice(["api", "web"]),
                "tags": rng.choice(["shared", f"by{number}"]),
            }
            age = rng.choice([0, 0, 40]) * (clone.root / OLD).exists()
            text, date = f"Note w{word:x}\n\n---\nmore", day(age)
            entry = memory.add(text, category="pattern", date=date, force=True, **fields).entry
            expected[entry.id] = text, False
    clone.git("add", "-A")
    clone.git("commit", "--allow-empty", "-m", step)


def sync(clone, other):
    pull(clone, other, check=False)
    if unmerged(clone):
        assert all(day(40) in path for path in unmerged(clone)), (
            "only archiving is beyond the driver"
        )
        clone.run("resolve")
        clone.git("commit", "--no-edit")


@pytest.mark.parametrize("seed", range(int(os.environ.get("MERGE_HISTORIES", 2))))
def test_random_histories_in_three_clones_converge(tmp_path, seed):
    rng, team, expected = random.Random(seed), clones(tmp_path, 3), {"alpha": ("Rule alpha", False)}
    team[0].write_log(A, days_ago=40)
    team[0].commit()
    for clone in team[1:]:
        pull(clone, team[0])
    for _ in range(30):
        number = rng.randrange(3)
        act(rng, team[number], number, expected)
        if rng.random() < 0.3:
            sync(*rng.sample(team, 2))
    for number, other in ((0, 1), (0, 2), (1, 0), (2, 0)):
        sync(team[number], team[other])
    for clone in team:
        with Memory(clone.root) as memory:
            assert {
                entry.id: (entry.text, entry.promoted) for entry in memory.entries()
            } == expected
        files = [path for path in clone.files() if path.endswith(".md") and "README" not in path]
        written = sorted(
            entry.id for path in files for entry in parse(clone.read(path), path).entries
        )
        assert written == sorted(
            [*expected, *(name for name, (_, promoted) in expected.items() if promoted)]
        )


def test_a_merge_says_when_a_bullet_misses_the_other_sides_rewording(project):
    base = log_entry("Use npm", title="Installs", id="aaaa2222")
    project.write("base", base)
    project.write("ours", base.replace("Installs", "Installs [PROMOTED]"))
    project.write("theirs", base.replace("npm", "pnpm"))
    done = project.run("merge-driver", "base", "ours", "theirs", "7", "memory/2026-01-02.md")
    assert project.read("ours") == project.read("theirs").replace("Installs", "Installs [PROMOTED]")
    assert "budmem edit aaaa2222" in done.stderr
