"""People add words at the end of a line, which is after whatever budmem put there."""

import pytest

from budmem.markdown.parse import parse
from tests.support import log_entry

pytestmark = pytest.mark.usefixtures("no_model")

BULLET = "- Never push to main _(2025-03-04)_ <!-- id:pushmain; Forbid command: `git push` -->"


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (f"{BULLET} (except hotfixes)", "Never push to main (except hotfixes)"),
        (f"{BULLET}(except hotfixes)\r", "Never push to main (except hotfixes)"),
        (f"{BULLET}, except `hotfix/*`", "Never push to main, except `hotfix/*`"),
        (f"{BULLET} <!-- ask first -->", "Never push to main <!-- ask first -->"),
        (BULLET.replace(" to ", "\n  to "), "Never push\nto main"),
        (BULLET.replace(" to ", "\n  to ") + " or next", "Never push\nto main or next"),
        (f"| a | b {BULLET[21:]} c |", "| a | b c |"),
    ],
)
def test_a_bullet_stays_one_entry_with_its_id_and_the_added_words(project, memory, line, text):
    project.write("MEMORY.md", f"## Conventions\n\n{line}\n")
    for _ in range(2):
        (entry,) = memory.entries()
        assert (entry.id, entry.text, entry.date) == ("pushmain", text, "2025-03-04")
        assert entry.forbid_commands == ("git push",)
        memory.edit("pushmain", tags=["git"])
    assert project.read("MEMORY.md").count("id:") == 1


def test_a_promoted_entry_stays_one_memory(project, memory):
    entry = memory.promote(memory.add("Never push to main").entry.id)
    project.write(
        "MEMORY.md",
        project.read("MEMORY.md").replace(f"{entry.id} -->", f"{entry.id} --> (except hotfixes)"),
    )
    assert [(each.id, each.text) for each in memory.entries()] == [
        (entry.id, "Never push to main (except hotfixes)")
    ]


@pytest.mark.parametrize(
    "line",
    [
        "- ~~Use npm~~ _(2025-03-04)_ <!-- id:usenpmaa --> (now pnpm)",
        "- Use npm <!-- id:usenpmaa --> (now pnpm) [SUPERSEDED]",
    ],
)
def test_a_remark_does_not_revive_a_bullet(line):
    (entry,) = parse(line, "MEMORY.md").entries
    assert (entry.id, entry.text, entry.superseded) == ("usenpmaa", "Use npm (now pnpm)", True)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("- **Installs**: ~~Use npm~~ <!-- id:usenpmaa --> too slow", "Use npm too slow"),
        ("- ~~**Installs**: Use npm~~ <!-- id:usenpmaa --> see ~", "Use npm see ~"),
        ("- ~~Use npm~~ <!-- id:usenpmaa --> now ~~yarn~~ pnpm", "Use npm now ~~yarn~~ pnpm"),
        ("- ~~No ` in names~~ <!-- id:usenpmaa --> see `lint`", "No ` in names see `lint`"),
    ],
)
def test_a_remark_keeps_its_own_marks(project, memory, line, text):
    project.write("MEMORY.md", f"{line}\n")
    for _ in range(2):
        entry = memory.get("usenpmaa")
        assert (entry.text, entry.superseded) == (text, True)
        memory.edit("usenpmaa", tags=["git"])


@pytest.mark.parametrize("remark", ["(old)", "- note", "!"])
def test_a_remark_that_touches_a_headings_flag_does_not_revive_it(remark):
    (entry,) = parse(
        log_entry("Use npm", title=f"Npm [SUPERSEDED]{remark}", id="usenpmaa"), "memory/a.md"
    ).entries
    assert entry.superseded and entry.title == f"Npm{remark}"


@pytest.mark.parametrize(
    "line", ["- Ids look like `<!-- id:abc -->` here", "- Parent\n  - Child <!-- id:abc -->"]
)
def test_a_comment_that_is_not_the_bullets_own_is_text(line):
    (entry,) = parse(line, "MEMORY.md").entries
    assert entry.id != "abc" and "<!-- id:abc -->" in entry.text


def test_words_after_a_headings_flags_and_its_id_change_neither(project, memory):
    path = project.write_log(
        log_entry("Use npm", title="Npm [PROMOTED] [SUPERSEDED] (now pnpm)", id="usenpmaa (old)")
    )
    entry = memory.get("usenpmaa")
    assert (entry.title, entry.promoted, entry.superseded) == ("Npm (now pnpm)", True, True)
    memory.edit("usenpmaa", title="Installs")
    assert "] Installs [PROMOTED] [SUPERSEDED]\n" in project.read(
        path
    ) and "usenpmaa (old)" in project.read(path)
