"""Which files are private: those that git ignores."""

import pytest

from budmem.errors import GitError
from budmem.store import Store
from budmem.store.git.privacy import private_paths
from tests.support import Project, posix_only

MINE, OURS = "memory/mine.md", "memory/ours.md"


@pytest.mark.parametrize(
    "source", [".gitignore", "memory/.gitignore", ".git/info/exclude", "global"]
)
def test_every_source_of_patterns_counts_for_files_that_do_not_exist_yet(project, home, source):
    project.write(
        home / "config/git/ignore" if source == "global" else source, "mine.md\narchive/\n"
    )
    asked = [MINE, OURS, "memory/archive/2025-01-01.md"]
    assert private_paths(Store(project.root), asked) == {MINE, "memory/archive/2025-01-01.md"}


def test_a_tracked_file_and_an_excepted_one_are_not_private(project):
    project.write(OURS, "- Shared.\n")
    project.commit()
    project.write(".gitignore", "memory/*\n!memory/team.md\n")
    assert private_paths(Store(project.root), [MINE, OURS, "memory/team.md"]) == {MINE}


@posix_only
def test_a_name_is_never_read_as_a_pattern(project):
    project.write("memory/a.md", "- Shared.\n")
    project.commit()
    project.write(".gitignore", "*.md\n")
    odd = {
        "memory/[a].md",
        "memory/*.md",
        ":(top)x.md",
        "memory/two\nlines.md",
        'memory/"señor".md',
    }
    assert private_paths(Store(project.root), [*odd, "memory/a.md"]) == odd


@posix_only
def test_a_link_is_as_private_as_what_it_leads_to(project):
    project.write(".gitignore", "local/\nalias.md\n")
    project.write("local/notes.md", "- Mine.\n")
    project.write(OURS, "- Shared.\n")
    (project.root / MINE).symlink_to("../local/notes.md")
    (project.root / "memory/linked").symlink_to("../local")
    (project.root / "alias.md").symlink_to(OURS)
    project.commit()
    asked = [MINE, "memory/linked/notes.md", "alias.md"]
    assert private_paths(Store(project.root), asked) == {MINE, "memory/linked/notes.md"}


def test_paths_are_from_a_nested_store(project):
    project.write(".gitignore", "/api/memory/mine.md\n/memory/ours.md\n/CLAUDE.local.md\n")
    project.write("api/MEMORY.md", "")
    asked = [MINE, OURS, "../CLAUDE.local.md"]
    assert private_paths(Store(project.root / "api"), asked) == {MINE, "../CLAUDE.local.md"}


@pytest.mark.parametrize("is_submodule", [False, True])
def test_a_repository_within_decides_about_its_own_files(project, is_submodule):
    inner = Project.create(project.root / "vendor/org")
    inner.write(".gitignore", "mine.md\n")
    inner.write(OURS, "- Shared.\n")
    inner.commit()
    if is_submodule:
        project.git("submodule", "add", "./vendor/org", "vendor/org")
    project.write(".gitignore", "ours.md\n")
    shared = Store(inner.root, included_by=Store(project.root))
    assert private_paths(shared, [MINE, OURS]) == {MINE}

    project.write(".gitignore", "vendor/\n")
    assert private_paths(shared, [MINE, OURS]) == ({MINE} if is_submodule else {MINE, OURS})
    assert private_paths(Store(inner.root), [MINE, OURS]) == {MINE}


def test_git_is_not_run_without_paths_or_without_a_repository(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert private_paths(Store(project.root), []) == set()
    assert private_paths(Store(tmp_path), [MINE]) == set()
    with pytest.raises(GitError, match="not on PATH"):
        private_paths(Store(project.root), [MINE])


def test_nothing_passes_for_public_when_git_fails(project):
    project.write(".git/index", "damaged" * 10)
    with pytest.raises(GitError, match=r"cannot say which files it ignores.*index"):
        private_paths(Store(project.root), [MINE])
