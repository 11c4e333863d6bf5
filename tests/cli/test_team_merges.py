"""However two branches are merged, the entries end rightly, or `check` says that they have not."""

import os
import random
import re
from contextlib import closing
from datetime import date

import pytest

from budmem import Memory
from budmem.markdown.parse import parse
from budmem.operations.check import check_files
from budmem.operations.check_branch import examine
from budmem.operations.check_fix import repair
from budmem.operations.edit import edit
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git.merge_driver import merge_texts
from tests.clones import clones, unmerged
from tests.support import corpus_of, day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

SEEDS = range(int(os.environ.get("MERGE_SEEDS", "18")))
LOG = f"memory/{day()}.md"


def start(tmp_path, merger):
    """A store whose files merge with the driver, by line as on a hosting site, or by union."""
    (project,) = clones(tmp_path, 1)
    if merger != "driver":
        project.git("config", "--remove-section", "merge.budmem")
    if merger == "union":
        project.write(".git/info/attributes", "*.md merge=union\n")
    return project


def accept_both(project):
    for name in unmerged(project):
        if (project.root / name).exists():
            project.write(name, re.sub(r"(?m)^(?:<{7}|={7}|>{7}).*\n", "", project.read(name)))
    project.git("add", "-A")


def bring_in(project, how, commits):
    """Put the last commits of the branch `side` on main, and keep both sides of every conflict."""
    project.git("switch", "-q", "main")
    if how == "rebase":
        project.git("switch", "-q", "--detach", "side")
        project.git("rebase", "main", check=False)
        while (project.root / ".git/rebase-merge").exists():
            accept_both(project)
            project.git("-c", "core.editor=true", "rebase", "--continue", check=False)
        project.git("switch", "-qC", "main")
        return
    steps = {
        "merge": [("merge", "--no-commit", "--no-ff", "side")],
        "squash": [("merge", "--squash", "side")],
        "cherry-pick": [("cherry-pick", "-n", f"side~{back}") for back in reversed(range(commits))],
    }
    for step in steps[how]:
        project.git(*step, check=False)
        accept_both(project)
        project.git("commit", "--allow-empty", "-qm", how)


def add_some(project, rng, expected, *, days_ago):
    """Entries that have as many lines in common as can be. Returns their ids."""
    ids = []
    with Memory(project.root) as memory:
        for _ in range(rng.randint(1, 3)):
            word = f"w{rng.getrandbits(40):x}"
            ending = rng.choice(["", "", "\n\n```sh\nmake\nmake test\n```", "\nSee the runbook."])
            fields = rng.choice([{}, {}, {"importance": 4, "kind": "BUG", "links": "app"}])
            guard = rng.choice([(), (f"run {word}",)])
            text = f"Rule {word}{ending}"
            fields |= {"category": "convention", "tags": "deploy", "date": day(days_ago)}
            entry = memory.add(text, force=True, forbid_commands=guard, **fields).entry
            if rng.random() < 0.3:
                memory.promote(entry.id)
            expected[entry.id] = text, guard
            ids.append(entry.id)
    project.commit()
    return ids


def end(project, rng, entry_id, expected):
    how = rng.choice(["forget", "retire", "supersede"])
    del expected[entry_id]
    with Memory(project.root) as memory:
        if how == "forget":
            memory.forget(entry_id)
        elif how == "retire":
            edit(corpus_of(memory), entry_id, {"stale": date.today()})
        else:
            successor = memory.add("The newer rule", supersedes=entry_id).entry
            expected[successor.id] = successor.text, successor.forbid_commands
        if rng.random() < 0.3:
            memory.clean(days=30)
    project.commit()


def current(project):
    with Memory(project.root) as memory:
        live = [entry for entry in memory.entries() if not (entry.stale or entry.superseded)]
    return {entry.id: (entry.text, entry.forbid_commands) for entry in live}


def kinds(project):
    return [finding.kind for finding in check_files(Store(project.root))]


def fix(project):
    with closing(Corpus(Store(project.root))) as corpus:
        return repair(corpus)


