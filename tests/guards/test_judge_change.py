"""One engine judges a change by the guards."""

import os
import re

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from budmem.entry import BLANK
from budmem.guards import explanations, judge_change, text_patterns
from budmem.guards.guard import Guard, at_end_of_turn
from budmem.store import disk
from budmem.store.git import diffs

BODY = "".join(f"line_{number} = {number}\n" for number in range(20))


def guard(id="rule", **fields):
    lists = {name: [value] if isinstance(value, str) else value for name, value in fields.items()}
    return Guard.of(vars(BLANK) | {"id": id} | lists)


def places(project, *guards, **options):
    judgement = judge_change.judge(guards, diffs.since(project.root), **options)
    return [(each.path, each.line) for each in judgement.raised]


def created(**files):
    return [diffs.of_new_file(path, text) for path, text in files.items()]


def test_a_change_has_every_path_and_each_added_line_with_its_number(project):
    for path in ("edited.py", "moved é.py", "gone.py"):
        project.write(path, f"# {path}\n" + BODY.replace("line", path))
    project.commit()
    odd = "a b/c\t'd\".py" if os.name != "nt" else "a b/c.py"
    project.write(
        "edited.py",
        "# edited.py\r\n++ b/x\r\ndiff --git a/y b/y\r\n" + BODY.replace("line", "edited.py"),
    )
    project.git("mv", "moved é.py", "renamed é.py")
    (project.root / "gone.py").unlink()
    project.write(odd, "\ufefffirst\r\nno end")
    project.write("empty.py", "")
    project.write("binary.py", b"\0print(1)")
    project.write("huge.py", "x\n" * disk.MAX_CODE_BYTES)
    project.git("config", "diff.noprefix", "true")
    on_disk = diffs.since(project.root)
    project.git("add", "-A")
    for change in (on_disk, diffs.staged(project.root)):
        files = {file.path: file for file in change}
        assert files.keys() == {
            "edited.py",
            "renamed é.py",
            "gone.py",
            odd,
            "empty.py",
            "binary.py",
            "huge.py",
        }
        assert files["renamed é.py"].old_path == "moved é.py" and not files["renamed é.py"].added
        assert files["edited.py"].added == {1: "# edited.py", 2: "++ b/x", 3: "diff --git a/y b/y"}
        assert files[odd].added == {1: "first", 2: "no end"}
        assert len(files["gone.py"].removed) == 21
        assert {path for path, file in files.items() if not file.is_read} == {
            "binary.py",
            "huge.py",
        }


def test_reading_a_change_leaves_the_index_alone_and_skips_a_file_that_was_only_touched(project):
    project.write("a.py", BODY)
    project.commit()
    os.utime(project.root / "a.py", (1, 1))
    index = (project.root / ".git/index").read_bytes()
    assert diffs.since(project.root) == []
    assert (project.root / ".git/index").read_bytes() == index


@pytest.mark.skipif(os.name == "nt", reason="symbolic links")
def test_a_link_is_a_changed_path_without_text(project, tmp_path):
    (tmp_path / "print(1)").write_text("print(1)\n")
    (project.root / "link.py").symlink_to(tmp_path / "print(1)")
    untracked = diffs.since(project.root)
    project.git("add", "-A")
    assert untracked == diffs.staged(project.root) == [diffs.FileChange("link.py", "link.py")]


@pytest.mark.parametrize(
    ("field", "scope"), [("watch_texts", "watch_in"), ("forbid_texts", "forbid_in")]
)
def test_only_new_text_in_scope_raises(project, field, scope):
    project.write("src/a.py", "print('moved')\nprint('indented')\n" + BODY)
    project.write("src/z.py", "print('twice')\n")
    project.write("tests/t.py", "print('from outside')\n" + BODY)
    project.commit()
    project.write("src/a.py", "if x:\n    print( 'indented' )\n" + BODY + "\n\nprint('new')\n")
    project.write("src/b.py", "print('moved')\nprint('from outside')\nprint('twice')\n")
    project.write("src/z.py", "  print('twice')\n")
    project.write("tests/t.py", BODY + "print('out of scope')\n")
    project.write("src/AGENTS.md", "print(1)\n")
    rule = guard(**{field: r"^\s*print\(", scope: ["**", "!tests"]})
    assert places(project, rule) == [("src/a.py", 25), ("src/b.py", 2), ("src/b.py", 3)]


def test_a_moved_line_is_new_if_it_did_not_match_before(project):
    project.write("a.py", "if deep:\n")
    project.commit()
    project.write("a.py", "        if deep:\n")
    assert places(project, guard(watch_texts="^ {8}if")) == [("a.py", 1)]


def test_a_pattern_that_spans_lines_sees_the_unchanged_ones_around_the_change(project):
    project.write("a.py", BODY + "@route(1)\n@login\n" + BODY + "except E:\n    log()\n")
    project.commit()
    project.write("a.py", BODY + "@route(2)\n@login\n" + BODY + "except E:\n    pass\n")
    assert places(project, guard(forbid_texts=[r"@route.*\n(?!@login)", r"\A(?!line_0)."])) == []
    assert places(project, guard(watch_texts=r"except.*\n\s*pass")) == [("a.py", 43)]
    assert not judge_change.judge([guard(watch_texts=r"a[^x]+b")], created(f="a\nb\n")).raised


