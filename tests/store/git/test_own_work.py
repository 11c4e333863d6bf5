"""What counts as written since a checkpoint, in real repositories."""

import os
import subprocess
import time

import pytest

from budmem.store.git import checkpoints, own_work
from tests.support import Project, posix_only

pytestmark = posix_only

BODY = "".join(f"line {number}\n" for number in range(1, 21))
# The branch `other` changes the top of a.py, and adds a file.
OTHER = (
    "git switch -qc other; sed -i '1i theirs' a.py; echo theirs > c.py; git add .; git commit "
    "-qm o; git switch -q main"
)
MINE = "echo mine >> a.py"
COMMIT = "git commit -qam mine"
ONLY_MINE = {"a.py": ["mine"]}
CONFLICTING = f"{OTHER}; sed -i '1i ours' a.py; {COMMIT}"
OLD_STASH = "echo stashed >> b.py; git stash -q"

# What happened before the checkpoint, what happened after it, and the added lines of each changed
# file.
STORIES = {
    "nothing": ("echo earlier >> a.py; echo earlier > new.py", "true", {}),
    "an edit": ("", MINE, ONLY_MINE),
    "a new file": ("", "mkdir new; echo mine > new/n.py", {"new/n.py": ["mine"]}),
    "an empty file": ("", "touch n.py; git add n.py", {"n.py": []}),
    "a deletion": ("", "rm b.py", {"b.py": []}),
    "beside an earlier edit": ("echo earlier >> a.py", MINE, ONLY_MINE),
    "beside an earlier staged edit": (
        "echo earlier >> a.py; git add a.py",
        f"{MINE}; git add a.py",
        ONLY_MINE,
    ),
    "in an untracked file": ("echo earlier > n.py", "echo mine >> n.py", {"n.py": ["mine"]}),
    "an earlier edit indented": (
        "echo earlier >> a.py",
        "sed -i 's/earlier/  earlier/' a.py",
        {"a.py": []},
    ),
    "other line ends": ("echo earlier >> a.py", r"sed -i 's/$/\r/' a.py", {}),
    "a commit": ("", f"{MINE}; {COMMIT}", ONLY_MINE),
    "an amended commit": ("", f"{MINE}; git commit -qa --amend -m x", ONLY_MINE),
    "a commit of earlier edits": ("echo earlier >> a.py", COMMIT, {}),
    "a commit on a new branch": ("", f"git switch -qc new; {MINE}; {COMMIT}", ONLY_MINE),
    "a commit merged to main": (
        "",
        f"git switch -qc n; {MINE}; {COMMIT}; git switch -q main; git merge -q n",
        ONLY_MINE,
    ),
    "a commit taken back": ("", f"{MINE}; {COMMIT}; git reset -q --hard HEAD~", {}),
    "a checkout": (OTHER, "git switch -q other", {}),
    "a checkout and an edit": (OTHER, f"git switch -q other; {MINE}", ONLY_MINE),
    "a pull": (OTHER, "git pull -q . other", {}),
    "a pull of a later commit": (
        "git clone -q . ../far",
        "(cd ../far; echo theirs >> a.py; git commit -qam far); git pull -q ../far main",
        {},
    ),
    "a pull around an earlier edit": (
        f"{OTHER}; echo earlier >> a.py",
        "git pull -q --autostash . other",
        {},
    ),
    "a commit and a rebase": (OTHER, f"{MINE}; {COMMIT}; git rebase -q other", ONLY_MINE),
    "a commit and a merge": (OTHER, f"{MINE}; {COMMIT}; git merge -q other -m m", ONLY_MINE),
    "a rebase of earlier commits": (f"{OTHER}; {MINE}; {COMMIT}", "git rebase -q other", {}),
    "a merge in progress": (f"{OTHER}; {MINE}; {COMMIT}", "git merge -q --no-commit other", {}),
    "a conflict": (CONFLICTING, "! git merge -q other", {}),
    "an edit in a merge": (
        CONFLICTING,
        f"! git merge -q other; {MINE}",
        ONLY_MINE,
    ),
    "an edit in a merge that is then committed": (
        CONFLICTING,
        f"! git merge -q other; sed -i '/^[<=>]/d' a.py; {MINE}; {COMMIT}",
        ONLY_MINE,
    ),
    "an earlier merge that is committed": (
        f"{OTHER}; {MINE}; {COMMIT}; git merge -q --no-commit other",
        COMMIT,
        {},
    ),
    "a commit and an expiry of the reflog": (
        "git commit -q --amend -m again",
        f"{MINE}; {COMMIT}; git -c gc.reflogExpireUnreachable=now gc -q",
        ONLY_MINE,
    ),
    "an aborted merge": (
        f"{CONFLICTING}; ! git merge -q other",
        "git merge --abort",
        {},
    ),
    "a squash": (OTHER, "git merge -q --squash other; git commit -qm s", {}),
    "a cherry-pick": (OTHER, "git cherry-pick other", {}),
    "a file of another branch": (OTHER, "git checkout -q other -- a.py c.py", {}),
    "a packed file of another branch": (
        f"{OTHER}; git gc -q",
        f"git checkout -q other -- a.py; {MINE}",
        ONLY_MINE,
    ),
    "a soft reset": (f"echo earlier >> a.py; {COMMIT}", "git reset -q --soft HEAD~", {}),
    "a hard reset": (f"sed -i 3d a.py; {COMMIT}; sed -i 5d a.py", "git reset -q --hard HEAD~", {}),
    "a stash": ("sed -i 3d a.py", "git stash -q", {}),
    "an earlier stash": (
        "echo earlier | tee -a a.py > n.py; git stash -qu",
        "git stash pop -q",
        {},
    ),
    "an earlier stash and an edit": (
        "echo earlier >> a.py; git stash -q",
        f"git stash pop -q; {MINE}",
        ONLY_MINE,
    ),
    "an edit stashed and popped": ("", f"{MINE}; git stash -q; git stash pop -q", ONLY_MINE),
    "a stash and a pull": (
        f"{OTHER}; echo earlier >> a.py",
        "git stash -q; git pull -q . other",
        {},
    ),
    "a stash popped onto an equal line": (
        f"echo earlier >> a.py; git stash -q; sed -i '1i earlier' a.py; {COMMIT}",
        "git stash pop -q",
        {},
    ),
    "a deletion of a file that an old stash lacks": (
        f"{OLD_STASH}; echo n > n.py; git add .; {COMMIT}",
        "rm n.py",
        {"n.py": []},
    ),
    "a line that an old stash still has": (
        f"{OLD_STASH}; sed -i 3d a.py; {COMMIT}",
        "echo 'line 3' >> a.py",
        {"a.py": ["line 3"]},
    ),
    "an aborted rebase": (f"{CONFLICTING}; ! git rebase -q other", "git rebase --abort", {}),
    "a line that an earlier rebase dropped": (
        f"{CONFLICTING}; ! git rebase -q other; sed -i '/^[<=>o]/d' a.py; echo kept >> a.py;"
        " git add .; GIT_EDITOR=true git rebase --continue",
        "echo ours >> a.py",
        {"a.py": ["ours"]},
    ),
    "a merge of sides that add an equal line": (
        f"{OTHER}; echo theirs >> a.py; {COMMIT}",
        f"git merge -q --no-commit other; {COMMIT}",
        {},
    ),
    "a conflict that shows its base": (
        f"git switch -qc o; echo theirs > b.py; {COMMIT}; git switch -q main; echo ours > b.py;"
        f" {COMMIT}",
        "! git -c merge.conflictStyle=diff3 merge -q o",
        {},
    ),
    "a reflog entry without a message": (
        "git reflog expire --expire=now --all",
        f"git update-ref HEAD $(git commit-tree -p HEAD -m x HEAD:); {MINE}; {COMMIT}",
        ONLY_MINE,
    ),
    "a checkout of a branch that ignores less": (
        f"git switch -qc o; echo x.py > .gitignore; git add .; {COMMIT}; echo built > x.py",
        "git switch -q main",
        {},
    ),
    "an ignored file": ("echo .env > .gitignore", "echo secret > .env", {}),
    "a file no longer ignored": (
        "echo .env > .gitignore; echo s > .env",
        "echo x > .gitignore",
        {".gitignore": ["x"]},
    ),
    "a binary file": ("", r"printf 'a\0b' > image.png", {"image.png": []}),
    "a huge file": ("", "seq 300000 > data.csv", {"data.csv": []}),
    "an earlier huge file": ("seq 300000 > data.csv", "true", {}),
    "a link out": ("echo secret > ../outside", "ln -s ../outside link", {"link": ["../outside"]}),
    "a named pipe": ("", "rm b.py; mkfifo b.py", {"b.py": []}),
    "odd names": (
        "",
        "echo mine | tee 'a b*é.py' > 'two\nlines'",
        {"a b*é.py": ["mine"], "two\nlines": ["mine"]},
    ),
    "a nested repository": ("", "git init -q inner; echo mine > inner/n.py", {}),
}