@pytest.mark.parametrize("seed", SEEDS)
def test_entries_that_two_branches_add_end_whole(tmp_path, seed):
    rng, expected = random.Random(seed), {}
    project = start(tmp_path, ("driver", "lines", "union")[seed % 3])
    if rng.random() < 0.5:
        add_some(project, rng, expected, days_ago=0)
    project.git("switch", "-qc", "side")
    add_some(project, rng, expected, days_ago=0)
    project.git("switch", "-q", "main")
    add_some(project, rng, expected, days_ago=0)
    bring_in(project, rng.choice(["merge", "squash", "rebase", "cherry-pick"]), 1)
    if kinds(project):
        assert seed % 3 and set(kinds(project)) == {"mixed"}
        fix(project)
    assert (current(project), kinds(project)) == (expected, [])


@pytest.mark.parametrize("seed", SEEDS)
def test_what_was_ended_stays_ended_or_is_found_when_its_branch_comes_in_again(tmp_path, seed):
    rng, expected = random.Random(seed), {}
    project = start(tmp_path, ("driver", "lines", "union")[seed % 3])
    days_ago = rng.choice([0, 40])
    if rng.random() < 0.5:
        add_some(project, rng, expected, days_ago=days_ago)
    project.git("switch", "-qc", "side")
    ids = add_some(project, rng, expected, days_ago=days_ago)
    bring_in(project, rng.choice(["squash", "cherry-pick"]), 1)
    end(project, rng, rng.choice(ids), expected)
    project.git("switch", "-q", "side")
    add_some(project, rng, expected, days_ago=rng.choice([0, days_ago]))
    bring_in(project, rng.choice(["merge", "squash", "rebase", "cherry-pick"]), 2)
    assert kinds(project) or current(project) == expected
    fix(project)
    assert kinds(project) or set(current(project).values()) == set(expected.values())


@pytest.mark.parametrize("merger", ["driver", "lines"])
def test_a_guard_that_was_removed_after_a_squash_merge_comes_back_only_as_a_conflict(
    tmp_path, merger
):
    project = start(tmp_path, merger)
    project.git("switch", "-qc", "side")
    project.write_log(log_entry("Use npm", id="usenpm", **{"forbid command": "`pnpm`"}))
    project.commit()
    bring_in(project, "squash", 1)
    project.run("edit", "usenpm", "--clear", "guards")
    project.commit()
    project.git("merge", "side", check=False)
    assert unmerged(project) == [LOG]


@pytest.mark.parametrize("as_in_ci", [False, True])
@pytest.mark.parametrize("how", ["forgotten", "deleted", "guard cleared", "kept", "archived"])
def test_a_branch_that_brings_back_what_its_base_removed_is_found(tmp_path, how, as_in_ci):
    project = start(tmp_path, "driver")
    path = project.write_log(log_entry("Base rule", id="baserule"), days_ago=40)
    project.commit()
    at_first = project.read(path)
    project.git("switch", "-qc", "side")
    project.run("edit", "baserule", "--forbid-command", "pnpm")
    if how != "guard cleared":
        project.write(path, f"{at_first}\n{log_entry('Use npm', id='usenpm')}")
    project.commit()
    bring_in(project, "squash", 1)
    if how == "forgotten":
        project.run("forget", "usenpm", "--yes")
    elif how == "archived":
        project.run("clean")
    elif how != "kept":
        project.write(path, at_first)
    project.git("add", "-A")
    project.git("commit", "--allow-empty", "-qm", how)
    project.git("switch", "-q", "side")
    if as_in_ci:
        project.git("switch", "-q", "--detach", "main")
        project.git("merge", "--no-edit", "side", check=False)
        accept_both(project)
        project.git("commit", "--allow-empty", "-qm", "merge")
    expected = {"guard cleared": ["baserule"], "forgotten": ["usenpm"], "deleted": ["usenpm"]}.get(
        how, []
    )
    with closing(Corpus(Store(project.root))) as corpus:
        found = [each for each in examine(corpus, "main").findings if each.kind == "left-behind"]
    assert [each.ids[0] for each in found] == expected


