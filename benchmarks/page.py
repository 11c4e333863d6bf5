"""Time requests to a running `budmem ui`, as multiples of `python -c pass` in the same run.

    python benchmarks/page.py RULES.txt [--entries 10000] [--cues 4] [--guards 200] [--keep FOLDER]

The store is the one of timing.py. No query is asked twice. Needs Linux, for peak memory.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from timing import BUDMEM, run, write_store

ROUNDS = 25


class Client:
    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        self._connection, self._token = HTTPConnection(parts.netloc), parts.query

    def get(self, path: str, **query: object) -> tuple[float, str]:
        self._connection.close()
        started = time.perf_counter()
        self._connection.request("GET", f"{path}?{self._token}&{urlencode(query)}")
        response = self._connection.getresponse()
        text = response.read().decode()
        assert response.status == 200, text
        return time.perf_counter() - started, text


def peak_megabytes(pid: int | str) -> float:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def measure(
    name: str, root: Path, request: Callable[[], tuple[float, str]], rounds: int = ROUNDS
) -> None:
    pairs = [(run([sys.executable, "-c", "pass"], root)[0], request()[0]) for _ in range(rounds)]
    unit, seconds = (statistics.median(each) for each in zip(*pairs, strict=True))
    print(f"| {name} | {seconds / unit:,.1f} | {1000 * seconds:,.0f} |", flush=True)


def visit(client: Client, root: Path, rules: list[str], server: int) -> None:
    pick = random.Random(1).choice

    def words(count: int) -> str:
        return " ".join(pick(rules).split()[:count])

    ids = re.findall(
        r'href="/entries/([\w-]+)\?token=', client.get("/", q=words(4))[1] + client.get("/")[1]
    )
    measure("list", root, lambda: client.get("/"))
    measure(
        "list, filtered, a late page",
        root,
        lambda: client.get("/", category="convention", page=pick(range(200))),
    )
    measure("search", root, lambda: client.get("/", q=words(5)))
    measure("search, the last word half typed", root, lambda: client.get("/", q=words(4)[:-2]))
    measure("an entry", root, lambda: client.get(f"/entries/{ids.pop()}"))
    measure("try a prompt", root, lambda: client.get("/try", prompt=words(12)))
    measure("overview", root, lambda: client.get("/overview"), 3)
    started, helper = time.perf_counter(), 0.0
    while "data-pending" in client.get("/attention")[1]:
        children = (
            pid
            for file in Path(f"/proc/{server}/task").glob("*/children")
            for pid in file.read_text().split()
        )
        helper = max([helper, *map(peak_megabytes, children)])
        time.sleep(0.1)
    seconds = time.perf_counter() - started
    measure("the queue of review, once it is made", root, lambda: client.get("/tend/review"))
    print(f"\nThe server's peak: {peak_megabytes(server):,.0f} MB.")
    print(
        f"The processes that made the findings: {seconds:,.0f} s, and a peak of {helper:,.0f} MB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--cues", type=int, default=4, help="For each entry.")
    parser.add_argument("--guards", type=int, default=200)
    parser.add_argument(
        "--keep", type=Path, help="Keep the store and its vectors here, for the next run."
    )
    options = parser.parse_args()
    rules = options.rules.read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"XDG_DATA_HOME": f"{scratch}/data", "XDG_CONFIG_HOME": f"{scratch}/config"}
        root = (
            Path(options.keep or scratch).resolve()
            / f"store-{options.entries}-{options.cues}-{options.guards}"
        )
        if not root.exists():
            write_store(root, rules, options.entries, options.cues, options.guards)
        run([BUDMEM, "index"], root)
        command = [BUDMEM, "ui", "--no-open", "--port", "0"]
        with subprocess.Popen(
            command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            print(f"| {options.entries:,} entries | Multiple | ms |\n|---|---|---|")
            try:
                visit(Client(server.stdout.readline().strip()), root, rules, server.pid)
            finally:
                server.terminate()
        seconds, _, megabytes, _ = run([BUDMEM, "ui", "--export", f"{scratch}/site"], root)
        print(f"--export: {seconds:,.0f} s, {megabytes:,.0f} MB.")


if __name__ == "__main__":
    main()
