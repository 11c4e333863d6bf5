"""`undo` takes back exactly what one write changed, and `forget` leaves nothing to take back."""

import json
import os
import sys
import time

import pytest

from budmem import Memory
from budmem.operations.undo import last_writes, undo
from budmem.store import Store
from budmem.store.local import inbox, sessions, undo_log
from tests.agents.events import Session, waiting
from tests.agents.test_mcp import talk
from tests.guards.calls import ID, Agent
from tests.store.writes import WRITES, prepared
from tests.support import Project, corpus_of, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

# These write set-up files or copies, or cannot be undone.
_NOT_UNDONE = ("forget", "init", "install", "publish", "export", "notes")
_MORE_WRITES = {
    "decline": ("flush --decline offeredx", ""),
    "dismiss": ("review --dismiss aaaa+bbbb", ""),
    "promote several": ("promote bbbb cccc", ""),
    "retire a guard": ("review --retire aaaaaaaa", ""),
    "replace a promoted guard": ("add Delta --supersedes aaaa --keep-guards", ""),
    "fold a guard away": ("edit bbbb --merge aaaa", ""),
}
_UNDONE = {
    name: write for name, write in (WRITES | _MORE_WRITES).items() if name not in _NOT_UNDONE
}


def texts(project):
    with Memory(project.root) as memory:
        return sorted(entry.text for entry in memory.entries())


@pytest.mark.parametrize("name", _UNDONE)
def test_each_kind_of_write_is_taken_back_to_the_byte(tmp_path, name):
    project = prepared(tmp_path / "project")
    before = project.files(), waiting(project)
    arguments, stdin = _UNDONE[name]
    project.run(*arguments.split(), stdin=stdin)
    assert (project.files(), waiting(project)) != before
    project.run("undo")
    assert (project.files(), waiting(project)) == before
    assert "nothing to undo" in project.run("undo", status=1).stderr


def test_it_goes_back_one_write_at_a_time_up_to_the_stated_number(project, memory):
    states = []
    for number in range(undo_log.MOST_STEPS + 1):
        memory.add(f"Rule {number}", force=True)
        states.append(project.files())
    assert len(project.json("undo", "--list")["writes"]) == undo_log.MOST_STEPS
    for state in reversed(states[-4:-1]):
        project.run("undo")
        assert project.files() == state


def test_a_write_expires_even_if_no_other_follows(memory, monkeypatch):
    memory.add("Lint first")
    later = time.time() + (undo_log.KEPT_DAYS + 1) * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert last_writes(corpus_of(memory)) == []


def test_it_says_what_it_took_back_and_shows_the_words_that_went(project, memory):
    text = "Deploys stop on Fridays.\n\nAsk the release manager for an exception."
    entry = memory.add(text).entry
    before = project.files()
    assert "Would undo" in project.run("undo", "--dry-run").stdout and project.files() == before
    said = project.run("undo").stdout
    assert f"added {entry.id}" in said and "Ask the release manager" in said


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_later_hand_edits_are_kept(project, memory, newline):
    first = memory.add("Lint first").entry
    memory.add("Deploys stop on Fridays")
    memory.edit(first.id, tags="checks")
    edited = project.read(first.path).replace("Lint first", "Lint twice") + "\n- Typed by hand\n"
    project.write(first.path, edited.replace("\n", newline))
    project.run("undo")
    project.run("undo")
    assert (
        texts(project) == ["Lint twice", "Typed by hand"]
        and memory.get(first.id).tags == first.tags
    )
    assert project.read(first.path).count("\n") == project.read(first.path).count(newline)


def test_a_log_that_the_write_created_stays_if_somebody_has_added_to_it(project, memory):
    path = memory.add("Lint first").entry.path
    project.write(path, project.read(path) + "\n- Typed by hand\n")
    project.run("undo")
    assert project.read(path) == f"# {day()} Learnings\n\n- Typed by hand\n"


def test_a_log_that_the_write_created_goes_although_git_has_converted_it(project, memory):
    path = memory.add("Lint first").entry.path
    project.write(path, project.read(path).replace("\n", "\r\n"))
    project.run("undo")
    assert path not in project.files()


@pytest.mark.parametrize("folder", [".", "web"])
def test_a_write_to_a_package_is_taken_back_from_any_folder(project, memory, folder):
    memory.add("Lint first")
    for package in ("api", "web"):
        project.write(f"{package}/budmem.toml", "")
    project.run("add", "Deploys stop on Fridays", cwd="api")
    assert "Fridays" in project.run("undo", cwd=folder, env={"BUDMEM_LOCK_TIMEOUT": "1"}).stdout
    assert not list(project.root.glob("api/memory/2*.md"))