@pytest.mark.parametrize(
    "ended",
    [
        log_entry("Use npm", id="usenpm", stale="2026-02-01"),
        log_entry("Use npm", id="usenpm").replace("\n", " [SUPERSEDED]\n", 1),
    ],
)
@pytest.mark.parametrize(
    ("text", "fields", "conflicts"),
    [
        ("Use npm, never yarn", {}, 1),
        ("Use npm", {"forbid command": "`yarn`"}, 1),
        ("Use npm", {"tags": "npm"}, 0),
    ],
)
def test_new_text_or_a_new_guard_conflicts_with_ending_the_entry(ended, text, fields, conflicts):
    base = log_entry("Use npm", id="usenpm")
    edited = log_entry(text, id="usenpm", **fields)
    for sides in ((ended, edited), (edited, ended)):
        assert merge_texts(base, *sides, path=LOG).conflicts == conflicts


def test_a_current_copy_of_a_retired_entry_is_not_given_a_life_of_its_own(project):
    project.write(
        "memory/archive/2026-01-05.md", log_entry("Use npm", id="usenpm", stale="2026-02-01")
    )
    project.write("memory/2026-01-05.md", log_entry("Use npm", id="usenpm"))
    assert (fix(project), kinds(project)) == ([], ["repeated-id"])


def test_a_bullet_that_lost_the_last_line_it_shares_with_another_gets_it_back(tmp_path):
    def promoted(project, text, guard):
        with Memory(project.root) as memory:
            memory.promote(
                memory.add(f"{text}\nSee the runbook.", category="convention", force=True).entry.id
            )

    project = start(tmp_path, "lines")
    two_entries(project, layout=promoted)
    assert kinds(project) == ["mixed"] and fix(project) and kinds(project) == []
    assert project.read("MEMORY.md").count("See the runbook.") == 2


def two_entries(project, *, layout):
    """Two branches each add an entry to today's log. Returns once both sides are kept."""
    project.write_log(log_entry("Base rule", id="baserule"))
    project.commit()
    project.git("branch", "side")
    for branch, text, guard in (
        ("side", "Never apply", ["terraform apply"]),
        ("main", "Not on Fridays", []),
    ):
        project.git("switch", "-q", branch)
        layout(project, text, guard)
        project.commit()
    bring_in(project, "merge", 1)


def as_released(project, text, guard):
    fields = {"service": "general", "tags": "deploy"}
    if guard:
        fields["forbid command"] = f"`{guard[0]}`"
    project.write(
        LOG, project.read(LOG) + "\n" + log_entry(text, **fields, id=text[:3].lower() + "rule")
    )


def as_today(project, text, guard):
    with Memory(project.root) as memory:
        memory.add(text, category="convention", tags="deploy", forbid_commands=guard, force=True)


WHOLE = {("Base rule", ()), ("Never apply", ("terraform apply",)), ("Not on Fridays", ())}


def test_ordinary_entries_cannot_be_mixed(tmp_path):
    project = start(tmp_path, "lines")
    two_entries(project, layout=as_today)
    assert (set(current(project).values()), kinds(project)) == (WHOLE, [])


def test_a_mix_of_older_entries_guards_nothing_is_reported_and_is_mended_from_git(tmp_path):
    project = start(tmp_path, "lines")
    two_entries(project, layout=as_released)
    assert "mixed into each other" in project.run("list").stderr
    assert project.json("guards") == {"guards": []}
    assert [
        each["kind"] for each in project.json("check", "--base", "HEAD^", status=1)["findings"]
    ] == ["mixed"]
    assert "Separated" in project.run("check", "--fix").stdout
    assert set(current(project).values()) == WHOLE and "nevrule" in project.run("guards").stdout


def typed(mark):
    def layout(project, text, guard):
        fields = "**Category**: convention\n**Service**: general\n**Tags**: deploy\n"
        fields += "".join(f"**Forbid command**: `{each}`\n" for each in guard)
        project.write(
            LOG, f"{project.read(LOG)}\n## [10:05] {text[:5]}\n\n{fields}\n{mark}{text}\n\n---\n"
        )

    return layout


@pytest.mark.parametrize(
    ("on_side", "on_main"),
    [
        (typed("> "), typed("> ")),
        (typed(""), typed("")),
        (typed("> "), as_released),
        (as_released, typed("")),
    ],
)
def test_a_mix_with_a_typed_entry_is_reported_and_is_mended_from_git(tmp_path, on_side, on_main):
    project = start(tmp_path, "lines")
    two_entries(
        project,
        layout=lambda project, text, guard: (on_side if guard else on_main)(project, text, guard),
    )
    assert kinds(project) == ["mixed"] and fix(project)
    assert (set(current(project).values()), kinds(project)) == (WHOLE, [])


