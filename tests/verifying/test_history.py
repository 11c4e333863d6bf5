"""Which code an entry is compared with, and what is done when history is missing."""

import shutil

import pytest

from tests.support import Project, day, log_entry
from tests.verifying.conftest import ID

CODE = {"app.py": "def fetch_user(key):\n    pass\n"}
TEXT = "Load users with fetch_user."


def test_an_entry_written_after_a_name_went_knows_of_that(story):
    story.commit(CODE, days_ago=2)
    story.commit({"app.py": ""}, days_ago=1)
    story.begin(TEXT, {})
    assert story.said() == ""


@pytest.mark.parametrize("committed", [True, False])
def test_an_entry_that_is_committed_late_or_never_goes_by_its_date(story, committed):
    story.commit(CODE, days_ago=9)
    story.commit({"app.py": ""}, days_ago=3)
    story.project.write_log(log_entry(TEXT), days_ago=5)
    story.project.write_log(log_entry("We miss fetch_user."), days_ago=2)
    if committed:
        story.commit({})
    assert [each.entry.text for each in story.verify().outdated] == [TEXT]


def test_an_entry_that_is_rebased_onto_a_later_change_of_the_same_day_goes_by_its_time(story):
    story.commit(CODE, days_ago=2)
    story.commit({"app.py": ""}, days_ago=1)
    story.project.write_log(log_entry(TEXT, time="09:00"), days_ago=1)
    story.commit({}, days_ago=1)
    assert "`fetch_user` is gone" in story.said()


def test_promoting_and_archiving_do_not_make_an_entry_new_but_rewording_does(story):
    story.project.write_log(log_entry(TEXT, id=ID), days_ago=60)
    story.commit(CODE)
    story.memory.edit(ID, text="Always load users with fetch_user.")
    story.commit({})
    story.commit({"app.py": ""})
    story.memory.promote(ID)
    story.memory.clean()
    story.commit({})
    assert "`fetch_user` is gone" in story.said()
    story.memory.edit(ID, text="Old branches still load users with fetch_user.")
    assert story.said() == ""
    story.commit({})
    assert story.said() == ""


def test_work_that_is_not_committed_counts_and_so_does_undoing_it(story):
    story.begin(TEXT, CODE)
    assert story.said() == ""
    story.project.write("app.py", "")
    assert story.said() == "`fetch_user` is gone (not committed yet)."
    story.project.write("new.py", CODE["app.py"])
    assert story.said() == ""


def test_a_base_leaves_out_what_was_outdated_before_the_branch_or_merged_into_it(story):
    story.begin(
        "Use fetch_user, save_user and drop_user.",
        {name: f"{name}_user()\n" for name in ("fetch", "save", "drop")},
    )
    story.commit({"fetch": ""})
    story.project.git("branch", "topic")
    story.commit({"drop": ""})
    story.project.git("switch", "-q", "topic")
    commit = story.commit({"save": ""})
    story.project.git("merge", "-q", "main", "-m", "Merge")
    assert story.said(base="main") == f"`save_user` is gone (commit {commit})."
    assert story.said().count("is gone") == 3


def test_a_store_in_a_subfolder_is_compared_with_the_whole_repository(story):
    story.commit({**CODE, f"docs/memory/{day()}.md": log_entry(TEXT)})
    story.commit({"app.py": ""})
    assert len(story.project.json("--store", "docs", "verify")["findings"]) == 1


def test_an_entry_with_no_date_and_no_commit_is_counted(story):
    story.commit(CODE)
    story.project.write("MEMORY.md", f"- {TEXT}\n")
    story.project.write("app.py", "")
    result = story.verify()
    assert len(result.outdated) == 1 and "no date and no commit" in result.unchecked[0]


@pytest.mark.parametrize(
    ("lack", "reason"),
    [("commit", "no commit yet"), ("repository", "not in a git repo"), ("git", "not on PATH")],
)
def test_without_history_links_are_still_checked(story, lack, reason):
    story.project.write_log(log_entry(TEXT, links="gone.py"))
    if lack == "repository":
        shutil.rmtree(story.project.root / ".git")
    done = story.project.run("verify", env={"PATH": ""} if lack == "git" else None)
    assert (
        "gone.py is gone" in done.stdout
        and "Only links were checked" in done.stderr
        and reason in done.stderr
    )


@pytest.mark.parametrize(
    ("option", "reason"), [("--depth=1", "shallow"), ("--filter=blob:none", "partial clone")]
)
def test_a_clone_that_lacks_history_says_so_and_fetches_nothing(
    story, renamed, tmp_path, option, reason
):
    story.project.git("config", "uploadpack.allowFilter", "true")
    story.project.git("clone", "-q", option, story.project.root.as_uri(), tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    objects = clone.git("count-objects", "-v")
    answer = clone.json("verify")
    assert answer["findings"] == [] and reason in answer["unchecked"][0]
    assert clone.git("count-objects", "-v") == objects
    if reason == "shallow":
        clone.git("fetch", "-q", "--unshallow")
        assert len(clone.json("verify")["findings"]) == 1


def test_a_second_run_compares_nothing_and_a_damaged_cache_costs_only_time(story, renamed):
    steps = []
    first = story.verify(progress=lambda *step: steps.append(step))
    assert steps == [(0, 1), (1, 1)] and first.outdated
    assert story.verify(progress=lambda *step: steps.append(step)) == first and len(steps) == 2
    story.project.write(".git/budmem/verdicts.sqlite", "damaged" * 1000)
    assert story.verify() == first


def test_a_missing_blob_spoils_only_its_own_file(story):
    story.begin("Use retry_call.", {"a.py": "def retry_call():\n", "da[t]a.py": "x = 1\n"})
    blob = story.project.git("rev-parse", "HEAD:da[t]a.py").strip()
    story.commit({"a.py": "", "da[t]a.py": "x = 2\n"})
    (story.project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    result = story.verify()
    assert result.outdated[0].evidence[0].sentence.startswith("`retry_call` is gone")
    assert "lacks some versions" in result.unchecked[0]


def test_a_check_of_only_a_part_does_not_end_with_found_none(story):
    story.begin("Use retry_call.", {"a.py": "def retry_call():\n"})
    assert "found none" in story.project.run("verify").stdout
    assert story.project.json("verify")["complete"]
    story.begin("Mind this step. " * 70, {})
    done = story.project.run("verify")
    assert (
        "found none" not in done.stdout
        and "incomplete" in done.stdout
        and "only a part" in done.stderr
    )
    assert not story.project.json("verify")["complete"]


def test_a_rule_under_a_lead_in_or_in_a_table_is_dated_by_its_own_line(story):
    rules = (
        "Always:\n\n- Be brief\n- Use retry_call\n\n| Job | Call |\n|---|---|\n"
        "| Mail | `send_mail` |\n"
    )
    story.commit({"AGENTS.md": rules, "a.py": "def retry_call():\ndef send_mail():\n"})
    story.commit({"a.py": ""})
    result = story.verify()
    assert len(result.outdated) == 2 and not result.unchecked


def test_an_entry_is_not_as_old_as_a_forgotten_one_with_the_same_words(story):
    story.begin(TEXT, CODE)
    story.commit({"app.py": ""})
    story.project.write_log(log_entry(TEXT, time="23:59", id="bbbb3333"))
    story.commit({})
    assert story.said() == ""
