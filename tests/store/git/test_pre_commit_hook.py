import os
import shutil
import subprocess
import sys

import pytest

from budmem.errors import StoreError
from budmem.store import Store
from budmem.store.git import pre_commit_hook
from tests.secrets.samples import GITHUB
from tests.support import Project, posix_only

pytestmark = posix_only

HOOKS = {
    "exit": "#!/bin/sh\nbasename $0 > ran\nexit 0\n",
    "exec": "#!/usr/bin/env bash\nset -eu\nexec touch ran\n",
    "python": f"#!{sys.executable}\nopen('ran', 'w')\n",
    "no first line": "touch ran\n",
}


def commits(project, text, path="MEMORY.md", **env):
    project.write(path, f"- {text}\n")
    project.git("add", "--", path)
    command = [shutil.which("git"), "commit", "-qm", "Change"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, env={**os.environ, **env})
    assert GITHUB.encode() not in done.stdout + done.stderr
    return done.returncode == 0


def write_hook(project, text, path=".git/hooks/pre-commit", mode=0o755):
    hook = project.write(path, text)
    hook.chmod(mode)
    return hook


def test_the_hook_stops_a_secret_until_it_is_removed(project):
    store = Store(project.root)
    assert pre_commit_hook.install(store).startswith("Wrote .git/hooks/pre-commit")
    assert "already" in pre_commit_hook.install(store)
    assert not commits(project, GITHUB)
    assert commits(project, "Use tabs")
    assert pre_commit_hook.uninstall(store) == "Removed .git/hooks/pre-commit"
    assert pre_commit_hook.uninstall(store) is None
    assert commits(project, GITHUB)


@pytest.mark.parametrize("text", HOOKS.values(), ids=HOOKS)
def test_an_earlier_hook_still_runs_and_comes_back_as_it_was(project, text):
    hook = write_hook(project, text, mode=0o750)
    names = set(os.listdir(hook.parent))
    pre_commit_hook.install(Store(project.root))
    assert not commits(project, GITHUB)
    assert commits(project, "Use tabs")
    assert project.read("ran") in ("", "pre-commit\n")
    pre_commit_hook.uninstall(Store(project.root))
    assert (hook.read_text(), hook.stat().st_mode & 0o777, set(os.listdir(hook.parent))) == (
        text,
        0o750,
        names,
    )


def test_an_earlier_hook_can_still_refuse(project):
    write_hook(project, f"#!{sys.executable}\nraise SystemExit(1)\n")
    pre_commit_hook.install(Store(project.root))
    assert not commits(project, "Use tabs")


def test_a_hook_that_was_switched_off_stays_off(project):
    write_hook(project, "#!/bin/sh\nexit 1\n", mode=0o644)
    pre_commit_hook.install(Store(project.root))
    assert commits(project, "Use tabs")


def test_a_linked_hook_is_not_written_through(project):
    script = write_hook(project, HOOKS["exec"], "scripts/hook")
    (project.root / ".git/hooks/pre-commit").symlink_to("../../scripts/hook")
    pre_commit_hook.install(Store(project.root))
    assert commits(project, "Use tabs") and (project.root / "ran").exists()
    assert script.read_text() == HOOKS["exec"]


def test_a_hook_that_depends_on_its_name_is_not_renamed(project):
    hook = write_hook(project, text := "#!/usr/bin/env ruby\nrun(File.basename($0))\n")
    with pytest.raises(StoreError, match="check --staged"):
        pre_commit_hook.install(Store(project.root))
    assert hook.read_text() == text


def test_a_shared_hooks_path_is_kept_and_a_teammate_without_budmem_can_commit(project, tmp_path):
    project.git("config", "core.hooksPath", ".githooks")
    pre_commit_hook.install(Store(project.root))
    assert project.git("config", "core.hooksPath") == ".githooks\n"
    assert not commits(project, GITHUB)
    (tools := tmp_path / "tools").mkdir()
    (tools / "dirname").symlink_to(shutil.which("dirname"))
    assert commits(project, GITHUB, PATH=str(tools))


def test_hooks_of_all_repositories_are_left_alone(project, home):
    project.git("config", "--global", "core.hooksPath", home / "hooks")
    with pytest.raises(StoreError, match="other repositories"):
        pre_commit_hook.install(Store(project.root))
    assert not (home / "hooks").exists()


def test_two_stores_in_subfolders_are_checked_from_a_worktree(project, tmp_path):
    first, second = "it's $(a) store", "docs"
    assert commits(project, "Use tabs", f"{first}/MEMORY.md") and commits(
        project, "Use tabs", f"{second}/MEMORY.md"
    )
    for folder in (first, second):
        pre_commit_hook.install(Store(project.root / folder))
    project.git("worktree", "add", "-q", tmp_path / "other")
    other = Project(tmp_path / "other")
    assert not commits(other, GITHUB, f"{first}/MEMORY.md")
    pre_commit_hook.uninstall(Store(other.root / first))
    assert commits(other, GITHUB, f"{first}/MEMORY.md")
    assert not commits(other, GITHUB, f"{second}/MEMORY.md")


