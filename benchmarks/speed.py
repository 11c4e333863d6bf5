"""Time whole budmem processes, in Python start-ups (`python -c pass` in the same run).

    python benchmarks/speed.py RULES.txt [SUITE] [--against OTHER/bin/budmem] [--keep FOLDER]

daily   What is felt at every prompt and tool call, with `add` and `--help`. This is the default.
large   Every hook and the main commands, on one store of --entries, --cues and --guards.
turns   The checks of a turn, with 200 guards in a repository of 50,000 files.
"""

import argparse
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from timing import (
    BUDMEM,
    ERROR,
    QUERIES,
    TASK,
    Build,
    Case,
    commit_all,
    guard,
    heading,
    parser_for,
    row,
    scratch_home,
    write_store,
)

NOVEL = "The walrus exhibit reopens in spring, once its pool has been tiled"
PROMPT = f"{QUERIES[0]} here?"
PASSING_COMMAND = "git push origin main 2>&1 | tail -5"
CODE = Path(argparse.__file__).read_text("utf-8").splitlines(keepends=True)[:800]

FILES, GUARDS, COMMITS = 50_000, 200, 200
CHANGED_FILES, LINES_EACH = 10, 50
FOLDERS = ("api", "web", "ledger", "infra")


def hook(
    build: Build,
    name: str,
    event: str,
    session: str = "",
    before: Callable[[], object] = lambda: None,
    prints: str | None = None,
    **fields: object,
) -> Case:
    return Case(
        name,
        lambda n: ["hook"],
        lambda n: build.event(event, session, **fields),
        before,
        prints=prints,
    )


def shell(command: str) -> dict[str, object]:
    return {"tool_name": "Bash", "tool_input": {"command": command}}


def adding(build: Build, name: str, text: str = NOVEL, **env: str) -> Case:
    return Case(name, lambda n: ["add", text], before=partial(remove_todays_log, build), env=env)


def remove_todays_log(build: Build) -> None:
    (build.root / f"memory/{date.today()}.md").unlink(missing_ok=True)
    settle(build)


def settle(build: Build) -> None:
    """Bring the index up to date. A file that has only just changed would be read again."""
    time.sleep(0.06)
    build.run("status")


def conversation_cases(build: Build, remark: str = "") -> Iterator[Case]:
    """A prompt and the end of its turn, after a start that has given every entry."""
    transcript = build.root / ".git/transcript.jsonl"
    common = {"session": str(build.root), "transcript_path": str(transcript)}

    def start() -> None:
        given = build.run("hook", stdin=build.event("SessionStart", source="clear", **common))
        assert given.output.count("- [") == 30, given.output

    def prompt() -> None:
        start()
        build.run("hook", stdin=build.event("UserPromptSubmit", prompt=PROMPT, **common))
        with transcript.open("a", encoding="utf-8") as file:
            print(f'{{"type": "user", "message": {{"content": "{PROMPT}"}}}}', file=file)

    name = f"A prompt, 30 entries, all given already{remark}"
    yield hook(build, name, "UserPromptSubmit", before=start, prompt=PROMPT, **common)
    name = f"The end of a turn{remark or ' with nothing to check'}"
    yield hook(build, name, "Stop", before=prompt, prints="", **common)


def usual_cases(build: Build) -> Iterator[Case]:
    yield from conversation_cases(build)
    command = shell(PASSING_COMMAND)
    yield hook(build, "After a command that brings nothing", "PostToolUse", prints="", **command)
    yield hook(build, "Before a command that passes", "PreToolUse", prints="", **command)
    yield hook(build, "The start", "SessionStart", prints="budmem-notes", source="startup")
    yield adding(build, "`add`, 30 entries")
    yield Case("`--help`", lambda n: ["--help"], prints="search")


def many_entries_cases(build: Build) -> Iterator[Case]:
    for name, prompt in (("A prompt", PROMPT), ("A prompt of three parts", TASK)):
        yield hook(
            build,
            f"{name}, 10,000 entries",
            "UserPromptSubmit",
            prints="budmem-notes",
            prompt=prompt,
        )
    yield adding(build, "`add`, 10,000 entries")


