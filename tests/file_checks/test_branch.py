import pytest
from markdown_it import MarkdownIt

from budmem import Memory
from budmem.cli import branch_summary
from budmem.errors import BudmemError
from budmem.operations.check_branch import examine
from budmem.secrets import filter
from budmem.store import Store
from tests.secrets.samples import GITHUB, PRIVATE_KEY
from tests.support import Project, corpus_of, log_entry, posix_only

LOG = "memory/2020-01-02.md"
RULE, OPPOSITE = "Always squash commits before merging", "Never squash commits before merging"


@pytest.fixture
def branch(project):
    def start(files):
        for path, text in files.items():
            project.write(path, text)
        project.commit()
        project.git("switch", "-qc", "topic")

    return start


def report(memory):
    return examine(corpus_of(memory), "main")


def changes(memory):
    return sorted((item.kind, item.entry.text) for item in report(memory).changes)


def test_each_kind_of_change_is_named_and_archiving_and_promoting_are_neither(
    project, memory, branch, no_model
):
    texts = [
        "Pin the toolchain",
        "Deploy on Tuesdays",
        "Queues are durable",
        "Logs are JSON",
        "Cache the wheels",
    ]
    branch({LOG: "\n".join(log_entry(text, time=f"1{n}:00") for n, text in enumerate(texts))})
    ids = {entry.text: entry.id for entry in memory.entries()}
    memory.promote(ids[texts[0]])
    memory.add("Deploy on Mondays", supersedes=ids[texts[1]])
    memory.forget(ids[texts[2]])
    memory.edit(ids[texts[3]], text="Logs are structured")
    memory.clean()
    project.commit()
    assert changes(memory) == [
        ("added", "Deploy on Mondays"),
        ("archived", texts[4]),
        ("edited", "Logs are structured"),
        ("promoted", texts[0]),
        ("removed", texts[2]),
        ("superseded", texts[1]),
    ]
    assert report(memory).findings == []


def test_hand_edits_and_renames_of_entries_without_ids_are_followed(
    project, memory, branch, no_model
):
    branch(
        {
            "memory/a.md": "- Queues are durable\n",
            "MEMORY.md": "- Run the linter on every pull request\n",
        }
    )
    project.git("mv", "memory/a.md", "memory/b.md")
    project.write("MEMORY.md", "- Run the formatter on every pull request\n- Queues are durable\n")
    assert changes(memory) == [
        ("edited", "Run the formatter on every pull request"),
        ("promoted", "Queues are durable"),
    ]


def test_what_the_base_gained_meanwhile_is_no_removal(project, memory, branch, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    project.git("switch", "-q", "main")
    project.write(LOG, "- Later\n")
    project.commit()
    project.git("switch", "-q", "topic")
    assert changes(memory) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("CLAUDE.md", LOG), ("MEMORY.md", LOG), (LOG, ".claude/rules/git.md"), (LOG, "AGENTS.md")],
)
def test_a_new_contradiction_names_both_entries(project, memory, branch, old, new):
    branch({old: f"- {RULE}\n"})
    project.write(new, f"- {OPPOSITE}\n")
    (finding,) = report(memory).findings
    assert (finding.kind, finding.path, len(finding.ids)) == ("conflict", new, 2)
    assert all(part in finding.message for part in (RULE, OPPOSITE, f"{old}:1"))


