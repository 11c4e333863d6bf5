"""A guard is tried on the latest commits before it binds."""

import re

import pytest

from budmem.operations import replay
from budmem.store import Store
from budmem.store.local import guard_state
from tests.guards.calls import ID, RULE, guarded
from tests.secrets.samples import GITHUB
from tests.support import Project, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

WATCH = ("--watch-text", r"print\(", "--watch-in", "**/*.py")
WATCHED = {"watch text": r"`print\(`"}


@pytest.fixture
def history(project):
    """Five commits, of which three add a `print`, and a merge."""
    project.write_log(guarded("Tabs in Go", id="other", **WATCHED), days_ago=1)
    for path, text in [
        ("a.py", "print(1)\n"),
        ("a.py", "if x:\n    print(1)\n"),
        ("b.py", "x\nprint(2)\n"),
    ]:
        project.write(path, text)
        project.commit()
    project.git("switch", "-qc", "side", "HEAD~")
    project.write("big.py", "# missing in a partial clone\n" * 100)
    project.write("c.py", f"print('{GITHUB}')\n")
    project.commit()
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-edit", "side")
    project.git("commit", "-qm", "Empty", "--allow-empty")
    return project


def counts(project, *arguments):
    return {
        each["id"]: (each["fired"], each["commits"]) for each in project.json(*arguments)["replay"]
    }


def test_replay_counts_commits_and_gives_examples_without_secrets(history):
    history.write_log(
        guarded(command="pip", **{"watch in": "`b.py`", "require change": "`tests/**`"})
    )
    assert counts(history, "guards", "--replay") == {"other": (3, 5), ID: (1, 5)}
    (found,) = history.json("guards", "--replay", "oth")["replay"]
    assert {(each["path"], each["line"]) for each in found["examples"]} == {
        ("a.py", 1),
        ("b.py", 2),
        ("c.py", 1),
    }
    shown = history.run("guards", "--replay").stdout
    assert (
        "other would have fired on 3 of the last 5 commits" in shown and "b.py:2: print(2)" in shown
    )
    assert "0.8 rules a commit, and none on 2 of 5" in shown and GITHUB not in shown + str(found)
    assert "No entry with a guard" in history.run("guards", "--replay", "zz", status=1).stderr


def test_only_the_latest_commits_are_tried(history, monkeypatch):
    monkeypatch.setattr(replay, "COMMITS", 1)
    (found,) = replay.of_stored([Store(history.root)], history.root)
    assert (found.commits, found.fired) == (1, [])


def test_every_way_of_saving_says_how_often_it_would_have_fired(history):
    assert "on 3 of the last 5 commits" in history.run("add", RULE, *WATCH, "--dry-run").stderr
    ((entry_id, added),) = counts(history, "add", RULE, *WATCH).items()
    assert added == (3, 5)
    assert counts(history, "edit", entry_id, "--watch-in", "b.py") == {entry_id: (1, 5)}
    lines = f"{entry_id}: Watch in: `c.py`\nother: Forbid edit: `big.py`\n"
    done = history.run("enrich", "-", "--json", stdin=lines)
    assert f"{entry_id} would have fired on 2 of" in done.stderr and '"fired": 2' in done.stdout
    assert "replay" not in history.json("add", "The broker has one node")


@pytest.mark.parametrize(
    ("option", "expected"), [("--depth=3", (0, 1)), ("--filter=blob:limit=1k", (3, 5))]
)
def test_a_clone_that_lacks_history_or_files_replays_what_it_has(
    history, tmp_path, option, expected
):
    history.git("config", "uploadpack.allowFilter", "true")
    history.git("clone", "-q", "--no-checkout", option, history.root.as_uri(), tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.write_log(guarded(**WATCHED))
    objects = clone.git("count-objects", "-v")
    assert counts(clone, "guards", "--replay") == {ID: expected}
    assert str(clone.git("count-objects", "-v")) == str(objects)


def test_a_batch_names_the_noisiest_guards_first_and_the_quiet_ones_in_one_line(history):
    patterns = ["nowhere", "nothing", *["print.1"] * 11, "print"]
    history.write_log(
        *(log_entry(f"Rule {number}", id=f"r{number:02}") for number in range(len(patterns)))
    )
    lines = "".join(f"r{number:02}: Watch text: `{each}`\n" for number, each in enumerate(patterns))
    said = history.run("enrich", "-", stdin=lines).stderr
    in_full = re.findall(r"(\w+) would have fired on", said)
    assert in_full[0] == "r13" and len(in_full) == 10
    assert "too: r11 on 1, r12 on 1." in said and "would not have fired: r00, r01." in said


def test_without_a_commit_a_guard_is_saved_and_replay_says_so(project):
    assert "would have fired" not in project.run("add", RULE, *WATCH).stderr
    assert "want of a commit" in project.run("guards", "--replay").stdout


def test_guards_shows_how_often_a_rule_was_raised_and_led_to_a_change(project):
    project.write_log(guarded(**WATCHED))
    for event in ("raised", "raised", "changed"):
        guard_state.count(Store(project.root), [ID], event)
    (listed,) = project.json("guards")["guards"]
    assert (listed["raised"], listed["changed"], listed["denials"]) == (2, 1, 0)
    assert "raised 2 times, 1 led to a change" in project.run("guards").stdout