def test_a_commit_of_all_tracked_files_is_checked_as_it_will_be(project):
    assert commits(project, "Use tabs")
    pre_commit_hook.install(Store(project.root))
    project.write("MEMORY.md", f"- {GITHUB}\n")
    project.git("commit", "-qam", "Change", check=False)
    assert project.git("show", "HEAD:MEMORY.md") == "- Use tabs\n"


def manager(name):
    path = os.environ.get(f"BUDMEM_TEST_{name.upper()}") or shutil.which(
        name, path=os.path.dirname(sys.executable)
    )
    return pytest.param(
        name, path, marks=pytest.mark.skipif(not path, reason=f"needs {name}"), id=name
    )


HUSKY, LEFTHOOK, PRE_COMMIT = map(manager, ("husky", "lefthook", "pre-commit"))
OWN_HOOK = {
    "husky": (".husky/pre-commit", "touch ran\n"),
    "lefthook": ("lefthook.yml", "pre-push:\n  commands:\n    own:\n      run: touch ran\n"),
    "pre-commit": (
        ".pre-commit-config.yaml",
        "repos:\n- repo: local\n  hooks:\n  - "
        "{id: own, name: own, entry: touch ran, language: system}\n",
    ),
}


def set_up(project, name, program):
    subprocess.run(
        [program, *["install"] * (name != "husky")],
        cwd=project.root,
        capture_output=True,
        check=True,
    )


def managed(project, name, program):
    project.run("init")
    project.write(*OWN_HOOK[name])
    project.commit()
    set_up(project, name, program)


def diagnosis(project):
    checks = project.json("doctor", status=None)["checks"]
    return next(
        ((each["status"], each["fix"]) for each in checks if each["name"] == "git hook"), None
    )


@pytest.mark.parametrize(("name", "program"), [HUSKY, PRE_COMMIT])
def test_the_check_outlives_a_hook_manager_that_sets_itself_up_again(
    project, no_model, name, program
):
    managed(project, name, program)
    before = project.read(OWN_HOOK[name][0])
    assert diagnosis(project) is None
    project.run("install", "--git-hook")
    set_up(project, name, program)
    assert not commits(project, f"Deploy with {GITHUB}") and commits(project, "Deploy from main")
    assert (project.root / "ran").exists() and diagnosis(project) == ("ok", None)
    project.run("uninstall")
    assert commits(project, f"Deploy with {GITHUB}") and project.read(OWN_HOOK[name][0]) == before
    assert diagnosis(project) is None


@pytest.mark.parametrize(("name", "program"), [LEFTHOOK])
def test_the_lines_that_are_printed_for_lefthook_work(project, no_model, name, program):
    managed(project, name, program)
    said = project.run("install", "--git-hook").stdout
    assert diagnosis(project) == ("failed", "budmem install --git-hook")
    project.write(
        "lefthook.yml", project.read("lefthook.yml") + said.partition("lefthook.yml:\n")[2]
    )
    set_up(project, name, program)
    assert not commits(project, f"Deploy with {GITHUB}") and commits(project, "Deploy from main")
    assert diagnosis(project) == ("ok", None)


@pytest.mark.parametrize(("name", "program"), [HUSKY])
def test_a_check_that_waits_for_npm_install_runs_after_it(project, no_model, name, program):
    project.run("init")
    project.write(*OWN_HOOK[name])
    assert "It runs once husky is set up" in project.run("install", "--git-hook").stdout
    assert diagnosis(project) == ("note", None)
    set_up(project, name, program)
    assert not commits(project, f"Deploy with {GITHUB}")


@pytest.mark.parametrize(("name", "program"), [HUSKY])
def test_a_check_in_the_generated_file_is_left_alone_and_named(project, no_model, name, program):
    managed(project, name, program)
    generated = project.root / ".husky/_/pre-commit"
    generated.write_bytes(pre_commit_hook._with_check(Store(project.root), generated.read_bytes()))
    before = generated.read_bytes()
    assert diagnosis(project) == ("failed", "budmem install --git-hook")
    assert ".husky/_/pre-commit has the check too" in project.run("install", "--git-hook").stdout
    assert generated.read_bytes() == before and not commits(project, f"Deploy with {GITHUB}")


def test_doctor_sees_that_some_other_program_has_replaced_the_hook(project, no_model):
    project.run("init")
    project.run("install", "--git-hook")
    write_hook(project, HOOKS["exit"])
    assert diagnosis(project) == ("failed", "budmem install --git-hook")


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("budmem check --staged", True),
        ("pre-commit run budmem-check", True),
        ("uv run budmem --store='./' check --staged || exit 1", True),
        ("budmem check --base origin/main", False),
        ("budmem --store api check --staged", False),
        ("# budmem check --staged", False),
    ],
)
def test_only_a_check_of_this_stores_own_files_stands_in_for_ours(project, no_model, line, counts):
    project.run("init")
    write_hook(project, f"#!/bin/sh\n{line}\n")
    assert ("already checks" in project.run("install", "--git-hook").stdout) == counts


def test_husky_in_a_folder_is_known_while_its_generated_files_are_missing(project, no_model):
    project.run("init")
    project.write("web/.husky/pre-commit", "npm test\n")
    project.git("config", "core.hooksPath", "web/.husky/_")
    project.run("install", "--git-hook")
    assert "check --staged" in project.read("web/.husky/pre-commit")
