"""A team's rule files: read in place, imported, and given to the files that they are for."""

import pytest

from budmem.store import Store
from budmem.store.git import trees
from tests.agents.events import Session
from tests.support import log_entry, posix_only

CSS = "---\ndescription: Styles\nglobs: *.css\n---\n## Colours\n- Hard-code no colour\n"
NPM = "Use npm for installs"


@pytest.fixture(autouse=True)
def store(project, no_model):
    project.run("init")


def found(memory, words):
    return sorted((hit.entry.path, hit.entry.links) for hit in memory.search(words, mode="keyword"))


@pytest.mark.parametrize(
    ("path", "links"),
    [
        ("GEMINI.md", ()),
        (".cursorrules", ()),
        (".github/copilot-instructions.md", ()),
        (".github/instructions/js/all.instructions.md", ()),
        ("apps/web/AGENTS.md", ("apps/web/",)),
        ("web/.claude/CLAUDE.md", ("web/",)),
        ("web/.cursor/rules/tools.mdc", ("web/",)),
    ],
)
def test_each_kind_is_searched_checked_and_imported_with_its_scope(project, memory, path, links):
    project.commit()
    project.write(path, f"- {NPM}\n")
    assert found(memory, "npm") == [(path, links)]
    assert memory.add("Use pnpm for installs").status == "conflict"
    memory.add("Use pnpm for installs", force=True)
    assert [
        each["kind"] for each in project.json("check", "--base", "HEAD", status=1)["findings"]
    ] == ["conflict"]
    project.run("import", path, "--force")
    assert [(entry.links, entry.source) for entry in memory.entries() if entry.text == NPM] == [
        (links, path)
    ]


def test_other_documents_and_ignored_or_excluded_folders_are_not_read(project, memory):
    for path in (
        "docs/agents.md",
        "node_modules/x/AGENTS.md",
        "vendor/x/CLAUDE.md",
        "CLAUDE.md",
        "docs/old.md",
    ):
        project.write(path, f"- {NPM}\n\n@docs/old.md\n")
    project.write(".gitignore", "node_modules\nCLAUDE.md\n!vendor/x/CLAUDE.md\n")
    project.write("budmem.toml", 'exclude = ["vendor/", "**/old.md"]\n')
    assert found(memory, "npm") == [("CLAUDE.md", ())]
    assert "it is excluded" in project.run("import", "CLAUDE.md", "--dry-run").stderr
    project.write("CLAUDE.md", "")
    assert found(memory, "npm") == []


def test_imports_are_followed_four_deep_through_cycles_and_not_out_of_the_repository(
    project, memory
):
    project.write("CLAUDE.md", "@docs/1.md\n@../outside.md\n@MEMORY.md\n")
    project.write("../outside.md", "- Outside is a step\n")
    for number in range(1, 6):
        project.write(
            f"docs/{number}.md",
            f"- This is step {number}\n\n@{number + 1}.md\n@1.md\n@../CLAUDE.md\n",
        )
    assert [path for path, _ in found(memory, "step")] == [
        f"docs/{number}.md" for number in range(1, 5)
    ]
    assert "imports ../outside.md, which is not read" in project.run("import", "CLAUDE.md").stderr
    assert sorted(e.text for e in memory.entries()) == [
        f"This is step {number}" for number in range(1, 5)
    ]


def test_an_imported_file_follows_the_scope_of_the_file_that_imports_it(project, memory):
    project.write("docs/rules.md", f"- {NPM}\n")
    project.write("web/CLAUDE.md", "@../docs/rules.md\n")
    assert found(memory, "npm") == [("docs/rules.md", ("web/",))]
    assert memory.add("Use pnpm for installs", links="api/").status == "similar"
    project.write("CLAUDE.md", "@docs/rules.md\n")
    assert found(memory, "npm") == [("docs/rules.md", ())]


def test_verify_sees_a_nested_rule_once(project):
    project.write("api/app.py", "def load_orders():\n    pass\n")
    project.write("api/AGENTS.md", "- Read orders through `load_orders`\n")
    project.run("import", "api/AGENTS.md")
    project.commit()
    project.write("api/app.py", "def fetch_orders():\n    pass\n")
    project.commit()
    assert len(project.json("verify", status=None)["findings"]) == 1


def test_the_file_hook_gives_an_imported_rule_to_its_files_alone_under_its_heading(project):
    project.write(".cursor/rules/css.mdc", CSS)
    project.run("import", ".cursor/rules")
    session = Session(project)
    assert "colour" not in session.start() + session.touch("web/app.ts")
    assert "> Colours\n" in (told := session.touch("web/app.css")) and "Hard-code no colour" in told
    assert project.json("review")["findings"] == []


