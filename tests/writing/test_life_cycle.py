"""Superseding, merging, retiring and restoring, through each front end."""

import json

import pytest

from budmem import BudmemError
from tests.agents.events import Session, waiting
from tests.agents.test_mcp import talk
from tests.guards.calls import ID, RULE, Agent, guarded
from tests.support import day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

OLD, NEW = "Totals are rounded half up", "Totals are rounded half even"
FIELDS = {
    "category": "architecture",
    "services": ("billing",),
    "tags": ("money",),
    "links": ("lib/money.py",),
    "when": ("add a discount",),
    "importance": 5,
    "kind": "BUG",
}


def fields_of(entry):
    return {name: getattr(entry, name) for name in FIELDS}


def current(memory):
    return sorted(entry.text for entry in memory.entries() if entry.state == "current")


@pytest.fixture
def old(project, memory):
    """A promoted entry with every field that a successor takes over."""
    project.write("lib/money.py", "")
    return memory.promote(memory.add(OLD, **FIELDS).entry.id, section="Money")


@pytest.fixture
def retired(project, memory):
    entry = memory.promote(
        memory.add("Deploys stop on Fridays", forbid_commands="make deploy").entry.id
    )
    project.run("review", "--retire", entry.id)
    return memory.get(entry.id)


@pytest.mark.parametrize("way", ["add", "import", "inbox", "mcp"])
def test_a_successor_takes_over_the_fields_and_the_place(project, memory, old, way):
    if way == "add":
        project.run("add", NEW, "--supersedes", old.id)
    elif way == "import":
        project.run(
            "import", "-", "--supersede", stdin=json.dumps({"text": NEW, "when": [], "links": []})
        )
    elif way == "inbox":
        Session(project).prompt(f"remember: {NEW}")
        (candidate,) = project.json("flush", "--dry-run")["candidates"]
        project.run("flush", "--accept", candidate["id"], "--supersedes", old.id)
    else:
        talk(lambda call, client: call("add", text=NEW, supersedes=old.id), project.root)
    (new,) = memory.entries()
    assert (new.text, new.path, new.section, new.supersedes) == (
        NEW,
        "MEMORY.md",
        "Money",
        (old.id,),
    )
    assert fields_of(new) == FIELDS
    assert NEW in memory.context(file="lib/money.py") and OLD not in memory.context()
    assert project.json("check")["findings"] == []


def test_a_successor_keeps_what_it_is_given(memory, old):
    new = memory.add(NEW, supersedes=old.id, links=[], when="round a price", importance=2).entry
    assert fields_of(new) == FIELDS | {"links": (), "when": ("round a price",), "importance": 2}


def test_a_stored_winner_takes_over_only_what_it_lacks(project, memory, old):
    new = memory.add(NEW, force=True, services="billing", when="round a price").entry
    project.run("review", "--supersede", old.id)
    new = memory.get(new.id)
    assert (new.when, new.links, new.importance, new.section) == (
        ("round a price",),
        old.links,
        5,
        "Money",
    )


def test_an_entry_is_replaced_only_once(memory, old):
    new = memory.add(NEW, supersedes=old.id).entry
    with pytest.raises(BudmemError, match=f"already superseded by {new.id}"):
        memory.add("Totals are rounded down", supersedes=old.id)
    assert memory.add(NEW, supersedes=old.id).status == "duplicate"
    assert current(memory) == [NEW]


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["edit", ID, "--forbid-command", "yarn"], ""),
        (["edit", ID, "--forbid-command", "pip install", "--forbid-command", "!* httpx"], ""),
        (["edit", ID, "--forbid-in", "docs"], ""),
        (["edit", ID, "--clear", "guards"], ""),
        (["review", "--retire", ID], ""),
        (["forget", ID, "--yes"], ""),
        (["import", "-", "--supersede"], '{"text": "Use pip for dependencies, never uv"}'),
    ],
)
def test_ending_or_narrowing_a_guard_is_said(project, arguments, stdin):
    agent = Agent(project).save(command="pip install")
    said = project.run(*arguments, stdin=stdin).stderr
    assert f"guards of {ID} have ended, or are narrower now: Forbid command `pip install`" in said
    assert not agent.runs("pip install httpx")


