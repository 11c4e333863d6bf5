import pytest

from budmem import Memory
from tests.clones import clones, pull, texts, unmerged
from tests.support import day, log_entry

pytestmark = pytest.mark.usefixtures("no_model")

A, B, C = (
    log_entry(f"Rule {word}", time=f"1{n}:00", id=word)
    for n, word in enumerate(["alpha", "beta", "gamma"])
)
MANY = [
    log_entry(f"Filler number {number} " * 3, time="18:00", id=f"filler{number}")
    for number in range(6)
]
ALL = ["Rule alpha", "Rule beta", "Rule gamma"]
OLD, ARCHIVED = f"memory/{day(40)}.md", f"memory/archive/{day(40)}.md"


def write(clone, *entries, clean=False):
    clone.write_log(*entries, days_ago=40)
    if clean:
        with Memory(clone.root) as memory:
            memory.clean()
    clone.commit()


def sharing(tmp_path, *entries, **options):
    one, other = clones(tmp_path, **options)
    write(one, *entries)
    pull(other, one)
    return one, other


def stopped(clone, other, *options):
    pull(clone, other, *options, check=False)
    assert unmerged(clone)


def logs(clone):
    return sorted(path for path in clone.files() if day(40) in path)


@pytest.fixture
def collided(tmp_path):
    """A clone with no driver, in which git could not merge two appends."""
    one, other = sharing(tmp_path, A, with_driver=False)
    write(one, A, C)
    write(other, A, B)
    other.git("config", "merge.conflictStyle", "diff3")
    stopped(one, other)
    return one


def test_resolve_merges_by_entry_and_stages_the_result(collided):
    assert collided.json("resolve") == {"resolved": [OLD], "unresolved": []}
    collided.git("commit", "--no-edit")
    assert collided.git("show", f"HEAD:{OLD}").endswith(f"\n{A}\n{B}\n{C}")
    assert collided.run("resolve").stdout == "No memory file is in conflict.\n"


def test_undo_puts_no_markers_back_after_a_resolved_merge(collided):
    collided.run("resolve")
    collided.git("commit", "--no-edit")
    collided.run("undo", status=1)
    assert not collided.git("status", "--porcelain")


def test_a_file_with_markers_is_searched_on_both_sides_and_not_written_to(collided):
    before = collided.read(OLD)
    done = collided.run("search", "beta gamma")
    assert (
        "Rule beta" in done.stdout
        and "Rule gamma" in done.stdout
        and "budmem resolve" in done.stderr
    )
    collided.run("promote", "alpha", status=1)
    assert collided.read(OLD) == before


def test_resolve_brings_back_the_side_that_a_failed_driver_left_out(collided):
    collided.git("checkout", "--ours", OLD)
    collided.run("resolve")
    assert texts(collided) == ALL


@pytest.mark.parametrize("keep_markers", [True, False])
def test_resolve_spares_what_was_mended_by_hand(collided, keep_markers):
    mended = (
        collided.read(OLD).replace("Rule beta", "My own words") if keep_markers else f"{B}\n{C}"
    )
    collided.write(OLD, mended)
    assert "edited" in collided.run("resolve", status=3).stdout
    assert collided.read(OLD) == mended


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_resolve_mends_markers_that_were_committed(collided, style):
    collided.git("checkout", f"--conflict={style}", OLD)
    collided.commit()
    collided.run("resolve")
    assert collided.read(OLD).endswith(f"\n{A}\n{B}\n{C}")


def test_two_edits_are_left_between_markers_and_what_is_settled_stays_settled(tmp_path):
    one, other = sharing(tmp_path, A, B, with_driver=False)
    write(one, A.replace("> Rule", "> One"), B.replace("> Rule", "> One"))
    write(other, A.replace("> Rule", "> Other"), B.replace("> Rule", "> Other"), C)
    stopped(one, other)
    (left,) = one.json("resolve", status=3)["unresolved"]
    assert (left["path"], left["line"], unmerged(one)) == (OLD, 3, [OLD])
    assert one.read(OLD).endswith(f">>>>>>> theirs\n\n{C}")
    assert {"One alpha", "Other alpha"} <= {
        hit["text"] for hit in one.json("search", "alpha")["hits"]
    }
    half = A.replace("> Rule", "> One") + one.read(OLD).partition(">>>>>>> theirs\n")[2]
    one.write(OLD, half)
    one.run("resolve", status=3)
    assert one.read(OLD) == half


