"""`import --rules`: rule files are shared where they stand, and take the place of their copies."""

import pytest

from budmem.store.hashlist import SHARED_RULES as PATH
from tests.guards.calls import Agent
from tests.support import corpus_of, posix_only

RULES = """\
# Rules

## Work

- Sign each commit.
- Use uv, never pip.
- Retry a failed payment three times.
- Deploy on Tuesdays.
- Name branches after tickets.
"""
COPIES = "memory/imported-claude.md"


@pytest.fixture(autouse=True)
def store(project, no_model):
    project.run("init")
    project.write("CLAUDE.md", RULES)


def id_of(memory, words):
    return memory.search(words, mode="keyword")[0].entry.id


def test_it_records_the_files_and_copies_nothing(project, memory):
    project.write("C#/AGENTS.md", "- Seal classes.\n")
    project.commit()
    before = project.files()
    assert (
        "Would share 2 rule files with 6 rules"
        in project.run("import", "--rules", "--dry-run").stdout
    )
    assert project.files() == before
    project.run("import", "--rules")
    assert project.files().keys() - before.keys() == {PATH} and memory.entries() == []
    assert "Already shared" in project.run("import", "--rules").stdout
    assert project.json("check", "--base", "HEAD")["changes"] == []
    project.run("undo", "--yes")
    assert project.files() == before


def test_it_offers_linked_files_and_follows_one_that_is_renamed(project, memory):
    project.write(
        "web/AGENTS.md",
        "Read [the style](../docs/style.md), `docs/api.md` and https://x.org/a.md.\n",
    )
    project.write("docs/style.md", "- Never use `var`.\n")
    project.write("docs/api.md", "- Always page with cursors.\n")
    assert [each["path"] for each in project.json("import", "--rules")["linked"]] == [
        "docs/api.md",
        "docs/style.md",
    ]
    assert memory.search("var", mode="keyword") == []
    assert [
        each["path"] for each in project.json("import", "--rules", "docs/style.md")["linked"]
    ] == ["docs/api.md"]
    rule = memory.edit(id_of(memory, "var"), forbid_texts=["var "])
    assert (rule.path, rule.links) == ("docs/style.md", ("web/",))
    (project.root / "docs/style.md").rename(project.root / "docs/js.md")
    project.write("web/AGENTS.md", "Read [the style](../docs/js.md).\n")
    assert rule.id in Agent(project).writes("web/a.js", "var x")
    assert "docs/style.md is gone" in project.run("status").stderr


@posix_only
def test_at_a_terminal_it_asks_about_each_linked_file(project):
    project.write("CLAUDE.md", "See a.md and b.md.\n")
    for name in ("a.md", "b.md"):
        project.write(name, "- Keep it short.\n")
    project.at_terminal("import", "--rules", answers=["no", "yes"])
    assert project.read(PATH).split() == ["CLAUDE.md", "b.md"]


@pytest.mark.parametrize("path", ["../outside.md", "missing.md", "app.py", "MEMORY.md"])
def test_only_the_repositorys_prose_can_be_shared(project, path):
    project.write("../outside.md", "- Outside.\n")
    project.write("app.py", "x = 1\n")
    assert (
        path in project.run("import", "--rules", path, status=1).stderr
        and PATH not in project.files()
    )


def test_a_committed_list_cannot_lead_out_of_the_repository(project, memory):
    outside = project.write("../outside.md", "- Salaries are high.\n").resolve()
    project.write(PATH, f"../outside.md\n{outside}\n..\\outside.md\n")
    assert memory.search("salaries", mode="keyword") == []


def test_rules_take_the_place_of_their_copies(project, memory):
    project.run("import", "CLAUDE.md")
    memory.edit(id_of(memory, "uv"), when=["adding a package"], forbid_commands=["pip install"])
    memory.edit(id_of(memory, "sign"), text="Sign each commit with SSH.")
    project.write(
        "CLAUDE.md",
        RULES.replace("never pip", "and never pip").replace("- Deploy on Tuesdays.\n", ""),
    )
    before = project.files()
    fates = [
        (each["action"], each["reason"]) for each in project.json("import", "--rules")["copies"]
    ]
    assert fates == [
        ("kept", "its words differ from the rule's"),
        ("removed", ""),
        ("removed", ""),
        ("retired", "CLAUDE.md no longer has its rule"),
        ("removed", ""),
    ]
    assert "and never pip" in Agent(project).runs("pip install x")
    assert memory.get(id_of(memory, "package")).path == "CLAUDE.md"
    assert project.json("check")["findings"] == []
    project.run("undo", "--yes")
    assert project.files() == before


def test_a_file_of_copies_goes_with_its_last_copy_and_undo_brings_it_back(project):
    project.run("import", "CLAUDE.md")
    before = project.files()
    project.run("import", "--rules")
    assert COPIES not in project.files()
    project.run("undo", "--yes")
    assert project.files() == before


def test_copies_that_lack_their_lead_in_are_replaced(project, memory):
    project.write("CLAUDE.md", "# Rules\n\nNever do these:\n- force-push\n")
    project.write(
        COPIES,
        "## Rules\n\n- Never do these: <!-- id:ykz32qbx -->\n- force-push <!-- id:fij7r6z6 -->\n",
    )
    assert "no longer has" in project.run("context", "force-push").stdout
    project.run("import", "--rules")
    assert memory.entries() == []


def test_a_copy_whose_rule_has_changed_is_not_given_as_plain_truth(project, memory):
    project.run("import", "CLAUDE.md")
    memory.edit(id_of(memory, "payment"), forbid_commands=["retry"])
    memory.edit(id_of(memory, "sign"), text="Sign each commit with SSH.")
    project.write("CLAUDE.md", RULES.replace("three times", "once"))
    assert "CLAUDE.md no longer has" in project.run("context", "payment").stdout and Agent(
        project
    ).runs("retry")
    assert "no longer" not in project.run("context", "SSH").stdout
    assert "import --rules" in project.run("status").stderr
    (finding,) = project.json("review", "--kind", "rule-copies")["findings"]
    project.run("review", "--dismiss", finding["id"])
    assert "no longer" not in project.run("context", "payment").stdout


@pytest.mark.parametrize("left", [None, "See the memory.\n"])
def test_the_copies_of_a_file_that_was_moved_into_the_store_stay(project, memory, left):
    project.run("import", "CLAUDE.md")
    if left:
        project.write("CLAUDE.md", left)
    else:
        (project.root / "CLAUDE.md").unlink()
        assert "no longer" not in project.run("context", "payment").stdout
    project.run("import", "--rules")
    assert [entry.state for entry in memory.entries()] == ["current"] * 5


@pytest.mark.parametrize(
    "change", [{"title": "Ask Bob for the key"}, {"tags": ["security"]}, {"services": ["api"]}]
)
def test_a_copy_with_a_title_or_a_label_stays(project, memory, change):
    project.run("import", "CLAUDE.md")
    copy = memory.edit(id_of(memory, "sign"), **change)
    project.run("import", "--rules")
    assert [entry.id for entry in memory.entries()] == [copy.id]


def test_an_ignored_file_that_a_shared_one_imports_is_not_shared(project, memory):
    project.write(".gitignore", "private.md\n")
    project.write("CLAUDE.md", "@private.md\n@public.md\n")
    for name in ("private.md", "public.md"):
        project.write(name, "- Keep it short.\n")
    project.run("import", "--rules")
    memory.search("short")
    shared = [file.path for file in corpus_of(memory).index.rule_files() if file.is_shared]
    assert shared == ["CLAUDE.md", "public.md"]
