"""`check --staged` and `check --base` hold people and other agents to the guards."""

import pytest

from tests.guards.calls import ID, RULE, guarded
from tests.secrets.samples import GITHUB
from tests.support import day

pytestmark = pytest.mark.usefixtures("no_model")

BODY = "".join(f"line_{number} = {number}\n" for number in range(20))
CHECKS = pytest.mark.parametrize("check", [("check", "--staged"), ("check", "--base", "main")])


@pytest.fixture
def changed(project):
    project.write_log(
        guarded(texts=[r"print\(", "ghp_.*"], edit="gen/**", within=["**/*.py", "**/*.md"]),
        days_ago=1,
    )
    for path in ("a.py", "moved.py", "gen/old.ts", "gen/kept.ts"):
        project.write(path, f"print('{path}')\n" + BODY * (path == "moved.py"))
    project.commit()
    project.git("switch", "-qc", "branch")
    project.write("a.py", "if True:\r\n    print('a.py')\r\nprint('new')\r\n")
    project.write("new é.py", f"x = 1\nkey = '{GITHUB}'\n")
    for path in ("b.txt", "CLAUDE.md", "gen/new.ts"):
        project.write(path, "print(1)\n")
    project.write("binary.py", b"\0print(1)")
    project.git("mv", "moved.py", "renamed.py")
    project.git("rm", "-q", "gen/old.ts")
    project.git("add", "-A")
    return project


@CHECKS
def test_breaches_are_reported_with_their_rule_and_fail_only_when_asked(changed, check):
    report = changed.json(*check)
    places = [(each["path"], each["line"]) for each in report["breaches"]]
    assert (
        places == [("a.py", 3), ("gen/new.ts", 1), ("gen/old.ts", 1), ("new é.py", 2)]
        and report["findings"] == []
    )
    shown = changed.run(*check).stdout
    assert shown.count(f"Rule {ID}: {RULE}") == 4 and "a.py:3" in shown and GITHUB not in shown
    changed.write("budmem.toml", "guards_fail_check = true\n")
    assert changed.json(*check, status=1)["findings"] == report["breaches"]


def test_staged_is_what_the_commit_holds_and_a_lift_counts_only_there(changed):
    changed.write("a.py", "")
    changed.write("untracked.py", "print(1)\n")
    paths = [
        {each["path"] for each in changed.json("check", *flags)["breaches"]}
        for flags in (["--staged"], ["--base=main"])
    ]
    assert (paths[0] - paths[1], paths[1] - paths[0]) == ({"a.py"}, {"untracked.py"})
    changed.run("allow", ID)
    assert (
        not changed.json("check", "--staged")["breaches"]
        and changed.json("check", "--base", "main")["breaches"]
    )


def test_the_first_commit_is_checked_too(project):
    project.write_log(guarded(edit="uv.lock"))
    project.write("uv.lock", "")
    project.git("add", "-A")
    assert len(project.json("check", "--staged")["breaches"]) == 1


def test_base_lists_the_guards_that_a_change_adds_alters_or_removes(project):
    texts = {
        "same": "Tabs in Go",
        "gains": "No yarn",
        "narrowed": "Avoid eval",
        "retired": "Ban pickle",
        "gone": "UTC",
    }

    def log(**fields):
        project.write_log(*(guarded(texts[key], id=key, **each) for key, each in fields.items()))

    log(
        same={"command": "a"},
        gains={},
        narrowed={"command": "b"},
        retired={"command": "c"},
        gone={"command": "d"},
    )
    project.commit()
    log(
        same={"command": "a", "tags": "x"},
        gains={"command": "yarn"},
        narrowed={"command": "b", "within": "docs"},
        retired={"command": "c", "stale": day()},
    )
    found = {
        each["id"]: each["change"] for each in project.json("check", "--base", "HEAD")["guards"]
    }
    assert found == {
        "gains": "added",
        "narrowed": "altered",
        "retired": "removed",
        "gone": "removed",
    }
    summary = project.run("check", "--base", "HEAD").stdout
    assert "Forbid in gains `docs`" in summary and "Forbid command loses `d`" in summary
