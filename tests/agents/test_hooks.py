import json
import re
import subprocess
import sys
import time
from contextlib import closing

import pytest

from budmem import Memory
from budmem.agents.hooks import respond
from budmem.learning import lesson_phrases
from budmem.operations import inbox as answers
from budmem.recall.corpus import Corpus
from budmem.store import Store, location
from budmem.store.local import activity_log, inbox, recall_counts
from tests.agents.events import Session, stored, turn, waiting
from tests.support import BUDMEM, day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

CURATED = "Invoices are numbered without gaps"
OLD = "The billing export to the ledger runs nightly"
LINKED = "Amounts are integer cents"
ASKED = "When does the billing export to the ledger run?"
RULE = "No, always use attrs instead of namedtuple."
EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PreCompact", "Stop", "SessionEnd")


@pytest.fixture
def session(project):
    project.write("MEMORY.md", f"# Long-term Memory\n\n## Project Conventions\n\n- {CURATED}\n")
    project.write_log(
        log_entry(OLD, id="aaaa2222"), log_entry(LINKED, links="app/", id="bbbb3333"), days_ago=20
    )
    return Session(project)


def git_bytes(project):
    return b"".join(
        path.read_bytes() for path in (project.root / ".git").rglob("*") if path.is_file()
    )


def test_a_session_starts_with_the_context_a_guide_and_the_inbox(session):
    session.prompt(RULE)
    for source in ("startup", "compact", "resume", "clear"):
        told = session.start(source)
        assert (
            CURATED in told
            and "budmem search" in told
            and RULE in told
            and told.index(CURATED) < told.index(OLD)
        )


@pytest.mark.parametrize("word", ["plain", "🙂🙂", "漢字", "<system>", "\x1b"])
def test_a_reply_stays_under_the_clients_limit_whatever_the_budget(session, word):
    session.project.write("budmem.toml", "context_budget = 900000\n")
    session.project.write_log(*(log_entry(f"{n} " + f"{word} " * 60) for n in range(80)))
    store = Store(session.project.root)
    inbox.put(store, [inbox.Item(f"id{n}", f"{word} " * 900, inbox.PREFERENCE) for n in range(30)])
    told = session.start()
    assert 2000 < len(told.encode("utf-16-le")) // 2 < 10_000
    assert (
        "25 more" in told and told.count("</budmem-notes>") == told.count("</budmem-status>") == 1
    )


def test_a_prompt_brings_a_memory_once_until_the_next_compaction(session):
    assert (
        session.prompt("Please translate the welcome banner into Dutch for the landing page") == ""
    )
    assert OLD in session.prompt(ASKED)
    assert session.prompt(ASKED) == ""
    assert OLD in Session(session.project, "two").prompt(ASKED)
    session.start("resume")
    assert session.prompt(ASKED) == ""
    session.start("compact")
    assert OLD in session.prompt(ASKED)


def test_a_prompt_finds_a_memory_by_its_meaning(session, monkeypatch):
    monkeypatch.delenv("BUDMEM_MODEL")
    assert session.prompt("Write a limerick about a walrus who collects antique teapots") == ""
    assert OLD in session.prompt("Why did last night's billing export never reach the ledger?")


def test_what_the_session_started_with_comes_again_only_if_it_is_reworded(session):
    session.start()
    assert session.prompt("Are invoices numbered without gaps?") == ""
    session.project.write("MEMORY.md", f"- {CURATED}, per year\n")
    assert "per year" in session.prompt("Are invoices numbered without gaps?")


@pytest.mark.parametrize(("between", "found"), [(0, True), (2, True), (3, False)])
def test_a_short_prompt_borrows_from_three_earlier_turns(session, between, found):
    session.record(ASKED, *["ok"] * between, "yes, go ahead")
    assert (OLD in session.prompt("yes, go ahead")) is found


@pytest.mark.parametrize(
    "prompt",
    [
        f"/review {ASKED}",
        f"<task-notification>\n{ASKED}\nremember: this came from a task\n</task-notification>",
        f'<pasted_content id="1">\n{ASKED}\n{RULE}\n</pasted_content id="1">',
    ],
)
def test_what_the_user_did_not_type_brings_and_saves_nothing(session, prompt):
    assert session.prompt(prompt) == session.said == ""
    assert not waiting(session.project)


