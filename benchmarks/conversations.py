"""Measure how many of the turns that hold a lesson `flush --history` hands over.

    python benchmarks/conversations.py SET... [--client NAME]
    python benchmarks/conversations.py SET --write-to FOLDER

A set is a folder. Its `turns.jsonl` has each turn's `conversation`, `text`, `previous` (the agent's
last words) and `label`, in order. Its `learnings.jsonl` has the `text` and `source` file of each
rule that the project had.

With --write-to, nothing is measured. FOLDER gets a project with the rules in its rule files, the
transcripts without their labels, and `env.sh`, which points budmem at them.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

Row = dict[str, Any]

BUDMEM = Path(sys.executable).with_name("budmem")
HOMES = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "COPILOT_HOME",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
)


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def claude_records(turns: list[Row], project: Path) -> Iterator[Row]:
    for turn in turns:
        common = {"cwd": str(project), "isSidechain": False}
        answer = {"role": "assistant", "content": [{"type": "text", "text": turn["previous"]}]}
        if turn["previous"]:
            yield {"type": "assistant", "message": answer, "uuid": str(uuid.uuid4()), **common}
        typed = {"role": "user", "content": turn["text"]}
        yield {
            "type": "user",
            "origin": {"kind": "human"},
            "message": typed,
            "uuid": str(uuid.uuid4()),
            **common,
        }


def codex_records(turns: list[Row], project: Path) -> Iterator[Row]:
    yield {"type": "session_meta", "payload": {"cwd": str(project), "source": "cli"}}
    for turn in turns:
        for kind, text in (("AgentMessage", turn["previous"]), ("UserMessage", turn["text"])):
            item = {"type": kind, "content": [{"type": "text", "text": text}]}
            yield {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}


def write_transcripts(data: Path, folder: Path, client: str) -> None:
    """One conversation a day, with the last one yesterday."""
    project = folder / "project"
    conversations = [
        list(turns)
        for _, turns in groupby(read_rows(data / "turns.jsonl"), lambda row: row["conversation"])
    ]
    for number, turns in enumerate(conversations):
        began = datetime.now(UTC) - timedelta(days=len(conversations) - number)
        if client == "claude":
            name = re.sub("[^a-zA-Z0-9]", "-", str(project))
            path = folder / "CLAUDE_CONFIG_DIR/projects" / name / f"{uuid.uuid4()}.jsonl"
            records = claude_records(turns, project)
        else:
            path = folder / f"CODEX_HOME/sessions/{began:%Y/%m/%d}/rollout-{uuid.uuid4()}.jsonl"
            records = codex_records(turns, project)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            for second, record in enumerate(records):
                stamp = (began + timedelta(seconds=second)).isoformat()
                print(json.dumps(record | {"timestamp": stamp}, ensure_ascii=False), file=file)
        os.utime(path, (began.timestamp(), began.timestamp()))


def write_rules(data: Path, project: Path) -> None:
    """Each rule is an item of a list, in the file that it came from."""
    by_file = defaultdict(list)
    for rule in read_rows(data / "learnings.jsonl"):
        by_file[rule["source"]].append("- " + rule["text"].replace("\n", "\n  ") + "\n")
    for name, items in by_file.items():
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        head = "---\nalwaysApply: true\n---\n" if path.suffix == ".mdc" else ""
        path.write_text(head + "".join(items), encoding="utf-8")


def write_out(data: Path, folder: Path, client: str) -> dict[str, str]:
    """Return the environment in which budmem finds these transcripts."""
    project, homes = folder / "project", {name: str(folder / name) for name in HOMES}
    project.mkdir(parents=True)
    write_rules(data, project)
    write_transcripts(data, folder, client)
    lines = [f"export {name}={shlex.quote(value)}" for name, value in homes.items()]
    lines += [
        f'export PATH={shlex.quote(str(BUDMEM.parent))}:"$PATH"',
        f"cd {shlex.quote(str(project))}",
    ]
    (folder / "env.sh").write_text("\n".join(lines) + "\n", encoding="utf-8")
    environment = os.environ | homes
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (
        ["git", "init"],
        [BUDMEM, "init"],
        ["git", "add", "-A"],
        ["git", *author, "commit", "-m", "Rules"],
    ):
        subprocess.run(
            command, cwd=project, env=environment, check=True, capture_output=True, input=b""
        )
    return environment


def batches(project: Path, environment: dict[str, str]) -> Iterator[tuple[list[Row], int]]:
    """Each batch's turns, and its size in bytes."""
    done: list[str] = []
    while True:
        command = [BUDMEM, "flush", "--history", "--json", *done]
        printed = subprocess.run(
            command, cwd=project, env=environment, check=True, capture_output=True
        ).stdout
        batch = json.loads(printed)
        if not batch["turns"]:
            return
        yield batch["turns"], len(printed)
        done = ["--done", batch["cursor"]]


def measure(data: Path, client: str) -> str:
    """A turn counts only if all of its text is in a batch."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        given = list(batches(folder / "project", write_out(data, folder, client)))
    texts = {" ".join(turn["text"].lower().split()) for turns, _ in given for turn in turns}
    rows = read_rows(data / "turns.jsonl")
    lessons = [" ".join(row["text"].lower().split()) for row in rows if row["label"] == "rule"]
    figures = (
        *(len(rows), sum(len(turns) for turns, _ in given)),
        f"{sum(text in texts for text in lessons)} of {len(lessons)}",
        *(len(given), f"{max(size for _, size in given):,}"),
    )
    return f"| {data.name} | {' | '.join(map(str, figures))} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    parser.add_argument("--client", choices=("claude", "codex"), default="claude")
    parser.add_argument("--write-to", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.write_to:
        if len(options.sets) > 1 or (options.write_to / "project").exists():
            parser.error("--write-to takes one set, and a folder that has no project yet.")
        environment = write_out(options.sets[0], options.write_to.resolve(), options.client)
        subprocess.run(
            [BUDMEM, "index"], cwd=options.write_to / "project", env=environment, check=True
        )
        print(f"To work in it: source {options.write_to / 'env.sh'}")
        return
    print(
        "| Set | Turns | Handed over | Lessons handed over whole | Batches | Largest, bytes |\n"
        + "|---" * 6
        + "|"
    )
    for data in options.sets:
        print(measure(data, options.client), flush=True)


if __name__ == "__main__":
    main()
