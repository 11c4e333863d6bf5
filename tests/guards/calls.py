"""Save guards as a person types them, and send tool calls to the hook."""

import json
import time
from dataclasses import dataclass
from itertools import count

from budmem.agents.hooks import respond
from tests.support import Project, log_entry

ID = "k3f6a2xq"
RULE = "Use uv for dependencies, never pip"
_NUMBERS = count()


def guarded(text=RULE, *, id=ID, **fields):
    """`command="pip install"` becomes a line of `Forbid command`. `within` stands for `in`."""
    lines = {}
    for name, value in fields.items():
        label = (
            f"forbid {name.replace('within', 'in')}"
            if name in ("command", "edit", "texts", "within")
            else name
        )
        lines[label] = value if label == name else ", ".join(f"`{each}`" for each in _listed(value))
    return log_entry(text, id=id, **lines)


def _listed(value):
    return [value] if isinstance(value, str) else value


@dataclass
class Agent:
    project: Project

    def save(self, *entries, **fields):
        self.project.write_log(*entries or [guarded(**fields)])
        return self

    def payload(self, tool, cwd=".", **given):
        event = {
            "hook_event_name": "PreToolUse",
            "session_id": "one",
            "tool_use_id": str(next(_NUMBERS)),
        }
        return json.dumps(
            event | {"cwd": str(self.project.root / cwd), "tool_name": tool, "tool_input": given}
        )

    def calls(self, tool, cwd=".", **given):
        """The reason for a denial, or nothing if the call goes through."""
        if not (line := respond(self.payload(tool, cwd, **given).encode(), ["hook"], time.time())):
            return ""
        (answer,) = json.loads(line).values()
        reason = answer.pop("permissionDecisionReason")
        assert answer == {"hookEventName": "PreToolUse", "permissionDecision": "deny"} and reason
        return reason

    def runs(self, command, cwd="."):
        return self.calls("Bash", cwd, command=command)

    def writes(self, path, content="x"):
        return self.calls("Write", file_path=str(self.project.root / path), content=content)

    def edits(self, path, old, new, **more):
        return self.calls(
            "Edit", file_path=str(self.project.root / path), old_string=old, new_string=new, **more
        )
