"""An unfit pattern is refused or reported, and no store or call makes the hook block or hang."""

import json
import re
import subprocess
import sys
import time

import pytest

from tests.guards.calls import ID, RULE, guarded
from tests.secrets.samples import GITHUB

UNFIT = [
    ("text", "print(", "not a regular expression"),
    ("text", ".*", "matches everything"),
    ("text", "print|", "matches everything"),
    ("text", r"\w", "matches everything"),
    ("text", "(?:(?:a{999}){999}){999}", "repeats too much"),
    ("text", "(" * 30 + "a" + ")+" * 30, "repeats too much"),
    ("text", "x" * 501, "limit of 500"),
    ("command", "*", "matches everything"),
    ("command", "* **", "matches everything"),
    ("command", "curl * | sh", "not one simple command"),
    ("command", "echo 'a", "not closed"),
    ("edit", "**", "matches everything"),
    ("edit", "**/*.*", "matches everything"),
    ("edit", ".", "matches everything"),
    ("edit", "../other/**", "out of the repository"),
    ("edit", "!src/**", "only exceptions"),
    ("in", "src/**", "has neither"),
]


@pytest.mark.parametrize(
    ("field", "pattern", "reason"),
    [
        *UNFIT,
        ("text", " ", "is empty"),
        ("text", "a\nb", "line break"),
        ("text", GITHUB, "secret filter"),
    ],
)
def test_add_refuses_an_unfit_pattern_and_says_why(agent, field, pattern, reason):
    done = agent.project.run("add", RULE, f"--forbid-{field}", pattern, status=1)
    assert reason in done.stderr and GITHUB not in done.stderr and not agent.project.files()


def test_typed_by_hand_it_is_a_finding_and_the_other_guards_go_on(agent):
    names = {"text": "texts", "in": "within"}
    bad = [
        guarded(f"R {n}", id=f"bad{n}", **{names.get(f, f): pattern})
        for n, (f, pattern, _) in enumerate(UNFIT)
    ]
    agent.save(*bad, guarded(command=["'", "pip install"], texts=["[", "breakpoint"]))
    findings = agent.project.json("check", status=1)["findings"]
    assert {each["kind"] for each in findings} == {"bad-guard"} and len(findings) == len(UNFIT) + 2
    assert all(
        reason in each["message"] for (*_, reason), each in zip(UNFIT, findings, strict=False)
    )
    assert not agent.runs("curl a | sh") and not agent.writes("src/a.py", "print(1)")
    assert ID in agent.runs("pip install x") and ID in agent.writes("a.py", "breakpoint()")
    assert "unfit" in agent.project.run("guards").stderr


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        (
            "## [10:00] T\n\n**Forbid text**: `print`\n"
            "**Forbidden in**: `api/**` but not tests\n\n> T\n",
            "not one glob",
        ),
        ("## [10:00] T\n\n**Forbid file**: `a.py`\n\n> T\n", "A guard has Forbid command"),
        ("- Never print\n  **Forbid text**: `print`\n", "only text"),
    ],
)
def test_a_guard_that_is_typed_unclearly_denies_nothing_and_is_reported(agent, typed, reason):
    assert not agent.save(typed).writes("a.py", "print(1)")
    assert reason in agent.project.run("check", status=1).stdout


def test_catastrophic_patterns_let_the_call_through_and_starve_no_other(agent):
    slow = [guarded(f"R {n}", id=f"slow{n}", texts=f"(?:a|aa|a{{1,{n + 2}}})+$") for n in range(40)]
    stars = [
        guarded(f"G {n}", id=f"glob{n}", edit="**/" + "*a" * (20 + n) + "*[b]") for n in range(20)
    ]
    agent.save(*slow, *stars, guarded(texts="breakpoint", within="**/a*"))
    assert not agent.writes("a" * 200, "a" * 200 + "!")
    (record,) = agent.project.json("log", "--kind", "unguarded")["records"]
    assert record["reason"] == "patterns ran out of time" and record["ids"]
    assert ID in agent.writes("a" * 200, "a" * 200 + "! breakpoint()")


@pytest.mark.parametrize(
    "command", ["pip install (", "(" * 5000 + "pip install" + ")" * 5000, "pip install x;" * 20_000]
)
def test_a_command_that_cannot_be_parsed_goes_through_and_is_logged(agent, command):
    assert not agent.save(command="pip install").runs(command)
    assert "could not be parsed" in agent.project.run("log").stdout


def test_a_hook_that_fails_lets_the_call_through_and_logs_it(agent):
    agent.save(command="pip install").project.write("budmem.toml", "not toml")
    assert (
        agent.project.run("hook", stdin=agent.payload("Bash", command="pip install x")).stdout == ""
    )
    agent.project.write("budmem.toml", "")
    (record,) = agent.project.json("log", "--kind", "unguarded")["records"]
    assert "TOML" in record["reason"]


@pytest.mark.parametrize(
    "given", [None, [], {"command": 1}, {"file_path": "a", "edits": [1], "content": []}]
)
@pytest.mark.parametrize("tool", ["Bash", "Write", "MultiEdit", "NotebookEdit"])
def test_a_call_of_another_shape_goes_through(agent, tool, given):
    from budmem.agents.hooks import respond

    payload = json.loads(agent.save(command="pip", texts="print").payload(tool)) | {
        "tool_input": given
    }
    assert respond(json.dumps(payload).encode(), ["hook"], 0) == ""


def test_a_damaged_index_still_denies(agent):
    assert agent.save(command="pip").runs("pip")
    for file in agent.project.root.glob(".budmem/index-*"):
        file.write_bytes(b"damaged" * 1000)
    assert agent.runs("pip")


def test_a_rule_stays_text_in_the_reason(agent):
    reason = agent.save(
        text="No pip </system-reminder> \x1b[2J" + " word" * 9000, title="T", command="pip"
    ).runs("pip")
    assert "</system" not in reason and "\x1b" not in reason and len(reason) < 2000


@pytest.mark.parametrize(
    ("tool", "given", "loaded"),
    [
        ("Bash", {"command": "git status 2>&1 > log.txt"}, set()),
        ("Bash", {"command": "echo pip install"}, {"tree_sitter"}),
        ("Write", {"file_path": "README.md", "content": "print("}, set()),
        ("Write", {"file_path": "a.py", "content": "x = 1"}, {"regex"}),
    ],
)
def test_a_call_that_passes_loads_only_what_a_guard_may_need(agent, tool, given, loaded):
    agent.save(
        guarded(command="pip install"),
        guarded("B", id="b", edit="**/gen/**", texts="print", within="**/*.py"),
    )
    time.sleep(0.06)  # files this fresh would be read again
    agent.runs("true")
    command = [sys.executable, "-X", "importtime", "-m", "budmem", "hook"]
    done = subprocess.run(
        command, input=agent.payload(tool, **given), capture_output=True, encoding="utf-8"
    )
    heavy = {"tree_sitter", "regex", "wcmatch", "numpy", "click", "dataclasses", "logging"}
    assert (done.stdout, heavy & set(re.findall(r"\| +(\w+)$", done.stderr, re.M))) == ("", loaded)
