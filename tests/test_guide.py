"""The guide and the README's example, typed into a shell.

A line of `...` in their output stands for any lines.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.agents.events import Session
from tests.agents.test_history import claude
from tests.support import Project, day, posix_only
from tests.test_docs import ROOT, blocks

pytestmark = posix_only


def steps(page):
    return re.findall(
        r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console"))
    )


def follow(steps, folder, ids=None):
    """Run each command, and compare what it prints.

    Ids, dates and commits are those of this run.
    """
    ids = {} if ids is None else ids

    def ours(text):
        return re.sub(
            r"\d{4}-\d\d-\d\d", day(), re.sub(r"\w+", lambda word: ids.get(word[0], word[0]), text)
        )

    for command, shown in steps:
        done = subprocess.run(
            ["sh", "-c", f"exec 2>&1\n{ours(command)}\npwd"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        *lines, folder = done.stdout.splitlines()
        printed = "".join(f"{line}\n" for line in lines)
        for made in (r"\) as (\w{8})", r"\(commit (\w+)"):
            ids |= zip(re.findall(made, shown), re.findall(made, printed), strict=False)
        pattern = "".join(
            "(?:.*\n)*" if line == "..." else f"{re.escape(line)}\n"
            for line in ours(shown).splitlines()
        )
        assert re.fullmatch(pattern, printed), (command, printed)


def test_the_readmes_example_runs_as_shown(project, home):
    project.write("src/orders.py", "")
    project.commit()
    project.run("init", "--yes")
    for name in ("first", "second"):
        said = "why is there a print again? we log with structlog"
        claude(Project(home), project.root, name, said)
    follow(steps("README.md"), project.root, ids := {})
    session = Session(project, "third")
    session.prompt("Add refunds")
    project.write("src/refunds.py", "def refund(order):\n    print(order)\n")
    (shown,) = blocks("README.md", "text")
    ((readmes_id, real_id),) = ids.items()
    answer = project.run("hook", stdin=session.payload("Stop")).stdout
    told = json.loads(answer)["hookSpecificOutput"]["additionalContext"]
    assert shown.replace(readmes_id, real_id) in told


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments)], check=True, capture_output=True
    )


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_a_budmem_that_was_installed_outside_the_checkout_runs_the_guide(
    tmp_path, monkeypatch, source
):
    """It gets an environment of its own, which borrows only the dependencies from this one."""
    if source == "git URL" and not (ROOT / ".git").exists():
        pytest.skip("needs the repository")
    offline, home = ("--no-deps", "--no-index", "--no-build-isolation"), tmp_path / "venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip(
        "wheel",
        *offline,
        "--wheel-dir",
        tmp_path,
        ROOT if source == "wheel" else f"git+{ROOT.as_uri()}",
    )
    pip(
        "--python",
        home / "bin/python",
        "install",
        *offline,
        "--ignore-installed",
        *tmp_path.glob("budmem-*.whl"),
    )
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}")
    where = subprocess.check_output(
        [home / "bin/python", "-c", "import budmem; print(budmem.__file__)"], cwd=tmp_path
    )
    assert Path(where.decode().strip()).is_relative_to(packages)
    follow(steps("docs/guide.md"), tmp_path)
    assert "make db-upgrade" in Project(tmp_path / "shop").git("show", "HEAD:MEMORY.md")
