import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.text import jsonc

words = st.sampled_from(["a", "b", "// no comment", "/* nor this", 'q"', ",]", "ü\\"])
values = st.recursive(
    words | st.none(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner)
)
objects = st.dictionaries(words, values)
gaps = st.sampled_from(["", " ", "\n  ", "\r\n\t", ' // a "comment", }\n', "/* [,\n */"])


@st.composite
def spelt(draw, value):
    if not isinstance(value, list | dict):
        return json.dumps(value)
    pairs = (
        [("", each) for each in value]
        if isinstance(value, list)
        else [(f"{json.dumps(k)}:", value[k]) for k in value]
    )
    inside = ",".join(
        f"{draw(gaps)}{label}{draw(spelt(each))}{draw(gaps)}" for label, each in pairs
    )
    inside += "," * (bool(pairs) and draw(st.booleans())) + draw(gaps)
    return f"[{inside}]" if isinstance(value, list) else f"{{{inside}}}"


@given(st.data(), objects, objects)
def test_any_text_can_be_changed_to_hold_any_value(data, held, wanted):
    text = data.draw(spelt(held))
    assert jsonc.parse(text) == held
    assert jsonc.parse(jsonc.updated(text, wanted)) == wanted


@given(st.data(), objects.filter(bool), values)
def test_adding_a_key_and_taking_it_out_changes_at_most_some_space(data, held, value):
    text = data.draw(spelt(held))
    longer = jsonc.updated(text, held | {"new": value})
    assert jsonc.comments(longer) == jsonc.comments(text)
    assert "".join(jsonc.updated(longer, held).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n\t"a": 1 // one\n}\n', '{\n\t"a": 1, // one\n\t"b": [\n\t\t2\n\t]\n}\n'),
        ('\ufeff{\r\n "a": 1,\r\n}', '\ufeff{\r\n "a": 1,\r\n "b": [\r\n  2\r\n ],\r\n}'),
        ('{ "a": 1 }', '{ "a": 1, "b": [2] }'),
        ('{\n  // "a": 1\n}', '{\n  // "a": 1\n  "b": [\n    2\n  ]\n}'),
        ("{}", '{\n  "b": [\n    2\n  ]\n}'),
    ],
)
def test_what_is_added_follows_the_layout_and_goes_without_a_trace(before, after):
    assert jsonc.updated(before, jsonc.parse(before) | {"b": [2]}) == after
    assert jsonc.updated(after, jsonc.parse(before)) == before
