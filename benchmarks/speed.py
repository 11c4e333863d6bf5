"""Time whole budmem processes, as multiples of `python -c pass` in the same run.

    python benchmarks/speed.py RULES.txt [--entries 10000] [--cues 4] [--guards 200]
        [--only search] [--keep FOLDER]

RULES.txt has one engineering rule a line, from which the store is built.
Needs a POSIX system, for peak memory.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

ENTRIES_PER_LOG = 10
BUDMEM = str(Path(sys.executable).with_name("budmem"))
QUERIES = [
    "how should errors be logged",
    "database migration rollback",
    "avoid re-rendering a component",
]
TASK = (
    "Add a retry to the upload client. Then make the settings page load faster."
    " Also write tests for the parser."
)
PARTS = ["api/**/*.py", "web/**/*.{ts,tsx}", "ledger/**/*.go", "infra/**"]
ERROR = "Exit code 2\nls: cannot access 'missing': No such file or directory"


@dataclass(frozen=True)
class Case:
    name: str
    arguments: Callable[[int], list[str]]
    stdin: Callable[[int], dict[str, object]] | None = None
    before: Callable[[], object] = lambda: None
    rounds: int = 15


def write_store(root: Path, rules: list[str], entries: int, cues: int, guards: int) -> None:
    """Past the end of `rules`, entries are random pairs of them.

    A cue is the first eight words of a random rule.
    """
    pick = random.Random(0).choice
    texts = rules[:entries] + [f"{pick(rules)} {pick(rules)}" for _ in range(entries - len(rules))]

    def when() -> str:
        chosen = (" ".join(pick(rules).replace(";", ",").split()[:8]) for _ in range(cues))
        return f"**Applies when**: {'; '.join(chosen)}\n" * bool(cues)

    guarded = {number * (entries // guards): guard(number) for number in range(guards)}
    (root / "memory").mkdir(parents=True)
    (root / "MEMORY.md").write_text("# Long-term Memory\n", "utf-8")
    for start in range(0, entries, ENTRIES_PER_LOG):
        day = date.today() - timedelta(days=1 + start // ENTRIES_PER_LOG)
        blocks = [
            f"## [{hour:02}:00] {' '.join(text.split()[:8])}\n\n"
            f"**Category**: convention\n**Service**: general\n{when()}"
            f"{guarded.get(start + hour - 8, '')}"
            f"\n> {text}\n\n---\n"
            for hour, text in enumerate(texts[start : start + ENTRIES_PER_LOG], 8)
        ]
        (root / f"memory/{day}.md").write_text(
            "\n".join([f"# {day} Learnings\n", *blocks]), "utf-8"
        )
    subprocess.run(["git", "init", "-q", root], check=True)


def guard(number: int) -> str:
    """Of every five guards, two are on commands, one is on files, and two are on text."""
    part = PARTS[number // 5 % len(PARTS)]
    return [
        f"**Forbid command**: `tool{number} install`, `python* -m tool{number} install`\n",
        f"**Forbid command**: `git push * --option{number}`\n",
        f"**Forbid edit**: `**/generated{number}/**`\n",
        f"**Forbid text**: `(?<![\\w.])client{number}\\.(?:get|post|put)\\(`\n"
        f"**Forbid in**: `{part}`\n",
        f"**Forbid text**: `^\\s*(?:import|from)\\s+library{number}\\b`\n"
        f"**Forbid in**: `{part}`, `!**/tests/**`\n",
    ][number % 5]


def cases(root: Path, scratch: Path, guards: int) -> Iterator[Case]:
    def event(name: str, **fields: object) -> Callable[[int], dict[str, object]]:
        return lambda n: {
            "hook_event_name": name,
            "session_id": f"{time.time_ns()}",
            "cwd": str(root),
            **fields,
        }

    def forget_today() -> None:
        (root / f"memory/{date.today()}.md").unlink(missing_ok=True)
        run([BUDMEM, "status"], root)

    def add_novel() -> None:
        forget_today()
        run([BUDMEM, "add", novel], root)

    def empty_target() -> None:
        shutil.rmtree(scratch / "target", ignore_errors=True)
        (scratch / "target").mkdir()
        run([BUDMEM, "export", "--output", str(scratch / "export.jsonl")], root)

    novel = "The walrus exhibit reopens in spring, once its pool has been tiled"
    key = "ghp_" + "".join(
        random.Random(0).choices("abcdefghijklmnopqrstuvwxyzABCDEF0123456789", k=36)
    )
    read = {"tool_name": "Read", "tool_input": {"file_path": str(root / "package.json")}}
    failure = {"tool_name": "Bash", "tool_input": {"command": "ls missing"}, "error": ERROR}
    yield Case("status", lambda n: ["status"])
    yield Case("keyword search", lambda n: ["search", "--mode", "keyword", QUERIES[n % 3]])
    yield Case("hybrid search", lambda n: ["search", QUERIES[n % 3]])
    yield Case("add", lambda n: ["add", novel], before=forget_today)
    yield Case(
        "add, with a key to redact", lambda n: ["add", f"{novel}: {key}"], before=forget_today
    )
    yield Case("add, without the model", lambda n: ["add", novel], before=forget_today)
    yield Case("undo", lambda n: ["undo"], before=add_novel)
    yield Case("forget", lambda n: ["forget", "walrus", "exhibit", "--yes"], before=add_novel)
    yield Case("SessionStart hook", lambda n: ["hook"], event("SessionStart", source="startup"))
    yield Case("PostToolUse hook", lambda n: ["hook"], event("PostToolUse", **read))
    yield Case(
        "UserPromptSubmit hook",
        lambda n: ["hook"],
        event("UserPromptSubmit", prompt=f"{QUERIES[0]} here?"),
    )
    yield Case(
        "UserPromptSubmit hook, three parts",
        lambda n: ["hook"],
        event("UserPromptSubmit", prompt=TASK),
    )
    yield Case(
        "PostToolUseFailure hook", lambda n: ["hook"], event("PostToolUseFailure", **failure)
    )
    code = Path(__file__).read_text("utf-8")
    calls = {
        "a command passes": {"command": "git push origin main 2>&1 | tail -5"},
        "a command passes once parsed": {
            "command": "git commit -m 'Drop tool0 install from the docs'"
        },
        "an edit passes": {"file_path": str(root / "api/app.py"), "content": code},
        "a command is denied": {"command": "cd api && tool0 install httpx"},
        "an edit is denied": {
            "file_path": str(root / "api/app.py"),
            "content": f"import library4\n{code}",
        },
    }
    for name, given in calls.items() if guards else ():
        before = event(
            "PreToolUse", tool_name="Bash" if "command" in given else "Write", tool_input=given
        )
        reply = subprocess.run(
            [BUDMEM, "hook"], input=json.dumps(before(0)), capture_output=True, text=True
        ).stdout
        assert ("deny" in reply) == ("denied" in name), name
        yield Case(f"PreToolUse hook, {name}", lambda n: ["hook"], before)
    yield from client_cases(event, root) if guards else ()
    yield Case("review", lambda n: ["review", "--json"], rounds=1)
    importing = ["--store", str(scratch / "target"), "import", str(scratch / "export.jsonl")]
    yield Case("import", lambda n: importing, before=empty_target, rounds=1)
    cold = lambda: shutil.rmtree(root / ".budmem")  # noqa: E731
    yield Case("cold keyword index", lambda n: ["status"], before=cold, rounds=3)


def client_cases(
    event: Callable[..., Callable[[int], dict[str, object]]], root: Path
) -> Iterator[Case]:
    """The same three events in each client's dialect."""
    dialects = {
        "claude": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "Read"),
        "codex": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "apply_patch"),
        "gemini": ("BeforeTool", "run_shell_command", "BeforeAgent", "AfterTool", "read_file"),
        "copilot": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "Read"),
        "cursor": ("preToolUse", "Shell", "beforeSubmitPrompt", "postToolUse", "Read"),
        "opencode": ("tool.execute.before", "bash", "chat.message", "tool.execute.after", "read"),
    }
    words, path = f"{QUERIES[0]} here?", str(root / "package.json")
    file = {"file_path": path, "filePath": path, "command": f"*** Update File: {path}"}
    for client, (before, shell, prompt, after, tool) in dialects.items():
        events = {
            "before a command": event(
                before, tool_name=shell, tool_input={"command": "git push origin main"}
            ),
            "for a prompt": event(prompt, prompt=words, parts=[{"text": words}]),
            "after a file": event(after, tool_name=tool, tool_input=file),
        }
        for name, payload in events.items():
            yield Case(
                f"client {client}, {name}",
                lambda n, client=client: ["hook", "--client", client],
                payload,
            )


