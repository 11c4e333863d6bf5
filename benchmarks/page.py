"""Time every page of a running `budmem ui`, in Python start-ups of processor time.

    python benchmarks/page.py RULES.txt --repo FOLDER [--times 10]
    python benchmarks/page.py RULES.txt [--entries 10000] [--cues 4] [--guards 200]

With --repo, the store is that of a clone of the repository, which lines of RULES.txt fill up to
some times its size. Otherwise it is the one of timing.py. No query is asked twice. The time is the
server's, with the programs that it runs. Needs Linux.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from timing import BUDMEM, ENTRIES_PER_LOG, run, write_store

ROUNDS = 10


class Server:
    def __init__(self, process: subprocess.Popen) -> None:
        address = urlsplit(process.stdout.readline().strip())
        self._host, self._token = address.netloc, address.query
        self._about = Path(f"/proc/{process.pid}")

    def get(self, path: str, /, **query: object) -> str | None:
        """Return a page, or None if the build has no such page."""
        connection = HTTPConnection(self._host)
        connection.request("GET", f"{path}?{self._token}&{urlencode(query)}")
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        assert response.status in (200, 404), text
        return text if response.status == 200 else None

    def seconds(self) -> float:
        """The processor time so far, with that of the children that have ended."""
        ticks = (self._about / "stat").read_text().rpartition(")")[2].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        return int(re.search(r"VmHWM:\s*(\d+)", (self._about / "status").read_text())[1]) / 1024


def visit(server: Server, root: Path, rules: list[str]) -> None:
    pick = random.Random(1).choice
    unit = statistics.median(run([sys.executable, "-c", "pass"], root)[1] for _ in range(9))

    def words(count: int) -> str:
        return " ".join(pick(rules).split()[:count])

    def measure(name: str, request: Callable[[], str | None], rounds: int = ROUNDS) -> None:
        before = server.seconds()
        pages = [request() for _ in range(rounds)]
        if all(pages):
            seconds = (server.seconds() - before) / rounds
            print(f"| {name} | {seconds / unit:,.1f} | {1000 * seconds:,.0f} |", flush=True)

    def after_an_edit() -> str | None:
        with (root / "MEMORY.md").open("a", encoding="utf-8") as file:
            file.write(f"\n- {words(12)}\n")
        return server.get("/")

    def findings() -> str:
        while "data-pending" in (page := server.get("/attention")):
            time.sleep(0.5)
        return page

    measure("the first page", lambda: server.get("/"), 1)
    measure("the first search, which loads the model", lambda: server.get("/", q=words(4)), 1)
    ids = re.findall(r'href="/entries/([\w-]+)\?token=', server.get("/"))
    measure("list", lambda: server.get("/"))
    measure("list, filtered", lambda: server.get("/", category="convention", page=pick(range(99))))
    measure("search", lambda: server.get("/", q=words(5)))
    measure("search, the last word half typed", lambda: server.get("/", q=words(4)[:-2]))
    measure("an entry", lambda: server.get(f"/entries/{pick(ids)}"))
    measure("an entry's form", lambda: server.get(f"/entries/{pick(ids)}/edit"))
    measure("a guard's first replay", lambda: server.get("/replay", watch_texts="TODO"), 1)
    measure("a later replay", lambda: server.get("/replay", watch_texts=f"a{pick(range(999))}"), 3)
    measure("overview", lambda: server.get("/overview"))
    measure("try a prompt", lambda: server.get("/try", prompt=words(12)))
    measure("try a file", lambda: server.get("/try", path=f"src/{pick(ids)}.py", text=words(9)))
    measure("try a command", lambda: server.get("/try", command=f"git push {pick(ids)}"))
    measure("try a change", lambda: server.get("/try", mode="change"), 3)
    measure("try the start", lambda: server.get("/try", mode="start"))
    measure("inbox", lambda: server.get("/tend/inbox"))
    measure("making the findings, in the background", findings, 1)
    measure("what needs attention", lambda: server.get("/attention"))
    measure("outdated", lambda: server.get("/tend/outdated"))
    measure("review", lambda: server.get("/tend/review"))
    measure("list, after an edit", after_an_edit, 3)
    print(f"\nThe server's peak: {server.peak_megabytes():,.0f} MB.")


def clone_and_grow(repo: Path, root: Path, rules: list[str], times: int) -> None:
    run(["git", "clone", "-q", repo.resolve(), root], repo)
    size = len(json.loads(run([BUDMEM, "list", "--json"], root)[3])["entries"])
    texts = rules[: size * (times - 1)]
    (root / "memory").mkdir(exist_ok=True)
    for start in range(0, len(texts), ENTRIES_PER_LOG):
        day = time.strftime("%F", time.localtime(time.time() - start / ENTRIES_PER_LOG * 86400))
        with (root / f"memory/{day}.md").open("a", encoding="utf-8") as log:
            log.writelines(f"\n- {text}\n" for text in texts[start : start + ENTRIES_PER_LOG])
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    run(["git", "add", "memory"], root)
    run(["git", *author, "commit", "-qm", "Grow", "--allow-empty"], root)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--repo", type=Path, help="A repository that has a store.")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--cues", type=int, default=4, help="For each entry.")
    parser.add_argument("--guards", type=int, default=200)
    parser.add_argument("--budmem", default=BUDMEM, help="The build to time.")
    parser.add_argument("--keep", type=Path, help="Keep the store here, for the next run.")
    options = parser.parse_args()
    rules = options.rules.read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"XDG_DATA_HOME": f"{scratch}/data", "XDG_CONFIG_HOME": f"{scratch}/config"}
        root = Path(options.keep or f"{scratch}/store").resolve()
        if options.repo and not root.exists():
            clone_and_grow(options.repo, root, rules, options.times)
        elif not root.exists():
            write_store(root, rules, options.entries, options.cues, options.guards)
        run([options.budmem, "index"], root)
        size = len(json.loads(run([options.budmem, "list", "--json"], root)[3])["entries"])
        curated = (root / "MEMORY.md").read_bytes()
        command = [options.budmem, "ui", "--no-open", "--port", "0"]
        with subprocess.Popen(
            command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            print(f"| {size:,} entries | Start-ups | ms |\n|---|---|---|")
            try:
                visit(Server(process), root, rules)
            finally:
                process.terminate()
                (root / "MEMORY.md").write_bytes(curated)
        _, seconds, megabytes, _ = run([options.budmem, "ui", "--export", f"{scratch}/site"], root)
        print(f"--export: {seconds:,.1f} s, {megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
