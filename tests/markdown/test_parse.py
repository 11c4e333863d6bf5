import unicodedata

import pytest

from budmem.markdown.parse import parse

LOG = "memory/2026-02-04.md"
CLEAN = """\
# 2026-02-04 Learnings

## [16:05] Café retries

**Category**: pattern
**Service**: api, worker
**Tags**: retry, http

> Retry the café's calls twice.
> Then give up.

---

## [17:00] Second

**Category**: correction

> Another one.

---
"""


def facts(text, path=LOG):
    names = ("id", "title", "text", "date", "time", "category", "services", "tags")
    return [{name: getattr(entry, name) for name in names} for entry in parse(text, path).entries]


def texts(text, path="memory/notes.md"):
    return [entry.text for entry in parse(text, path).entries]


def test_a_log_entry_reads_with_its_fields_and_lines():
    first, second = parse(CLEAN, LOG).entries
    assert (first.title, first.text) == (
        "Café retries",
        "Retry the café's calls twice.\nThen give up.",
    )
    assert (first.date, first.time, first.category) == ("2026-02-04", "16:05", "pattern")
    assert (first.services, first.tags, second.services) == (
        ("api", "worker"),
        ("retry", "http"),
        ("general",),
    )
    assert (first.line, first.end_line, second.line) == (3, 12, 14)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n\n", "\r\n\n"),
        ("\n", "  \n"),
        ("\n\n", "\n\n\n\n"),
        ("\n\n", "\n"),
        ("# 2026", "\ufeff# 2026"),
        ("**Tags**: retry, http", "**Tags:** retry, http"),
        ("**Tags**: retry, http", "tags: [retry, http]"),
        ("**Tags**: retry, http", "- Tags: retry,http"),
        ("**Tags**: retry, http", "__Tags__: `retry`, `http`"),
        ("**Tags**: retry, http", "Tags: #retry #http"),
        ("**Service**", "**Services**"),
        ("**Service**: api, worker", "**Service**:\n- api\n- worker"),
        ("pattern", "Pattern"),
        ("[16:05]", "[4:05 PM]"),
        ("[16:05]", "[4:05pm]"),
        ("[16:05]", "[16:05:33] -"),
        ("[16:05]", "16:05"),
        ("[16:05]", "[4 Feb 2026 16:05]"),
        ("## [16", "  ## [16"),
        (" ", "\xa0"),
        ("retries\n", "retries ##\n"),
        ("> ", ">"),
        ("---", "***"),
        ("\n---\n", ""),
        ("é", unicodedata.normalize("NFD", "é")),
    ],
)
def test_ordinary_spellings_read_alike(old, new):
    assert facts(CLEAN.replace(old, new)) == facts(CLEAN)


def test_a_missing_final_newline_changes_nothing():
    assert facts(CLEAN.rstrip()) == facts(CLEAN)


@pytest.mark.parametrize(
    "name",
    ["2026-2-4.md", "2026-02-04-retries.md", "2026-02-04.MD", "20260204.md", "2026_02_04.md"],
)
def test_a_file_name_dates_its_entries(name):
    assert parse("- a note\n", f"memory/{name}").entries[0].date == "2026-02-04"


def test_a_derived_id_survives_line_shifts_and_archiving():
    ids = [entry["id"] for entry in facts(CLEAN)]
    assert [
        entry["id"]
        for entry in facts("<!-- moved -->\n\n" + CLEAN, "memory/archive/2026-02-04~2.md")
    ] == ids


def test_repeats_of_a_text_get_ids_of_their_own_and_keep_them():
    first, second = parse("- same\n- same\n", LOG).entries
    assert first.id != second.id
    assert parse(f"- changed <!-- id:{first.id} -->\n- same\n", LOG).entries[1].id == second.id


def test_an_entry_takes_in_later_paragraphs_code_and_subheadings():
    body = "> Quote.\n\n### Why\n\nBecause.\n\n```sh\n## [10:00] not a heading\n---\n```"
    assert texts(f"## [09:00] One\n\n{body}\n\n---\n\nLoose after the rule.\n") == [
        body[2:],
        "Loose after the rule.",
    ]


def test_items_paragraphs_and_rows_are_entries_titled_by_their_headings():
    text = (
        "# Notes\n## Deploy\n### Staging\nA paragraph\nof two lines.\n- item\n  - nested\n"
        "1. step\n\n"
    )
    text += "| a | b |\n|---|---|\n| c | d |\n"
    entries = parse(text, "memory/notes.md").entries
    assert [entry.text for entry in entries] == [
        "A paragraph\nof two lines.",
        "item\n- nested",
        "step",
        "| a | b |",
        "| c | d |",
    ]
    assert {entry.title for entry in entries} == {"Deploy > Staging"}


def test_code_belongs_to_the_text_before_it():
    assert texts("Run this:\n\n```\nmake\n```\n\nThen this.\n") == [
        "Run this:\n\n```\nmake\n```",
        "Then this.",
    ]


def test_a_heading_that_is_only_a_date_dates_what_is_under_it():
    entries = parse(
        "## March 3, 2026\n- one\n## 2026-03-04\n- two\n## Later\n- three\n", "memory/notes.md"
    ).entries
    assert [(entry.text, entry.date) for entry in entries] == [
        ("one", "2026-03-03"),
        ("two", "2026-03-04"),
        ("three", None),
    ]