def run(
    command: list[str], folder: Path, stdin: bytes = b"", *, status: int = 0, **env: str
) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | env,
        )
        with process.stdin:
            process.stdin.write(stdin)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(ending),
        )
        if process.returncode != status:
            errors.seek(0)
            sys.exit(f"{command} exited with {process.returncode}: {errors.read().decode()}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(case: Case, root: Path) -> str:
    env = {"BUDMEM_MODEL": str(root / "no-model")} if "without the model" in case.name else {}
    baseline, samples = [], []
    for number in range(case.rounds):
        case.before()
        baseline += [
            run([sys.executable, "-c", "pass"], root)[0] for _ in range(1 + 30 // case.rounds)
        ]
        stdin = json.dumps(case.stdin(number)).encode() if case.stdin else b""
        samples.append(run([BUDMEM, *case.arguments(number)], root, stdin, **env))
    seconds, unit = (
        statistics.median(seconds for seconds, _ in samples),
        statistics.median(baseline),
    )
    peak = max(megabytes for _, megabytes in samples)
    return f"| {case.name} | {seconds / unit:,.1f} | {1000 * seconds:,.0f} | {peak:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--cues", type=int, default=0, help="For each entry.")
    parser.add_argument("--guards", type=int, default=0, help="In all; 5 or more.")
    parser.add_argument("--only", action="append", help="Only the cases whose names contain this.")
    parser.add_argument(
        "--keep", type=Path, help="Keep the store and its vectors here, for the next run."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ |= {
            "XDG_DATA_HOME": str(scratch / "data"),
            "XDG_CONFIG_HOME": str(scratch / "config"),
        }
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        root = (
            options.keep or scratch
        ).resolve() / f"store-{options.entries}-{options.cues}-{options.guards}"
        if not root.exists():
            write_store(
                root,
                options.rules.read_text("utf-8").splitlines(),
                options.entries,
                options.cues,
                options.guards,
            )
        run([BUDMEM, "index"], root)
        run([BUDMEM, "search", QUERIES[0]], root)
        print(f"| {options.entries:,} entries | Multiple | ms | MB |\n|---|---|---|---|")
        for case in cases(root, scratch, options.guards):
            if not options.only or any(part in case.name for part in options.only):
                print(measure(case, root), flush=True)


if __name__ == "__main__":
    main()
