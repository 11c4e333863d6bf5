"""Put cases to one installation of budmem, and see what it answers and writes."""

import json
import os
import re
import shlex
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from tests.promises.case import TODAY
from tests.promises.releases import FOLDER
from tests.support import Project

_SECONDS = 300
_STORED_ID = re.compile(r"(?:\*\*Id\*\*: |<!-- id:)(\w{8})\b")
_ENTRY_FILE = re.compile(r"(^|/)MEMORY\.md$|(^|/)memory/(?!README).*\.md$")
_GUESSED_LINES = ("**Category**: ", "**Service**: ", "**Tags**: ")
_HINT = re.compile(r"<!-- [A-Z]")  # such as a new MEMORY.md has in each empty section
_MACHINE_SETTINGS = ("BUDMEM_", "GIT_", "CLAUDE", "CODEX_", "MEM0_", "XDG_", "PYTHONPATH")


@contextmanager
def staged(python, folder):
    """An empty repository, with a home of its own. There is no model, so that cases are quick."""
    home = folder.resolve() / "home"
    home.mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = Test Author\nemail = author@example.com\n")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(_MACHINE_SETTINGS)
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling anew takes longer than most cases do
    env |= {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "XDG_CONFIG_HOME": str(home / "config"),
        "XDG_DATA_HOME": str(home / "data"),
        "WIN_PD_OVERRIDE_LOCAL_APPDATA": str(home / "data"),
        "HF_HOME": os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface"),
        "BUDMEM_MODEL": str(home / "no-model"),
        "MEM0_TELEMETRY": "False",
        "GIT_CONFIG_NOSYSTEM": "1",
        "TZ": "UTC",
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with patch.dict(os.environ, env, clear=True):
        yield Stage(python, Project.create(folder / "project"))


@dataclass
class Stage:
    python: str
    project: Project

    def run(self, line, *, stdin="", env=None, today=TODAY):
        done = subprocess.run(
            self._command(line, today),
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

    def play(self, cases):
        """What each case answers and writes, by its name. The cases run in order."""
        seen, random_ids = {}, set()
        with self._mcp_server(cases) as server:
            for name, case in cases.items():
                for path, text in case.write.items():
                    self.project.write(path, text)
                for line in case.git:
                    self.project.git(*shlex.split(line), check=not line.startswith("merge"))
                before = self._files()
                status, output = _call_tool(server, case.mcp) if case.mcp else self._run_case(case)
                after = self._files()
                random_ids |= {
                    each for each in _ids(after) - _ids(before) if each not in case.stdin
                }
                seen[name] = (
                    {"status": status} | _shown(case, output) | _written(case, before, after)
                )
        text = json.dumps(seen)
        for each in random_ids:
            text = text.replace(each, "<new id>")
        return json.loads(text)

    def _run_case(self, case):
        done = self.run(case.line, stdin=case.stdin, env=case.env, today=case.today)
        return done.returncode, done.stdout

    def _command(self, line, today=TODAY):
        return [self.python, "-P", FOLDER / "at_noon.py", today, *shlex.split(line)]

    @contextmanager
    def _mcp_server(self, cases):
        """The protocol is spoken by hand, so that what is recorded is what any client receives."""
        if not any(case.mcp for case in cases.values()):
            yield None
            return
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            self._command("mcp"), cwd=self.project.root, encoding="utf-8", **pipes
        ) as server:
            client = {"name": "test", "version": "1"}
            _ask(
                server,
                "initialize",
                {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
            )
            _send(server, method="notifications/initialized")
            yield server

    def _files(self):
        return {path: data.decode() for path, data in self.project.files().items()}


def _send(server, **message):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    server.stdin.flush()


def _ask(server, method, parameters):
    _send(server, id=1, method=method, params=parameters)
    return next(reply for reply in map(json.loads, server.stdout) if "id" in reply)["result"]


def _call_tool(server, request):
    result = _ask(server, "tools/call", request)
    return "failed" if result["isError"] else "ok", result["content"][0]["text"]


def _ids(files):
    return set(_STORED_ID.findall("".join(files.values())))


def _shown(case, output):
    shown = {}
    if output.strip() and (case.keys or case.types):
        shown["answer"] = _documented(json.loads(output), case.keys.split(), case.types.split())
    if case.look_for:
        shown["has"] = {phrase: phrase in output for phrase in case.look_for}
    return shown


def _documented(value, keys, types):
    """A JSON value with only these keys, and with only the name of the type under `types`."""
    if isinstance(value, list):
        return [_documented(item, keys, types) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in types:
            kept[key] = "<number>" if type(item) in (int, float) else f"<{type(item).__name__}>"
        elif key in keys:
            kept[key] = _documented(item, keys, types)
    return kept


def _written(case, before, after):
    """What happened to each file. For a file of entries, that is which lines came and went."""
    files = {}
    for path in sorted(before.keys() | after.keys()):
        if before.get(path) == after.get(path):
            continue
        if path not in after:
            files[path] = "removed"
        elif _ENTRY_FILE.search(path):
            old, new = _lines(case, before.get(path, "")), _lines(case, after[path])
            files[path] = dict.fromkeys(old - new, "removed") | dict.fromkeys(new - old, "added")
        else:
            files[path] = "written"
    written = {"changes entries": any(_ENTRY_FILE.search(path) for path in files)}
    if files:
        written["files"] = files
    return written


def _lines(case, text):
    lines = [line for line in text.splitlines() if line and not _HINT.match(line)]
    if case.guesses:
        lines = [line for line in lines if not line.startswith(_GUESSED_LINES)]
    return Counter(lines)
