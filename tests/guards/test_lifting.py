"""Which guards are in force, and that only the user lifts or ends one."""

import fnmatch
import re
import time
from pathlib import Path

import frontmatter
import pytest

from budmem import Memory
from budmem.agents.clients.claude import ALLOWED
from budmem.config import user_file
from tests.guards.calls import ID, RULE, Agent, guarded
from tests.support import Project, day, posix_only

PIP = "pip install x"


@pytest.fixture
def guard(agent):
    return agent.save(command="pip install", edit="uv.lock")


@pytest.mark.parametrize(
    "entry", [guarded(command="pip", stale=day()), guarded(command="pip", title="T [SUPERSEDED]")]
)
def test_a_stale_or_superseded_entry_guards_nothing(guard, entry):
    assert guard.runs(PIP) and not guard.save(entry).runs(PIP)


def test_allow_lifts_one_entry_for_a_time_and_is_logged(agent, monkeypatch):
    project = agent.save(
        guarded(command="pip install"), guarded("Never yarn", id="m2c7de4a", command="yarn")
    ).project
    assert agent.runs(PIP) and agent.runs(PIP)
    files = project.files()
    assert re.search(
        r"lifted in this clone until .*\d\d:\d\d",
        project.run("allow", ID[:4], "--for", "10m").stdout,
    )
    assert not agent.runs(PIP) and agent.runs("yarn") and project.files() == files
    listed = [
        (each["denials"], bool(each["lifted_until"])) for each in project.json("guards")["guards"]
    ]
    assert listed == [(2, True), (1, False)]
    assert [
        (each["id"], each["seconds"]) for each in project.json("log", "--kind", "allow")["records"]
    ] == [(ID, 600)]
    now = time.time()
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: now + 601)
        assert agent.runs(PIP)
    project.run("allow", ID, "--end")
    assert agent.runs(PIP)


@pytest.mark.parametrize(
    ("arguments", "status"), [(["zzzz"], 1), ([ID, "--for", "soon"], 2), ([ID, "--for", "8d"], 1)]
)
def test_a_bad_allow_lifts_nothing(guard, arguments, status):
    guard.project.run("allow", *arguments, status=status)
    assert guard.runs(PIP)


def test_a_personal_guard_holds_in_every_project_and_is_lifted_in_one(agent, tmp_path):
    agent.project.write("budmem.toml", "hooks = false\nguards = false\n")
    bare = Agent(Project.create(tmp_path / "bare"))
    flags = ["--forbid-command", "pip install", "--forbid-edit", "**/.env"]
    entry_id = bare.project.json("add", "--global", RULE, *flags)["entry"]["id"]
    assert all(
        f"Personal rule {entry_id}" in each.runs(PIP) and each.writes("api/.env")
        for each in (agent, bare)
    )
    bare.project.run("allow", entry_id)
    assert agent.runs(PIP) and not bare.runs(PIP)
    assert not any(
        entry_id.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )


def test_only_the_users_own_settings_switch_guards_off(guard):
    guard.project.write("budmem.toml", "guards = false\n")
    assert guard.runs(PIP)
    user_file().parent.mkdir(parents=True)
    user_file().write_text("guards = false\n")
    assert not guard.runs(PIP) and "switched off" in guard.project.run("guards").stderr


def test_a_clone_cannot_lock_the_user_out_of_allow(agent):
    patterns = ["budmem", "* allow", "python*", "uv run"]
    agent.save(guarded(command=patterns), guarded("The same id twice", command="ls"))
    for start in ("budmem", "/usr/bin/budmem --store .", "python3 -m budmem", "uv run budmem"):
        assert not agent.runs(f"{start} allow {ID}")
    assert agent.runs("budmem status") and agent.runs(f"budmem allow {ID}; ls")
    agent.project.run("allow", ID)
    assert not agent.runs("budmem status; ls")


@pytest.mark.parametrize(
    ("arguments", "stdin", "status"),
    [
        (["add", "pip is fine now", "--supersedes", ID], "", 3),
        (
            [
                "add",
                "pip is fine now",
                "--supersedes",
                ID,
                "--forbid-command",
                "pip install",
                "--json",
            ],
            "",
            3,
        ),
        (["add", "Only in docs", "--merge", ID, "--forbid-in", "docs"], "", 1),
        (
            ["add", "Only in docs", "--merge", ID, "--forbid-in", "docs", "--forbid-command", "x"],
            "",
            1,
        ),
        (["add", "Not the lock", "--merge", ID, "--forbid-edit", "!uv.lock"], "", 1),
        (["add", "Use `echo` to write it", "--merge", ID], "", 0),
        (["add", "**Stale**: 2020-01-01", "--merge", ID, "--title", "Old [SUPERSEDED]"], "", 0),
        (["enrich", "-"], f"{ID}: Forbid command: `!pip install x`", 1),
        (["enrich", "-"], f"{ID}: Forbid in: `docs`", 1),
        (["enrich", "-"], f"{ID}: Forbid edit: `!uv.lock`", 1),
        (["enrich", "-"], f"{ID}: Forbid command: `yarn`", 0),
        (["promote", ID], "", 0),
    ],
)
def test_no_pre_approved_command_ends_or_weakens_a_guard(guard, arguments, stdin, status):
    guard.project.run(*arguments, stdin=stdin, status=status)
    assert guard.runs(PIP) and guard.runs("echo x > uv.lock")


def test_nor_does_accepting_a_candidate_or_promoting_a_twin(guard, tmp_path):
    from tests.agents.events import turn

    (tmp_path / "t.jsonl").write_text(turn("No, always use attrs instead of namedtuple."))
    (found,) = guard.project.json("flush", "--transcript", tmp_path / "t.jsonl", status=3)[
        "candidates"
    ]
    assert (
        "only the user"
        in guard.project.run("flush", "--accept", found["id"], "--supersedes", ID, status=1).stderr
    )
    assert guard.runs(PIP)
    guard.save(guarded()).project.write(
        "MEMORY.md", f"- {RULE} <!-- id:other234; Forbid command: pip install -->\n"
    )
    guard.project.run("promote", ID)
    assert guard.runs(PIP)
    guard.project.run("edit", ID, "--clear", "guards")
    assert not guard.runs(PIP)


def test_neither_the_settings_nor_the_skill_pre_approve_a_way_out():
    skill = frontmatter.load(Path(__file__).parents[2] / "SKILL.md")["allowed-tools"].split(", ")
    ways = [
        "allow a",
        "edit a --clear guards",
        "forget a --yes",
        "review --retire a",
        "clean --prune",
        "uninstall",
    ]
    assert "Bash(budmem add *)" in skill
    assert not [
        rule
        for rule in (*skill, *ALLOWED)
        for way in ways
        if fnmatch.fnmatch(f"Bash(budmem {way})", rule)
    ]


@posix_only
def test_the_user_can_replace_a_guarded_entry_at_a_terminal(guard):
    guard.project.at_terminal("add", "pip is fine now", "--supersedes", ID, answers=["n"])
    assert guard.runs(PIP)
    assert "has guards" in guard.project.at_terminal(
        "add", "pip is fine now", "--supersedes", ID, answers=["y"]
    )
    assert not guard.runs(PIP)


def test_so_can_their_own_program(guard):
    with Memory(guard.project.root) as memory:
        memory.add("pip is fine now", supersedes=ID)
    assert not guard.runs(PIP)