@pytest.mark.parametrize("meddle", ["reword", "comment", "move", "copy"])
def test_it_refuses_if_it_would_lose_or_miss_something(project, memory, meddle):
    earlier = memory.add("Deploys stop on Fridays", date=day(1)).entry
    entry = memory.add("Lint first").entry
    written = project.read(entry.path)
    if meddle == "move":
        (project.root / entry.path).rename(project.root / "memory/notes.md")
    elif meddle == "copy":
        project.write("MEMORY.md", f"- Lint first <!-- id:{entry.id} -->\n")
    else:
        addition = " and often" if meddle == "reword" else "\n\n<!-- ask why -->"
        project.write(entry.path, written.replace("> Lint first", f"> Lint first{addition}"))
    before = project.files()
    assert "cannot be undone" in project.run("undo", status=1).stderr and project.files() == before
    project.run("undo", project.json("undo", "--list")["writes"][1]["id"])
    assert earlier.text not in texts(project)


def test_a_write_that_is_on_another_branch_waits_for_that_branch(project, memory):
    memory.add("Lint first")
    project.commit()
    project.git("switch", "-qc", "feature")
    memory.add("Deploys stop on Fridays")
    project.commit()
    project.git("switch", "-q", "main")
    assert "another branch" in project.run("undo", status=1).stderr
    project.git("switch", "-q", "feature")
    project.run("undo")
    assert texts(project) == ["Lint first"]


def test_an_undo_that_a_crash_cut_short_is_finished_by_the_next(project, memory, monkeypatch):
    memory.add("Lint first")
    memory.add("Deploys stop on Fridays")
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(undo_log, "drop_step", lambda *arguments: 1 / 0)
        undo(corpus_of(memory))
    assert "Fridays" in project.run("undo").stdout and texts(project) == ["Lint first"]


def test_a_dismissal_is_taken_back_from_a_list_that_has_grown(project):
    project.write_log(log_entry("Use npm", id="aaaa2222"), log_entry("Use pnpm", id="bbbb2222"))
    project.run("review", "--dismiss", "aaaa+bbbb")
    project.write("memory/.dismissed", project.read("memory/.dismissed") + "unused abcdefgh\n")
    project.run("undo")
    assert project.read("memory/.dismissed") == "unused abcdefgh\n"


def test_only_the_user_may_end_a_guard_by_it(project, tmp_path):
    project.run("add", "Never pip", "--forbid-command", "pip")
    agent = Agent(project)
    assert "Forbid command `pip`" in project.run("undo", status=3).stderr

    async def conversation(call, client):
        assert "Forbid command" in await call("undo", fails=True)
        await call("add", text="Deploys stop on Fridays")
        assert "Fridays" in await call("undo")

    talk(conversation, project.root)
    assert agent.runs("pip list") and texts(project) == ["Never pip"]
    assert "has ended" in project.run("undo", "--yes").stderr and not agent.runs("pip list")


@pytest.mark.parametrize("folder", [".", "api"])
@pytest.mark.parametrize("holder", [".", "api"])
def test_nor_the_guard_of_a_rule_in_a_rule_file(project, holder, folder):
    for store in (".", "api"):
        project.write(f"{store}/budmem.toml", "")
    project.write(f"{holder}/AGENTS.md", "- Never use pip.\n")
    project.commit()
    rule = project.json("search", "pip", cwd=holder)["hits"][0]["id"]
    project.run("edit", rule, "--forbid-command", "pip", cwd=holder)
    assert "Forbid command `pip`" in project.run("undo", cwd=folder, status=3).stderr


def test_nor_may_an_agent_bring_back_an_override_by_it(project):
    agent = Agent(project).save(command="pip install")
    project.write("api/MEMORY.md", f"- pip is fine here <!-- id:aaaa2222; Supersedes: {ID} -->\n")
    project.commit()
    project.run("restore", ID, cwd="api")
    for folder in ("api", "."):
        project.run("undo", cwd=folder, status=3)
    assert agent.runs("pip install x", cwd="api")


@posix_only
def test_at_a_terminal_it_asks_about_a_guard_and_each_answer_is_a_write_of_its_own(project):
    project.run("add", "Never pip", "--forbid-command", "pip")
    inbox.put(
        Store(project.root),
        [inbox.Item(key, f"Say {key}", inbox.SAID) for key in ("first", "second")],
    )
    project.at_terminal("flush", answers=["no", "no"])
    project.run("undo")
    assert waiting(project) == ["Say second"]
    project.run("undo")
    project.at_terminal("undo", answers=["n"])
    assert texts(project) == ["Never pip"]
    project.at_terminal("undo", answers=["y"])
    assert texts(project) == []


def test_an_edit_in_the_editor_is_taken_back(project, memory, tmp_path):
    entry = memory.add("Lint first").entry
    before = project.files()
    script = tmp_path / "editor.py"
    script.write_text(
        "import sys, pathlib\np = pathlib.Path(sys.argv[-1])\n"
        "p.write_text(p.read_text() + '- More')"
    )
    project.run("edit", entry.id, env={"EDITOR": f'"{sys.executable}" "{script}"'})
    project.run("undo")
    assert project.files() == before


