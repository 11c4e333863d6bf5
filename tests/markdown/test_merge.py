import random
import re
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from budmem.markdown import placement
from budmem.markdown.merge_basics import take_apart
from budmem.markdown.merge_entries import merge
from budmem.markdown.parse import parse
from budmem.store.git.merge_driver import merge_lines
from tests.markdown.histories import LOG, MEMORY, check_random_merge
from tests.strategies import markdown
from tests.support import log_entry

by_line = partial(merge_lines, option="--marker-size=7")

A = log_entry("Use structlog for logging", time="09:00", id="aaaa2222")
B = log_entry("Pin the Go toolchain", time="10:00", id="bbbb2222")
C = log_entry("Orders live in Postgres", time="11:00", id="cccc2222")
D = log_entry("Retry with backoff", time="12:00", id="dddd2222")
UNNAMED = log_entry("Deploy on weekdays only", time="09:30", title="Deploys")


def log(*entries):
    return "\n".join(["# 2026-03-04 Learnings\n", *entries])


def flagged(entry, flag="PROMOTED"):
    return entry.replace("\n", f" [{flag}]\n", 1)


def clean(base, ours, theirs, path=LOG):
    """The merge, which has no conflict and is the same from either side."""
    result = merge(base, ours, theirs, path=path, merge_lines=by_line)
    assert result == merge(base, theirs, ours, path=path, merge_lines=by_line)
    assert not result.conflicts, result.text
    return result.text


def conflict(base, ours, theirs, path=LOG):
    result = merge(base, ours, theirs, path=path, merge_lines=by_line)
    assert (
        result.conflicts == merge(base, theirs, ours, path=path, merge_lines=by_line).conflicts == 1
    ), result.text
    assert parse(result.text, path).conflicted
    return result.text


def between_markers(text):
    return re.search(r"(?s)<{7} ours\n(.*)={7}\n(.*)>{7} theirs\n", text).groups()


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (log(A), log(A, C), log(A, B, D), log(A, B, C, D)),
        ("", log(A, C), log(B, D), log(A, B, C, D)),
        ("", log(A, B), log(A, C), log(A, B, C)),
        ("", log(flagged(A)), log(A, B), log(flagged(A), B)),
        (log(A), log(A, D, B), log(A, C), log(A, B, C, D)),
        (log(A, B), log(A), log(A, B, C), log(A, C)),
        (log(A, B), log(B), log(A), log()),
        (log(A, B), log(B, A), log(A, B, C), log(B, C, A)),
        ("", "# Notes\n\n" + B, log(A), f"# Notes\n\n{A}\n{B}"),
        ("", B, log(A, C), log(A, B, C)),
    ],
)
def test_logs_merge_in_time_order(base, ours, theirs, merged):
    assert clean(base, ours, theirs) == merged


def test_entries_of_one_minute_keep_each_sides_order():
    first, second, other = (log_entry(text, id=text) for text in ("zebra", "apple", "mango"))
    assert clean("", log(first, second), log(other)) == log(other, first, second)


def test_a_flag_and_an_edit_are_both_kept():
    edited = A.replace("structlog", "loguru")
    assert clean(log(A, B), log(flagged(A), B), log(edited, B)) == log(flagged(edited), B)
    assert clean(log(A), log(flagged(A)), log(flagged(A, "SUPERSEDED"))) == log(
        flagged(A, "PROMOTED] [SUPERSEDED")
    )


def test_different_fields_changed_on_each_side_are_both_kept():
    ours = A.replace("convention", "pattern").replace("**Id**", "**Owner**: platform\n**Id**")
    theirs = A.replace("**Id**", "**Tags**: logs\n**Id**").replace("> Use", "> Always use")
    text = clean(log(A), log(ours), log(theirs))
    (entry,) = parse(text, LOG).entries
    assert (entry.category, entry.tags, entry.text) == (
        "pattern",
        ("logs",),
        "Always use structlog for logging",
    )
    assert text.count("**Owner**: platform") == text.count("**Tags**") == 1


def test_an_entry_without_an_id_is_followed_when_one_side_rewrites_it_and_the_other_writes_its_id():
    (before,) = parse(log(UNNAMED), LOG).entries
    named = flagged(UNNAMED).replace("convention\n", f"convention\n**Id**: {before.id}\n")
    text = clean(
        log(UNNAMED), log(named), log(UNNAMED.replace("Deploy on weekdays only", "Never at night"))
    )
    assert [(each.id, each.text, each.promoted) for each in parse(text, LOG).entries] == [
        (before.id, "Never at night", True)
    ]


def test_of_two_ids_written_into_one_entry_that_of_the_promotion_stays():
    ours = flagged(UNNAMED).replace("convention\n", "convention\n**Id**: zzzz2222\n")
    theirs = UNNAMED.replace("convention\n", "convention\n**Id**: aaaa2222\n").replace(
        "only", "alone"
    )
    assert clean(log(UNNAMED), log(ours), log(theirs)) == log(ours.replace("only", "alone"))