def large_cases(build: Build, guards: int) -> Iterator[Case]:
    root, target = build.root, Path(f"{build.root}-import")

    def add_novel() -> None:
        remove_todays_log(build)
        build.run("add", NOVEL)

    def empty_target() -> None:
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        build.run("export", "--output", f"{target}.jsonl")

    key = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyzABCDEF0123456789", k=36))
    read = {"tool_name": "Read", "tool_input": {"file_path": str(root / "package.json")}}
    yield Case("status", lambda n: ["status"])
    yield Case("keyword search", lambda n: ["search", "--mode", "keyword", QUERIES[n % 3]])
    yield Case("hybrid search", lambda n: ["search", QUERIES[n % 3]])
    yield adding(build, "add")
    yield adding(build, "add, with a key to redact", f"{NOVEL}: ghp_{key}")
    yield adding(build, "add, without the model", BUDMEM_MODEL=str(root / "no-model"))
    yield Case("undo", lambda n: ["undo"], before=add_novel)
    yield Case("forget", lambda n: ["forget", "walrus", "exhibit", "--yes"], before=add_novel)
    yield hook(build, "SessionStart hook", "SessionStart", source="startup")
    yield hook(build, "PostToolUse hook", "PostToolUse", **read)
    yield hook(build, "UserPromptSubmit hook", "UserPromptSubmit", prompt=PROMPT)
    yield hook(build, "UserPromptSubmit hook, three parts", "UserPromptSubmit", prompt=TASK)
    yield hook(
        build, "PostToolUseFailure hook", "PostToolUseFailure", error=ERROR, **shell("ls missing")
    )
    if guards:
        yield from guard_cases(build)
        yield from agent_cases(build)
    yield Case("review", lambda n: ["review", "--json"], rounds=1)
    importing = ["--store", str(target), "import", f"{target}.jsonl"]
    yield Case("import", lambda n: importing, before=empty_target, rounds=1)
    remove_index = partial(shutil.rmtree, root / ".budmem")
    yield Case("cold keyword index", lambda n: ["status"], before=remove_index, rounds=3)


def guard_cases(build: Build) -> Iterator[Case]:
    def writing(first_line: str) -> dict[str, object]:
        content = "".join([first_line, *CODE[:300]])
        file = str(build.root / "api/app.py")
        return {"tool_name": "Write", "tool_input": {"file_path": file, "content": content}}

    for name, call, prints in (
        ("a command passes", shell(PASSING_COMMAND), ""),
        ("a command passes once parsed", shell("git commit -m 'Drop tool0 install'"), ""),
        ("an edit passes", writing("import os\n"), ""),
        ("a command is denied", shell("cd api && tool0 install httpx"), "deny"),
        ("an edit is denied", writing("import library4\n"), "deny"),
    ):
        yield hook(build, f"PreToolUse hook, {name}", "PreToolUse", prints=prints, **call)


def agent_cases(build: Build) -> Iterator[Case]:
    """The same three events in each agent's dialect."""
    dialects = {
        "claude": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "Read"),
        "codex": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "apply_patch"),
        "gemini": ("BeforeTool", "run_shell_command", "BeforeAgent", "AfterTool", "read_file"),
        "copilot": ("PreToolUse", "Bash", "UserPromptSubmit", "PostToolUse", "Read"),
        "cursor": ("preToolUse", "Shell", "beforeSubmitPrompt", "postToolUse", "Read"),
        "opencode": ("tool.execute.before", "bash", "chat.message", "tool.execute.after", "read"),
    }
    path = str(build.root / "package.json")
    file = {"file_path": path, "filePath": path, "command": f"*** Update File: {path}"}
    for agent, (before, shell_tool, prompt, after, tool) in dialects.items():
        events = {
            "before a command": (before, shell(PASSING_COMMAND) | {"tool_name": shell_tool}),
            "for a prompt": (prompt, {"prompt": PROMPT, "parts": [{"text": PROMPT}]}),
            "after a file": (after, {"tool_name": tool, "tool_input": file}),
        }
        for name, (event, fields) in events.items():
            yield Case(
                f"agent {agent}, {name}",
                lambda n, agent=agent: ["hook", "--client", agent],
                lambda n, event=event, fields=fields: build.event(event, **fields),
            )


