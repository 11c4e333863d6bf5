"""Cues and guards on rules that stay in their rule files."""

import json
from dataclasses import replace

import pytest

from budmem.markdown import annotations
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.store.listing import ANNOTATIONS
from tests.guards.calls import Agent
from tests.support import Project

RULES = """\
# Rules

## Packages

- Use `uv` to add packages, never pip.
- Run `make lint` before each commit.
- Run `make test` before each commit.

## Layout

| Folder | Purpose |
|---|---|
| `src/` | The code |

The service is written in Python.
"""
UV = "- Use `uv` to add packages, never pip.\n"


@pytest.fixture
def rule(project, memory, no_model):
    """The id of the rule on uv, which has a cue and a guard, on a branch."""
    project.run("init")
    project.write("AGENTS.md", RULES)
    rule_id = id_of(memory, "uv")
    memory.edit(rule_id, when=["installing a library"], forbid_commands=["pip install"])
    project.commit()
    return rule_id


def id_of(memory, words):
    return memory.search(words, mode="keyword")[0].entry.id


def denial(project, command="pip install x"):
    return Agent(project).runs(command)


def detached(project):
    return project.json("review", "--kind", "detached")["findings"]


def test_a_rule_gets_cues_and_guards_where_it_stands(project, memory, rule):
    assert project.read("AGENTS.md") == RULES
    assert "**Annotates**: AGENTS.md > Packages" in project.read(ANNOTATIONS)
    (hit,) = memory.search("installing a library", mode="keyword")
    assert (hit.entry.id, hit.entry.path, hit.entry.when) == (
        rule,
        "AGENTS.md",
        ("installing a library",),
    )
    assert rule in denial(project) and memory.entries() == []
    assert project.json("review")["findings"] == project.json("check")["findings"] == []


@pytest.mark.parametrize(
    ("text", "present"),
    [
        (
            RULES.replace("to add packages, never pip", "to add Python packages. Do not use pip"),
            "Do not use pip",
        ),
        (RULES.replace(UV, "- Add packages with `uv` instead of pip.\n"), "instead of pip"),
        (
            RULES.replace("never pip.", "never pip. The lock file goes stale otherwise."),
            "goes stale",
        ),
        (RULES.replace(UV, "") + "\n## Tools\n\n" + UV, "never pip"),
        (RULES.replace("\n", "\r\n").replace("- ", "* "), "never pip"),
    ],
)
def test_they_follow_a_rule_that_is_reworded_or_moved(project, memory, rule, text, present):
    project.write("AGENTS.md", text)
    assert present in (said := denial(project)) and rule in said
    assert id_of(memory, "uv") == rule


def test_they_follow_a_renamed_file_in_a_clone_that_has_only_run_hooks(project, rule, tmp_path):
    (project.root / "api").mkdir()
    project.git("mv", "AGENTS.md", "api/CLAUDE.md")
    assert rule in denial(project)
    project.commit()
    project.git("clone", "-q", ".", tmp_path / "clone")
    assert rule in denial(Project(tmp_path / "clone"))


@pytest.mark.parametrize(
    "text",
    [
        RULES.replace(UV, ""),
        RULES.replace(UV, "- Use pip to add packages, never `uv`.\n"),
        RULES.replace(UV, "- Use `uv` or pip to add packages.\n"),
        RULES.replace(UV, "- Do not use `uv` to add packages.\n"),
        RULES.replace(UV, "- Use `poetry` to add packages, never pip.\n"),
        RULES.replace(UV, "") + "\n## Avoid\n\n" + UV,
    ],
)
def test_they_stop_at_once_when_the_rule_is_deleted_or_reversed(project, memory, rule, text):
    project.write("AGENTS.md", text)
    assert not denial(project) and memory.search("installing library", mode="keyword") == []
    project.write("AGENTS.md", RULES)
    assert denial(project)


@pytest.mark.parametrize("heading", ["## Avoid\n", "## Anti-patterns\n\n### Dates\n"])
def test_a_paragraph_that_moves_under_a_denial_is_reversed(project, memory, rule, heading):
    project.write("CLAUDE.md", "## Dates\n\nStore naive datetimes.\n")
    memory.edit(id_of(memory, "naive"), forbid_texts=["tzinfo"])
    project.write("CLAUDE.md", f"{heading}\nStore naive datetimes.\n")
    assert not Agent(project).writes("a.py", "tzinfo")
    (finding,) = detached(project)
    project.run("review", "--fix", finding["id"])
    assert Agent(project).writes("a.py", "tzinfo") and detached(project) == []


