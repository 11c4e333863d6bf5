"""Drive budmem and git as a user does: real processes on real files."""

import json
import os
import select
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import pytest

BUDMEM = [sys.executable, "-m", "budmem"]

posix_only = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX signals, modes, links or terminals"
)


def day(days_ago=0):
    return (date.today() - timedelta(days=days_ago)).isoformat()


def log_entry(text, *, time="10:00", title=None, **fields):
    """An entry as a person would type it."""
    lines = "".join(
        f"**{name.title()}**: {value}\n"
        for name, value in {"category": "convention", **fields}.items()
    )
    return f"## [{time}] {title or text}\n\n{lines}\n> {text}\n\n---\n"


def corpus_of(memory):
    return memory._corpus


def through_export_and_notes(project, tmp_path):
    """Two projects: one that imported its export, and itself once its files were restored from git
    notes.
    """
    other = Project.create(tmp_path / "other")
    other.run("--store", ".", "import", "-", stdin=project.run("export").stdout)
    project.commit()
    project.run("sync", "notes")
    project.git("rm", "-rq", "memory", "MEMORY.md")
    project.write("budmem.toml", "")
    project.run("sync", "notes")
    return other, project


def unprivileged():
    """What goes before a command that is to heed modes.

    Root ignores them, unless it runs without its capabilities.
    """
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        pytest.skip("needs a user other than root, or setpriv")
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def interrupt(monkeypatch, owner, name, action, *, before=False):
    """Run `action` once, just after or before the next call of a function."""
    original = getattr(owner, name)

    def interrupted(*arguments):
        monkeypatch.setattr(owner, name, original)
        if before:
            action()
        result = original(*arguments)
        if not before:
            action()
        return result

    monkeypatch.setattr(owner, name, interrupted)


@dataclass
class Project:
    root: Path

    @classmethod
    def create(cls, root):
        root.mkdir(parents=True)
        project = cls(root.resolve())
        project.git("init", "-q", "-b", "main")
        return project

    def run(self, *arguments, stdin="", status=0, cwd=".", env=None):
        """Run budmem and check its exit status, unless that is None."""
        done = subprocess.run(
            [*BUDMEM, *map(str, arguments)],
            cwd=self.root / cwd,
            input=stdin if isinstance(stdin, bytes) else stdin.encode(),
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=300,
        )
        done.stdout, done.stderr = (
            data.decode().replace(os.linesep, "\n") for data in (done.stdout, done.stderr)
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, (
            done.returncode,
            done.stdout,
            done.stderr,
        )
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def at_terminal(self, *arguments, answers=(), piped=None, columns=400):
        """Run budmem on a terminal, typing an answer at each question.

        Returns all that the terminal showed.
        """
        import pty
        import termios

        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        adopt = (
            "import fcntl, os, sys, termios; fcntl.ioctl(1, "
            "termios.TIOCSCTTY, 0); os.execv(sys.argv[1], sys.argv[1:])"
        )
        process = subprocess.Popen(
            [sys.executable, "-c", adopt, *BUDMEM, *arguments],
            cwd=self.root,
            stdin=theirs if piped is None else subprocess.PIPE,
            stdout=theirs,
            stderr=theirs,
            env={name: value for name, value in os.environ.items() if name != "COLUMNS"},
            start_new_session=True,
        )
        if piped is not None:
            process.stdin.write(piped.encode())
            process.stdin.close()
        shown, waiting = b"", list(answers)
        for _ in range(1200):
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 65536)
                if shown.endswith((b"]: ", b"Value: ")):
                    os.write(ours, waiting.pop(0).encode() + b"\n")
            elif process.poll() is not None:
                break
        process.kill()
        os.close(ours)
        os.close(theirs)
        assert process.wait() >= 0 and not waiting and b"Traceback" not in shown, shown.decode()
        return shown.decode().replace("\r\n", "\n")

    def git(self, *arguments, check=True):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.root, capture_output=True, encoding="utf-8"
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-qm", message)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def write_log(self, *entries, days_ago=0):
        path = f"memory/{day(days_ago)}.md"
        self.write(path, "\n".join([f"# {day(days_ago)} Learnings\n", *entries]))
        return path

    def files(self):
        """The bytes of every file that a person would see."""
        paths = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        visible = (path for path in paths if not {".git", ".budmem"} & set(path.parts))
        return {path.as_posix(): (self.root / path).read_bytes() for path in visible}
