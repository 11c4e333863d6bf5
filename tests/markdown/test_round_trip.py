import unicodedata
from dataclasses import replace

from hypothesis import assume, example, given
from hypothesis import strategies as st

from budmem.entry import Entry
from budmem.markdown import placement, render, splice
from budmem.markdown.blocks import split_blocks
from budmem.markdown.parse import parse
from budmem.text.lines import tidy
from tests.strategies import markdown, texts

LOG = "memory/2026-02-04.md"
lines = texts.map(lambda text: " ".join(unicodedata.normalize("NFC", text).split())).filter(bool)
names = lines.map(lambda line: line.replace("`", "").strip()).filter(bool)
entries = st.builds(
    Entry,
    id=st.just("k3f6a2xq"),
    title=lines,
    text=texts,
    time=st.sampled_from(["10:00", None]),
    date=st.just("2026-02-04"),
    tags=st.lists(names, max_size=2, unique=True).map(tuple),
    source=st.none() | lines,
    superseded=st.booleans(),
)


def placeless(entry):
    return replace(entry, path="", line=0, end_line=0, section=None)


@given(markdown, entries)
def test_any_entry_reads_back_from_the_end_of_any_log(before, entry):
    document = parse(before, LOG)
    text = splice.apply(document, [splice.append(document, [render.log_entry(entry)])])
    assert text.startswith(before)
    assert placeless(parse(text, LOG).entries[-1]) == entry


@given(entries)
@example(Entry(id="k3f6a2xq", title="a", text="a\n~~x~~", superseded=True))
@example(Entry(id="k3f6a2xq", title="Title", text="a\n**Category**: x"))
@example(Entry(id="k3f6a2xq", title="a", text="a\nb\n  c", superseded=True))
def test_any_entry_reads_back_from_a_bullet(entry):
    document = parse("## Rules\n\n- before\n\nafter\n", "MEMORY.md")
    text = splice.apply(
        document,
        [placement.insert(document, ["Rules"], placement.bullet(entry, ["tags", "source"]))],
    )
    before, after, read = parse(text, "MEMORY.md").entries
    assert (before.text, after.text) == ("before", "after")
    assert (read.id, read.text, read.date, read.superseded) == (
        entry.id,
        entry.text,
        entry.date,
        entry.superseded,
    )
    assert (read.tags, read.source) == (entry.tags, entry.source)


HAND_WRITTEN = (
    "\ufeff---\r\ntitle: Notes  # kept\r\n---\r\n# Notes\n\n<!-- a comment -->\n"
    "## [9:05] First  \r\n**Tags:**\r\n- a\r\n**Reviewer**: nobody\r\n"
    "> Quoted\r\n\r\nMore.\r\n<!-- inside -->\r\n---\n"
    "## 2026-01-02 - Second\nPlain body\n## [10:00] Only a heading\n"
    "## Loose\n* item\n  - nested\n\nA paragraph\nwrapped\n\n"
    "| a | b |\n|---|---|\n| c | d |\n\n1. **Last**: no newline"
)
changes = st.fixed_dictionaries(
    {},
    optional={
        "text": texts,
        "tags": st.tuples(names),
        "promoted": st.just(True),
        "superseded": st.just(True),
    },
)


@given(st.integers(0, 7), changes)
@example(4, {"text": "```"})
def test_an_edit_leaves_all_other_bytes_alone(position, changes):
    document = parse(HAND_WRITTEN, LOG)
    span = document.spans[position]
    if span.form == "row" and "text" in changes:
        changes["text"] = "| new | cells |"
    new = replace(span.entry, **changes)
    text = splice.apply(document, splice.revise(document, span, new))
    assert text.startswith(document.bom + "".join(document.lines[: span.start]))
    assert text.endswith("".join(document.lines[span.end :]))
    assert "**Reviewer**: nobody\r\n" in text and "<!-- inside -->\r\n" in text
    expected = [new if entry is span.entry else entry for entry in document.entries]
    facts = ("id", "text", "tags", "promoted", "superseded")
    assert [[getattr(e, name) for name in facts] for e in parse(text, LOG).entries] == [
        [getattr(e, name) for name in facts] for e in expected
    ]


@given(markdown)
def test_every_line_with_words_belongs_to_an_entry_a_heading_or_a_comment(text):
    assume("name: x" not in text)
    document = parse(text, LOG)
    tidied = [tidy(line) for line in document.lines]
    blocks = [
        block for block in split_blocks(tidied) if block.kind in ("comment", "heading", "marker")
    ]
    covered = {
        number for each in (*document.spans, *blocks) for number in range(each.start, each.end)
    }
    assert {number for number, line in enumerate(tidied) if "word" in line} <= covered
