"""Run budmem at each of its limits, just past it, and on ten times the usual input.

    python benchmarks/limits.py [--only cue]

Times are multiples of `python -c pass` in the same run. The exit status is 1 if a run breaks a cap
or ends wrongly. Needs Linux, for its cap on memory.
"""

import argparse
import http.client
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from stores import move_home
from timing import write_store

from budmem import entry
from budmem.agents import transcripts
from budmem.agents.learning import history
from budmem.cli import enrich, flush_lessons, search
from budmem.cli.add import MAX_EVENT
from budmem.guards import pattern_limits, shell_walker
from budmem.learning import work_events
from budmem.markdown import fields as pattern_fields
from budmem.operations.enrich import MAX_BATCH
from budmem.operations.guards import MOST_SECONDS
from budmem.store import disk
from budmem.store.git import checkpoints, own_work
from budmem.store.store import MAX_FILE_BYTES, MAX_FILE_LINES
from budmem.web.form import MAX_FORM_BYTES
from budmem.writing import drafts

SECONDS, REFUSAL_SECONDS, MEGABYTES = 300, 5, 2048
MOST_GROWTH = 15  # in time, for ten times the input

# A child's peak memory starts from its parent's, so a small process stands between this one and
# budmem.
# RLIMIT_AS would count the address space that threads reserve and never use.
LAUNCHER = f"""
import os, resource, signal, sys, time
started = time.perf_counter()
if not (pid := os.fork()):
    resource.setrlimit(resource.RLIMIT_DATA, ({MEGABYTES} << 20,) * 2)
    signal.alarm({SECONDS})
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
signal.signal(signal.SIGTERM, signal.SIG_IGN)
_, ending, usage = os.wait4(pid, 0)
status, seconds = os.waitstatus_to_exitcode(ending), time.perf_counter() - started
print(f"\\n{{status}} {{seconds}} {{usage.ru_maxrss >> 10}}")
"""
WORDS = sorted(
    set(re.findall(r"\b[a-z]{3,9}\b", (Path(__file__).parents[1] / "README.md").read_text("utf-8")))
)
LOG = "memory/2025-01-01.md"
GUARDS = (
    "- Never pip or print <!-- id:guarding; Forbid "
    "command: `pip install`; Forbid text: `print\\(` -->\n"
)
SAID = "No, always use structlog for logging."


class Run(NamedTuple):
    arguments: list[str]
    stdin: str = ""
    files: Mapping[str, str] = {}
    form: str = ""  # to post to the page
    first: "Run | None" = None  # is run before the files are written, and is not timed


class Result(NamedTuple):
    output: str  # the exit status, and all that was printed
    seconds: float
    megabytes: int


class Limit(NamedTuple):
    """`past` is in the output only past the limit, and `within` in the output at it."""

    name: str
    size: int
    run: Callable[[int], Run]
    past: str = r"^1 .*(limit|at most|must be|less than)"
    within: str = "^0 "
    refuses: bool = True


def sentences() -> Iterator[str]:
    pick = random.Random(0).choices
    return (f"Always {' '.join(pick(WORDS, k=12))}." for _ in count())


def filled(size: int, shape: str = "{} ") -> str:
    """Sentences in a shape, to exactly this length."""
    parts, left, source = [], size, sentences()
    while left > 0:
        parts.append(shape.format(*islice(source, shape.count("{}"))))
        left -= len(parts[-1])
    return "".join(parts)[: size - 1] + "x"


def add(flag: str, *values: str) -> Run:
    return Run(["add", SAID, *(f"{flag}={value}" for value in values)])


def several(flag: str, shape: str, width: int = 0) -> Callable[[int], Run]:
    return lambda n: add(flag, *(shape.format(number).ljust(width, "x") for number in range(n)))


def event(size: int = 0, **fields: object) -> Run:
    return Run(
        ["capture"],
        json.dumps({"event_type": "decision", "title": "Logs", "summary": SAID} | fields).ljust(
            size
        ),
    )


def hook(name: str, files: Mapping[str, str] = {}, **fields: object) -> Run:
    return Run(
        ["hook"],
        json.dumps({"hook_event_name": name, "session_id": os.urandom(4).hex(), **fields}),
        files,
    )


