"""A store, and one call of each kind that writes to it or beside it."""

import json

from budmem import Memory
from budmem.store import Store
from budmem.store.local import inbox
from tests.support import Project, log_entry

KEPT = ("Alpha rule", "Beta rule", "Gamma rule", "Zeta rule")


def _prompt(text):
    return json.dumps(
        {
            "hook_event_name": "UserPromptSubmit",
            "session_id": "s",
            "prompt_id": "TURN",
            "prompt": text,
        }
    )


EVENT = json.dumps(
    {"event_type": "decision", "title": "Queues", "summary": "We chose durable queues."}
)
# The arguments, and standard input.
WRITES = {
    "add": ("add Delta", ""),
    "supersede": ("add Delta --supersedes bbbb", ""),
    "merge": ("edit bbbb --merge cccc", ""),
    "edit": ("edit aaaa --tag reworded", ""),
    "enrich": ("enrich -", "aaaa: a task\nbbbb: a symptom"),
    "promote": ("promote bbbb", ""),
    "forget": ("forget eeee --yes", ""),
    "clean": ("clean", ""),
    "retire": ("review --retire cccccccc", ""),
    "flush": ("flush --yes", "Delta is new\nOmega comes last"),
    "accept": ("flush --accept offeredx", ""),
    "capture": ("capture", EVENT),
    "import": (
        "import -",
        '{"text": "Delta is new", "promoted": true, "path": "MEMORY.md"}\n'
        '{"text": "Omega comes last"}',
    ),
    "confirm": ("verify --confirm bbbb", ""),
    "fix": ("check --fix", ""),
    "allow a value": ("check --allow hunter2", ""),
    "init": ("init", ""),
    "install": ("install --git-hook --mcp --pointer AGENTS.md", ""),
    "publish": ("publish --to agents --to cursor", ""),
    "export": ("export --output all.jsonl", ""),
    "notes": ("sync notes", ""),
    "save a prompt": ("hook", _prompt("Remember: deploys wait for the nightly backup")),
}


def prepared(root):
    project = Project.create(root)
    project.write(
        "MEMORY.md",
        "## Project Conventions\n\n- Alpha rule <!-- id:aaaaaaaa; Forbid command: `pip` -->\n",
    )
    project.write_log(
        log_entry("Alpha rule", id="aaaaaaaa"), log_entry("Beta rule", id="bbbbbbbb"), days_ago=40
    )
    project.write_log(
        log_entry("Gamma rule", id="cccccccc"), log_entry("Epsilon", id="eeeeeeee"), days_ago=41
    )
    project.write("memory/notes.md", "- Zeta rule\n\n```\nleft open\n")
    for name in ("AGENTS.md", "all.jsonl", ".gitattributes", ".gitignore"):
        project.write(name, "# Ours\n")
    project.write(".claude/settings.json", '{"model": "ours"}\n')
    project.commit()
    inbox.put(Store(project.root), [inbox.Item("offeredx", "Releases are tagged", inbox.SAID)])
    return project


def state(project):
    """What a second run must bring about: the entries, the names of the files, and the notes."""
    with Memory(project.root) as memory:
        entries = memory.entries(include_superseded=True)
    fields = (
        "text",
        "path",
        "log_path",
        "promoted",
        "superseded",
        "stale",
        "when",
        "tags",
        "confirmed",
    )
    return (
        sorted(str([getattr(entry, name) for name in fields]) for entry in entries),
        {
            path: data
            for path, data in project.files().items()
            if not path.startswith(("memory/", "MEMORY"))
        },
        sorted(project.files()),
        project.git("for-each-ref", "--format=%(refname)", "refs/notes"),
        [item.text for item in inbox.waiting(Store(project.root))],
    )
