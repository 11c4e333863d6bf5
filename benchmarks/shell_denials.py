"""Try real shell commands on command guards, and print each denial for reading.

No command is run.

    python benchmarks/shell_denials.py GUARDS.jsonl COMMANDS [--except EARLIER]

COMMANDS has one on each line. A guard's patterns are under `forbid_commands`, or under `commands`
in its `guard`. EARLIER is what this printed with another release's Python. Only the denials that it
lacks are then printed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import stores

from budmem.guards.guard import Call
from budmem.guards.judge_call import judge
from budmem.operations import guards


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("guards", type=Path)
    parser.add_argument("commands", type=Path)
    parser.add_argument("--except", dest="earlier", type=Path)
    options = parser.parse_args()
    commands = options.commands.read_text("utf-8").splitlines()
    earlier = set(options.earlier.read_text("utf-8").splitlines()) if options.earlier else set()
    denied = unreadable = 0
    with tempfile.TemporaryDirectory() as home:
        stores.move_home(Path(home))
        root = Path(home, "project").resolve()
        write_store(root, options.guards)
        in_force = guards.in_force(guards.stores_from(root), root)
        for command in commands:
            verdict = judge(in_force, Call(root, command))
            denied += bool(verdict.breaches)
            unreadable += verdict.unreadable
            for breach in verdict.breaches:
                line = f"{breach.pattern}\t{command}"
                if line not in earlier:
                    print(line)
    count = sum(map(len, in_force.values()))
    print(
        f"{count} guards, {len(commands):,} commands: {denied:,} denied, {unreadable:,} not parsed",
        file=sys.stderr,
    )


def write_store(root: Path, guards_file: Path) -> None:
    subprocess.run(["git", "init", "-q", root], check=True)
    entries = []
    for number, line in enumerate(guards_file.read_text("utf-8").splitlines()):
        row = json.loads(line)
        patterns = row.get("forbid_commands") or row.get("guard", {}).get("commands")
        if patterns:
            spans = ", ".join(f"`{pattern}`" for pattern in patterns)
            entries.append(
                f"## [10:00] Rule {number}\n\n**Forbid command**: {spans}\n\n> Rule {number}\n"
            )
    (root / "memory").mkdir()
    (root / "memory" / "2026-01-01.md").write_text("\n".join(entries), "utf-8")


if __name__ == "__main__":
    main()
