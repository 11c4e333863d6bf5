"""Patches against difflib, and shell scripts against bash."""

import difflib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.guards import apply_patch, text_patterns
from budmem.guards.shell_walker import UnreadableError, read
from tests.support import posix_only

LINES = [
    "x = 1",
    "max = 1",
    "",
    " ",
    "+",
    "-y",
    "@@",
    "*** End Patch",
    "*** Add File: b",
    "*** Move to: c",
    "a\fb",
    "é",
]
# No two lines of the old text are the same, so a hunk fits in one place.
versions = st.tuples(
    *(st.lists(st.sampled_from(LINES), max_size=8, unique=unique) for unique in (True, False))
)


def joined(lines):
    return "".join(f"{line}\n" for line in lines)


def hunks(before, after, context):
    lines = list(difflib.unified_diff(before, after, n=context, lineterm=""))[2:]
    if any(
        re.match(r"@@ -\d+,0 ", line) for line in lines
    ):  # with no line numbers, it would have no place
        return hunks(before, after, context + 1)
    return ["@@" if line.startswith("@@") else line for line in lines]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work").resolve()


@given(st.lists(versions, max_size=3), st.integers(0, 3), st.sampled_from(["\n", "\r\n"]))
def test_a_patch_made_by_difflib_gives_each_file_its_new_text(folder, files, context, newline):
    lines, expected = ["*** Begin Patch"], []
    for number, (before, after) in enumerate(files):
        file = folder / f"file {number}.py"
        file.write_bytes(joined(before).replace("\n", newline).encode())
        if not before:
            lines += [f"*** Add File: {file.name}", *(f"+{line}" for line in after)]
        else:
            lines += [f"*** Update File: {file.name}", *hunks(before, after, context)]
        expected.append((file, joined(before), joined(after)))
    writes = apply_patch.writes(newline.join([*lines, "*** End Patch", ""]), folder)
    assert [(write.file, *text_patterns.versions(write)) for write in writes] == expected


words = st.lists(st.sampled_from([*"a é'\"\\$`;|&#*(){}<>=~!\n", "-x", "b.c"]), max_size=4).map(
    "".join
)


def escaped(found):
    is_inner = re.fullmatch(r"\w \w", found.string[found.start() - 1 : found.end() + 1])
    return f"'{found[0]}'" if found[0].isspace() and not is_inner else f"\\{found[0]}"


# tree-sitter-bash misreads an escaped space at a word's edge, and `$'...'` ending in a backslash.
QUOTINGS = [
    shlex.quote,
    lambda word: '"' + re.sub(r'["\\$`]', r"\\\g<0>", word) + '"',
    lambda word: re.sub(r"\W", escaped, word) or "''",
    lambda word: "$'" + re.sub(r"['\\]", r"\\\g<0>", word.rstrip("\\")).replace("\n", "\\n") + "'",
]
quoted = st.builds(lambda quote, word: quote(word), st.sampled_from(QUOTINGS), words)
commands = st.builds(
    lambda before, words, gap, after: before + gap.join(["note", *words]) + after,
    st.sampled_from(["", "", "A=1 ", "env A=1 ", "command ", "\\", "2>/dev/null "]),
    st.lists(quoted, max_size=3),
    st.sampled_from([" ", "\t", " \\\n  "]),
    st.sampled_from(["", "", " >/dev/null", " 2>&1", " </dev/null last"]),
)
NESTS = [
    "{}; {}",
    "{} && {}",
    "{}\n{}",
    "{} # note it\n{}",
    "( {} ) | ( {} )",
    "{{ {}; }}; {}",
    "if {}; then {}; fi",
]
NESTS += ["(cd sub; {}); {}", "for a in 1; do {}; done; {}", "cat <<'END'\nnote 'it\nEND\n{}; {}"]
scripts = st.recursive(
    commands,
    lambda inner: (
        st.builds(str.format, st.sampled_from(NESTS), inner, inner)
        | st.builds(
            'a="$( {} )"; {}'.format, commands, inner
        )  # bash 5.2 misreads a here-document in there
        | st.builds(
            lambda shell, script: f"{shell} {shlex.quote(script)}",
            st.sampled_from(["bash -c", "eval"]),
            inner,
        )
    ),
    max_leaves=4,
)


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@given(scripts)
def test_a_script_is_read_as_the_commands_that_bash_runs(folder, script):
    (folder / "sub/sub/sub/sub/sub").mkdir(parents=True, exist_ok=True)
    (log := folder / "log").write_bytes(b"")
    if not (note := folder / "note").exists():
        note.write_text(
            '#!/bin/sh\nall=$(printf "%s\\037" "$PWD" "$@"); printf "%s\\036" "$all" >> "$LOG"\n'
        )
        note.chmod(0o755)
    env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "LOG": str(log)}
    subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, check=True, input=b"", capture_output=True
    )
    ran = [call.split("\x1f")[:-1] for call in log.read_bytes().decode().split("\x1e")[:-1]]
    notes = [each for each in read(script, folder).commands if each.words[0] == "note"]
    assert sorted([str(Path(each.folder)), *each.words[1:]] for each in notes) == sorted(ran)


def test_a_hunk_replaces_whole_lines_after_the_hunk_before(tmp_path):
    (tmp_path / "a.py").write_bytes(b"max = 1\nx = 1\ny = 2\n")
    (write,) = apply_patch.writes(
        "*** Update File: a.py\n@@\n-x = 1\n+y = 2\n@@\n-y = 2\n+z = 3\n*** End Patch", tmp_path
    )
    assert text_patterns.versions(write)[1] == "max = 1\ny = 2\nz = 3\n"


@pytest.mark.parametrize(
    ("typed", "word"), [("$'a\\'b'", "a'b"), ('"\\$a"', "$a"), ('"a"\\ b', "a b"), ("'a'\\$", "a$")]
)
def test_a_word_loses_its_quotes_as_in_bash(typed, word):
    assert read(f"note {typed}", "/").commands[0].words == ("note", word)


def test_scripts_within_scripts_are_parsed_only_so_far():
    run = read("eval " * 200 + "a" * 100_000 + "\npip install", "/").commands
    assert len(run) < 20 and run[-1].words == ("pip", "install")


@pytest.mark.parametrize("step", ["cd a; " * 100, "cd a; cd ..; " * 1000], ids=["deep", "long"])
def test_a_folder_is_not_followed_without_end(step):
    assert read(f"{step} note", "/").commands[-1].folder is None


@pytest.mark.parametrize("operator", ["==", "=~"])
@pytest.mark.parametrize("end", ["; ", "\n", " && ", " 2>&1; ", "; [[ a == b ]] || "])
def test_a_comparison_that_is_only_printed_is_a_word(operator, end):
    commands = read(f"echo {operator} 'a == b' {operator}{end}pip install x", "/").commands
    assert [each.words for each in commands] == [
        ("echo", operator, "a == b", operator),
        ("pip", "install", "x"),
    ]


def test_a_script_that_the_parser_would_take_minutes_over_is_given_up():
    with pytest.raises(UnreadableError):
        read("echo == a ==; " * 14_000, "/")
