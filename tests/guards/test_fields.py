"""Guards are stored whole, and last through all that can happen to an entry."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem import BudmemError
from budmem.entry import GUARD_FIELDS, Entry
from budmem.guards.weakening import lost_patterns
from budmem.markdown import render
from budmem.markdown.bullets import Lead
from budmem.markdown.parse import parse
from budmem.store.git.merge_driver import merge_texts
from tests.guards.calls import ID, RULE, guarded
from tests.support import Project, log_entry, through_export_and_notes

pytestmark = pytest.mark.usefixtures("no_model")

GUARD = {
    "forbid_commands": ("pip install", "git push * --force"),
    "forbid_edits": ("**/gen/*.{ts,js}",),
    "forbid_texts": ("a;  b --> `c`, %3B|<d>",),
    "forbid_in": ("api/**", "!**/tests/**"),
    "watch_in": ("src/**/*.py", "!src/gen/**"),
    "watch_texts": (r"\b(hasattr|getattr)\(", "a, b; <c>"),
    "require_changes": (".changeset/*.md",),
    "require_commands": ("make verify", "uv run pytest *"),
    "check_before": ("gh pr create",),
}
PIECES = [
    *"a;`\\*_#|%[]{}():<>~ ,\"'",
    "``",
    "`, `",
    "-->",
    "<!-- id:x -->",
    " **Tags**: b",
    "Id: e",
    "%3B",
    "and",
    "é",
]
pattern_lists = st.lists(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip),
    min_size=1,
    max_size=4,
    unique=True,
).map(tuple)


def guard_of(entry):
    values = entry if isinstance(entry, dict) else vars(entry)
    return {name: tuple(values[name]) for name in GUARD_FIELDS}


@given(pattern_lists, st.sampled_from(GUARD_FIELDS))
def test_any_patterns_read_back_whole_and_set_no_other_field(patterns, name):
    entry = Entry(id=ID, title="T", text="The text", time="10:00", **{name: patterns})
    bullet = render.lead_line(Lead("- ", entry.text, id=ID, notes=render.notes(entry, [name])))
    for text in ("\n".join(render.log_entry(entry)), bullet):
        (read,) = parse(text, "x.md").entries
        assert (guard_of(read), read.id, read.text, read.tags) == (
            guard_of(entry),
            ID,
            entry.text,
            (),
        )


@pytest.mark.parametrize(
    "typed",
    [
        "**Forbid command**: pip install, git push * --force",
        "**Forbid commands:** `pip install` and `git push * --force`.",
        "Forbid command: \"pip install\"; 'git push * --force'",
        '**Forbid command**: ["pip install", "git push * --force"]',
        "- **forbid-command**: `pip install`,git push \\* --force",
        "**Forbid command**: `pip install`,\n  `git push * --force`",
        "**Forbid command**: `pip install`\n**Forbid command**: git push * --force",
        "**Forbid command**:\n\n- `pip install`\n- git push * --force",
    ],
)
def test_patterns_are_read_as_people_type_them(typed):
    document = parse(f"## [10:00] T\n\n**Category**: convention\n{typed}\n\n> {RULE}\n", "x.md")
    (entry,) = document.entries
    assert (entry.forbid_commands, entry.text, document.problems) == (
        GUARD["forbid_commands"],
        RULE,
        [],
    )


@pytest.mark.parametrize(
    ("label", "typed", "read"),
    [
        ("text", r"\d{1,3}\*; f\(a, b\)", (r"\d{1,3}\*; f\(a, b\)",)),
        ("edit", "**/gen/**, src/*.{ts,js}", ("**/gen/**", "src/*.{ts,js}")),
        ("edit", "[ab].py, ['c'].py", ("[ab].py", "['c'].py")),
        ("text", "Hello, world", None),
        ("command", "`pip install` (use `uv add`)", None),
        ("command", "`pip install", None),
    ],
)
def test_a_line_without_backticks_is_read_unless_it_is_ambiguous(label, typed, read):
    bullet = f"- {RULE} <!-- id:{ID}; Forbid {label}: {typed} -->"
    for text in (log_entry(RULE, **{f"forbid {label}": typed}), bullet):
        document = parse(text, "x.md")
        assert [each for each in guard_of(document.entries[0]).values() if each] == [read] * bool(
            read
        )
        assert ["backticks" in problem.message for problem in document.problems] == [True] * (
            not read
        )


@pytest.mark.parametrize(
    "label", ["Required command", "Watched files", "Checked before", "watch_in", "forbid_commands"]
)
def test_a_label_that_is_nearly_a_guard_s_is_reported(label):
    document = parse(log_entry(RULE, Tags=f"a\n**{label}**: `make`"), "x.md")
    assert ["This field is ignored" in each.message for each in document.problems] == [True]


def test_the_command_line_sets_counts_lists_tries_and_clears_them(project):
    for path, text in {
        "api/a.py": "print(1)",
        "api/b.py": "",
        "web/c.py": "print(1)",
        "gen/d.py": "",
    }.items():
        project.write(path, text)
    project.commit()
    flags = [
        "--forbid-text",
        r"print\(",
        "--forbid-in",
        "api/**",
        "--forbid-edit",
        "gen/",
        "--forbid-command",
        "pip",
    ]
    for dry in (["--dry-run"], []):
        said = project.run("add", RULE, *flags, *dry).stderr
        assert (
            "matches 1 of 4 tracked files today: `api/a.py`" in said and "today: `gen/d.py`" in said
        )
    (entry_id,) = (each["id"] for each in project.json("guards")["guards"])
    assert all(
        "Forbid text: `print\\(`" in project.run(*each).stdout
        for each in (["guards"], ["show", entry_id])
    )
    assert entry_id in project.run("guards", "--command", "cd api && pip list", status=1).stdout
    assert project.json("guards", "--edit", "b.py", "--text", "print(2)", cwd="api", status=1)[
        "denied"
    ]
    assert project.json("guards", "--edit", "api/b.py") == {"denied": False, "breaches": []}
    assert project.json("guards")["guards"][0]["denials"] == 0
    assert "has no tracked file" in project.run("edit", entry_id, "--forbid-in", "docs").stderr
    project.run("edit", entry_id, "--clear", "forbid_texts", "--clear", "forbid_commands")
    assert project.json("show", entry_id)["forbid_in"] == []
    project.run("edit", entry_id, "--clear", "guards")
    assert project.json("guards") == {"guards": []}


def test_they_last_through_promoting_merging_and_pruning(project, memory):
    entry = memory.promote(memory.add(RULE, date="90d", **GUARD).entry.id)
    assert guard_of(entry) == guard_of(memory.add("Nor pipx", merge=entry.id).entry) == GUARD
    other = memory.add("The broker has one node", date="90d").entry
    assert guard_of(memory.edit(other.id, merge=entry.id)) == GUARD
    project.commit()
    project.run("clean", "--prune", "--yes")
    assert [guard_of(each) for each in memory.entries()] == [GUARD]


def test_entries_whose_guards_apply_in_different_places_are_not_merged(memory):
    entry, other = (
        memory.add(RULE, **GUARD).entry,
        memory.add("Never yarn", forbid_commands="yarn").entry,
    )
    for pair in ((entry.id, other.id), (other.id, entry.id)):
        with pytest.raises(BudmemError, match="another Forbid in"):
            memory.edit(pair[0], merge=pair[1])
    assert len(memory.entries()) == 2


def test_they_last_through_an_export_and_git_notes(project, memory, tmp_path):
    project.write("MEMORY.md", "# Long-term Memory\n\n## Rules\n\n- Bullets have guards too\n")
    memory.edit(memory.entries()[0].id, **GUARD)
    memory.promote(memory.add(RULE, **GUARD).entry.id)
    for each in through_export_and_notes(project, tmp_path):
        assert list(map(guard_of, each.json("list")["entries"])) == [GUARD] * 2


def test_an_entry_with_an_unfit_pattern_is_imported_as_it_was_typed(project, tmp_path):
    project.write_log(guarded(texts="print("))
    other = Project.create(tmp_path / "other")
    other.run("--store", ".", "import", "-", stdin=project.run("export").stdout)
    assert other.json("show", ID)["forbid_texts"] == ["print("]


def test_patterns_that_two_teammates_add_merge_but_two_limits_conflict():
    base, ours, theirs = (
        guarded(command=each) for each in (["a", "b"], ["a", "c"], ["a", "b", "d"])
    )
    text, conflicts = merge_texts(base, ours, theirs, path="2026-01-01.md")
    assert not conflicts and set(parse(text, "x.md").entries[0].forbid_commands) == {"a", "c", "d"}
    assert merge_texts(
        base, *(guarded(command="a", within=each) for each in "xy"), path="2026-01-01.md"
    )[1]


@pytest.mark.parametrize(
    ("label", "merges"), [("watch text", True), ("watch in", False), ("require command", False)]
)
def test_watched_texts_of_two_teammates_merge_but_two_scopes_or_requirements_conflict(
    label, merges
):
    ours, theirs = (guarded(**{label: each}) for each in ("`a`", "`b`"))
    assert (not merge_texts(guarded(), ours, theirs, path="2026-01-01.md")[1]) == merges


@pytest.mark.parametrize(
    "line", ["**Check before**: a release", "**Watch in**: Grafana", "**Watch out**: `rm` is final"]
)
def test_prose_with_the_label_of_a_watch_stays_text(line):
    document = parse(f"## [10:00] T\n\n**Category**: convention\n\n{RULE}\n\n{line}\n", "x.md")
    (entry,) = document.entries
    assert line in entry.text and not any(guard_of(entry).values()) and not document.problems


def test_an_unclear_watched_text_is_reported_and_does_not_leave_the_whole_file_watched():
    typed = "`print` (not in tests)"
    for text in (
        log_entry(RULE, **{"watch text": typed}),
        f"- {RULE} <!-- id:{ID}; Watch text: {typed} -->",
    ):
        document = parse(text, "x.md")
        assert (
            document.entries[0].watch_texts == (typed,)
            and "backticks" in document.problems[0].message
        )


@pytest.mark.parametrize("label", ["watch files", "watches in", "requires command"])
def test_a_misspelt_watch_is_reported(label):
    (problem,) = parse(log_entry(RULE, **{label: "`src/**`"}), "x.md").problems
    assert "Watch in" in problem.message


WATCH = {
    "watch_in": ("src",),
    "watch_texts": ("a",),
    "require_commands": ("make", "just"),
    "check_before": ("gh",),
}


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ({"watch_in": ("src", "lib")}, None),
        ({"watch_in": ()}, None),
        ({"watch_texts": ()}, None),
        ({"require_commands": ("make",)}, None),
        ({"require_changes": ("tests",)}, None),
        ({"check_before": ("gh", "git")}, None),
        ({"watch_in": ("src", "!src/a")}, "Watch in `src`"),
        ({"watch_texts": ("b",)}, "Watch text `a`"),
        ({"require_commands": ("make", "just", "true")}, "Require command `make`, `just`"),
        ({"require_commands": ()}, "Require command `make`, `just`"),
        ({"check_before": ()}, "Check before `gh`"),
    ],
)
def test_a_watch_that_is_raised_less_or_met_more_easily_is_weaker(change, lost):
    old = Entry(id=ID, title="", text=RULE, **WATCH)
    assert lost_patterns(old, [replace(old, **change)]) == ([lost] if lost else [])
    assert len(lost_patterns(old, [])) == len(WATCH)


def test_what_an_agent_may_run_unasked_cannot_weaken_a_watch(project):
    project.write_log(guarded(**{"watch in": "`src/**`"}))
    for line in (
        "Watch text: `never`",
        "Watch in: `!src/a`",
        "Require command: `true`",
        "Check before: `never`",
    ):
        assert (
            "`edit` its patterns"
            in project.run("enrich", "-", stdin=f"{ID}: {line}", status=1).stderr
        )
    project.run("add", "Use poetry", "--supersedes", ID, status=3)
    project.run(
        "add", "Use poetry", "--supersedes", ID, "--keep-guards", "--watch-text", "never", status=3
    )
    project.run("enrich", "-", stdin=f"{ID}: Watch in: `lib/**`")
    assert "Watch in `src/**`, `lib/**`" in project.run("edit", ID, "--clear", "guards").stderr


def test_enrich_saves_guards_beside_cues_or_else_nothing(project):
    project.write_log(guarded())
    lines = (
        f"{ID}: add a package\n{ID}: Forbid in: `api/**`\n"
        f"- {ID}: **Forbid command**: `pip install`, `yarn`\n"
    )
    for bad in ("Forbid text: `(`", "Forbid text:", "Forbid file: x", "a cue; Forbid command: x"):
        assert (
            "Nothing was saved"
            in project.run("enrich", "-", stdin=f"{lines}{ID}: {bad}", status=1).stderr
        )
    assert "Saved cues and guards for 1 entry" in project.run("enrich", "-", stdin=lines).stdout
    project.run("enrich", "-", stdin=f"{ID}: Forbid text: `import pip`")
    shown = project.json("show", ID)
    assert (shown["forbid_texts"], shown["forbid_in"]) == (["import pip"], ["api/**"])
    assert [shown[name] for name in ("when", "forbid_commands")] == [
        ["add a package"],
        ["pip install", "yarn"],
    ]
