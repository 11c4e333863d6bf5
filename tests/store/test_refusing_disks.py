"""Every kind of write, on a disk that is really full and on a store that is really read-only."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.agents.events import Session
from tests.store.writes import WRITES, prepared, state
from tests.support import BUDMEM

pytestmark = pytest.mark.usefixtures("no_model")

UNSHARE = ["unshare", "--map-root-user", "--mount"]
# Nobody's ids, with leave to read everything: the Python that runs the tests may lie in root's
# home.
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
NOBODY += [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
READ_ONLY = [
    *UNSHARE,
    "sh",
    "-c",
    'mount --bind -o ro "$PWD" "$PWD" && cd "$PWD" && exec "$@"',
    "sh",
]


def needs(command):
    works = (
        shutil.which(command[0])
        and not subprocess.run([*command, "true"], capture_output=True).returncode
    )
    return pytest.mark.skipif(not works, reason=f"this user cannot run {command[0]}")


@needs(UNSHARE)
@pytest.mark.parametrize("name", WRITES)
def test_a_disk_that_fills_at_any_step_loses_nothing_says_so_and_a_second_run_finishes(
    tmp_path, name
):
    command = [*UNSHARE, sys.executable, "-m", "tests.store.full_disk", name, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(
    params=[
        pytest.param(NOBODY, marks=needs(NOBODY), id="another user's"),
        pytest.param(READ_ONLY, marks=needs(UNSHARE), id="mounted read-only"),
    ]
)
def visit(request):
    """A project whose index is out of date, and a way to run budmem there without write access."""
    folder = Path(
        tempfile.mkdtemp()
    )  # git asks `access`, which heeds no capability, and pytest's folders are private
    request.addfinalizer(lambda: shutil.rmtree(folder))
    folder.chmod(0o755)
    project = prepared(folder / "project")
    project.run("list")
    project.write("memory/later.md", "- Pin the toolchain\n")
    trust = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": "*",
    }

    def run(arguments, stdin=""):
        command, env = [*request.param, *BUDMEM, *arguments.split()], os.environ | trust
        done = subprocess.run(
            command, cwd=project.root, input=stdin, capture_output=True, text=True, env=env
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return project, run


def test_a_read_only_store_still_answers_and_guards(visit):
    project, run = visit
    for command in ("search toolchain", "list", "context toolchain", "export"):
        assert "Pin the toolchain" in run(command).stdout, command
    for command in ("status", "review", "verify", "stats", "guards", "log"):
        assert (done := run(command)).returncode == 0, (command, done.stderr)
    payload = Session(project).payload
    assert "Alpha rule" in run("hook", payload("SessionStart")).stdout
    assert (
        "Pin the toolchain"
        in run("hook", payload("UserPromptSubmit", prompt="Which toolchain do we pin?")).stdout
    )
    denial = run(
        "hook", payload("PreToolUse", tool_name="Bash", tool_input={"command": "pip list"})
    ).stdout
    assert json.loads(denial)["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_a_read_only_store_refuses_every_write_with_the_cause(visit):
    project, run = visit
    before = state(project)
    for name, call in WRITES.items():
        done = run(*call)
        said = (done.stdout + done.stderr).lower()
        assert done.returncode == (name != "save a prompt"), (name, said)
        assert any(cause in said for cause in ("permission", "read-only")), (name, said)
    assert state(project) == before
