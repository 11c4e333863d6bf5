"""The cases that are recorded from each release. Those of a group run in order, on one copy of the first store.

A recording replays the cases that it names, so add cases freely, and never change or remove one.
"""

import json
import math
from datetime import date, timedelta

from tests.promises.stage import TODAY, Case
from tests.support import log_entry

# Wording, scores, sizes and timings, wherever they are.
LOOSE = {"message", "fix", "reason", "error", "warnings", "git_hook", "score", "parts", "tokens", "ms", "event_id"}
LOOSE |= {"advice", "place", "index_bytes", "vector_bytes"}
GROWING = {"+", "advice", "checks", "changed", "records"}
WITH_MODEL = {"meaning"}


def command(line, **options):
    return Case("command", line, **options)


def plain(line, **options):
    """Output for people, which may come to name more entries."""
    return Case("command", line, growing=("mentions",), **options)


def capture(event, **options):
    return command("capture", stdin=json.dumps(event), guesses=True, **options)


def hook(event, *, env=None, write=None, look_for=(), view=None, **payload):
    options = {"env": env or {}, "write": write or {}, "look_for": look_for, "view": view}
    return Case("hook", {"hook_event_name": event, **payload}, growing=("mentions",), guesses=True, **options)


def tool(name, arguments=None, **options):
    return Case("mcp", ("tools/call", {"name": name, "arguments": arguments or {}}), **options)


def only(key, *fields):
    """A view of one list in an answer, with some fields of each item."""
    return lambda answer: {key: [{field: item[field] for field in fields} for item in answer[key]]}


def count(key):
    return lambda answer: {key: len(answer[key])}


def _entry_text(answer):
    return {"text": answer["entry"]["text"]}


def _hundreds_of_tokens(text):
    """Notes that overflow fill their budget to within a line, however they are worded."""
    return {"tokens, rounded up": 100 * math.ceil(len(text.encode()) / 400)}


