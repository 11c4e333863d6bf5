"""`flush --history`, on transcripts in each client's own place and form. The real clients' tests read real ones."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from budmem.agents import history
from budmem.curate.capture.repeats import leaders
from budmem.operations.inbox import offer_history
from tests.agents.events import Session, stored, waiting
from tests.support import Project

POSTGRES = "remember that tests need postgres"
KEY = "ghp_" + "u874W2aMpTAIHJZ8vX3yhEVGlRu2kKx9i2zx"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def said(text, cwd, **more):
    return {"type": "user", "origin": {"kind": "human"}, "cwd": str(cwd), "message": {"content": text}, **more}


def claude_folder(cwd):
    return f".claude/projects/{re.sub('[^a-zA-Z0-9]', '-', str(cwd))}"


def claude(home, cwd, name, *texts):
    return home.write(f"{claude_folder(cwd)}/{name}.jsonl", lines({"type": "mode"}, *(said(t, cwd) for t in texts)))


def codex(home, cwd, name, text):
    message = {"type": "event_msg", "payload": {"type": "user_message", "message": text}}
    meta = {"type": "session_meta", "payload": {"cwd": str(cwd)}}
    home.write(f".codex/sessions/2026/01/05/rollout-{name}.jsonl", lines(meta, message))


def gemini(home, cwd, name, text):
    home.write(f".gemini/tmp/{name}/.project_root", str(cwd))
    home.write(f".gemini/tmp/{name}/chats/session-{name}.jsonl", lines({"type": "user", "content": [{"text": text}]}))


def older_gemini(home, cwd, name, text):
    home.write(f".gemini/tmp/{name}/.project_root", str(cwd))
    whole = json.dumps({"messages": [{"type": "user", "content": text}]}, indent=1)
    home.write(f".gemini/tmp/{name}/chats/session-{name}.json", whole)


def copilot(home, cwd, name, text):
    start = {"type": "session.start", "data": {"context": {"cwd": str(cwd)}}}
    message = {"type": "user.message", "data": {"content": text}}
    home.write(f".copilot/session-state/{name}/events.jsonl", lines(start, message))


def vs_code(home, cwd, name, text):
    from platformdirs import user_config_path

    folder = Project(user_config_path("Code", appauthor=False, roaming=True) / "User/workspaceStorage" / name)
    folder.write("workspace.json", json.dumps({"folder": cwd.as_uri()}))
    message = {"type": "user.message", "data": {"content": text}}
    folder.write(f"GitHub.copilot-chat/transcripts/{name}.jsonl", lines(message))


def cursor(home, cwd, name, text):
    message = {"role": "user", "message": {"content": [{"type": "text", "text": f"<user_query>{text}</user_query>"}]}}
    folder = re.sub("[^a-zA-Z0-9]+", "-", str(cwd)).strip("-")
    home.write(f".cursor/projects/{folder}/agent-transcripts/{name}/{name}.jsonl", lines(message))


def opencode(home, cwd, name, text):
    (path := home.root / "data/opencode/opencode.db").parent.mkdir(parents=True, exist_ok=True)
    tables = {
        "session (id, directory, parent_id)": (name, str(cwd), None),
        "message (id, session_id, time_created, time_updated, data)": (name, name, 1, 1, '{"role": "user"}'),
        "part (id, message_id, data)": (name, name, json.dumps({"type": "text", "text": text})),
    }
    with closing(sqlite3.connect(path)) as db, db:
        for table, row in tables.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


@pytest.fixture
def users(home, project):
    project.run("init")
    return Project(home)


def flush(project, *flags):
    report = project.json("flush", "--history", *flags, status=None)
    return [(each["text"], each["reason"]) for each in report["candidates"]], report["history"]


@pytest.mark.parametrize("held", [claude, codex, gemini, older_gemini, copilot, vs_code, cursor, opencode])
def test_every_worktree_is_read_once_and_no_other_project(project, users, tmp_path, held, no_model):
    project.commit()
    project.git("worktree", "add", "-q", tmp_path / "feature")
    other = Project.create(tmp_path / "project-two")
    held(users, project.root, "a", POSTGRES)
    held(users, (tmp_path / "feature").resolve(), "b", POSTGRES)
    held(users, other.root, "c", "remember that this is another project")
    before = project.files()
    assert "budmem flush --history" in project.run("init").stdout
    for read, unchanged in ((2, 0), (0, 2)):
        candidates, report = flush(project)
        assert candidates == [("tests need postgres", "said in 2 conversations")]
        assert (report["conversations"], report["unchanged"]) == (read, unchanged)
    assert project.files() == before


def test_a_subfolder_counts_and_a_project_of_the_same_folder_name_does_not(tmp_path, home, no_model):
    project, twin, users = Project.create(tmp_path / "my_app"), Project.create(tmp_path / "my-app"), Project(home)
    project.run("init")
    claude(users, project.root / "gone", "a", POSTGRES)
    claude(users, twin.root, "b", "remember that this is another project")
    assert [text for text, _ in flush(project)[0]] == ["tests need postgres"]


def test_repeats_in_other_words_are_one_candidate_ranked_first_and_answered_together(project, users):
    claude(users, project.root, "a", "remember that deploys go out on Mondays", "No, always use pnpm instead of npm.")
    claude(users, project.root, "b", "Always use pnpm, never npm.", "Always use pnpm, never npm.")
    claude(users, project.root, "c", "Always use pnpm, never npm.", "Always use npm, never pnpm.")
    first, *others = project.json("flush", "--history", status=3)["candidates"]
    assert (first["text"], first["reason"]) == ("Always use pnpm, never npm.", "said in 3 conversations")
    assert len(first["wordings"]) == 1 and len(others) == 2
    assert "said in 3 conversations" in Session(project).start()
    project.run("flush", "--accept", first["id"])
    claude(users, project.root, "d", "No, always use pnpm instead of npm.")
    assert len(flush(project)[0]) == 2 and list(stored(project.root)) == [first["text"]]


def test_a_later_run_reads_what_was_added_and_a_fork_counts_with_its_original(project, users, no_model):
    turn = said(POSTGRES, project.root, uuid="1", timestamp="2026-01-05T10:00:00Z")
    files = [users.write(f"{claude_folder(project.root)}/{name}.jsonl", lines(turn)) for name in ("a", "fork")]
    third = claude(users, project.root, "b", "hello")
    assert flush(project, "--dry-run")[0] == [("tests need postgres", "said in conversation")]
    assert waiting(project) == []
    assert flush(project)[1]["bytes"] == sum(file.stat().st_size for file in (*files, third))
    with third.open("a", newline="") as file:
        size = file.write(lines(said(POSTGRES, project.root)))
    candidates, report = flush(project)
    assert (candidates, report["bytes"]) == ([("tests need postgres", "said in 2 conversations")], size)


def test_damage_is_counted_and_secrets_stay_out_of_the_inbox(project, users, no_model):
    file = claude(users, project.root, "a")
    older = {"type": "user", "message": {"content": f"remember that the bot uses {KEY}"}}
    file.write_bytes(b'{"type": "user", "mess\n\x00\xff\n\n[1]\n' + lines(older).encode() + b'{"half')
    users.write("data/opencode/opencode.db", "This is no database. " * 100)
    done = project.run("flush", "--history", status=3)
    assert "Skipped 3 damaged lines" in done.stderr and "OpenCode" in done.stderr
    assert waiting(project) == ["the bot uses [REDACTED:github-token]"]
    assert not any(KEY.encode() in path.read_bytes() for path in (project.root / ".git/budmem").glob("*.*"))


def test_claude_codes_own_memory_is_offered_once(project, users, no_model):
    folder = f"{claude_folder(project.root)}/memory"
    users.write(f"{folder}/MEMORY.md", "- [Mocks](mocks.md): no mocks\n")
    users.write(f"{folder}/mocks.md", "---\nname: Mocks\ntype: feedback\n---\nNever mock the database.\n")
    (candidate,) = project.json("flush", "--history", status=3)["candidates"]
    assert (candidate["text"], candidate["reason"]) == ("Never mock the database.", "in Claude Code's memory")
    project.run("flush", "--decline", candidate["id"])
    assert flush(project)[0] == []


def test_a_run_that_reaches_its_limit_leaves_the_rest_for_the_next(project, users, corpus, monkeypatch, no_model):
    monkeypatch.setattr(history, "MOST_CANDIDATES", 2)
    claude(users, project.root, "a", *(f"remember that {word} is a service" for word in ("billing", "search", "mail")))
    for is_whole, count in ((False, 2), (True, 3)):
        reading = history.read(corpus.store, lambda done, total: None)
        assert (reading.is_whole, len(offer_history(corpus, reading.heard)[0])) == (is_whole, count)


@pytest.mark.parametrize(
    ("pattern", "one", "other"),
    [
        ("deploys go to {} first", "staging", "production"),
        ("always run the {} before you commit", "tests", "linter"),
        ("always write {} in English", "commit messages", "code comments"),
        ("{} squash commits", "always", "never"),
    ],
)
def test_two_rules_of_one_pattern_stay_apart(corpus, pattern, one, other):
    assert leaders(corpus, [pattern.format(one), pattern.format(other)]) == [0, 1]