def test_widening_a_guard_is_no_loss(project):
    Agent(project).save(command=["pip install", "!* --dry-run"], within="api")
    said = project.run(
        "edit", ID, "--forbid-command", "pip install", "--forbid-in", "api", "--forbid-in", "web"
    ).stderr
    assert "guards of" not in said


@pytest.mark.parametrize("flags", [["--keep-guards"], ["--forbid-command", "pip install"]])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_successor_that_has_the_guards_needs_no_user(project, memory, flags, is_stored):
    text = "Dependencies go through uv add"
    agent = Agent(project).save(
        guarded(command="pip install"), *([log_entry(text)] if is_stored else [])
    )
    assert "guards of" not in project.run("add", text, "--supersedes", ID, *flags).stderr.replace(
        "The guards", ""
    )
    (new,) = memory.entries()
    assert new.id in agent.runs("pip install x")


def test_an_agent_cannot_reword_a_rule_so_that_a_command_may_write_its_files(project):
    agent = Agent(project).save(edit="uv.lock")
    project.run("add", "Write the lock with `echo`", "--supersedes", ID, "--keep-guards", status=3)
    assert agent.runs("echo x > uv.lock")


def test_the_guards_of_a_duplicate_pass_to_the_entry_that_stays(project):
    agent = Agent(project).save(
        guarded(command="pip install"), log_entry(f"{RULE} here", id="aaaa2222")
    )
    project.run("review", "--supersede", ID)
    assert "aaaa2222" in agent.runs("pip install x")


def test_a_retired_bullet_reads_as_retired_until_it_is_restored(project, memory, retired):
    assert f"Fridays _({day()})_ [RETIRED:{day()}] <!-- id:{retired.id} -->" in project.read(
        "MEMORY.md"
    )
    assert "guards of" in project.run("restore", retired.id).stderr
    assert "RETIRED" not in project.read("MEMORY.md") and "Stale" not in project.read(
        retired.log_path
    )
    assert Agent(project).runs("make deploy") and "Fridays" in memory.context()


@pytest.mark.parametrize(
    "line", ["- Use make", "Use make", "- **Build**: Use make\n  and no more", "| Use | make |"]
)
def test_the_mark_on_a_hand_written_entry_is_all_that_retires_it(project, memory, line):
    project.write("MEMORY.md", f"{line}\n")
    (before,) = memory.entries()
    project.run("review", "--retire", before.id)
    assert (memory.get(before.id).text, memory.get(before.id).stale) == (before.text, day())
    project.write("MEMORY.md", project.read("MEMORY.md").replace(f" [RETIRED:{day()}]", ""))
    assert current(memory) == [before.text]


@pytest.mark.parametrize(
    "way", ["add", "force", "flush", "hook", "merge", "fold", "reword", "capture"]
)
def test_saying_a_retired_rule_again_brings_it_back(project, memory, retired, way):
    event = {
        "event_type": "decision",
        "title": "Deploys",
        "summary": retired.text,
        "importance": 90,
    }
    if way == "hook":
        session = Session(project)
        session.prompt(f"remember: {retired.text}")
        assert "which was retired" in session.said and "guards hold again" in session.said
    elif way == "fold":
        memory.edit(retired.id, merge=memory.add("Hotfixes need two approvals").entry.id)
    else:
        arguments, stdin = {
            "add": (["add", retired.text], ""),
            "force": (["add", retired.text, "--force"], ""),
            "flush": (["flush", "--yes"], retired.text),
            "merge": (["add", "At noon", "--merge", retired.id], ""),
            "reword": (["edit", retired.id, "--text", "Deploys stop at noon"], ""),
            "capture": (["capture"], json.dumps(event)),
        }[way]
        project.run(*arguments, stdin=stdin)
    assert [(entry.id, entry.state) for entry in memory.entries()] == [(retired.id, "current")]
    assert "RETIRED" not in project.read("MEMORY.md")


