"""Text at a terminal and in a pipe."""

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from budmem.cli.output import an_id, join, wrapped
from tests.support import log_entry, posix_only

pytestmark = pytest.mark.usefixtures("no_model")

LONG = "Retry a failed upload three times [bold red]with[/] a pause of 2 s, :smile: then report it."


@given(st.lists(st.text("ab-`.日é", min_size=1, max_size=8), max_size=40), st.integers(40, 100))
def test_wrapping_keeps_every_word_whole_and_within_the_width(words, width):
    line = join(an_id("k3f6a2xq"), "  ", " ".join(words))
    lines = click.unstyle(wrapped(line, width)).split("\n")
    assert " ".join(lines).split() == ["k3f6a2xq", *words]
    assert all(cell_len(each.rstrip()) <= width for each in lines)
    assert all(each.startswith(" " * 10) for each in lines[1:])


def test_a_command_of_ours_and_a_long_path_stay_on_one_line():
    path = "a/" * 30
    assert wrapped(f"Run `budmem review --kind copies` on {path}", 30).split("\n") == [
        "Run",
        "`budmem review --kind copies`",
        "on",
        path,
    ]


def test_wrapping_starts_no_line_with_a_workflow_command():
    for width in range(8, 30):
        lines = wrapped("some words  ::error::and more ::warning::x", width).split("\n")
        assert not any(line.lstrip().startswith("::") for line in lines)


@posix_only
def test_a_terminal_wraps_and_a_pipe_does_not_and_neither_reads_markup(project):
    project.write_log(log_entry(LONG, title="Uploads", id="aaaa2222"))
    shown = click.unstyle(project.at_terminal("show", "aaaa", columns=40))
    assert max(map(len, shown.splitlines())) <= 40
    assert LONG in " ".join(shown.split())
    piped = project.run("show", "aaaa", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert LONG in piped.stdout
    assert "\x1b" not in piped.stdout
    assert " rich" not in piped.stderr


def test_add_confirms_the_cues_and_guards_that_it_saved(project):
    given = ["--when", "adding a package", "--when", "a new laptop", "--forbid-command", "pip"]
    assert project.run("add", "Use uv", *given).stdout.splitlines()[1:] == [
        "  Applies when: adding a package; a new laptop",
        "  Forbid command: `pip`",
    ]


@posix_only
def test_no_color_switches_colours_off_at_a_terminal(project, monkeypatch):
    project.write_log(log_entry("One"))
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in project.at_terminal("list")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in project.at_terminal("list")
