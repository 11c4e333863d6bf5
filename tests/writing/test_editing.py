import re

import pytest

from budmem import BudmemError
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def reworded(project):
    """A promoted entry whose log has gained a line by hand."""
    project.write("MEMORY.md", "- Use structlog <!-- id:aaaa2222 -->\n")
    return project.write_log(
        log_entry("Use structlog\n> Not in lambdas", title="Logs", id="aaaa2222")
    )


def test_a_merge_keeps_the_logs_own_wording(project, memory, reworded):
    assert (
        memory.add("Also in cron jobs", merge="aaaa").entry.text
        == "Use structlog\n\nAlso in cron jobs"
    )
    assert "> Not in lambdas\n>\n> Also in cron jobs\n" in project.read(reworded)
    assert "Not in lambdas" in project.run("show", "aaaa").stdout


def test_folding_an_entry_away_keeps_the_logs_own_wording(memory, reworded):
    assert (
        "Not in lambdas" in memory.edit(memory.add("Ship on Mondays").entry.id, merge="aaaa").text
    )


def test_an_edit_shows_the_logs_own_wording_that_it_replaces(memory, reworded, caplog):
    memory.edit("aaaa", text="Use loguru")
    assert "Not in lambdas" in caplog.text


def test_a_twin_keeps_its_id_when_the_first_is_forgotten(project, memory):
    project.write("MEMORY.md", "## A\n\n- Needs redis\n\n## B\n\n- Needs redis\n")
    second, first = memory.entries()
    memory.forget(first.id)
    assert [(entry.id, entry.section) for entry in memory.entries()] == [(second.id, "B")]


def test_a_table_is_not_broken(project, memory):
    project.write("MEMORY.md", "| Tool | Use |\n|---|---|\n| ruff | lint |\n")
    row, head = memory.entries()
    with pytest.raises(BudmemError, match="head of a table"):
        memory.forget(head.id)
    with pytest.raises(BudmemError, match="table row"):
        memory.edit(row.id, text="ruff lints")
    assert memory.edit(row.id, text="| ruff | format |").text == "| ruff | format |"


def test_a_field_in_a_list_is_edited_in_its_list(project, memory):
    text = (
        "## [LRN-1] Slip\n\n**Status**: open\n\n### Summary\nText\n\n### More\n- Source: user\n"
        "- Tags: a, b\n"
    )
    project.write("MEMORY.md", text)
    assert memory.edit(memory.entries()[0].id, tags="x").tags == ("x",)
    assert project.read("MEMORY.md").endswith("- Source: user\n- **Tags**: x\n")


def test_promoting_a_retired_entry_brings_it_back(project, memory):
    project.write_log(log_entry("Pin the toolchain", id="aaaa2222", stale="2026-01-01"))
    assert "was retired, and is restored" in project.run("promote", "aaaa").stderr
    assert memory.get("aaaa").stale is None and "toolchain" in memory.context()


def test_forgetting_a_replacement_says_that_the_old_entry_stays_superseded(project, memory):
    old = memory.add("Use npm").entry
    new = memory.add("Use pnpm", supersedes=old.id).entry
    assert f"{old.id} stays superseded" in project.run("forget", new.id, "--yes").stderr


def test_a_change_to_a_personal_entry_says_whose_file_it_is(project):
    project.write_log(log_entry("Pin the toolchain"))
    mine = project.json("add", "--global", "Always use tabs in Makefiles")["entry"]["id"]
    assert "--supersedes" not in project.run("add", "Never use tabs in Makefiles", status=3).stderr
    assert (
        "--supersedes"
        in project.run("add", "--global", "Never use tabs in Makefiles", status=3).stderr
    )
    assert "--global" in project.run("forget", "tabs", status=1).stderr
    assert "your personal MEMORY.md" in project.run("promote", mine).stdout


def test_check_finds_a_bullet_that_a_merge_left_behind(project):
    project.write("MEMORY.md", "- Use npm <!-- id:aaaa2222 -->\n- Use make <!-- id:bbbb3333 -->\n")
    project.write_log(log_entry("Use npm", title="Installs [SUPERSEDED]", id="aaaa2222"))
    project.write("memory/.forgotten", "bbbb3333\n")
    found = project.json("check", status=1)["findings"]
    assert [(finding["kind"], finding["line"]) for finding in found] == [
        ("left-behind", 1),
        ("left-behind", 2),
    ]


