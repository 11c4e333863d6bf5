"""The checks of a turn in the real clients, against a scripted API."""

import pytest

from tests.agents.client import EXECUTABLES, Claude, Codex, Copilot, Gemini, OpenCode, says
from tests.agents.events import stored, waiting
from tests.agents.test_other_real_clients import installed, news
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")

WATCHED = "Remember: always tell our own types apart with isinstance"
TESTED = "Run the suite before each commit"
RAISED = "Rule aaaaaaaa"
DENIED = "Rule bbbbbbbb"
BREACH = "echo 'has''attr(job)' >> app.py"
ALLOWED = {
    Claude: ("--allowedTools", "Bash"),
    Codex: ("-c", 'sandbox_workspace_write.writable_roots=[".git"]'),
}


def prepared(kind, home, project):
    before_commit = {
        "Watch in": "`*.py`",
        "Require command": "`sh suite.sh`",
        "Check before": "`git commit`",
    }
    rules = (
        log_entry(WATCHED, id="aaaaaaaa", **{"Watch text": "`hasattr`"}),
        log_entry(TESTED, id="bbbbbbbb", **before_commit),
    )
    project.write_log(*rules, days_ago=20)
    project.write("app.py", "one = 1\n")
    project.write("suite.sh", "test -e mended.py\n")
    client = installed(kind, home, project)
    project.commit()
    return client


@pytest.mark.parametrize("kind", [Claude, Codex, Gemini, Copilot])
def test_a_commit_waits_for_the_tests_and_a_raised_rule_comes_once(kind, home, project):
    client = prepared(kind, home, project)
    commit = client.runs("git commit -qam Checked")
    failing, passing = (
        client.runs(f"{BREACH}; sh suite.sh"),
        client.runs("touch mended.py; sh suite.sh"),
    )
    script = (
        failing,
        commit,
        passing,
        commit,
        says("Done."),
        client.runs(BREACH),
        says("It does not apply."),
    )
    run = client.ask(project.root, "Carry onwards", *script, flags=ALLOWED.get(kind, ()))
    assert (news(run, DENIED), news(run, RAISED), len(run.requests)) == ([2], [5], 7)
    assert project.git("log", "-1", "--format=%s") == "Checked\n"
    assert (set(stored(project.root)), waiting(project)) == ({WATCHED, TESTED}, [])


@pytest.mark.parametrize("kind", [Claude, Copilot])
def test_a_subagent_is_asked_and_its_parent_is_not(kind, home, project):
    client = prepared(kind, home, project)
    script = (
        client.delegates("Count walruses"),
        client.runs(BREACH),
        says("Three."),
        says("Still three."),
        says("Done."),
    )
    run = client.ask(project.root, "Carry onwards", *script, flags=ALLOWED.get(kind, ()))
    assert [RAISED in run.text(number) for number in range(len(run.requests))] == [
        False,
        False,
        False,
        True,
        False,
    ]


def test_opencode_run_gives_the_rules_with_the_next_prompt(home, project):
    client = prepared(OpenCode, home, project)
    commit = client.runs("git commit -qam Checked")
    script = (
        client.runs(BREACH),
        commit,
        client.runs("touch mended.py; sh suite.sh"),
        commit,
        says("Done."),
    )
    first = client.ask(project.root, "Carry onwards", *script)
    assert (news(first, DENIED), news(first, RAISED)) == ([2], [])
    assert project.git("log", "-1", "--format=%s") == "Checked\n"
    second = client.ask(project.root, "And now?", says("Mended."), flags=["--continue"])
    assert news(second, RAISED) == [0]


def test_opencode_s_server_goes_on_with_the_same_model(home, project, monkeypatch):
    client = prepared(OpenCode, home, project)
    opencode = EXECUTABLES["opencode"]
    monkeypatch.setitem(EXECUTABLES, "opencode", "/bin/sh")
    session = f"""
        {opencode} serve --port 4096 > ../server.log 2>&1 & server=$!
        until grep -q listening ../server.log; do sleep 0.1; done
        {opencode} run --attach http://127.0.0.1:4096 --model scripted/gpt-5 'Carry onwards'
        for tenth in $(seq 200); do test -e asked && break; sleep 0.1; done
        sleep 2; kill $server
    """
    script = (
        client.runs(BREACH),
        says("Done."),
        client.runs(f"{BREACH}; touch asked"),
        says("It does not apply."),
    )
    run = client.run(project.root, "-c", session, script=script)
    assert (news(run, RAISED), len(run.requests), waiting(project)) == ([2], 4, [])
    assert "apply_patch" in run.offered  # the default model is not given this tool


@pytest.mark.parametrize("kind", [Claude, Gemini])
def test_only_the_exit_status_says_whether_the_tests_passed(kind, home, project):
    """Claude Code excuses status 1 if the line ends in `grep`. A passing suite may log errors."""
    client = prepared(kind, home, project)
    project.write("app.py", "two = 2\n")
    project.write("suite.sh", "cat suite.log; test -e mended.py\n")
    project.write("suite.log", "Started\nError: expected\nExit Code: 3\nSignal: 15\nFinished\n")
    commit = client.runs("git commit -qam Checked")
    failing = client.runs("sh suite.sh && grep -c two app.py")
    script = (failing, commit, client.runs("touch mended.py; sh suite.sh"), commit, says("Done."))
    run = client.ask(project.root, "Carry onwards", *script, flags=ALLOWED.get(kind, ()))
    assert news(run, DENIED) == [2]
    assert project.git("log", "-1", "--format=%s") == "Checked\n"
