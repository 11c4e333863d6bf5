"""Adopt budmem in a real repository, replay 30 later commits as conversations, and measure what the
hooks give.

    python benchmarks/rule_files.py GIT_DIR [--client NAME]... [--budmem EXECUTABLE]

It starts from the commit five months before the newest, and runs `init`, `import --rules` and
`install` there. The next 30 commits are then one conversation each: a start, the commit's subject
as the prompt, and a read of each file that the commit changes. Each conversation sees the files of
the commit's parent. GIT_DIR is only read.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

COMMITS, MOST_FILES, FIVE_MONTHS = 30, 20, 152 * 24 * 3600
SHORTEST_RULE = 30  # letters and digits. A shorter text may stand in two files by chance.

# For each client: its events for a start, a prompt and a tool's result, and its tool for reading.
DIALECTS = {
    "claude": ("SessionStart", "UserPromptSubmit", "PostToolUse", "Read"),
    "codex": ("SessionStart", "UserPromptSubmit", "PostToolUse", "Bash"),
    "copilot": ("SessionStart", "UserPromptSubmit", "PostToolUse", "Read"),
    "gemini": ("SessionStart", "BeforeAgent", "AfterTool", "read_file"),
}


def git(folder: Path, *words: str, check: bool = True) -> str:
    identity = [
        "-c",
        "user.name=Benchmark",
        "-c",
        "user.email=benchmark@example.com",
        "-c",
        "gc.auto=0",
    ]
    done = subprocess.run(
        ["git", "-C", folder, *identity, *words], capture_output=True, check=check
    )
    return done.stdout.decode(errors="replace")


def later_commits(source: Path) -> list[str]:
    """The commit five months before the newest, and those that follow it."""
    newest = int(git(source, "log", "-1", "--format=%ct"))
    first = git(
        source, "rev-list", "-1", "--first-parent", f"--before={newest - FIVE_MONTHS}", "HEAD"
    ).strip()
    return [
        first,
        *git(source, "rev-list", "--first-parent", "--reverse", f"{first}..HEAD").split()[:COMMITS],
    ]


def check_out(work: Path, commit: str) -> None:
    """Files that budmem added are untracked, and stay. A snapshot may lack some large files."""
    git(work, "checkout", "-q", "--force", "--detach", commit, check=False)
    git(work, "reset", "-q", commit)


def loaded_files(client: str, work: Path, paths: list[str]) -> list[Path]:
    """The rule files that a client has after reading some paths, worked out without budmem."""
    folders = {
        work,
        *(
            folder
            for path in paths
            for folder in (work / path).parents
            if folder.is_relative_to(work)
        ),
    }
    names = {
        "claude": ["CLAUDE.md" if (work / "CLAUDE.md").exists() else "AGENTS.md"],
        "codex": ["AGENTS.md"],
        "copilot": ["AGENTS.md", "CLAUDE.md", "GEMINI.md"],
        "gemini": ["GEMINI.md"],
    }[client]
    files = (
        folder / name for folder in ([work] if client == "codex" else folders) for name in names
    )
    return [file for file in files if file.is_file()]


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def notes_in(text: str) -> list[str]:
    """The letters of each note that is long enough to know again."""
    notes = re.sub(
        r"(?s)<budmem-status>.*?</budmem-status>", "", text
    )  # the inbox's lines look like notes
    found = re.findall(r"(?m)^- \[\w+\] (.*(?:\n  .*)*)", notes)
    return [each for each in map(letters, found) if len(each) >= SHORTEST_RULE]


def events(client: str, work: Path, prompt: str, paths: list[str]) -> list[dict[str, object]]:
    start, on_prompt, after_tool, reader = DIALECTS[client]
    found: list[dict[str, object]] = [
        {"hook_event_name": start, "source": "startup"},
        {"hook_event_name": on_prompt, "prompt": prompt},
    ]
    for path in paths:
        arguments = {
            "command": f"cat '{path}'",
            "file_path": str(work / path),
            "path": str(work / path),
        }
        found.append({"hook_event_name": after_tool, "tool_name": reader, "tool_input": arguments})
    return found


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def converse(
    budmem: str, client: str, work: Path, commit: str, results: dict[str, list[float]]
) -> None:
    changed = git(work, "diff", "--name-only", "-z", f"{commit}^", commit).split("\0")
    paths = [path for path in changed if (work / path).is_file()][:MOST_FILES]
    environment = os.environ | {
        "CLAUDE_PROJECT_DIR": str(work),
        "COPILOT_CLI": "1" if client == "copilot" else "",
    }
    given = ""
    for event in events(client, work, git(work, "log", "-1", "--format=%s", commit).strip(), paths):
        payload = json.dumps({"session_id": f"{client} {commit}", "cwd": str(work), **event})
        before, command = cpu_seconds(), [budmem, "hook", "--client", client]
        done = subprocess.run(
            command, input=payload, cwd=work, env=environment, capture_output=True, encoding="utf-8"
        )
        if done.stderr:
            sys.exit(done.stderr)
        results[str(event["hook_event_name"])].append(cpu_seconds() - before)
        given += (
            json.loads(done.stdout or "{}")
            .get("hookSpecificOutput", {})
            .get("additionalContext", "")
        )
    loaded = letters("".join(file.read_text("utf-8") for file in loaded_files(client, work, paths)))
    notes = notes_in(given)
    results["characters"].append(len(given))
    results["notes"].append(len(notes))
    results["loaded"].append(sum(note in loaded for note in notes))
    results["twice"].append(len(notes) - len(set(notes)))


def replay(source: Path, budmem: str, clients: list[str], work: Path) -> None:
    commits = later_commits(source)
    git(source, "clone", "-q", "--shared", "--no-checkout", ".", str(work))
    check_out(work, commits[0])
    for words in (
        ["init"],
        ["import", "--rules"],
        ["install", *(f"--client={name}" for name in clients)],
    ):
        # An import may exit 3 with questions, which stay unanswered.
        done = subprocess.run(
            [budmem, *words], cwd=work, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode not in (0, 3):
            sys.exit(done.stderr)
    results: dict[str, dict[str, list[float]]] = {client: defaultdict(list) for client in clients}
    for commit in commits[1:]:
        check_out(work, f"{commit}^")
        for client in clients:
            converse(budmem, client, work, commit, results[client])
    print(f"From {commits[0][:9]}, {len(commits) - 1} conversations")
    for client, found in results.items():
        sizes, counts = (
            found["characters"],
            {name: sum(found[name]) for name in ("notes", "loaded", "twice")},
        )
        print(
            f"{client}: median {statistics.median(sizes):,.0f} "
            f"characters, and at most {max(sizes):,}"
        )
        print(
            "  of {notes:,} notes, {loaded:,} were loaded already and {twice:,} came twice".format(
                **counts
            )
        )
        for name in filter(found.get, DIALECTS[client][:3]):
            print(f"  {name}: median {1000 * statistics.median(found[name]):.0f} ms of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("git_dir", type=Path)
    parser.add_argument(
        "--client", action="append", choices=list(DIALECTS), help="default: claude and codex"
    )
    parser.add_argument("--budmem", default=str(Path(sys.executable).with_name("budmem")))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # The user's own settings and personal store must not count.
        for name in (
            "XDG_DATA_HOME",
            "XDG_CONFIG_HOME",
            "CLAUDE_CONFIG_DIR",
            "CODEX_HOME",
            "GEMINI_CLI_HOME",
            "COPILOT_HOME",
        ):
            os.environ[name] = str(Path(scratch, name))
        work = Path(scratch, "work").resolve()
        replay(
            options.git_dir.resolve(), options.budmem, options.client or ["claude", "codex"], work
        )


if __name__ == "__main__":
    main()
