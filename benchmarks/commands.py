"""Time every command on a real store and on one ten times its size, in Python start-ups.

    python benchmarks/commands.py REPOSITORY RULES.txt [--rounds 3] [--only WORD]... [--budmem PATH]

REPOSITORY has a committed store, and is cloned. RULES.txt has one rule a line: these fill the
larger store, and are the texts that are added. A time is the least processor time of the rounds,
with that of child processes, after one round that fills the caches. Needs a POSIX system.
"""

import argparse
import json
import os
import random
import resource
import shlex
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import stores

BATCH = 100  # texts or ids, for the commands that take many
STATUSES = (0, 1, 3)  # 1 is also a finding's, so standard error tells it from a failure

# Each reads the standard input of that name, if it has one after a `<`.
READING = """
--help
status
stats
log
list
show {id}
search {query}
context
context --prompt {query}
context --file README.md
enrich
review
verify
verify --base HEAD~20
guards
guards --command 'pip install httpx'
guards --replay
audit --base HEAD~20
check
check --staged
check --base HEAD~20
resolve
export
doctor
index
flush --dry-run
undo --list
clean --dry-run
"""
WRITING = """
init
add {text} --force
capture < event
flush --yes < texts
import - < records
enrich - < cues
edit {id} --tag timed
promote {id}
promote {ids}
review --retire {id}
forget {id} --yes
clean
publish --to agents
ui --export ../site
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("repository", type=Path)
    parser.add_argument("rules", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", help="only the commands that start with this")
    parser.add_argument("--budmem", default=Path(sys.executable).with_name("budmem"))
    options = parser.parse_args()
    rules = options.rules.read_text("utf-8").splitlines()
    random.Random(0).shuffle(rules)
    budmem = [os.path.abspath(options.budmem)]
    with tempfile.TemporaryDirectory() as home:
        stores.move_home(Path(home))
        run(["git", "clone", "-q", "--shared", options.repository, Path(home, "project")])
        os.chdir(Path(home, "project"))
        start_up = min(seconds([sys.executable, "-c", "pass"]) for _ in range(20))
        size = len(listed(budmem))
        real = time_all(budmem, rules[:BATCH], options)
        grow(rules[BATCH : BATCH + 9 * size])
        larger = time_all(budmem, rules[:BATCH], options)
        print(f"Python starts in {1000 * start_up:.1f} ms.\n")
        print(f"| Command | {size:,} entries | {len(listed(budmem)):,} entries |\n|---|---|---|")
    for line in real:
        print(f"| `{line}` | {real[line] / start_up:,.0f} | {larger[line] / start_up:,.0f} |")


def time_all(budmem: list[str], texts: list[str], options: argparse.Namespace) -> dict[str, float]:
    run([*budmem, "index"])
    ids = [entry["id"] for entry in listed(budmem) if not entry["promoted"]][:BATCH]
    words = {
        "id": ids[0],
        "ids": " ".join(ids),
        "text": shlex.quote(texts[0]),
        "query": shlex.quote(" ".join(texts[1].split()[:8])),
    }
    inputs = {
        "": "",
        "event": json.dumps({"event_type": "decision", "title": "Timed", "summary": texts[0]}),
        "texts": "\n".join(texts),
        "records": "\n".join(json.dumps({"text": text}) for text in texts),
        "cues": "\n".join(f"{each}: working on part {n}" for n, each in enumerate(ids)),
    }
    times = {}
    for line in filter(None, (READING + WRITING).splitlines()):
        if options.only and not line.startswith(tuple(options.only)):
            continue
        arguments, _, stdin = line.partition(" < ")
        command = [*budmem, *shlex.split(arguments.format(**words))]
        rounds = []
        for _ in range(1 + options.rounds):
            rounds.append(seconds(command, inputs[stdin]))
            if line in WRITING.splitlines():
                take_back_writes(budmem)
        times[line] = min(rounds[1:] or rounds)
    return times


def take_back_writes(budmem: list[str]) -> None:
    run(["git", "reset", "-q", "--hard"])
    run(["git", "clean", "-qfd"])
    run([*budmem, "index"])


def grow(texts: list[str]) -> None:
    """Commit the texts as daily logs, a day apart."""
    for start in range(0, len(texts), stores.ENTRIES_PER_LOG):
        day = stores.LAST_DAY - timedelta(start // stores.ENTRIES_PER_LOG)
        with Path(f"memory/{day}.md").open("a", encoding="utf-8") as log:
            for text in texts[start : start + stores.ENTRIES_PER_LOG]:
                log.write(f"- {text} <!-- id:{stores.id_of(text)} -->\n")
    run(["git", "add", "memory"])
    run(["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Grow"])


def listed(budmem: list[str]) -> list[dict]:
    return json.loads(run([*budmem, "list", "--json"]))["entries"]


def seconds(command: list[str], stdin: str = "") -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command, stdin)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(command: list, stdin: str = "") -> str:
    """Return a command's output. A failure ends the run, since it would pass for a quick answer."""
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode not in STATUSES or (done.returncode == 1 and not done.stdout):
        sys.exit(f"Error: {shlex.join(map(str, command))[:200]} failed: {done.stderr.strip()}")
    return done.stdout


if __name__ == "__main__":
    main()
