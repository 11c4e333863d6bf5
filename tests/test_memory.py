import inspect
import re
from datetime import date

import pytest

from budmem import BudmemError, Memory
from budmem.entry import FIELDS
from tests.support import day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

RULE = "Always use structlog for logging in Python services."


def test_add_writes_the_entry_format(project, memory):
    entry = memory.add(
        RULE, title="Use structlog", services=["api", "worker"], tags="a, b", date=date(2026, 1, 2)
    ).entry
    assert re.fullmatch("[a-z2-7]{8}", entry.id)
    assert project.read("memory/2026-01-02.md") == (
        f"# 2026-01-02 Learnings\n\n## [{entry.time}] Use structlog\n\n**Category**: convention\n"
        f"**Service**: api, worker\n**Id**: {entry.id}\n**Tags**: a, b\n\n> {RULE}\n\n---\n"
    )
    assert memory.entries() == [entry] == [memory.get(entry.id[:5].upper())]


def test_reading_and_dry_runs_create_nothing(project, memory):
    assert memory.entries() == memory.search("anything") == []
    assert memory.add(RULE, dry_run=True).entry.path == f"memory/{day()}.md"
    assert [path.name for path in project.root.iterdir()] == [".git"]


@pytest.mark.parametrize(
    "where", ["MEMORY.md", "memory/2026-01-01.md", "memory/archive/2025-01-01.md"]
)
def test_the_check_covers_the_whole_store(project, memory, where):
    project.write("budmem.toml", "")
    project.write(where, f"- {RULE}\n")
    before = project.files()
    assert (
        memory.add("  always USE structlog for\nlogging in python services. ", force=True).status
        == "duplicate"
    )
    result = memory.add("Use structlog for logging")
    assert (result.status, result.entry, result.matches[0].entry.path) == ("similar", None, where)
    assert project.files() == before


def test_merge_joins_texts_and_lists_once(memory):
    first = memory.add(RULE, tags=["a"], importance=2).entry
    for _ in range(2):
        merged = memory.add(
            "Bind the request id.", merge=first.id, tags=["b"], links=["src/log.py"]
        ).entry
    assert memory.entries() == [merged]
    assert (merged.text, merged.tags, merged.importance) == (
        f"{RULE}\n\nBind the request id.",
        ("a", "b"),
        2,
    )


def test_superseding_flags_the_log_and_strikes_the_bullet(project, memory):
    old = memory.promote(memory.add("Use npm for installs").entry.id)
    new = memory.add("Use pnpm for installs", supersedes=old.id).entry
    assert "- ~~Use npm for installs~~ _(" in project.read("MEMORY.md")
    assert "[PROMOTED] [SUPERSEDED]\n" in project.read(old.log_path)
    assert [entry.id for entry in memory.entries()] == [new.id] and new.supersedes == (old.id,)
    assert len(memory.search("installs", include_superseded=True)) == 2


@pytest.mark.parametrize(
    ("fields", "section"),
    [
        ({"category": "architecture"}, "Architecture Decisions"),
        ({"category": "preference"}, "Coding Preferences"),
        ({"category": "pattern", "services": ["api", "web"]}, "Project Conventions"),
        ({"category": "correction"}, "Anti-patterns"),
        ({"category": "correction", "services": ["billing"]}, "Service-Specific > billing"),
    ],
)
def test_promote_picks_the_section_and_twice_is_once(project, memory, fields, section):
    entry = memory.promote(memory.add(RULE, **fields).entry.id)
    once = project.files()
    assert (entry.path, entry.section, entry.log_path) == (
        "MEMORY.md",
        section,
        f"memory/{day()}.md",
    )
    assert memory.promote(entry.id) == entry and project.files() == once
    assert memory.entries() == [entry] == [hit.entry for hit in memory.search("structlog")]


@pytest.mark.parametrize(
    "comment", ["<!-- Owned by platform -->", "<!-- - Use tabs (disputed) -->"]
)
def test_promote_replaces_a_placeholder_and_spares_a_comment(project, memory, comment):
    project.write(
        "MEMORY.md",
        f"## Coding Preferences\r\n<!-- Style preferences -->\r\n## Anti-patterns\r\n{comment}\r\n",
    )
    project.write("memory/2026-01-02.md", "- Prefer tabs\n- Never poll\n- Ship on Mondays\n")
    ship, poll, tabs = memory.entries()
    memory.promote(tabs.id, section="preferences")
    memory.promote(poll.id, section="anti patterns")
    memory.promote(ship.id)
    assert project.read("MEMORY.md").split("\r\n\r\n") == [
        "## Coding Preferences",
        f"- Prefer tabs _(2026-01-02)_ <!-- id:{tabs.id} -->",
        "## Project Conventions",
        f"- Ship on Mondays _(2026-01-02)_ <!-- id:{ship.id} -->",
        f"## Anti-patterns\r\n{comment}",
        f"- Never poll _(2026-01-02)_ <!-- id:{poll.id} -->\r\n",
    ]


