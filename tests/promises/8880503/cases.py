"""What the docs of release 8880503 show. The cases of a group run in order, on one copy of its store."""

import json

from tests.promises.case import Case, hook, tool
from tests.support import log_entry

ENTRY = (
    "id title text path date time category services tags links importance promoted superseded log_path"
    " confidence source kind scope supersedes stale section origin"
)
LINES = "line end_line"
FIELDS = "--category convention --service general --tag given"
CONFLICTING = "Never use structlog for logging in Python services."
SIMILAR = "Always use structlog for logging in the Python services."
SECRET = "The staging password is hunter2hunter2"
EVENT = {"event_type": "decision", "title": "Queues", "summary": "We chose SQS for background jobs."}
COMMIT = ("add -A", "commit -qm Change")


def whole(line, keys="", **options):
    """A case that records every key of the entries in its answer."""
    return Case(f"{line} --json", keys=f"{keys} {ENTRY}", types=f"score {LINES}", **options)


def listing(line, **options):
    return Case(f"{line} --json", keys="entries hits id", **options)


def add(arguments, **options):
    keys = "status entry matches relation id text path"
    return Case(f"add {arguments} --json", keys=keys, types="score", **options)


def findings(line, **options):
    return Case(f"{line} --json", keys="findings kind path line ids", types="id message", **options)


def capture(event):
    keys = "event_type signal_score promotion_threshold promoted_memory_id status"
    return Case("capture", stdin=json.dumps(event), keys=keys, types="event_id", guesses=True)


def inbox(line="flush --dry-run", **options):
    return Case(f"{line} --json", keys="candidates text action", types="id reason", **options)


def imported(arguments, **options):
    return Case(f"import {arguments} --json", keys="results status id path line", types="error", **options)


def transcript(*texts):
    turns = ({"type": "user", "origin": {"kind": "human"}, "message": {"role": "user", "content": t}} for t in texts)
    return {"../transcript.jsonl": "".join(json.dumps(turn) + "\n" for turn in turns)}


reading = {
    "version": Case("--version"),
    "unknown command": Case("frobnicate"),
    "no store": Case("--store ../nowhere list"),
    "status": Case("status", look_for=("Project Conventions", "lwvbmkhh")),
    "stats": Case("stats", look_for=("architecture", "2026-03")),
    "list": listing("list"),
    "list with all and limit": whole("list --all --until 2026-03-02 --limit 2", "entries"),
    "list by category and service": listing("list --category correction --category preference --service api"),
    "list by tag and distance": listing("list --tag retries --tag loose --since 7d"),
    "show by the start of an id": whole("show link"),
    "show with files": Case("show linked22 --detail files", look_for=("Order ids are integers.", "CREATE TABLE")),
    "show an unknown id": Case("show nosuchid"),
    "search": whole("search structlog --limit 1", "hits"),
    "search leaves out the superseded": listing("search npm --tag npm"),
    "search with all, from stdin": listing("search - --tag npm --all --mode keyword", stdin="npm"),
    "search in the archive": Case("search thumbnails", look_for=("Thumbnails are cached",)),
    "context": Case("context", look_for=("Always use structlog", "adding jitter", "tgszedop", "4ciwrrbi")),
    "context in titles": Case("context --detail titles", look_for=("Retry storm", "adding jitter")),
    "context for a file": Case("context --file app/schema.sql --detail files", look_for=("CREATE TABLE",)),
    "export to a file": Case("export --output memory.jsonl"),
    "review": findings("review --kind promote"),
    "review dismissing": Case("review --dismiss lwvbmkhh"),
    "review after that": findings("review --kind promote"),
}

