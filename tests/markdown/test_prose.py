"""A line that opens with a field's label is prose unless it stands where a field does."""

import subprocess
import sys

import pytest

from budmem.entry import FIELDS, GUARD_FIELDS
from budmem.markdown.fields import BASIC_FIELDS
from budmem.markdown.parse import parse
from budmem.markdown.rule_file import Scope, parse_rules

LATER = {name: field.label for name, field in FIELDS.items() if name not in BASIC_FIELDS}
SENTENCE = "the vendor supports SSO with SAML only."
HEADING = "## [09:30] Vendor SSO\n\n"
PROSE = [
    HEADING + "{label}: {sentence}\n\n---\n",
    HEADING + "{label}: the vendor call\n",
    HEADING + "**{label}**: {sentence}\n",
    HEADING + "**Category**: pattern\n\n{label}: only with SAML\n",
    HEADING + "**Category**: pattern\n\n**{label}:** the cache is cold after a deploy\n",
    HEADING + "**{label}**: the cache is cold after a deploy\n\nWarm it.\n",
    HEADING + "**{label}**: {sentence}\n\nThey wrote this.\n\n> Use SAML.\n",
    HEADING + "Retry twice.\n\n**{label}:** the vendor returns a 502 in the night\n",
    HEADING + "We asked.\n\nTags: sso\n{label}: {sentence}\n",
    HEADING + "{label}: rm -rf\n",
    HEADING + "**Category**: pattern\n\n**{label}:** {sentence}\n\nAsk them for the metadata.\n",
    HEADING + "{label}: the `sso` flag is on, and `saml` too.\n",
    HEADING + "{label}:\n\n- one thing\n- another thing\n",
    HEADING + "**{label}**:\n\n- {sentence}\n",
    HEADING + "Problem: nobody could sign in\n{label}: on staging only\n\nIt is mended.\n",
    HEADING + "> We asked.\n\n{label}: yes\n",
    HEADING + "> We asked.\n\n**{label}**: {sentence}\n",
    "- {label}: {sentence}\n",
    "- We asked.\n  {label}: {sentence}\n",
    "---\nname: Vendor\n{label}: yes\n---\n\n{label}: {sentence}\n",
]


@pytest.mark.parametrize("name", LATER)
@pytest.mark.parametrize("form", PROSE)
def test_prose_reads_as_it_would_under_a_label_that_is_no_field(name, form):
    text, control = (form.format(label=each, sentence=SENTENCE) for each in (LATER[name], "Remark"))
    for read in (
        lambda text: parse(text, "memory/a.md"),
        lambda text: parse_rules(text, "CLAUDE.md", Scope()),
    ):
        document = read(text)
        expected = [entry.text.replace("Remark", LATER[name]) for entry in read(control).entries]
        assert [entry.text for entry in document.entries] == expected
        assert not any(getattr(entry, name) for entry in document.entries)
        is_bold_guard = name in GUARD_FIELDS and "**{label}" in form
        assert is_bold_guard or not document.problems


@pytest.mark.parametrize(
    "line", ["Forbid command: `pip install`", "**Forbid command**: pip install"]
)
def test_a_clear_pattern_under_a_heading_that_is_the_rule_is_a_guard(line):
    (entry,) = parse(f"## [09:30] Never pip\n\n{line}\n", "memory/a.md").entries
    assert (entry.text, entry.forbid_commands) == ("Never pip", ("pip install",))


def test_a_phrase_after_a_bold_guard_label_stays_text_and_is_reported():
    text = "**Forbid edit**: we agreed to leave generated files alone"
    document = parse(HEADING + text, "memory/a.md")
    assert [(entry.text, entry.forbid_edits) for entry in document.entries] == [(text, ())]
    assert ["guards nothing" in problem.message for problem in document.problems] == [True]


def test_a_date_below_the_text_confirms_nothing():
    text = "We asked the vendor.\n\n**Confirmed:** 2026-03-04"
    (entry,) = parse(HEADING + text, "memory/a.md").entries
    assert (entry.text, entry.confirmed) == (text, ())


@pytest.mark.parametrize("name", [name for name in LATER if name not in ("confirmed", "repeats")])
@pytest.mark.parametrize("label", ["**{}**:", "**{}:**", "{}:"])
@pytest.mark.parametrize(
    "block", ["**Category**: pattern\n{}", "{}\nId: abcd", "Tags: a\nOwner: ops\n{}"]
)
def test_a_line_in_the_block_of_fields_is_a_field_whatever_its_words(name, label, block):
    line = f"{label.format(LATER[name])} kubectl delete namespace production now"
    document = parse(f"{HEADING}{block.format(line)}\n\nDo not.\n", "memory/a.md")
    (entry,) = document.entries
    assert getattr(entry, name) in (
        ("kubectl delete namespace production now",),
        "kubectl delete namespace production now",
    )
    assert (entry.text, document.problems) == ("Do not.", [])


def test_the_id_is_the_one_that_the_first_release_derived():
    (entry,) = parse(f"{HEADING}Confirmed: {SENTENCE}\n\n---\n", "memory/2026-03-04.md").entries
    assert entry.id == "ihbyswid"


@pytest.mark.parametrize(
    ("typed", "name", "value"),
    [
        ("**Confirmed**: 2026-12-29, 7hq2m4xa\n\nText", "confirmed", ("2026-12-29", "7hq2m4xa")),
        ("**Applies when**: We add a package.\n\n> Text", "when", ("We add a package.",)),
        ("**Applies when**:\n- We add a package.\n\n> Text", "when", ("We add a package.",)),
        ("Tags: a\n**Applies when**: we add a package.\n\nText", "when", ("we add a package.",)),
        ("Tags: a\nApplies when: we add a new package\n\nText", "when", ("we add a new package",)),
        ("Text\n\n**Forbid command**: git add --all .", "forbid_commands", ("git add --all .",)),
        (
            "Forbid command: `git push * --force`\n\nText",
            "forbid_commands",
            ("git push * --force",),
        ),
        ("Forbid edit: uv.lock\n\nText", "forbid_edits", ("uv.lock",)),
    ],
)
def test_what_stands_as_a_field_is_one(typed, name, value):
    (entry,) = parse(HEADING + typed, "memory/a.md").entries
    assert (entry.text, getattr(entry, name)) == ("Text", value)


def test_prose_outlasts_an_edit_that_sets_the_field_of_its_label(project, memory, no_model):
    text = f"Applies when: {SENTENCE}"
    project.write_log(f"{HEADING}{text}\n")
    entry_id = memory.entries()[0].id
    assert memory.edit(entry_id, tags="sso").text == text
    edited = memory.edit(entry_id, when="signing in")
    assert (edited.text, edited.when) == (text, ("signing in",))


def test_a_newly_declared_field_leaves_prose_alone():
    program = f"""
from budmem import entry
entry.FIELDS["watch_in"] = entry.Field("Watch in", "patterns")
from budmem.markdown.parse import parse
text = {HEADING + "Watch in: the first week, when most sign-ins fail"!r}
print(parse(text, "a.md").entries[0].text)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("Watch in: the first week")
