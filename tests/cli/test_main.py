"""The help screen, mistyped commands, and the spellings of options."""

import re

import click
import pytest

from budmem.cli.main import cli
from tests.support import log_entry

CONTEXT = click.Context(cli)
NAMES = cli.list_commands(CONTEXT)


def commands(group=cli):
    for name in group.list_commands(CONTEXT):
        command = group.get_command(CONTEXT, name)
        yield command
        if isinstance(command, click.Group):
            yield from commands(command)


def test_the_help_fits_one_screen_and_names_every_command(project):
    lines = project.run("--help").stdout.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert set(NAMES) <= set(re.findall(r"\w+", " ".join(lines)))


def test_the_help_loads_no_command(project):
    profile = project.run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert set(re.findall(r"\| +(budmem\S*|rich|sqlite3)", profile)) == {
        "budmem",
        "budmem.cli",
        "budmem.cli.main",
    }


def test_every_option_has_a_help_of_its_own():
    unexplained = [
        f"{command.name} {option.opts[0]}"
        for command in commands()
        for option in command.params
        if isinstance(option, click.Option) and not option.hidden
        if len((option.help or "").replace("May be repeated.", "").split()) < 3
    ]
    assert not unexplained


@pytest.mark.parametrize(
    ("typed", "meant"), [("serach", "search"), ("Status", "status"), ("rm", "forget")]
)
def test_a_mistyped_command_gets_a_suggestion_and_is_not_run(project, typed, meant):
    assert f"Did you mean `budmem {meant}`?" in project.run(typed, status=2).stderr


def test_supersedes_has_two_spellings_everywhere_and_shows_one():
    both = {"--supersedes", "--supersede"}
    taking = [each for each in commands() if any(both & set(p.opts) for p in each.params)]
    assert {"add", "flush", "review", "import"} <= {command.name for command in taking}
    for command in taking:
        assert both in [set(parameter.opts) for parameter in command.params]
        assert set(re.findall(r"--supersedes?", command.get_help(CONTEXT))) == {"--supersedes"}


def test_add_takes_the_other_spelling(project, no_model):
    project.write_log(log_entry("Use npm for installs", id="aaaa2222"))
    entry = project.json("add", "Use pnpm for installs", "--supersede", "aaaa")["entry"]
    assert entry["supersedes"] == ["aaaa2222"]
