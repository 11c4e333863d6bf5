"""Text in a file that git ignores leaves it only when the user asks."""

import json

import pytest

from tests.support import Project, day, log_entry, posix_only

MINE = "memory/mine.md"


@pytest.fixture
def mixed(project):
    """A shared log, a private one, and a shared bullet whose log entry is the private file's."""
    project.write(".gitignore", f"{MINE}\n")
    project.write(
        "MEMORY.md", "# Long-term Memory\n\n- Invoices round half to even. <!-- id:roundaaa -->\n"
    )
    project.write("memory/team.md", log_entry("Lint with ruff.", id="lintaaaa"))
    fields = {"tags": "private-tag", "applies when": "PRIVATE cue", "links": "PRIVATE/path.py"}
    project.write(
        MINE,
        log_entry("PRIVATE notes on salaries.", id="salaryaa")
        + log_entry(
            "PRIVATE reasons for rounding.",
            title="PRIVATE title [PROMOTED]",
            id="roundaaa",
            **fields,
        ),
    )
    project.commit()
    return project


def staged(project):
    """All the text that `git add -A` would put into the next commit, in lower case."""
    project.git("add", "-A")
    return project.git("grep", "--cached", "-h", "").lower()


def ids(exported):
    return sorted(json.loads(line)["id"] for line in exported.splitlines())


def test_an_export_has_only_what_a_teammates_clone_has(mixed, tmp_path):
    done = mixed.run("export")
    mixed.git("clone", "-q", ".", tmp_path / "clone")
    assert done.stdout == Project(tmp_path / "clone").run("export").stdout
    assert ids(done.stdout) == ["lintaaaa", "roundaaa"]
    assert f"git ignores it: {MINE}" in done.stderr and "--include-private" in done.stderr
    assert mixed.json("export", "-o", "all.jsonl")["private"] == ["salaryaa"]


@pytest.mark.parametrize("ignored", ["MEMORY.md", "memory/a.md"])
def test_the_shared_copy_of_an_entry_is_exported_in_place_of_a_private_one(project, ignored):
    project.write(".gitignore", ignored)
    project.write(
        ignored,
        "| PRIVATE head | x |\n|---|---|\n| a | b |\n\n- Lint with ruff."
        " <!-- id:lintaaaa; Tags: private -->\n",
    )
    project.write("memory/z.md", log_entry("Lint with ruff.", id="lintaaaa"))
    project.write("budmem.toml", "")
    exported = project.run("export").stdout
    assert json.loads(exported)["path"] == "memory/z.md" and "private" not in exported.lower()


def test_agents_on_this_machine_still_get_private_entries(mixed):
    assert mixed.json("search", "salaries")["hits"][0]["id"] == "salaryaa"


def test_nothing_is_exported_when_git_cannot_say_what_is_private(mixed):
    mixed.write(".git/index", "damaged" * 10)
    done = mixed.run("export", status=1)
    assert done.stdout == "" and "cannot say which files it ignores" in done.stderr


def test_a_backup_restores_private_entries_where_git_ignores_them(mixed):
    backup = mixed.run("export", "--include-private").stdout
    for name in (MINE, "MEMORY.md", "memory/team.md"):
        (mixed.root / name).unlink()
    mixed.run("--store", ".", "import", "-", stdin=backup)
    assert (
        "salaries" in mixed.read(MINE)
        and "PRIVATE cue" in mixed.read(MINE)
        and "PRIVATE title" in mixed.read(MINE)
    )
    assert "half to even" in staged(mixed) and "private" not in staged(mixed)


@pytest.mark.parametrize("has_bullet", [False, True])
def test_a_backup_puts_no_private_entry_where_git_would_commit_it(mixed, other, has_bullet):
    backup = mixed.run("export", "--include-private").stdout
    if has_bullet:
        other.write("MEMORY.md", mixed.read("MEMORY.md"))
    done = other.run("import", "-", stdin=backup, status=1)
    assert f"git would commit it in {MINE}" in done.stderr
    assert "lint with ruff" in staged(other) and "private" not in staged(other)
    other.run("import", "-", "--include-private", stdin=backup)
    assert "salaries" in staged(other) and "private cue" in staged(other)


