import time

import pytest
import yaml

from budmem import Memory
from budmem.bridges import notes_background, notes_refs, notes_sync
from budmem.errors import GitError
from budmem.markdown.merge_basics import united
from budmem.store import location
from budmem.store.local import activity_log
from tests.bridges.stores import ASK_NOBODY, SIZE, TOKEN, contents, statuses, texts
from tests.support import Project, log_entry, posix_only

BLOCKER = """\
---
type: blockers
timestamp: '2025-04-05T12:00:00.123456+00:00'
summary: Sandbox is down
spec: payouts
tags:
- vendor
- 'no'
phase: build
---

## Description

The bank's sandbox answers 503.

---

Nobody has been told yet."""
BODYLESS = (
    "---\ntype: blockers\ntimestamp: 2025-04-06T12:00:00Z\nsummary: Quota on the runners\n"
    "spec: null\n---"
)


def sync(corpus, decide=ASK_NOBODY, remote=None, direction="both", **options):
    return notes_sync.NotesExchange(corpus, decide, **options).run(remote, direction)


def refs(project):
    return project.git("for-each-ref", "refs/notes/mem")


def note(project, namespace, commit="HEAD"):
    return project.git("notes", f"--ref=mem/{namespace}", "show", commit, check=False)


def append(project, namespace, *blocks):
    for block in blocks:
        project.git("notes", f"--ref=mem/{namespace}", "append", "-m", block, "HEAD")


@pytest.fixture
def origin(tmp_path, project, other):
    """A bare repository that both projects push to."""
    bare = Project(tmp_path / "origin.git")
    project.git("init", "-q", "--bare", bare.root)
    for each in (project, other):
        each.git("remote", "add", "origin", bare.root)
    return bare


def test_a_store_survives_a_round_trip_through_a_remote(origin, full, other, other_corpus):
    sync(full, remote="origin")
    assert statuses(sync(other_corpus, remote="origin").incoming) == ["added"] * SIZE
    assert contents(other_corpus) == contents(full)
    assert refs(other) == refs(origin)


def test_a_second_run_changes_nothing(project, full):
    append(project, "blockers", BLOCKER)
    sync(full)
    before = refs(project), project.files()
    report = sync(full)
    assert (
        (refs(project), project.files()) == before and not report.changes and not report.differing
    )


def test_a_dry_run_moves_no_notes(project, full):
    assert len(sync(full, dry_run=True).changes["sent"]) == SIZE
    assert refs(project) == ""


def test_every_block_is_well_formed_for_a_reader_that_splits_at_each_rule(project, full):
    sync(full)
    for namespace, summary in [
        ("decisions", "Leases"),
        ("patterns", 'It\'s a note about notes: "quoted"'),
    ]:
        parts = f"\n{note(project, namespace)}".split("\n---\n")
        heads = [yaml.safe_load(head) for head in parts[1::2]]
        assert summary in [head["summary"] for head in heads]
        assert all(
            head["type"] == namespace and head["spec"] and head["timestamp"] for head in heads
        )
    assert "Lint with ruff." in note(project, "learnings")


def test_ours_go_before_a_block_whose_rule_would_hide_them(project, full):
    append(project, "decisions", BODYLESS, BLOCKER)
    sync(full)
    first, *ours, last = notes_refs.split(note(project, "decisions"))
    assert (first, len(ours), last) == (BODYLESS, 3, BLOCKER)


def test_a_long_title_is_cut_to_a_summary(project, memory, corpus):
    memory.add("Lint with ruff.", title="word " * 60, category="convention")
    project.commit()
    sync(corpus)
    assert len(yaml.safe_load(note(project, "learnings").split("---")[1])["summary"]) == 100


def test_another_tools_blocks_come_in_whole_and_are_left_as_they_are(
    other, other_memory, other_corpus, caplog
):
    append(
        other,
        "blockers",
        "Plain words.",
        BLOCKER,
        BODYLESS,
        BODYLESS.replace("spec: null", "status: tombstone"),
    )
    before = refs(other)
    sync(other_corpus)
    quota, sandbox = other_memory.entries()
    assert (sandbox.title, sandbox.tags, sandbox.scope) == (
        "Sandbox is down",
        ("vendor", "no"),
        "feature=payouts",
    )
    assert (
        sandbox.text.endswith("503.\n\n---\n\nNobody has been told yet.")
        and sandbox.source == "git-notes:blockers"
    )
    assert (quota.text, quota.scope) == ("Quota on the runners", None)
    assert refs(other) == before and "block 1 is left out" in caplog.text


