"""A line that opens with a field's label is prose unless it is spelt as a field."""

import subprocess
import sys

import pytest

from budmem.entry import FIELDS
from budmem.markdown.fields import BASIC_FIELDS
from budmem.markdown.parse import parse
from budmem.markdown.rule_file import parse_rules
from budmem.markdown.rule_scope import Scope

LATER = {name: field.label for name, field in FIELDS.items() if name not in BASIC_FIELDS}
SENTENCE = "the vendor supports SSO with SAML only."
HEADING = "## [09:30] Vendor SSO\n\n"
PROSE = [
    HEADING + "{label}: {sentence}\n\n---\n",
    HEADING + "{label}: the vendor call\n",
    HEADING + "**{label}**: {sentence}\n",
    HEADING + "**Category**: pattern\n{label}: only with SAML\n",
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
    for read in (lambda text: parse(text, "memory/a.md"), lambda text: parse_rules(text, "CLAUDE.md", Scope())):
        document = read(text)
        expected = [entry.text.replace("Remark", LATER[name]) for entry in read(control).entries]
        assert [entry.text for entry in document.entries] == expected
        assert not any(getattr(entry, name) for entry in document.entries) and not document.problems


def test_a_short_pattern_under_a_heading_that_is_the_rule_is_a_guard():
    (entry,) = parse("## [09:30] Never pip\n\nForbid command: pip install\n", "memory/a.md").entries
    assert (entry.text, entry.forbid_commands) == ("Never pip", ("pip install",))


def test_a_phrase_after_a_bold_label_is_no_pattern():
    text = "**Forbid edit**: we agreed to leave generated files alone"
    (entry,) = parse(HEADING + text, "memory/a.md").entries
    assert (entry.text, entry.forbid_edits) == (text, ())


def test_the_id_is_the_one_that_the_first_release_derived():
    (entry,) = parse(f"{HEADING}Confirmed: {SENTENCE}\n\n---\n", "memory/2026-03-04.md").entries
    assert entry.id == "ihbyswid"


@pytest.mark.parametrize(
    ("typed", "name", "value"),
    [
        ("**Confirmed**: 2026-12-29, 7hq2m4xa\n\nText", "confirmed", ("2026-12-29", "7hq2m4xa")),
        ("**Applies when**: We add a package.\n\n> Text", "when", ("We add a package.",)),
        ("**Applies when**:\n- We add a package.\n\n> Text", "when", ("We add a package.",)),
        ("**Applies when**: we add a new package\n\nText", "when", ("we add a new package",)),
        ("Tags: a\nApplies when: we add a new package\n\nText", "when", ("we add a new package",)),
        ("Text\n\n**Forbid command**: git add --all .", "forbid_commands", ("git add --all .",)),
        ("Forbid command: `git push * --force`\n\nText", "forbid_commands", ("git push * --force",)),
        ("Forbid edit: uv.lock\n\nText", "forbid_edits", ("uv.lock",)),
    ],
)
def test_what_is_spelt_as_a_field_is_one(typed, name, value):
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
print(parse({HEADING + "Watch in: the first week, when most sign-ins fail"!r}, "a.md").entries[0].text)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Watch in: the first week")
