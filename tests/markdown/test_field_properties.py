"""Whatever values `add` accepts read back the same, all fields at once."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from budmem.entry import FIELDS, LISTS, Entry
from budmem.errors import InvalidInputError
from budmem.markdown import placement, render, splice
from budmem.markdown.parse import parse
from budmem.writing.drafts import accepted
from tests.strategies import markdown

NAMES = [
    name
    for name, field in FIELDS.items()
    if field.is_free_text and name not in ("importance", "confidence", "confirmed", "repeats")
]
PIECES = [
    *"a;`\\*_#|%[]{}():<>~ ,，\"'!-",
    "``",
    "`, `",
    "--",
    " **Tags**: b",
    " **Id:** c",
    "%3B",
    "and",
    "\u0301",
]
values = markdown | st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
STORE = SimpleNamespace(base=Path("/repository"))  # all that the check of a link needs
PLAIN = Entry(id="k3f6a2xq", title="The text", text="The text", time="10:00", category="convention")


@st.composite
def entries(draw):
    fields = {}
    for name, typed in draw(
        st.dictionaries(
            st.sampled_from(NAMES), st.lists(values, min_size=1, max_size=3), max_size=4
        )
    ).items():
        with suppress(InvalidInputError):
            one = {name: typed if FIELDS[name].shape in LISTS else typed[0]}
            if value := accepted(STORE, None, one, as_typed=True)[name]:
                fields[name] = value
    return replace(PLAIN, **fields, superseded=draw(st.booleans()))


def facts(entry):
    return {name: getattr(entry, name) for name in (*NAMES, "id", "text", "superseded")}


def written(entry):
    return {"memory/notes.md": render.log_entry(entry), "MEMORY.md": placement.bullet(entry, NAMES)}


@given(entries(), st.sampled_from(["\n", "\r\n"]))
def test_fields_read_back_from_a_log_entry_and_from_a_bullet(entry, newline):
    for path, lines in written(entry).items():
        document = parse(newline.join(lines), path)
        assert ([facts(read) for read in document.entries], document.problems) == (
            [facts(entry)],
            [],
        )


@given(entries(), entries())
def test_an_edit_replaces_every_field_and_leaves_nothing_of_the_old_ones(old, new):
    new = replace(new, superseded=old.superseded)
    for path, lines in written(old).items():
        document = parse("\n".join(lines), path)
        (span,) = document.spans
        text = splice.apply(
            document, splice.revise(document, span, replace(span.entry, **facts(new)))
        )
        assert [facts(read) for read in parse(text, path).entries] == [facts(new)]


def test_a_brace_does_not_join_two_tags():
    (read,) = parse(
        "\n".join(render.log_entry(replace(PLAIN, tags=("{a", "b}")))), "memory/notes.md"
    ).entries
    assert read.tags == ("{a", "b}")


def test_an_accent_after_an_escaped_character_stays_on_it():
    (read,) = parse(
        "\n".join(written(replace(PLAIN, when=("a <\u0301",)))["MEMORY.md"]), "MEMORY.md"
    ).entries
    assert read.when == ("a <\u0301",)
