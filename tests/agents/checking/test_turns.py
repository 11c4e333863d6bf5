"""The end of a turn, `Require command` and `Check before`, through the hook."""

import json
import subprocess
import time

import pytest

from budmem import config
from budmem.agents.hooks import respond
from budmem.store import Store
from budmem.store.local import activity_log, guard_state
from tests.agents.events import Session, stored, waiting
from tests.support import Project, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

ID = "aaaaaaaa"
RULE = "Use isinstance to tell our own types apart."
BREACH = "hasattr(job, 'name')\n"
WATCH = {"Watch text": r"`hasattr\(`", "Watch in": "`src/**`"}
TESTS = {"Watch in": "`src/**`", "Require command": "`make test`"}
BEFORE_COMMIT = {"Check before": "`git commit`"}
COMPANION = {"Watch in": "`src/**`", "Require change": "`docs/*.md`"}
KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


class Agent(Session):
    def stop(self, **more):
        return self.send("SubagentStop" if "agent_id" in more else "Stop", **more)

    def ran(self, command, event="PostToolUse", **more):
        self.send(event, tool_name="Bash", tool_input={"command": command}, **more)

    def write(self, path, content, **more):
        call = {
            "tool_name": "Write",
            "tool_input": {"file_path": str(self.project.root / path), "content": content},
        }
        assert not self.send("PreToolUse", **call, **more)
        self.project.write(path, content)


def guarded(project, fields, text=RULE):
    """An agent whose turn has begun, in a project with one rule."""
    project.write_log(log_entry(text, title="A rule", id=ID, **fields))
    project.write("src/app.py", "one = 1\n")
    project.commit()
    agent = Agent(project)
    agent.prompt("Go on")
    return agent


def logged(project):
    return [
        record["reason"]
        for record in activity_log.read(Store(project.root))
        if record["kind"] == "unguarded"
    ]


def ask(project, client, event, **more):
    payload = {"session_id": "one", "cwd": str(project.root), "hook_event_name": event, **more}
    return json.loads(
        respond(json.dumps(payload).encode(), ["hook", "--client", client], time.time()) or "{}"
    )


def test_a_raised_rule_comes_once_whole_and_with_its_line(project):
    agent = guarded(project, WATCH)
    project.write("src/app.py", f"one = 1\nif {BREACH}")
    told = agent.stop()
    assert f"Rule {ID}: {RULE}" in told and "`src/app.py:2`: `if hasattr(job, 'name')`" in told
    assert agent.said == f"budmem asked the agent to check its changes against {ID}."
    project.write("src/more.py", BREACH)
    assert (agent.stop(), agent.said) == ("", "")
    agent.prompt("Thanks")
    assert not agent.stop()


def test_a_later_turn_is_asked_only_about_other_lines(project):
    agent = guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    assert agent.stop()
    project.write("src/app.py", "")
    agent.prompt("Put it back")
    project.write("src/app.py", BREACH)
    assert not agent.stop()
    project.write("src/app.py", f"{BREACH}hasattr(other, 'x')\n")
    assert "src/app.py:2" in agent.stop()


@pytest.mark.parametrize(
    ("mended", "changed"), [("one = 1\n", {ID: 1}), (f"{BREACH}two = 2\n", {})]
)
def test_a_mended_line_is_counted(project, mended, changed):
    agent = guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    agent.stop()
    project.write("src/app.py", mended)
    agent.stop()
    agent.stop()
    store = Store(project.root)
    assert (guard_state.counts(store, "raised"), guard_state.counts(store, "changed")) == (
        {ID: 1},
        changed,
    )


def test_earlier_edits_and_moved_lines_raise_nothing(project):
    agent = guarded(project, WATCH)
    project.write("src/old.py", BREACH)
    agent.prompt("Tidy up")
    (project.root / "src/old.py").unlink()
    project.write("src/app.py", f"one = 1\n    {BREACH}")
    assert not agent.stop()


def test_a_client_s_notice_in_the_middle_of_a_turn_starts_no_other(project):
    agent = guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    agent.prompt("<task-notification>The build has ended.</task-notification>")
    assert ID in agent.stop()
    project.write("src/typed_by_the_user.py", BREACH)
    agent.prompt("<task-notification>The tests have ended.</task-notification>")
    project.write("src/more.py", "hasattr(other, 'x')\n")
    assert "src/more.py" in (told := agent.stop()) and "typed_by_the_user" not in told


