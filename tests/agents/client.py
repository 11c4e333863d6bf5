"""The real Claude Code client, with an environment of its own, a scratch home, a made-up key and only loopback."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Read on import, since each test runs without the BUDMEM_ variables.
CLAUDE = os.environ.get("BUDMEM_TEST_CLAUDE") and os.path.abspath(os.environ["BUDMEM_TEST_CLAUDE"])

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_QUIET = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")


def why_it_cannot_run():
    if not CLAUDE:
        return "BUDMEM_TEST_CLAUDE does not name a Claude Code executable installed from npm"
    if not shutil.which(CLAUDE):
        return f"{CLAUDE} is not an executable"
    if missing := [name for name in ("unshare", "ip") if not shutil.which(name, path=_SYSTEM_PATH)]:
        return f"isolating the client needs Linux with {' and '.join(missing)}"
    trial = subprocess.run([*_ISOLATED, "true"], env={"PATH": _SYSTEM_PATH}, capture_output=True, text=True)
    return f"no private network can be made: {trial.stderr.strip()}" if trial.returncode else None


def says(text, **more):
    return {"type": "text", "text": text, **more}


def uses(tool, tokens=50, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments, "tokens": tokens}


@dataclass
class Run:
    output: str
    requests: list

    def text(self, number):
        """All that the model was sent in a request."""
        return "\n".join(_strings(self.requests[number]))

    def results(self):
        blocks = (block for message in self.requests[-1] for block in message["content"] if isinstance(block, dict))
        return [block for block in blocks if block["type"] == "tool_result"]


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class Client:
    def __init__(self, home):
        (home / ".claude").mkdir(exist_ok=True)
        self.home = home
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{_SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "HOME": str(home),
            "TMPDIR": str(home),
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_API_KEY": "not-a-real-key",
            "DISABLE_AUTOUPDATER": "1",
            **dict.fromkeys(_QUIET, "1"),
            **{name: os.environ[name] for name in ("HF_HOME", "BUDMEM_MODEL") if name in os.environ},
        }

    def run(self, folder, *arguments, script=()):
        done = subprocess.run(
            [*_ISOLATED, sys.executable, Path(__file__).with_name("scripted_api.py")],
            cwd=folder,
            env=self.environment,
            input=json.dumps({"command": [CLAUDE, *map(str, arguments)], "script": list(script)}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert result["status"] == 0, result["output"]
        return Run(result["output"], result["requests"])

    def ask(self, folder, prompt, *script, flags=()):
        """In print mode nobody can approve anything, so a call that needs approval fails."""
        return self.run(folder, "-p", prompt, "--permission-mode", "default", *flags, script=script)
