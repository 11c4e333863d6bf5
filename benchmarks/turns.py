"""Time the checks of a turn, with 200 guards in a repository of 50,000 files, and a replay of them
on its history, in multiples of `python -c pass`.

    python benchmarks/turns.py RULES.txt [--keep FOLDER]

Each figure is processor time, with that of git. The cases alternate, so that all meet the same
load.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from speed import BUDMEM, QUERIES, guard

FILES, GUARDS, COMMITS, ROUNDS = 50_000, 200, 200, 15
CHANGED_FILES, LINES_EACH = 10, 50
PARTS = ("api", "web", "ledger", "infra")
CODE = Path(__file__).with_name("speed.py").read_text("utf-8").splitlines(keepends=True)


def fields(number: int) -> str:
    """Half of the guards forbid, and half watch or require."""
    if number % 2:
        return guard(number // 2)
    part = PARTS[number // 10 % len(PARTS)]
    return [
        f"**Watch text**: `\\b(?:old|legacy)_call{number}\\(`\n**Watch in**: `{part}/**/*.py`\n",
        f"**Watch text**: `^\\s*except\\s+Error{number}\\b`\n",
        f"**Watch in**: `{part}/m{number}/**`\n**Require change**: `docs/**/*.md`\n",
        f"**Watch in**: `{part}/**/f{number}*.py`\n**Require command**: `make check{number}`\n",
        (
            f"**Watch in**: `{part}/**`\n**Require command**: `make test`\n"
            "**Check before**: `git commit`\n"
        ),
    ][number // 2 % 5]


def build(root: Path, rules: list[str]) -> None:
    for number in range(FILES):
        file = root / f"{PARTS[number % len(PARTS)]}/m{number // 200}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"VALUE = {number}\n", "utf-8")
    entries = [
        f"## [10:00] Rule {n}\n\n**Category**: convention\n{fields(n)}\n> {rules[n]}\n\n---\n"
        for n in range(GUARDS)
    ]
    (root / "memory").mkdir()
    (root / "memory/2025-06-30.md").write_text(
        "\n".join(["# 2025-06-30 Learnings\n", *entries]), "utf-8"
    )
    for command in (
        "init -q",
        "add -A",
        "-c user.name=B -c user.email=b@example.com commit -qm Start",
        "gc -q",
    ):
        subprocess.run(["git", "-c", "gc.auto=0", *command.split()], cwd=root, check=True)
    add_history(root)
    subprocess.run([BUDMEM, "index"], cwd=root, check=True, capture_output=True)


def add_history(root: Path) -> None:
    """Add commits of 500 lines each, in files that the turns leave alone.

    Every tenth raises a rule.
    """
    stream = []
    for commit in range(COMMITS):
        stream.append(
            b"commit refs/heads/history\ncommitter B <b@example.com> 1750000000 +0000\ndata 0\n"
        )
        if commit == 0:
            stream.append(b"from HEAD^0\n")
        for number in range(CHANGED_FILES):
            lines = (CODE * 4)[commit + number * LINES_EACH :][: LINES_EACH - 1]
            text = "".join([*lines, "old_call0()\n" if commit % 10 == 0 else "\n"]).encode()
            path = f"{PARTS[number % len(PARTS)]}/history/c{commit}_{number}.py"
            stream.append(f"M 100644 inline {path}\ndata {len(text)}\n".encode() + text)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=b"".join(stream), check=True)
    subprocess.run(["git", "reset", "-q", "--hard", "history"], cwd=root, check=True)


def change_500_lines(root: Path, last_line: str) -> None:
    for number in range(CHANGED_FILES):
        lines = (CODE * 3)[number * LINES_EACH :][: LINES_EACH - 1]
        (root / f"api/m0/f{4 * (number + 25)}.py").write_text("".join(lines) + last_line, "utf-8")


def seconds(root: Path, command: list[str], stdin: str = "", **env: str) -> tuple[float, str]:
    """The processor time of a process and its children, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command, cwd=root, input=stdin, capture_output=True, text=True, env=os.environ | env
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def one_round(root: Path, session: str) -> dict[str, float]:
    def hook(
        event: str, expected: str | None = None, check: str = "true", command: str = ""
    ) -> float:
        payload = {
            "hook_event_name": event,
            "session_id": session,
            "cwd": str(root),
            "prompt": f"{QUERIES[0]}?",
        }
        if command:
            payload |= {"tool_name": "Bash", "tool_input": {"command": command}}
        took, answer = seconds(
            root, [BUDMEM, "hook"], json.dumps(payload), BUDMEM_HOOK_CHECK_TURN=check
        )
        assert expected is None or (expected in answer if expected else not answer), answer
        return took

    subprocess.run(["git", "reset", "-q", "--hard"], cwd=root, check=True)
    hook("UserPromptSubmit")  # so that both of the next two find their notes told already
    times = {
        "python": statistics.median(
            seconds(root, [sys.executable, "-c", "pass"])[0] for _ in range(5)
        )
    }
    times["The prompt, with the check switched off"] = hook("UserPromptSubmit", check="false")
    times["The prompt"] = hook("UserPromptSubmit")
    change_500_lines(root, "done = True\n")
    times["`git status`"] = seconds(root, ["git", "--no-optional-locks", "status"])[0]
    times["The end of a turn that raises nothing"] = hook("Stop", "")
    change_500_lines(root, "old_call0(client3.get())\n")
    times["The end of a turn that raises rules"] = hook("Stop", "budmem-check")
    times["Before a command that no guard names"] = hook("PreToolUse", "", command="ls")
    times["After it"] = hook("PostToolUse", "", command="ls")
    times["Before a commit that is denied"] = hook("PreToolUse", "deny", command="git commit -am x")
    times["After a required command"] = hook("PostToolUse", "", command="make test")
    times["Before a commit that passes"] = hook("PreToolUse", "", command="git commit -am x")
    times["`audit`"] = seconds(root, [BUDMEM, "audit"])[0]
    times["`guards --replay`"], replayed = seconds(root, [BUDMEM, "guards", "--replay"])
    assert f"fired on {COMMITS // 10} of the last {COMMITS} commits" in replayed, replayed
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--keep", type=Path, help="Keep the repository here, for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ |= {
            "XDG_DATA_HOME": str(scratch / "data"),
            "XDG_CONFIG_HOME": str(scratch / "config"),
        }
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        root = (options.keep or scratch).resolve() / "turns"
        if not root.exists():
            build(root, options.rules.read_text("utf-8").splitlines())
        samples = defaultdict(list)
        for number in range(ROUNDS):
            for name, took in one_round(root, f"session {number}").items():
                samples[name].append(took)
    unit = statistics.median(samples.pop("python"))
    print(f"`python -c pass` takes {1000 * unit:.1f} ms.\n\n| Case | Multiple |\n|---|---|")
    for name, times in samples.items():
        print(f"| {name} | {statistics.median(times) / unit:.1f} |")


if __name__ == "__main__":
    main()