def test_a_dry_run_brings_nothing_back(project, retired):
    before = project.files()
    assert "Would restore" in project.run("add", retired.text, "--dry-run").stdout
    assert project.files() == before


def test_a_retired_rule_that_is_said_unmarked_or_imported_is_offered(project, memory):
    project.write_log(log_entry("Always use uv instead of pip.", id="aaaa2222", stale=day()))
    Session(project).prompt("Always use uv instead of pip.")
    assert waiting(project) == ["Always use uv instead of pip."]
    assert (
        "budmem restore"
        in project.run("import", "-", stdin='{"text": "Always use uv instead of pip."}').stderr
    )
    assert current(memory) == []


def test_a_retired_personal_entry_does_not_swallow_a_rule_for_the_team(project, memory):
    mine = project.json("add", "--global", "Pin the toolchain")["entry"]["id"]
    project.run("review", "--global", "--retire", mine)
    assert memory.add("Pin the toolchain").status == "added"


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        ("add More --merge aaaa2222", ""),
        ("edit aaaa2222 --merge cccc2222", ""),
        ("edit aaaa2222 --text More", ""),
        ("edit bbbb2222 --forbid-command make", ""),
        ("edit cccc2222 --merge bbbb2222", ""),
        ("enrich -", "bbbb2222: a task"),
        ("promote aaaa2222", ""),
    ],
)
def test_live_and_dead_text_never_mix(project, arguments, stdin):
    superseded = log_entry("Use npm", title="Installs [SUPERSEDED]", id="aaaa2222")
    project.write_log(
        superseded,
        log_entry("Use make", id="bbbb2222", stale=day()),
        log_entry("Lint", id="cccc2222"),
    )
    before = project.files()
    assert "budmem restore" in project.run(*arguments.split(), stdin=stdin, status=1).stderr
    assert project.files() == before


def test_a_retired_row_is_not_merged_into_a_current_entry(project, memory, old):
    project.run("import", "-", "--merge", stdin=json.dumps({"text": NEW, "stale": day()}))
    assert current(memory) == [OLD] and len(memory.entries()) == 2


def test_restoring_a_superseded_entry_leaves_its_successor_current_and_says_so(
    project, memory, old
):
    new = memory.add(NEW, supersedes=old.id).entry
    assert f"--retire {new.id}" in project.run("restore", old.id).stderr
    assert current(memory) == sorted([OLD, NEW]) and memory.get(new.id).supersedes == ()
    assert "~~" not in project.read("MEMORY.md") and "SUPERSEDED" not in project.read(old.log_path)
    assert "Already current" in project.run("restore", old.id).stdout


def test_restoring_in_a_package_ends_its_override_and_an_agent_cannot_bring_that_back(project):
    agent = Agent(project).save(command="pip install")
    project.write("api/MEMORY.md", f"- pip is fine here <!-- id:aaaa2222; Supersedes: {ID} -->\n")
    project.commit()
    project.run("review", "--retire", "aaaa2222", cwd="api")
    project.run("promote", "aaaa2222", cwd="api", status=1)
    assert agent.runs("pip install x", cwd="api")
    assert f"guards of {ID}" in project.run("restore", "aaaa2222", cwd="api").stderr
    assert not agent.runs("pip install x", cwd="api")
    project.run("restore", ID, cwd="api")
    assert (
        agent.runs("pip install x", cwd="api")
        and project.git("status", "--porcelain", "memory") == ""
    )


def copies_of(project):
    return project.json("review", "--kind", "copies")["findings"]


@pytest.mark.parametrize(
    ("file", "typed", "replacement", "words"),
    [
        ("log", "> Totals are rounded half up", "> Totals are never rounded", "never rounded"),
        ("log", "**Id**", f"**Stale**: {day()}\n**Id**", "current in MEMORY.md and retired"),
        ("log", "[PROMOTED]", "[PROMOTED] [SUPERSEDED]", "current in MEMORY.md and superseded"),
        (
            "MEMORY.md",
            " <!-- id",
            f" [RETIRED:{day()}] <!-- id",
            "retired in MEMORY.md and current",
        ),
        ("MEMORY.md", "{id} -->", "{id}; Links: lib/tax.py -->", "Links in its bullet"),
    ],
)
def test_a_hand_edit_that_takes_no_effect_in_both_copies_is_reported(
    project, old, file, typed, replacement, words
):
    assert copies_of(project) == []
    path = old.log_path if file == "log" else file
    project.write(
        path, project.read(path).replace(typed.format(id=old.id), replacement.format(id=old.id))
    )
    (finding,) = copies_of(project)
    assert words in finding["message"] and "disagree on 1 entry" in project.run("status").stderr
    project.run("review", "--fix", finding["id"])
    assert copies_of(project) == [] and project.json("check")["findings"] == []


