"""The command lines that an install writes, in each shell that an agent may give them to."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import posix_only

POWERSHELL = os.environ.get("BUDMEM_TEST_PWSH") or shutil.which("pwsh")
SHELLS = {
    "sh": ["/bin/sh", "-c"],
    "bash": ["/bin/bash", "-c"],
    "powershell": [POWERSHELL, "-NoProfile", "-NonInteractive", "-Command"],
}
# Each agent's file, its event before a tool, its shell tool, and the key that PowerShell is given.
AGENTS = {
    "claude": (".claude/settings.json", "PreToolUse", "PowerShell", "command"),
    "codex": (".codex/hooks.json", "PreToolUse", "Bash", "commandWindows"),
    "gemini": (".gemini/settings.json", "BeforeTool", "run_shell_command", "command"),
    "copilot": (".github/hooks/budmem.json", "PreToolUse", "Bash", "powershell"),
    "cursor": (".cursor/hooks.json", "preToolUse", "Shell", "command"),
}
RULE = "Never publish by hand, größer or not"

needs_powershell = pytest.mark.skipif(not POWERSHELL, reason="BUDMEM_TEST_PWSH does not name pwsh")
pytestmark = pytest.mark.usefixtures("no_model")


def installed(project, agent):
    """Install for an agent. Returns its hook before a tool, and a call that a guard forbids."""
    path, event, tool, _ = AGENTS[agent]
    project.write("MEMORY.md", "")
    project.write_log(f"## [10:00] A rule\n\n**Forbid command**: `npm publish`\n\n> {RULE}\n")
    project.run("install", "--client", agent)
    (item,) = json.loads(project.read(path))["hooks"][event]
    call = {"hook_event_name": event, "tool_name": tool, "tool_input": {"command": "npm publish"}}
    return item.get("hooks", [item])[0], json.dumps({**call, "cwd": str(project.root)})


def run(project, shell, line, event, *, has_budmem):
    folders = os.environ["PATH"].split(os.pathsep)
    others = [folder for folder in folders if not shutil.which("budmem", path=folder)]
    own = [str(Path(sys.executable).parent)] if has_budmem else []
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    done = subprocess.run(
        [*SHELLS[shell], line],
        cwd=project.root,
        env={**os.environ, **quiet, "PATH": os.pathsep.join(own + others)},
        input=event,
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check(project, shell, line, event):
    assert RULE in str(json.loads(run(project, shell, line, event, has_budmem=True)))
    assert run(project, shell, line, event, has_budmem=False) == ""


@posix_only
@pytest.mark.parametrize("agent", AGENTS)
def test_in_sh_and_bash_a_hook_answers_and_is_quiet_without_budmem(project, agent):
    hook, event = installed(project, agent)
    for shell in ("sh", "bash"):
        check(project, shell, hook["command"], event)


@needs_powershell
@pytest.mark.parametrize("agent", AGENTS)
def test_in_powershell_a_hook_answers_and_is_quiet_without_budmem(project, agent):
    hook, event = installed(project, agent)
    check(project, "powershell", hook[AGENTS[agent][-1]], event)


@needs_powershell
def test_cursors_hook_takes_an_event_that_powershell_pipes_in(project):
    hook, event = installed(project, "cursor")
    project.write("event.json", event)
    line = f"Get-Content event.json -Raw | & {{ $input | {hook['command']} }}"
    check(project, "powershell", line, "")
