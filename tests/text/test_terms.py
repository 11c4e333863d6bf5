import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.text.terms import TOKENIZER, indexable, stems, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("retry_after_ms", ["retry", "after", "ms"]),
        ("parseHTTPHeader", ["parsehttpheader", "parse", "http", "header"]),
        ("URLs", ["urls"]),
        ("C++, C# and C", ["cplusplus", "csharp", "and", "c"]),
        ("Don’t", ["dont"]),
        ("Café Cafe\u0301 Straße Łódź", ["cafe", "cafe", "strasse", "lodz"]),
        ("ＡＰＩ", ["api"]),
        ("数据库", ["数据", "据库", "库"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("a—b 🎉 c", ["a", "b", "c"]),
    ],
)
def test_words_are_folded_and_names_are_split(text, expected):
    assert words(text) == expected


def test_forms_of_a_word_share_a_stem():
    assert stems("deploying migrations") == stems("Deployed migration") != stems("deployed mirage")


@given(st.text(st.characters(), max_size=60))
def test_stems_are_the_terms_that_an_index_holds(text):
    db = sqlite3.connect(":memory:")
    db.execute(f'CREATE VIRTUAL TABLE t USING fts5(body, tokenize="{TOKENIZER}")')
    db.execute("CREATE VIRTUAL TABLE v USING fts5vocab(t, instance)")
    db.execute("INSERT INTO t VALUES (?)", (indexable(text),))
    held = [term for (term,) in db.execute("SELECT term FROM v ORDER BY offset")]
    db.close()
    assert stems(text) == held
    assert len(words(text)) == len(held)
