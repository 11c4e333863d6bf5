import pytest

from budmem import Memory
from budmem.store import Store
from budmem.store.git.entry_history import revisions
from tests.support import Project, day, log_entry


def steps(project, memory, words):
    (entry,) = (each for each in memory.entries() if words in each.text)
    return [
        (each.commit.subject, each.came_into, each.changes)
        for each in revisions(Store(project.root), entry)
    ]


def test_only_the_commits_that_changed_the_entry_count_through_promotion_and_archiving(
    project, memory, no_model
):
    path = project.write_log(log_entry("Sign tags"), days_ago=90)
    project.commit("Another entry")
    project.write_log(
        log_entry("Retry three times", id="retry1"), log_entry("Sign tags"), days_ago=90
    )
    project.commit("Add")
    project.write(path, project.read(path).replace("Sign tags", "Sign all tags"))
    project.commit("Change its neighbour")
    memory.promote("retry1")
    project.commit("Promote")
    project.run("clean", "--yes")
    project.commit("Archive")
    assert not (project.root / path).exists()
    project.run("edit", "retry1", "--text", "Retry five times")
    project.commit("Edit")
    project.run("edit", "retry1", "--when", "a flaky upload")
    assert steps(project, memory, "Retry") == [
        ("", [], {"when": ((), ("a flaky upload",))}),
        ("Edit", [], {"text": ("Retry three times", "Retry five times")}),
        ("Promote", ["MEMORY.md"], {}),
        ("Add", [f"memory/archive/{day(90)}.md"], {}),
    ]


def test_a_bullet_with_no_id_keeps_its_history_when_it_is_reworded(project, memory):
    project.write("MEMORY.md", "- Sign tags\n- Retry an upload three times\n")
    project.commit("Add")
    project.write("MEMORY.md", "- Squash merges\n- Retry an upload five times\n")
    project.commit("Reword")
    assert [subject for subject, *_ in steps(project, memory, "Retry")] == ["Reword", "Add"]
    assert steps(project, memory, "Squash") == [("Reword", ["MEMORY.md"], {})]


def test_an_entry_from_a_merged_branch_has_its_own_commit(project, memory):
    project.write("MEMORY.md", "- Sign tags\n\n## More\n\n- Squash merges\n")
    project.commit("Start")
    project.git("switch", "-qc", "side")
    project.write("MEMORY.md", project.read("MEMORY.md") + "- Retry uploads\n")
    project.commit("On the side")
    project.git("switch", "-q", "main")
    project.write("MEMORY.md", "- Lint first\n" + project.read("MEMORY.md"))
    project.commit("On main")
    project.git("merge", "-q", "side", "-m", "Merge")
    assert steps(project, memory, "Retry") == [("On the side", ["MEMORY.md"], {})]
    assert steps(project, memory, "Lint") == [("On main", ["MEMORY.md"], {})]


def test_a_resolved_conflict_and_both_its_sides_count(project, memory):
    def word(number):
        project.write("MEMORY.md", f"- Retry an upload {number} times\n")
        project.commit(number)

    word("three")
    project.git("switch", "-qc", "side")
    word("four")
    project.git("switch", "-q", "main")
    word("five")
    project.git("merge", "side", check=False)
    word("six")
    first, *sides, last = (subject for subject, *_ in steps(project, memory, "Retry"))
    assert (first, sorted(sides), last) == ("six", ["five", "four"], "three")


def test_a_last_line_that_goes_and_a_store_that_moves(project):
    project.write("MEMORY.md", "- Retry an upload three times\n  at most\n")
    project.commit("Add")
    project.write("MEMORY.md", "- Retry an upload three times\n")
    project.commit("Shorten")
    (project.root / "my package").mkdir()
    project.git("mv", "MEMORY.md", "my package")
    project.commit("Move")
    with Memory((moved := Project(project.root / "my package")).root) as memory:
        assert [subject for subject, *_ in steps(moved, memory, "Retry")] == ["Shorten", "Add"]


def test_the_edge_of_a_shallow_clone_is_nobody_s_work(project, tmp_path):
    for name in ("MEMORY.md", "other.txt"):
        project.write(name, "- Sign tags\n")
        project.commit()
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), clone := tmp_path / "clone")
    with Memory(clone) as memory:
        (only,) = revisions(Store(clone), next(iter(memory.entries())))
    assert only.commit.id and not only.commit.author


@pytest.mark.parametrize("text", ["Retry an upload five times", "Retry an upload three times"])
def test_a_like_entry_with_another_id_does_not_inherit_the_history(project, memory, text):
    project.write_log(log_entry("Retry an upload three times", id="aaaa2222"))
    project.commit("The old one")
    project.write_log(log_entry(text, id="bbbb3333"))
    project.commit("Replace")
    assert [subject for subject, *_ in steps(project, memory, "Retry")] == ["Replace"]
