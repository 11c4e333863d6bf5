import pytest

from tests.support import day, log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def rotten(project):
    """One finding of each kind."""
    project.write("old.py", "print('kept')\n")
    project.commit()
    project.git("mv", "old.py", "new.py")
    project.write_log(log_entry("The office printer jams on card.", id="idle"), days_ago=200)
    project.write_log(
        log_entry("Thumbnails are cached for 2 hours.", id="hours"),
        log_entry("Squash the commits before merging a branch.", id="squash"),
        days_ago=2,
    )
    project.write_log(
        log_entry("Thumbnails are cached for 10 minutes.", id="minutes"),
        log_entry("Before merging a branch, squash the commits.", id="again"),
        log_entry("Start-up prints a banner.", id="linked", links="old.py"),
        log_entry("Backups are restored every quarter.", id="vital", importance=5),
    )
    project.commit()
    return project


def entries(project):
    return {entry["id"]: entry for entry in project.json("list")["entries"]}


def assert_all_answered(project):
    left = entries(project)
    assert left.keys() == {"idle", "hours", "again", "linked", "vital"}
    assert (left["linked"]["links"], left["vital"]["promoted"], left["idle"]["stale"]) == (
        ["new.py"],
        True,
        day(),
    )


def test_without_a_terminal_findings_are_listed_and_each_answer_is_an_option(rotten):
    before = rotten.files()
    findings = rotten.json("review")["findings"]
    assert [finding["kind"] for finding in findings] == [
        "conflict",
        "duplicate",
        "stale-link",
        "promote",
        "unused",
    ]
    assert findings[0].keys() == {"id", "kind", "path", "line", "message", "ids"}
    assert (findings[0]["path"], findings[0]["line"], findings[0]["ids"]) == (
        f"memory/{day()}.md",
        3,
        ["minutes", "hours"],
    )
    conflict, duplicate, link, promote, unused = (finding["id"] for finding in findings)
    assert (
        f"{link}  memory/{day()}.md:21: linked"
        in rotten.run("review", "--kind", "stale-link").stdout
    )
    assert (
        "No open finding"
        in rotten.run("review", "--retire", unused, "--dismiss", "0000", status=1).stderr
    )
    assert rotten.files() == before

    rotten.run("review", "--supersede", conflict, "--keep", "hours")
    done = rotten.json(
        "review", "--merge", duplicate, "--fix", link[:6], "--promote", promote, "--retire", unused
    )
    assert [step["answer"] for step in done["answered"]] == ["merge", "fix", "promote", "retire"]
    assert_all_answered(rotten)
    assert f"**Stale**: {day()}" in rotten.read(f"memory/{day(200)}.md")


@posix_only
def test_at_a_terminal_the_findings_are_walked_through(rotten):
    answers = ["supersede", "2", "merge", "", "fix", "nowhere.py", "fix", "", "promote", "retire"]
    shown = rotten.at_terminal("review", answers=answers)
    assert "5 findings" in shown and "must be a file or folder" in shown
    assert_all_answered(rotten)


@posix_only
def test_enter_skips_and_only_a_dismissal_is_written(rotten):
    rotten.at_terminal("review", answers=["", "dismiss", "next", "quit"])
    assert rotten.git("status", "--short") == "?? memory/.dismissed\n"


@pytest.fixture
def aged(project):
    """Only `due` and the bullet may be deleted."""
    project.write(
        "MEMORY.md", f"# Memory\n\n- Curated by hand <!-- id:curated; Stale: {day(30)} -->\n"
    )
    project.write(
        "memory/notes.md", f"# Notes\n\n- Stays\n- A bullet <!-- id:bullet; Stale: {day(30)} -->\n"
    )
    path = project.write_log(
        log_entry("Due", id="due", stale=day(7)),
        log_entry("Too recent", id="recent", stale=day(6)),
        log_entry("Changed since", id="edited", stale=day(9)),
        log_entry("Never retired", id="current"),
        days_ago=400,
    )
    project.commit()
    edited = project.read(path).replace("> Changed since", "> Changed since the commit")
    project.write(
        path,
        f"{edited}\n{log_entry('Never committed', id='unsaved', stale=day(9))}".replace(
            "\n", "\r\n"
        ),
    )
    return project


def test_prune_needs_a_yes_and_deletes_only_what_git_can_restore(aged):
    everything = entries(aged).keys()
    aged.run("clean")
    before = aged.files()
    assert "Would delete 2 entries" in aged.run("clean", "--prune", "--dry-run").stdout
    assert "--yes" in aged.run("clean", "--prune", status=3).stderr
    assert aged.files() == before
    report = aged.json("clean", "--prune", "--yes")
    assert [entry["id"] for entry in report["pruned"]] == ["due", "bullet"]
    assert [entry["id"] for entry in report["uncommitted"]] == ["edited", "unsaved"]
    assert everything - entries(aged).keys() == {"due", "bullet"}


@posix_only
@pytest.mark.parametrize(("answer", "kept"), [("", True), ("y", False)])
def test_prune_lists_and_asks_at_a_terminal(aged, answer, kept):
    assert "A bullet" in aged.at_terminal("clean", "--prune", answers=[answer])
    assert ("> Due" in aged.read(f"memory/{day(400)}.md")) is kept


@pytest.mark.parametrize("row_is_due", [False, True])
def test_prune_takes_the_head_of_a_table_only_with_all_its_rows(project, row_is_due):
    head, row, bullet = (
        f"<!-- id:{name}; Stale: {day(9)} -->" for name in ("head", "row", "bullet")
    )
    table = f"| host | use {head} |\n|---|---|\n| mars | builds {row * row_is_due} |\n"
    project.write("MEMORY.md", "# Long-term Memory\n")
    project.write("memory/hosts.md", f"# Hosts\n\n- Use the fax {bullet}\n\n{table}")
    project.commit()
    assert ("head of a table" in project.run("clean", "--prune", "--yes").stdout) is not row_is_due
    assert project.read("memory/hosts.md") == "# Hosts\n" + f"\n{table}" * (not row_is_due)
    assert ("head" in project.read("memory/.forgotten").split()) is row_is_due


def test_outside_git_nothing_is_pruned(project, tmp_path):
    log = tmp_path / "plain/memory/2020-01-01.md"
    log.parent.mkdir(parents=True)
    log.write_text(log_entry("Due", stale=day(30)))
    assert (
        "not in git"
        in project.run("--store", tmp_path / "plain", "clean", "--prune", "--yes").stdout
    )
    assert "> Due" in log.read_text()


def test_review_says_what_it_could_not_compare_with_the_code(project):
    project.run("add", "Amounts are integer cents.")
    project.commit()
    clone = project.root.parent / "shallow"
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), clone)
    done = type(project)(clone).run("review")
    assert "shallow" in done.stderr and "not all could be checked" in done.stdout