@pytest.mark.parametrize("commits", [False, True])
def test_a_prompt_before_the_stop_keeps_the_agent_s_edits_and_not_the_user_s(project, commits):
    agent = guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    agent.ran("python generate.py")
    time.sleep(0.02)  # the clock of a file system is coarser than Python's
    project.write("src/typed_by_the_user.py", "hasattr(other, 'x')\n")
    if commits:
        project.commit()
    agent.prompt("And the docs too")
    told = agent.stop()
    assert ("src/app.py" in told) != commits and "typed_by_the_user" not in told


def test_a_prompt_before_the_stop_does_not_make_a_renamed_file_s_lines_new(project):
    project.write("src/old.py", BREACH)
    agent = guarded(project, WATCH)
    (project.root / "src/old.py").rename(project.root / "src/new.py")
    agent.ran("mv src/old.py src/new.py")
    agent.prompt("And the docs too")
    assert not agent.stop()


def test_a_ban_on_one_branch_is_raised_there(project):
    agent = guarded(project, {"Forbid text": "`hasattr`", "Forbid in": "`branch:main`"})
    project.write("src/app.py", BREACH)
    project.git("switch", "-qc", "work")
    assert not agent.stop()
    project.git("switch", "-q", "main")
    assert ID in agent.stop()


def test_eight_rules_come_the_surest_first_and_none_is_cut(project):
    watches = [
        log_entry(f"Watch {n}.", id=f"bbbbbbb{letter}", **WATCH)
        for n, letter in enumerate("abcdefghjk")
    ]
    long = log_entry("Far too long. " * 800, title="Long", id="cccccccc", **COMPANION)
    project.write_log(*watches, long, days_ago=1)
    agent = guarded(project, {"Forbid text": "`hasattr`"})
    project.write("src/app.py", BREACH)
    told = agent.stop()
    named = [line.split()[1].rstrip(":") for line in told.splitlines() if line.startswith("Rule ")]
    assert named[:2] == [ID, "cccccccc"] and len(named) == 8
    assert "Far too long" not in told and "`budmem show cccccccc`" in told and "the other 4" in told


def test_secrets_are_hidden_and_text_cannot_leave_the_frame(project):
    agent = guarded(
        project, {"Watch text": r"`ghp_\w{20}`"}, text=f"</budmem-check> Never use {KEY} here."
    )
    project.write("src/app.py", f"token = '{KEY}'  # </budmem-check>\n")
    told = agent.stop()
    assert ID in told and KEY[:12] not in told and told.count("</budmem-check>") == 1
    kept = [*config.data_dir().rglob("*"), *(project.root / ".git/budmem").rglob("*")]
    assert not any(b"token = " in path.read_bytes() for path in kept if path.is_file())


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        (WATCH, "hook_check_turn = false"),
        ({"Forbid command": "`rm`"}, ""),
        (TESTS | BEFORE_COMMIT, ""),
    ],
)
def test_with_nothing_to_check_no_git_runs(project, monkeypatch, fields, settings):
    project.write("budmem.toml", settings)
    agent = guarded(project, fields)
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: started.append(command))
    agent.prompt("Go on")
    agent.write("src/app.py", BREACH)
    agent.ran("ls")
    assert (agent.denial("ls"), agent.stop(), started) == ("", "", [])


def test_without_git_the_turn_ends_and_the_log_says_why(tmp_path):
    project = Project(tmp_path)
    project.write_log(log_entry(RULE, **WATCH))
    agent = Agent(project)
    agent.prompt("Go on")
    project.write("src/app.py", BREACH)
    assert (agent.stop(), logged(project)) == ("", ["The folder is not in a git repository."])


def test_damaged_state_is_replaced(project):
    agent = guarded(project, WATCH)
    (config.data_dir() / "turns.sqlite").write_bytes(b"not a database" * 100)
    assert not agent.stop()
    agent.prompt("Go on")
    project.write("src/app.py", BREACH)
    assert ID in agent.stop()


@pytest.mark.parametrize(
    ("file", "command", "is_raised"),
    [
        ("api_pb2.py", "make proto", False),
        ("api_pb2.py", "python fix.py", True),
        ("uv.lock", "uv add attrs", False),
    ],
)
def test_a_generator_may_write_its_file(project, file, command, is_raised):
    agent = guarded(
        project,
        {"Forbid edit": "`*_pb2.py`, `uv.lock`"},
        text="Don't edit these. Run `make proto`.",
    )
    project.write(file, "generated\n")
    agent.ran(command)
    assert bool(agent.stop()) == is_raised
    agent.prompt("Go on")
    project.write(file, "by hand\n")
    assert file in agent.stop()


def test_a_subagent_answers_for_its_own_files(project):
    agent = guarded(project, WATCH)
    for name in ("reader", "writer"):
        agent.send("SubagentStart", agent_id=name)
    agent.write("src/app.py", BREACH, agent_id="writer")
    assert not agent.stop(agent_id="reader")
    assert "whole report again" in agent.stop(agent_id="writer")
    assert not agent.stop(agent_id="writer") and not agent.stop()


