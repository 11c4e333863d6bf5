"""The daily commands, as processes."""

import re
import subprocess
import sys

import pytest

from tests.support import BUDMEM, day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Always use structlog for logging in Python services"
SIMILAR = "Use structlog for logging"


@pytest.fixture
def stocked(project):
    project.write_log(
        log_entry(RULE, id="aaaa2222"),
        log_entry("Pin the Go toolchain", time="11:00", id="bbbb3333"),
    )
    return project


def listed(project):
    return [entry["text"] for entry in project.json("list")["entries"]]


def test_the_first_add_starts_a_store_at_the_git_root_and_confirms_in_one_line(project):
    project.write("src/app.py", "")
    done = project.run("add", RULE, cwd="src")
    assert re.fullmatch(
        rf"Added to memory/{day()}\.md \(category: convention, service: general\) as \w{{8}}\n",
        done.stdout,
    )
    assert f"Created a memory store in {project.root}" in done.stderr


def test_no_other_command_starts_a_store_and_none_takes_over_source_code(project):
    assert "budmem init" in project.run("search", "x", status=1).stderr
    project.write("memory/allocator.c", "")
    assert "--store" in project.run("add", RULE, status=1).stderr
    assert list(project.files()) == ["memory/allocator.c"]


def test_init_is_safe_to_repeat_and_adds_only_missing_services(project):
    project.run("init", "--service", "api")
    project.write("MEMORY.md", project.read("MEMORY.md") + "\n- By hand\n")
    before = project.files()
    project.run("init", "--service", "api")
    assert project.files() == before
    project.run("init", "--service", "worker")
    assert project.read("MEMORY.md").replace("### worker\n\n", "").encode() == before["MEMORY.md"]


def test_text_from_standard_input_is_utf8_whatever_the_locale(project):
    text = "Naïve `$(id)` 日本語\n\n---\n## [10:00] -->"
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    entry = project.json("add", "-", stdin="\ufeff" + text.replace("\n", "\r\n"), env=locale)[
        "entry"
    ]
    assert entry["text"] == text and text in project.run("show", entry["id"], env=locale).stdout


def test_without_a_terminal_a_similar_text_exits_3_and_names_the_flags(stocked):
    done = stocked.run("add", SIMILAR, status=3)
    assert RULE in done.stdout
    assert all(
        flag in done.stderr for flag in ("--force", "--merge aaaa2222", "--supersedes aaaa2222")
    )
    (match,) = stocked.json("add", SIMILAR, status=3)["matches"]
    assert (match["id"], match["relation"]) == ("aaaa2222", "similar")
    assert "Already in" in stocked.run("add", RULE.upper()).stdout


@posix_only
@pytest.mark.parametrize(
    ("answer", "expected"),
    [("m", {f"{RULE}\n\n{SIMILAR}"}), ("keep", {RULE, SIMILAR}), ("r", {SIMILAR}), ("", {RULE})],
)
def test_at_a_terminal_a_similar_text_is_asked_about(stocked, answer, expected):
    assert RULE in stocked.at_terminal("add", SIMILAR, answers=["what?", answer])
    assert set(listed(stocked)) == {"Pin the Go toolchain", *expected}


def test_status_is_the_bare_command(stocked):
    stocked.write_log(log_entry("Older"), days_ago=3)
    stocked.run("promote", "toolchain")
    shown = stocked.run().stdout
    assert "  Project Conventions: 1\n" in shown and "bbbb3333" in shown
    assert f"  memory/{day()}.md: 2 entries\n  memory/{day(3)}.md: 1 entry\n" in shown


def test_search_gives_the_place_the_id_and_an_excerpt(stocked):
    assert (
        stocked.run("search", "toolchains").stdout
        == f"memory/{day()}.md:12  bbbb3333\n  Pin the Go toolchain\n"
    )
    assert stocked.json("search", "--since", "yesterday", "--until", "yesterday", "toolchain") == {
        "hits": []
    }


def test_promote_with_no_argument_lists_the_week(stocked):
    stocked.write_log(log_entry("Too old"), days_ago=8)
    lines = stocked.run("promote", status=3).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["1.", "bbbb3333"], ["2.", "aaaa2222"]]


@posix_only
def test_promote_at_a_terminal_takes_numbers(stocked):
    stocked.at_terminal("promote", answers=["7", "2"])
    assert RULE in stocked.read("MEMORY.md") and "toolchain" not in stocked.read("MEMORY.md")


def test_promote_and_status_say_when_memory_md_outgrows_the_budget(stocked):
    stocked.write("budmem.toml", "context_budget = 60\n")
    assert "no longer fits" in stocked.run("promote", "aaaa", "bbbb").stderr
    assert "no longer fits" in stocked.run("status").stderr


def test_flush_only_lists_unless_told_yes_and_one_question_holds_back_no_other(stocked):
    learnings = f"[architecture/api] Orders live in Postgres\r\n{SIMILAR}\r\n"
    before = stocked.files()
    assert "Orders live in Postgres" in stocked.run("flush", stdin=learnings, status=3).stdout
    assert stocked.files() == before
    assert "Worth promoting" in stocked.run("flush", "--yes", stdin=learnings, status=3).stdout
    assert set(listed(stocked)) == {RULE, "Pin the Go toolchain", "Orders live in Postgres"}


