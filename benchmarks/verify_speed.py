"""Time `budmem verify`, and the hooks that warn of outdated entries, as multiples of `python -c
pass`.

    python benchmarks/verify_speed.py [--files 2000] [--commits 3000] [--entries 1000]
        [--keep FOLDER]

The repository starts as Python's own library. Each commit edits three files, and one in ten renames
a function. Entries name real functions, and are committed evenly along that history.
"""

import argparse
import os
import random
import re
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from timing import BUDMEM, Build, Case, row, run

COMMITS_PER_DAY = 10
WORDINGS = [
    "Call `{0}()` before {1}, or the cached result is stale after a reload.",
    "{0} in {2} gives up after 30 seconds, and the caller has to retry by hand.",
    "We use `{0}` for every new handler, because {1} cannot report errors to the user.",
    (
        "Keep the tests of {0} independent of the network; "
        "see `NO_SUCH_SETTING_{3}` on the build server."
    ),
]


def history(files: int, commits: int, entries: int) -> Iterator[dict[str, bytes]]:
    """The files that each commit writes."""
    library, pick = Path(sysconfig.get_path("stdlib")), random.Random(0)
    found = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)[
        :files
    ]
    tree = {path.relative_to(library).as_posix(): path.read_bytes() for path in found}
    functions = {
        path: [name.decode() for name in re.findall(rb"def ([a-z]+_\w+)", data)]
        for path, data in tree.items()
    }
    paths = [path for path, names in functions.items() if len(names) > 1 and "test" not in path]
    yield tree
    for number in range(1, commits):
        changed = {
            path: tree[path] + b"limit_%d = %d\n" % (number, number)
            for path in pick.sample(paths, 3)
        }
        if number % 10 == 0:
            path = next(iter(changed))
            old = pick.choice(functions[path]).encode()
            changed[path] = re.sub(rb"\b%b\b" % old, old + b"_v2", changed[path])
        if number * entries // commits > (number - 1) * entries // commits or number == 1:
            path, log = (
                pick.choice(paths),
                f"memory/{date.fromtimestamp(moment(number, commits))}.md",
            )
            text = pick.choice(WORDINGS).format(*pick.sample(functions[path], 2), path, number)
            changed[log] = tree.get(log, b"") + f"- {text} <!-- id:e{number:07} -->\n".encode()
        tree |= changed
        yield changed


def moment(number: int, commits: int) -> int:
    return int(time.time()) - (commits - number) * 86_400 // COMMITS_PER_DAY


def write_repository(root: Path, files: int, commits: int, entries: int) -> None:
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    with subprocess.Popen(
        ["git", "fast-import", "--quiet"], cwd=root, stdin=subprocess.PIPE
    ) as git:
        for number, changed in enumerate(history(files, commits, entries)):
            git.stdin.write(
                b"commit refs/heads/main\ncommitter A <a@example.com> %d +0000\n"
                % moment(number, commits)
            )
            git.stdin.write(b"data 4\nEdit\n")
            for path, data in changed.items():
                git.stdin.write(
                    b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data)
                )
    for command in (["reset", "-q", "--hard"], ["repack", "-adfq"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def cases(root: Path) -> Iterator[Case]:
    cited = re.search(
        r" in (\S+) gives", "".join(map(Path.read_text, sorted(root.glob("memory/*.md"))))
    )[1]

    def forget() -> None:
        (root / ".git/budmem/verdicts.sqlite").unlink(missing_ok=True)

    def commit() -> None:
        with (root / "argparse.py").open("a") as file:
            file.write(f"limit = {time.time_ns()}\n")
        run(
            [
                "git",
                "-c",
                "user.name=A",
                "-c",
                "user.email=a@example.com",
                "commit",
                "-qam",
                "Edit",
            ],
            root,
        )

    def reading(number: int) -> dict[str, object]:
        read = {"tool_name": "Read", "tool_input": {"file_path": str(root / cited)}}
        return {
            "hook_event_name": "PostToolUse",
            "session_id": f"{time.time_ns()}",
            "cwd": str(root),
            **read,
        }

    def starting(number: int) -> dict[str, object]:
        return reading(number) | {"hook_event_name": "SessionStart", "source": "startup"}

    yield Case("verify", lambda n: ["verify", "--json"], before=forget, rounds=3)
    yield Case("verify, when nothing has changed", lambda n: ["verify", "--json"])
    for name, event in {"SessionStart": starting, "PostToolUse": reading}.items():
        yield Case(
            f"{name} hook, first in a clone", lambda n: ["hook"], event, before=forget, rounds=3
        )
        run([BUDMEM, "verify"], root)
        yield Case(
            f"{name} hook, first after a commit", lambda n: ["hook"], event, before=commit, rounds=5
        )
        yield Case(f"{name} hook, afterwards", lambda n: ["hook"], event)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"files": 2000, "commits": 3000, "entries": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="Keep the repository here, for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ |= {
            "XDG_DATA_HOME": f"{temporary}/data",
            "XDG_CONFIG_HOME": f"{temporary}/config",
        }
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        sizes = options.files, options.commits, options.entries
        root = Path(options.keep or temporary, "repository-{}-{}-{}".format(*sizes)).resolve()
        if not root.exists():
            write_repository(root, *sizes)
        run([BUDMEM, "status"], root)
        tracked = subprocess.check_output(["git", "ls-files", "*.py"], cwd=root).count(b"\n")
        print(
            f"| {options.entries:,} entries, {tracked:,} "
            "files | Multiple | ms | MB |\n|---|---|---|---|"
        )
        for case in cases(root):
            print(row((case, Build(BUDMEM, root))), flush=True)


if __name__ == "__main__":
    main()