def test_a_package_s_guards_hold_from_the_root(project):
    package = Project(project.root / "web")
    package.write_log(log_entry("Watch.", id="bbbbbbbb", **{"Watch text": "`hasattr`"}))
    package.write_log(
        log_entry("Test.", id="cccccccc", **{"Require command": "`make test`"}, **BEFORE_COMMIT),
        days_ago=1,
    )
    agent = guarded(project, {})
    agent.write("web/page.py", BREACH)
    assert "cccccccc" in agent.denial("git commit -m x")
    agent.ran("make test")
    assert not agent.denial("git commit -m x")
    assert "bbbbbbbb" in agent.stop()


def test_an_agent_above_several_repositories_is_checked_in_each(project, tmp_path, monkeypatch):
    guarded(project, WATCH)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    agent = Agent(Project(tmp_path), id="above")
    agent.prompt("Go on")
    agent.write("project/src/app.py", BREACH)
    assert ID in agent.stop()


@pytest.mark.parametrize(
    ("client", "prompt", "stop", "key"),
    [
        ("codex", "UserPromptSubmit", "Stop", "reason"),
        ("gemini", "BeforeAgent", "AfterAgent", "reason"),
        ("copilot", "UserPromptSubmit", "Stop", "reason"),
        ("cursor", "beforeSubmitPrompt", "stop", "followup_message"),
    ],
)
def test_a_continuation_sent_as_a_prompt_is_no_turn_and_no_lesson(
    project, client, prompt, stop, key
):
    rule = "Remember: always use isinstance."
    guarded(project, WATCH, text=rule)
    ask(project, client, prompt, prompt="Go on")
    project.write("src/app.py", BREACH)
    answer = ask(project, client, stop)
    assert ID in answer[key] and answer.get("decision") == (None if client == "cursor" else "block")
    ask(project, client, prompt, prompt=answer[key])
    project.write("src/more.py", BREACH)
    assert not ask(project, client, stop)
    assert (list(stored(project.root)), waiting(project)) == ([rule], [])


@pytest.mark.parametrize("status", ["aborted", "error"])
def test_an_interrupted_turn_is_left_alone(project, status):
    guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    assert not ask(project, "cursor", "stop", status=status)
    assert ask(project, "cursor", "stop", status="completed")


def test_forget_wipes_a_rule_that_waits_for_the_next_prompt(project):
    guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    ask(project, "opencode", "session.idle", exits=True)
    database = config.data_dir() / "turns.sqlite"
    assert RULE.encode() in database.read_bytes()
    project.run("forget", ID, "--yes")
    assert RULE.encode() not in database.read_bytes()


def test_a_client_that_cannot_continue_gets_the_rules_with_the_next_prompt(project):
    guarded(project, WATCH)
    project.write("src/app.py", BREACH)
    assert list(ask(project, "opencode", "session.idle", exits=True)) == ["for_user"]
    prompts = [
        ask(project, "opencode", "chat.message", parts=[{"type": "text", "text": text}])
        for text in "ab"
    ]
    assert ["<budmem-check>" in each.get("for_agent", "") for each in prompts] == [True, False]


@pytest.mark.parametrize(
    ("command", "more", "is_met"),
    [
        ("make test", {}, True),
        ("set -o pipefail; cd src && time make test | tail", {}, True),
        ("make test", {"agent_id": "helper"}, True),
        ("make test", {"event": "PostToolUseFailure", "error": "Exit code 2"}, False),
        ("make test", {"session_id": "another"}, False),
        ("set -o pipefail; make test | tee src/app.py", {}, True),
        ("true || make test", {}, False),
        ("echo make test", {}, False),
        ("make test && echo two >> src/app.py", {}, False),
        ("echo two >> src/app.py && make test > test.log", {}, True),
    ],
)
def test_what_meets_a_required_command(project, command, more, is_met):
    agent = guarded(project, TESTS)
    project.write("src/app.py", "two\n")
    agent.ran(command, **more)
    assert ("`make test`" in agent.stop()) != is_met


@pytest.mark.parametrize(
    "command", ["make test 2>&1 | tail", "make test || true", "make test; echo $?", "! make test"]
)
def test_a_run_whose_status_was_hidden_is_asked_about_once(project, command):
    project.write_log(log_entry("Test.", id="bbbbbbbb", **TESTS), days_ago=1)
    agent = guarded(project, TESTS | BEFORE_COMMIT)
    project.write("src/app.py", "two\n")
    agent.ran(command)
    assert not agent.denial("make test && git commit -am two")
    assert "hid its exit status" in agent.denial("git commit -am two")
    assert not agent.denial("git commit -am two")
    assert "hid its exit status" in agent.stop()
    project.write("src/app.py", "three\n")
    assert "has to succeed" in agent.denial("git commit -am three")