def shell(project, script):
    subprocess.run(["sh", "-ec", script], cwd=project.root, check=True, capture_output=True)


def checkpoint(project):
    """The clock of a file system is coarser than Python's."""
    time.sleep(0.02)
    taken = checkpoints.unpacked(checkpoints.packed(checkpoints.take(project.root)))
    time.sleep(0.02)
    return taken


def added(project, start):
    return {
        file.path: list(file.added.values()) for file in own_work.since(project.root, start).change
    }


@pytest.fixture
def repo(project):
    project.write("a.py", BODY)
    project.write("b.py", "b\n")
    project.commit()
    return project


@pytest.mark.parametrize("name", STORIES)
def test_only_what_was_written_since_counts(repo, name):
    before, after, expected = STORIES[name]
    shell(repo, before)
    start = checkpoint(repo)
    shell(repo, after)
    assert added(repo, start) == expected


def test_a_repository_needs_no_commit(project):
    project.write("earlier.py", "earlier\n")
    start = checkpoint(project)
    project.write("a.py", "mine\n")
    assert added(project, start) == ONLY_MINE
    project.commit()
    assert added(project, start) == ONLY_MINE


def test_of_two_equal_lines_the_new_one_is_named(repo):
    start = checkpoint(repo)
    repo.write("a.py", BODY.replace("line 15\n", "line 15\nline 2\n"))
    (file,) = own_work.since(repo.root, start).change
    assert file.added == {16: "line 2"}