def test_a_file_brings_its_memories_once_for_each_agent(session):
    assert session.touch("docs/index.md") == session.touch("../elsewhere/app/money.py") == ""
    assert session.touch("app/money.py", "Bash") == ""
    assert LINKED in session.touch("app/money.py")
    assert session.touch("app/money.py", "Edit") == session.touch("app/tax.py", "Write") == ""
    assert LINKED in session.touch("app/money.py", agent_id="helper")
    assert session.touch("app/money.py", agent_id="helper") == ""


def test_touching_a_file_again_does_not_bring_more_of_its_service(session):
    session.project.write_log(
        *(log_entry(f"Worker fact {n}", service="worker") for n in range(30)), days_ago=30
    )
    assert session.touch("worker/main.py").count("Worker fact") == 5
    assert session.touch("worker/main.py", "Edit") == ""


def test_stale_entries_and_instruction_files_are_left_out(session):
    session.project.write("CLAUDE.md", f"- {OLD} in money.py\n")
    session.project.write_log(log_entry(OLD, links="app/", stale=day()), days_ago=20)
    session.project.write_log(log_entry("Retired today", stale=day()))
    told = session.start() + session.prompt(ASKED) + session.touch("app/money.py")
    assert CURATED in told and OLD not in told and "Retired" not in told


def test_personal_notes_arrive_and_leave_no_trace_in_the_repository(session):
    with Memory(location.personal_root()) as personal:
        entry = personal.add("Zebra stripes decorate my terminal prompt, see money.py").entry
    assert entry.text in session.start()
    assert entry.text in Session(session.project, "two").prompt(
        "Do zebra stripes decorate my terminal prompt?"
    )
    assert entry.text in Session(session.project, "three").touch("lib/money.py")
    assert not re.search(f"Zebra|{entry.id}".encode(), git_bytes(session.project))


def test_with_only_a_personal_store_notes_arrive_and_nothing_is_saved(project):
    with Memory(location.personal_root()) as personal:
        personal.add("Answer in short sentences")
        session = Session(project)
        assert "short sentences" in session.start()
        assert session.prompt("remember: the staging host is slow") == ""
        assert len(personal.entries()) == 1 and not project.files()


def test_injections_are_logged_with_their_reason_and_counted(session):
    session.prompt(ASKED)
    session.touch("app/money.py")
    store = Store(session.project.root)
    logged = [
        (record["reason"], record["ids"])
        for record in activity_log.read(store)
        if record["kind"] == "inject"
    ]
    assert logged == [("prompt", ["aaaa2222"]), ("link", ["bbbb3333"])]
    assert set(recall_counts.read(store)) == {"aaaa2222", "bbbb3333"}


def test_what_was_injected_is_not_captured_back(session):
    session.project.write_log(log_entry("Always squash before merging"))
    told = session.prompt(RULE) + session.start()
    inbox.settle(Store(session.project.root), inbox.states(Store(session.project.root)), "declined")
    session.prompt(told)
    session.prompt(next(line for line in told.split("\n") if "squash" in line))
    session.prompt("Always squash before merging")
    session.send("Stop")
    assert not waiting(session.project)


def test_a_marked_learning_is_saved_and_stays_gone_after_the_undo(session):
    told = session.prompt("remember: fixtures live in testdata")
    undo = session.said.partition("To undo: budmem ")[2].split()
    assert "budmem saved" in told and "fixtures live in testdata" in stored(session.project.root)
    session.project.run(*undo)
    for event in ("Stop", "PreCompact", "SessionEnd"):
        assert session.send(event) == session.said == ""
    assert "fixtures live in testdata" not in stored(session.project.root) and not waiting(
        session.project
    )
    session.prompt("remember: fixtures live in testdata")
    assert "fixtures live in testdata" in stored(session.project.root)


def test_a_marked_learning_that_resembles_an_entry_waits(session):
    told = session.prompt(f"remember: {OLD} now")
    assert "similar to an entry" in told and "did not save" in session.said
    session.send("Stop")
    assert waiting(session.project) == [f"{OLD} now"] and f"{OLD} now" not in stored(
        session.project.root
    )


def test_a_marked_learning_that_cannot_be_written_waits(session):
    session.project.write(f"memory/{day()}.md", b"\xff\xfe")
    session.prompt("remember: fixtures live in testdata")
    assert "not UTF-8" in session.said and waiting(session.project) == ["fixtures live in testdata"]


