"""Replay a Claude Code transcript, and give the seconds and the tokens that budmem's hooks add.

    python benchmarks/conversation_cost.py RULES.txt TRANSCRIPT.jsonl [--against OTHER/bin/budmem]

The project is a new repository with a generated store. Each event goes to the hook if the settings
that `budmem install` wrote would send it there. No command of the transcript is run, and only its
edits inside the project are made. A token is counted as four bytes.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import BUDMEM, Build, commit_all, heading, parser_for, scratch_home, write_store

Record = dict[str, Any]
BYTES_PER_TOKEN = 4


def events(record: Record, calls: dict[str, Record]) -> Iterator[tuple[str, Record]]:
    """Yield the hook events that go with a record. `calls` gathers the tool calls, by their ids."""
    message = record.get("message", {})
    content = message.get("content", [])
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if "origin" in record or "turnOrigin" in record:
        yield "UserPromptSubmit", {"prompt": "\n".join(each.get("text", "") for each in blocks)}
    if record.get("attachment", {}).get("type") == "queued_command":
        yield "UserPromptSubmit", {"prompt": record["attachment"]["prompt"]}
    if record.get("subtype") == "compact_boundary":
        yield "PreCompact", {}
        yield "SessionStart", {"source": "compact"}
    for block in blocks:
        if block["type"] == "tool_use":
            calls[block["id"]] = {"tool_name": block["name"], "tool_input": block["input"]}
            yield "PreToolUse", calls[block["id"]]
        elif block["type"] == "tool_result" and not block.get("is_error"):
            response = {"tool_response": record.get("toolUseResult")}
            yield "PostToolUse", calls[block["tool_use_id"]] | response
        # Any other error is a call that the user refused, for which no hook runs.
        elif block["type"] == "tool_result" and str(block["content"]).startswith("Exit code"):
            yield "PostToolUseFailure", calls[block["tool_use_id"]] | {"error": block["content"]}
    if message.get("stop_reason") == "end_turn" and blocks[-1]["type"] == "text":
        yield "Stop", {}


def conversation(source: Path, root: Path, copy: Path) -> Iterator[tuple[str, Record]]:
    """Yield a transcript's events, moved to `root`, while `copy` grows as the transcript did."""
    lines = source.read_text("utf-8").rstrip().split("\n")
    folder = next(record["cwd"] for record in map(json.loads, lines) if "cwd" in record)
    calls: dict[str, Record] = {}
    yield "SessionStart", {"source": "startup"}
    for line in lines:
        moved = line.replace(json.dumps(folder)[:-1], json.dumps(str(root))[:-1])
        for name, fields in events(json.loads(moved), calls):
            if name == "PostToolUse":
                make_edit(root, fields["tool_input"])
            yield name, fields
        with copy.open("a", encoding="utf-8") as file:
            print(moved, file=file)
    yield "SessionEnd", {}


def make_edit(root: Path, arguments: Record) -> None:
    """Add what a tool wrote to its file, so that the end of the turn has a change to check."""
    text = arguments.get("content") or arguments.get("new_string")
    path = Path(arguments.get("file_path", "/")).resolve()
    if text and path.is_relative_to(root) and ".git" not in path.parts:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            print(text, file=file)


def for_the_model(output: str) -> str:
    """Return the part of a hook's answer that reaches the model."""
    answer = json.loads(output or "{}")
    answer |= answer.get("hookSpecificOutput", {})
    keys = ("additionalContext", "permissionDecisionReason", "reason")
    return "".join(answer.get(key, "") for key in keys)


def replay(build: Build, source: Path, *, cpu: bool) -> None:
    build.run("install", "--client", "claude")
    commit_all(build.root)
    build.run("index")
    hooks = json.loads((build.root / ".claude/settings.json").read_text("utf-8"))["hooks"]
    copy = build.root / ".git/transcript.jsonl"
    runs, seconds, size = Counter(), Counter(), Counter()
    for name, fields in conversation(source, build.root, copy):
        matchers = [group.get("matcher") or ".*" for group in hooks.get(name, [])]
        if any(re.fullmatch(matcher, fields.get("tool_name", "")) for matcher in matchers):
            payload = build.event(name, str(build.root), transcript_path=str(copy), **fields)
            timing = build.run("hook", stdin=payload)
            runs[name] += 1
            seconds[name] += timing.processor_seconds if cpu else timing.seconds
            size[name] += len(for_the_model(timing.output).encode())
    for column in (runs, seconds, size):
        column["In all"] = column.total()
    print(f"{build.budmem}\n\n{heading('Event', 'Runs', 'Seconds', 'Tokens')}")
    for name in runs:
        print(
            f"| {name} | {runs[name]} | {seconds[name]:.2f} | {size[name] // BYTES_PER_TOKEN:,} |"
        )
    print()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("transcript", type=Path)
    parser.add_argument("--against", help="Another build's `budmem`, to replay in the same run.")
    parser.add_argument("--entries", type=int, default=30)
    options = parser.parse_args()
    with scratch_home() as scratch:
        for number, budmem in enumerate(filter(None, (BUDMEM, options.against))):
            build = Build(str(Path(budmem).absolute()), scratch / f"project{number}")
            write_store(build.root, options.rules, options.entries, cues=4, guards=5)
            replay(build, options.transcript, cpu=options.cpu)


if __name__ == "__main__":
    main()