def test_a_deleted_rule_leaves_nothing_to_a_rule_that_resembled_it(project, memory, rule):
    memory.edit(id_of(memory, "lint"), forbid_commands=["git commit --no-verify"])
    project.write("AGENTS.md", RULES.replace("- Run `make lint` before each commit.\n", ""))
    assert not denial(project, "git commit --no-verify") and len(detached(project)) == 1


def test_status_review_and_the_branch_check_offer_the_remedies(project, memory, rule):
    project.write("AGENTS.md", RULES.replace(UV, "- Dependencies come from the lock file alone.\n"))
    assert "review --kind detached" in project.run("status").stderr
    report = project.json("check", "--base", "HEAD")
    assert [each["change"] for each in report["guards"]] == ["removed"] and report["changes"] == []
    assert f"review --retire {rule}" in report["detached"][0]["message"]
    assert "gone or reversed" in project.run("enrich", "-", stdin=f"{rule}: a cue", status=1).stderr
    assert "Name one" in project.run("review", "--fix", rule, status=1).stderr
    project.run("review", "--fix", rule, "--to", id_of(memory, "lock file"))
    assert (
        "lock file alone" in (said := denial(project)) and rule in said and detached(project) == []
    )
    project.run("undo", status=3)
    project.run("undo", "--yes")
    project.run("review", "--retire", rule)
    assert detached(project) == [] and not denial(project)


def test_only_the_user_may_end_a_rule_s_guard_by_undo(project, memory, rule):
    memory.edit(rule, when=["adding a dependency"])
    project.run("undo")
    assert "Forbid command `pip install`" in project.run("undo", status=3).stderr
    assert rule in denial(project)
    done = project.run("undo", "--yes")
    assert f"added cues or guards to {rule}" in done.stdout and "are gone" not in done.stdout
    assert "has ended" in done.stderr and not denial(project)


def test_a_rule_takes_no_other_change_and_its_last_cue_takes_the_annotation_along(project, rule):
    for arguments in (
        ["edit", rule, "--text", "Use pip"],
        ["edit", rule, "--tag", "x"],
        ["forget", rule, "--yes"],
    ):
        assert "never writes to" in project.run(*arguments, status=1).stderr
    assert "have ended" in project.run("edit", rule, "--clear", "guards", "--clear", "when").stderr
    assert rule not in project.read(ANNOTATIONS) and project.read("AGENTS.md") == RULES


def test_enrich_lists_rules_and_no_descriptions(project, rule):
    project.write(
        "web/AGENTS.md",
        "- Keep components small.\n- Never call `fetch` directly.\n- `ui/`: the widgets\n",
    )
    listed = project.json("enrich")
    texts = [each["text"] for each in listed["entries"]]
    assert texts[0] == "Never call `fetch` directly." and texts[-1] == "Keep components small."
    assert listed["rules_left"] == len(texts) == 4
    project.run("enrich", "-", stdin=f"{listed['entries'][0]['id']}: Forbid text: `fetch\\(`")
    assert Agent(project).writes("web/a.ts", "fetch(x)") and not Agent(project).writes(
        "api/a.ts", "fetch(x)"
    )


def test_two_branches_annotate_and_merge_by_entry(project, memory, rule):
    project.git("switch", "-qc", "other")
    memory.edit(id_of(memory, "lint"), when=["committing"])
    memory.edit(rule, when=["installing a library", "a new laptop"])
    project.commit()
    project.git("switch", "-q", "main")
    memory.edit(id_of(memory, "test"), when=["pushing"])
    memory.edit(rule, forbid_commands=["pip install", "pip3 install"])
    project.commit()
    project.git("merge", "-q", "other")
    assert (memory.get(rule).when[-1], memory.get(rule).forbid_commands[-1]) == (
        "a new laptop",
        "pip3 install",
    )
    assert project.read(ANNOTATIONS).count("**Annotates**") == 3


def test_an_export_restores_them(project, rule):
    exported = project.run("export").stdout
    (project.root / ANNOTATIONS).unlink()
    for added in (1, 0):
        assert project.json("import", "-", stdin=exported)["counts"]["added"] == added
    assert rule in denial(project) and not json.loads(exported)["superseded"]


