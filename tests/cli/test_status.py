"""`status`, `stats` and `log`."""

from budmem.store import Store
from budmem.store.local import activity_log, recall_counts
from tests.secrets.samples import GITHUB
from tests.support import log_entry


def test_stats_counts_current_entries_and_recalls(project, no_model):
    project.write(
        "memory/2020-01-02.md",
        log_entry("One", id="aaaa", service="api, Web") + log_entry("Two", service="web"),
    )
    project.write("MEMORY.md", "- One <!-- id:aaaa -->\n- Three\n- ~~Four~~\n")
    project.write("CLAUDE.md", "- Five\n")
    recall_counts.record(Store(project.root), ["aaaa", "gone"])
    stats = project.json("stats")
    assert (stats["entries"], stats["superseded"], stats["never_recalled"]) == (3, 1, 2)
    assert (stats["categories"], stats["months"]) == (
        {"convention": 2, "none": 1},
        {"2020-01": 2, "none": 1},
    )
    assert {name.lower(): count for name, count in stats["services"].items()} == {
        "web": 2,
        "api": 1,
        "general": 1,
    }
    assert [(entry["id"], entry["recalls"]) for entry in stats["most_recalled"]] == [("aaaa", 1)]
    assert stats["index_bytes"] > 0
    assert (
        f"convention  2  {'█' * 24}\n  none        1  {'█' * 12}\n" in project.run("stats").stdout
    )


def test_stats_and_log_of_an_empty_store(project, no_model):
    project.write("MEMORY.md", "")
    assert ": none recorded\n\n0 current entries" in project.run("stats").stdout
    assert project.json("log") == {"records": []}


def test_log_shows_writes_and_filter_actions_without_the_value(project, memory, no_model):
    entry = memory.add(f"The bot has {GITHUB}").entry
    activity_log.record(Store(project.root), "other", note="two\nlines \x1b[2J")
    secret, add, other = project.run("log").stdout.splitlines()
    assert "type=github-token" in secret and GITHUB not in secret
    assert " ms " in add and entry.id in add and "\x1b" not in other
    assert [record["kind"] for record in project.json("log", "--kind", "ADD")["records"]] == ["add"]
    assert [record["kind"] for record in project.json("log", "--limit", 1)["records"]] == ["other"]


def test_log_refuses_a_limit_as_list_does(project):
    project.write("MEMORY.md", "")
    assert "The limit must be 1 or more" in project.run("log", "--limit", 0, status=1).stderr


def test_status_leads_with_the_inbox_and_what_the_code_has_outdated(project, no_model):
    project.write("Makefile", "migrate-schema:\n\ttrue\n")
    project.run("add", "Run `make migrate-schema` after a pull.")
    project.commit()
    assert project.run("status").stdout.startswith("Logs: 1 file\n")
    project.write("Makefile", "upgrade:\n\ttrue\n")
    project.commit()
    project.run("flush", "--hold", stdin="Amounts are integer cents.\n")
    project.run("verify")
    heading, inbox, outdated, *_ = project.run("status").stdout.splitlines()
    assert heading == "Needs attention"
    assert "The inbox holds 1 lesson" in inbox
    assert "outdated 1 of the entries" in outdated
    report = project.json("status")
    assert (report["inbox"], report["outdated"]) == (1, 1)


def test_status_leaves_a_large_first_comparison_to_verify(project, no_model):
    project.write("MEMORY.md", "".join(f"- Queue {number} is durable\n" for number in range(60)))
    project.commit()
    assert "60 entries have not been compared" in project.run("status").stdout
    project.run("verify")
    assert "compared" not in project.run("status").stdout


def test_status_hides_what_is_empty(project, no_model):
    project.write("MEMORY.md", "# Memory\n\n## Patterns\n\n## Tools\n")
    assert project.run("status").stdout.startswith("Nothing is saved yet.")
    project.write("MEMORY.md", "# Memory\n\n## Patterns\n\n## Tools\n\n- Use uv\n")
    shown = project.run("status").stdout
    assert "Tools: 1" in shown
    assert not any(word in shown for word in ("Patterns", "Logs", "repeated"))
