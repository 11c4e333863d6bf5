"""Put cases to one installation of budmem, and see what it answers and writes. Recorder and tests both do it here."""

import json
import os
import re
import shlex
import subprocess
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

from tests.promises.releases import ENTRIES, FOLDER, RELEASES, restore

TODAY = "2026-12-28"  # three days after the store's last entry
_SECONDS = 300
_STORED_ID = re.compile(r"(?:\*\*Id\*\*: |<!-- id:)(\w{8})\b")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d")
_WORDED_FILE = re.compile(r"README\.md|SKILL\.md|AGENTS\.md|CLAUDE\.md|\.toml$|^\.git/")
_UNORDERED = {"sent", "updated", "removed", "absent", "withheld", "pushed", "ids"}


@dataclass(frozen=True)
class Case:
    kind: str  # the method of Stage that puts it
    request: object
    stdin: str = ""
    env: dict = field(default_factory=dict)
    today: str = TODAY
    write: dict = field(default_factory=dict)  # files to write first
    git: tuple = ()  # git commands to run after that
    look_for: tuple = ()  # prose is not recorded: only the ids in it, and which of these phrases it has
    view: Callable | None = None  # the part of the answer to record, if not all
    loose: tuple = ()  # keys of which only the type is recorded
    growing: tuple = ()  # keys of lists that may gain items
    guesses: bool = False  # budmem derives the category, services or tags, so their lines are not recorded