def test_mending_the_copies_gives_agents_the_logs_words_and_a_dismissal_lasts_until_the_next_edit(
    project, memory, old
):
    def reword(before, after):
        project.write(old.log_path, project.read(old.log_path).replace(before, after))

    reword("half up", "half down")
    project.run("review", "--dismiss", old.id)
    assert copies_of(project) == []
    reword("half down", "half even")
    project.run("review", "--fix", old.id)
    assert NEW in memory.context() and NEW in project.read("MEMORY.md")


@pytest.fixture(params=["bullet", "log", "bullet of a log with an id"])
def untied(request, project, memory):
    """The id of one copy of an entry that was promoted by hand."""
    fields = {"applies when": "add a discount", "forbid command": "`round`"}
    fields |= {"id": "aaaa2222"} if request.param.endswith("id") else {}
    project.write("MEMORY.md", f"## Money\n\n- {OLD}\n")
    project.write_log(log_entry(OLD, title="Totals [PROMOTED]", **fields))
    assert copies_of(project) == []
    return next(
        entry.id
        for entry in memory.entries()
        if (entry.path == "MEMORY.md") == (request.param != "log")
    )


def test_copies_with_no_shared_id_are_retired_and_restored_together(project, memory, untied):
    assert "Forbid command" in project.run("review", "--retire", untied).stderr
    (entry,) = memory.entries()
    assert entry.state == "retired" and "RETIRED" in project.read("MEMORY.md")
    assert memory.restore(entry.id).state == "current" and copies_of(project) == []


def test_they_are_superseded_together(project, memory, untied):
    project.run("add", NEW, "--supersedes", untied, status=3)
    project.run("add", NEW, "--supersedes", untied, "--keep-guards")
    (new,) = memory.entries()
    assert (new.text, new.section, new.when, new.forbid_commands) == (
        NEW,
        "Money",
        ("add a discount",),
        ("round",),
    )
    assert project.json("check")["findings"] == []


def test_they_are_reworded_and_forgotten_together(project, memory, untied):
    before = project.files()
    memory.edit(untied, text=NEW)
    assert current(memory) == [NEW]
    project.run("undo")
    assert project.files() == before
    memory.forget(untied)
    assert memory.entries() == []


@pytest.mark.parametrize(
    ("file", "typed", "replacement", "left"),
    [
        ("log", "half up", "half even", [NEW]),
        ("log", "[PROMOTED]", "[PROMOTED] [SUPERSEDED]", []),
        ("MEMORY.md", OLD, f"~~{OLD}~~", []),
        ("MEMORY.md", f"- {OLD}", "- Use make", sorted([OLD, "Use make"])),
    ],
)
def test_a_hand_edit_to_one_of_them_is_reported_and_mended(
    project, memory, untied, file, typed, replacement, left
):
    path = f"memory/{day()}.md" if file == "log" else file
    project.write(path, project.read(path).replace(typed, replacement))
    (finding,) = copies_of(project)
    project.run("review", "--fix", finding["id"])
    assert current(memory) == left and copies_of(project) == []


def test_a_stored_successor_gets_the_fields_that_it_is_given(project, memory, old):
    new = memory.add(NEW, force=True).entry
    said = project.run(
        "add", NEW, "--supersedes", old.id, "--when", "round a price", "--importance", "2"
    ).stdout
    new = memory.get(new.id)
    assert (new.when, new.importance, new.links) == (("round a price",), 2, old.links)
    assert f"supersedes {old.id}" in said