def test_a_cue_that_was_typed_in_a_private_bullet_is_not_restored_into_a_shared_log(project, other):
    for each in (project, other):
        each.git("rm", "-q", "--cached", "--ignore-unmatch", "MEMORY.md")
        each.write(".gitignore", "MEMORY.md\n")
    project.write(
        "MEMORY.md",
        "- Lint. <!-- id:lintaaaa; Applies when: PRIVATE cue -->\n- PRIVATE."
        " <!-- id:testaaaa -->\n",
    )
    project.write(
        "memory/team.md", log_entry("Lint.", id="lintaaaa") + log_entry("Test.", id="testaaaa")
    )
    other.run("import", "-", stdin=project.run("export", "--include-private").stdout, status=1)
    assert "> test." in staged(other) and "private" not in staged(other)


@pytest.mark.parametrize("path", ["memory/con.md", "../outside.md", "memory/a\0.md", 7, None])
def test_a_private_row_does_not_fall_back_to_a_shared_log(other, path):
    other.write(".gitignore", "con.md\n")
    row = {"text": "PRIVATE notes.", "path": path, "private": [path]}
    assert (
        f"commit it in memory/{day()}.md"
        in other.run("import", "-", stdin=json.dumps(row), status=1).stderr
    )
    assert "private" not in staged(other)


def test_a_private_row_is_not_merged_into_a_shared_entry(other):
    other.write(".gitignore", MINE)
    other.write("memory/team.md", log_entry("Retry failed uploads three times with a backoff."))
    row = {
        "text": "Retry failed uploads three times with a PRIVATE backoff.",
        "path": MINE,
        "private": [MINE],
    }
    assert (
        "is not merged"
        in other.run("import", "-", "--merge", stdin=json.dumps(row), status=3).stderr
    )
    other.run("import", "-", "--force", stdin=json.dumps(row))
    assert "PRIVATE" in other.read(MINE) and "private" not in staged(other)


def test_a_backup_is_not_written_where_git_would_commit_it(mixed, tmp_path):
    assert (
        "Git would commit"
        in mixed.run("export", "--include-private", "-o", "all.jsonl", status=1).stderr
    )
    mixed.write(".git/info/exclude", "all.jsonl\n")
    for file in ("all.jsonl", tmp_path / "all.jsonl"):
        assert mixed.json("export", "--include-private", "-o", file)["exported"] == 3


def test_a_store_that_git_ignores_whole_keeps_its_last_backup_and_can_be_restored(project):
    project.write(".gitignore", "memory/\nMEMORY.md\n*.jsonl\nCLAUDE.md\n")
    project.write("CLAUDE.md", "- PRIVATE rule.\n")
    project.write("MEMORY.md", "- PRIVATE bullet.\n")
    assert project.run("import", "CLAUDE.md").stderr == ""
    project.run("export", "--include-private", "-o", "all.jsonl")
    backup = project.read("all.jsonl")
    assert "nothing was exported" in project.run("export", "-o", "all.jsonl", status=1).stderr
    assert project.read("all.jsonl") == backup and len(ids(backup)) == 2
    project.write("MEMORY.md", "")
    (project.root / "memory/imported-claude.md").unlink()
    assert project.run("import", "all.jsonl").stderr == ""
    assert ids(project.run("export", "--include-private").stdout) == ids(
        backup
    ) and "private" not in staged(project)


@pytest.fixture
def rules(other):
    other.write(".gitignore", "*.local.md\n.cursor/\nAGENTS.md\n")
    other.write("CLAUDE.md", "- Sign commits.\n\n@CLAUDE.local.md\n")
    other.write("CLAUDE.local.md", "- PRIVATE notes on salaries.\n\n@docs/style.md\n")
    other.write("docs/style.md", "- Indent with tabs.\n")
    other.write("AGENTS.md", "- PRIVATE top rule.\n- Sign commits.\n")
    other.write(
        ".cursor/rules/me.mdc", "---\nglobs: PRIVATE/**\n---\n- Use rem units.\n- PRIVATE plans.\n"
    )
    other.write("web/CLAUDE.md", "- Use rem units.\n\n@web.local.md\n")
    other.write("web/web.local.md", "- PRIVATE web notes.\n")
    return other


def test_ignored_rule_files_are_not_shared(rules):
    said = rules.run("import", "--rules").stderr
    assert said.count("Left out") == 1
    assert all(name in said for name in ("AGENTS.md", "CLAUDE.local.md", "me.mdc", "web.local.md"))
    assert rules.read("memory/.shared-rules").split() == [
        "CLAUDE.md",
        "docs/style.md",
        "web/CLAUDE.md",
    ]
    rules.run("import", "--rules", "--include-private")
    assert "AGENTS.md" in rules.read("memory/.shared-rules") and "private" not in staged(rules)