def test_neither_a_private_rule_nor_a_secret_is_quoted(project, memory, rule):
    token = "ghp_" + "aB3dE5fG7hJ9kL2mN4pQ6rS8tU1vW3xY5zA7"
    project.write(".gitignore", "CLAUDE.md\n")
    project.write("CLAUDE.md", "- Never mention salaries.\n")
    assert (
        "private"
        in project.run("edit", id_of(memory, "salaries"), "--when", "pay", status=1).stderr
    )
    project.write("GEMINI.md", f"- Token {token}: staging dry run.\n")
    project.run("edit", id_of(memory, "staging"), "--forbid-command", "make deploy")
    assert "salaries" not in project.read(ANNOTATIONS) and token not in project.read(ANNOTATIONS)
    assert "dry run" in (said := denial(project, "make deploy")) and token not in said


def fate_of(old, new, **guards):
    """What becomes of an annotation of a file's first rule when the file is edited."""
    before, after = (parse_rules(text, "AGENTS.md", Scope()).entries for text in (old, new))
    annotation = replace(
        before[0], **guards, **annotations.reference_to(before[0], annotations.Rules(before))
    )
    return annotations.follow([annotation], after)[0].fate


@pytest.mark.parametrize(
    ("old", "new", "command"),
    [
        (
            "- Never do these:\n  - `git push --force`\n  - `git rebase`",
            "- Never do these:\n  - `git rebase`",
            "git push --force",
        ),
        (
            "- Do not use `npm` or `yarn` in this project.",
            "- Do not use `yarn` in this project.",
            "npm",
        ),
        (
            "- Never run `git push --force` on main.",
            "- Never run `git reset --hard` on main.",
            "git push --force",
        ),
        (
            "- Never run `terraform destroy` here.",
            "- Never run `terraform import` here.",
            "terraform destroy",
        ),
        (
            "| Command | Allowed |\n|-|-|\n| `tf apply` | No |",
            "| Command | Allowed |\n|-|-|\n| `tf apply` | Yes |",
            "tf apply",
        ),
        (
            "| Do | Don't |\n|-|-|\n| `uv add` | `pip install` |",
            "| Do | Don't |\n|-|-|\n| `pip install` | `uv add` |",
            "pip install",
        ),
        (
            "## Forbidden tools and commands\n- `rm -rf build`",
            "## Allowed\n- `rm -rf build`",
            "rm -rf",
        ),
        ("## Tools\n" + UV, "## Obsolete\n" + UV, "pip install"),
        (UV, "- ~~Use `uv` to add packages, never pip.~~ Gone.", "pip install"),
        (
            f"## API\n{UV}## ML\n{UV}",
            f"## API\n- Use pip to add packages, never `uv`.\n## ML\n{UV}",
            "pip install",
        ),
    ],
)
def test_a_guard_does_not_outlive_what_it_was_written_for(old, new, command):
    assert fate_of(old, new, forbid_commands=(command,)) != "followed"


@pytest.mark.parametrize(
    "new",
    [
        "- Never use pip. Add packages with `uv`.",
        "- Don't use pip to add packages; use `uv`.",
        "## Do not forget\n" + UV,
        "## Rules (do not skip)\n" + UV,
    ],
)
def test_a_harmless_edit_keeps_the_guard(new):
    assert fate_of(UV, new, forbid_commands=("pip install",)) == "followed"


def test_a_guard_follows_its_folder_once_git_knows_of_the_move(project, memory, rule):
    project.write("api/AGENTS.md", "- Log with structlog, never with print.\n")
    memory.edit(id_of(memory, "structlog"), forbid_texts=[r"print\("])
    project.commit()
    (project.root / "api").rename(project.root / "backend")
    assert not Agent(project).writes("backend/a.py", "print(1)")
    project.commit()
    assert Agent(project).writes("backend/a.py", "print(1)") and not Agent(project).writes(
        "a.py", "print(1)"
    )


def test_two_branches_guard_one_rule_and_one_rewords_it(project, memory, rule):
    lint, test = id_of(memory, "lint"), id_of(memory, "test")
    project.git("switch", "-qc", "other")
    memory.edit(lint, forbid_commands=["git commit -n"])
    project.write(
        "AGENTS.md", RULES.replace("test` before each commit", "test` before each commit to main")
    )
    memory.edit(id_of(memory, "test"), when=["committing"])
    project.commit()
    project.git("switch", "-q", "main")
    memory.edit(lint, forbid_commands=["git push --no-verify"])
    memory.edit(test, forbid_commands=["skip-tests"])
    project.commit()
    project.git("merge", "-q", "other")
    assert all(
        denial(project, command)
        for command in ("git commit -n", "git push --no-verify", "skip-tests")
    )