@pytest.mark.parametrize(("gap", "found"), [("", []), ("\n", ["mixed"])])
def test_the_layout_alone_never_switches_a_guard_off(gap, found):
    fields = gap + "**Category**: convention\n**Id**: {0}{0}\n**Forbid command**: `{0}`\n"
    text = (
        f"## [10:00] Heading only\n{fields.format('pip')}## [10:05] "
        f"Next\n{fields.format('yarn')}> Use npm.\n"
    )
    document = parse(text, LOG)
    assert [entry.forbid_commands for entry in document.entries] == [("pip",), ("yarn",)]
    assert [problem.kind for problem in document.problems] == found


def test_a_mix_with_a_line_that_git_does_not_have_is_left_as_it_is(tmp_path):
    project = start(tmp_path, "lines")
    two_entries(project, layout=as_released)
    project.write(LOG, project.read(LOG).replace("> Never apply", "> Never apply, ever"))
    before = project.files()
    assert (fix(project), kinds(project), project.files()) == ([], ["mixed"], before)


@pytest.mark.parametrize(
    "text",
    [
        "## [10:00] One\n## [10:00] Two\n\n**Id**: abcdefgh\n",
        "## [10:00] One\n## [10:05] Two\n\n> A text\n> of two lines\n",
        "## [10:00] One\n**Id**: aaaa\n\n> **Id**: bbbb\n\n```\n**Id**: cccc\n```\n",
        "".join(
            f"## [10:00] T\n\n**Id**: {each}\n\n> A\n> B\n\n<!-- end of aaaa -->\n\n---\n"
            for each in ("aaaa", "bbbb")
        ),
    ],
)
def test_what_people_type_is_not_taken_for_a_mix(text):
    assert parse(text, LOG).problems == []


def test_a_mix_that_leaves_an_id_under_no_heading_is_found():
    text = "## [10:00] One\n## [10:01] Two\n\n**Id**: aaaa\n\n> One\n\n---\n**Id**: bbbb\n\n> Two\n"
    assert [problem.kind for problem in parse(text, LOG).problems] == ["mixed"]


@pytest.fixture
def forgotten(tmp_path):
    """The commit `forgetting` forgets bbbb. Other entries are forgotten before and after it."""
    project = start(tmp_path, "driver")
    for number, name in enumerate(("aaaa", "bbbb", "cccc")):
        project.write_log(log_entry(f"Rule {name}", id=name), days_ago=number)
    project.commit()
    for name in ("aaaa", "bbbb", "cccc"):
        with Memory(project.root) as memory:
            memory.forget(name)
        project.commit()
    project.git("tag", "forgetting", "HEAD^")
    return project


def test_a_forgotten_entry_that_is_back_is_found_and_kept(forgotten):
    forgotten.git("checkout", "forgetting^", "--", f"memory/{day(1)}.md")
    assert (fix(forgotten), kinds(forgotten), list(current(forgotten))) == (
        [],
        ["left-behind"],
        ["bbbb"],
    )
    forgotten.run("forget", "bbbb", "--yes")
    assert kinds(forgotten) == []


@pytest.mark.parametrize("options", [["--no-edit"], ["--no-commit"]])
def test_reverting_a_forget_is_no_finding(forgotten, options):
    forgotten.git("revert", *options, "forgetting")
    assert (list(current(forgotten)), kinds(forgotten)) == (["bbbb"], [])


def test_taking_an_id_off_the_list_is_no_finding_even_after_a_union_merge(forgotten):
    forgotten.git("switch", "-qc", "side", "forgetting")
    forgotten.git("checkout", "forgetting^", "--", "memory")
    assert kinds(forgotten) == []
    forgotten.commit()
    bring_in(forgotten, "merge", 1)
    assert "bbbb" in forgotten.read("memory/.forgotten")
    assert (list(current(forgotten)), kinds(forgotten)) == (["bbbb"], [])


def test_adding_a_forgotten_text_again_is_no_finding(forgotten):
    forgotten.run("add", "Rule bbbb")
    assert (len(current(forgotten)), kinds(forgotten)) == (1, [])
