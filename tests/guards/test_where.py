"""On which branches, in which repositories and under which spellings of a path a guard holds."""

import json
import time

import pytest

from budmem import Memory
from budmem.agents.hooks import respond
from budmem.errors import InvalidInputError
from tests.guards.calls import ID, Agent
from tests.support import Project


@pytest.fixture
def on_main(agent):
    """A clone on `main`, which was last on `topic`. It has a worktree `trees/side` on `side`."""
    project = agent.project
    project.write("docs/a.md", "a")
    project.git("add", "docs")
    project.git("commit", "-qm", "Start")
    project.git("branch", "docs")
    project.git("switch", "-qc", "topic")
    project.git("switch", "-qC", "main")
    project.git("worktree", "add", "-qb", "side", "trees/side")
    return agent


ON_MAIN = [
    "git commit",
    "git commit && git switch topic",
    "git switch topic && git switch - && git commit",
    "git switch -c new; git -c a=b checkout main; git commit",
    "git checkout -- docs && git checkout docs/a.md && git checkout topic . && git commit",
    "git -C trees/side switch topic && git commit",
    "cd trees/side && git -C ../.. commit",
    "cd trees/side && git checkout --track origin/main && git commit",
    "git switch main || git switch -c main; git commit",
]
ELSEWHERE = [
    "git switch -c new && git commit",
    "git checkout -qb new origin/main; git commit",
    "git switch -c main-2 main && git commit",
    "git checkout docs && git commit",
    "git switch - && git commit",
    "git switch --detach && git commit",
    "git switch $NAME && git commit",
    "git switch topic || git switch main; git commit",
    "gh pr checkout 7 && git commit",
    "cd trees/side && git commit",
    "git -C trees/side commit",
    'git -C "$TREE" commit',
    "git worktree add -b new trees/new && cd trees/new && git commit",
]


def test_a_command_is_forbidden_on_the_branch_that_it_would_run_on(on_main):
    on_main.save(command="git commit", within="branch:main")
    assert [line for line in ON_MAIN + ELSEWHERE if on_main.runs(line)] == ON_MAIN
    on_main.project.git("switch", "-q", "topic")
    assert not on_main.runs("git commit") and on_main.runs("git checkout - && git commit")


@pytest.mark.parametrize(
    ("within", "denied"),
    [
        (["branch:release/*", "!branch:*-rc"], ["release/1", "release/1/fix"]),
        (["!branch:release/*"], ["main"]),
        (["branch:{main,master}"], ["main"]),
        (["branch:main", "docs"], []),
    ],
)
def test_branches_take_globs_and_exceptions(on_main, within, denied):
    on_main.save(command="git commit", within=within)
    names = ["main", "release/1", "release/1/fix", "release/2-rc"]
    assert [name for name in names if on_main.runs(f"git switch -C {name} && git commit")] == denied


def test_a_branch_limits_edits_and_texts_too(on_main):
    on_main.save(edit="**", within="branch:main")
    assert on_main.writes("a.py") and not on_main.writes("trees/side/a.py")
    assert on_main.runs("echo x > a.py; git switch topic") and not on_main.runs(
        "git switch topic; echo x > a.py"
    )
    on_main.save(texts="TODO", within=["**/*.py", "branch:main"])
    assert on_main.writes("a.py", "TODO")
    assert not on_main.writes("a.md", "TODO") and not on_main.writes("trees/side/a.py", "TODO")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"forbid_commands": "git commit", "forbid_in": "branch:"}, "not one branch"),
        ({"forbid_commands": "git commit", "forbid_in": "branch:main, dev"}, "not one branch"),
        ({"forbid_commands": "git commit", "forbid_in": "branch:!main"}, "!branch:NAME"),
        (
            {"forbid_commands": "git commit", "forbid_in": ["branch:main", "!branch:m*"]},
            "an exception covers",
        ),
        ({"forbid_in": "branch:main"}, "forbids nothing"),
        ({"forbid_edits": "**"}, "matches everything"),
    ],
)
def test_a_branch_that_could_never_match_is_refused(agent, fields, reason):
    with Memory(agent.project.root) as memory, pytest.raises(InvalidInputError, match=reason):
        memory.add("Work on a branch of your own.", **fields)


def test_a_branch_cannot_be_slipped_into_a_guard_to_narrow_it(agent):
    agent.save(edit="uv.lock")
    agent.project.run("enrich", "-", stdin=f"{ID}: Forbid in: `branch:old`", status=1)
    assert agent.writes("uv.lock")
    assert "narrower" in agent.project.run("edit", ID, "--forbid-in", "branch:old").stderr
    assert not agent.writes("uv.lock")


def test_case_is_ignored_where_git_says_that_the_disk_ignores_it(agent):
    agent.save(edit=["gen/**", "!gen/README.md"])
    agent.project.git("config", "core.ignorecase", "false")
    assert not agent.writes("Gen/a.py")
    agent.project.git("config", "core.ignorecase", "true")
    assert "Gen/a.py" in agent.writes("Gen/a.py") and agent.runs("echo x > GEN/a.py")
    assert not agent.writes("gen/readme.md")


def test_an_agent_that_started_above_repositories_meets_the_guards_of_each(
    tmp_path, monkeypatch, no_model
):
    above = tmp_path / "code"
    above.mkdir()
    shop = Agent(Project.create(above / "shop")).save(command="pip install", edit="uv.lock")
    Agent(Project.create(above / "site")).save(command="yarn")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(above))
    assert shop.calls("Write", "..", file_path="shop/uv.lock", content="x")
    assert shop.runs("cd shop && pip install x", "..") and shop.runs("yarn --cwd ../site")
    assert shop.runs("(cd shop && yarn); cd site && yarn", "..")
    assert not shop.runs("ls shop site && pip install x && yarn", "..")
    assert not shop.runs("cd site && pip install x", "..")


def test_a_payload_may_open_with_several_byte_order_marks(agent):
    payload = "\ufeff\ufeff" + agent.save(command="pip").payload("Bash", command="pip")
    answer = json.loads(respond(payload.encode(), ["hook"], time.time()))
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"


@pytest.mark.parametrize(
    ("setting", "ignores"),
    [
        ("ignoreCase\t=\tyes", True),
        ("ignorecase", True),
        ("# ignorecase = true", False),
        ("ignorecase = true\n\tignorecase = off", False),
    ],
)
def test_ignorecase_is_read_as_git_reads_it(agent, setting, ignores):
    project = agent.save(edit="gen/**").project
    project.write(".git/config", f"{project.read('.git/config')}[core]\n\t{setting}\n")
    said = project.git("config", "--type=bool", "--default=false", "core.ignorecase")
    assert ("true" in str(said)) == bool(agent.writes("Gen/a.py")) == ignores