def _without_wording(value, key=None, definitions=None):
    """Schemas without their descriptions, and with each definition in the place that refers to it."""
    if isinstance(value, list):
        return [_without_wording(item, None, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    definitions = value.get("$defs", definitions)
    value = definitions[value["$ref"].rpartition("/")[2]] if "$ref" in value else value
    kept = [name for name in value if key == "properties" or name not in ("description", "title", "$defs")]
    return {name: _without_wording(value[name], name, definitions) for name in kept}


def _no_notes(answer):
    """Which notes a prompt brings is a matter of ranking, unless one is a direct hit."""
    reply = answer["hookSpecificOutput"]
    context = reply["additionalContext"].rpartition("</budmem-notes>")[2]
    return answer | {"hookSpecificOutput": reply | {"additionalContext": context}}


def _log(days_ago, *entries):
    day = date.fromisoformat(TODAY) - timedelta(days=days_ago)
    return {f"memory/{day}.md": "\n".join([f"# {day} Learnings\n", *entries])}


def _transcript(*texts):
    turns = ({"type": "user", "origin": {"kind": "human"}, "message": {"role": "user", "content": t}} for t in texts)
    return {"../transcript.jsonl": "".join(json.dumps(turn) + "\n" for turn in turns)}


def _touch(path, **options):
    return hook("PostToolUse", tool_name="Read", tool_input={"file_path": path}, **options)


# What budmem derives for a text is a guess that may improve, so a case gives these, or records only their types.
FIELDS = "--category convention --service general --tag given"
DERIVED = {"loose": ("category", "tags", "services"), "growing": ("tags", "services")}
CONFLICTING = "Never use structlog for logging in Python services."
SIMILAR = "Always use structlog for logging in the Python services."
SECRET = "The staging password is hunter2hunter2"
EVENT = {"event_type": "decision", "title": "Queues", "summary": "We chose SQS for background jobs.", "tags": ["sqs"]}
COMMIT = ("add -A", "commit -qm Change")

reading = {
    "version": plain("--version", look_for=("budmem",)),
    "no command": plain(""),
    "unknown command": command("frobnicate"),
    "status": command("status --json"),
    "stats": command("stats --json"),
    "review": command("review --json", growing=("findings",)),
    "list": command("list --json"),
    "list with all and limit": command("list --all --until 2026-03-02 --limit 2 --json"),
    "list by category and service": command("list --category correction --category preference --service api --json"),
    "list by tag and distance": command("list --tag retries --tag loose --since 7d --json"),
    "list with a bad date": command("list --since 03/04/2026 --json"),
    "show by the start of an id": command("show link --detail files --json"),
    "show for people": plain("show linked22", look_for=("Order ids are integers.", "CREATE TABLE")),
    "show an unknown id": command("show nosuchid --json"),
    "search": command("search structlog --explain --json"),
    "search leaves out the superseded": command("search npm --tag npm --json"),
    "search with all, from stdin": command("search - --tag npm --all --mode keyword --json", stdin="npm"),
    "search in the archive": plain("search thumbnails", look_for=("Thumbnails are cached for two hours",)),
    "search with a bad mode": command("search structlog --mode magic"),
    "context": command("context --json", look_for=("<budmem-notes>", "adding jitter")),
    "context in titles": command("context --detail titles", look_for=("Retry storm", "adding jitter")),
    "context for a file": plain("context --file app/schema.sql --detail files", look_for=("CREATE TABLE orders",)),
    "export": command("export"),
    "export to a file": command("export --output ../export.jsonl --json", loose=("path",)),
    "watch": Case("first_line", "watch --json"),
    "no store": command("--store ../nowhere list --json"),
    "review dismissing": command("review --dismiss vzilibst --json"),
    "review a bad kind": command("review --kind nosuchkind"),
    "a bad setting": command("status --json", env={"BUDMEM_ARCHIVE_DAYS": "soon"}),
}

adding = {
    "add": command(f"add 'Ship releases on Mondays' {FIELDS} --json"),
    "add with every field": command(
        "add - --title Invoices --category architecture --service api --service worker --tag pdf --tag billing"
        " --link app/schema.sql:1 --importance 5 --date 2026-12-01 --json",
        stdin="Invoices are rendered as PDF.\n\nThe worker does it.\n",
    ),
    "add as a dry run": command(
        "add --file ../note.txt --dry-run --json",
        write={"../note.txt": "Feature flags live in LaunchDarkly"},
        loose=("id", "line", "end_line", *DERIVED["loose"]),
        growing=DERIVED["growing"],
    ),
    "add a duplicate": command("add 'order ids  are integers.' --force --json"),
    "add a conflict": command(f"add '{CONFLICTING}' --json"),
    "add a similar text": command(f"add '{SIMILAR}' --json"),
    "add by force": command(f"add '{SIMILAR}' {FIELDS} --force --json"),
    "add by merging": command("add 'They start at 1000.' --merge linked22 --tag orders --json"),
    "add superseding": command(f"add 'Use bun for installs.' {FIELDS} --supersedes nj6xtbgx --json"),
    "add with two answers": command("add Anything --force --merge linked22"),
    "add without a text": command("add"),
    "add a blank text": command("add ' ' --json"),
    "add a secret": command(f"add '{SECRET}, and the SSN is 536-22-1947' --title Staging {FIELDS} --json"),
    "add a secret when blocked": command(f"add '{SECRET}' --json", env={"BUDMEM_SECRETS": "block"}),
    "add a random string": command(
        f"add 'Webhook q8Zr3LmX0vTb7KpWn2YdHs5JcF9gAe4U' --title Webhook {FIELDS} --json", view=_entry_text
    ),
    "add to a team log": command(f"add 'Deploys need two approvals' {FIELDS} --json", env={"BUDMEM_TEAM_LOGS": "1"}),
    "add to the personal store": command(f"add --global 'I like short commit subjects' {FIELDS} --json"),
    "search sees the personal store": command("search 'commit subjects' --limit 1 --json"),
    "log": command("log --kind add --kind secret --json", loose=("ids",)),
}

changing = {
    "promote without an id": command("promote --json"),
    "promote": command("promote linked22 --json"),
    "promote by words, to a section": command("promote jitter --section 'Hard lessons' --json"),
    "promote an unknown id": command("promote nosuchid --json"),
    "edit both copies": command(
        "edit gs2s --text 'Log with structlog everywhere.' --title Logging --category pattern --service api"
        " --tag logs --link app/ --importance 4 --json"
    ),
    "edit by merging": command("edit v75z4sdc --merge 5nxpftvp --json"),
    "edit with a bad importance": command("edit linked22 --importance 9"),
    "forget without a yes": command("forget installs --json"),
    "forget": command("forget sm5gtjup --yes --json"),
    "forget an unknown id": command("forget nosuchid --yes --json"),
    "check the change": command("check --base HEAD --json", loose=("base",)),
    "review retiring": command("review --retire nj6xtbgx --json"),
    "review an unknown id": command("review --retire nosuchid --json"),
    "prune after six days": command("clean --prune --json", git=COMMIT, today="2026-12-31"),
    "prune without a yes": command("clean --prune --json", today="2027-01-01"),
    "prune": command("clean --prune --yes --json", today="2027-01-01"),
    "clean as a dry run": command("clean --days 300 --dry-run --json"),
    "clean": command("clean --json"),
}

flushing = {
    "flush with a waiting inbox": command("flush --json"),
    "flush accepting": command("flush --accept pobg6s4w --json", view=only("results", "status"), guesses=True),
    "flush an unknown id": command("flush --accept nosuchid --json"),
    "flush without a yes": command(
        "flush --json", stdin="[pattern/api] Paginate with cursors\n", view=count("results")
    ),
    "flush lines": command(
        "flush --yes --json",
        stdin=f"[architecture/api] Invoices are rendered as PDF\nOrder ids are integers.\n{CONFLICTING}\n",
        loose=("tags",),
        growing=("tags",),
        guesses=True,
    ),
    "capture": capture(EVENT),
    "capture with every field": capture(
        {
            "event_type": "bugfix",
            "title": "Leaking sockets",
            "summary": "Fixed a socket leak in the uploader.",
            "content": "Close the session.",
            "status": "resolved",
            "kind": "incident",
            "importance": 50,
            "confidence": 0.6,
            "files_changed": 3,
            "has_tests": True,
            "tags": ["sockets"],
            "links": [{"path": "app/schema.sql", "line": 1}],
            "scope": {"branch_name": "main", "topic": "uploads"},
            "source_ref": "PR 31",
        }
    ),
    "the tags that capture was given": command(
        "list --tag sockets --json", view=only("entries", "title", "tags", "importance"), growing=("tags",)
    ),
    "capture a duplicate": capture(EVENT),
    "capture too little": capture(
        {"event_type": "task", "title": "Look", "summary": "Looked around.", "status": "in_progress"}
    ),
    "capture a conflict": capture({"event_type": "decision", "title": "Logging", "summary": CONFLICTING}),
    "capture a bad event": capture({"event_type": "party", "title": "Cake"}),
    "flush lists what is held": command("flush --dry-run --json", view=only("candidates", "id", "text", "action")),
    "flush declining": command("flush --decline ymluqdgu --json"),
    "flush a transcript": command(
        "flush --transcript ../transcript.jsonl --json",
        write=_transcript("No, always use uv instead of pip.", "What time is it?"),
        view=only("candidates", "id", "text", "action"),
    ),
}

_DAMAGED = f"# Notes\n\n{log_entry(SECRET, title='Staging', id='leaky222')}\n```sh\nnever closed\n"
_BASE, _OURS, _THEIRS = (log_entry(f"Use {word}", id=f"{word}2222") for word in ("ruff", "mypy", "make"))

checking = {
    "check": command("check --json"),
    "check a text": command("check --text - --json", stdin=SECRET),
    "check damage": command("check --json", write={"memory/notes.md": _DAMAGED}),
    "check what is staged": command("check --staged --json"),
    "check allowing": command("check --allow hunter2hunter2 --json"),
    "check fixing": command("check --fix --json", loose=("fixed",)),
    "check disallowing": command("check --disallow 888d99fc031541d2 --json"),
    "check the allowed": command("check --allowed --json"),
    "check an unknown base": command("check --base nowhere --json"),
    "merge": command(
        "merge-driver base.md ours.md theirs.md 7 memory/2026-12-01.md",
        write={"base.md": _BASE, "ours.md": f"{_BASE}\n{_OURS}", "theirs.md": f"{_BASE}\n{_THEIRS}"},
    ),
    "merge two edits": command(
        "merge-driver base.md ours.md theirs.md",
        write={"ours.md": _BASE.replace("> Use", "> Run"), "theirs.md": _BASE.replace("> Use", "> Drop")},
    ),
    "resolve nothing": command("resolve --json", write=_log(1, _OURS), git=(*COMMIT, "checkout -qb side HEAD~")),
    "resolve": command("resolve --json", write=_log(1, _THEIRS), git=(*COMMIT, "merge main")),
}

_SETTINGS = {".claude/settings.json": '{"model": "opus", "permissions": {"allow": ["Bash(ls)"]}}\n'}
_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PreCompact", "Stop", "SessionEnd")
# The command and the matcher are an installation's own business: the hooks group holds what they answer.
_INSTALLED = {"loose": ("command", "matcher", "timeout"), "growing": ("allow", "hooks", *_EVENTS)}

setting_up = {
    "doctor before init": command("doctor --json"),
    "init a new store": command("--store docs init --service api --team --json"),
    "index without the model": command("index --rebuild --json"),
    "install": command("install --json", write=_SETTINGS, **_INSTALLED),
    "install the rest": command("install --mcp --agents --git-hook --pointer AGENTS.md --json"),
    "uninstall": command("uninstall --json"),
    "install for the user": command("install --user --json", **_INSTALLED),
    "uninstall for the user": command("uninstall --user --json"),
    "install over broken settings": command("install --json", write={".claude/settings.json": "{"}),
}

_ROW = {"schema_version": 1, "date": "2026-11-02", "time": "08:00", "category": "pattern", "tags": ["given"]}
_ROW |= {"services": ["api"]}
_NEW = json.dumps(_ROW | {"id": "cursors2", "title": "Paging", "text": "Paginate with cursors."})
_CLASH = json.dumps(_ROW | {"id": "clashing", "title": "Logging", "text": CONFLICTING})
_REWORDED = json.dumps(_ROW | {"id": "linked22", "text": "Each basket expires after a week."})

exchanging = {
    "import as a dry run": command("import - --dry-run --json", stdin=f"{_NEW}\n{_REWORDED}\n"),
    "import a bad row": command("import - --json", stdin=f"{_NEW}\nnot JSON\n"),
    "import a conflict": command("import - --json", stdin=f"{_NEW}\n{_CLASH}\n"),
    "import skipping": command("import - --skip --only clashing --json", stdin=_CLASH),
    "import a newer format": command("import - --json", stdin='{"schema_version": 999, "text": "From afar"}'),
    "import markdown": command(
        "import ../notes.md --json",
        write={"../notes.md": f"# Notes\n\n{log_entry('Backups run hourly', service='api', tags='given')}"},
    ),
    "import a missing file": command("import ../missing.jsonl --json"),
    "sync notes as a dry run": command("sync notes --dry-run --json"),
    "sync notes with no remote": command("sync notes --remote --json"),
    "sync notes": command(
        "sync notes --remote --json", git=("init -q --bare ../origin.git", "remote add origin ../origin.git")
    ),
    "sync mem0 without a key": command("sync mem0 --json"),
    "sync with nothing": command("sync elsewhere"),
}

_DAYS = {}
for _age in (6, 7, 8, 29, 30, 31):
    _DAYS |= _log(_age, log_entry(f"Written {_age} days ago", id=f"aged{_age:04}"))
_CROWD = _log(0, *(log_entry(f"Widget {n} is blue", links="app/widget.py", id=f"blue{n:04}") for n in range(400)))
_JOURNAL = {".git/budmem/log.jsonl": '{"time": "2026-12-25T16:31:00+00:00", "kind": "add", "ids": []}\n' * 60}


def _budget(line, **options):
    return command(f"{line} --json", view=lambda answer: _hundreds_of_tokens(answer["text"]), **options)


defaults = {
    "days of context": command("context --json", write=_DAYS, view=only("entries", "id")),
    "days to promote from": command("promote --json", view=only("candidates", "id")),
    "days until the archive": command("clean --dry-run --json", view=only("archived", "date")),
    "days as a setting": command(
        "clean --dry-run --json", env={"BUDMEM_ARCHIVE_DAYS": "7"}, view=only("archived", "date")
    ),
    "budget of the store": _budget("context", write=_CROWD),
    "budget as an option": _budget("context --budget 500"),
    "budget": _budget("context", write={"budmem.toml": ""}),
    "hits": command("search widget --json", view=count("hits")),
    "entries": command("list --json", view=count("entries")),
    "records": command("log --json", write=_JOURNAL, view=count("records")),
    "hits of the tool": tool("memory_search", {"query": "widget"}, view=lambda text: {"hits": text.count("blue0")}),
    "budget of the tool": tool("memory_context", view=_hundreds_of_tokens),
}

_REPLACED = {"uv": "pip", "httpx": "urllib", "ruff": "flake8", "podman": "docker"}
_CORRECTIONS = [f"No, always use {new} instead of {old}." for new, old in _REPLACED.items()]
_INBOX = command("flush --dry-run --json", view=only("candidates", "id", "text", "action"))

hooks = {
    "a direct hit": hook("UserPromptSubmit", prompt="Do we use structlog for logging in Python services?"),
    "start": hook("SessionStart", source="startup", look_for=("<budmem-notes>", "pobg6s4w", "tgszedop", "4ciwrrbi")),
    "a linked file": _touch("app/schema.sql", look_for=("Order ids are integers.",)),
    "the same file again": _touch("app/schema.sql"),
    "a file for a subagent": _touch("app/schema.sql", agent_id="sub"),
    "a marked prompt": hook("UserPromptSubmit", prompt="remember: deploys stop on Fridays", view=_no_notes),
    "a correction": hook("UserPromptSubmit", prompt=_CORRECTIONS[0], look_for=("uv instead of pip",), view=_no_notes),
    "compaction": hook("PreCompact", write=_transcript(*_CORRECTIONS[:2])),
    "the inbox after compaction": _INBOX,
    "a file after compaction": _touch("app/schema.sql"),
    "stop": hook("Stop", write=_transcript(*_CORRECTIONS[:3])),
    "end, switched off": hook("SessionEnd", write=_transcript(*_CORRECTIONS), env={"BUDMEM_HOOK_SESSION_END": "0"}),
    "the inbox after stop": _INBOX,
    "end": hook("SessionEnd", reason="exit"),
    "the inbox at the end": _INBOX,
    "all switched off": hook("SessionStart", session_id="two", env={"BUDMEM_HOOKS": "0"}),
    "start, switched off": hook("SessionStart", session_id="three", env={"BUDMEM_HOOK_SESSION_START": "0"}),
    "prompt, switched off": hook(
        "UserPromptSubmit", prompt="remember: tabs are banned", env={"BUDMEM_HOOK_USER_PROMPT_SUBMIT": "0"}
    ),
    "file, switched off": _touch("app/schema.sql", session_id="four", env={"BUDMEM_HOOK_POST_TOOL_USE": "0"}),
    "start with a bad setting": hook("SessionStart", session_id="five", env={"BUDMEM_SECRETS": "maybe"}),
    "an unknown event": hook("NoSuchEvent"),
    "no JSON": command("hook --no-such-flag", stdin="{"),
    "log of what was given": command("log --kind inject --json", loose=("ids",), growing=("ids",)),
}

_GIVEN = {"category": "convention", "services": ["api"], "tags": ["given"]}

mcp = {
    "tools": Case("mcp", ("tools/list", {}), view=_without_wording, growing=("tools", "enum", "anyOf")),
    "search": tool("memory_search", {"query": "structlog"}, look_for=("in Python services", "<budmem-notes>")),
    "search in titles": tool("memory_search", {"query": "jitter", "detail": "titles"}, look_for=("adding jitter",)),
    "search leaves out the superseded": tool("memory_search", {"query": "npm", "tag": "npm"}),
    "search the superseded": tool("memory_search", {"query": "npm", "tag": "npm", "include_superseded": True}),
    "search with filters": tool(
        "memory_search",
        {"query": "order", "category": "architecture", "service": "api", "since": "2026-03-04", "until": "2026-03-04"},
    ),
    "search with an unknown argument": tool("memory_search", {"query": "npm", "colour": "red"}),
    "search with a bad limit": tool("memory_search", {"query": "npm", "limit": 0}),
    "get": tool("memory_get", {"id": "lwvb"}, look_for=("adding jitter", "PR 12", "0.92", "memory/2026-12-25.md:3")),
    "get with files": tool("memory_get", {"id": "linked22", "detail": "files"}, look_for=("CREATE TABLE orders",)),
    "get an unknown id": tool("memory_get", {"id": "nosuchid"}),
    "context": tool("memory_context", look_for=("adding jitter",)),
    "context for a file": tool("memory_context", {"file": "app/schema.sql"}, look_for=("CREATE TABLE orders",)),
    "context for a query": tool("memory_context", {"query": "thumbnails"}, growing=("mentions",)),
    "status": tool("memory_status", growing=("mentions",)),
    "add": tool("memory_add", {"text": "Ship releases on Mondays", **_GIVEN}),
    "what add wrote": command("list --since today --json"),
    "add a duplicate": tool("memory_add", {"text": "Order ids are integers."}),
    "add a conflict": tool("memory_add", {"text": CONFLICTING}),
    "add by force": tool(
        "memory_add", {"text": SIMILAR, "title": "Logs", "links": ["app/"], "importance": 4, "force": True, **_GIVEN}
    ),
    "add by merging": tool("memory_add", {"text": "They start at 1000.", "merge": "linked22", "tags": ["orders"]}),
    "add superseding": tool(
        "memory_add", {"text": "Use bun for installs.", "supersedes": "nj6xtbgx", **_GIVEN}, growing=("mentions",)
    ),
    "add a secret": tool("memory_add", {"text": SECRET, "title": "Staging", **_GIVEN}, look_for=("hunter2",)),
    "promote": tool("memory_promote", {"id": "lwvbmkhh"}),
    "promote to a section": tool("memory_promote", {"id": "linked22", "section": "Data"}),
    "forget": tool("memory_forget", {"id": "4ciwrrbi"}),
    "forget an unknown id": tool("memory_forget", {"id": "nosuchid"}),
    "capture": tool("memory_capture_event", EVENT, guesses=True),
    "capture a conflict": tool("memory_capture_event", EVENT | {"summary": "Never ship releases on Mondays"}),
    "capture without a text": tool("memory_capture_event", {"event_type": "task", "title": "Nothing"}),
}

meaning = {
    "init": command("init --json"),
    "index": command("index --json"),
    "search by meaning": command("search 'how long do we keep image previews?' --limit 1 --explain --json"),
    "doctor": command("doctor --json"),
}

GROUPS = {
    "reading": reading,
    "adding": adding,
    "changing": changing,
    "flushing": flushing,
    "checking": checking,
    "setting-up": setting_up,
    "exchanging": exchanging,
    "defaults": defaults,
    "hooks": hooks,
    "mcp": mcp,
    "meaning": meaning,
}
