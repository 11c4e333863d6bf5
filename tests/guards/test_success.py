"""Which commands have succeeded when another runs, and when a line succeeds."""

import shutil
import subprocess
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from budmem.guards import shell_walker
from tests.support import posix_only


def needed_by_last(line, dialect="posix"):
    run = shell_walker.read(line, "/", dialect).commands
    last = [command for command in run if command.words == ("z",)][-1]
    return "".join(sorted(run[at].words[0] for at in last.needs if len(run[at].words[0]) == 1))


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("a && b && z", "ab"),
        ("a; z", ""),
        ("a || z", ""),
        ("a | z", ""),
        ("a & z", ""),
        ("a || b && z", ""),
        ("! a && z", ""),
        ("a && (b; c) && z", "ac"),
        ("a && b 2>&1 | c && z", "ac"),
        ("set -euo pipefail; a | b\nc && d\nz", "ab"),
        ("a || exit 1; z", "a"),
        ("if a; then z; fi", "a"),
        ("if a; then b; else z; fi", ""),
        ("timeout 9 a && sh -c 'b && z'", "ab"),
        ("a <<EOF && z\ntext\nEOF", "a"),
        ("a <<EOF; z\ntext\nEOF", ""),
    ],
)
def test_a_command_needs_those_whose_failure_would_stop_it(line, needed):
    assert needed_by_last(line) == needed


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("a && z", "a"),
        ("a; z", ""),
        ("a; if ($?) { z }", "a"),
        ("a\nif ($LASTEXITCODE -eq 0) { z }", "a"),
        ("a; if ($?) { b } else { z }", ""),
        ("if (a) { z }", ""),
        ("a; if ($LASTEXITCODE -ne 0) { exit $LASTEXITCODE }; z", "a"),
        ("a; if (-not $?) { b; exit 1 }; z", "a"),
        ("a; if (!$?) { b }; z", ""),
        ("a; if (!$?) { z }", ""),
    ],
)
def test_so_it_is_in_powershell(line, needed):
    assert needed_by_last(line, "powershell") == needed


@pytest.mark.parametrize(
    ("line", "vouched"),
    [
        ("a && b", "ab"),
        ("a; b", "b"),
        ("a | b", "b"),
        ("a || b", ""),
        ("a &", ""),
        ("a # note", "a"),
        ("a; X=1", ""),
    ],
)
@pytest.mark.parametrize("dialect", ["posix", "powershell"])
def test_a_line_that_succeeds_vouches_for_some_commands(line, vouched, dialect):
    run = shell_walker.read(
        line.replace("X=", "X=" if dialect == "posix" else "$X="), "/", dialect
    ).commands
    assert "".join(command.words[0] for command in run if command.is_vouched_for) == vouched


# tree-sitter-bash misreads `! { a; b; }`, so a subshell is negated here.
NESTS = [
    "{}; {}",
    "{} && {}",
    "{} || {}",
    "{} 2>&1 | {}",
    "( {} ) && {}",
    "! ( {} ) && {}",
    "{} || exit 1; {}",
]
NESTS += [
    "if {}; then {}; fi",
    "for a in 1; do {}; done && {}",
    ": $( {} ) && {}",
    "{}; [ a = a ] && {}",
]
lines = st.recursive(
    st.sampled_from(["step @ 0", "step @ 1"]),
    lambda inner: st.builds(str.format, st.sampled_from(NESTS), inner, inner),
    max_leaves=6,
)


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@given(st.sampled_from(["", "set -e; ", "set -o pipefail; "]), lines)
def test_bash_never_contradicts_what_is_said_to_have_succeeded(start, line):
    numbers = count()
    line = start + "".join(str(next(numbers)) if each == "@" else each for each in line)
    define = 'exec 3>&1; step() { echo "$1" >&3; return "$2"; }\n'
    done = subprocess.run(["bash", "-c", define + line], capture_output=True, text=True)
    run = shell_walker.read(line, "/").commands
    ran = [each for each in run if each.words[0] == "step" and each.words[1] in done.stdout.split()]
    claimed = [run[at] for command in ran for at in command.needs]
    claimed += [command for command in run if command.is_vouched_for and done.returncode == 0]
    assert all(each in ran and each.words[2] == "0" for each in claimed if each.words[0] == "step")