def test_promote_with_another_section_moves_the_bullet(project, memory):
    entry = memory.promote(memory.add(RULE).entry.id)
    assert memory.promote(entry.id, section="Logging").section == "Logging"
    assert project.read("MEMORY.md").count(entry.id) == 1


def test_promote_adopts_a_bullet_that_was_copied_by_hand(project, memory):
    logged = memory.add(RULE).entry
    project.write("MEMORY.md", f"## Mine\n\n- {RULE}\n")
    assert memory.promote(logged.id).section == "Mine"
    assert len(memory.entries()) == 1


def test_a_promoted_entry_has_the_curated_wording_and_the_logs_fields(project, memory):
    entry = memory.promote(memory.add(RULE, tags=["logs"]).entry.id)
    project.write("MEMORY.md", project.read("MEMORY.md").replace(RULE, "Log through structlog."))
    reworded = memory.get(entry.id)
    assert (reworded.wording, reworded.tags) == ("Log through structlog.", ("logs",))
    assert [hit.entry for hit in memory.search("python")] == [reworded]


def test_edit_and_forget_reach_both_places(project, memory):
    entry = memory.promote(memory.add(RULE).entry.id)
    assert memory.edit(entry.id, text="Use loguru.", tags=[]).tags == ()
    assert all("Use loguru." in project.read(path) for path in (entry.path, entry.log_path))
    assert "structlog" not in project.read(entry.path) + project.read(entry.log_path)
    memory.forget(entry.id)
    assert memory.entries() == [] and entry.id in project.read("memory/.forgotten")
    assert "loguru" not in project.read(entry.path) + project.read(entry.log_path)


def test_edit_folds_in_another_entry_and_inherits_its_promotion(memory):
    kept, folded = (
        memory.add("Pin the toolchain").entry,
        memory.add("Releases go out on Monday").entry,
    )
    memory.promote(folded.id)
    entry = memory.edit(kept.id, merge=folded.id)
    assert memory.entries() == [entry] and entry.promoted
    assert entry.text == "Pin the toolchain\n\nReleases go out on Monday"


def test_a_file_that_is_one_entry_can_be_edited_promoted_and_forgotten(project, memory):
    project.write(
        "memory/glass.md",
        "---\nname: glass\ntype: project  # kept\n---\n\n# Glass\n\nTwo passes.\n",
    )
    (entry,) = memory.entries()
    edited = memory.edit(memory.promote(entry.id).id, title="Vehicle glass", tags=["render"])
    assert (edited.id, edited.title, edited.text, edited.tags) == (
        entry.id,
        "Vehicle glass",
        entry.text,
        ("render",),
    )
    assert memory.edit(entry.id, text="One pass.").text == "One pass."
    assert "type: project  # kept\n" in project.read("memory/glass.md")
    memory.forget(entry.id)
    assert memory.entries() == []


def test_flush_checks_learnings_against_each_other(memory):
    results = memory.flush(
        [f"- [gotcha/api] {RULE}", "Use structlog for logging", RULE, "", "[WIP] Ship on Mondays"]
    )
    assert [result.status for result in results] == ["added", "similar", "duplicate", "added"]
    last, first = memory.entries()
    assert (first.text, first.category, first.services, last.text) == (
        RULE,
        "gotcha",
        ("api",),
        "[WIP] Ship on Mondays",
    )


def test_clean_goes_by_name_and_loses_nothing_to_a_taken_one(project, memory):
    old = project.write_log(log_entry("Old one"), days_ago=31)
    project.write_log(log_entry("Thirty days"), days_ago=30)
    project.write(f"memory/archive/{day(31)}.md", "- Archived before\n")
    project.write("memory/notes.md", "- Undated\n")
    ids = {entry.id for entry in memory.entries()}
    assert memory.clean(dry_run=True) == memory.clean() == {old: f"memory/archive/{day(31)}~2.md"}
    assert {entry.id for entry in memory.entries()} == ids and len(ids) == 4