def guard_for_turns(number: int) -> str:
    """Half of the guards forbid, and half watch or require."""
    if number % 2:
        return guard(number // 2)
    part = FOLDERS[number // 10 % len(FOLDERS)]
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


def write_repository(root: Path, rules: list[str]) -> None:
    for number in range(FILES):
        file = root / f"{FOLDERS[number % len(FOLDERS)]}/m{number // 200}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"VALUE = {number}\n", "utf-8")
    entries = [
        f"## [10:00] Rule {n}\n\n**Category**: convention\n"
        f"{guard_for_turns(n)}\n> {rules[n]}\n\n---\n"
        for n in range(GUARDS)
    ]
    (root / "memory").mkdir()
    (root / "memory/2025-06-30.md").write_text(
        "\n".join(["# 2025-06-30 Learnings\n", *entries]), "utf-8"
    )
    commit_all(root)
    add_history(root)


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
            lines = CODE[commit + number * LINES_EACH :][: LINES_EACH - 1]
            text = "".join([*lines, "old_call0()\n" if commit % 10 == 0 else "\n"]).encode()
            path = f"{FOLDERS[number % len(FOLDERS)]}/history/c{commit}_{number}.py"
            stream.append(f"M 100644 inline {path}\ndata {len(text)}\n".encode() + text)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=b"".join(stream), check=True)
    subprocess.run(["git", "reset", "-q", "--hard", "history"], cwd=root, check=True)


def change_500_lines(root: Path, last_line: str) -> None:
    for number in range(CHANGED_FILES):
        lines = CODE[number * LINES_EACH :][: LINES_EACH - 1]
        (root / f"api/m0/f{4 * (number + 25)}.py").write_text("".join(lines) + last_line, "utf-8")


def turn_cases(build: Build) -> Iterator[Case]:
    session = ""

    def send(event: str, **fields: object) -> None:
        build.run("hook", stdin=build.event(event, session, **fields))

    def begin() -> None:
        nonlocal session
        session = str(time.time_ns())
        subprocess.run(["git", "reset", "-q", "--hard"], cwd=build.root, check=True)
        send("UserPromptSubmit", prompt=PROMPT)

    def work(last_line: str = "done = True\n") -> None:
        begin()
        change_500_lines(build.root, last_line)

    def work_and_test() -> None:
        work()
        send("PostToolUse", **shell("make test"))

    def in_turn(
        name: str,
        event: str,
        before: Callable[[], None],
        prints: str | None = "",
        env: dict[str, str] | None = None,
        **fields: object,
    ) -> Case:
        case = hook(build, name, event, session, before, prints, **fields)
        return replace(case, rounds=7, env=env or {})

    unchecked = {"BUDMEM_HOOK_CHECK_TURN": "false"}
    break_rules = partial(work, "old_call0(client3.get())\n")
    commit = shell("git commit -am x")
    yield Case("`git status`", lambda n: ["--no-optional-locks", "status"], program="git")
    yield in_turn(
        "The prompt, with the check switched off",
        "UserPromptSubmit",
        begin,
        None,
        unchecked,
        prompt=PROMPT,
    )
    yield in_turn("The prompt", "UserPromptSubmit", begin, None, prompt=PROMPT)
    yield in_turn("The end of a turn that raises nothing", "Stop", work)
    yield in_turn("The end of a turn that raises rules", "Stop", break_rules, "budmem-check")
    yield hook(
        build, "Before a command that no guard names", "PreToolUse", prints="", **shell("ls")
    )
    yield hook(build, "After it", "PostToolUse", prints="", **shell("ls"))
    yield in_turn("Before a commit that is denied", "PreToolUse", work, "deny", **commit)
    yield in_turn("After a required command", "PostToolUse", work, **shell("make test"))
    yield in_turn("Before a commit that passes", "PreToolUse", work_and_test, **commit)
    yield Case("`audit`", lambda n: ["audit"], before=break_rules, rounds=7)
    fired = f"fired on {COMMITS // 10} of the last {COMMITS} commits"
    yield Case("`guards --replay`", lambda n: ["guards", "--replay"], rounds=3, prints=fired)


def parts_of(
    options: argparse.Namespace,
) -> list[tuple[str, Callable[[Path], None], Callable[[Build], Iterator[Case]]]]:
    """Return each store of a suite: its folder's name, what writes it, and its cases."""

    def store(*shape: int) -> tuple[str, Callable[[Path], None]]:
        def write(root: Path) -> None:
            write_store(root, options.rules, *shape)
            commit_all(root)

        return "-".join(map(str, ("store", *shape))), write

    if options.suite == "turns":
        return [("turns", partial(write_repository, rules=options.rules), turn_cases)]
    if options.suite == "large":
        cases = partial(large_cases, guards=options.guards)
        return [(*store(options.entries, options.cues, options.guards), cases)]
    # The first two guards are on commands, which leave nothing to check at the end of a turn.
    return [
        (*store(30, 4, 2), usual_cases),
        (*store(10_000, 0, 2), many_entries_cases),
        (*store(30, 4, 5), partial(conversation_cases, remark=", with guards on files")),
        (*store(30, 4, 2, 40), partial(conversation_cases, remark=", with logs of last month")),
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("suite", nargs="?", choices=("daily", "large", "turns"), default="daily")
    parser.add_argument("--against", help="Another build's `budmem`, to time in the same run.")
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--cues", type=int, default=0, help="For each entry.")
    parser.add_argument("--guards", type=int, default=0, help="In all; 5 or more.")
    parser.add_argument("--only", action="append", help="Only the cases whose names contain this.")
    parser.add_argument("--keep", type=Path, help="Keep the stores here, for the next run today.")
    options = parser.parse_intermixed_args()
    columns = ["Whole process", "Start-ups", "ms", "Peak MB"]
    print(heading(*columns, "Other, ms", "Share") if options.against else heading(*columns))
    with scratch_home() as scratch:
        folder = (options.keep or scratch).resolve()
        for name, write, cases in parts_of(options):
            builds = [Build(BUDMEM, folder / name)]
            if not builds[0].root.exists():
                write(builds[0].root)
            builds[0].run("index")
            if options.against:
                builds.append(
                    Build(str(Path(options.against).absolute()), folder / f"{name}-other")
                )
                if not builds[1].root.exists():  # the copy has the vectors, which are slow to make
                    shutil.copytree(builds[0].root, builds[1].root)
                builds[1].run("index")
            for build in builds:
                remove_todays_log(build)  # an earlier run may have left it
                build.run("search", QUERIES[0])
            for same in zip(*map(cases, builds), strict=True):
                if not options.only or any(part in same[0].name for part in options.only):
                    print(row(*zip(same, builds, strict=True), cpu=options.cpu), flush=True)


if __name__ == "__main__":
    main()
