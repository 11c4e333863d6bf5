"""No output goes over a store's files, into a shared store, or into git's folder."""

import pytest

from budmem import config
from budmem.errors import StoreError
from budmem.store import Store, location
from budmem.store.reserved_paths import refuse_if_reserved
from tests.support import Project, posix_only


@pytest.fixture
def store(project, no_model):
    project.write("budmem.toml", 'include = ["vendor/org", "vendor/absent"]\n')
    for folder in (".", "vendor/org", "api", "common"):
        project.write(f"{folder}/MEMORY.md", "- Sign commits.\n")
    project.write("api/budmem.toml", 'include = ["../common"]\n')
    return Store(project.root)


@pytest.mark.parametrize(
    "path",
    [
        *(
            "budmem.toml",
            "docs/budmem.toml",
            ".gitignore",
            ".gitattributes",
            "MEMORY.md",
            "api/MEMORY.md",
        ),
        *(
            "memory",
            "memory/archive",
            "memory/.forgotten",
            "Memory/.Allowlist",
            "api/memory/.dismissed",
        ),
        *(
            ".budmem/lock",
            "api/.budmem/x.jsonl",
            ".git/config",
            ".git/hooks/pre-commit",
            "docs/../.git/x.jsonl",
        ),
        *("vendor/org", "vendor/org/x.jsonl", "vendor/absent/x.jsonl", "common/x.jsonl"),
    ],
)
def test_what_a_store_or_git_keeps_is_refused_from_any_store(store, tmp_path, path):
    for each in (store, Store(store.root / "api"), Store(tmp_path / "elsewhere")):
        with pytest.raises(StoreError, match="writes no output there"):
            refuse_if_reserved(each, store.root / path)


def test_the_users_own_settings_and_personal_store_are_refused(store):
    for path in (config.user_file(), location.personal_root() / "memory/.forgotten"):
        with pytest.raises(StoreError, match="writes no output there"):
            refuse_if_reserved(store, path)


def test_other_places_are_written_to(project, store):
    project.write("memory/2025-01-01.md", "- Prices are cents.\n")
    for path in (
        "all.jsonl",
        "memory/all.jsonl",
        "vendor/all.jsonl",
        "api/all.jsonl",
        "../all.jsonl",
    ):
        assert project.json("export", "-o", path)["exported"] == 2
    assert (
        project.json("--store", "vendor/org", "export", "-o", "vendor/org/all.jsonl")["exported"]
        == 1
    )


@posix_only
@pytest.mark.parametrize(
    "target", ["memory/.forgotten", "memory/2025-01-01.md", "CLAUDE.md", "vendor/org/x.jsonl"]
)
def test_an_export_follows_no_link_to_such_a_file(project, store, target):
    project.write(target, "- Kept.\n")
    (project.root / "all.jsonl").symlink_to(target)
    project.run("export", "-o", "all.jsonl", status=2 if target.endswith(".md") else 1)
    assert project.read(target) == "- Kept.\n"


@pytest.mark.parametrize(
    "folder", ["memory", "memory/archive", "vendor/org/site", ".git/site", ".budmem/site"]
)
def test_a_site_is_not_written_to_such_a_folder(project, store, folder):
    assert "writes no output there" in project.run("ui", "--export", folder, status=1).stderr
    assert not (project.root / folder).exists()


def test_a_git_folder_under_another_name_is_refused(tmp_path):
    project = Project.create(tmp_path / "project")
    project.git("init", "-q", "--separate-git-dir", tmp_path / "kept-apart")
    with pytest.raises(StoreError, match="git's own folder"):
        refuse_if_reserved(Store(project.root), tmp_path / "kept-apart/config")


@pytest.mark.parametrize(
    "path", ["memory/.forgotten", "memory/archive", "memory/a/b/site", "shared/x.jsonl"]
)
def test_a_store_outside_git_is_known_from_any_folder_in_it(store, tmp_path, path):
    (tmp_path / "org/memory").mkdir(parents=True)
    (tmp_path / "org/budmem.toml").write_text('include = ["shared"]\n')
    with pytest.raises(StoreError, match="writes no output there"):
        refuse_if_reserved(store, tmp_path / "org" / path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".claude/settings.json", "{}\n"),
        (".mcp.json", '{"schema_version": 1}'),
        (".cursorrules", "Be brief.\n"),
    ],
)
def test_an_export_replaces_no_file_that_holds_something_else(project, store, name, content):
    project.write(name, content)
    assert "other than an export" in project.run("export", "-o", name, status=1).stderr
    assert project.read(name) == content


def test_an_export_replaces_an_empty_file_and_an_earlier_export_of_any_name(project, store):
    project.write("backup.json", "")
    project.run("export", "-o", "backup.json")
    project.write("memory/2025-01-01.md", "- Prices are cents.\n")
    project.run("export", "-o", "backup.json")
    assert "Prices are cents." in project.read("backup.json")
