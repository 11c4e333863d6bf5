"""benchmarks/quality.py, run as a process on data so plain that each figure is known beforehand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HARNESS = Path(__file__).parents[1] / "benchmarks/quality.py"
LOGGING = "Use structlog for logging in the api."
THUMBNAILS = "Thumbnails are cached for 2 hours."
RECIPE = "Which flour makes the best sourdough loaf?"
TEAM = {
    "learnings": [
        {"key": "log", "text": LOGGING, "category": "convention", "service": "api"},
        {"key": "cache", "text": THUMBNAILS, "category": "architecture", "service": "web"},
    ],
    "questions": [
        {"query": "structlog logging", "answers": ["log"], "kind": "paraphrase"},
        {"query": "structlog in the api", "answers": ["cache"], "kind": "keywords"},
        {"query": "zebra migration in the Serengeti", "answers": [], "kind": "unanswerable"},
    ],
    "additions": [
        {"text": LOGGING.lower(), "verdict": "duplicate", "of": "log"},
        {"text": LOGGING, "verdict": "duplicate", "of": "cache"},
        {"text": "Thumbnails are cached for 90 minutes.", "verdict": "conflict", "of": "cache"},
        {"text": "Deploys stop on Fridays.", "verdict": "new", "of": None},
    ],
    "prompts": [
        {"text": "remember: deploys stop on Fridays", "label": "save"},
        {"text": "what time is it?", "label": "offer"},
    ],
    "cues": [{"key": "log", "when": ["adding a log line", "setting up a logger"]}],
    "tasks": [
        {
            "prompt": "how do we use structlog for logging in the api?",
            "needs": ["log", "cache"],
            "helps": [],
        },
        {"prompt": RECIPE, "needs": [], "helps": []},
    ],
    "failures": [
        {
            "command": "ls missing",
            "error": "Exit code 2\nls: cannot access 'missing'",
            "explains": [],
        },
        {"command": "false", "error": "Exit code 1", "explains": ["cache"]},
    ],
}


@pytest.fixture
def team(tmp_path):
    for name, rows in TEAM.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return tmp_path


def run(*arguments):
    return subprocess.run(
        [sys.executable, HARNESS, *arguments], capture_output=True, encoding="utf-8"
    )


def figures(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return {
        f"{row['measure']}: {row['name']}": (row["value"], row["cases"])
        for row in json.loads(done.stdout)
    }


def test_a_team_is_scored_without_the_users_settings_or_personal_store(team, project, monkeypatch):
    project.run("add", "--global", "The zebra migration crosses the Serengeti.")
    monkeypatch.setenv("BUDMEM_HOOKS", "0")
    (team / "rules.txt").write_text(
        "Prefer small commits.\nStaging is postgres://app:hunter2@db/shop\n"
    )
    expected = {
        "recall: top 1": (0.5, 2),
        "recall: paraphrases, top 5": (1, 1),
        "recall_cued: top 1": (0.5, 2),
        "tasks: needed": (0.5, 1),
        "tasks: quiet": (1, 1),
        "tasks_cued: useful": (1, 1),
        "failures: quiet": (1, 1),
        "failures_cued: explained": (0, 1),
        "silence: nothing returned": (1, 1),
        "additions: duplicates shown": (0.5, 2),
        "additions: duplicates stopped": (0.5, 2),
        "additions: new facts stopped": (0, 1),
        "additions: conflicts called conflicts": (1, 1),
        "metadata: service": (0, 1),
        "prompts: marked messages saved": (1, 1),
        "prompts: corrections and rules offered": (0, 1),
        "prompts: the rest offered": None,
        "secrets: rules changed": (1, 2),
        "secrets: learnings changed": (0, 2),
    }
    got = figures(team, "--filler", team / "rules.txt")
    assert {name: got.get(name) for name in expected} == expected


def test_locomo_counts_the_evidence_of_answerable_questions(tmp_path):
    turns = [
        {"speaker": "Ann", "dia_id": f"D1:{n}", "text": text}
        for n, text in enumerate([LOGGING, THUMBNAILS])
    ]
    asked = [("structlog logging", "D1:0", 1), (RECIPE, "D1:1", 1), (RECIPE, "D1:1", 5)]
    sample = {
        "conversation": {"session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": turns},
        "qa": [
            {"question": text, "evidence": [turn], "category": category}
            for text, turn, category in asked
        ],
    }
    (tmp_path / "locomo.json").write_text(json.dumps([sample]))
    assert figures(tmp_path / "locomo.json") == {"locomo: evidence in the top 10": (0.5, 2)}


def test_stsb_is_printed_as_a_table(tmp_path):
    (tmp_path / "pairs.csv").write_text(
        f"{LOGGING},{LOGGING},5.0\n{THUMBNAILS},{RECIPE},4.0\nA cat.,{RECIPE},0\n"
    )
    assert run(tmp_path / "pairs.csv").stdout.split() == [
        "Measure",
        "Figure",
        "Result",
        "Cases",
        "stsb",
        "F1",
        "0.67",
        "3",
    ]


@pytest.mark.parametrize(
    ("name", "content", "arguments", "message"),
    [
        ("a.txt", "", ["b.csv"], "b.csv: no such file or folder"),
        ("a.txt", "", ["a.txt"], "a.txt: expected a team's folder"),
        ("a.csv", "one,two\n", ["a.csv"], "a.csv:1: expected two sentences and a score"),
        ("a.json", "[{}]", ["a.json"], "a.json: not LoCoMo: 'conversation' is missing"),
        ("a.csv", "a,b,1\n", ["a.csv", "--only", "recall"], "recall needs learnings and questions"),
        ("prompts.jsonl", "\n{", ["."], "prompts.jsonl:2: Expecting"),
        (
            "questions.jsonl",
            '{"query": "a", "answers": ["b"]}',
            ["."],
            "questions.jsonl:1: 'answers' must be a list",
        ),
    ],
)
def test_bad_input_gets_one_line(team, monkeypatch, name, content, arguments, message):
    monkeypatch.chdir(team)
    Path(name).write_text(content)
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith(f"Error: {message}")
