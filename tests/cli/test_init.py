"""`budmem init` as the whole set-up: at a terminal, with --yes, and with neither."""

import json

import pytest

from tests.support import Project, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

SKILL, LOCAL = ".claude/skills/budmem/SKILL.md", ".claude/settings.local.json"


@pytest.fixture
def shop(project):
    """A repository with a rule about a function that has since been removed."""
    project.write("CLAUDE.md", "- Always send mail with `deliver_mail` from `app/mail.py`.\n")
    project.write("app/mail.py", "def deliver_mail():\n    pass\n")
    project.commit()
    project.write("app/mail.py", "def notify():\n    return 1\n")
    project.commit()
    return project


def has_git_hook(project):
    return (project.root / ".git/hooks/pre-commit").exists()


def test_yes_takes_every_offer_and_ends_with_a_finding_and_one_step(shop, home):
    (home / ".codex").mkdir()
    *_, finding, step = shop.run("init", "--yes").stdout.splitlines()
    assert "outdated 1 of 1" in finding and "CLAUDE.md" in finding
    assert step.startswith("Next: ") and "`/budmem init`" in step
    assert {SKILL, LOCAL, ".codex/hooks.json"} <= set(shop.files()) and has_git_hook(shop)
    assert "Already shared" in shop.run("import", "--rules").stdout
    assert not list((home / ".codex").iterdir()) and not (home / ".claude").exists()


def test_a_second_run_changes_nothing_and_a_teammate_gets_what_a_clone_lacks(shop, tmp_path):
    shop.run("init", "--yes")
    files = shop.files()
    assert shop.json("init", "--yes")["done"] == [] and shop.files() == files
    shop.commit()
    shop.git("clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    assert len(clone.json("init", "--yes")["done"]) == 2
    assert LOCAL in clone.files() and has_git_hook(clone)
    assert not clone.git("status", "--porcelain")


def test_without_a_terminal_it_only_creates_the_store_and_names_yes(shop):
    before = set(shop.files())
    said = shop.run("init").stdout
    assert "budmem import --rules" in said and "`budmem init --yes`" in said
    assert set(shop.files()) - before == {".gitattributes", "MEMORY.md", "memory/README.md"}
    assert not has_git_hook(shop)


@posix_only
def test_at_a_terminal_each_offer_is_asked_and_a_declined_one_comes_again(shop):
    shown = shop.at_terminal("init", answers=["", "n", "y"], columns=80)
    assert "3 of 3" in shown and "budmem install" in shown
    assert SKILL not in shop.files() and has_git_hook(shop)
    assert "1 of 1" in shop.at_terminal("init", answers=["y"], columns=80)
    assert SKILL in shop.files()


def test_with_no_sign_of_an_agent_the_default_one_is_installed(project):
    assert "The memory is empty so far." in project.run("init", "--yes").stdout
    assert SKILL in project.files()


def test_it_counts_the_turns_that_wait(shop, home):
    folder = home / ".claude/projects" / "".join(c if c.isalnum() else "-" for c in str(shop.root))
    folder.mkdir(parents=True)
    turns = ({"type": "user", "message": {"content": f"Please rename the {n} job"}} for n in "ab")
    (folder / "one.jsonl").write_text("".join(json.dumps(turn) + "\n" for turn in turns))
    assert "2 of your earlier turns" in shop.run("init", "--yes").stdout


def test_yes_writes_no_git_hook_outside_the_repository(shop, tmp_path):
    (tmp_path / "hooks").mkdir()
    shop.git("config", "core.hooksPath", tmp_path / "hooks")
    shop.run("init", "--yes")
    assert not list((tmp_path / "hooks").iterdir())


def test_an_offer_that_fails_is_named_and_the_others_are_taken(shop):
    shop.write(".claude/settings.json", "{")
    assert "settings.json" in shop.run("init", "--yes", status=1).stderr
    assert shop.read(".claude/settings.json") == "{" and has_git_hook(shop)


def test_the_store_that_a_first_add_creates_passes_doctor_even_after_an_undo(project, monkeypatch):
    monkeypatch.delenv("BUDMEM_MODEL")
    project.run("add", "Pin the Go toolchain")
    project.run("undo")
    assert project.json("doctor")["ok"]


def test_a_teammate_is_not_told_to_start_again(shop, tmp_path):
    shop.run("init", "--yes")
    shop.run("add", "Amounts are whole cents.")
    shop.commit()
    shop.git("clone", "-q", ".", tmp_path / "clone")
    shown = Project(tmp_path / "clone").run("init", "--yes")
    assert "/budmem flush" in shown.stdout and "/budmem init" not in shown.stdout
