"""Send hook events as the client does, write transcripts as it does, and see what was kept."""

import json
import time
from dataclasses import dataclass

from budmem import Memory
from budmem.agents.hooks import respond
from budmem.store import Store
from budmem.store.local import inbox
from tests.support import Project


def turn(text):
    return (
        json.dumps(
            {
                "type": "user",
                "origin": {"kind": "human"},
                "message": {"role": "user", "content": text},
            }
        )
        + "\n"
    )


def waiting(project):
    return [item.text for item in inbox.waiting(Store(project.root))]


def stored(root):
    with Memory(root) as memory:
        return {entry.text: entry for entry in memory.entries()}


@dataclass
class Session:
    project: Project
    id: str = "one"
    said: str = ""  # the last reply's message for the user

    @property
    def transcript(self):
        return self.project.root.parent / f"{self.id}.jsonl"

    def payload(self, event, **more):
        known = {"session_id": self.id, "prompt_id": "p", "transcript_path": str(self.transcript)}
        return json.dumps(
            {**known, "cwd": str(self.project.root), "hook_event_name": event, **more}
        )

    def send(self, event, **more):
        """What the agent is told."""
        reply = json.loads(
            respond(self.payload(event, **more).encode(), ["hook"], time.time()) or "{}"
        )
        self.said = reply.get("systemMessage", "")
        output = reply.get("hookSpecificOutput", {"hookEventName": event, "additionalContext": ""})
        assert output["hookEventName"] == event
        return output["additionalContext"]

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text):
        told = self.send("UserPromptSubmit", prompt=text)
        self.record(text)
        return told

    def touch(self, path, tool="Read", **more):
        return self.send(
            "PostToolUse",
            tool_name=tool,
            tool_input={"file_path": str(self.project.root / path)},
            **more,
        )

    def record(self, *texts):
        with self.transcript.open("a", encoding="utf-8") as file:
            file.writelines(map(turn, texts))

    def denial(self, command):
        """Why a shell command is denied, if it is."""
        payload = self.payload("PreToolUse", tool_name="Bash", tool_input={"command": command})
        reply = respond(payload.encode(), ["hook"], time.time())
        return reply and json.loads(reply)["hookSpecificOutput"]["permissionDecisionReason"]