adding = {
    "add": whole(f"add 'Ship releases on Mondays' {FIELDS}", "status entry matches"),
    "add with every field": whole(
        "add - --title Invoices --category architecture --service api --service worker --tag pdf --tag billing"
        " --link app/schema.sql:1 --importance 5 --date 2026-12-01",
        "status entry",
        stdin="Invoices are rendered as PDF.\n\nThe worker does it.\n",
    ),
    "add as a dry run": Case(
        "add --file ../note.txt --dry-run --json",
        write={"../note.txt": "Feature flags live in LaunchDarkly"},
        keys="status entry text",
    ),
    "add a duplicate": add("'order ids  are integers.' --force"),
    "add a conflict": whole(f"add '{CONFLICTING}'", "status entry matches relation"),
    "add a similar text": add(f"'{SIMILAR}'"),
    "add by force": add(f"'{SIMILAR}' {FIELDS} --force"),
    "add by merging": add("'They start at 1000.' --merge linked22 --tag orders"),
    "add superseding": whole(f"add 'Use bun for installs.' {FIELDS} --supersedes nj6xtbgx", "status entry"),
    "add without a text": Case("add"),
    "add a secret": add(f"'{SECRET}' --title Staging {FIELDS}"),
    "add a secret when blocked": Case(f"add '{SECRET}'", env={"BUDMEM_SECRETS": "block"}),
    "log": Case("log --kind secret", look_for=("password", "redact", "hunter2")),
    "add to a team log": add(f"'Deploys need two approvals' {FIELDS}", env={"BUDMEM_TEAM_LOGS": "1"}),
    "add to the personal store": Case("add --global 'Tabs are eight wide'"),
    "search sees the personal store": Case("search tabs --json", keys="hits text origin"),
}

changing = {
    "promote without an id": Case("promote --json", keys="promoted candidates id"),
    "promote": whole("promote linked22", "candidates"),
    "promote by words, to a section": Case("promote jitter --section 'Hard lessons'"),
    "edit both copies": whole(
        "edit gs2s --text 'Log with structlog everywhere.' --title Logging --category pattern --service api"
        " --tag logs --link app/ --importance 4",
        "entry",
    ),
    "edit clearing a list": Case("edit gs2s --tag '' --json", keys="entry tags"),
    "edit by merging": Case("edit v75z4sdc --merge 5nxpftvp --json", keys="entry id text"),
    "edit with a bad importance": Case("edit linked22 --importance 9"),
    "forget without a yes": Case("forget pnpm --json", keys="forgotten matches id"),
    "forget": whole("forget sm5gtjup --yes", "forgotten matches"),
    "check the change": Case("check --base HEAD", look_for=("Log with structlog everywhere.",)),
    "review retiring": Case("review --retire nj6xtbgx"),
    "prune after six days": Case("clean --prune --yes", git=COMMIT, today="2026-12-31"),
    "prune without a yes": Case("clean --prune", today="2027-01-01"),
    "prune": Case("clean --prune --yes", today="2027-01-01"),
    "clean as a dry run": Case("clean --days 300 --dry-run", look_for=("2026-03-02", "2026-03-04")),
    "clean": Case("clean --days 300"),
}