def test_an_imported_note_keeps_its_namespace_and_commit_when_edited(
    other, other_memory, other_corpus
):
    append(other, "blockers", BLOCKER)
    sync(other_corpus)
    other.commit()
    other_memory.edit(other_memory.entries()[0].id, text="The sandbox is back.")
    sync(other_corpus)
    written = note(other, "blockers", "HEAD~")
    assert "is back" in written and "503" not in written and "phase: build" in written
    assert len(refs(other).splitlines()) == 1 and texts(other_corpus) == ["The sandbox is back."]


def test_an_edit_replaces_the_block_and_the_old_text_does_not_return(project, memory, full):
    sync(full)
    memory.edit("newlintr", text="Formatting is automatic.", category="pattern")
    assert sync(full).changes == {"updated": ["newlintr"]}
    assert "Lint with ruff." not in note(project, "learnings") + str(texts(full))
    assert "Formatting is automatic." in note(project, "patterns")


def test_a_clone_that_lacks_an_edit_does_not_undo_it(origin, memory, full, other, other_corpus):
    sync(full, remote="origin")
    sync(other_corpus, remote="origin")
    memory.edit("newlintr", text="Formatting is automatic.")
    sync(full, remote="origin")
    before = refs(origin)
    reply = other.json("sync", "notes", "--remote")
    assert reply["results"] == [{"path": None, "line": None, "status": "differs", "id": "newlintr"}]
    assert "`git pull`" in other.run("sync", "notes").stdout
    assert refs(origin) == before and "Lint with ruff." in texts(other_corpus)


def test_forgetting_removes_our_block_and_spares_another_tools(project, memory, full):
    append(project, "blockers", BODYLESS)
    theirs = sync(full).incoming[0].entry
    memory.forget(theirs.id)
    memory.forget("newlintr")
    sync(full)
    assert len(texts(full)) == SIZE - 1
    assert "Lint with ruff." not in note(project, "learnings") and "Quota" in note(
        project, "blockers"
    )


def test_an_entry_that_took_in_another_tools_note_is_still_removed_when_forgotten(
    project, memory, full
):
    append(project, "blockers", BODYLESS)
    memory.edit("newlintr", merge=sync(full).incoming[0].entry.id)
    sync(full)
    memory.forget("newlintr")
    assert sync(full).changes["removed"] == ["newlintr"]


def test_an_entry_that_a_teammate_forgot_is_not_published_again(
    origin, project, memory, full, other, other_corpus
):
    sync(full, remote="origin")
    sync(other_corpus, remote="origin")
    memory.forget("newlintr")
    sync(full, remote="origin")
    other.write("memory/.forgotten", project.read("memory/.forgotten"))
    assert "so not sent: newlintr." in other.run("sync", "notes", "--remote").stdout
    assert (
        "Lint with ruff." not in note(other, "learnings")
        and not sync(full, remote="origin").changes
    )


def test_a_clone_that_has_not_pulled_a_forget_does_not_undo_it(
    origin, memory, full, other, other_corpus
):
    sync(full, remote="origin")
    sync(other_corpus, remote="origin")
    memory.forget("newlintr")
    sync(full, remote="origin")
    assert "not sent again: newlintr." in other.run("sync", "notes", "--remote").stdout
    assert "Lint with ruff." not in note(other, "learnings")
    assert sync(other_corpus, restore=True).changes == {"sent": ["newlintr"]}


def test_notes_whose_refs_were_deleted_are_written_anew(project, full):
    sync(full)
    for line in refs(project).splitlines():
        project.git("update-ref", "-d", line.split()[-1])
    assert len(sync(full).changes["sent"]) == SIZE


@pytest.mark.parametrize("directions", [["both"], ["in", "out"]])
def test_what_an_answer_adds_to_an_entry_reaches_its_note(
    origin, project, memory, corpus, other_memory, other_corpus, directions
):
    theirs = memory.add("Use npm for installs").entry
    project.commit()
    sync(corpus, remote="origin")
    ours = other_memory.add("Use pnpm for installs").entry
    for direction in directions:
        report = sync(
            other_corpus, lambda waiting: ["replace"], remote="origin", direction=direction
        )
    assert report.changes == {"updated": [theirs.id], "sent": [ours.id]}
    again = sync(other_corpus, remote="origin")
    assert not again.changes and not again.differing