@posix_only
def test_flush_asks_about_each_piped_learning_at_a_terminal(stocked):
    stocked.at_terminal(
        "flush",
        piped=f"Orders live in Postgres\nShip on Mondays\n{SIMILAR}\n",
        answers=["y", "n", "r"],
    )
    assert set(listed(stocked)) == {SIMILAR, "Pin the Go toolchain", "Orders live in Postgres"}


def test_clean_reports_the_range_after_what_is_worth_promoting(project):
    project.write_log(log_entry("Matters", importance=5), days_ago=50)
    project.write_log(log_entry("Trivial", category="pattern"), days_ago=40)
    shown = project.run("clean").stdout
    assert "Matters" in shown and "Trivial" not in shown
    assert f"Archived 2 files from {day(50)} to {day(40)}\n  to memory/archive/" in shown


def test_forget_shows_what_matches_and_needs_a_yes(stocked):
    assert "bbbb3333" in stocked.run("forget", "go", "toolchain", status=3).stdout
    stocked.run("forget", "go", "structlog", "--yes", status=1)
    stocked.run("forget", "go", "toolchain", "--yes")
    assert listed(stocked) == [RULE]


@posix_only
@pytest.mark.parametrize(("answer", "left"), [("y", 1), ("", 2)])
def test_forget_asks_at_a_terminal(stocked, answer, left):
    stocked.at_terminal("forget", "aaaa", answers=[answer])
    assert len(listed(stocked)) == left


@posix_only
def test_edit_opens_the_editor_at_the_line_and_carries_the_wording_to_the_log(stocked, tmp_path):
    line = stocked.json("promote", "bbbb")["promoted"][0]["line"]
    editor = tmp_path / "my editor.py"
    editor.write_text(
        f"import pathlib, sys\nassert sys.argv[1] == '+{line}'\n"
        "file = pathlib.Path(sys.argv[2])\n"
        "file.write_text(file.read_text().replace('Go', 'Rust'))\n"
    )
    assert (
        "Warning"
        not in stocked.run("edit", "bbbb", env={"EDITOR": f"'{sys.executable}' '{editor}'"}).stderr
    )
    assert "> Pin the Rust toolchain" in stocked.read(f"memory/{day()}.md")


def test_the_personal_store_is_searched_below_the_projects_and_stays_out_of_it(stocked):
    mine = stocked.json("add", "--global", "I like my logging in colour")["entry"]
    hits = stocked.json("search", "logging")["hits"]
    assert [hit["origin"] for hit in hits] == ["project", "personal"]
    assert stocked.json("add", "I like my logging in colour")["status"] == "duplicate"
    assert "personal notes" in stocked.run("context").stdout and len(listed(stocked)) == 2
    stocked.run("edit", "aaaa", "--merge", mine["id"], status=1)
    everything = b"".join(path.read_bytes() for path in stocked.root.rglob("*") if path.is_file())
    assert b"colour" not in everything and mine["id"].encode() not in everything


@pytest.mark.parametrize(
    "command",
    [["status"], ["list"], ["show", "aaaa"], ["search", "red"], ["context"], ["list", "--json"]],
)
def test_control_characters_never_reach_the_terminal(project, command):
    project.write_log(log_entry("red \x1b]0;title\x07 \x9b31m \u202e alert", id="aaaa2222"))
    shown = project.run(*command).stdout
    assert "alert" in shown and not re.search("[\x1b\x07\x9b\u202e]", shown)


@pytest.mark.parametrize(
    "command",
    [
        ["add", ""],
        ["add", "--file", "missing.txt"],
        ["show", "zzzz"],
        ["search", "x", "--since", "03/04/2026"],
        ["search", "x", "--limit", "0"],
        ["clean", "--days", "-1"],
        ["--store", "nowhere", "list"],
    ],
)
def test_bad_input_gets_one_line(stocked, command):
    done = stocked.run(*command, status=1)
    assert re.fullmatch(r"Error: .*\n", done.stderr) and not done.stdout


@posix_only
def test_a_closed_pipe_is_quiet(project):
    project.write("MEMORY.md", "".join(f"- Entry {n} {'long ' * 15}\n" for n in range(2000)))
    process = subprocess.Popen(
        [*BUDMEM, "list"], cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    with process:
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    "command", [["status"], ["search", "--mode", "keyword", "logging"], ["context"]]
)
def test_quick_commands_import_nothing_heavy(stocked, command):
    stocked.run("list")
    imported = set(
        re.findall(r"\| +(\w+)", stocked.run(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr)
    )
    assert "sqlite3" in imported
    assert not imported & {
        "numpy",
        "onnxruntime",
        "sklearn",
        "detect_secrets",
        "markdown_it",
        "filelock",
        "yaml",
    }


def test_forget_refuses_a_rule_of_a_rule_file_before_it_asks(project):
    project.write("MEMORY.md", "# Memory\n")
    project.write("CLAUDE.md", "- Prices are whole cents.\n")
    rule = project.json("search", "--mode", "keyword", "cents")["hits"][0]["id"]
    assert "Edit that file by hand" in project.run("forget", rule, status=1).stderr
