import json
import queue
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.secrets.samples import GITHUB
from tests.support import BUDMEM, posix_only

pytestmark = [posix_only, pytest.mark.usefixtures("no_model")]

# A test run that a shell started in the background ignores Ctrl-C, and its children would inherit
# that.
HEED = (
    "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


@pytest.fixture
def until(project):
    """Starts `watch`, and gives a function that returns the next round with so many entries."""
    project.write("MEMORY.md", "- Queues are durable\n")
    project.commit()
    rounds = queue.Queue()
    command = [sys.executable, "-c", HEED, *BUDMEM, "watch", "--json"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) as process:
        threading.Thread(
            target=lambda: [rounds.put(json.loads(line)) for line in process.stdout], daemon=True
        ).start()

        def wait(entries):
            while (found := rounds.get(timeout=120))["entries"] != entries:
                pass
            return found

        try:
            wait(1)
            yield wait
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_every_way_of_saving_is_indexed_and_checked(project, until):
    for count in (2, 3):
        project.write(".MEMORY.md.swp", "".join(f"- Rule {n}\n" for n in range(count))).replace(
            project.root / "MEMORY.md"
        )
        assert until(count) == {"changed": 1, "entries": count, "findings": []}
    project.write("memory/deep/notes.md", f"- {GITHUB}\n")
    assert [finding["kind"] for finding in until(4)["findings"]] == ["secret"]
    shutil.rmtree(project.root / "memory")
    project.write("memory/notes.md", "- One\n- Two\n")
    assert until(5)["findings"] == []
    project.write("memory/notes.md", "- One\n- Two\n- Three\n")
    until(6)
    with closing(sqlite3.connect(next(project.root.glob(".budmem/index-*.sqlite")))) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (6,)


def test_a_checkout_of_a_thousand_files_is_followed(project, until, tmp_path):
    project.git("worktree", "add", "-qb", "large", tmp_path / "large")
    other = type(project)(tmp_path / "large")
    for number in range(1000):
        other.write(f"memory/{number}.md", f"Rule {number}\n")
    other.commit()
    project.git("switch", "-q", "--detach", "large")
    assert until(1001)["findings"] == []
    project.git("switch", "-q", "main")
    until(1)
