"""Rule files, against markdown-it's tables and code, PyYAML's lists, and their own respellings."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from budmem.markdown import published_block
from budmem.markdown.rule_file import Scope, imports, parse_rules
from tests.strategies import markdown, texts

MARKDOWN = MarkdownIt("commonmark").enable("table")
BLOCKS = [
    *[
        "## Style",
        "## Never do this",
        "Style\n-----",
        "## Keep {} out of the logs",
        "@docs/more.md",
        "---",
    ],
    *[
        "Use {}.",
        "Never do these with {}:",
        "Mind {}. Then do these:",
        "**Rules for {}**",
        "<!-- a note -->",
    ],
    *[
        "- Use {}",
        "- Use {}\n- Keep {}",
        "1. Run {}\n2. Check {}",
        "* Use {}\n  - and {}",
        "- **{}**: use {}",
    ],
    *[
        "Good:\n```py\n{}\n```",
        "~~~\n## {}\n\n@a.md\n~~~",
        "> Mind {}",
        "<details>",
        "- Use {}\n\n  and {}",
    ],
    *["| Tool | Use |\n|---|---|\n| {} | {} |\n| {} | |", "Tool | Use\n--|--\n{} | {}"],
]
files = st.lists(st.sampled_from(BLOCKS), max_size=10).map("\n\n".join)
files = files.map(
    lambda text: text.format(*(f"word{number}x" for number in range(text.count("{}")))) + "\n"
)


def rules(text):
    return parse_rules(text, "CLAUDE.md", Scope()).entries


def said(text):
    return [(rule.id, rule.title, rule.text, rule.links) for rule in rules(text)]


@given(files)
def test_every_word_is_kept_and_each_rule_points_to_its_own_lines(text):
    found, lines = rules(text), text.split("\n")
    kept = " ".join(f"{rule.section} {rule.wording}" for rule in found)
    headings = " ".join(line for line in lines if line.startswith("## Keep"))
    assert [word for word in re.findall(r"word\d+x", text) if word not in kept + headings] == []
    assert len({rule.id for rule in found}) == len(found)
    for rule in found:
        assert all(
            word in rule.wording
            for word in re.findall(r"word\d+x", " ".join(lines[rule.line - 1 : rule.end_line]))
        )


@given(files | markdown, st.sampled_from(["\r\n", "\r"]), st.sampled_from(["", "\ufeff"]))
def test_line_ends_and_a_byte_order_mark_change_no_rule(text, newline, mark):
    saved = mark + text.replace("\n", newline)
    assert (rules(saved), imports(saved)) == (rules(text), imports(text))


@given(files, st.lists(texts, max_size=3), files)
def test_a_published_block_adds_no_rule_or_import_and_hides_none(before, entries, after):
    start, end = published_block.markers("publish")
    block = "\n".join([start, "", *map(published_block.bullet, entries), "", end])
    text, without = (
        f"{before}\n{middle}\n\n{after}" for middle in (block, "\n" * block.count("\n"))
    )
    assert (rules(text), imports(text)) == (rules(without), imports(without))


cells = st.lists(st.sampled_from(["a", "b c", "`d`", "\\|", "-", ":", "é", " "]), max_size=3).map(
    "".join
)


@given(
    st.integers(1, 3).flatmap(
        lambda width: st.lists(st.tuples(*[cells] * width), min_size=2, max_size=4)
    )
)
def test_each_cell_follows_the_name_of_its_own_column(rows):
    head, *body = ("| " + " | ".join(row) + " |" for row in rows)
    text = "\n".join([head, "|---" * len(rows[0]) + "|", *body])
    read = [token.content for token in MARKDOWN.parse(text) if token.type == "inline"]
    names, *table = (read[at : at + len(rows[0])] for at in range(0, len(read), len(rows[0])))
    if all(re.search(r"\w", "".join(row)) for row in rows) and names not in table:
        expected = [
            [
                f"{name}: {cell}" if name else cell
                for name, cell in zip(names, row, strict=True)
                if cell
            ]
            for row in table
        ]
        assert [rule.text.replace("\\|", "|").split("; ") for rule in rules(text)] == expected


parts = st.sampled_from(
    ["src", "**", "*.py", "*.{ts,tsx}", "{a,b}", "[id]", "(app)", "my docs", "#1", "é", "@x"]
)
globs = st.lists(parts, min_size=2, max_size=3).map("/".join).filter(lambda glob: glob.strip("*/"))


@given(
    st.lists(globs, min_size=1, max_size=3, unique=True),
    st.sampled_from(["paths", "globs", "applyTo"]),
    st.data(),
)
def test_globs_read_back_however_yaml_spells_them(globs, key, data):
    value = data.draw(st.sampled_from([globs, ",".join(globs), ", ".join(globs)]))
    style = data.draw(st.sampled_from([None, "'", '"']))
    matter = yaml.safe_dump(
        {key: value},
        default_flow_style=data.draw(st.sampled_from([None, False])),
        default_style=style,
    )
    if not matter.startswith("{"):
        assert [
            (rule.text, list(rule.links)) for rule in rules(f"---\n{matter}---\n- Use tabs\n")
        ] == [("Use tabs", globs)]


PLACES = [
    "See @{}",
    "- @{}",
    "`@{}`",
    "``a ` @{} b``",
    "```\n@{}\n```",
    "~~~\n```\n@{}\n~~~",
    "<!-- @{} -->",
    "a@{}",
]
PLACES += [
    "```a``` @{}",
    "````\n```\n@{}\n````",
    "```\n```py\n@{}\n```",
    "`<!--` @{}",
    "> ```\n> @{}\n> ```",
    "`a @{}`",
]
PLACES += ["- ```\n  @{}\n  ```", "1. a\n   ```\n   @{}\n   ```"]


@given(st.lists(st.sampled_from(PLACES), max_size=5))
def test_imports_are_those_outside_code_and_comments(places):
    text = "\n\n".join(place.format(f"{number}.md") for number, place in enumerate(places))
    prose = [
        child.content
        for token in MARKDOWN.parse(text)
        for child in token.children or ()
        if child.type == "text"
    ]
    assert imports(text) == re.findall(r"(?<!\S)@(\S+)", " ".join(prose))


def test_an_empty_first_cell_moves_no_other():
    assert [rule.text for rule in rules("| Tool | Use |\n|---|---|\n| | pnpm |\n")] == ["Use: pnpm"]


def test_a_glob_may_start_and_end_with_a_bracket():
    assert rules("---\npaths:\n  - '[id]/*.[ch]'\n---\n- Use tabs\n")[0].links == ("[id]/*.[ch]",)


def test_an_underlined_heading_moves_no_rule_when_lines_end_in_cr():
    assert [rule.line for rule in rules("Style\r-----\r\r- Use tabs\r")] == [4]


@pytest.mark.parametrize(
    "code", ["```a```", "``a ` @b.md c``", "```\n```py\n@b.md\n```", "- ```\n  @b.md\n  ```"]
)
def test_an_import_counts_after_code_and_not_within_it(code):
    assert imports(f"{code}\n\n@a.md\n") == ["a.md"]