def test_filters_are_inclusive_and_apply_before_the_limit(project, memory):
    for ago in range(5):
        project.write_log(
            log_entry(f"Cache rule {ago}", service="API" if ago > 1 else "web", tags="hot"),
            days_ago=ago,
        )
    assert [entry.date for entry in memory.entries(since="3d", until="yesterday")] == [
        day(1),
        day(2),
        day(3),
    ]
    hits = memory.search(
        "cache", service="api", tag=["cold", "hot"], category="Convention", limit=2
    )
    assert [hit.entry.services for hit in hits] == [("API",), ("API",)]


@pytest.mark.parametrize(("opening", "closer"), [("````sh\nmake", "````"), ("<!-- later", "-->")])
def test_an_append_first_closes_an_open_fence_or_comment(project, memory, caplog, opening, closer):
    project.write(f"memory/{day()}.md", f"Notes\n\n{opening}")
    assert memory.add(RULE).entry.text == RULE
    assert project.read(f"memory/{day()}.md").startswith(f"Notes\n\n{opening}\n{closer}\n\n## [")
    assert "now closed" in caplog.text


def test_a_link_is_written_from_the_git_root(project, memory):
    links = [str(project.root / "src" / "a.py:3"), "./src/**/*.py", "docs/"]
    assert memory.add(RULE, links=links).entry.links == ("src/a.py:3", "src/**/*.py", "docs/")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"text": " \n"}, "empty"),
        ({"text": "a" * (100 * 1024 + 1)}, "100 KB"),
        ({"text": "a\0b"}, "UTF-8"),
        ({"title": "t" * 401}, "400"),
        ({"tags": [f"t{n}" for n in range(51)]}, "50"),
        ({"links": [f"l{n}" for n in range(51)]}, "50"),
        ({"links": ["../elsewhere"]}, "inside the repository"),
        ({"importance": 6}, "1 to 5"),
        ({"date": "03/04/2026"}, "ambiguous"),
        ({"merge": "zzzzzzzz"}, "No entry"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(project, memory, options, cause):
    with pytest.raises(BudmemError, match=cause):
        memory.add(**{"text": RULE, **options})
    assert project.files() == {}


def test_input_at_each_limit_is_taken(memory):
    many = [f"n{n}" for n in range(50)]
    entry = memory.add("ab " * 34133 + "c", title="t" * 400, tags=many, links=many).entry
    assert (len(entry.text), len(entry.title), len(entry.tags), len(entry.links)) == (
        100 * 1024,
        400,
        50,
        50,
    )
    assert memory.search("ab " * 1333 + "c")[0].entry == entry
    with pytest.raises(BudmemError, match="4,000"):
        memory.search("a" * 4001)


def test_an_ambiguous_or_repeated_id_names_its_entries(project, memory):
    project.write_log(
        log_entry("One", id="k3aaaaaa"),
        log_entry("Two", id="k3bbbbbb"),
        log_entry("Three", id="k3bbbbbb"),
    )
    with pytest.raises(BudmemError, match=r"matches 3 entries: k3aaaaaa \(One\).*more of the id"):
        memory.get("k3")
    with pytest.raises(BudmemError, match="check --fix"):
        memory.forget("k3bbbbbb")


@posix_only
def test_a_write_keeps_the_files_mode(project, memory):
    log = project.root / project.write_log(log_entry("One"))
    log.chmod(0o640)
    memory.add(RULE)
    assert log.stat().st_mode & 0o777 == 0o640


def test_find_looks_up_to_the_git_root_and_in_the_older_home(project):
    (project.root.parent / "MEMORY.md").write_text("- outside\n")
    project.write("src/deep/file.py", "")
    with pytest.raises(BudmemError, match="budmem init"):
        Memory.find(project.root / "src/deep")
    project.write(".claude/skills/budmem/MEMORY.md", "- inside\n")
    with Memory.find(project.root / "src/deep") as found:
        assert [entry.text for entry in found.entries()] == ["inside"]


def test_a_small_hand_edit_of_a_bullet_is_not_taken_for_a_formatters(project, memory):
    entry = memory.promote(memory.add("Set max_age to -1").entry.id)
    for text in ("Set max-age to -1", "Set max_age to 1"):
        project.write("MEMORY.md", f"- {text} <!-- id:{entry.id} -->\n")
        assert memory.get(entry.id).text == text


def test_each_field_that_has_a_flag_can_be_given_to_add_and_edit():
    settable = {name for name, field in FIELDS.items() if field.flag}
    assert settable and all(
        settable <= inspect.signature(call).parameters.keys() for call in (Memory.add, Memory.edit)
    )
