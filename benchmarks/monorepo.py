"""Time the hooks in a repository of 50,000 files, with one store and with 50 more, in multiples of
`python -c pass`.

    python benchmarks/monorepo.py RULES.txt

The two repositories differ only in the packages' stores. Their runs alternate, so that both meet
the same load.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import BUDMEM, ERROR, QUERIES, run, write_store

PACKAGES, FILES, ROUNDS = 50, 50_000, 41
ROOT_ENTRIES, PACKAGE_ENTRIES = 1000, 40
PACKAGE = "packages/p7"


def build(root: Path, rules: list[str], *, nested: bool) -> None:
    write_store(root, rules, ROOT_ENTRIES, 0, 20)
    for number in range(FILES):
        file = root / f"packages/p{number % PACKAGES}/src/m{number // 1000}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"VALUE = {number}\n", "utf-8")
    for number in range(PACKAGES):
        package, start = root / f"packages/p{number}", ROOT_ENTRIES + number * PACKAGE_ENTRIES
        (package / "AGENTS.md").write_text(f"- {rules[-number - 1]}\n", "utf-8")
        if nested:
            write_store(package, rules[start:], PACKAGE_ENTRIES, 0, 5)
            shutil.rmtree(package / ".git")
    for command in (
        "add -A",
        "-c user.name=B -c user.email=b@example.com -c gc.auto=0 commit -qm Start",
    ):
        subprocess.run(["git", *command.split()], cwd=root, check=True)
    for folder in (root, root / PACKAGE):
        run([BUDMEM, "index"], folder)


def events(root: Path) -> dict[str, dict[str, object]]:
    file = {"file_path": str(root / PACKAGE / "src/m0/f7.py")}
    return {
        "SessionStart": {"source": "startup"},
        "UserPromptSubmit": {"prompt": f"{QUERIES[0]} here?"},
        "PreToolUse, a command": {
            "tool_name": "Bash",
            "tool_input": {"command": f"pytest {PACKAGE}/src"},
        },
        "PreToolUse, an edit": {
            "tool_name": "Write",
            "tool_input": file | {"content": "VALUE = 1\n"},
        },
        "PostToolUse": {"tool_name": "Read", "tool_input": file},
        "PostToolUseFailure": {
            "tool_name": "Bash",
            "tool_input": {"command": "ls missing"},
            "error": ERROR,
        },
    }


def seconds(root: Path, folder: str, name: str) -> float:
    """Each event is the first of a session, so that the package's notes are given every time."""
    head = {
        "hook_event_name": name.partition(",")[0],
        "session_id": str(time.time_ns()),
        "cwd": str(root / folder),
    }
    return run([BUDMEM, "hook"], root / folder, json.dumps(head | events(root)[name]).encode())[0]


def main() -> None:
    rules = Path(sys.argv[1]).read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        os.environ |= {
            "XDG_DATA_HOME": str(scratch / "data"),
            "XDG_CONFIG_HOME": str(scratch / "config"),
        }
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        roots = scratch / "one", scratch / "many"
        for root in roots:
            build(root, rules, nested=root.name == "many")
        print("| Hook | The agent works in | One store | 51 stores | More |\n|---|---|---|---|---|")
        for name in events(roots[0]):
            for folder, place in ((".", "the root"), (PACKAGE, "the package")):
                samples = [
                    [
                        run([sys.executable, "-c", "pass"], scratch)[0],
                        *(seconds(root, folder, name) for root in roots),
                    ]
                    for _ in range(ROUNDS)
                ]
                unit, one, many = map(statistics.median, zip(*samples, strict=True))
                print(
                    f"| {name} | {place} | {one / unit:.1f} | "
                    f"{many / unit:.1f} | {(many - one) / unit:.1f} |"
                )


if __name__ == "__main__":
    main()