def test_ignored_rule_files_give_a_copy_no_rule_scope_or_further_file(rules):
    for path in ("CLAUDE.md", "web/CLAUDE.md"):
        rules.run("import", path)
    imported = [json.loads(line) for line in rules.run("export").stdout.splitlines()]
    assert {each["text"]: each["links"] for each in imported} == {
        "Sign commits.": [],
        "Use rem units.": ["web/"],
    }
    assert "private" not in staged(rules)


@posix_only
def test_a_shared_link_to_an_ignored_rule_file_is_not_imported(other):
    other.write(".gitignore", "local/\n")
    other.write("local/rules.md", "- PRIVATE rule.\n")
    (other.root / "CLAUDE.md").symlink_to("local/rules.md")
    assert "git ignores it" in other.run("import", "--rules").stderr and "private" not in staged(
        other
    )


@pytest.mark.parametrize("path", ["CLAUDE.md", "web", "."])
def test_an_ignored_file_that_an_import_only_comes_upon_is_left_out(rules, tmp_path, path):
    (rules.root / "MEMORY.md").unlink()
    target = Project.create(tmp_path / "target")
    assert "git ignores" in target.run("--store", ".", "import", rules.root / path).stderr
    assert "git ignores" in rules.run("--store", "inner", "import", path).stderr
    for each in (target, rules):
        assert "private" not in staged(each)
    assert "sign commits" in staged(target) or "rem units" in staged(target)


def test_an_ignored_file_that_is_named_is_imported_with_a_warning(rules):
    rules.write("CLAUDE.local.md", "- Named on purpose.\n\n@web/web.local.md\n")
    said = rules.run("import", "CLAUDE.local.md").stderr
    assert (
        "Git ignores CLAUDE.local.md,"
        " but will commit text from it in memory/imported-claude-local.md" in said
    )
    assert "named on purpose" in staged(rules) and "private" not in staged(rules)


def test_another_stores_private_log_comes_along_only_if_it_stays_private(mixed, other):
    assert "git ignores it" in other.run("import", mixed.root).stderr
    assert "half to even" in staged(other) and "private" not in staged(other)
    other.write(".gitignore", MINE)
    other.run("import", mixed.root)
    assert "salaries" in other.read(MINE) and "private" not in staged(other)


def test_another_stores_private_log_entry_is_not_joined_to_a_bullet_in_a_shared_file(mixed, other):
    other.write(".gitignore", MINE)
    other.run("import", mixed.root)
    assert (
        "PRIVATE cue" in other.read(MINE)
        and "half to even" in staged(other)
        and "private" not in staged(other)
    )


def test_a_site_has_no_field_or_service_from_an_ignored_file(mixed, tmp_path):
    mixed.write(".git/info/exclude", "api/\n")
    mixed.write("api/MEMORY.md", "## Service-Specific\n\n### private-api\n\n- PRIVATE bullet.\n")
    mixed.write("api/budmem.toml", '[services]\nprivate-worker = ["x"]\n')
    mixed.write("budmem.toml", "")
    mixed.run("ui", "--export", tmp_path / "site", cwd="api")
    pages = "".join(file.read_text("utf-8") for file in (tmp_path / "site").rglob("*.html")).lower()
    assert "half to even" in pages and "private" not in pages


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("memory/20*.md", "would commit it as memory/archive/"),
        ("memory/archive/", "your team would lose it"),
    ],
)
def test_a_log_is_not_archived_across_the_edge_of_what_git_ignores(project, pattern, reason):
    project.write(".gitignore", pattern)
    path = project.write_log(log_entry("Old."), days_ago=90)
    project.commit()
    before = project.files()
    done = project.run("clean")
    assert (
        f"Not archived: {path}" in done.stderr
        and reason in done.stderr
        and done.stdout == "No log was archived.\n"
    )
    assert project.json("clean")["not_archived"] == [path] and project.files() == before


def test_an_ignored_log_is_archived_where_it_stays_ignored_and_a_tracked_one_is_not(
    project, memory
):
    tracked = project.write_log(log_entry("Shared."), days_ago=91)
    project.commit()
    project.write(".gitignore", "memory/\n")
    ignored = project.write_log(log_entry("PRIVATE."), days_ago=90)
    assert list(memory.clean()) == [ignored]
    assert (project.root / tracked).exists() and "private" not in staged(project)