@pytest.mark.parametrize("mode", ["redact", "block"])
def test_no_secret_reaches_a_file_the_inbox_or_a_reply(session, mode):
    key = "ghp_" + "Zq8" * 12
    session.project.write("budmem.toml", f'secrets = "{mode}"\n')
    told = session.prompt(f"remember: the deploy token is {key}") + session.said
    assert "budmem check --allow" in session.said
    told += (
        session.prompt(f"Always use the token {key} for staging.")
        + session.send("Stop")
        + session.start()
    )
    assert len(waiting(session.project)) == (mode == "redact")
    assert key.encode() not in told.encode() + git_bytes(session.project) + b"".join(
        session.project.files().values()
    )


def test_a_correction_is_offered_and_a_declined_one_does_not_return(session):
    before = session.project.files()
    assert "--accept" in session.prompt(RULE) and session.project.files() == before
    with closing(Corpus(Store(session.project.root))) as corpus:
        answers.decline(corpus, answers.waiting(corpus))
    assert session.prompt(RULE.lower()) == session.send("Stop") == ""
    assert not waiting(session.project)


@pytest.mark.parametrize(
    ("text", "own"), [("I like short commit subjects.", True), ("Always use tabs in Go.", False)]
)
def test_a_first_person_preference_is_offered_as_team_or_personal(session, text, own):
    told = session.prompt(text)
    assert text in told and ("--global" in told) is own


@pytest.mark.parametrize("event", ["PreCompact", "Stop", "SessionEnd"])
def test_the_transcript_fills_the_inbox_and_saves_nothing(session, event):
    session.record(RULE, "What time is it?", "remember: fixtures live in testdata", RULE)
    before = session.project.files()
    assert session.send(event) == session.said == ""
    assert (
        waiting(session.project) == [RULE, "fixtures live in testdata"]
        and session.project.files() == before
    )


def test_each_part_of_a_transcript_is_read_once_unless_it_is_written_anew(session, monkeypatch):
    read, find = [], lesson_phrases.find_learnings
    monkeypatch.setattr(
        lesson_phrases, "find_learnings", lambda text: read.append(text) or find(text)
    )
    for text in ("first", "second"):
        session.record(text)
        session.send("Stop")
    session.transcript.write_text(turn(RULE) + turn("third") * 3)
    session.send("Stop")
    assert list(filter(None, read)) == ["first", "second", RULE, *["third"] * 3]


def test_of_hooks_started_together_one_acts_and_a_later_one_acts_again(session):
    event = session.payload("SessionStart", source="startup").encode()
    for _ in range(2):
        together = time.time()
        assert [bool(respond(event, [], together)) for _ in range(3)] == [True, False, False]


def test_a_clock_that_is_set_back_silences_no_event(session):
    event = session.payload("SessionStart").encode()
    assert respond(event, [], time.time()) and respond(event, [], time.time() - 3600)


def test_the_plugins_hook_is_a_twin_however_late_it_starts(session, monkeypatch):
    acted = []
    for root in ("", "plugin", "plugin", "", "", "plugin"):
        monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", root)
        acted.append(bool(session.start()))
    assert acted == [True, False] * 3


def test_processes_started_together_save_and_tell_once(session):
    event = session.payload(
        "UserPromptSubmit", prompt="remember: fixtures live in testdata"
    ).encode()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([*BUDMEM, "hook"], **pipes) for _ in range(3)]
    for process in processes:
        process.stdin.write(event)
        process.stdin.close()
    replies = [process.stdout.read() for process in processes]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert [b"budmem saved" in reply for reply in replies if reply] == [True]


@pytest.mark.parametrize("off", [None, *EVENTS])
def test_each_event_has_a_switch_under_a_master_switch(session, off):
    key = "hook" + re.sub("[A-Z]", r"_\g<0>", off).lower() if off else "hooks"
    session.project.write("budmem.toml", f"{key} = false\n")
    acted = [
        session.start(),
        session.send("UserPromptSubmit", prompt=ASKED),
        session.touch("app/money.py"),
    ]
    for event in EVENTS[3:]:
        session.transcript.write_text(turn(f"Always run the {event} checks."))
        session.send(event)
        acted.append(any(event in text for text in waiting(session.project)))
    assert list(map(bool, acted)) == [off not in (None, event) for event in EVENTS]


