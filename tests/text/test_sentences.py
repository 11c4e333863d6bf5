import pytest

from budmem.text.sentences import sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["Use uv, e.g. uv add.", "Why?!", "(It locks.)", "Node.js is fine; v1.2 too"],
        ["1. Use tabs vs. spaces...", "**Always.**", "Yes"],
        ["用 uv。", "别用 pip！"],
    ],
)
def test_sentences_keep_their_marks_and_know_where_they_start(expected):
    text = "  ".join(expected)
    assert [(each.start, each.text) for each in sentences(text)] == [
        (text.index(each), each) for each in expected
    ]


def test_a_wrapped_line_goes_on_and_a_list_item_or_a_semicolon_need_not():
    found = sentences("Wrapped\nby hand; then\n- an item\n\nA paragraph", semicolons=True)
    assert [each.body for each in found] == ["Wrapped\nby hand", "then", "- an item", "A paragraph"]
