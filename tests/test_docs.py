"""The manual says what the program does."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from budmem import Memory
from budmem.config import Config
from docs import reference
from tests.support import day, posix_only

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"))


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run `make docs`."


def test_every_help_has_an_example():
    assert [context.command_path for context in reference.contexts() if "Example" not in context.get_help()] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in Config._fields if f"`{key}`" not in page] == ["users_include"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_examples_run_as_shown(project, home):
    start, set_up = blocks("README.md", "sh")
    first = start.splitlines()[0].partition("bin/budmem ")[2]
    assert project.run(*shlex.split(first)).stdout.startswith("Added to") and (home / "first-memory").is_dir()
    for line in set_up.splitlines():
        project.run(*shlex.split(line, comments=True)[1:])
    (transcript,) = blocks("README.md", "console")
    ids = {}
    for command, shown in re.findall(r"(?m)^\$ budmem (.*)\n((?:(?!\$ ).*\n)*)", transcript):
        done = project.run(*(ids.get(word, word) for word in shlex.split(command)), status=None)
        printed = done.stdout + done.stderr
        ids |= zip(*(re.findall(r"\) as (\w{8})", text) for text in (shown, printed)), strict=True)
        expected = "".join(ids.get(word, word) for word in re.split(r"(\w+)", shown))
        assert printed == re.sub(r"\d{4}-\d\d-\d\d", day(), expected)
    assert len(ids) > 1


def test_the_api_example_runs(tmp_path):
    (example,) = blocks("docs/api.md", "python")
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@posix_only
@pytest.mark.parametrize(("typed", "offered"), [("se", "search"), ("search --mode k", "keyword"), ("sync n", "notes")])
def test_the_shell_completes_commands_and_options(project, typed, offered):
    words = {"COMP_WORDS": f"budmem {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert project.run(env={"_BUDMEM_COMPLETE": "bash_complete", **words}).stdout == f"plain,{offered}\n"


def test_the_repositorys_own_memory_links_to_files_that_exist():
    with Memory(ROOT) as memory:
        links = [link for entry in memory.entries() for link in entry.links]
    assert links and [link for link in links if not (ROOT / link).exists()] == []
