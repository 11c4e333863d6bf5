"""Where a finding shows, and how it is answered."""

import json
import time

from budmem.operations import outdated_warnings
from tests.agents.events import Session
from tests.support import log_entry
from tests.verifying.conftest import ID

WARNING = "(May be outdated: `fetch_user` is gone; `load_user` may have replaced it"


def test_verify_and_review_give_the_same_finding_and_change_nothing(project, renamed):
    before = project.files()
    (finding,) = project.json("verify")["findings"]
    assert (finding["kind"], finding["ids"]) == ("outdated", [ID]) and renamed in finding["message"]
    assert project.json("review")["findings"] == [finding] and project.files() == before
    assert "1 of 1 entry may be outdated" in project.run("verify").stdout
    project.run("review", "--confirm", finding["id"])
    assert project.json("review")["findings"] == []


def test_review_reports_a_dead_path_once(story):
    story.begin("Retries are here.", {"a.py": "x = 1\n"}, links="a.py")
    story.commit({"a.py": None})
    assert [each["kind"] for each in story.project.json("review")["findings"]] == ["stale-link"]
    assert "a.py is gone" in story.said()


def test_a_confirmation_outlives_a_squash_and_ends_when_the_code_moves_again(story):
    story.begin("MAX_JOBS is about 30.", {"a.py": "MAX_JOBS = 30\n"})
    story.project.write("a.py", "MAX_JOBS = 32\n")
    story.project.run("verify", "--confirm", ID[:4])
    assert "**Confirmed**: " in story.project.read(story.memory.get(ID).path) and story.said() == ""
    story.commit({})
    story.project.git("commit", "-q", "--amend", "-m", "Squashed")
    assert story.said() == ""
    story.commit({"a.py": "MAX_JOBS = 90\n"})
    assert "MAX_JOBS = 90" in story.said()


def test_a_rule_in_an_instruction_file_is_confirmed_without_a_write_to_it(story):
    story.commit({"CLAUDE.md": "- Use fetch_user\n", "MEMORY.md": "", "a.py": "fetch_user()\n"})
    story.commit({"a.py": ""})
    (finding,) = story.project.json("verify")["findings"]
    story.project.run("verify", "--confirm", finding["id"])
    assert story.said() == "" and story.project.git("status", "--porcelain") == "?? memory/\n"


def test_an_unknown_id_confirms_none_of_the_others(project, renamed):
    before = project.files()
    assert (
        "No entry has the id"
        in project.run("verify", "--confirm", ID, "--confirm", "zzzz", status=1).stderr
    )
    assert project.files() == before


def test_a_pull_request_lists_what_it_outdates_and_passes(project, renamed):
    summary = project.run("check", "--base", "HEAD~1").stdout
    assert "### May be outdated" in summary and "load_user" in summary
    answer = project.json("check", "--base", "HEAD~1")
    assert answer["findings"] == [] and answer["outdated"][0]["ids"] == [ID]
    assert project.json("check", "--base", "HEAD")["outdated"] == []


def test_every_kind_of_note_carries_the_warning_until_the_entry_is_confirmed(story, renamed):
    project = story.project
    assert WARNING in Session(project, "a").start() and WARNING in Session(project, "b").touch(
        "app.py"
    )
    assert WARNING in Session(project, "c").prompt("How do we load users with fetch_user?")
    assert WARNING in story.memory.context(detail="titles")
    project.run("verify", "--confirm", ID)
    assert "outdated" not in Session(project, "d").start()


def test_an_old_entry_at_the_start_and_a_denial_carry_it_too(story):
    story.project.write_log(log_entry("Run make setup, never pip.", id=ID), days_ago=90)
    story.memory.edit(ID, forbid_commands=["pip"])
    story.commit({"Makefile": "setup:\n"})
    story.commit({"Makefile": ""})
    session = Session(story.project)
    assert "(May be outdated: `setup` is gone" in session.start()
    payload = session.payload(
        "PreToolUse", tool_name="Bash", tool_input={"command": "pip install x"}
    )
    answer = json.loads(story.project.run("hook", stdin=payload).stdout)["hookSpecificOutput"]
    assert (
        answer["permissionDecision"] == "deny"
        and "`setup` is gone" in answer["permissionDecisionReason"]
    )


def test_a_hook_follows_the_code_from_commit_to_commit(story):
    story.begin("Load users with fetch_user.", {"a.py": "fetch_user()\n"})
    warned = []
    for code in ("fetch_user(1)\n", "", "x = 1\n", "fetch_user()\n"):
        story.commit({"a.py": code})
        warned.append("outdated" in story.memory.context())
    assert warned == [False, True, True, False]


def test_a_hook_that_runs_out_of_time_keeps_the_last_verdict_and_does_not_try_again(
    story, renamed, monkeypatch
):
    story.verify()
    story.commit({})
    tries = []
    monkeypatch.setattr(outdated_warnings, "SECONDS", 0.2)
    monkeypatch.setattr(
        "budmem.verifying.compare_and_explain.compare",
        lambda *_: tries.append(1) or time.sleep(2) or {},
    )
    assert (
        WARNING in story.memory.context() and WARNING in story.memory.context() and len(tries) == 1
    )
