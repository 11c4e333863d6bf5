import pytest

from budmem import Memory
from tests.bridges.stores import fill
from tests.support import Project, corpus_of


@pytest.fixture(autouse=True)
def _keywords_only(no_model):
    """No bridge runs the model."""


@pytest.fixture
def full(project, memory):
    """The corpus of a committed store with one of every kind of entry."""
    fill(project)
    project.commit()
    return corpus_of(memory)


@pytest.fixture
def other(tmp_path):
    """A second repository, with an empty store."""
    project = Project.create(tmp_path / "other")
    project.write("MEMORY.md", "# Long-term Memory\n")
    project.commit()
    return project


@pytest.fixture
def other_memory(other):
    with Memory(other.root) as opened:
        yield opened


@pytest.fixture
def other_corpus(other_memory):
    return corpus_of(other_memory)