def test_a_comment_is_followed_when_the_heading_above_it_goes():
    base = "## One\n\n- Rule\n\n## Two\n\n<!-- note -->\n"
    ours = base.replace("## Two\n\n", "")
    assert clean(base, ours, base.replace("note", "remark"), MEMORY) == ours.replace(
        "note", "remark"
    )


def test_the_same_words_typed_at_two_times_are_two_entries():
    later = UNNAMED.replace("09:30", "15:00")
    assert clean("", log(UNNAMED), log(later)) == log(UNNAMED, later)


@pytest.mark.parametrize("entry", [B, UNNAMED])
def test_two_edits_of_an_entry_conflict_around_that_entry_alone(entry):
    ours, theirs = (entry.replace("> ", f"> {word}: ") for word in ("Ours", "Theirs"))
    text = conflict(log(A, entry), log(A, ours, C), log(A, theirs, D))
    assert between_markers(text) == (ours, theirs)
    assert take_apart(text).ours == log(A, ours, C, D)


@pytest.mark.parametrize(
    "changed",
    [B.replace("> Pin", "> Vendor"), flagged(B), B.replace("> Pin", "<!-- why? -->\n> Pin")],
)
def test_an_edit_against_a_removal_conflicts(changed):
    assert between_markers(conflict(log(A, B, C), log(A, changed, C), log(A, C))) == (changed, "")


def test_reformatting_does_not_stand_against_a_removal():
    assert clean(log(A, B), log(A, B.replace("**Category**:", "**Category:**")), log(A)) == log(A)


def test_markers_have_the_size_asked_for_and_the_files_line_ends():
    texts = (
        log(entry).replace("\n", "\r\n")
        for entry in (A, A.replace("> Use", "> Try"), A.replace("> Use", "> Ban"))
    )
    text = merge(*texts, path=LOG, merge_lines=by_line, marker_size=12).text
    assert f"\r\n{'=' * 12}\r\n" in text and text.count("\n") == text.count("\r\n")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_one_side_may_change_the_line_ends_and_add_a_byte_order_mark(newline):
    resaved = "\ufeff" + log(A, B).replace("\n", newline)
    assert clean(log(A), resaved, log(A, C)) == "\ufeff" + log(A, B, C).replace("\n", newline)


def test_mixed_line_ends_and_a_missing_last_one_stay():
    base = log(A.replace("\n", "\r\n", 2), B)
    assert clean(base, f"{base}\n{C}", f"{base}\n{D}".rstrip()) == f"{base}\n{C}\n{D}".rstrip()


def test_a_file_created_with_different_line_ends_gets_ours():
    crlf = log(B).replace("\n", "\r\n")
    assert merge("", crlf, log(A), path=LOG, merge_lines=by_line) == (
        log(A, B).replace("\n", "\r\n"),
        0,
    )


def test_an_entry_left_open_does_not_swallow_the_other_sides():
    fenced = "## [09:30] Run\n\n```sh\nmake\n"
    assert [each.time for each in parse(clean(log(A), log(A, fenced), log(A, B)), LOG).entries] == [
        "09:00",
        "09:30",
        "10:00",
    ]
    assert (
        len(
            parse(
                clean(log(A), log(A, "## [09:30] No rule\n"), log(A, "- A loose note\n")), LOG
            ).entries
        )
        == 3
    )


def test_two_promotions_take_the_place_of_one_placeholder():
    empty = placement.skeleton([])
    ours, theirs, both = (
        empty.replace("<!-- What to avoid -->", text) for text in ("- One", "- Two", "- One\n- Two")
    )
    assert clean(empty, ours, theirs, MEMORY) == clean("", ours, theirs, MEMORY) == both
    assert clean("", ours, empty, MEMORY) == ours


def test_headings_created_on_both_sides_stand_once_and_under_their_own_parents():
    base = "# M\n\n## Services\n\n- Shared\n"
    ours = base + "\n### web\n\n- W1\n\n### api\n\n- A1\n\n## Later\n\n- L\n"
    theirs = base + "- More\n\n### API\n\n- A2\n\n### db\n\n- D\n"
    text = clean(base, ours, theirs, MEMORY)
    assert {each.text: each.section for each in parse(text, MEMORY).entries} == {
        **dict.fromkeys(["Shared", "More"], "Services"),
        **dict.fromkeys(["A1", "A2"], "Services > API"),
        "W1": "Services > web",
        "D": "Services > db",
        "L": "Later",
    }
    assert text.count("###") == 3


SECTIONS = "# M\n\n## Go\n\n- Pin the toolchain <!-- id:aaaa2222 -->\n\n## Python\n\n- Use ruff\n"
PIN = "- Pin the toolchain <!-- id:aaaa2222 -->\n"


def placed(text):
    return [(entry.section, entry.text) for entry in parse(text, MEMORY).entries]


