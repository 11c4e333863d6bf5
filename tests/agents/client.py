"""The real clients, each with an environment of its own, a scratch home, a made-up key and only
loopback.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.agents.scripted_api import URL

# Read on import, since each test runs without the BUDMEM_ variables.
EXECUTABLES = {
    name: (path := os.environ.get(f"BUDMEM_TEST_{name.upper()}")) and os.path.abspath(path)
    for name in ("claude", "codex", "gemini", "copilot", "opencode")
}

_KEY = "not-a-real-key"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
)


def why_it_cannot_run(client):
    if not EXECUTABLES[client]:
        return (
            f"BUDMEM_TEST_{client.upper()} does not name that client's executable,"
            " installed from npm"
        )
    if not shutil.which(EXECUTABLES[client]):
        return f"{EXECUTABLES[client]} is not an executable"
    return why_nothing_can_be_isolated()


def why_nothing_can_be_isolated():
    if missing := [name for name in ("unshare", "ip") if not shutil.which(name, path=SYSTEM_PATH)]:
        return f"isolating a program needs Linux with {' and '.join(missing)}"
    trial = subprocess.run(
        [*ISOLATED, "true"], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True
    )
    return f"no private network can be made: {trial.stderr.strip()}" if trial.returncode else None


def says(text, **more):
    return {"type": "text", "text": text, **more}


def uses(tool, tokens=50, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments, "tokens": tokens}


@dataclass
class Run:
    output: str
    requests: list
    offered: str  # the tools of the last request
    asides: str  # the requests that offered no tools

    def text(self, number):
        """All that the model was sent in a request."""
        return "\n".join(_strings(self.requests[number]))

    def results(self):
        blocks = (
            block
            for message in self.requests[-1]
            for block in message["content"]
            if isinstance(block, dict)
        )
        return [block for block in blocks if block["type"] == "tool_result"]


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class Client:
    """Each kind has its `name`, and the steps with which its model runs a command, writes a file
    and reads one.
    """

    def __init__(self, home):
        if reason := why_it_cannot_run(self.name):
            (pytest.fail if EXECUTABLES[self.name] else pytest.skip)(reason)
        self.home = home
        self.environment = {
            "PATH": (
                f"{Path(sys.executable).parent}:{SYSTEM_PATH}:"
                f"{Path(shutil.which('node') or '/bin/').parent}"
            ),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "HOME": str(home),
            "TMPDIR": str(home),
            **{
                name: os.environ[name]
                for name in ("HF_HOME", "BUDMEM_MODEL", "XDG_CONFIG_HOME")
                if name in os.environ
            },
        }

    def run(self, folder, *arguments, script=(), typing=()):
        command = [EXECUTABLES[self.name], *map(str, arguments)]
        done = subprocess.run(
            [*ISOLATED, sys.executable, Path(__file__).with_name("scripted_api.py")],
            cwd=folder,
            env=self.environment | {"PWD": str(folder)},
            input=json.dumps({"command": command, "script": list(script), "typing": typing}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert result["status"] == 0, result["output"]
        offered = [json.dumps(request.pop("tools")) for request in result["requests"]]
        return Run(
            result["output"],
            [each.get("messages", each) for each in result["requests"]],
            "".join(offered[-1:]),
            json.dumps(result["asides"]),
        )

    def write(self, path, content):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(content if isinstance(content, str) else json.dumps(content))

    def approve(self, folder):
        """Do what `install` leaves to the user."""


class Claude(Client):
    name = "claude"

    def __init__(self, home):
        super().__init__(home)
        (home / ".claude").mkdir(exist_ok=True)
        self.environment |= {
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": _KEY,
            "DISABLE_AUTOUPDATER": "1",
            **dict.fromkeys(_QUIET, "1"),
        }

    def ask(self, folder, prompt, *script, flags=()):
        """In print mode nobody can approve anything, so a call that needs approval fails."""
        return self.run(folder, "-p", prompt, "--permission-mode", "default", *flags, script=script)

    def runs(self, command, **more):
        return uses("Bash", command=command, **more)

    def reads(self, file):
        return uses("Read", file_path=str(file))

    def delegates(self, task):
        return uses(
            "Agent",
            description="A task",
            prompt=task,
            subagent_type="general-purpose",
            run_in_background=False,
        )


class Codex(Client):
    name = "codex"

    def __init__(self, home):
        super().__init__(home)
        self.environment["SCRIPTED_KEY"] = _KEY
        provider = (
            f'{{name = "scripted", base_url = "{URL}/v1",'
            ' env_key = "SCRIPTED_KEY", wire_api = "responses"}'
        )
        self._configure(
            'model = "gpt-5.5"',
            'model_provider = "scripted"',
            f"model_providers.scripted = {provider}",
        )
        # Its sandbox puts a .git into each folder that it may write to, and other tests would find
        # one in /tmp.
        self._configure("sandbox_workspace_write.exclude_slash_tmp = true")

    def _configure(self, *lines):
        path = self.home / ".codex/config.toml"
        self.write(path, "\n".join([path.read_text() if path.exists() else "", *lines, ""]))

    def approve(self, folder):
        """The app server says what /hooks would record."""
        self._configure(f'[projects."{folder}"]', 'trust_level = "trusted"')
        calls = {
            "initialize": {"clientInfo": {"name": "tests", "version": "0"}},
            "hooks/list": {"cwds": [str(folder)]},
        }
        command = [*ISOLATED, EXECUTABLES[self.name], "app-server"]
        with subprocess.Popen(
            command, cwd=folder, env=self.environment, stdin=PIPE, stdout=PIPE, text=True
        ) as server:
            for method, parameters in calls.items():
                print(
                    json.dumps({"id": method, "method": method, "params": parameters}),
                    file=server.stdin,
                    flush=True,
                )
                result = next(
                    line["result"]
                    for line in map(json.loads, server.stdout)
                    if line.get("id") == method
                )
        for hook in result["data"][0]["hooks"]:
            self._configure(
                f'[hooks.state."{hook["key"]}"]', f'trusted_hash = "{hook["currentHash"]}"'
            )

    def ask(self, folder, prompt, *script, flags=()):
        return self.run(folder, "exec", "-s", "workspace-write", *flags, prompt, script=script)

    def runs(self, command, **more):
        return uses("exec_command", cmd=command, **more)

    def writes(self, file, line):
        return uses(
            "apply_patch", raw=f"*** Begin Patch\n*** Add File: {file}\n+{line}\n*** End Patch\n"
        )

    def reads(self, file):
        return self.runs(f"cat {file}")

    def delegates(self, task):
        return uses("spawn_agent", message=task) | {"namespace": "multi_agent_v1"}


class Gemini(Client):
    name = "gemini"

    def __init__(self, home):
        super().__init__(home)
        self.environment |= {"GEMINI_API_KEY": _KEY, "GOOGLE_GEMINI_BASE_URL": URL}
        quiet = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(
            ".gemini/settings.json",
            {"security": {"auth": {"selectedType": "gemini-api-key"}}, **quiet},
        )

    def approve(self, folder):
        self.write(".gemini/trustedFolders.json", {str(folder): "TRUST_FOLDER"})

    def ask(self, folder, prompt, *script, flags=()):
        return self.run(
            folder,
            "-m",
            "gemini-2.5-pro",
            "--approval-mode",
            "yolo",
            *flags,
            "-p",
            prompt,
            script=script,
        )

    def chat(self, folder, prompt, *script, typing):
        flags = "-m", "gemini-2.5-pro", "--approval-mode", "yolo"
        return self.run(folder, *flags, "-i", prompt, script=script, typing=typing)

    def runs(self, command, **more):
        return uses("run_shell_command", command=command, **more)

    def writes(self, file, line):
        return uses("write_file", file_path=str(file), content=f"{line}\n")

    def reads(self, file):
        return uses("read_file", file_path=str(file))

    def delegates(self, task):
        return uses("invoke_agent", agent_name="generalist", prompt=task)


class Copilot(Client):
    name = "copilot"

    def __init__(self, home):
        super().__init__(home)
        provider = {"COPILOT_PROVIDER_BASE_URL": f"{URL}/v1", "COPILOT_PROVIDER_API_KEY": _KEY}
        self.environment |= {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "scripted", **provider}

    def approve(self, folder):
        self.write(".copilot/config.json", {"trustedFolders": [str(folder)]})

    def ask(self, folder, prompt, *script, flags=()):
        return self.run(folder, "--allow-all-tools", *flags, "-p", prompt, script=script)

    def chat(self, folder, prompt, *script, typing):
        return self.run(folder, "--allow-all-tools", "-i", prompt, script=script, typing=typing)

    def runs(self, command, **more):
        return uses("bash", command=command, description="A step", **more)

    def writes(self, file, line):
        return uses("create", path=str(file), file_text=f"{line}\n")

    def reads(self, file):
        return uses("view", path=str(file))

    def delegates(self, task):
        return uses(
            "task",
            description="A task",
            prompt=task,
            agent_type="general-purpose",
            name="helper",
            mode="sync",
        )


class OpenCode(Client):
    name = "opencode"

    def __init__(self, home):
        super().__init__(home)
        offline = (
            f"OPENCODE_DISABLE_{what}" for what in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")
        )
        self.environment |= {"npm_config_offline": "true", **dict.fromkeys(offline, "1")}
        options = {"baseURL": f"{URL}/v1", "apiKey": _KEY}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": options,
            "models": {"plain": {}, "gpt-5": {}},
        }
        self.write(
            "config/opencode/opencode.json",
            {"model": "scripted/plain", "provider": {"scripted": provider}},
        )

    def ask(self, folder, prompt, *script, flags=()):
        return self.run(folder, "run", *flags, prompt, script=script)

    def runs(self, command, **more):
        return uses("bash", command=command, description="A step", **more)

    def writes(self, file, line):
        return uses("write", filePath=str(file), content=f"{line}\n")

    def reads(self, file):
        return uses("read", filePath=str(file))

    def delegates(self, task):
        return uses("task", description="A task", prompt=task, subagent_type="general")
