"""What the benchmarks of speed share: generated stores, and timing whole processes.

Needs a POSIX system, for a process's own processor time and peak memory.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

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


class Timing(NamedTuple):
    seconds: float
    processor_seconds: float  # with those of its children, such as git
    megabytes: float
    output: str


@dataclass(frozen=True)
class Case:
    """A command to time. `arguments` and `stdin` are given the number of the round."""

    name: str
    arguments: Callable[[int], list[str]]
    stdin: Callable[[int], dict[str, object]] | None = None
    before: Callable[[], object] = lambda: None  # prepares each round, and is not timed
    rounds: int = 15
    prints: str | None = None  # a part of the right output, or "" if there must be none
    env: Mapping[str, str] = field(default_factory=dict)
    program: str | None = None  # if it is not budmem


class Build(NamedTuple):
    """One installation of budmem, with a copy of a store that is its own."""

    budmem: str
    root: Path

    def run(self, *arguments: str, stdin: object = None) -> Timing:
        data = b"" if stdin is None else json.dumps(stdin).encode()
        return run([self.budmem, *arguments], self.root, data)

    def event(self, name: str, session: str = "", **fields: object) -> dict[str, object]:
        """Return a hook's payload. Without `session`, it is the first of a new conversation."""
        unique = str(time.time_ns())
        return {
            "hook_event_name": name,
            "session_id": session or unique,
            "prompt_id": unique,
            "cwd": str(self.root),
            **fields,
        }


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rules",
        type=lambda path: Path(path).read_text("utf-8").splitlines(),
        metavar="RULES.txt",
        help="One engineering rule a line, from which stores are built.",
    )
    parser.add_argument(
        "--cpu", action="store_true", help="Count processor time, on a busy machine."
    )
    return parser


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Yield a temporary folder, in which budmem keeps the user's settings and data from now on."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        os.environ["XDG_DATA_HOME"] = str(scratch / "data")
        os.environ["XDG_CONFIG_HOME"] = str(scratch / "config")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        yield scratch


def write_store(
    root: Path, rules: list[str], entries: int, cues: int, guards: int, days_ago: int = 1
) -> None:
    """Write daily logs, the newest `days_ago`, into a new git repository.

    Past the end of `rules`, entries are random pairs of them. A cue is the first eight words of a
    random rule.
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
        day = date.today() - timedelta(days=days_ago + start // ENTRIES_PER_LOG)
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


def commit_all(root: Path) -> None:
    author = ["-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    for command in ("init -q", "add -A", "commit -qm Start", "gc -q"):
        subprocess.run(["git", *author, *command.split()], cwd=root, check=True)


def run(
    command: Sequence[object], folder: Path, stdin: bytes = b"", *, status: int = 0, **env: str
) -> Timing:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            env=os.environ | env,
        )
        with process.stdin:
            process.stdin.write(stdin)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(0)
        errors.seek(0)
        printed, complaint = output.read().decode(), errors.read().decode()
    # A hook exits 0 even when it fails.
    if process.returncode != status or complaint.startswith("budmem hook:"):
        sys.exit(f"{command} exited with {process.returncode}: {complaint}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, megabytes, printed)


def once(case: Case, build: Build, number: int) -> Timing:
    case.before()
    stdin = json.dumps(case.stdin(number)).encode() if case.stdin else b""
    command = [case.program or build.budmem, *case.arguments(number)]
    timing = run(command, build.root, stdin, **case.env)
    is_right = case.prints in timing.output if case.prints else not timing.output
    if case.prints is not None and not is_right:
        sys.exit(f"{case.name}: {command} printed {timing.output!r}")
    return timing


def row(*contestants: tuple[Case, Build], cpu: bool = False) -> str:
    """Time a case in rounds, and return its medians as a row of a table.

    The row has Python start-ups, milliseconds and peak megabytes. A second contestant adds its
    milliseconds, and the first one's share of them. They take turns with each other and with
    `python -c pass`, so that all meet the same load.
    """
    case, build = contestants[0]
    python: list[Timing] = []
    timings: list[list[Timing]] = [[] for _ in contestants]
    for number in range(case.rounds):
        for _ in range(1 + 30 // case.rounds):
            python.append(run([sys.executable, "-c", "pass"], build.root))
        for own, contestant in zip(timings, contestants, strict=True):
            own.append(once(*contestant, number))
    unit, ms, *others = (
        1000 * statistics.median(each.processor_seconds if cpu else each.seconds for each in own)
        for own in (python, *timings)
    )
    peak = max(each.megabytes for each in timings[0])
    cells = [case.name, f"{ms / unit:,.1f}", f"{ms:,.0f}", f"{peak:,.0f}"]
    for other in others:
        cells += [f"{other:,.0f}", f"{ms / other:.2f}"]
    return f"| {' | '.join(cells)} |"


def heading(*columns: str) -> str:
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"
