"""Hypothesis strategies for text that looks like markdown's own syntax."""

from hypothesis import strategies as st

_PIECES = [
    *[
        "\n",
        "\n",
        "\n\n",
        "\n  ",
        " ",
        "  ",
        "\t",
        "word",
        "two words",
        "é",
        "e\u0301",
        "日本",
        "\x1b[31m",
        "\u2028",
        "\x85",
        "\xa0",
    ],
    *[
        "# ",
        "## [10:00] ",
        "## 2026-01-02 ",
        "---",
        "- ",
        "1. ",
        "> ",
        "| a | b |",
        "|---|",
        "```",
        "~~~",
        "`",
        "\\",
    ],
    *[
        "<!--",
        "-->",
        "<!-- id:abcd2345 -->",
        "<!-- prettier-ignore -->",
        "**Category**: x",
        "**Id**: zzzz2345",
        "Tags: a",
    ],
    *[
        "**",
        "**T**: ",
        "~~",
        "_",
        "*",
        "_(2026-01-01)_",
        "[PROMOTED]",
        "[SUPERSEDED]",
        "TBD",
        ":",
        "#",
        ";",
        ",",
        "%20",
    ],
    *["<<<<<<< a", "=======", ">>>>>>> b", "name: x", "<details>"],
]

_characters = st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")
markdown = st.lists(st.sampled_from(_PIECES) | st.text(_characters, max_size=3), max_size=14).map(
    "".join
)
texts = markdown.map(str.strip).filter(bool)