def test_a_renamed_file_s_lines_are_both_removed_and_added(repo):
    start = checkpoint(repo)
    repo.git("mv", "b.py", "c.py")
    old, new = own_work.since(repo.root, start).change
    assert (old.path, old.removed, new.path, new.added) == ("b.py", {1: "b"}, "c.py", {1: "b"})


@pytest.mark.parametrize("stashed", ["a.py", "b.py"])
def test_an_old_stash_does_not_hide_that_a_line_has_moved(repo, stashed):
    shell(repo, f"echo stashed >> {stashed}; git stash -q; {MINE}; echo more >> a.py; {COMMIT}")
    start = checkpoint(repo)
    shell(repo, "sed -i /mine/d a.py; echo mine > c.py")
    old, new = own_work.since(repo.root, start).change
    assert (old.removed, new.added) == ({21: "mine"}, {1: "mine"})


def test_files_past_the_limit_are_known_by_name(repo):
    for number in range(600):
        repo.write(f"earlier/{number}.py", "earlier\n")
    start = checkpoint(repo)
    for number in range(own_work.MOST_FILES + 5):
        repo.write(f"new/{number}.py", "mine\n")
    work = own_work.since(repo.root, start)
    assert {file.path.split("/")[0] for file in work.change} == {"new"}
    assert len(work.change) == own_work.MOST_FILES + 5
    assert sum(file.is_read for file in work.change) >= own_work.MOST_FILES // 2
    assert work.left_out


def test_a_folder_of_generated_files_does_not_crowd_out_an_edit(repo):
    start = checkpoint(repo)
    for number in range(own_work.MOST_FILES + 5):
        repo.write(f"build/{number}.js", "generated\n")
    repo.write("src/new.py", "mine\n")
    assert added(repo, start)["src/new.py"] == ["mine"]


def test_a_file_that_git_stores_through_a_filter_does_not_differ_for_that(repo):
    repo.git("config", "filter.upper.clean", "tr a-z A-Z")
    repo.write(".gitattributes", "*.dat filter=upper\n")
    repo.write("a.dat", "data\n")
    repo.commit()
    start = checkpoint(repo)
    assert not own_work.differing(repo.root, start, ["a.dat"])
    repo.write("a.dat", "other\n")
    assert own_work.differing(repo.root, start, ["a.dat"])


def test_deletions_past_the_limit_are_not_taken_for_later_ones(repo):
    paths = [f"old/{number}.py" for number in range(own_work.MOST_FILES + 5)]
    for path in paths:
        repo.write(path, "old\n")
    repo.commit()
    shell(repo, "rm -r old")
    start = checkpoint(repo)
    assert (added(repo, start), own_work.differing(repo.root, start, paths)) == ({}, set())


def test_nothing_is_written_to_the_repository_and_no_text_is_kept(repo):
    def state():
        return {path: path.read_bytes() for path in repo.root.rglob("*") if path.is_file()}

    repo.write("notes.txt", "a-private-line\n")
    os.utime(repo.root / "b.py", (0, 0))  # git would refresh its index for this
    before = state()
    start = checkpoint(repo)
    own_work.since(repo.root, start)
    assert state() == before
    assert "a-private-line" not in repr(start)


def test_a_worktree_has_its_own_history(repo, tmp_path):
    repo.git("worktree", "add", "-q", tmp_path / "second")
    second = Project((tmp_path / "second").resolve())
    start = checkpoint(second)
    shell(repo, "echo elsewhere >> b.py; git commit -qam elsewhere")
    shell(second, f"{MINE}; {COMMIT}; git rebase -q main")
    assert added(second, start) == ONLY_MINE