flushing = {
    "flush with a waiting inbox": inbox("flush"),
    "flush accepting": Case("flush --accept p6rif76p", guesses=True),
    "flush declining": Case("flush --decline 7tfqcg4j --decline ymluqdgu --decline g3r4aw2v"),
    "flush after that": inbox(),
    "flush lines without a yes": Case("flush", stdin="[pattern/api] Paginate with cursors\n"),
    "flush lines": Case(
        "flush --yes",
        stdin=f"[architecture/api] Invoices are rendered as PDF\nOrder ids are integers.\n{CONFLICTING}\n",
        guesses=True,
    ),
    "flush a transcript": inbox(
        "flush --transcript ../transcript.jsonl",
        write=transcript("No, always use ruff instead of flake8.", "What time is it?"),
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
    "capture a duplicate": capture(EVENT),
    "capture too little": capture(
        {"event_type": "task", "title": "Look", "summary": "Looked around.", "status": "in_progress"}
    ),
    "capture a conflict": capture(EVENT | {"title": "Orders", "summary": "Order ids are never integers."}),
    "capture a bad event": capture({"event_type": "party", "title": "Cake"}),
}

DAMAGED = f"# Notes\n\n{log_entry(SECRET, title='Staging', id='leaky222')}\n```sh\nnever closed\n"
LOG = "memory/2026-12-27.md"
OURS, THEIRS = (f"# 2026-12-27 Learnings\n\n{log_entry(f'Use {word}', id=f'{word}2222')}" for word in ("mypy", "make"))

checking = {
    "check a text": Case("check --text - --json", stdin=SECRET, keys="findings kind"),
    "check damage": Case("check --json", write={"memory/notes.md": DAMAGED}, keys="findings kind path line"),
    "check what is staged": findings("check --staged"),
    "check allowing": Case("check --allow hunter2hunter2"),
    "check fixing": Case("check --fix"),
    "check disallowing": Case("check --disallow 888d99fc031541d2"),
    "check an unknown base": Case("check --base nowhere"),
    # `init` wrote this command into the git config of each clone.
    "merge": Case(
        f"merge-driver base.md ours.md theirs.md 7 {LOG}", write={"base.md": "", "ours.md": OURS, "theirs.md": THEIRS}
    ),
    "resolve nothing": Case(
        "resolve --json", write={LOG: OURS}, git=(*COMMIT, "checkout -qb side HEAD~"), keys="resolved unresolved"
    ),
    "resolve": Case("resolve --json", write={LOG: THEIRS}, git=(*COMMIT, "merge main"), keys="resolved unresolved"),
}

setting_up = {
    "doctor before init": Case("doctor"),
    "init a new store": Case("--store docs init --service api --team"),
    "index": Case("index --rebuild"),
    "install": Case("install"),
    "install the rest": Case("install --mcp --agents --git-hook --pointer AGENTS.md"),
    "uninstall": Case("uninstall"),
    "install over broken settings": Case("install", write={".claude/settings.json": "{"}),
}

ROW = {"schema_version": 1, "date": "2026-11-02", "time": "08:00", "category": "pattern"}
ROW |= {"services": ["api"], "tags": ["given"]}
NEW = json.dumps(ROW | {"id": "cursors2", "title": "Paging", "text": "Paginate with cursors."})
CLASH = json.dumps(ROW | {"id": "clashing", "title": "Logging", "text": CONFLICTING})
REWORDED = json.dumps(ROW | {"id": "linked22", "text": "Each basket expires after a week."})

exchanging = {
    "import as a dry run": imported("- --dry-run", stdin=f"{NEW}\n{REWORDED}\n"),
    "import a bad row": imported("-", stdin=f"{NEW}\nnot JSON\n"),
    "import a conflict": imported("-", stdin=f"{NEW}\n{CLASH}\n"),
    "import skipping": imported("- --skip --only clashing", stdin=CLASH),
    "import a newer format": Case("import -", stdin='{"schema_version": 999, "text": "From afar"}'),
    "import markdown": Case(
        "import ../notes.md",
        write={"../notes.md": f"# Notes\n\n{log_entry('Backups run hourly', service='api', tags='given')}"},
    ),
    "sync notes": Case("sync notes --remote", git=("init -q --bare ../origin.git", "remote add origin ../origin.git")),
    "sync mem0 without a key": Case("sync mem0 --json", types="warnings"),
}

READ = {"tool_name": "Read", "tool_input": {"file_path": "app/schema.sql"}}
CORRECTIONS = ["No, always use ruff instead of flake8.", "No, always use podman instead of docker."]

hooks = {
    "a prompt": hook(
        "UserPromptSubmit", {"prompt": "Do we use structlog for logging in Python services?"}, look_for=("gs2s5sud",)
    ),
    "start": hook("SessionStart", {"source": "startup"}, look_for=("lwvbmkhh", "p6rif76p", "tgszedop", "4ciwrrbi")),
    "a linked file": hook("PostToolUse", READ, look_for=("linked22",)),
    "the same file again": hook("PostToolUse", READ, look_for=("linked22",)),
    "the same file for a subagent": hook("PostToolUse", READ | {"agent_id": "sub"}, look_for=("linked22",)),
    "a marked prompt": hook("UserPromptSubmit", {"prompt": "remember: deploys stop on Fridays"}),
    "a correction": hook("UserPromptSubmit", {"prompt": CORRECTIONS[0]}, look_for=("ruff instead of flake8",)),
    "stop": hook("Stop", write=transcript(*CORRECTIONS)),
    "the inbox after that": Case("flush --dry-run", look_for=tuple(CORRECTIONS)),
    "all switched off": hook("SessionStart", {"session_id": "two"}, env={"BUDMEM_HOOKS": "0"}, look_for=("gs2s5sud",)),
    "one switched off": hook(
        "UserPromptSubmit", {"prompt": "remember: tabs are banned"}, env={"BUDMEM_HOOK_USER_PROMPT_SUBMIT": "0"}
    ),
    "no JSON": Case("hook", stdin="{"),
}

GIVEN = {"category": "convention", "services": ["api"], "tags": ["given"]}

mcp = {
    "search": tool("memory_search", {"query": "structlog", "limit": 1}, look_for=("in Python services",)),
    "search in titles": tool(
        "memory_search", {"query": "jitter", "detail": "titles"}, look_for=("Retry storm", "adding jitter")
    ),
    "search the superseded": tool(
        "memory_search", {"query": "npm", "tag": "npm", "include_superseded": True}, look_for=("tgszedop",)
    ),
    "search with filters": tool(
        "memory_search",
        {"query": "order", "category": "architecture", "service": "api", "since": "2026-03-04", "until": "2026-03-04"},
        look_for=("linked22",),
    ),
    "get": tool("memory_get", {"id": "lwvb"}, look_for=("adding jitter", "PR 12")),
    "get with files": tool("memory_get", {"id": "linked22", "detail": "files"}, look_for=("CREATE TABLE",)),
    "get an unknown id": tool("memory_get", {"id": "nosuchid"}),
    "context": tool("memory_context", {"budget": 1000}, look_for=("adding jitter",)),
    "context for a file": tool("memory_context", {"file": "app/schema.sql"}, look_for=("linked22",)),
    "context for a query": tool("memory_context", {"query": "thumbnails"}, look_for=("6lttfow6",)),
    "status": tool("memory_status", look_for=("lwvbmkhh",)),
    "add": tool("memory_add", {"text": "Ship releases on Mondays", **GIVEN}),
    "add a conflict": tool("memory_add", {"text": CONFLICTING}, look_for=("gs2s5sud",)),
    "add by force": tool(
        "memory_add", {"text": SIMILAR, "title": "Logs", "links": ["app/"], "importance": 4, "force": True, **GIVEN}
    ),
    "add by merging": tool("memory_add", {"text": "They start at 1000.", "merge": "linked22", "tags": ["orders"]}),
    "add superseding": tool("memory_add", {"text": "Use bun for installs.", "supersedes": "nj6xtbgx", **GIVEN}),
    "promote": tool("memory_promote", {"id": "linked22", "section": "Data"}),
    "forget": tool("memory_forget", {"id": "4ciwrrbi"}),
    "capture": tool("memory_capture_event", EVENT, keys="signal_score promoted_memory_id status", guesses=True),
}

MODEL = {"BUDMEM_MODEL": ""}  # the default one

meaning = {
    "init": Case("init", env=MODEL),
    "search": listing("search 'how long do we keep image previews?' --limit 1", env=MODEL),
    "search by rank fusion": listing("search 'cached thumbnails' --mode rrf --limit 1", env=MODEL),
    "doctor": Case("doctor", env=MODEL),
}

GROUPS = {
    "reading": reading,
    "adding": adding,
    "changing": changing,
    "flushing": flushing,
    "checking": checking,
    "setting-up": setting_up,
    "exchanging": exchanging,
    "hooks": hooks,
    "mcp": mcp,
    "meaning": meaning,
}