def test_a_long_set_of_rules_arrives_whole_and_the_nearest_first(project):
    project.write(
        "web/AGENTS.md", "".join(f"- Wide rule {n} {'of some length ' * 12}\n" for n in range(60))
    )
    project.write("web/cart/AGENTS.md", "- The narrow rule\n")
    project.run("import", "web")
    for path in ("web/AGENTS.md", "web/cart/AGENTS.md"):
        (project.root / path).unlink()
    session = Session(project)
    first, second, third = (session.touch(f"web/cart/{name}.ts") for name in "abc")
    assert first.index("The narrow rule") < first.index("Wide rule 0 ")
    assert ((first + second).count("Wide rule"), "…" in first + second, third) == (60, False, "")


def test_a_copy_and_its_source_count_once_until_they_drift_apart(project, memory):
    project.write("CLAUDE.md", f"- {NPM}\n- Tag releases from main\n")
    project.write("AGENTS.md", f"- {NPM}\n- Always tag the releases from main\n")
    assert len(found(memory, "npm")) == 1
    for path in ("CLAUDE.md", "AGENTS.md", "CLAUDE.md"):
        project.run("import", path, "--force")
    assert len(memory.entries()) == 3 and len(found(memory, "npm")) == 1
    assert project.json("review")["findings"] == []
    (copy,) = memory.search("npm", mode="keyword")
    memory.edit(copy.entry.id, text="Use pnpm for installs")
    assert [each["kind"] for each in project.json("review", status=None)["findings"]] == [
        "conflict"
    ]


@pytest.mark.parametrize("opening", ["## Do not", "Never do these:", "**Avoid**"])
def test_an_item_under_a_denial_is_read_as_denied(project, memory, opening):
    project.write("AGENTS.md", f"{opening}\n- Mock the database\n")
    assert memory.add("Mock the database").status == "conflict"
    assert memory.add("Never mock the database").status != "conflict"


def test_a_rule_of_several_folders_is_for_all_of_them_whichever_is_imported(project, memory):
    for folder in ("api", "web"):
        project.write(f"{folder}/AGENTS.md", f"- {NPM}\n")
    project.run("import", "web/AGENTS.md")
    assert [sorted(entry.links) for entry in memory.entries()] == [["api/", "web/"]]


@posix_only
def test_a_link_to_a_rule_file_is_that_file(project, memory):
    project.write("web/AGENTS.md", f"- {NPM}\n")
    (project.root / "web/CLAUDE.md").symlink_to("AGENTS.md")
    project.write("common/db.md", "- Lock rows in order\n")
    (project.root / ".claude/rules").mkdir(parents=True)
    (project.root / ".claude/rules/common").symlink_to("../../common")
    project.commit()
    assert found(memory, "rows") == [("common/db.md", ())]
    assert "common/db.md" in trees.committed(Store(project.root), "HEAD", rules=True).rules
    assert [each["path"] for each in project.json("import", "--rules")["shared"]] == [
        "common/db.md",
        "web/AGENTS.md",
    ]
    assert found(memory, "npm") == [("web/AGENTS.md", ("web/",))]


def test_a_client_does_not_start_with_copies_of_the_file_that_it_has_loaded(project):
    project.write("CLAUDE.md", "@docs/rules.md\n")
    project.write("docs/rules.md", f"- {NPM}\n")
    project.write(".cursorrules", "## Mobile\n- Deploy on Fridays\n")
    for path in ("CLAUDE.md", ".cursorrules"):
        project.run("import", path)
    told = Session(project).start()
    assert NPM not in told and "Deploy on Fridays" in told


@pytest.mark.parametrize("typed", [False, True])
def test_a_link_with_braces_matches_and_is_not_gone(project, typed):
    project.write("lib/ui/button.tsx", "")
    if typed:
        project.write_log(log_entry("Export no defaults", links="lib/**/*.{ts,tsx}"))
    else:
        project.run("add", "Export no defaults", "--link", "lib/**/*.{ts,tsx}")
    project.commit()
    assert "Export no defaults" in Session(project).touch("lib/ui/button.tsx")
    assert project.json("review")["findings"] == []


def test_init_names_what_it_found_and_its_commands_work(project):
    project.write("CLAUDE.md", f"- {NPM}\n")
    for path in (
        "services/api/pyproject.toml",
        "web/package.json",
        "web/node_modules/x/package.json",
    ):
        project.write(path, "")
    found = {each["kind"]: each for each in project.json("init")["found"]}
    assert {kind: each["found"] for kind, each in found.items()} == {
        "rule files": ["CLAUDE.md"],
        "clients": ["Claude Code"],
        "likely services": ["api", "web"],
    }
    for each in found.values():
        assert each["command"] in project.run("init").stdout
        project.run(*each["command"].split()[1:])
    assert [each["kind"] for each in project.json("init")["found"]] == []
