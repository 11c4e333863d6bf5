"""What the docs of release 5638d92 added or changed. The cases of a group run in order, on one copy of its store."""

import json

from tests.promises.case import Case, hook, tool

GUARD = "forbid_commands forbid_edits forbid_texts forbid_in"
ENTRY = (
    "id title text path date time category services tags links importance promoted superseded log_path"
    f" confidence source kind scope supersedes stale section origin when confirmed {GUARD}"
)
FIELDS = "--category convention --service general --tag given"
EVENT = {"event_type": "decision", "title": "Queues", "summary": "We chose SQS for background jobs."}

# Entries of the store.
USE_UV = "r6fpavmw"  # promoted, with cues and a Forbid command
LOCK_FILES = "62p5l6te"  # Forbid edit
KEDA = "lkwpkutj"  # has a cue
CURSORS = "qize5fgo"  # has no cue
CENTS = "xbpokmsk"  # promoted, with a cue, a link and an importance
RETIRED = "rjpwrrpt"  # promoted too
REWORDED = "qh2krwyz"  # its bullet says five times, and its log three
OUTDATED = "6w2bpeod"  # so is another entry, which is confirmed
CSS = "fdoy4qpl"  # imported from a rule file


def tried(arguments):
    return Case(f"guards {arguments} --json", keys="denied breaches id rule field pattern path found")


def shell(command, **options):
    return hook("PreToolUse", {"tool_name": "Bash", "tool_input": {"command": command}}, **options)


cues = {
    "list by kind": Case("list --kind BUG --json", keys=f"entries {ENTRY}", types="line end_line"),
    "add": Case(
        f"add 'Ship releases on Mondays' {FIELDS} --kind IDEA --when 'planning a launch' --when 'one; two' --json",
        keys="status entry kind when",
    ),
    "add with a list as one value": Case(
        """add 'Cache thumbnails' --tag '["redis", "cache"]' --json""", keys="entry tags", guesses=True
    ),
    "context for a prompt": Case("context --prompt 'jobs pile up while pods sit idle'", look_for=(KEDA,)),
    "a failed command": hook(
        "PostToolUseFailure",
        {"tool_name": "Bash", "tool_input": {"command": "make load"}, "error": "jobs pile up while pods sit idle"},
        look_for=(KEDA,),
    ),
    "enrich listing": Case("enrich --limit 50 --json", types="entries without_cues", look_for=(CURSORS, KEDA)),
    "enrich": Case(
        "enrich - --json",
        stdin=f"{CURSORS}: listing orders; a slow page\n{CURSORS}: Forbid text: `OFFSET`\n",
        keys="enriched id when forbid_texts",
        types="without_cues",
    ),
    "edit": Case(f"edit {KEDA} --when 'adding a worker' --json", keys="entry when"),
    "edit clearing": Case(f"edit {KEDA} --clear when --json", keys="entry when"),
    "capture a retired event": Case(
        "capture",
        stdin=json.dumps(EVENT | {"when": ["sending mail later"], "memory_status": "stale"}),
        keys="status",
        guesses=True,
    ),
    "enrich through MCP": tool("memory_enrich", {"cues": {KEDA: ["a queue grows"]}}),
    "add through MCP": tool(
        "memory_add",
        {"text": "Format with ruff", "when": ["tidying a file"], "forbid_commands": ["black"]},
        guesses=True,
    ),
}

guards = {
    "list": Case("guards --json", keys=f"guards id text origin path denials lifted_until {GUARD}", types="line"),
    "try a command": tried("--command 'cd api && sudo pip install httpx'"),
    "try an exception": tried("--command 'pip install httpx --dry-run'"),
    "try an edit": tried("--edit web/yarn.lock"),
    "try a text": tried("--edit api/users.py --text 'print(name)'"),
    "try a text elsewhere": tried("--edit tools/report.py --text 'print(name)'"),
    "a denied call": shell("pip install httpx", look_for=(USE_UV,)),
    "a denied call in Codex": shell("pip install requests", client="codex", look_for=(USE_UV,)),
    "guards switched off": shell("pip install rich", env={"BUDMEM_GUARDS": "0"}, look_for=(USE_UV,)),
    "allow": Case(f"allow {USE_UV} --for 10m --json", keys="guards id", types="lifted_until"),
    "a lifted guard": shell("pip install click", look_for=(USE_UV,)),
    "allow ending": Case(f"allow {USE_UV} --end --json", keys="guards id lifted_until"),
    "superseding without a terminal": Case(f"add 'Use poetry.' {FIELDS} --supersedes {USE_UV}"),
    "add a pattern that does not compile": Case("add 'No brackets' --forbid-text '('"),
    "add": Case(
        f"add 'Never force a push' {FIELDS} --forbid-command 'git push * --force' --json", keys=f"entry {GUARD}"
    ),
    "check what is staged": Case(
        "check --staged --json",
        write={"api/orders.py": "print(1)\n"},
        git=("add api",),
        keys="findings breaches kind path line ids",
    ),
    "check failing for a guard": Case("check --staged", env={"BUDMEM_GUARDS_FAIL_CHECK": "1"}),
    "edit clearing": Case(f"edit {LOCK_FILES} --clear guards --json", keys=f"entry {GUARD}"),
    "check the change": Case(
        "check --base HEAD --json", keys="guards change id path text", types="line before after outdated related"
    ),
}

