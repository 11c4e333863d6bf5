from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.entry import CONTROLS, printable
from budmem.web import rendering

PIECES = [
    *(
        "<script>",
        "<img src=x onerror=alert(1)>",
        "<!--",
        "&lt;",
        "&#x202e;",
        "\u202e",
        '"',
        "'",
        "`",
        "```\n",
        "*",
        "# ",
    ),
    *(
        "[a](",
        "![a](",
        "[![a](https://example.com/a.png)](",
        "<",
        ">",
        ")",
        "[r]",
        "\n[r]: ",
        "\n",
        "\n\n",
        " ",
        "word",
    ),
    *(
        "javascript:alert(1)",
        "JaVa\tScript:x",
        "data:image/png;base64,AA",
        "//example.com",
        "/add",
        "https://example.com",
    ),
    "\n\n|a|b|\n|:-:|-|\n|1|2|\n",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
TAGS = (
    "p a span h2 ul ol li em strong s code pre blockquote hr br table thead tbody "
    "tr th td mark ins del"
)


class Read(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@given(texts, texts)
def test_no_text_becomes_live(text, other):
    shown = [
        rendering.markdown(text),
        rendering.inline(text, 30),
        rendering.sentence(text),
        rendering.lit(text, other),
    ]
    for each in (
        *shown,
        *rendering.differences(text, other),
        rendering.revised("text", text, other),
    ):
        assert not CONTROLS.search(each)
        for tag, attributes in Read(str(each)).tags:
            assert tag in TAGS.split() and attributes.keys() <= {
                "href",
                "title",
                "rel",
                "class",
                "start",
                "tabindex",
            }
            assert attributes.get("href", "https://").startswith("https://")


@given(texts, texts)
def test_a_comparison_keeps_both_texts_whole(old, new):
    assert [Read(str(each)).text for each in rendering.differences(old, new)] == [
        printable(old),
        printable(new),
    ]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (
            "Use **uv**:\n\n- `uv add`\n- see [docs](https://example.com)",
            "Use uv: <code>uv add</code> see docs",
        ),
        ("word " * 100, "word " * 9 + "word…"),
        ("---", "---"),
    ],
)
def test_a_row_has_the_words_without_their_markup(text, line):
    assert rendering.inline(text, 50) == line


@pytest.mark.parametrize(
    "text",
    [
        "Keep __init__.py empty, and _private_ names out of __all__",
        "Format src/**/*.py, **/gen/** and *.ts*",
        r"Match \d+\.\* in C:\proj\_build\*.log, which is 2*3*4",
    ],
)
def test_names_outside_backticks_keep_their_characters(text):
    assert Read(str(rendering.markdown(text))).text.strip() == rendering.inline(text) == text


def test_a_search_result_has_the_words_without_their_markup():
    text = "**Timeout:** see [`step_timeout`](#timeout)\n\n|a|b|\n|-|-|\n|__init__.py|2|"
    assert rendering.lit(text, "timeout") == (
        "<mark>Timeout</mark>: see step_<mark>timeout</mark> a b __init__.py 2"
    )


@pytest.mark.parametrize(
    ("name", "items"),
    [("repeats", ("2026-03-04 k3f6a2 (guard 7hq2m4)",)), ("confirmed", ("2026-03-04", "m2c7de4a"))],
)
def test_history_shows_days_without_their_digests(name, items):
    assert rendering.revised(name, (), items) == "<ins>2026-03-04</ins>"


def test_a_web_link_is_live_and_an_image_is_only_a_link():
    read = Read(
        str(rendering.markdown("![chart](https://example.com/a.png) [notes](docs/notes.md)"))
    )
    assert [(tag, attributes.get("href")) for tag, attributes in read.tags[1:]] == [
        ("a", "https://example.com/a.png"),
        ("span", None),
    ]
    assert read.text.strip() == "Image: chart notes"


def test_texts_that_repeat_their_words_are_compared_line_by_line():
    _, new = rendering.differences("Same\n" + "a " * 500, "Same\n" + "a b " * 500)
    assert new.startswith("Same\n<ins>a b a b ") and new.count("<ins>") == 1