def test_dated_and_numbered_headings_start_entries_and_links_do_not():
    text = (
        "## 2025-02-23 - Slow sums\nOne.\n\nTwo.\n## [ERR-12] Crash\nThree.\n## [v2](http://x)\n"
        "- four\n- five\n"
    )
    assert texts(text) == ["One.\n\nTwo.", "Three.", "four", "five"]


def test_an_entry_appended_under_a_higher_entry_heading_stands_alone():
    assert texts(
        "# Log\n# 2026-01-02 Outage\nDown.\n\n## [10:00] New\n**Id**: abcd2345\n\n> Up.\n"
    ) == ["Down.", "Up."]


@pytest.mark.parametrize(
    "text",
    ["<!-- a\n## [10:00] b\n-->", "_No entries yet._", "- TBD", "-", "## Empty", "(none)", "- ***"],
)
def test_comments_placeholders_and_empty_headings_are_not_entries(text):
    assert texts(f"# Notes\n\n{text}\n") == []


def test_a_rule_under_a_line_is_not_an_underline():
    assert texts("First\n---\nSecond\n") == ["First", "Second"]


@pytest.mark.parametrize(
    "opening",
    [
        "".join("  " * depth + "- deep\n" for depth in range(30)),
        "<details>\n",
        "[note]: x\n",
        "<!-- c --> words\n",
        "> q\nlazy\n",
    ],
)
def test_nothing_swallows_what_follows_or_is_lost(opening):
    found = texts(f"{opening}- next item\n## [10:00] Heading\n> Body\n")
    assert len(found) == 3 and found[1:] == ["next item", "Body"]


def test_a_file_with_a_name_in_its_front_matter_is_one_entry():
    (entry,) = parse(
        "---\nname: 10:30\ntags: [a, b]\n---\n\nOne.\n\n- two\n", "memory/x.md"
    ).entries
    assert (entry.title, entry.text, entry.tags, entry.line) == (
        "10:30",
        "One.\n\n- two",
        ("a", "b"),
        1,
    )


@pytest.mark.parametrize(
    "inside", ["name: [unclosed", "Just a sentence.", "Note: this matters", "\nname: spaced"]
)
def test_text_between_two_leading_rules_is_text(inside):
    assert texts(f"---\n{inside}\n---\nAfter.\n") == [inside.strip(), "After."]


@pytest.mark.parametrize("stamp", ["_(2026-02-24)_", "*(2026-02-24)*", "*(24 Feb 2026)*"])
def test_a_bullet_has_a_title_a_date_and_what_its_section_implies(stamp):
    text = (
        f"## Anti-patterns\n- **Sleep**: Never poll. {stamp}\n## Service-Specific\n### api\n"
        "- **Port:** 80\n"
    )
    first, second = parse(text, "MEMORY.md").entries
    assert (first.title, first.text, first.date, first.category) == (
        "Sleep",
        "Never poll.",
        "2026-02-24",
        "correction",
    )
    assert (second.title, second.services, second.promoted) == ("Port", ("api",), True)


@pytest.mark.parametrize(
    "line",
    [
        "- ~~Use npm~~",
        "~~Use npm~~",
        "- ~~**T**: Use npm~~ _(2026-01-01)_",
        "- ~~Use npm _(2026-01-01)_~~",
        "- **T**: ~~Use npm~~",
    ],
)
def test_struck_text_is_superseded(line):
    (entry,) = parse(line, "MEMORY.md").entries
    assert (entry.text, entry.superseded) == ("Use npm", True)


def test_partly_struck_text_is_current():
    assert not parse("- ~~npm~~ pnpm, not ~~yarn~~", "MEMORY.md").entries[0].superseded


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("## 03/04/2026 - Outage\nText\n", "ambiguous"),
        ("## [10:00] A\n**Importance**: 9\n\n> Text\n", "Importance must be 1 to 5"),
        ("## [10:00] A\n**Category**: pattern | **Service**: api\n\n> Text\n", "a line of its own"),
        ("Text\n```\n## [10:00] Lost\n", "fence is never closed"),
    ],
)
def test_what_cannot_be_read_for_sure_is_named(text, cause):
    document = parse(text, "memory/notes.md")
    assert len(document.entries) == 1 and cause in document.problems[0].message


def test_both_sides_of_a_conflict_are_read():
    document = parse("<<<<<<< ours\n- one\n||||||| base\n=======\n- two\n>>>>>>> theirs\n", LOG)
    assert document.conflicted and [entry.text for entry in document.entries] == ["one", "two"]


def test_markers_shown_in_a_fence_are_no_conflict():
    assert not parse("Like so:\n```\n<<<<<<< a\n=======\n>>>>>>> b\n```\n", LOG).conflicted


def test_a_long_list_is_read_whole_across_stretches():
    assert len(texts("".join(f"- item {n}\n  more\n" for n in range(2500)))) == 2500


def test_what_is_under_a_dated_heading_keeps_its_date():
    text = (
        "# 2026-01-03 Incident\nLooped.\n### [10:00] Cause\n**Category**: pattern\n\n"
        "No backoff.\n\n---\nLater.\n"
    )
    entries = parse(f"{text}# **2026-01-04** Deploy\nDone.\n", "memory/notes.md").entries
    assert [(entry.date, entry.line) for entry in entries] == [
        ("2026-01-03", 1),
        ("2026-01-03", 9),
        ("2026-01-04", 10),
    ]