tending = {
    "verify": Case("verify --json", keys="findings kind path ids", types="id line message checked unchecked"),
    "context warns": Case("context rounded", look_for=(OUTDATED, "to_cents")),
    "verify confirming": Case(f"verify --confirm {OUTDATED} --json", keys="confirmed id"),
    "verify after that": Case("verify --json", keys="findings"),
    "context leaves out the retired": Case("context", look_for=(USE_UV, RETIRED)),
    "search finds the retired": Case("search Sundays --limit 1 --json", keys="hits id stale"),
    "show gives both wordings": Case(f"show {REWORDED}", look_for=("five times", "three times")),
    "retire a promoted entry": Case(f"review --retire {USE_UV}"),
    "a retired entry guards nothing": tried("--command 'pip install httpx'"),
    "supersede a promoted entry": Case(
        f"add 'Money is stored as decimals.' {FIELDS} --supersedes {CENTS} --json", keys=f"status entry {ENTRY}"
    ),
    "a secret typed by hand": Case(
        "search staging password",
        write={"memory/notes.md": "- The staging password is hunter2hunter2\n"},
        look_for=("memory/notes.md", "hunter2"),
    ),
}

PUBLISHED = {"keys": "changed behind edited", "types": "entries warnings"}

sharing = {
    "an imported rule comes with its file": Case("context --file web/app/site.css", look_for=(CSS,)),
    "import rules": Case(
        "import --rules", write={".claude/rules/sql.md": "---\npaths: ['db/**']\n---\n\n- Name each index.\n"}
    ),
    "publish": Case("publish --to agents --json", **PUBLISHED),
    "publish checking": Case("publish --check --json", **PUBLISHED),
    "promote": Case(f"promote {CURSORS}"),
    "publish checking what is behind": Case("publish --check --json", **PUBLISHED),
    "install for other clients": Case(
        "install --client codex --client gemini --client copilot --client cursor --client opencode --mcp"
    ),
    "uninstall one client": Case("uninstall --client cursor"),
}

IN_PACKAGE = "--store packages/web"
CONFLICTING = f"'Never paginate with cursors.' {FIELDS}"

stores = {
    "init a package": Case(f"{IN_PACKAGE} init"),
    "search inherits": Case(f"{IN_PACKAGE} search paginate --limit 1 --json", keys="hits id origin store"),
    "list does not": Case(f"{IN_PACKAGE} list --json", keys="entries"),
    "add meets the parent's entries": Case(f"{IN_PACKAGE} add {CONFLICTING} --json", keys="status matches id origin"),
    "add without inheriting": Case(
        f"{IN_PACKAGE} add {CONFLICTING} --dry-run --json",
        write={"packages/web/budmem.toml": "inherit = false\n"},
        keys="status",
    ),
    "add overriding": Case(
        f"{IN_PACKAGE} add {CONFLICTING} --supersedes {CURSORS}", write={"packages/web/budmem.toml": ""}
    ),
    "the parent keeps its entry": Case(f"show {CURSORS} --json", keys="superseded"),
    "a shared store": Case(
        "search licence --limit 1 --json",
        write={"budmem.toml": 'include = ["vendor/org"]\n', "vendor/org/MEMORY.md": "- Each file names its licence.\n"},
        keys="hits text origin store",
    ),
}

GROUPS = {"cues": cues, "guards": guards, "tending": tending, "sharing": sharing, "stores": stores}
