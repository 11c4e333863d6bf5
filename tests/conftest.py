"""Every test gets a home of its own. Only the model's cache is shared with the machine."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from budmem import Memory
from tests.support import Project, corpus_of

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", settings.get_profile("quick"), derandomize=False, max_examples=10_000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):
        from budmem.recall.model import DEFAULT_MODEL, fetch

        fetch(DEFAULT_MODEL)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(
            ("BUDMEM_", "GIT_", "CLAUDE", "CODEX_", "COPILOT_", "GEMINI_", "MEM0_", "XDG_")
        ) or name in (
            "EDITOR",
            "VISUAL",
        ):
            monkeypatch.delenv(name)
    (folder / ".gitconfig").write_text("[user]\nname = Test Author\nemail = author@example.com\n")
    for name, value in {
        "HOME": folder,
        "USERPROFILE": folder,
        "XDG_CONFIG_HOME": folder / "config",
        "XDG_DATA_HOME": folder / "data",
        "WIN_PD_OVERRIDE_LOCAL_APPDATA": folder / "data",
        "GIT_CONFIG_NOSYSTEM": 1,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }.items():
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.fixture
def no_model(monkeypatch, home):
    """Keywords only, as on a machine that has not fetched the model.

    It also makes a test quicker.
    """
    monkeypatch.setenv("BUDMEM_MODEL", str(home / "no-model"))


@pytest.fixture
def project(tmp_path):
    """An empty git repository."""
    return Project.create(tmp_path / "project")


@pytest.fixture
def memory(project):
    with Memory(project.root) as opened:
        yield opened


@pytest.fixture
def corpus(memory):
    return corpus_of(memory)