@contextmanager
def staged(python, folder, *, model=False, state=None):
    """The first release's store in a new clone, with a home of its own."""
    folder = folder.resolve()
    home = folder / "home"
    home.mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = Test Author\nemail = author@example.com\n")
    # Bytecode may be written, because compiling anew takes longer than most cases do.
    foreign = ("BUDMEM_", "GIT_", "CLAUDE", "MEM0_", "XDG_", "EDITOR", "VISUAL", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | {
        "HOME": home,
        "USERPROFILE": home,
        "XDG_CONFIG_HOME": home / "config",
        "XDG_DATA_HOME": home / "data",
        "WIN_PD_OVERRIDE_LOCAL_APPDATA": home / "data",
        "HF_HOME": os.environ.get("HF_HOME") or Path.home() / ".cache/huggingface",
        "BUDMEM_MODEL": "" if model else home / "no-model",
        "MEM0_TELEMETRY": False,
        "GIT_CONFIG_NOSYSTEM": 1,
        "TZ": "UTC",
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with patch.dict(os.environ, {name: str(value) for name, value in env.items()}, clear=True), ExitStack() as running:
        yield Stage(python, restore(RELEASES[0], folder / "project", state), running)


class Stage:
    def __init__(self, python, project, running):
        self.python, self.project, self._running = python, project, running
        self._server = None
        self._ids = {name: name for name in ENTRIES}  # each id that was seen, and what a recording calls it

    def play(self, name, case):
        """What a case answers and writes, without the machine's paths and with random ids named after their case."""
        for path, text in case.write.items():
            self.project.write(path, text)
        for line in case.git:
            self.project.git(*shlex.split(line), check=not line.startswith("merge"))
        before = self._files()
        given = _STORED_ID.findall("".join(before.values())) + re.findall(r'"id": "(\w{8})"', case.stdin)
        self._ids = {each: each for each in given} | self._ids
        seen = getattr(self, case.kind)(case)
        after = self._files()
        self._ids = dict.fromkeys(_STORED_ID.findall("".join(after.values())), f"<id from {name}>") | self._ids
        if case.view:
            seen["answer"] = case.view(seen["answer"])
        if files := _changes(before, after):
            seen["files"] = files
        return self._portable(seen, case)

    def run(self, line, *, stdin="", env=None, today=TODAY):
        done = subprocess.run(
            self._command_line(line, today),
            cwd=self.project.root,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | (env or {}),
            timeout=_SECONDS,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, line, **options):
        done = self.run(f"{line} --json", **options)
        assert done.returncode == 0, (done.stdout, done.stderr)
        return json.loads(done.stdout)

    def command(self, case):
        done = self.run(case.request, stdin=case.stdin, env=case.env, today=case.today)
        seen = {"status": done.returncode, "answer": _parsed(done.stdout)}
        return seen | ({"says why": True} if done.returncode and done.stderr and not done.stdout else {})

    def hook(self, case):
        event = {"session_id": "one", "cwd": str(self.project.root), "transcript_path": "../transcript.jsonl"}
        done = self.run("hook", stdin=json.dumps(event | case.request), env=case.env, today=case.today)
        return {"status": done.returncode, "answer": json.loads(done.stdout or "null")}

    def first_line(self, case):
        """For a command that runs until it is stopped."""
        with self._started(case.request) as process:
            line = process.stdout.readline()
            process.kill()
        return {"answer": json.loads(line)}

    def mcp(self, case):
        """The protocol is spoken by hand, so that what is recorded is what any client receives."""
        if not self._server:
            self._server = self._running.enter_context(self._started("mcp"))
            client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            assert self._ask("initialize", client)["serverInfo"]["name"] == "budmem"
            self._send(method="notifications/initialized")
        result = self._ask(*case.request)
        if "content" not in result:
            return {"answer": result}
        first, *notices = (block["text"] for block in result["content"])
        if result["isError"]:
            return {"failed": True, "says why": bool(first)}
        return {"failed": False, "answer": _parsed(first)} | ({"notice": True} if case.look_for and notices else {})

    def _send(self, **message):
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self._server.stdin.flush()

    def _ask(self, method, parameters):
        self._send(id=1, method=method, params=parameters)
        return next(reply for reply in map(json.loads, self._server.stdout) if "id" in reply)["result"]

    def _command_line(self, line, today=TODAY):
        return [self.python, "-P", FOLDER / "at_noon.py", today, *shlex.split(line)]

    @contextmanager
    def _started(self, line):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(self._command_line(line), cwd=self.project.root, encoding="utf-8", **pipes) as process:
            deadline = threading.Timer(_SECONDS, process.kill)
            deadline.daemon = True
            deadline.start()
            yield process
        deadline.cancel()

    def _files(self):
        root, home = self.project.root, Path(os.environ["HOME"])
        files = {path: data.decode() for path, data in self.project.files().items()}
        for path in [*home.glob(".claude*/**/*.*"), *home.glob(".claude.json")]:
            files[f"~/{path.relative_to(home).as_posix()}"] = path.read_text("utf-8")
        for personal in home.glob("**/budmem/personal"):
            for path in personal.rglob("*.md"):
                files[f"personal/{path.relative_to(personal).as_posix()}"] = path.read_text("utf-8")
        for path in [*root.glob(".git/refs/notes/mem/*"), *root.glob(".git/hooks/pre-commit")]:
            files[path.relative_to(root).as_posix()] = path.read_text("utf-8")
        return files

    def _portable(self, value, case, key=None, parent=None):
        if isinstance(value, dict):
            return {name: self._portable(item, case, name, value) for name, item in value.items()}
        if isinstance(value, list):
            items = [self._portable(item, case) for item in value]
            return sorted(items, key=str) if key in _UNORDERED else items
        if not isinstance(value, str):
            return value
        if _is_prose(key, parent):
            return self._gist(value, case)
        value = value.replace(str(self.project.root), "<project>").replace(os.environ["HOME"], "~")
        value = value.replace(os.sep, "/") if value.startswith(("<project>", "~")) else value
        return re.sub(r"\b\w{8}\b", lambda word: self._ids.get(word[0], word[0]), _MOMENT.sub("<moment>", value))

    def _gist(self, prose, case):
        mentions = sorted({name for each, name in self._ids.items() if each in prose})
        return {"mentions": mentions} | {f"has {phrase}": phrase in prose for phrase in case.look_for}


def _is_prose(key, parent):
    """`review` has a field named `answer`, and only the `text` of `context` is not an entry's."""
    if key == "answer":
        return "id" not in parent
    return key in ("additionalContext", "systemMessage") or (key == "text" and "tokens" in parent)


def _parsed(text):
    """JSON, JSON Lines as a list, or else the text. None if there is none."""
    try:
        values = [json.loads(line) for line in text.splitlines()]
    except ValueError:
        return text
    return values[0] if len(values) == 1 else values or None


def _changes(before, after):
    moved = {text: path for path, text in before.items() if path not in after}
    changes = {}
    for path in sorted(before.keys() | after.keys()):
        old, new = before.get(path), after.get(path)
        if old == new:
            continue
        if new is None:
            changes[path] = "removed"
        elif old is None and new in moved:
            changes[path] = f"moved from {moved[new]}"
        elif _WORDED_FILE.search(path):
            changes[path] = "written"
        elif path.endswith(".json"):
            changes[path] = json.loads(new)
        else:
            had, has = _lines(old or ""), _lines(new)
            changes[path] = {"+": list((has - had).elements()), "-": list((had - has).elements())}
    return changes


def _lines(text):
    """Without blank lines, and without the hints that a new MEMORY.md has in comments."""
    return Counter(line for line in text.splitlines() if line and not re.match(r"<!-- [A-Z]", line))
