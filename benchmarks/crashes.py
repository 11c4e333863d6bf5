"""Kill writers of one store at random, and check that nothing acknowledged is lost and nothing
stands twice.

    python benchmarks/crashes.py [--writers 64] [--kills 10000] [--model]

A quarter of the writers each use the command line, the prompt hook, an MCP server and the page.
They add entries, and the first and third also promote them. The first also undo the store's last
write, whoever made it. A write that got no answer is made again, as its user would. Each process is
forked with budmem loaded, so that kills fall on its work and not on its imports. Needs Linux, to
see who has the lock.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import pkgutil
import random
import re
import signal
import string
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlencode, urlsplit

import budmem
from budmem.__main__ import main as budmem_main
from budmem.store.local import undo_log

KILLS_PER_STORE = 500
MEAN_PAUSE = 0.05  # seconds between kills
# The share of kills that look for the holder of the store's lock; the others mostly meet a waiter.
AIMED = 0.3
UNDOING = 0.5  # the share of the command line's writes that are followed by an undo
FORKS = multiprocessing.get_context("fork")

Write = Callable[[str, str], str]  # takes a verb and its text or id, and returns the entry's id


class KilledError(Exception):
    pass


class RefusedError(Exception):
    """budmem answered, and not with an acknowledgement."""


def id_in(answer: object, lead: str) -> str:
    if not (found := re.search(rf"(?:{lead})([a-z2-7]{{8}})\b", str(answer))):
        raise RefusedError(answer)
    return found[1]


def random_text() -> str:
    return " ".join("".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(6))


class Writer:
    def __init__(self, number: int, pids: Any, stop: Any, records: Path) -> None:
        self.number, self.pids, self.stop, self.records = number, pids, stop, records
        self.front = (self.command_line, self.hook, self.mcp, self.page)[number % 4]
        self.undoing: tuple[str, str] | None = (
            None  # a write's id and what it did, until its undo is answered
        )

    def note(self, *words: str) -> None:
        with self.records.open("a") as file:
            file.write(json.dumps(words) + "\n")

    def work(self) -> None:
        random.seed()
        job = None
        while not self.stop.is_set():
            with suppress(KilledError), self.front() as write:
                while not self.stop.is_set():
                    job = job or ("add", random_text())
                    job = self.do(write, *job)

    def do(self, write: Write, verb: str, subject: str) -> tuple[str, str] | None:
        """Make one write, and return the job that follows it."""
        front = self.front.__name__
        try:
            entry_id = self.undo() if verb == "undo" else write(verb, subject)
        except RefusedError:
            # An undo is refused if its entry has changed, and a promotion if its entry was undone.
            if verb == "add":
                raise
            self.note(f"refused {verb}", subject, front, subject)
            return None
        self.note(verb, subject, front, entry_id)
        if verb == "add" and self.number % 2 == 0 and random.random() < 0.5:
            return "promote", entry_id
        if verb != "undo" and self.front == self.command_line and random.random() < UNDOING:
            return "undo", ""
        return None

    def undo(self) -> str:
        """Say which write is to go before it does, since a kill may fall between the undo and its
        answer.
        """
        if not self.undoing:
            write = self.once("undo", "--dry-run", "--json")["undone"]
            self.undoing = (
                write["id"],
                write["did"][0].partition(" (")[0],
            )  # such as "added k3f6a2xq"
            self.note("meant", "", self.front.__name__, self.undoing[1])
        write_id, did = self.undoing
        try:
            self.once("undo", write_id, "--json")
        except RefusedError:
            self.undoing = None
            raise
        self.undoing = None
        return did

    @contextmanager
    def process(self, *arguments: str, serves: bool = False) -> Iterator[tuple[TextIO, TextIO]]:
        """Its standard input and output.

        Whatever fails because it was killed becomes a KilledError.
        """
        (their_in, our_in), (our_out, their_out) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            self._become(arguments, their_in, their_out, ours=(our_in, our_out))
        self.pids[self.number] = pid
        os.close(their_in)
        os.close(their_out)
        failure = None
        try:
            with open(our_in, "w") as stdin, open(our_out) as stdout:
                yield stdin, stdout
        except (OSError, ValueError, http.client.HTTPException) as error:
            failure = error
        if serves and not failure:
            os.kill(pid, signal.SIGHUP)  # ends it at once, and is not counted
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self.pids[self.number] = 0  # before its number is free for another process
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL:
            self.note("kill", "", self.front.__name__, "")
            if failure:
                raise KilledError
        if failure:
            raise failure

    def _become(
        self, arguments: tuple[str, ...], stdin: int, stdout: int, ours: tuple[int, int]
    ) -> None:
        try:
            for descriptor in ours:
                os.close(descriptor)
            errors = os.open(
                self.records.with_name("errors"), os.O_WRONLY | os.O_CREAT | os.O_APPEND
            )
            for number, descriptor in enumerate((stdin, stdout, errors)):
                os.dup2(descriptor, number)
            sys.stdin, sys.stdout = open(0), open(1, "w")  # noqa: SIM115
            sys.stderr = open(2, "w", buffering=1)  # noqa: SIM115
            sys.argv[1:] = arguments
            budmem_main()
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)

    def once(self, *arguments: str, stdin: str = "") -> Any:
        try:
            with self.process(*arguments) as (given, answer):
                given.write(stdin)
                given.close()
                return json.loads(answer.read())
        except json.JSONDecodeError:
            raise RefusedError(arguments) from None

    @contextmanager
    def command_line(self) -> Iterator[Write]:
        yield lambda verb, subject: id_in(self.once(verb, subject, "--json"), "'id': '")

    @contextmanager
    def hook(self) -> Iterator[Write]:
        def write(verb: str, text: str) -> str:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": str(random.random())}
            answer = self.once("hook", stdin=json.dumps(event | {"prompt": f"Remember: {text}"}))
            return id_in(answer["systemMessage"], "(?:saved|already has) .* as ")

        yield write

    @contextmanager
    def mcp(self) -> Iterator[Write]:
        with self.process("mcp", serves=True) as (stdin, stdout):

            def ask(method: str, **params: object) -> Any:
                print(
                    json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                    file=stdin,
                    flush=True,
                )
                return json.loads(stdout.readline())["result"]

            def write(verb: str, subject: str) -> str:
                result = ask(
                    "tools/call",
                    name=f"memory_{verb}",
                    arguments={"text" if verb == "add" else "id": subject},
                )
                return id_in(
                    result["content"][0]["text"],
                    r"^Added as |^Already stored as |^(?=\w+ is in MEMORY)",
                )

            ask(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={},
                clientInfo={"name": "kills", "version": "1"},
            )
            print(
                json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}),
                file=stdin,
                flush=True,
            )
            yield write

    @contextmanager
    def page(self) -> Iterator[Write]:
        with self.process("ui", "--no-open", "--port", "0", serves=True) as (_, stdout):
            address, token = stdout.readline().strip().split("?token=")
            url = urlsplit(address)
            headers = {
                "Origin": f"http://{url.netloc}",
                "Content-Type": "application/x-www-form-urlencoded",
            }

            def write(verb: str, subject: str) -> str:
                server = http.client.HTTPConnection(url.netloc)
                server.request("POST", f"/add?token={token}", urlencode({"text": subject}), headers)
                response = server.getresponse()
                page = response.read().decode()
                return id_in(
                    response.getheader("Location") or (response.status == 409 and page), "/entries/"
                )

            yield write


def lock_holder(root: Path) -> int | None:
    with suppress(OSError):
        inode = (root / ".budmem/lock").stat().st_ino
        if found := re.search(
            rf"(?m)^\d+: FLOCK +\w+ +WRITE +(\d+) \S+:{inode} ", Path("/proc/locks").read_text()
        ):
            return int(found[1])
    return None


def one_store(scratch: Path, count: int, kills: int) -> Counter[str]:
    root, records = scratch / "store", scratch / "records"
    subprocess.run(["git", "init", "-q", root], check=True)
    os.chdir(root)
    Path("MEMORY.md").write_text("# Long-term Memory\n")
    records.touch()
    pids, stop, tally = FORKS.Array("i", count), FORKS.Event(), Counter[str]()
    writers = [
        FORKS.Process(target=Writer(number, pids, stop, records).work) for number in range(count)
    ]
    for writer in writers:
        writer.start()
    while records.read_text().count('["kill"') < kills and all(
        writer.is_alive() for writer in writers
    ):
        time.sleep(random.expovariate(1 / MEAN_PAUSE))
        with pids.get_lock():
            holder, running = lock_holder(root), [pid for pid in pids if pid]
            if running:
                victim = (
                    holder
                    if holder in running and random.random() < AIMED
                    else random.choice(running)
                )
                os.kill(victim, signal.SIGKILL)
                tally["kills of the lock's holder"] += victim == holder
    stop.set()
    for writer in writers:
        writer.join()
    errors = (scratch / "errors").read_text()
    if any(writer.exitcode for writer in writers) or "Traceback" in errors:
        sys.exit(f"A writer failed.\n{errors[-3000:]}")
    return tally + audit(root, [json.loads(line) for line in records.read_text().splitlines()])


def audit(root: Path, records: list[list[str]]) -> Counter[str]:
    """By the files' own text, and then by what budmem's index has made of it."""
    logs = "".join(file.read_text() for file in root.glob("memory/2*.md")).lower()
    quotes = Counter(re.findall(r"(?m)^> ([a-z ]+)", logs))
    bullets = Counter(re.findall(r"<!-- id:(\w+)", (root / "MEMORY.md").read_text()))
    log_ids = set(re.findall(r"(?m)^\*\*id\*\*: (\w+)", logs))
    meant = {outcome for verb, _, _, outcome in records if verb == "meant"}
    tally = Counter[str]()
    for verb, subject, front, outcome in records:
        if verb in ("kill", "add", "promote"):
            tally[f"{'kills' if verb == 'kill' else 'acknowledged'}: {front}"] += 1
        elif verb in ("undo", "refused undo"):
            tally["acknowledged: undo" if verb == "undo" else "refused: undo"] += 1
        if verb == "add":
            tally["LOST"] += subject not in quotes and f"added {outcome}" not in meant
        elif verb in ("promote", "refused promote"):
            tally["LOST"] += (
                subject not in bullets and not {f"added {subject}", f"promoted {subject}"} & meant
            )
        elif verb == "undo" and outcome.startswith("added "):
            tally["STILL THERE AFTER UNDO"] += (
                outcome.removeprefix("added ") in log_ids | bullets.keys()
            )
    tally["TWICE"] = sum(times > 1 for times in (*quotes.values(), *bullets.values()))
    with budmem.Memory(root) as memory:
        tally["WRONG IN THE INDEX"] = abs(len(memory.entries()) - quotes.total())
    tally["FOUND BY CHECK"] = subprocess.run(
        [sys.executable, "-m", "budmem", "check"], capture_output=True
    ).returncode
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--writers", type=int, default=64)
    parser.add_argument("--kills", type=int, default=10_000)
    parser.add_argument(
        "--model", action="store_true", help="Load the model in each process, which is much slower."
    )
    options, total = parser.parse_args(), Counter[str]()
    os.environ |= {"BUDMEM_LOCK_TIMEOUT": "600", "OPENBLAS_NUM_THREADS": "1"}
    for module in pkgutil.walk_packages(budmem.__path__, "budmem."):
        import_module(module.name)
    undo_log.MOST_STEPS = (
        10 * options.writers
    )  # or the others' writes push one out while its undo waits for the lock
    for start in range(0, options.kills, KILLS_PER_STORE):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"XDG_DATA_HOME": scratch, "XDG_CONFIG_HOME": scratch}
            os.environ |= {} if options.model else {"BUDMEM_MODEL": f"{scratch}/no-model"}
            total += one_store(
                Path(scratch), options.writers, min(KILLS_PER_STORE, options.kills - start)
            )
            os.chdir("/")
    faults = ["LOST", "TWICE", "STILL THERE AFTER UNDO", "WRONG IN THE INDEX", "FOUND BY CHECK"]
    for name in [*sorted(total.keys() - set(faults)), *faults]:
        print(f"| {name.capitalize()} | {total[name]:,} |")
    sys.exit(any(total[name] for name in faults))


if __name__ == "__main__":
    main()