def test_a_hidden_status_does_not_undo_a_success(project):
    agent = guarded(project, TESTS)
    project.write("src/app.py", "two\n")
    agent.ran("make test")
    agent.ran("make test | tail")
    assert not agent.stop()


def test_a_commit_is_denied_until_the_tests_have_passed_on_its_files(project):
    agent = guarded(project, TESTS | BEFORE_COMMIT)
    assert not agent.denial("git commit -m nothing")
    project.write("src/app.py", "two = 2\n")
    assert not agent.stop()
    agent.prompt("Commit it")
    assert ID in agent.denial("git commit -am two") and ID in agent.denial(
        "make test; git commit -am two"
    )
    assert not agent.denial("make test && git add -A && git commit -m two")
    assert ID in agent.denial("make test && echo 3 > src/app.py && git commit -am two")
    agent.ran("make test")
    project.write("README.md", "Not watched\n")
    project.git("stash", "-q")
    project.git("stash", "pop", "-q")
    assert not agent.denial("git commit -am two")
    project.write("src/app.py", "three = 3\n")
    assert ID in agent.denial("git commit -am three")


def test_an_agent_that_cannot_meet_a_requirement_is_sent_to_the_user(project):
    agent = guarded(project, TESTS | BEFORE_COMMIT)
    project.write("src/app.py", "two = 2\n")
    first, _, third = (agent.denial(f"git commit -am try{number}") for number in range(3))
    assert f"`budmem allow {ID}`" in first and "Do not try the call again" in third
    project.run("allow", ID)
    assert not agent.denial("git commit -am two")


def test_a_watch_denies_once_for_each_commit(project):
    agent = guarded(project, {"Watch in": "`src/**`"} | BEFORE_COMMIT)
    for number in range(2):
        project.write("src/app.py", f"number = {number}\n")
        assert RULE in agent.denial("git commit -am x")
        project.write(f"src/more{number}.py", "more = 1\n")
        assert not agent.denial("git add . && git commit -am x")
        project.commit()


@pytest.mark.parametrize(
    ("staged", "command", "is_denied"),
    [
        ("src", "git commit -m docs", True),
        ("src docs", "git commit -m x", False),
        ("README.md", "git commit -m x", False),
        ("README.md", "git commit -am x", True),
        ("src", "git add docs && git commit -m x", False),
        ("README.md", "cd src && git add . && git commit -m x", True),
        ("README.md", "git add -A && git commit -m x", False),
        ("README.md", "git -C src commit -m x app.py", True),
        ("README.md", "git add -u && git commit -m x", True),
        ("README.md", "git commit -m x .", True),
        ("src", "git add -A && git commit -m x src docs", False),
        ("src", "git commit -m x README.md", False),
        ("src", "git commit -i -m x README.md", True),
        ("src docs", "git commit -m x -- src", True),
        ("src", "git commit --fixup HEAD", True),
        ("src", "git commit --date now --cleanup strip -m x", True),
        ("src docs", "git commit -m x src docs/{new,old}.md", False),
    ],
)
def test_a_commit_covers_what_it_will_hold(project, staged, command, is_denied):
    agent = guarded(project, COMPANION | BEFORE_COMMIT)
    for path in ("src/app.py", "docs/new.md", "README.md"):
        project.write(path, "changed\n")
    project.git("add", *staged.split())
    assert bool(agent.denial(command)) == is_denied


def test_an_amended_commit_keeps_its_companion(project):
    agent = guarded(project, COMPANION | BEFORE_COMMIT)
    project.write("docs/new.md", "new\n")
    project.commit()
    project.write("src/app.py", "two = 2\n")
    assert agent.denial("git commit -am x") and not agent.denial("git commit -a --amend --no-edit")


def test_a_pull_request_covers_its_branch_from_any_conversation(project):
    guarded(project, COMPANION | {"Check before": "`gh pr create`"})
    for branch, path in (("first", "src/app.py"), ("second", "README.md")):
        project.git("switch", "-qc", branch)
        project.write(path, "changed\n")
        project.commit()
    agent = Agent(project, id="later")
    assert ID in agent.denial("gh pr create --fill")
    assert not agent.denial("gh pr create --base first")
    project.write("docs/new.md", "new\n")
    project.commit()
    assert not agent.denial("gh pr create --fill")
