"""How release 5638d92 was used to write the store and the inbox in this folder."""

import json

RULE_FILES = {
    "AGENTS.md": "# Rules\n\n- Every pull request needs a changelog line.\n",
    ".cursor/rules/css.mdc": "---\nglobs: web/**/*.css\n---\n\n- Take colours from the theme file.\n",
    ".cursor/rules/release.mdc": "---\ndescription: cutting a release\n---\n\n- Sign each release tag.\n",
}
CODE = "def fetch_user(name):\n    return name\n\n\ndef round_total(total):\n    return total\n"
TYPED = """
## Typed

- Branch names start with the ticket's number.
"""


def use(stage):
    project = stage.project

    def add(text, flags="", *, category="convention", day="2026-12-21"):
        line = f"add - --category {category} --service general --tag given {flags}"
        return stage.json(line, stdin=text, today=day)["entry"]["id"]

    def promoted(*arguments, **options):
        entry_id = add(*arguments, **options)
        stage.json(f"promote {entry_id}")
        return entry_id

    stage.json("init")
    for path, text in (RULE_FILES | {"api/users.py": CODE}).items():
        project.write(path, text)

    # Cues and guards, with characters that the format has to escape.
    promoted(
        "Use uv add, never pip.",
        "--when 'adding a package' --when 'a build fails; the lock is old'"
        " --forbid-command 'pip install' --forbid-command '!* --dry-run'",
    )
    add("Log with structlog.", r"--forbid-text '(?<![\w.])print\(' --forbid-text 'a, `b`' --forbid-in 'api/**/*.py'")
    add("Never edit lock files by hand.", "--forbid-edit '**/*.lock' --kind BUG", category="correction")
    add("Scale workers with KEDA.", "--when 'jobs pile up while pods sit idle'", category="architecture")
    add("Paginate with cursors.", category="pattern")

    # A bullet with no log entry keeps its fields in its comment.
    project.write("MEMORY.md", project.read("MEMORY.md") + TYPED)
    (typed,) = (entry["id"] for entry in stage.json("list")["entries"] if "ticket" in entry["text"])
    stage.json(f"edit {typed} --when 'starting on a ticket' --forbid-command 'git switch -c wip'")

    # Superseded entries, of which one is promoted. Its successor takes over its cue.
    old = promoted("Sessions are kept in Redis.", "--when 'users are logged out' --link api/ --importance 4")
    add("Sessions are kept in Postgres.", f"--supersedes {old}", day="2026-12-22")
    old = add("Builds run on Jenkins.")
    add("Builds run on Buildkite.", f"--supersedes {old}", day="2026-12-22")

    # Retired entries, of which one is promoted. This release leaves its bullet unmarked.
    for retired in (promoted("Staging is wiped on Sundays."), add("Demos use the seed data.")):
        stage.json(f"review --retire {retired}", today="2026-12-23")

    # A promoted entry whose bullet was reworded by hand, so that its log has another wording.
    promoted("Retry a failed payment three times.")
    project.write("MEMORY.md", project.read("MEMORY.md").replace("three times", "five times"))

    promoted("Money is stored in cents.", "--when 'adding a price' --link api/ --importance 5")
    stage.json("import --rules")

    # The code outdates two entries, and one of them is confirmed.
    confirmed = add("Load users with `fetch_user`, which fills the cache.")
    add("Totals are rounded only in `round_total`.")
    project.commit()
    project.write("api/users.py", CODE.replace("fetch_user", "load_user").replace("round_total", "to_cents"))
    project.commit()
    stage.json(f"verify --confirm {confirmed}")

    # The inbox gets two corrections, of which one is declined, and an event that conflicts.
    for text in ("No, always use httpx instead of urllib.", "No, always run migrations inside a transaction."):
        stage.run(
            "hook", stdin=json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": text})
        )
    stage.json(f"flush --decline {stage.json('flush --dry-run')['candidates'][1]['id']}")
    event = {"event_type": "decision", "title": "Paging", "summary": "Never paginate with cursors."}
    stage.run("capture", stdin=json.dumps(event | {"when": ["listing orders"], "source_ref": "PR 41"}))
