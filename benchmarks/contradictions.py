"""Replay `check --base` over the commits that changed real repositories' rule files.

    python benchmarks/contradictions.py GIT_DIR... [--commits 200]

Each commit is checked twice: with the rule files shared where they stand, and with a store that
holds imported copies of the rules as they were up to 25 commits earlier. Every contradiction is
printed, for a reader to judge.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from contextlib import chdir
from functools import cache
from pathlib import Path

import stores
from click.testing import CliRunner

from budmem.cli.main import cli
from budmem.operations.check_branch import examine
from budmem.recall.corpus import opened

RULE_FILE = re.compile(
    r"(^|/)((CLAUDE|AGENTS|GEMINI)\.md|\.cursorrules|\.(cursor|claude)/rules/.*\.mdc?)$"
)
PATHSPECS = (
    "*CLAUDE.md",
    "*AGENTS.md",
    "*GEMINI.md",
    "*.cursorrules",
    "*.cursor/rules/*",
    "*.claude/rules/*",
)
COMMITS_PER_IMPORT = 25


def git(*arguments: str | Path) -> str:
    identity = ("-c", "user.name=Replay", "-c", "user.email=replay@example.com")
    done = subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)
    return done.stdout.decode(errors="replace")


def budmem(*arguments: str) -> None:
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    if result.exit_code:
        raise SystemExit(f"budmem {' '.join(arguments)} failed: {result.output}")


@cache
def blob(source: Path, name: str) -> str:
    return git("-C", source, "cat-file", "blob", name)


def commit_rules(source: Path, commit: str) -> list[str]:
    """Commit in the working folder the rule files, and no others, of a commit of `source`."""
    for path in git("ls-files", "-z").split("\0"):
        if RULE_FILE.search(path):
            Path(path).unlink()
    written = []
    for line in git("-C", source, "ls-tree", "-rz", commit).split("\0"):
        details, _, path = line.partition("\t")
        if RULE_FILE.search(path) and details.startswith("100"):  # a file, and no symbolic link
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(blob(source, details.split()[2]), "utf-8")
            written.append(path)
    commit_all()
    return written


def commit_all() -> None:
    git("add", "--all", "--force", "--", ".", ":!.budmem")
    git("commit", "--quiet", "--allow-empty", "--message", "Rules")


def replay(source: Path, commits: list[str], *, copies: bool) -> Counter[str]:
    """Check a run of commits against one store, which is set up just before the first."""
    totals = Counter[str]()
    root = Path.home() / "replay"
    root.mkdir(exist_ok=True)
    with chdir(root):
        git("init", "--quiet")
        git("rm", "-rfq", "--ignore-unmatch", ".")  # .git stays, since it caches the vectors
        git("clean", "-fdxq")
        files = commit_rules(source, f"{commits[0]}^")
        budmem("init")
        if copies:
            for path in files:
                budmem("import", path, "--force")
        elif files:
            budmem("import", "--rules")
        with opened(root) as corpus:
            for commit in commits:
                commit_rules(source, f"{commit}^")
                commit_rules(source, commit)
                report = examine(corpus, "HEAD^")
                totals.update(
                    commits=1,
                    failing=bool(report.of_kind("conflict")),
                    related=len(report.of_kind("related")),
                )
                for one, other in (each.entries for each in report.of_kind("conflict")):
                    print(
                        f"{commit[:8]}\n  {one.path}: {one.text}\n  {other.path}: {other.text}",
                        flush=True,
                    )
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+", metavar="GIT_DIR")
    parser.add_argument(
        "--commits", type=int, default=200, help="The most recent so many of each repository."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        stores.move_home(Path(home))
        for source in map(Path.resolve, options.sources):
            log = (
                "log",
                "--reverse",
                "--format=%H",
                "--min-parents=1",
                "--no-merges",
                f"-{options.commits}",
            )
            commits = git("-C", source, *log, "--", *PATHSPECS).split()
            for copies in (True, False):
                totals = Counter[str]()
                for start in range(0, len(commits), COMMITS_PER_IMPORT):
                    totals.update(
                        replay(source, commits[start : start + COMMITS_PER_IMPORT], copies=copies)
                    )
                print(
                    f"{source}, {'with copies' if copies else 'in place'}: "
                    f"{totals['commits']} commits,"
                    f" {totals['failing']} with a contradiction, {totals['related']} related pairs",
                    flush=True,
                )


if __name__ == "__main__":
    main()
