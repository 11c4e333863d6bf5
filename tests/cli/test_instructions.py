"""The skill, and the steps of longer jobs that it has the commands print."""

import fnmatch
import re
from pathlib import Path

import frontmatter
import pytest

from budmem.cli.main import cli

ROOT = Path(__file__).parents[2]
SKILL = frontmatter.load(ROOT / "SKILL.md")
JOBS = sorted((ROOT / "budmem/cli/instructions").glob("*.md"))


def flags_of(verb):
    return {flag for parameter in cli.get_command(None, verb).params for flag in parameter.opts}


def test_the_skill_takes_its_arguments_once_and_runs_nothing_by_itself():
    assert set(SKILL.metadata) == {"name", "description", "argument-hint", "allowed-tools"}
    assert SKILL.content.count("$ARGUMENTS") == 1
    assert not re.search(r"!`|\$\d", SKILL.content)


def test_the_skill_is_short_since_every_use_loads_it():
    assert len((ROOT / "SKILL.md").read_text("utf-8").split()) <= 1500


@pytest.mark.parametrize("page", [ROOT / "SKILL.md", *JOBS], ids=lambda page: page.name)
def test_an_agent_is_told_only_of_flags_that_exist(page):
    text = frontmatter.load(page).content
    commands = re.findall(r"(?m)(?:`|^)budmem ([a-z]+)([^`\n]*)", text)
    assert commands
    for verb, rest in commands:
        assert set(re.findall(r" (--[a-z][a-z-]+)", rest)) <= flags_of(verb), verb
    every_flag = set().union(*map(flags_of, cli.list_commands(None)))
    assert set(re.findall(r"`(--[a-z][a-z-]+)", text)) <= every_flag


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_a_job_prints_its_steps_without_a_store_or_an_approval(project, job):
    printed = project.run(job.stem, "--instructions").stdout
    assert printed.startswith(job.read_text("utf-8"))
    assert not project.files()
    allowed = SKILL["allowed-tools"].split(", ")
    assert any(fnmatch.fnmatch(f"Bash(budmem {job.stem} --instructions)", rule) for rule in allowed)
