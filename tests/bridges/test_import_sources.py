import json

import pytest

from budmem.bridges import import_sources
from budmem.errors import InvalidInputError
from tests.bridges.stores import statuses, take_path, texts
from tests.support import log_entry

LINES = [
    json.dumps({"schema_version": 1, "text": text}, ensure_ascii=False)
    for text in ("Señor\u2028one", "Two")
]
RULES = "# Rules\n\n## Testing\n\n- Run the suite before pushing.\n- Never mock the clock.\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        "\n\n" + "  \n \t\n".join(LINES) + "\n\n",
        "".join(f"\ufeff{line}\n" for line in LINES),
    ],
)
def test_an_export_reads_the_same_however_it_was_saved(saved):
    assert [row.record["text"] for row in import_sources.read_export(saved.encode(), "x")] == [
        "Señor\u2028one",
        "Two",
    ]


@pytest.mark.parametrize("spell", [float, str])
def test_whole_numbers_may_be_respelled(spell):
    (row,) = import_sources.read_export(
        json.dumps({"schema_version": spell(1), "text": "a", "importance": spell(4)}).encode(), "x"
    )
    assert repr(row.record["importance"]) == "4"


def test_bad_rows_are_named_by_line():
    data = (
        b'{"text": "ok"}\n\n{"text": "cut\n[1]\n{"title": "no text"}\n{"text": "caf\xe9"}\n'
        + b"[" * 100_000
    )
    problems = {
        row.place: row.problem for row in import_sources.read_export(data, "x") if row.problem
    }
    assert list(problems) == ["x:3", "x:4", "x:5", "x:6", "x:7"]
    assert (
        "not valid JSON" in problems["x:3"]
        and "no `text`" in problems["x:5"]
        and "UTF-8" in problems["x:6"]
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (
            f'{LINES[1]}\n{{"schema_version": 2}}'.encode(),
            "x:2: It has schema_version 2.*Upgrade budmem",
        ),
        (LINES[1].encode("utf-16"), "not UTF-8"),
        (json.dumps([{"text": "a"}], indent=1).encode(), "one JSON document"),
        (json.dumps([{"text": "a"}]).encode(), "one JSON document"),
        (RULES.encode(), "ends in .md"),
    ],
)
def test_a_file_that_is_no_export_of_ours_is_refused_with_the_cause(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        import_sources.read_export(data, "x")


def test_the_repositorys_own_rules_are_imported_under_their_headings(project, memory, corpus):
    memory.add("Lint with ruff.")
    path = project.write("CLAUDE.md", RULES)
    outcomes = take_path(corpus, path)
    assert [(each.entry.path, each.entry.title) for each in outcomes] == [
        ("memory/imported-claude.md", "Testing")
    ] * 2
    assert len(memory.entries()) == 3 and project.read("CLAUDE.md") == RULES
    assert statuses(take_path(corpus, path)) == ["duplicate"] * 2


def test_claude_codes_own_memory_comes_without_its_index_lines(other, corpus, memory):
    other.write(
        "auto/memory/MEMORY.md",
        "- [Testing](feedback_testing.md) — no mocks\n- The user works in UTC.\n",
    )
    note = (
        "---\nname: Real databases\ntype: feedback\n---\n\nTests hit Postgres.\n\n"
        "Mocks hid a bug.\n"
    )
    other.write("auto/memory/feedback_testing.md", note)
    take_path(corpus, other.root / "auto/memory")
    assert texts(corpus) == ["Tests hit Postgres.\n\nMocks hid a bug.", "The user works in UTC."]
    assert "Real databases" in [entry.title for entry in memory.entries()]


def test_an_unreadable_file_in_a_folder_is_named_and_skipped(other, corpus):
    other.write("notes/a.md", b"- caf\xe9\n")
    other.write("notes/b.md", "- Lint with ruff.\n")
    refused, added = take_path(corpus, other.root / "notes")
    assert (
        refused.row.place.endswith("a.md")
        and "UTF-8" in str(refused.error)
        and added.status == "added"
    )


def test_a_guard_that_was_typed_on_a_promoted_bullet_comes_along(other, corpus, memory):
    other.write("MEMORY.md", "- Use uv <!-- id:k3f6a2xq; Forbid command: `pip install` -->\n")
    other.write_log(log_entry("Use uv", id="k3f6a2xq", **{"applies when": "adding a package"}))
    take_path(corpus, other.root)
    (entry,) = memory.entries()
    assert (entry.forbid_commands, entry.when) == (("pip install",), ("adding a package",))