def test_a_new_bullet_follows_a_renamed_heading_and_keeps_a_removed_one():
    added = SECTIONS + "- Use mypy\n"
    assert clean(SECTIONS, SECTIONS.replace("Python", "Py"), added, MEMORY) == added.replace(
        "Python", "Py"
    )
    removed = SECTIONS.partition("\n## Python")[0]
    assert clean(SECTIONS, removed, added, MEMORY) == added.replace("- Use ruff\n", "")


def test_a_bullet_moved_on_one_side_takes_the_edit_of_the_other():
    text = clean(
        SECTIONS, SECTIONS.replace(PIN, "") + PIN, SECTIONS.replace("Pin the", "Vendor the"), MEMORY
    )
    assert placed(text) == [("Python", "Use ruff"), ("Python", "Vendor the toolchain")]


def test_one_promotion_into_two_sections_stands_once():
    new = "- Test first <!-- id:bbbb2222 -->\n"
    text = clean(SECTIONS, SECTIONS + new, SECTIONS.replace(PIN, PIN + new), MEMORY)
    assert text == SECTIONS.replace(PIN, PIN + new)


def test_a_bullet_struck_on_one_side_conflicts_with_a_rewording_on_the_other():
    struck = SECTIONS.replace("Pin the toolchain", "~~Pin the toolchain~~")
    text = conflict(SECTIONS, struck, SECTIONS.replace("Pin", "Fix"), MEMORY)
    assert between_markers(text) == (
        PIN.replace("Pin the toolchain", "~~Pin the toolchain~~"),
        PIN.replace("Pin", "Fix"),
    )


def test_a_typed_bullet_is_not_taken_for_the_forgotten_one_whose_place_it_has():
    typed = SECTIONS.replace(PIN, "- Write tests first\n")
    assert clean(SECTIONS, typed, SECTIONS.replace(f"\n{PIN}", ""), MEMORY) == typed


def test_a_spaced_list_and_a_table_keep_their_shape():
    assert (
        clean("- a\n\n- b\n", "- a\n\n- b\n\n- c\n", "- a\n\n- b\n\n- d\n")
        == "- a\n\n- b\n\n- c\n\n- d\n"
    )
    table = "| k | v |\n|---|---|\n"
    assert (
        clean(table, table + "| a | 1 |\n", table + "| b | 2 |\n")
        == table + "| a | 1 |\n| b | 2 |\n"
    )


@pytest.mark.parametrize(
    "text",
    ["<!--\none\n\ntwo\nthree\nfour\n-->\n", "---\none: 1\ntwo: 2\nthree: 3\nfour: 4\n---\n"],
)
def test_text_that_is_no_entry_is_merged_by_line(text):
    ours, theirs = text.replace("one", "first"), text.replace("four", "last")
    assert clean(text + log(A), ours + log(A, B), theirs + log(A, C)) == ours.replace(
        "four", "last"
    ) + log(A, B, C)
    rival = text.replace("one", "uno")
    result = merge(
        text + log(A), ours + log(A, B), rival + log(A, C), path=LOG, merge_lines=by_line
    )
    assert result == (by_line(text, ours, rival).text + log(A, B, C), 1)


def test_a_heading_renamed_in_two_ways_conflicts():
    text = conflict(
        SECTIONS, SECTIONS.replace("Go", "Golang"), SECTIONS.replace("Go", "Backend"), MEMORY
    )
    assert between_markers(text) == ("## Golang\n", "## Backend\n")


def test_a_base_in_conflict_settles_nothing():
    ours, theirs = A.replace("> Use", "> Try"), A.replace("> Use", "> Ban")
    base = merge(log(A), log(ours), log(theirs), path=LOG, merge_lines=by_line, marker_size=9).text
    assert between_markers(conflict(base, log(ours, B), log(theirs, C))) == (ours, theirs)
    assert clean(base, log(ours, B), log(ours, C)) == log(ours, B, C)


def test_a_paragraph_that_both_sides_split_is_not_doubled():
    base = "First\nsecond\nthird\nThe rest of it\nlast\n"
    ours, theirs = (base.replace(word, f"{word}\n\nNew {word}\n") for word in ("First", "third"))
    assert clean(base, ours, theirs, MEMORY).count("The rest of it") == 1


@given(st.integers(0, 2**32))
@example(217663)  # a line is shared by an entry that gains its id and a new one that has none
@example(1013308)  # an entry with an id gives way to a like one of the same minute that has none
def test_random_changes_on_two_sides_are_all_kept(seed):
    check_random_merge(random.Random(seed), by_line)


@given(st.lists(markdown, min_size=5, max_size=5), st.sampled_from([LOG, MEMORY]))
def test_words_that_a_side_adds_to_any_markdown_survive(parts, path):
    head, middle, tail, mine, other = parts
    ours, theirs = (
        f"{head}\n{middle}\n{mine} xours\n{tail}",
        f"{head}\n{other} xtheirs\n{middle}\n{tail}",
    )
    text = merge(f"{head}\n{middle}\n{tail}", ours, theirs, path=path, merge_lines=by_line).text
    assert text.count("xours") == text.count("xtheirs") == 1