TABLE = "| Tool | Use |\n|---|---|\n| ruff | lint |\n| | |\n| uv | installs |\n"


def test_a_table_goes_whole_with_its_last_rows(project):
    project.write("MEMORY.md", f"Before\n\n{TABLE}\n- After a | b\n")
    ids = [
        entry["id"] for entry in project.json("list")["entries"] if entry["text"].startswith("|")
    ]
    project.run("forget", "--yes", *ids)
    assert project.read("MEMORY.md") == "Before\n\n- After a | b\n"


def test_a_removal_that_one_file_refuses_changes_no_other(project, memory):
    project.write("MEMORY.md", "- Use ruff <!-- id:aaaa2222 -->\n")
    project.write("memory/b.md", TABLE.replace("Use |", "Use <!-- id:bbbb2222 --> |"))
    before = project.files()
    assert (
        "head of a table" in project.run("forget", "--yes", "aaaa2222", "bbbb2222", status=1).stderr
    )
    with pytest.raises(BudmemError, match="head of a table"):
        memory.edit("aaaa2222", merge="bbbb2222")
    assert project.files() == before


def test_folding_carries_single_fields_over_and_names_what_it_cannot(project, memory, caplog):
    other = log_entry(
        "Lint before you push", id="bbbb2222", source="PR 77", kind="rule", reviewer="carol"
    )
    project.write_log(
        log_entry("Lint first", id="aaaa2222", kind="habit"),
        other.replace("---", "<!-- why? -->\n\n---"),
    )
    entry = memory.edit("aaaa2222", merge="bbbb2222")
    assert (entry.source, entry.kind) == ("PR 77", "habit")
    assert caplog.messages == [
        "aaaa2222 has no room for this of bbbb2222: Kind: rule; **Reviewer**: carol; <!-- why? -->"
    ]


@pytest.mark.parametrize("verb", [("forget", "--yes"), ("promote",)])
def test_a_short_word_is_not_taken_for_the_start_of_an_id(project, verb):
    project.write_log(
        log_entry("Deploys stop on Fridays", id="ci4kq2xa"), log_entry("Logs are JSON", id="12")
    )
    before = project.files()
    assert (
        "give more of its id" in project.run(*verb, "ci", status=1).stderr
        and project.files() == before
    )
    assert (
        "Fridays" in project.run(*verb, "ci4k").stdout and "JSON" in project.run(*verb, "12").stdout
    )


def test_an_edit_names_the_tags_that_only_the_old_text_had(project):
    project.write_log(
        log_entry(
            "Log in to staging with swordfish", id="aaaa2222", tags="swordfish, staging, access"
        )
    )
    assert (
        "old text: swordfish."
        in project.run("edit", "aaaa", "--text", "Log in to staging through Vault").stderr
    )


@pytest.mark.parametrize(
    ("fields", "close"),
    [
        ({"category": "prefrence"}, "preference"),
        ({"category": "runbok"}, "runbook"),
        ({"services": "apii"}, "api"),
        ({"category": "runbook", "services": "API, worker"}, None),
    ],
)
@pytest.mark.parametrize("edits", [False, True])
def test_a_new_label_that_is_close_to_a_known_one_is_pointed_out(
    project, memory, caplog, fields, close, edits
):
    project.write_log(
        log_entry("Restart it first", id="aaaa2222", category="runbook", service="api")
    )
    assert (
        memory.edit("aaaa", **fields) if edits else memory.add("Queues are durable", **fields).entry
    )
    assert re.findall(r"beside (\w+)", caplog.text) == [close] * bool(close)


def test_a_field_past_its_limit_does_not_stop_a_fold_halfway(project, memory, caplog):
    project.write_log(
        log_entry("Lint first", id="aaaa2222"),
        log_entry("Then push", id="bbbb2222", source="x " * 600),
    )
    assert memory.edit("aaaa2222", merge="bbbb2222").source is None
    assert len(memory.entries()) == 1 and "Source: x x" in caplog.text
