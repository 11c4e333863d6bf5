"""A link that git ignores is private, and a file that it ignores is not renamed into a commit."""

import pytest

from budmem.store import Store
from budmem.store.git.privacy import private_paths
from tests.support import posix_only

pytestmark = [posix_only, pytest.mark.usefixtures("no_model")]


@pytest.fixture(autouse=True)
def links(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/mine.md").write_text("- My salary is a private matter.\n")
    project.write(".gitignore", "notes\nCLAUDE.local.md\nalias.md\nloop.md\nown.md\n")
    project.write("MEMORY.md", "- Lint with ruff.\n")
    project.write("own.md", "- I deploy on Sundays.\n")
    for name, target in {
        "notes": tmp_path / "outside",
        "shared": tmp_path / "outside",
        "CLAUDE.local.md": tmp_path / "outside/mine.md",
        "chained.md": "notes/mine.md",
        "alias.md": "MEMORY.md",
        "loop.md": "loop.md",
        "AGENTS.md": "own.md",
    }.items():
        (project.root / name).symlink_to(target)


def test_an_ignored_link_is_private_unless_it_leads_to_a_file_that_git_commits(project):
    private = {"notes/mine.md", "CLAUDE.local.md", "chained.md", "loop.md", "AGENTS.md"}
    assert private_paths(Store(project.root), [*private, "shared/mine.md", "alias.md"]) == private


def test_a_folder_behind_an_ignored_link_is_not_imported(project):
    assert "git ignores it: notes." in project.run("import", "notes").stderr
    assert "salary" not in project.run("export").stdout


@pytest.mark.parametrize("command", [("import",), ("add", "--file")])
@pytest.mark.parametrize(
    ("named", "ignored"), [("CLAUDE.local.md", "CLAUDE.local.md"), ("AGENTS.md", "own.md")]
)
def test_taking_in_such_a_file_warns_and_names_what_git_ignores(project, command, named, ignored):
    assert (
        f"Git ignores {ignored}, but will commit" in project.run(*command, named, "--force").stderr
    )


def test_adding_a_shared_file_gives_no_warning(project):
    assert "Git ignores" not in project.run("add", "--file", "shared/mine.md").stderr


def test_install_sets_an_ignored_skill_aside_only_under_an_ignored_name(project):
    skill = ".claude/skills/budmem/SKILL.md"
    project.write(skill, "My own skill.\n")
    project.write(".gitignore", skill)
    assert "would commit it once it is set aside" in project.run("install", status=1).stderr
    assert (
        not (project.root / f"{skill}.before-budmem").exists()
        and project.read(skill) == "My own skill.\n"
    )
    project.write(".gitignore", f"{skill}*")
    project.run("install")
    assert project.read(f"{skill}.before-budmem") == "My own skill.\n"


def test_an_ignored_git_hook_is_not_set_aside_under_a_name_that_git_commits(project):
    project.git("config", "core.hooksPath", "hooks")
    project.write("hooks/pre-commit", "#!/usr/bin/env python3\n")
    project.write(".gitignore", "pre-commit")
    assert "once it is set aside" in project.run("install", "--git-hook", status=1).stderr
    assert not (project.root / "hooks/pre-commit.before-budmem").exists()
