import shlex

import pytest

from budmem import Memory
from budmem.errors import StoreError
from budmem.store import Store
from budmem.store.git import driver_setup, team_logs
from tests.clones import clones, pull, texts
from tests.support import Project, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

A, B = log_entry("Rule alpha", id="alpha"), log_entry("Rule beta", id="beta")


def test_a_store_that_was_made_by_hand_has_no_driver_until_init(project):
    project.write_log(A)
    project.commit()
    (advice,) = project.json("status")["advice"]
    assert ".gitattributes" in advice and "no merge driver" in advice
    assert "--team" not in project.run("init").stderr
    assert driver_setup.missing(Store(project.root)) is None
    project.git("config", "--unset", "merge.budmem.driver")
    assert "no merge driver" in driver_setup.missing(Store(project.root))


def test_the_rules_are_added_once_to_what_gitattributes_holds(project):
    own = "\ufeff*.png binary\r\n# MEMORY.md merge=x\r\nmemory/.allowlist text merge=ours"
    project.write(".gitattributes", own)
    assert [driver_setup.set_up(Store(project.root)) for _ in range(2)] == [[".gitattributes"], []]
    text = project.read(".gitattributes")
    assert text.startswith(f"{own}\r\n") and text.count("\n") == text.count("\r\n")
    drivers = {
        **dict.fromkeys(
            ["MEMORY.md", "memory/2026-01-02.md", "memory/archive/2026-01-02~2.MD"], "budmem"
        ),
        **dict.fromkeys(["docs/MEMORY.md", "src/memory/notes.md"], "unspecified"),
        "memory/README.md": "text",
        "memory/.forgotten": "union",
        "memory/.allowlist": "ours",
    }
    assert project.git("check-attr", "merge", *drivers).split()[2::3] == list(drivers.values())


@posix_only
@pytest.mark.parametrize("target", ["../outside", "../absent", "MEMORY.md", ".git/config"])
def test_init_writes_through_no_link(project, target):
    outside = project.write("../outside", "mine")
    project.write("MEMORY.md", "# Ours\n")
    for name in (".gitattributes", "budmem.toml"):
        (project.root / name).symlink_to(target)
    errors = project.run("init", "--team", status=1).stderr
    assert (
        ".gitattributes is a symbolic link" in errors
        and "Error: budmem.toml is a symbolic link" in errors
    )
    assert (outside.read_text(), project.read("MEMORY.md")) == ("mine", "# Ours\n")
    assert not outside.with_name("absent").exists() and "team_logs" not in project.read(
        ".git/config"
    )
    assert "symbolic link" in driver_setup.missing(Store(project.root))


def test_init_needs_no_git(tmp_path):
    folder = Project(tmp_path)
    assert folder.json("init", "--team")["changed"] == [
        "MEMORY.md",
        "memory/README.md",
        "budmem.toml",
    ]
    folder.write_log(A)
    assert folder.json("status")["advice"] == []


def test_a_personal_store_gets_the_driver_only_as_a_repository_of_its_own(project):
    personal = project.json("init", "--global")
    assert ".gitattributes" not in personal["changed"] and "budmem" not in project.read(
        ".git/config"
    )
    project.git("init", "-q", personal["store"])
    assert project.json("init", "--global")["changed"] == [".gitattributes"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "team_logs = true\n"),
        ("# Ours\n'team_logs'=false  # why\n", "# Ours\n'team_logs'=true  # why\n"),
        (
            "\ufeff[services]\r\nteam_logs = 'x'",
            "\ufeffteam_logs = true\r\n[services]\r\nteam_logs = 'x'",
        ),
        ("team_logs = true\n", "team_logs = true\n"),
    ],
)
def test_team_logs_is_set_and_the_rest_of_the_settings_spared(project, before, after):
    project.write("budmem.toml", before)
    team_logs.enable(Store(project.root))
    assert project.read("budmem.toml") == after


def test_a_spelling_of_team_logs_that_cannot_be_changed_safely_is_left(project):
    project.write("budmem.toml", 'team_logs = """\nno"""\n')
    with pytest.raises(StoreError, match="by hand"):
        team_logs.enable(Store(project.root))


def test_team_logs_need_no_driver_and_do_not_stop_a_pull(tmp_path):
    one, other = clones(tmp_path, with_driver=False)
    assert "budmem init --team" in other.run("init").stderr
    assert "--team" not in other.run("init", "--team").stderr
    other.commit()
    pull(one, other)
    other.git("config", "user.name", "Second Author")
    for clone, text in ((one, "Pin the Go toolchain"), (other, "Orders live in Postgres")):
        with Memory(clone.root) as memory:
            path = memory.add(text).entry.path
    assert path == f"memory/{day()}-second-author-main.md"
    assert team_logs.untracked_logs(Store(other.root)) == []
    other.commit()
    pull(one, other)
    assert len(texts(one)) == 2


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_the_advice_for_an_untracked_log_lets_autostash_work(tmp_path, how):
    one, other = clones(tmp_path)
    one.write_log(A)
    one.commit()
    other.write_log(B)
    pull(other, one, how, "--autostash", check=False)
    assert texts(other) == ["Rule beta"]
    (advice,) = other.json("status")["advice"]
    other.git(*shlex.split(advice.split("`")[1])[1:])
    assert team_logs.untracked_logs(Store(other.root)) == []
    pull(other, one, how, "--autostash")
    assert texts(other) == ["Rule alpha", "Rule beta"] and not other.git("stash", "list")


def test_committed_and_ignored_logs_are_not_untracked(project):
    project.write_log(A, days_ago=1)
    project.write_log(B, days_ago=2)
    project.commit()
    project.write(".gitignore", project.write_log(A, days_ago=3))
    path = project.write_log(B)
    assert team_logs.untracked_logs(Store(project.root)) == [path]
