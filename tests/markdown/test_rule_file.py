"""Which paths a rule file is for, what it imports, and that each of its rules makes sense alone."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from budmem.markdown.rule_file import Scope, imports, parse_rules

RULE = "- Use the theme's colours\n"


def rules(text, scope=Scope()):  # noqa: B008
    return parse_rules(text, "CLAUDE.md", scope).entries


@pytest.mark.parametrize(
    ("matter", "links"),
    [
        ('applyTo: "**/*.py"', ["**/*.py"]),
        ("applyTo: '**/*.ts, **/*.{js,jsx}'", ["**/*.ts", "**/*.{js,jsx}"]),
        ("applyTo: **/*.py", ["**/*.py"]),
        ('applyTo: "**"', []),
        ('paths:\n  - "src/**/*.{ts,tsx}"\n  - lib/', ["src/**/*.{ts,tsx}", "**/lib/"]),
        ("paths:\n  - **/*.go # all\n  # a comment\n  - Makefile", ["**/*.go", "**/Makefile"]),
        ('paths: ["a/*.py", "/b/*.py"]', ["a/*.py", "b/*.py"]),
        ("paths: src/**/*.{ts,tsx}, tests/**", ["src/**/*.{ts,tsx}", "tests/**"]),
        ("description: Styles: all of them\nglobs: *.css\nalwaysApply: false", ["*.css"]),
        ("description:\nglobs: *.css,web\\*.scss", ["*.css", "web/*.scss"]),
        ("globs: [*.css, *.scss]", ["*.css", "*.scss"]),
        ('globs: "*.css", "*.scss"', ["*.css", "*.scss"]),
        ("\nglobs: {web,docs}/**", ["{web,docs}/**"]),
        ("globs: *.js, !*.min.js", ["*.js"]),
        ("globs: *.css\nalwaysApply: true", []),
        ("description:\nglobs:\nalwaysApply: false", []),
    ],
)
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")], ids=["clean", "windows"]
)
def test_front_matter_is_a_scope_and_no_rule(matter, links, saved):
    (entry,) = rules(saved(f"---\n{matter}\n---\n{RULE}"))
    assert (entry.text, list(entry.links)) == ("Use the theme's colours", links)
    assert rules(saved(f"---\n{matter}\n---\n")) == []


@pytest.mark.parametrize(
    ("globs", "links"),
    [
        ("*.css", ["web/**/*.css"]),
        ("src/*.css", ["web/src/*.css"]),
        ("**/*", ["web/"]),
        ("", ["web/"]),
    ],
)
def test_the_globs_of_a_nested_file_start_from_its_folder(globs, links):
    assert (
        list(rules(f"---\nglobs: {globs}\n---\n{RULE}", Scope("web", ("web/",)))[0].links) == links
    )


def test_the_description_of_a_rule_without_globs_is_its_cue():
    assert rules(f"---\ndescription: Styling a page\nglobs:\nalwaysApply: false\n---\n{RULE}")[
        0
    ].when == ("Styling a page",)
    assert (
        rules(f"---\ndescription: Styling a page\nglobs: *.css\nalwaysApply: false\n---\n{RULE}")[
            0
        ].when
        == ()
    )


def test_imports_are_found_where_claude_code_finds_them():
    text = (
        "@a.md\n\nSee @b.md. And **@c.md**, @d.md#part, [@e.md](x) and @with\\ space.md\n\n"
        "Not (@no.md), me@no.md, \\@no.md or `@no.md`\n<!-- @no.md -->\n- Code:\n  ```\n"
        "  @no.md\n  ```\n"
    )
    assert imports(text) == ["a.md", "b.md", "c.md", "d.md", "e.md", "with space.md"]


def test_a_line_that_only_imports_is_no_rule():
    text = (
        "@AGENTS.md\nUse uv\n\n- @docs/a.md\n- @tanstack/query\n\n```python\n@pytest.fixture\n```\n"
    )
    assert [(entry.line, entry.text) for entry in rules(text)] == [
        (2, "Use uv"),
        (5, "@tanstack/query\n\n```python\n@pytest.fixture\n```"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Never:\n- force-push\n- skip hooks\n", ["Never: force-push", "Never: skip hooks"]),
        ("**Don't**\n\n* **Mocks**: mock the clock\n", ["Don't: Mocks: mock the clock"]),
        (
            "To release:\n1. Tag\n2. Push\n\n- Use uv\n",
            ["To release: 1. Tag", "To release: 2. Push", "Use uv"],
        ),
        (
            "We are strict. Avoid:\n- any\n\nBe kind.\n- Use uv\n",
            ["We are strict. Avoid:", "Avoid: any", "Be kind.", "Use uv"],
        ),
        ("## Do not\n- Mock it\n## Dos and don'ts\n- Use uv\n", ["Do not: Mock it", "Use uv"]),
        (
            "## Always lint before you push\n## Style\n## Git\n- Rebase\n",
            ["Always lint before you push", "Rebase"],
        ),
        ("- Use uv\n\nNever\n---\n- Pin\n\n</Step>\n", ["Use uv", "Never: Pin"]),
        ("Skipped:\n\n| Path |\n|---|\n| a |\n", ["Skipped: Path: a"]),
        ("\n---\napplyTo: '*.go'\n---\n- Use gofmt\n", ["Use gofmt"]),
        ("Avoid:\n\n## Tools\n- Use uv\n", ["Avoid:", "Use uv"]),
        ("| Task | Run |\n|---|---|\n| Lint | `make lint` |\n", ["Task: Lint; Run: `make lint`"]),
        (
            "- Return early\n\nGood:\n```\na\n```\n\n**Bad:**\n```\nb\n```\n- Use uv\n",
            ["Return early\n\nGood:\n```\na\n```\n\n**Bad:**\n```\nb\n```", "Use uv"],
        ),
    ],
)
def test_a_rule_keeps_its_lead_in_and_its_example(text, expected):
    assert [entry.text for entry in rules(text)] == expected


_LINES = [
    "Avoid:",
    "**Do**",
    "- {}",
    "1. {}",
    "  - {}",
    "{}.",
    "",
    "## H",
    "```",
    "| {} | b |",
    "|-|-|",
    "@a.md",
    "---",
]


@example(["| {} | b |", "```", "```", "|-|-|"])
@given(st.lists(st.sampled_from(_LINES), max_size=14))
def test_no_rule_is_lost(shapes):
    lines = [shape.format(f"word{number}x") for number, shape in enumerate(shapes)]
    kept = " ".join(entry.wording for entry in rules("\n".join(lines)))
    heads = {number - 1 for number, shape in enumerate(shapes) if shape == "|-|-|"}
    assert [
        n
        for n, shape in enumerate(shapes)
        if "{}" in shape and f"word{n}x" not in kept and n not in heads
    ] == []