def test_a_forgotten_text_that_is_added_anew_is_sent_in_the_same_run(memory, full):
    sync(full)
    memory.forget("newlintr")
    new = memory.add("Lint with ruff.", force=True).entry
    assert sync(full).changes == {"removed": ["newlintr"], "sent": [new.id]}


def test_a_teammates_team_log_is_pointed_out_and_the_advice_lets_a_pull_through(
    origin, project, other
):
    project.run("init", "--team")
    project.commit()
    project.git("push", "-q", "origin", "main")
    other.git("fetch", "-q", "origin")
    other.git("reset", "-q", "--hard", "origin/main")
    other.git("switch", "-qc", "elsewhere")
    path = project.json("add", "Lint with ruff.")["entry"]["path"]
    project.run("sync", "notes", "--remote")
    other.run("add", "Tag releases on Mondays.")
    assert "can stop `git pull`" in other.run("sync", "notes", "--remote").stdout
    assert f"`git add {path}`" in other.run("status").stderr.replace("\\", "/").replace("'", "")
    project.commit()
    project.git("push", "-q", "origin", "main")
    other.git("add", path)
    other.git("pull", "-q", "--autostash", "origin", "main")
    assert other.read(path) == project.read(path)


def test_an_entry_deleted_by_hand_returns_only_on_request(project, full):
    sync(full)
    (project.root / "memory/deploying.md").unlink()
    assert len(sync(full).absent) == 3 and len(texts(full)) == SIZE - 3
    sync(full, restore=True)
    assert len(texts(full)) == SIZE


def test_notes_that_diverged_on_one_commit_merge_block_by_block(
    origin, project, full, other, other_corpus
):
    project.git("push", "-q", "origin", "main")
    other.git("fetch", "-q", "origin")
    other.git("reset", "-q", "--hard", "origin/main")
    append(project, "blockers", BLOCKER)
    append(other, "blockers", BODYLESS)
    sync(full, remote="origin")
    first = origin.git("rev-parse", "refs/notes/mem/blockers").strip()
    sync(other_corpus, remote="origin")
    sync(full, remote="origin")
    assert note(project, "blockers") == f"{BLOCKER}\n\n{BODYLESS}\n"
    assert first in origin.git("rev-list", "refs/notes/mem/blockers") and texts(full) == texts(
        other_corpus
    )


def test_a_merge_drops_what_one_side_replaced():
    assert united(["a", "b"], ["a", "d"], ["a2", "b", "c"]) == ["d", "a2", "c"]


def test_a_push_that_loses_a_race_merges_and_pushes_again(origin, full, other, monkeypatch):
    save = notes_refs.NoteRefs.save

    def push_meanwhile(repo, namespace):
        if not refs(origin):
            append(other, "learnings", BODYLESS)
            other.git("push", "-q", "origin", "refs/notes/mem/learnings")
        save(repo, namespace)

    monkeypatch.setattr(notes_refs.NoteRefs, "save", push_meanwhile)
    sync(full, remote="origin")
    assert len(origin.git("ls-tree", "refs/notes/mem/learnings").splitlines()) == 2


def test_notes_that_git_has_spread_over_folders_are_read(other, other_corpus):
    head = other.git("rev-parse", "HEAD").strip()
    other.write(f"{head[:2]}/{head[2:]}", BODYLESS)
    other.git("rm", "-q", "--cached", "MEMORY.md")
    other.git("add", head[:2])
    commit = other.git("commit-tree", other.git("write-tree").strip(), "-m", "Notes").strip()
    other.git("update-ref", "refs/notes/mem/blockers", commit)
    sync(other_corpus)
    assert texts(other_corpus) == ["Quota on the runners"]


def test_secrets_rules_and_personal_entries_stay_out_of_notes(project, corpus):
    project.write_log(log_entry(f"Deploy with {TOKEN} today."))
    project.write("CLAUDE.md", "- Never push on Fridays.\n")
    project.commit()
    with Memory(location.personal_root()) as personal:
        personal.add("I like terse answers.")
    sync(corpus)
    (block,) = notes_refs.split(note(project, "learnings"))
    assert TOKEN not in block and "Deploy with" in block and len(refs(project).splitlines()) == 1


def test_a_branch_with_no_commit_and_an_unknown_remote_are_named(memory, corpus):
    memory.add("Lint with ruff.")
    assert "has none yet" in sync(corpus).warnings[0]
    with pytest.raises(GitError, match="no remote named 'origin'"):
        sync(corpus, remote="origin")


