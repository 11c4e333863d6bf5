"""The manual says what the program does."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from budmem.config import Config
from docs import reference
from tests.support import posix_only

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"))


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run `make docs`."


def test_the_manual_stays_short():
    manual = [page for page in PAGES if page != reference.PAGE]
    assert len(manual) <= 10
    assert sum(len(page.read_text("utf-8").split()) for page in manual) <= 15_000


def test_every_help_has_an_example():
    assert [
        context.command_path
        for context in reference.contexts()
        if "Example" not in context.get_help()
    ] == []


def test_every_setting_is_documented():
    page = "".join(
        (ROOT / "docs" / name).read_text("utf-8") for name in ("reference.md", "agents.md")
    )
    assert [key for key in Config._fields if f"`{key}`" not in page] == ["users_include"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8")) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ], anchor


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    files = re.findall(r"`((?!tests/)[\w/]+\.py)`", page)
    assert [file for file in files if not (ROOT / "budmem" / file).exists()] == []


def test_the_readmes_first_command_starts_a_store(project, home):
    (start,) = blocks("README.md", "sh")
    first = start.splitlines()[0].partition("bin/budmem ")[2]
    assert (
        project.run(*shlex.split(first)).stdout.startswith("Added to")
        and (home / "first-memory").is_dir()
    )


def test_the_api_example_runs(tmp_path):
    (example,) = blocks("docs/reference.md", "python")
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@posix_only
@pytest.mark.parametrize(
    ("typed", "offered"), [("se", "search"), ("search --mode k", "keyword"), ("sync n", "notes")]
)
def test_the_shell_completes_commands_and_options(project, typed, offered):
    words = {"COMP_WORDS": f"budmem {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert (
        project.run(env={"_BUDMEM_COMPLETE": "bash_complete", **words}).stdout
        == f"plain,{offered}\n"
    )