def test_resolve_works_in_a_subfolder_with_the_clones_line_ends_and_on_the_lists(tmp_path):
    one, other = clones(tmp_path, folder="notes", with_driver=False)
    for clone, entry, word in ((one, A, "aaaa"), (other, B, "bbbb")):
        clone.write(f"notes/{OLD}", entry)
        clone.write("notes/memory/.forgotten", f"{word}\n")
        clone.write("code.md", word)
        clone.commit()
    one.git("config", "core.autocrlf", "true")
    stopped(one, other)
    one.run("resolve", cwd="notes/memory")
    assert unmerged(one) == ["code.md"]
    assert one.read(f"notes/{OLD}") == f"{A}\n{B}".replace("\n", "\r\n")
    assert one.read("notes/memory/.forgotten").split() == ["aaaa", "bbbb"]


def test_git_follows_clean_with_the_other_sides_append(tmp_path):
    one, other = sharing(tmp_path, A, B)
    write(one, A, B, MANY[0], clean=True)
    write(other, A, B, C)
    pull(one, other)
    assert logs(one) == [ARCHIVED] and texts(one)[1:] == ALL


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_an_append_follows_a_log_to_the_archive_when_git_sees_no_rename(tmp_path, how):
    one, other = sharing(tmp_path, A, B)
    write(one, A, B, *MANY, clean=True)
    write(other, A, C)
    stopped(one, other, how)
    one.run("resolve")
    assert logs(one) == [ARCHIVED] and texts(one)[len(MANY) :] == ["Rule alpha", "Rule gamma"]
    assert not unmerged(one) and not one.git("diff")


def test_a_conflict_follows_a_log_to_the_archive(tmp_path):
    one, other = sharing(tmp_path, A)
    write(one, A.replace("> Rule", "> One"), *MANY, clean=True)
    write(other, A.replace("> Rule", "> Other"))
    stopped(other, one)
    other.run("resolve", status=3)
    assert logs(other) == unmerged(other) == [ARCHIVED]
    assert "> One" in other.read(ARCHIVED) and "> Other" in other.read(ARCHIVED)


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
def test_a_log_that_both_sides_changed_and_archived_is_merged_from_their_common_commit(
    tmp_path, how
):
    one, other = sharing(tmp_path, A, B, C)
    write(one, A, B, C, clean=True)
    write(other, A.replace("> Rule", "> New"), C, *MANY, clean=True)
    stopped(one, other, how)
    one.run("resolve")
    assert logs(one) == [ARCHIVED] and texts(one)[len(MANY) :] == ["New alpha", "Rule gamma"]


def test_a_stashed_append_follows_a_log_to_the_archive(tmp_path):
    one, other = sharing(tmp_path, A, B)
    write(one, A, *MANY, clean=True)
    other.write_log(A, B, C, days_ago=40)
    stopped(other, one, "--autostash", "--rebase")
    other.run("resolve")
    assert logs(other) == [ARCHIVED] and texts(other)[len(MANY) :] == ["Rule alpha", "Rule gamma"]


def test_a_log_that_was_archived_and_begun_again_loses_nothing(tmp_path):
    one, other = sharing(tmp_path, A)
    write(one, A, *MANY, clean=True)
    write(other, A, B, clean=True)
    write(other, C)
    stopped(one, other)
    one.run("resolve")
    assert logs(one) == [ARCHIVED] and texts(one)[len(MANY) :] == ALL


@pytest.mark.parametrize("swap", [False, True])
def test_a_log_archived_under_two_names_stands_once(tmp_path, swap):
    one, other = sharing(tmp_path, *MANY[:4])
    write(one, *MANY[:4], A, clean=True)
    other.write(ARCHIVED, C)
    write(other, *MANY[:4], B, clean=True)
    one, other = (other, one) if swap else (one, other)
    stopped(one, other)
    one.run("resolve")
    assert not unmerged(one) and texts(one)[4:] == ALL
    assert sum(one.read(path).count("**Id**") for path in logs(one)) == 7


@pytest.mark.parametrize(
    ("changed", "status", "left"),
    [((A, B), 0, ["Rule beta"]), ((A.replace("> Rule", "> New"),), 3, ["New alpha"]), ((), 0, [])],
)
def test_deleting_a_log_removes_only_the_entries_that_it_had(tmp_path, changed, status, left):
    one, other = sharing(tmp_path, A)
    one.git("rm", "-q", OLD)
    one.commit()
    write(other, *changed)
    stopped(one, other)
    one.run("resolve", status=status)
    assert texts(one) == left and logs(one) == [OLD] * bool(left)
    assert unmerged(one) == [OLD] * bool(status)


def test_a_file_that_is_not_utf_8_is_named_and_left(tmp_path):
    one, other = clones(tmp_path)
    for clone in (one, other):
        clone.write(OLD, b"caf\xe9 " + clone.root.name.encode())
        clone.commit()
    stopped(one, other)
    before = one.files()
    assert "not UTF-8" in one.run("resolve", status=3).stdout
    assert one.files() == before