def test_the_hooks_carry_a_store_from_one_clone_to_another(
    origin, full, other, other_corpus, monkeypatch
):
    monkeypatch.setattr(notes_background, "WAIT_SECONDS", 120)
    other.write("budmem/__init__.py", "raise SystemExit('a clone must not be run')")
    monkeypatch.chdir(other.root)
    notes_background.push_at_stop(full)
    notes_background.fetch_at_start(other_corpus)
    assert contents(other_corpus) == contents(full)


def test_a_hook_only_logs_a_remote_that_is_gone(project, full, tmp_path, monkeypatch):
    monkeypatch.setattr(notes_background, "WAIT_SECONDS", 120)
    project.git("remote", "add", "origin", tmp_path / "gone")
    notes_background.fetch_at_start(full)
    assert activity_log.read(full.store)[-1]["status"] == 1


@posix_only
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_hook_does_not_wait_for_a_slow_remote_and_the_push_still_lands(
    origin, project, full, monkeypatch
):
    monkeypatch.setattr(notes_background, "WAIT_SECONDS", 0.1)
    origin.write(
        "hooks/pre-receive",
        "#!/bin/sh\nuntil [ -e go ] || [ $((n += 1)) = 600 ]; do sleep 0.1; done\n",
    ).chmod(0o755)
    notes_background.push_at_stop(full)
    assert refs(origin) == ""
    origin.write("go", "")
    assert any(refs(origin) or time.sleep(0.1) for _ in range(600))


@pytest.mark.parametrize("copies_notes", [False, True])
def test_notes_follow_an_amend_and_outlive_a_prune(project, memory, full, copies_notes):
    if copies_notes:  # as git-notes-memory sets it
        project.git("config", "notes.rewriteRef", "refs/notes/mem/*")
    sync(full)
    for number in range(3):
        project.git("commit", "-q", "--amend", "-m", f"Amended {number}")
    memory.edit("newlintr", text="Formatting is automatic.")
    assert sync(full).changes == {"updated": ["newlintr"]}
    assert note(project, "learnings").count("\nFormatting is automatic.") == 1
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    project.git("notes", "--ref=mem/learnings", "prune")
    before, report = refs(project), sync(full)
    assert not report.unlisted and not report.changes and refs(project) == before


def test_an_edit_reaches_the_copy_on_every_commit(project, memory, full):
    sync(full)
    project.git("commit", "-q", "--allow-empty", "-m", "Later")
    project.git("notes", "--ref=mem/learnings", "copy", "HEAD~", "HEAD")
    memory.edit("newlintr", text="Formatting is automatic.")
    sync(full)
    assert all(
        "\nFormatting is automatic." in note(project, "learnings", commit)
        for commit in ("HEAD", "HEAD~")
    )


def test_a_note_on_a_commit_that_this_clone_lacks_stays_there(origin, full, other, other_corpus):
    sync(full, remote="origin")
    sync(other_corpus, remote="origin")
    assert not note(other, "learnings")


@pytest.mark.parametrize("then", [[], [BODYLESS]])
def test_a_note_that_a_merge_has_sorted_is_named_and_mixes_with_no_entry(
    project, memory, full, then
):
    memory.restore("newlintr")  # as rewording it would, below
    sync(full)
    before = contents(full)
    project.git(
        "notes",
        "--ref=theirs",
        "add",
        "-m",
        "---\ntype: learnings\nsummary: Theirs\n---\n\nTheir words",
    )
    project.git("notes", "--ref=mem/learnings", "merge", "-q", "-s", "cat_sort_uniq", "theirs")
    append(project, "learnings", *then)
    assert "A merge has sorted its lines" in sync(full, restore=True).warnings[0]
    memory.edit("newlintr", text="Formatting is automatic.")
    memory.edit("newlintr", text=before["newlintr"]["text"])
    report = sync(full)
    assert not (report.differing or report.unlisted or report.changes) and "Their words" in note(
        project, "learnings"
    )
    project.git("rm", "-rqf", "memory", "MEMORY.md")
    project.write("budmem.toml", "")
    sync(full, restore=True)
    assert {key: contents(full)[key] for key in before} == before


@posix_only
def test_a_push_of_notes_does_not_run_the_projects_pre_push_hook(origin, project, full):
    project.write(".git/hooks/pre-push", "#!/bin/sh\ntouch hook-ran\nexit 1\n")
    (project.root / ".git/hooks/pre-push").chmod(0o755)
    sync(full, remote="origin")
    assert refs(origin) == refs(project) != ""
    assert not (project.root / "hook-ran").exists()
