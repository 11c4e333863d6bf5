"""Time `flush --history` on transcripts of growing size.

    python benchmarks/history.py RULES.txt

The transcripts are Claude Code's, of 10 MB each. Of ten records, one is the user's, and a tenth of
those are learnings.
"""

import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BUDMEM, TASK, run

MEGABYTES = (0, 100, 300, 1000)
FILE_BYTES = 10**7
LEARNINGS = 3000  # different ones


def write_transcripts(folder: Path, project: Path, rules: list[str], megabytes: int) -> None:
    pick = random.Random(0)
    folder.mkdir(parents=True)
    for number in range(megabytes * 10**6 // FILE_BYTES):
        with (folder / f"{number}.jsonl").open("w", encoding="utf-8") as file:
            while file.tell() < FILE_BYTES:
                words = (
                    f"Remember: {pick.choice(rules[:LEARNINGS])}" if pick.random() < 0.1 else TASK
                )
                result = [
                    {
                        "type": "tool_result",
                        "tool_use_id": "t",
                        "content": "\n".join(pick.choices(rules, k=60)),
                    }
                ]
                answer = [{"type": "text", "text": pick.choice(rules)}]
                for kind, content in [
                    ("user", words),
                    *[("assistant", answer), ("user", result)] * 4,
                    ("system", ""),
                ]:
                    record = {
                        "type": kind,
                        "cwd": str(project),
                        "message": {"role": kind, "content": content},
                    }
                    print(json.dumps(record | {"origin": {"kind": "human"}}), file=file)


def timed(command: list[str], folder: Path, stdin: bytes = b"") -> tuple[float, float]:
    """Seconds of processor time, and peak megabytes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    peak = run(command, folder, stdin).megabytes
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def start_hook(project: Path) -> float:
    """The seconds of the day's first start, which counts the unread turns."""
    (project / ".git/budmem/history.sqlite").unlink(missing_ok=True)
    event = {
        "hook_event_name": "SessionStart",
        "source": "startup",
        "session_id": os.urandom(4).hex(),
    }
    return timed([BUDMEM, "hook"], project, json.dumps(event | {"cwd": str(project)}).encode())[0]


def speed(rules: list[str]) -> None:
    print(
        "| Transcripts, MB | First batch | Peak MB | A later batch | The day's first start |\n"
        + "|---" * 5
        + "|"
    )
    for megabytes in MEGABYTES:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary).resolve()
            names = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR")
            os.environ |= {name: str(scratch / name) for name in names}
            subprocess.run(["git", "init", "-q", project := scratch / "project"], check=True)
            run([BUDMEM, "init"], project)
            folder = (
                scratch / "CLAUDE_CONFIG_DIR/projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(project))
            )
            write_transcripts(folder, project, rules, megabytes)
            unit = statistics.median(
                timed([sys.executable, "-c", "pass"], project)[0] for _ in range(30)
            )
            start = statistics.median(start_hook(project) for _ in range(7))
            (first, peak), (again, _) = (
                timed([BUDMEM, "flush", "--history"], project) for _ in range(2)
            )
            print(
                f"| {megabytes:,} | {first / unit:,.0f} | {peak:.0f} "
                f"| {again / unit:,.0f} | {start / unit:.0f} |"
            )


if __name__ == "__main__":
    speed(Path(sys.argv[1]).read_text("utf-8").splitlines())
