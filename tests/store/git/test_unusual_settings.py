"""budmem under git's less usual settings, and in clones that git refuses or has not filled."""

import subprocess

import pytest

from budmem.store import Store
from budmem.store.git import driver_setup, git, pre_commit_hook
from tests.support import Project, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

# Git's own switch for acting as if another user owned the repository.
OTHER_OWNER = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}


@pytest.fixture
def outdated(project):
    """A branch that removes a name which an entry cites, and a branch `base` before it."""
    project.write_log(log_entry("Load users with fetch_user.", time="23:59"))
    project.write("app.py", "fetch_user()\n")
    project.commit()
    project.git("branch", "base")
    project.write("app.py", "")
    project.commit()
    return project


@pytest.mark.parametrize("command", ["check --base base", "audit --base base", "check --staged"])
def test_a_refused_repository_is_reported_in_gits_words(outdated, command):
    said = outdated.run(*command.split(), env=OTHER_OWNER, status=1).stderr
    assert "safe.directory" in said and "knows no commit" not in said


def test_a_plain_check_says_what_it_leaves_out_in_a_refused_repository(outdated):
    assert "packages are not checked" in outdated.run("check", env=OTHER_OWNER).stderr


def test_a_refused_repository_gives_no_log_the_name_of_a_wrong_branch(project):
    project.write("budmem.toml", "team_logs = true\n")
    project.commit()
    assert "safe.directory" in project.run("add", "Sign tags", env=OTHER_OWNER).stderr
    assert [file.name for file in project.root.glob("memory/2*")] == [f"{day()}.md"]


def test_a_refusal_is_told_from_a_repository_without_commits(project, monkeypatch):
    assert (git.refusal(project.root), git.commit_of(project.root)) == (None, "")
    monkeypatch.setenv(*OTHER_OWNER, "1")
    assert "safe.directory" in git.refusal(project.root)


@pytest.mark.parametrize("variable", ["ICASE", "GLOB"])
def test_the_users_encoding_and_pathspecs_change_no_finding(outdated, variable):
    outdated.git("config", "i18n.logOutputEncoding", "UTF-16")
    done = outdated.run("check", "--base", "base", env={f"GIT_{variable}_PATHSPECS": "1"})
    assert "`fetch_user` is gone" in done.stdout


def test_a_partial_clone_fetches_its_changed_files_in_one_request(project, tmp_path):
    for number in range(6):
        project.write_log(log_entry(f"Step {number}"), days_ago=number)
    project.commit()
    project.git("branch", "base")
    for number in range(6):
        project.write_log(log_entry(f"Step {number} again"), days_ago=number)
    project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", project.root.as_uri(), tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    packs = set(clone.root.glob(".git/objects/pack/*.pack"))
    changes = clone.json("check", "--base", "origin/base")["changes"]
    assert [each["change"] for each in changes] == ["edited"] * 6
    assert len(set(clone.root.glob(".git/objects/pack/*.pack")) - packs) == 1


@posix_only
def test_hooks_that_are_switched_off_are_named_as_the_cause(outdated):
    outdated.git("config", "core.hooksPath", "/dev/null")
    assert "core.hooksPath is /dev/null" in outdated.run("install", "--git-hook", status=1).stderr


def test_a_merge_driver_in_the_users_own_config_counts(outdated, tmp_path, monkeypatch):
    driver_setup.set_up(Store(outdated.root))
    outdated.git("config", "--remove-section", "merge.budmem")
    assert "no merge driver" in driver_setup.missing(Store(outdated.root))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    outdated.git("config", "--global", "merge.budmem.driver", driver_setup.COMMAND)
    assert driver_setup.missing(Store(outdated.root)) is None


def test_a_check_in_gits_config_counts_exactly_if_git_runs_it(outdated):
    outdated.git("config", "hook.memory.command", "budmem check --staged")
    outdated.git("config", "hook.memory.event", "pre-commit")
    # An older git ignores such settings, and has no way to list them.
    listing = subprocess.run(["git", "hook", "list", "pre-commit"], cwd=outdated.root)
    pre_commit_hook.install(Store(outdated.root))
    assert (outdated.root / ".git/hooks/pre-commit").exists() == bool(listing.returncode)
    assert pre_commit_hook.status(Store(outdated.root))[0] == "ok"