def test_rule_files_are_watched_only_by_a_glob_that_names_them():
    change = created(
        **{"MEMORY.md": "TODO", "docs/AGENTS.md": "TODO", "memory/2026-01-01.md": "TODO"}
    )
    wide = [
        guard(watch_texts="TODO"),
        guard(watch_in="**/*.md"),
        guard(require_commands="make test"),
    ]
    assert not judge_change.judge(wide, change).raised
    (raised,) = judge_change.judge(
        [guard(watch_in="**/AGENTS.md", watch_texts="TODO")], change
    ).raised
    assert raised.path == "docs/AGENTS.md"


def test_requirements_settle_a_watch():
    rule = guard(
        watch_in="src", require_changes=["tests/**", "!**/*.md"], require_commands="make test"
    )

    def kinds(*paths):
        return [
            each.kind
            for each in judge_change.judge([rule], created(**dict.fromkeys(paths, ""))).raised
        ]

    assert kinds("README.md") == []
    assert kinds("src/a.py", "tests/a.md") == ["missing-change", "missing-command"]
    assert kinds("src/a.py", "tests/a.py") == ["missing-command"]


def test_the_surest_rule_comes_first_and_each_says_why():
    guards = [
        guard("file", watch_in="*.py"),
        guard("wide", watch_texts="x|y"),
        guard("narrow", watch_texts="y"),
        guard("command", require_commands="make test"),
        guard("companion", watch_in="a.py", require_changes="tests/**"),
        guard("ban", forbid_edits="a.py"),
    ]
    raised = judge_change.judge(guards, created(**{"a.py": "x\ny\n"})).raised
    assert {each.guard.id: explanations.raised(each) for each in reversed(raised)} == {
        "ban": "`a.py` matches Forbid edit `a.py`.",
        "companion": (
            "`a.py` matches Watch in `a.py`. No file of Require change `tests/**` has changed."
        ),
        "command": "`a.py` changed. Require command `make test` has to succeed after that.",
        "narrow": "`y` in `a.py` matches Watch text `y`.",
        "wide": "`x` in `a.py` matches Watch text `x|y`.",
        "file": "`a.py` matches Watch in `*.py`.",
    }
    assert [each.guard.id for each in raised] == [
        "ban",
        "companion",
        "command",
        "wide",
        "wide",
        "narrow",
        "file",
    ]


def test_check_before_puts_off_a_watch_and_not_a_ban():
    both = guard(
        forbid_edits="uv.lock", require_commands="make", check_before=["git commit", "!* --dry-run"]
    )
    guards = [both, guard("commands", forbid_commands="pip")]
    assert at_end_of_turn(guards) == [guard(forbid_edits="uv.lock")]


@pytest.mark.parametrize(("branch", "count"), [("main", 2), ("topic", 0), ("", 0)])
def test_a_ban_for_some_branches_holds_only_there(branch, count):
    rule = guard(forbid_edits="**", forbid_texts="x", forbid_in="branch:main")
    assert len(judge_change.judge([rule], created(a="x"), branch=lambda: branch).raised) == count


def test_a_guard_of_a_package_holds_only_there():
    rule = guard(watch_texts="x")._replace(only_in="api", overridden_in=("api/old",))
    change = created(**dict.fromkeys(("a.py", "api/a.py", "api/old/a.py"), "x"))
    assert [each.path for each in judge_change.judge([rule], change).raised] == ["api/a.py"]


def test_slow_and_unfit_patterns_hide_no_other_and_what_was_left_out_is_said():
    unfit = [
        guard(watch_texts=["(", "."]),
        guard(require_commands="a && b"),
        guard(require_changes="../x"),
    ]
    guards = [guard("slow", watch_texts=r"(a|aa)+$"), *unfit, guard("quick", watch_texts="!")]
    judgement = judge_change.judge(guards, created(f="a" * 80 + "!", logo=None), seconds=0.3)
    assert [each.guard.id for each in judgement.raised] == ["quick"]
    assert (judgement.late, judgement.unread) == (["slow"], ["logo"])
    assert "slow" in judgement.left_out[0] and "logo" in judgement.left_out[1]


def test_ten_thousand_files_are_judged():
    change = [
        diffs.of_new_file(f"src/p{number}/a.py", f"x = {number}\n") for number in range(10_000)
    ]
    guards = [guard(f"r{n}", watch_in="src/**/*.py", watch_texts=f"x = {n}$") for n in range(50)]
    judgement = judge_change.judge(guards, change, seconds=30)
    assert (len(judgement.raised), judgement.late) == (50, [])


_SYNTAX = r"(?: (?! (?<= (?i) [ab] [^]a] []a] {2} {0,1} {,1} {e<=1} \b \( \1 \x61"
_PIECES = [*"abAB.|()?*+^$]} ", *_SYNTAX.split()]


@given(
    st.lists(st.sampled_from(_PIECES), max_size=7).map("".join),
    st.lists(st.text("abAB(] ", max_size=5), max_size=9),
)
def test_a_line_that_matches_has_one_of_the_literals(pattern, lines):
    try:
        compiled = regex.compile(pattern)
    except regex.error:
        return
    for line in filter(compiled.search, [*lines, re.sub(r"\W", "", pattern)]):
        assert any(literal in line.lower() for literal in text_patterns.needed(pattern))


def test_literals_are_found_in_groups_and_alternatives():
    assert text_patterns.needed(r"\b(hasattr|getattr)\(") == ("hasattr", "getattr")
    assert text_patterns.needed(r"(?i)TODO(?!\(#)|^\s*imports? x") == ("todo", "import")