def bash(size: int, shape: str, tool: str = "Bash") -> Run:
    command = (shape * (size // len(shape) - 5)).ljust(size - 14) + "\npip install x"
    return hook("PreToolUse", tool_name=tool, tool_input={"command": command})


def end_of_turn(files: int, size: int) -> Run:
    """A turn that writes some files of this size, of which the last breaks a rule."""
    written = {f"src/{number:05}.py": filled(size, "# {}\n") for number in range(files - 1)}
    written["src/last.py"] = filled(size - 9, "# {}\n") + "\nprint(1)"
    prompt = hook("UserPromptSubmit", prompt="Go on", session_id="turn")
    return hook("Stop", written, session_id="turn")._replace(first=prompt)


def rewrite(size: int) -> Run:
    given = {"file_path": "a.py", "content": filled(size, "# {}\n") + "\nprint(1)"}
    return hook("PreToolUse", {"a.py": filled(size, "# {}\n")}, tool_name="Write", tool_input=given)


def turn(text: str) -> str:
    return (
        json.dumps({"type": "user", "origin": {"kind": "human"}, "message": {"content": text}})
        + "\n"
    )


def earlier(transcript: str) -> Run:
    """`flush` on a conversation that Claude Code has kept. `execute` fills in the folder's name."""
    return Run(
        ["flush", "--history", "--dry-run"],
        files={"~/.claude/projects/PROJECT/a.jsonl": transcript},
    )


def conversation(size: int) -> str:
    """As in a real one, most of it is what tools gave."""
    result = {"type": "tool_result", "tool_use_id": "a", "content": filled(20_000)}
    line = json.dumps({"type": "user", "message": {"content": [result]}}) + "\n"
    return "".join(turn(text) + line for text in islice(sentences(), size // len(line)))


def exported(size: int) -> Run:
    messages = [turn(SAID), *conversation(size * 98 // 100).splitlines()[1::2]]
    text = f'{{"messages": [{",".join(messages)}]}}'
    return Run(["flush", "--dry-run", "--transcript", "a.json"], files={"a.json": text.ljust(size)})


def cues(entries: int, size: int = 0) -> Run:
    ids = {f"entry{n:03}": text for n, text in enumerate(islice(sentences(), entries))}
    logs = {f"memory/{name}.md": f"- {text} <!-- id:{name} -->\n" for name, text in ids.items()}
    return Run(
        ["enrich", "-"],
        "".join(f"{name}: {text}\n" for name, text in ids.items()).ljust(size),
        logs,
    )


def limits() -> Iterator[Limit]:
    yield from limits_of_fields()
    yield from limits_of_inputs()


def limits_of_fields() -> Iterator[Limit]:
    yield Limit("An entry's text", entry.MAX_TEXT_BYTES, lambda n: Run(["add", "-"], filled(n)))
    for flag, size in {
        "--title": entry.MAX_TITLE,
        "--tag": drafts._MAX_NAME,
        "--link": drafts._MAX_VALUE,
        "--when": entry.MAX_CUE,
        "--forbid-command": pattern_limits.MAX_LENGTH,
        "--forbid-text": pattern_limits.MAX_LENGTH,
        "--watch-text": pattern_limits.MAX_LENGTH,
        "--require-command": pattern_limits.MAX_LENGTH,
    }.items():
        yield Limit(f"Length of {flag}", size, lambda n, flag=flag: add(flag, filled(n)))
    yield Limit("Tags", entry.MAX_LIST, several("--tag", "tag{}", drafts._MAX_NAME))
    yield Limit("Links", entry.MAX_LIST, several("--link", "src/{}.py"))
    yield Limit("Cues", entry.MAX_CUES, several("--when", "task {} ", entry.MAX_CUE))
    watching = ("--watch-in", "--watch-text", "--require-change", "--require-command")
    for flag in ("--forbid-command", "--forbid-edit", "--forbid-text", *watching):
        yield Limit(
            f"Patterns of {flag}",
            entry.MAX_LIST,
            several(flag, "tool{}", pattern_limits.MAX_LENGTH),
        )


def limits_of_inputs() -> Iterator[Limit]:
    def field(n):
        return (
            "## [10:00] A\n**Category**: pattern\n"
            f"**Forbid command**: {filled(n, '{},')}\n\n> {SAID}\n"
        )

    yield Limit(
        "Patterns in a file",
        pattern_fields._MAX_LENGTH,
        lambda n: Run(["check"], files={LOG: field(n)}),
    )
    yield Limit("A query", entry.MAX_QUERY, lambda n: Run(["search", filled(n)]))
    yield Limit(
        "Minutes of `allow`",
        MOST_SECONDS // 60,
        lambda n: Run(["allow", "guarding", f"--for={n}m"]),
        "7 days",
    )

    skipped, block = (
        "limit of 20 MB",
        "## [10:00] A\n\n**Category**: pattern\n\n> " + "{} " * 8 + "\n\n---\n\n",
    )

    def lines(n):
        return "".join(
            f"- {text}\n" + "  and\n" * 9 for text in islice(sentences(), n // 10)
        ) + "\n" * (n % 10)

    def rules(n):
        return {"CLAUDE.md": filled(n, "Do these:\n" + ("- " + "{} " * 4 + "\n") * 3 + "\n")}

    yield Limit(
        "A log's bytes",
        MAX_FILE_BYTES,
        lambda n: Run(["status"], files={LOG: filled(n, block)}),
        skipped,
    )
    yield Limit(
        "A log's lines", MAX_FILE_LINES, lambda n: Run(["status"], files={LOG: lines(n)}), skipped
    )
    yield Limit("A rule file", MAX_FILE_BYTES, lambda n: Run(["status"], files=rules(n)), skipped)

    def markdown(n):
        return Run(
            ["import", "a.md"],
            files={"a.md": filled(n * 9 // 10, "- " + "{} " * 1000 + "\n").ljust(n)},
        )

    yield Limit("An imported file", MAX_FILE_BYTES, markdown, skipped)
    yield Limit(
        "An imported entry",
        entry.MAX_TEXT_BYTES,
        lambda n: Run(["import", "-"], json.dumps({"text": filled(n)})),
    )

    passes = {"past": r"^0 \s*$", "within": "deny"}
    yield Limit(
        "A command of many lines",
        shell_walker.MAX_BYTES,
        lambda n: bash(n, "cd a; echo b >> c\n"),
        **passes,
    )
    yield Limit(
        "A command within commands", shell_walker.MAX_BYTES, lambda n: bash(n, "eval "), **passes
    )
    yield Limit(
        "A PowerShell command",
        shell_walker.MAX_BYTES,
        lambda n: bash(n, "cd a; echo b >> c\n", "PowerShell"),
        **passes,
    )
    yield Limit("A guarded file", disk.MAX_CODE_BYTES, rewrite, **passes)
    unraised = {"past": r"^0 \s*$", "within": "Rule guarding", "refuses": False}
    # The store's MEMORY.md is not committed, so it is one of the files that are read.
    yield Limit(
        "A turn's files", own_work.MOST_FILES, lambda n: end_of_turn(n - 1, 100), **unraised
    )
    yield Limit(
        "A file of a turn", checkpoints.MAX_FILE_BYTES, lambda n: end_of_turn(1, n), **unraised
    )

    for name, size in {
        "summary": work_events.MAX_SUMMARY,
        "content": work_events.MAX_CONTENT,
        "source_ref": work_events.MAX_REFERENCE,
    }.items():
        yield Limit(f"An event's {name}", size, lambda n, name=name: event(**{name: filled(n)}))
    yield Limit("An event's files", work_events.MAX_FILES, lambda n: event(files_changed=n))
    yield Limit("An event", MAX_EVENT, event)
    yield Limit(
        "Input of `flush`",
        flush_lessons.MAX_INPUT,
        lambda n: Run(["flush", "-y"], filled(n, "{} " * 4 + "\n")),
        within="^[03] ",
    )
    yield Limit("Input of `enrich`", enrich.MAX_INPUT, lambda n: cues(MAX_BATCH, n))
    yield Limit("Entries of `enrich`", MAX_BATCH, cues)
    yield Limit(
        "Input of `context`",
        search.MAX_PROMPT,
        lambda n: Run(["context", "--prompt", "-"], filled(n)),
    )
    yield Limit(
        "Input of `check`",
        MAX_FILE_BYTES,
        lambda n: Run(["check", "--text", "-"], filled(n, "{}\n")),
    )

    def form(n):
        return f"text={quote(filled(entry.MAX_TEXT_BYTES))}&more=".ljust(n, "x")

    yield Limit(
        "A form",
        MAX_FORM_BYTES,
        lambda n: Run(["ui", "--no-open", "--port=0"], form=form(n)),
        "HTTP 413.*limit",
        "HTTP 303",
    )

    def message(n):
        return earlier(turn(f"{SAID}\n> {filled(n - len(turn(SAID)) - 3)}"))

    yield Limit(
        "A transcript's line", transcripts.MAX_LINE_BYTES, message, "over 4 MB", "structlog"
    )
    yield Limit(
        "An exported conversation", transcripts._MAX_EXPORT_BYTES, exported, within="structlog"
    )

    def sayings(n):
        return earlier("".join(turn(f"Remember: port {number} is taken.") for number in range(n)))

    yield Limit(
        "Candidates of one run",
        history.MOST_CANDIDATES - 1,
        lambda n: sayings(n if n < history.MOST_CANDIDATES else 2 * n),
        f"Found {history.MOST_CANDIDATES:,} candidates",
        refuses=False,
    )


def growths() -> Iterator[tuple[str, int, Callable[[int], Run]]]:
    """All run in a store of the usual size, but for those that grow it."""

    def rules(n):
        return {"CLAUDE.md": filled(n, "Do these:\n- {}\n- {}\n\n")}

    def stop(n):
        return hook("Stop", {"a.jsonl": conversation(n)}, transcript_path="a.jsonl")

    def patch(n):
        return {"command": "*** Update File: a.py\n" + filled(n, "@@\n-{}\n+{}\n")}

    for command in (
        "index",
        "status",
        "search logging",
        "list",
        "context",
        "check",
        "verify",
        "export",
        "publish",
    ):
        yield f"Entries, `{command}`", 1000, lambda n, command=command: Run(command.split())
    yield "Entries, `add`", 1000, lambda n: Run(["add", "The walrus exhibit reopens in spring"])
    yield "Entries, a session's start", 1000, lambda n: hook("SessionStart", source="startup")
    yield "Entries, a prompt", 1000, lambda n: hook("UserPromptSubmit", prompt=filled(1000))
    yield "Entries, a guard", 1000, lambda n: bash(100, "ls\n")
    yield "A prompt", 1000, lambda n: hook("UserPromptSubmit", prompt=filled(n))
    yield (
        "An error",
        10_000,
        lambda n: hook("PostToolUseFailure", tool_name="Bash", error=filled(n, "{}\n")),
    )
    yield (
        "A patch",
        10_000,
        lambda n: hook("PreToolUse", tool_name="apply_patch", tool_input=patch(n))._replace(
            arguments=["hook", "--client=codex"]
        ),
    )
    yield "A turn's change, in 50 files", 10_000, lambda n: end_of_turn(50, n)
    yield (
        "A flush, `undo`",
        10_000,
        lambda n: Run(["undo"], first=Run(["flush", "-y"], filled(n, "{}\n"))),
    )
    yield "A transcript, at a stop", 2_000_000, stop
    yield "A transcript, `flush --history`", 2_000_000, lambda n: earlier(conversation(n))
    yield "A rule file, `search`", 10_000, lambda n: Run(["search", "logging"], files=rules(n))
    yield (
        "A rule file, `import`",
        10_000,
        lambda n: Run(["import", "--dry-run", "CLAUDE.md"], files=rules(n)),
    )


def new_store(scratch: Path, entries: int = 0) -> Path:
    root = Path(tempfile.mkdtemp(dir=scratch))
    write_store(root, list(islice(sentences(), entries)), entries, cues=0, guards=0)
    (root / "MEMORY.md").write_text(f"# Long-term Memory\n\n{GUARDS}")
    return root


def execute(run: Run, root: Path) -> Result:
    if run.first:
        execute(run.first, root)
    project = re.sub("[^a-zA-Z0-9]", "-", str(root))
    files = {
        root / os.path.expanduser(name.replace("PROJECT", project)): text
        for name, text in run.files.items()
    }
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    result = launch(["-m", "budmem", *run.arguments], root, run.stdin, run.form)
    for file in files:
        file.unlink()
    return result


def launch(arguments: list[str], root: Path, stdin: str = "", form: str = "") -> Result:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command, page = [sys.executable, "-S", "-c", LAUNCHER, *arguments], ""
    with subprocess.Popen(
        command, cwd=root, encoding="utf-8", start_new_session=True, **pipes
    ) as process:
        if form:
            try:
                page = post(process.stdout.readline().strip(), form)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
        output, errors = process.communicate(stdin)
    output, _, figures = output.rstrip().rpartition("\n")
    status, seconds, megabytes = figures.split()
    return Result(f"{status} {errors}{output}{page}", float(seconds), int(megabytes))


def post(address: str, form: str) -> str:
    parts = urlsplit(address)
    if parts.hostname != "127.0.0.1":
        return f"No page was served: {address}"
    with closing(
        http.client.HTTPConnection(parts.hostname, parts.port, timeout=SECONDS)
    ) as connection:
        connection.request("POST", f"/add?{parts.query}", form)
        response = connection.getresponse()
        return f"HTTP {response.status} {response.read().decode()}"


def faults(
    result: Result, wanted: str, unwanted: str = "", seconds: float = SECONDS
) -> Iterator[str]:
    def has(pattern: str) -> bool:
        return bool(re.search(pattern, result.output, re.DOTALL))

    if result.seconds >= seconds:
        yield f"over {seconds} s"
    elif has("Traceback|budmem hook:") or not has(wanted) or (unwanted and has(unwanted)):
        yield f"wrong outcome: {' '.join(result.output[:160].split())}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", action="append", help="Only the cases whose names contain this.")
    only, failures = parser.parse_args().only or [""], []

    def chosen(name: str) -> bool:
        return any(part.lower() in name.lower() for part in only)

    def report(name: str, size: int, results: list[Result], found: list[str], outcome: str) -> None:
        figures = (f"{result.seconds / unit:,.0f} | {result.megabytes:,}" for result in results)
        print(
            f"| {name} | {size:,} | {' | '.join(figures)} | {'; '.join(found) or outcome} |",
            flush=True,
        )
        failures.extend(found)

    with tempfile.TemporaryDirectory() as temporary:
        move_home(scratch := Path(temporary).resolve())
        if (ready := execute(Run(["index"]), new_store(scratch))).output[0] != "0":
            sys.exit(ready.output)
        unit = statistics.median(launch(["-c", "pass"], scratch).seconds for _ in range(30))
        print(f"`python -c pass` takes {1000 * unit:.0f} ms.\n")
        print(
            "| Limit | Size | At it | MB | Past it | MB | Outcome |\n|---|---|---|---|---|---|---|"
        )
        for limit in (limit for limit in limits() if chosen(limit.name)):
            at, past = (
                execute(limit.run(size), new_store(scratch))
                for size in (limit.size, limit.size + 1)
            )
            found = [*faults(at, limit.within, limit.past)]
            found += faults(past, limit.past, seconds=REFUSAL_SECONDS if limit.refuses else SECONDS)
            report(limit.name, limit.size, [at, past], found, "right")

        print(
            "\n| Input | Usual size | At it | MB | At ten times "
            "| MB | Growth |\n|---|---|---|---|---|---|---|"
        )
        stores: dict[int, Path] = {}
        for name, size, run in (case for case in growths() if chosen(case[0])):
            results = []
            for n in (size, 10 * size):
                if (entries := n if name.startswith("Entries") else 1000) not in stores:
                    stores[entries] = new_store(scratch, entries)
                    if "`index`" not in name:
                        execute(Run(["index"]), stores[entries])
                results.append(execute(run(n), stores[entries]))
            growth = results[1].seconds / results[0].seconds
            found = [fault for result in results for fault in faults(result, "^[03] ")]
            report(
                name,
                size,
                results,
                found + [f"grows {growth:.0f} times"] * (growth > MOST_GROWTH),
                f"{growth:.1f}",
            )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