def test_a_supersedes_line_that_was_only_typed_is_reported(project, memory):
    project.write_log(
        log_entry("Use make", id="aaaa2222"), log_entry("Ship on Mondays", supersedes="aaaa2222")
    )
    (finding,) = project.json("review", "--kind", "conflict")["findings"]
    project.run("review", "--supersede", finding["id"])
    assert current(memory) == ["Ship on Mondays"]


@pytest.mark.parametrize("successor", ["lifted", "private"])
def test_an_agent_cannot_hand_a_guard_to_an_entry_where_it_does_not_hold(project, successor):
    project.write_log(
        guarded(command="pip"), guarded("Never yarn", id="aaaa2222", command="yarn"), days_ago=1
    )
    project.run("allow", "aaaa2222")
    project.write(".gitignore", f"memory/{day()}.md\n")
    text = "Never yarn" if successor == "lifted" else "Use uv only"
    assert (
        "With --keep"
        not in project.run("add", text, "--supersedes", ID, "--keep-guards", status=3).stderr
    )
    assert ID in Agent(project).runs("pip list")


@pytest.fixture
def private(project, memory):
    project.write(".gitignore", "memory/private.md\n")
    memory.add("Salaries are reviewed in May")
    project.write(
        "memory/private.md",
        log_entry("PRIVATE plans", id="aaaa2222", **{"applies when": "PRIVATE cue"}),
    )


def test_no_move_takes_text_out_of_a_file_that_git_ignores(project, memory, private):
    public = next(entry.id for entry in memory.entries() if entry.id != "aaaa2222")
    for arguments in (["promote", "aaaa2222"], ["edit", public, "--merge", "aaaa2222"]):
        assert "Git ignores memory/private.md" in project.run(*arguments, status=1).stderr
    assert "takes over none" in project.run("add", "Open plans", "--supersedes", "aaaa2222").stderr
    project.git("add", "-A")
    assert project.git("grep", "--cached", "-i", "PRIVATE", "--", "*.md", check=False) == ""


def test_nor_does_mending_a_bullet_or_restoring_cues_from_a_private_backup(
    project, memory, private
):
    backup = project.run("export", "--include-private").stdout
    project.write("MEMORY.md", "- Open plans <!-- id:aaaa2222 -->\n")
    assert "Git ignores" in project.run("review", "--fix", "aaaa2222", status=1).stderr
    project.write("MEMORY.md", "- PRIVATE plans <!-- id:aaaa2222 -->\n")
    (project.root / "memory/private.md").unlink()
    project.run("import", "-", stdin=backup, status=1)
    assert "PRIVATE cue" not in project.read("MEMORY.md")


def test_in_a_store_that_git_ignores_whole_every_move_works(project, memory):
    project.write(".gitignore", "memory/\nMEMORY.md\n")
    old = memory.promote(memory.add(OLD, when="add a discount").entry.id)
    new = memory.add(NEW, supersedes=old.id).entry
    assert (new.path, new.when) == ("MEMORY.md", old.when)


def test_an_import_brings_back_the_cues_and_guards_that_an_entry_has_lost(project, memory):
    entry = memory.add(
        RULE, when="add a package", forbid_commands="pip install", forbid_in="api"
    ).entry
    backup = project.run("export").stdout
    memory.edit(entry.id, when="upgrade httpx", forbid_commands=[])
    assert project.json("import", "-", stdin=backup)["counts"]["merged"] == 1
    now = memory.get(entry.id)
    assert (now.when, now.forbid_commands, now.forbid_in) == (
        ("upgrade httpx", *entry.when),
        ("pip install",),
        ("api",),
    )
    assert project.json("import", "-", stdin=backup)["counts"]["duplicate"] == 1


def test_but_not_to_an_entry_that_says_something_else_by_now(project, memory):
    entry = memory.add(RULE, forbid_commands="pip install").entry
    backup = project.run("export").stdout
    memory.edit(entry.id, text="pip is fine", forbid_commands=[])
    assert "Forbid command" in project.run("import", "-", stdin=backup).stderr
    assert memory.get(entry.id).forbid_commands == ()
