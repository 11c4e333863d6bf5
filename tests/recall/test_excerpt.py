import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.recall.search.excerpt import excerpt


def shown(text, query, **options):
    return "".join(f"[{piece}]" if lit else piece for piece, lit in excerpt(text, query, **options))


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("Run the\n  migrations first", "the migration", "Run the [migrations] first"),
        ("Call fetchUser or fetch_team", "fetch", "Call [fetchUser] or [fetch]_team"),
        ("Meet at the cafe\u0301", "cafe", "Meet at the [café]"),
        ("Build C++ here, not C", "c++", "Build [C++] here, not C"),
        ("先备份数据库再迁移", "数据库", "先备份[数据库]再迁移"),
        ("Prefer a ?? b", "??", "Prefer a [??] b"),
        ("Nothing in common", "zebra", "Nothing in common"),
    ],
)
def test_the_words_of_the_query_are_highlighted(text, query, expected):
    assert shown(text, query) == expected


def test_a_long_text_is_cut_to_where_most_of_the_words_are():
    text = "cache " + "filler " * 200 + "flush the cache nightly " + "filler " * 200
    assert shown(text, "flush cache", width=45) == "…filler [flush] the [cache] nightly filler…"


@given(st.text("ab c\n库é_", max_size=120), st.text('ab 库"', max_size=6), st.integers(3, 60))
def test_an_excerpt_is_a_stretch_of_the_text_that_fits_one_line(text, query, width):
    line = "".join(piece for piece, _ in excerpt(text, query, width))
    assert len(line) <= width
    assert line.strip("…") in " ".join(text.split())
