"""This repository's own memory is sound, and its code keeps to the bans in it."""

import shutil
from pathlib import Path

import pytest

from budmem import Memory

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def copy(project):
    """Return a repository with this one's memory committed, and all its Python files staged."""
    shutil.copytree(ROOT / "memory", project.root / "memory")
    for name in ("MEMORY.md", "budmem.toml"):
        shutil.copy(ROOT / name, project.root)
    project.commit()
    for file in (*ROOT.glob("budmem/**/*.py"), *ROOT.glob("tests/**/*.py")):
        project.write(file.relative_to(ROOT), file.read_bytes())
    project.git("add", "--all")
    return project


def test_its_links_lead_to_files():
    with Memory(ROOT) as memory:
        links = [link for entry in memory.entries() for link in entry.links]
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_code_breaks_no_ban(copy):
    assert copy.json("check")["findings"] == []
    assert copy.json("check", "--staged")["breaches"] == []


def test_a_breach_among_all_that_code_fails_the_check(copy):
    copy.write("budmem/zones.py", "text = frontmatter.dumps(post)\n")
    copy.git("add", "--all")
    (breach,) = copy.json("check", "--staged", status=1)["breaches"]
    assert breach["path"] == "budmem/zones.py"
