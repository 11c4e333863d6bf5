"""`audit` gathers the rules for a reader, and `check --base` marks the raised ones."""

import os
import re
import sys

import pytest

from tests.guards.calls import ID, guarded
from tests.secrets.samples import GITHUB
from tests.support import Project, day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Log with structlog"
WATCHED = {"watch text": r"`print\('.{9}`", "watch in": "`**/*.py`"}


@pytest.fixture
def changed(project):
    project.write_log(
        guarded(RULE, links="web/", **WATCHED),
        log_entry("Amounts are cents", id="everywhere"),
        log_entry("Handlers are thin", id="api", links="api/"),
        log_entry("Components have stories", id="web", links="web/"),
        log_entry("Pages are static", id="site", service="site"),
        log_entry("Retired", id="retired", stale=day()),
    )
    project.write("budmem.toml", '[services]\nsite = ["web/"]\n')
    project.write("AGENTS.md", "# Rules\n\n## Never\n\n- Commit on Fridays\n")
    project.write("admin/AGENTS.md", "- Version every route\n")
    project.write("api/AGENTS.md", "- Version every route\n")
    project.write("web/AGENTS.md", "- Use hooks\n")
    project.write("api/a.py", "x = 1\n")
    project.commit()
    project.git("switch", "-qc", "branch")
    project.write("api/new.py", f"x = 1\nprint('{GITHUB}')\n")
    return project


def places(project, *flags):
    return [
        (each["id"], each["path"], each["line"]) for each in project.json("audit", *flags)["raised"]
    ]


def test_it_gives_the_raised_rules_and_then_all_in_scope_and_leaves_git_alone(changed):
    os.utime(changed.root / "api/a.py", (1, 1))
    index = (changed.root / ".git/index").read_bytes()
    report, shown = changed.json("audit", cwd="web"), changed.run("audit").stdout
    assert places(changed) == [(ID, "api/new.py", 2)] and report["paths"] == ["api/new.py"]
    texts = [entry["text"] for entry in report["rules"]]
    expected = [
        RULE,
        "Amounts are cents",
        "Handlers are thin",
        "Commit on Fridays",
        "Version every route",
    ]
    assert len(texts) == len(expected) and all(
        any(each in text for text in texts) for each in expected
    )
    assert all(shown.count(each) == 1 for each in expected) and shown.index(
        "api/new.py:2"
    ) < shown.index("Amounts")
    assert GITHUB[:8] not in shown + str(report)
    assert (changed.root / ".git/index").read_bytes() == index


def test_the_change_is_the_uncommitted_one_the_staged_one_or_the_branch(changed):
    raised = [(ID, "api/new.py", 2)]
    assert places(changed, "--staged") == []
    changed.git("add", "-A")
    assert places(changed, "--staged") == raised
    changed.commit()
    assert (
        changed.json("audit")["rules"] == []
        and "Nothing has changed" in changed.run("audit").stdout
    )
    assert places(changed, "--base", "main") == raised
    changed.run("allow", ID)
    assert places(changed, "--base", "main") == []
    assert "knows no commit" in changed.run("audit", "--base", "nowhere", status=1).stderr


def test_many_rules_come_whole_and_once_in_parts(project):
    texts = [f"Rule {number} is {'very ' * 150}long." for number in range(70)]
    project.write_log(*(log_entry(text, id=f"r{number}") for number, text in enumerate(texts)))
    parts = [project.run("audit", "--part", number).stdout for number in (1, 2, 3)]
    assert "--part 2" in parts[0] and "Part 3 of 3" in parts[2] and max(map(len, parts)) < 26_000
    assert all("".join(parts).count(text) == 1 for text in texts)
    assert "has 3 parts" in project.run("audit", "--part", 4, status=1).stderr


def test_a_package_is_audited_by_its_own_rules_too(project):
    project.write_log(log_entry("Amounts are cents"))
    for package in ("api", "web"):
        Project(project.root / package).write_log(
            guarded(f"Of {package}", id=package, **{"watch text": "`x`"})
        )
    project.commit()
    project.write("api/a.py", "x\n")
    report = project.json("audit")
    assert {entry["text"] for entry in report["rules"]} == {"Amounts are cents", "Of api"}
    assert [each["id"] for each in report["raised"]] == ["api"]


