"""Imports are most of a hook's time, so each frequent path is held to the modules that it needs."""

import re
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest

from tests.agents.events import Session
from tests.support import log_entry

MODEL = {"numpy", "onnxruntime", "tokenizers"}
NEVER = MODEL | {
    *("click", "rich", "filelock", "markdown_it", "detect_secrets", "dateutil", "regex"),
    *("tree_sitter", "logging", "budmem.secrets.filter", "budmem.writing"),
}
if sys.platform != "win32":
    NEVER |= {"platformdirs", "tempfile", "shutil"}
ENTRIES = {"dataclasses", "hashlib", "budmem.entry", "budmem.recall.corpus"}
GIT = {"subprocess"}
CHOOSING = {"budmem.recall.prompts", "budmem.recall.search"}
TELLING = {"budmem.agents.telling.reminders", "budmem.operations.context"}

PROMPT = "How do we keep amounts of money here?"
COMMAND = {"tool_name": "Bash", "tool_input": {"command": "git push origin main | tail -5"}}
READ = {"tool_name": "Read", "tool_input": {"file_path": "app/money.py"}}


def imports_of(session, event, **fields):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "budmem", "hook"],
        input=session.payload(event, **fields),
        capture_output=True,
        encoding="utf-8",
    )
    assert "budmem hook:" not in done.stderr
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.M))
    assert "budmem.agents.hooks" in imported
    return imported


def started(project):
    """Return a conversation that has had its start, on an index that is up to date."""
    session = Session(project)
    session.start()
    time.sleep(0.06)  # files this fresh would be read again
    session.start()
    return session


@pytest.fixture
def small_store(project):
    project.write("MEMORY.md", "- Keep amounts of money in whole cents\n")
    project.write_log(
        "## [10:00] No pip\n\n**Forbid command**: `pip install`\n\n> Install with uv\n\n---\n"
    )
    return project


@pytest.mark.parametrize(
    ("event", "fields", "unwanted"),
    [
        ("PreToolUse", COMMAND, ENTRIES | GIT),
        ("PostToolUse", COMMAND, ENTRIES | GIT),
        ("PostToolUse", READ, CHOOSING | GIT),
        ("SessionStart", {"source": "startup"}, CHOOSING),
        ("UserPromptSubmit", {"prompt": PROMPT}, CHOOSING | GIT),
        ("Stop", {}, CHOOSING | TELLING | GIT),
    ],
    ids=["before a command", "after a command", "after a read", "start", "prompt", "stop"],
)
def test_a_frequent_event_imports_nothing_heavy(small_store, event, fields, unwanted):
    assert imports_of(started(small_store), event, **fields) & (NEVER | unwanted) == set()


def test_the_modules_named_here_have_not_been_renamed():
    own = [name for name in NEVER | ENTRIES | CHOOSING | TELLING if name.startswith("budmem.")]
    assert [name for name in own if not find_spec(name)] == []


def test_a_denial_needs_no_secret_filter_in_a_store_without_secrets(small_store):
    call = {"tool_name": "Bash", "tool_input": {"command": "pip install httpx"}}
    imported = imports_of(started(small_store), "PreToolUse", **call)
    assert imported & {"tree_sitter", "budmem.secrets.filter"} == {"tree_sitter"}


def test_a_prompt_loads_the_model_once_there_is_a_new_entry(small_store):
    session = started(small_store)
    small_store.write_log(log_entry("Round money half to even"), days_ago=1)
    assert imports_of(session, "UserPromptSubmit", prompt=PROMPT) >= MODEL


def test_an_older_entry_from_the_start_comes_again_without_the_model(small_store):
    small_store.write_log(log_entry("Rotate the signing keys every quarter"), days_ago=40)
    session = started(small_store)
    assert not imports_of(session, "UserPromptSubmit", prompt=PROMPT) & MODEL
    assert "every quarter" in session.prompt("Rotate the signing keys")


def test_a_prompt_needs_no_model_for_rules_that_the_agent_has_loaded(small_store):
    small_store.write("CLAUDE.md", "- Never log the number of a card, or any part of it\n")
    [rule] = re.findall(
        r'"id": "(\w+)"', small_store.run("search", "card", "--mode", "keyword", "--json").stdout
    )
    small_store.run("enrich", "-", stdin=f"{rule}: adding a log line\n")
    assert not imports_of(started(small_store), "UserPromptSubmit", prompt=PROMPT) & MODEL
