"""Write data as a store of plain files, and drive budmem on it from the outside."""

import base64
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, chdir, contextmanager
from datetime import date, timedelta
from pathlib import Path

from data_sets import Row, Turn

import budmem

ENTRIES_PER_LOG = 10
HOOKS_AT_ONCE = 2
LAST_DAY = date(2025, 6, 30)  # fixed, so that a query with a date in it scores the same on any day


def move_home(home: Path) -> None:
    """Keep the user's settings and personal store from this process and its children.

    The model's cache stays.
    """
    os.environ.setdefault(
        "HF_HOME",
        str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")),
    )
    for name in [
        name for name in os.environ if name.startswith(("BUDMEM_", "CLAUDE", "GIT_", "XDG_"))
    ]:
        del os.environ[name]
    os.environ |= dict.fromkeys(["HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"], str(home))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each hook process compiles budmem anew


def id_of(key: str) -> str:
    return base64.b32encode(hashlib.sha256(key.encode()).digest())[:8].decode().lower()


def unlabelled(texts: Iterable[str]) -> list[Row]:
    return [
        {"key": text, "text": text, "category": "convention", "service": "general"}
        for text in dict.fromkeys(texts)
    ]


def cued(learnings: list[Row], cues: list[Row]) -> list[Row]:
    when = {row["key"]: row["when"] for row in cues}
    return [row | {"when": when.get(row["key"], [])} for row in learnings]


def of_learnings(learnings: list[Row]) -> AbstractContextManager[budmem.Memory]:
    """Shuffled, so that neither an entry's date nor its neighbours follow from the order of the
    data.
    """
    logs = defaultdict(list)
    for number, row in enumerate(random.Random(0).sample(learnings, len(learnings))):
        days, hour = divmod(number, ENTRIES_PER_LOG)
        cues = " ".join("; ".join(row.get("when", [])).split())
        fields = {
            "Category": row["category"],
            "Service": row["service"],
            "Applies when": cues,
            "Id": id_of(row["key"]),
        }
        logs[LAST_DAY - timedelta(days)] += [
            f"## [{8 + hour:02}:00] {' '.join(row['text'].split()[:8])}\n",
            *(f"**{name}**: {value}" for name, value in fields.items() if value),
            "",
            *(f"> {line}" for line in row["text"].splitlines()),
            "\n---\n",
        ]
    return _store(logs)


def of_turns(turns: list[Turn]) -> AbstractContextManager[budmem.Memory]:
    logs = defaultdict(list)
    for turn in turns:
        logs[turn.day].append(f"- {' '.join(turn.text.split())} <!-- id:{id_of(turn.key)} -->")
    return _store(logs)


@contextmanager
def _store(logs: dict[date, list[str]]) -> Iterator[budmem.Memory]:
    """A git repository with all its vectors, which is the working folder while it lasts."""
    with tempfile.TemporaryDirectory() as root, chdir(root):
        subprocess.run(["git", "init", "-q"], check=True)
        Path("memory").mkdir()
        for day, lines in logs.items():
            Path(f"memory/{day}.md").write_text(
                "\n".join([f"# {day} Learnings\n", *lines, ""]), "utf-8"
            )
        with budmem.Memory(root) as memory:
            memory.index()
            yield memory


def notes_given(learnings: list[Row], name: str, events: list[Row]) -> list[set[str]]:
    """For each event, sent in a session of its own, the keys of the learnings that the hook gives
    the agent.
    """

    def send(fields: Row) -> set[str]:
        event = {
            "hook_event_name": name,
            "session_id": str(uuid.uuid4()),
            "cwd": os.getcwd(),
            **fields,
        }
        reply = json.loads(run("hook", stdin=json.dumps(event)) or "{}")
        notes = reply.get("hookSpecificOutput", {}).get("additionalContext", "")
        return {row["key"] for row in learnings if id_of(row["key"]) in notes}

    with of_learnings(learnings), ThreadPoolExecutor(HOOKS_AT_ONCE) as pool:
        return list(pool.map(send, events))


def denials(learnings: list[Row], guards: list[Row], calls: list[Row]) -> list[set[str]]:
    """For each tool call, the keys of the learnings by which the hook denies it."""

    def send(call: Row) -> set[str]:
        given = {
            "command": call.get("command"),
            "file_path": call.get("path"),
            "new_string": call.get("new_text"),
        }
        event = {
            "hook_event_name": "PreToolUse",
            "cwd": os.getcwd(),
            "tool_name": call["tool"],
            "tool_input": given,
        }
        reply = run("hook", stdin=json.dumps(event))
        return {row["key"] for row in learnings if id_of(row["key"]) in reply}

    with of_learnings(learnings) as memory, ThreadPoolExecutor(HOOKS_AT_ONCE) as pool:
        for row in guards:
            memory.edit(
                id_of(row["key"]), **{name: value for name, value in row.items() if name != "key"}
            )
        return list(pool.map(send, calls))


def run(*arguments: str, stdin: str) -> str:
    """What a command prints. A failure ends the run, since it would pass for a quiet answer."""
    done = subprocess.run(
        [sys.executable, "-m", "budmem", *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
    )
    if (
        done.stderr and not done.stdout
    ):  # the status cannot tell: a hook's is always 0, and a finding's is 1
        sys.exit(f"Error: budmem {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