def test_a_file_that_the_clone_lacks_hides_no_other(changed):
    blob = changed.git("rev-parse", "HEAD:api/a.py").strip()
    changed.git("add", "-A")
    changed.write("api/a.py", "x = 2\n")
    (changed.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert (
        places(changed) == [(ID, "api/new.py", 2)]
        and "api/a.py" in changed.json("audit")["unchecked"][0]
    )


def test_guards_on_a_rule_of_a_rule_file_are_raised_checked_and_validated(changed):
    (rule,) = (
        each["id"] for each in changed.json("audit")["rules"] if "Version every" in each["text"]
    )
    changed.run(
        "enrich", "-", stdin=f"{rule}: Watch text: `^x =`\n{rule}: Forbid edit: `api/new.py`\n"
    )
    changed.git("add", "-A")
    assert places(changed)[0] == (rule, "api/new.py", 1)
    assert [each["ids"] for each in changed.json("check", "--staged")["breaches"]] == [[rule]]
    assert [rule] in [each["ids"] for each in changed.json("check", "--base", "main")["raised"]]
    annotations = "memory/rule-annotations.md"
    changed.write(annotations, changed.read(annotations).replace("^x =", "("))
    assert [each["kind"] for each in changed.json("check", status=1)["findings"]] == ["bad-guard"]


def test_check_lists_raised_rules_and_never_fails_for_them(changed):
    changed.write("budmem.toml", "guards_fail_check = true\n")
    report = changed.json("check", "--base", "main")
    assert [(each["path"], each["line"], each["ids"]) for each in report["raised"]] == [
        ("api/new.py", 2, [ID])
    ]
    summary = changed.run("check", "--base", "main").stdout
    assert "It raises 1 rule" in summary and RULE in summary and GITHUB[:8] not in summary


@pytest.mark.skipif(os.name == "nt", reason="a file's name has a colon and a line break")
def test_no_text_becomes_a_workflow_command(project, tmp_path):
    hostile = "100%0A sure\n> ::error::one ##[error]two"
    store = Project(project.root / "app")
    store.write_log(guarded(hostile, edit="uv.lock", **{"watch text": "`print`"}))
    project.commit()
    project.write("app/a,b::c\n::stop-commands::x.py", "x\nprint(1)\n")
    project.write("uv.lock", "")
    store.write("MEMORY.md", f"- The token is {GITHUB}\n")
    summary = tmp_path / "summary.md"
    done = store.run(
        "check",
        "--base",
        "HEAD",
        "--format",
        "github",
        status=1,
        env={"GITHUB_STEP_SUMMARY": str(summary)},
    )
    marks = [
        re.fullmatch(r"::(\w+) file=([^,:]+),line=(\d),title=budmem::(.*)", line)
        for line in done.stdout.splitlines()
    ]
    assert [mark.groups()[:3] for mark in marks] == [
        ("error", "app/MEMORY.md", "1"),
        ("warning", "uv.lock", "1"),
        ("warning", "app/a%2Cb%3A%3Ac%0A%3A%3Astop-commands%3A%3Ax.py", "2"),
    ]
    assert "100%250A" in marks[2][4] and "### Raised rules" in summary.read_text("utf-8")
    plain = store.run("check", "--base", "HEAD", status=1)
    assert "##[" not in done.stdout + plain.stdout
    assert not re.search(r"(?m)^\s*::", done.stderr + plain.stdout + plain.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_s_name_causes_no_crash_and_no_workflow_command(changed):
    for name in ("a\n::error::boo ##[error].py", "\udcff.py"):
        changed.write(name, "print('0123456789')\n")
    changed.write_log(guarded(id="ban", texts="0123456789"), days_ago=1)
    changed.git("add", "-A")
    shown = [
        changed.run(*words).stdout
        for words in (["audit"], ["check", "--staged"], ["check", "--base", "main"])
    ]
    changed.commit()
    for text in (*shown, changed.run("guards", "--replay").stdout):
        assert "boo" in text and not re.search(r"(?m)^\s*::|##\[", text)


def test_check_leaves_git_s_index_alone(changed):
    os.utime(changed.root / "api/a.py", (0, 0))  # `git diff` would refresh the index for this
    before = (changed.root / ".git/index").read_bytes()
    changed.run("check", "--base", "main")
    assert (changed.root / ".git/index").read_bytes() == before