def test_a_personal_write_is_taken_back_only_in_the_clone_that_made_it(project, tmp_path):
    other = Project.create(tmp_path / "other")
    other.run("add", "Lint first")
    project.run("add", "Deploys stop on Fridays")
    inbox.put(Store(project.root), [inbox.Item("offeredx", "I like zebras", inbox.SAID)])
    project.run("flush", "--global", "--accept", "offeredx")
    assert all(
        "zebras" not in str(undo_log.changes_of(Store(project.root), each["id"]))
        for each in writes(project)
    )
    assert "Lint first" in other.run("undo").stdout
    assert "your personal" in project.run("undo").stdout
    assert project.json("list", "--global")["entries"] == [] and waiting(project) == [
        "I like zebras"
    ]


def writes(project):
    return project.json("undo", "--list")["writes"]


def test_each_worktree_has_its_own_writes(project, memory, tmp_path):
    memory.add("Lint first")
    project.commit()
    project.git("worktree", "add", "-q", tmp_path / "linked")
    linked = Project((tmp_path / "linked").resolve())
    linked.run("undo", status=1)
    linked.run("add", "Deploys stop on Fridays")
    project.run("undo")
    assert (texts(project), texts(linked)) == ([], ["Deploys stop on Fridays", "Lint first"])


def test_a_damaged_record_stops_no_write(project, memory):
    memory.add("Lint first")
    project.write(".git/budmem/undo.sqlite", os.urandom(4096))
    assert "will not know of this write" in project.run("add", "Deploys stop on Fridays").stderr
    assert "is damaged" in project.run("undo", status=1).stderr and len(texts(project)) == 2


def holders(word, *folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file for file in files if word.encode() in file.read_bytes().lower()]


@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_forget_leaves_the_text_in_no_file(project, memory, home, monkeypatch, is_open_elsewhere):
    monkeypatch.delenv("BUDMEM_MODEL")
    text = "The merger has the codeword zanzibarquux"
    project.run("add", "Lint first")
    event = {"event_type": "decision", "title": "zanzibarquux", "summary": text, "importance": 90}
    entry_id = project.json("capture", stdin=json.dumps(event))["promoted_memory_id"]
    project.run("edit", entry_id, "--when", "say zanzibarquux", "--forbid-command", "zanzibarquux")
    project.run("promote", entry_id)
    inbox.put(Store(project.root), [inbox.Item("offeredx", f"No! {text}.", inbox.SAID)])
    project.run("add", "--global", "I like zebras")
    sessions.hold(Store(home / "data/budmem/personal"), "agent", f"- [{entry_id}] {text}")
    assert (
        Session(project).denial("zanzibarquux")
        and entry_id in project.run("search", "codeword").stdout
    )
    if is_open_elsewhere:
        assert memory.get(entry_id)
    assert len(holders("zanzibarquux", project.root / ".git", project.root / ".budmem")) >= 3
    project.run("forget", entry_id, "--yes")
    assert holders("zanzibarquux", project.root, home) == []
    assert "`forget` cannot be undone" in project.run("undo", status=1).stderr
    assert [entry.text for entry in memory.entries()] == ["Lint first"]
    assert "Lint first" in project.run("search", "run the linter").stdout


def test_nor_a_text_that_was_merged_into_it_or_said_in_a_package(project, memory):
    entry = memory.add("Lint first").entry
    project.write("api/MEMORY.md", "# API\n")
    project.commit()
    event = json.dumps(
        {"event_type": "decision", "title": "Deal", "summary": "Its codeword is zanzibarquux"}
    )
    merged = project.json("capture", stdin=event)["promoted_memory_id"]
    assert project.json("capture", stdin=event, cwd="api")["status"] == "duplicate"
    memory.edit(entry.id, merge=merged)
    assert "Warning: The forgotten" not in project.run("forget", entry.id, "--yes").stderr
    assert holders("zanzibarquux", project.root) == []


def test_writes_after_a_forget_are_taken_back_and_none_before_it(project, memory):
    project.run("add", "--global", "I like zebras")
    memory.forget(memory.add("Lint first").entry.id)
    memory.add("Deploys stop on Fridays")
    assert len(writes(project)) == 1
    project.run("undo")
    project.run("undo", status=1)


def test_a_pruned_entry_comes_back(project):
    project.write_log(log_entry("Use make", stale=day(30)), days_ago=40)
    project.write("MEMORY.md", "# Memory\n")
    project.commit()
    before = project.files()
    project.run("clean", "--prune", "--yes")
    project.run("undo")
    assert project.files() == before
