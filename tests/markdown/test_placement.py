import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.entry import Entry
from budmem.markdown import placement, splice, tables
from budmem.markdown.merge_entries import merge
from budmem.markdown.parse import parse
from budmem.store.git.merge_driver import merge_lines
from tests.strategies import texts

HEAD = "| x | y |"
_SECTIONS = [
    None,
    "Notes",
    "A > B",
    "A > B > C",
    "A > C",
    "Service-Specific > api",
    "Anti-patterns",
]
_ENTRIES = st.lists(
    st.builds(
        Entry,
        id=st.just(""),
        title=st.sampled_from(["A title", "word", "Notes"]),
        # An undated text takes a date that it opens with.
        text=texts.filter(lambda text: "2026" not in text)
        | st.sampled_from(["| a | b |", "| c |", "|d|", "| - |"]),
        section=st.sampled_from(_SECTIONS),
        date=st.sampled_from([None, "2025-05-06"]),
        category=st.just("pattern"),
        tags=st.sampled_from([(), ("a;b", "c")]),
        promoted=st.booleans(),
        superseded=st.booleans(),
    ),
    min_size=2,
    max_size=6,
)


def _placed(text, path, entries, day=None, heads=None):
    document = parse(text, path)
    return splice.apply(document, placement.place(document, entries, day, heads or {}))


@given(
    _ENTRIES,
    st.sampled_from(
        [("MEMORY.md", ""), ("MEMORY.md", placement.skeleton([])), ("memory/topic.md", "")]
    ),
)
def test_any_entries_read_back_from_new_and_existing_files(drawn, start):
    path, text = start
    is_curated = path == "MEMORY.md"
    entries = [
        replace(
            entry, id=f"entry{chr(97 + n) * 3}", path=path, promoted=entry.promoted or is_curated
        )
        for n, entry in enumerate(drawn)
    ]
    half = len(entries) // 2
    heads = {entry.id: HEAD for entry in entries}
    placed = _placed(
        _placed(text, path, entries[:half], heads=heads), path, entries[half:], heads=heads
    )
    read = [entry for entry in parse(placed, path).entries if entry.text != HEAD]
    names = ["id", "text", "date", "category", "services", "tags", "promoted", "superseded"] + [
        "section"
    ] * is_curated
    assert sorted([getattr(each, name) for name in names] for each in read) == [
        [getattr(each, name) for name in names] for each in entries
    ]


def test_a_text_under_a_heading_is_written_under_it_without_repeating_it():
    entry = Entry(id="aaaaaaaa", title="Testing", section="Testing", text="Never mock the clock.")
    entries = [entry, replace(entry, id="bbbbbbbb", text="**Slow**: mark them.")]
    assert _placed("", "memory/a.md", entries) == (
        "## Testing\n\n- Never mock the clock. <!-- id:aaaaaaaa -->\n\n"
        "**Slow**: mark them. <!-- id:bbbbbbbb -->\n"
    )


def test_a_section_is_told_from_a_deeper_one_of_the_same_name():
    entry = Entry(id="aaaaaaaa", title="A > C", section="A > C", text="Three.")
    text = _placed("## A\n\n### B\n\n#### C\n\n- One.\n\n### C\n\n- Two.\n", "memory/a.md", [entry])
    assert text.endswith("- Two.\n- Three. <!-- id:aaaaaaaa -->\n")


def _ids_aside(text):
    return re.sub(r" <!-- id:\w+ -->", "", text)


TABLES = (
    "## Hosts\n\n- First\n\n| env | host |\n| --- | --- |\n| prod | a\\|b |\n| test | c |\n\n"
    "| owner | team |\n| --- | --- |\n| ann | web |\n\n- Last\n"
)


@pytest.mark.parametrize("first", range(1, 8))
def test_the_rows_of_a_table_become_a_table_again_in_one_import_or_two(first):
    source = parse(TABLES, "memory/a.md")
    place = partial(_placed, path="memory/a.md", heads=tables.heads_of_rows(source))
    text = place("", entries=source.entries[:first])
    assert _ids_aside(place(text, entries=source.entries[first:]) if first < 7 else text) == TABLES


def test_an_imported_copy_merges_into_the_forms_that_its_author_chose():
    base = "# Long-term Memory\n\n## Release\n"
    own = (
        f"{base}\nTwo steps.\n\n1. Deploy staging\n2. Deploy prod\n\n| env | host |\n|:--|--:|\n"
        "| prod | mars |\n"
    )
    source = parse(own, "MEMORY.md")
    copy = _placed(base, "MEMORY.md", source.entries, heads=tables.heads_of_rows(source))
    for sides in ((own, copy), (copy, own)):
        merged = merge(
            base,
            *sides,
            path="MEMORY.md",
            merge_lines=partial(merge_lines, option="--marker-size=7"),
        )
        assert (_ids_aside(merged.text), merged.conflicts) == (own, 0)
