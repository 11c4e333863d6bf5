from budmem.store import Store
from budmem.store.local import journal, uses
from tests.secrets.samples import GITHUB
from tests.support import log_entry


def statuses(project, status):
    return {
        check["name"]: (check["status"], check["fix"])
        for check in project.json("doctor", status=status)["checks"]
    }


def test_stats_counts_current_entries_and_recalls(project, no_model):
    project.write(
        "memory/2020-01-02.md",
        log_entry("One", id="aaaa", service="api, Web") + log_entry("Two", service="web"),
    )
    project.write("MEMORY.md", "- One <!-- id:aaaa -->\n- Three\n- ~~Four~~\n")
    project.write("CLAUDE.md", "- Five\n")
    uses.record(Store(project.root), ["aaaa", "gone"])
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
    journal.record(Store(project.root), "other", note="two\nlines \x1b[2J")
    secret, add, other = project.run("log").stdout.splitlines()
    assert "type=github-token" in secret and GITHUB not in secret
    assert " ms " in add and entry.id in add and "\x1b" not in other
    assert [record["kind"] for record in project.json("log", "--kind", "ADD")["records"]] == ["add"]
    assert [record["kind"] for record in project.json("log", "--limit", 1)["records"]] == ["other"]


def test_doctor_names_the_command_that_mends_each_part(project):
    found = statuses(project, 1)
    assert (found["store"], found["embedding"], found["fts5"]) == (
        ("failed", "budmem init"),
        ("ok", None),
        ("ok", None),
    )
    assert project.files() == {}
    project.write("MEMORY.md", "".join(f"- Queue {number} is durable\n" for number in range(60)))
    found = statuses(project, 1)
    assert (found["merge driver"], found["index"]) == (
        ("failed", "budmem init"),
        ("note", "budmem index"),
    )
    assert found["skill"] == found["hooks"] == ("note", "budmem install")
    for verb in ("init", "index", "install"):
        project.run(verb)
    assert {
        status for name, (status, _) in statuses(project, 0).items() if "extra" not in name
    } == {"ok"}


def test_doctor_goes_on_past_broken_settings_and_a_missing_model(project, no_model):
    project.write("budmem.toml", "secrets = [")
    shown = project.run("doctor", status=1).stdout
    assert (
        "budmem.toml cannot be read" in shown
        and "Run: budmem index" in shown
        and "ok      fts5" in shown
    )


def test_doctor_notes_hooks_that_are_switched_off(project, no_model):
    project.write("budmem.toml", "hooks = false\n")
    project.run("install")
    assert statuses(project, 1)["hooks"] == ("note", None)
