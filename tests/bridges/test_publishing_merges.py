"""Two branches that both publish."""

import random
from contextlib import closing

import pytest

from budmem import Memory
from budmem.bridges import file_edits, publishing
from budmem.recall.corpus import Corpus
from budmem.store import Store
from tests.clones import clones, unmerged

pytestmark = pytest.mark.usefixtures("no_model")

CATEGORIES = ("convention", "architecture", "preference", "correction")
# As release 5638d92 published it.
OLD_MEMORY = "# Long-term Memory\n\n## Rules\n\n- First rule\n- Second rule\n"
OLD_BLOCK = """\
<!-- budmem:publish:start -->

<!-- budmem publish wrote this block from MEMORY.md. Make your changes there. Seal: ec812b09 -->

<!-- prettier-ignore-start -->

## Rules from this project's memory

### Rules

- First rule
- Second rule

<!-- prettier-ignore-end -->

<!-- budmem:publish:end -->
"""


def plan(project):
    with closing(Corpus(Store(project.root))) as corpus:
        return publishing.plan(corpus)


def promote(project, text, category, **fields):
    with Memory(project.root) as memory:
        return memory.promote(memory.add(text, category=category, force=True, **fields).entry.id).id


def published(tmp_path, *, driver, formats=("agents", "cursor")):
    (project,) = clones(tmp_path, 1)
    ids = [promote(project, f"Base rule {n}", "convention") for n in range(3)]
    project.write("AGENTS.md", "# Ours\n\nWords of our own.\n")
    project.run("publish", *(f"--to={name}" for name in formats))
    project.commit()
    project.git("branch", "side")
    if not driver:
        project.git("config", "--remove-section", "merge.budmem")
    return project, ids


def on_both(project, change):
    for branch in ("side", "main"):
        project.git("switch", "-q", branch)
        change(branch)
        file_edits.apply(update.edit for update in plan(project).updates)
        project.commit()
    project.git("merge", "side", "--no-edit", check=False)


@pytest.mark.parametrize("seed", range(12))
def test_the_published_files_merge_wherever_memory_does_and_are_then_current(tmp_path, seed):
    rng, driver = random.Random(seed), bool(seed % 2)
    project, ids = published(tmp_path, driver=driver)
    own = dict(zip(("side", "main"), rng.sample(ids, 2), strict=True))

    def change(branch):
        promote(
            project,
            f"A rule of {branch}" + rng.choice(["", "\n\n```\ncode\n```"]),
            rng.choice(CATEGORIES),
        )
        with Memory(project.root) as memory:
            step = rng.choice(["edit", "forget", "none"])
            if step == "edit":
                memory.edit(own[branch], text=f"Reworded by {branch}")
            elif step == "forget":
                memory.forget(own[branch])

    on_both(project, change)
    stopped = [name for name in unmerged(project) if driver or not name.startswith("memory/")]
    assert not stopped or (not driver and "MEMORY.md" in stopped)
    if not driver:
        project.run("resolve")
    assert not unmerged(project) and plan(project).behind == []


@pytest.mark.parametrize("driver", [True, False])
def test_a_file_that_both_branches_create_is_merged_or_resolved(tmp_path, driver):
    project, _ = published(tmp_path, driver=driver)
    on_both(
        project, lambda branch: promote(project, f"A rule of {branch}", "convention", links="app/")
    )
    assert bool(unmerged(project)) != driver
    project.run("resolve")
    assert not unmerged(project) and plan(project).behind == []
    assert project.read("AGENTS.md").count("A rule of") == 2


@pytest.mark.parametrize("driver", [True, False])
def test_a_conflict_in_peoples_own_text_is_left_to_them(tmp_path, driver):
    project, _ = published(tmp_path, driver=driver)
    on_both(
        project,
        lambda branch: project.write(
            "AGENTS.md", project.read("AGENTS.md").replace("our own", branch)
        ),
    )
    before = project.files()
    assert (
        "AGENTS.md:1: The conflict is in text that budmem did not write"
        in project.run("resolve", status=3).stdout
    )
    assert project.files() == before and unmerged(project) == ["AGENTS.md"]


def test_resolve_does_not_overwrite_a_hand_edit_of_the_rules(tmp_path):
    project, _ = published(tmp_path, driver=False)
    for branch in ("side", "main"):
        project.git("switch", "-q", branch)
        project.write(
            "AGENTS.md", project.read("AGENTS.md").replace("Base rule 1", f"Typed on {branch}")
        )
        project.commit()
    project.git("merge", "side", check=False)
    assert "publish --force" in project.run("resolve", status=3).stdout
    assert project.read("AGENTS.md").count("Typed on") == 2
    project.commit()
    assert "have conflict markers" in project.run("resolve", status=3).stdout


def test_a_block_of_the_last_release_is_current_and_is_updated_and_its_hand_edits_show(project):
    project.write("MEMORY.md", OLD_MEMORY)
    project.write("AGENTS.md", OLD_BLOCK.replace("Second", "Other"))
    project.run("publish", status=3)
    project.write("AGENTS.md", OLD_BLOCK)
    project.run("publish", "--check")
    project.write("MEMORY.md", OLD_MEMORY.replace("Second", "Third"))
    project.run("publish")
    assert "Third" in project.read("AGENTS.md") and "Second" not in project.read("AGENTS.md")


@pytest.mark.parametrize("driver", [True, False])
def test_two_branches_that_update_a_block_of_the_last_release_end_current(tmp_path, driver):
    (project,) = clones(tmp_path, 1, with_driver=driver)
    project.write("MEMORY.md", OLD_MEMORY)
    project.write("AGENTS.md", OLD_BLOCK)
    project.run("publish")
    project.commit()
    project.git("branch", "side")
    texts = {
        "side": OLD_MEMORY.replace("- First rule\n", ""),
        "main": OLD_MEMORY + "- Third rule\n",
    }
    on_both(project, lambda branch: project.write("MEMORY.md", texts[branch]))
    assert not (driver and unmerged(project))
    project.run("resolve")
    assert (
        not unmerged(project)
        and plan(project).behind == []
        and "First" not in project.read("AGENTS.md")
    )


def test_another_order_is_not_behind_and_is_published_all_the_same(project):
    project.write("MEMORY.md", "- One\n- Two\n")
    project.run("publish")
    project.write("MEMORY.md", "- Two\n- One\n")
    project.run("publish", "--check")
    assert project.json("publish")["changed"] == ["AGENTS.md"]