def test_two_new_entries_that_disagree_are_one_finding(project, memory, branch, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    project.write(LOG, "- Use npm\n- Use pnpm\n")
    assert len(report(memory).findings) == 1


def test_an_old_contradiction_is_not_blamed_on_a_change_that_touches_it(project, memory, branch):
    branch({"CLAUDE.md": f"- {RULE}\n", LOG: log_entry(OPPOSITE, id="aaaa")})
    memory.edit("aaaa", text=f"{OPPOSITE}, please")
    memory.promote("aaaa")
    assert changes(memory) == [("edited", f"{OPPOSITE}, please")] and report(memory).findings == []


def test_a_superseded_entry_contradicts_nothing_until_it_is_revived(
    project, memory, branch, no_model
):
    branch({"MEMORY.md": f"- ~~{RULE}~~\n", LOG: log_entry("Indent with tabs", id="aaaa")})
    project.write(
        "memory/new.md",
        log_entry(OPPOSITE) + log_entry("Never indent with tabs", supersedes="aaaa"),
    )
    assert report(memory).findings == []
    project.commit()
    project.git("branch", "-f", "main")
    project.write("MEMORY.md", f"- {RULE}\n")
    assert [(finding.kind, finding.path) for finding in report(memory).findings] == [
        ("conflict", "MEMORY.md")
    ]


def test_a_store_in_a_subfolder_is_compared_with_the_repositorys_rules(project, branch, no_model):
    branch({"CLAUDE.md": f"- {RULE}\n", "docs/MEMORY.md": f"- {OPPOSITE}\n"})
    with Memory(project.root / "docs") as memory:
        assert report(memory).findings == []
        project.write("docs/memory/new.md", f"- {OPPOSITE}, please\n")
        assert [each.entries[1].path for each in report(memory).of_kind("conflict")] == [
            "../CLAUDE.md"
        ]


def test_only_a_secret_that_the_change_brings_counts_and_none_is_shown(
    project, memory, branch, no_model
):
    branch({LOG: log_entry(f"The bot has {GITHUB}", title="Bot", id="aaaa")})
    memory.promote("aaaa")
    memory.clean()
    assert report(memory).findings == []
    project.write(
        "memory/new.md",
        f"- **Password**: hunter2\n\n{PRIVATE_KEY}\n\n<!-- password=swordfish9 -->\n",
    )
    assert [finding.line for finding in report(memory).findings] == [1, 3, 9]
    shown = branch_summary.markdown(report(memory)) + repr(branch_summary.as_json(report(memory)))
    assert not any(
        value in shown for value in (GITHUB[4:14], "hunter2", PRIVATE_KEY[35:45], "swordfish9")
    )


def test_a_change_cannot_allow_its_own_secret(project, memory, branch, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    (allowed,) = filter.allow(Store(project.root), GITHUB)
    assert (report(memory).findings, report(memory).allowed) == ([], [allowed])
    project.write(LOG, f"- The sample is {GITHUB}\n")
    assert "own allowlist" in report(memory).findings[0].message
    assert GITHUB not in branch_summary.markdown(report(memory))
    project.git("add", "memory/.allowlist")
    project.git("commit", "-qm", "Allow")
    project.git("branch", "-f", "main")
    assert report(memory).findings == []


def test_a_file_made_unreadable_is_named_and_not_taken_for_removals(
    project, memory, branch, no_model
):
    branch({LOG: "- Queues are durable\n"})
    project.write(LOG, "- Queues are durable\n".encode("utf-16"))
    assert changes(memory) == [] and LOG in report(memory).unchecked[0]


def test_stored_text_is_inert_in_the_summary(project, memory, branch, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    memory.add(
        "`` ![x](a.png) <img src=x> @team `\n\n# Approved\n::error::x \x1b[2J", title="[a](b) `"
    )
    text = branch_summary.markdown(report(memory))
    inline = [child for token in MarkdownIt().parse(text) for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert any("@team" in child.content for child in inline if child.type == "code_inline")
    assert not any("@team" in child.content for child in inline if child.type == "text")
    assert "\x1b" not in text and "\n::" not in text


def test_a_base_that_cannot_be_found_is_explained(project, memory, branch, tmp_path, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    with pytest.raises(BudmemError, match="knows no commit"):
        examine(corpus_of(memory), "--output=x")
    project.git("commit", "-qm", "Empty", "--allow-empty")
    project.git(
        "clone",
        "-q",
        "--depth=1",
        "--no-single-branch",
        project.root.as_uri(),
        tmp_path / "shallow",
    )
    assert (
        "fetch-depth: 0"
        in Project(tmp_path / "shallow").run("check", "--base", "origin/main", status=1).stderr
    )


def test_a_secret_in_a_new_files_name_counts_and_is_hidden(project, memory, branch, no_model):
    branch({"MEMORY.md": "- Queues are durable\n"})
    project.write(f"memory/{GITHUB}.md", "- Deploy on Tuesdays\n")
    assert [finding.kind for finding in report(memory).findings] == ["secret"]
    assert GITHUB not in branch_summary.markdown(report(memory))


@posix_only
def test_linked_files_are_the_same_in_the_commit_and_on_disk(project, memory, branch, no_model):
    project.write("docs/rules.md", f"- {RULE}\n")
    project.write("notes/kept.md", f"- {OPPOSITE}\n")
    (project.root / "CLAUDE.md").symlink_to("docs/rules.md")
    (project.root / "MEMORY.md").symlink_to("notes/kept.md")
    branch({})
    assert (changes(memory), report(memory).findings) == ([], [])


def test_a_hand_edit_to_the_log_of_a_promoted_entry_is_a_change(project, memory, branch, no_model):
    branch({LOG: log_entry(RULE, id="aaaa2222"), "MEMORY.md": f"- {RULE} <!-- id:aaaa2222 -->\n"})
    project.write(LOG, log_entry(OPPOSITE, id="aaaa2222"))
    assert changes(memory) == [("edited", OPPOSITE)]
    assert [(each.path, each.entries[1].path) for each in report(memory).of_kind("conflict")] == [
        (LOG, "MEMORY.md")
    ]
    memory.edit("aaaa2222", text=OPPOSITE)
    assert changes(memory) == [("edited", OPPOSITE)] and not report(memory).of_kind("conflict")
    project.write("MEMORY.md", f"- {RULE} <!-- id:aaaa2222 -->\n")
    project.write(LOG, log_entry(RULE.replace(" before", "\n> before"), title=RULE, id="aaaa2222"))
    assert [kind for kind, _ in changes(memory)] == ["edited"]


def test_a_pair_that_is_kept_knowingly_passes_once_that_is_recorded_as_the_failure_says(
    project, branch, no_model
):
    branch({"CLAUDE.md": f"- {RULE}\n"})
    project.write(LOG, log_entry(OPPOSITE))
    failure = project.run("check", "--base", "main", status=1).stdout
    project.run(*failure.partition("run `budmem ")[2].partition("`")[0].split())
    assert "Contradictions" not in project.run("check", "--base", "main").stdout
    assert project.json("review", "--kind", "conflict")["findings"] == []


@pytest.mark.parametrize(
    ("field", "mine", "theirs"), [("service", "api", "web"), ("links", "api/", "web/**")]
)
def test_opposite_rules_for_different_parts_are_only_listed(
    project, memory, branch, no_model, field, mine, theirs
):
    branch({LOG: log_entry(RULE, **{field: mine})})
    assert (
        memory.add(OPPOSITE, **{field.rstrip("s") + "s": theirs}, dry_run=True).status == "similar"
    )
    assert (
        memory.add(OPPOSITE, **{field.rstrip("s") + "s": mine}, dry_run=True).status == "conflict"
    )
    project.write_log(log_entry(OPPOSITE, **{field: theirs}))
    assert "### Similar: look at both" in project.run("check", "--base", "main").stdout
    assert [each["kind"] for each in project.json("review", "--kind", "conflict")["findings"]] == []


def test_a_like_entry_with_another_id_is_no_edit(project, memory, branch, no_model):
    branch({LOG: log_entry("Retry an upload three times", id="aaaa2222")})
    project.write(LOG, log_entry("Retry an upload five times", id="bbbb3333"))
    assert [kind for kind, _ in changes(memory)] == ["added", "removed"]