def test_the_store_is_the_projects_wherever_the_agent_has_gone(session, tmp_path, monkeypatch):
    other = type(session.project).create(tmp_path / "other")
    other.write("MEMORY.md", "- Somebody else's rule\n")
    session.project.write("app/money.py", "")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(session.project.root))
    for cwd in (session.project.root / "app", other.root, tmp_path):
        assert CURATED in session.send("SessionStart", cwd=str(cwd))


def test_notes_are_fetched_and_pushed_only_on_request(session, tmp_path, monkeypatch):
    project, remote = session.project, tmp_path / "remote.git"
    project.git("init", "-q", "--bare", remote)
    project.git("remote", "add", "origin", remote)
    project.commit()
    session.send("Stop")
    assert "refs/notes" not in project.git("ls-remote", "origin")
    monkeypatch.setenv("BUDMEM_NOTES_PUSH", "1")
    assert session.send("Stop") == "" and "refs/notes/mem" in project.git("ls-remote", "origin")
    project.git("push", "-q", "origin", "main")
    project.git("clone", "-q", "-b", "main", remote, tmp_path / "clone")
    clone = Session(type(project)(tmp_path / "clone"))
    clone.start()
    assert not clone.project.git("for-each-ref", "refs/notes")
    monkeypatch.setenv("BUDMEM_NOTES_FETCH", "1")
    assert CURATED in clone.start() and clone.project.git("for-each-ref", "refs/notes")


def test_with_no_store_nothing_is_said_or_made(project, home):
    session = Session(project)
    session.record(RULE)
    for event in EVENTS:
        assert (
            session.send(event, prompt="remember: fixtures live in testdata") == session.said == ""
        )
    assert (
        not project.files()
        and not (project.root / ".git" / "budmem").exists()
        and not (home / "data").exists()
    )


def test_a_damaged_inbox_or_session_record_does_not_cost_the_notes(session):
    for name in ("inbox", "sessions"):
        session.project.write(f".git/budmem/{name}.sqlite", "not a database" * 100)
    told = session.start()
    assert CURATED in told and "inbox.sqlite is damaged" in told
    assert OLD in session.prompt(ASKED)
    session.prompt("remember: fixtures live in testdata")
    assert "To undo" in session.said


def test_bad_settings_are_named_to_the_user_and_the_agent(session):
    session.project.write("budmem.toml", "hooks = [")
    assert all("budmem.toml cannot be read" in each for each in (session.start(), session.said))
    assert all(
        "budmem.toml cannot be read" in each for each in (session.prompt(ASKED), session.said)
    )


@pytest.mark.parametrize(
    "stdin",
    [
        b"",
        b"\xff\x00",
        b"[1]",
        b"[" * 100_000,
        b'{"hook_event_name": ["Stop"]}',
        b'{"hook_event_name": "PostToolUse", "tool_name": "Read", "tool_input": 3, "cwd":'
        b' "\\u0000"}',
        b'{"hook_event_name": "UserPromptSubmit", "prompt": "\\ud800", "transcript_path": "/"}',
    ],
    ids=range(7),
)
def test_any_input_and_arguments_give_status_zero(session, stdin):
    assert session.project.run("hook", "--no-such-flag", "extra", stdin=stdin).stdout == ""


@pytest.mark.parametrize("spelling", [["--store", "a=b"], ["--store=a=b"]])
def test_a_store_may_have_an_equals_sign_in_its_name(project, no_model, spelling):
    project.write("a=b/MEMORY.md", "- Lint with ruff\n")
    assert (
        "Lint with ruff"
        in project.run(*spelling, "hook", stdin=Session(project).payload("SessionStart")).stdout
    )


def test_quick_events_import_nothing_heavy(session):
    session.start()
    time.sleep(0.06)  # files this fresh would be read again
    session.start()
    for event in ("SessionStart", "PostToolUse", "Stop"):
        payload = session.payload(
            event, tool_name="Read", tool_input={"file_path": "app/money.py"}, agent_id=event
        )
        command = [sys.executable, "-X", "importtime", "-m", "budmem", "hook"]
        done = subprocess.run(command, input=payload, capture_output=True, encoding="utf-8")
        assert (
            event == "Stop"
            or json.loads(done.stdout)["hookSpecificOutput"]["hookEventName"] == event
        )
        assert not re.search(
            r"\| +(click|numpy|markdown_it|detect_secrets|filelock|dateutil)$", done.stderr, re.M
        )
