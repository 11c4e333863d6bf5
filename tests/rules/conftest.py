import pytest

from tests.rules.calls import Agent


@pytest.fixture
def agent(project, no_model):
    return Agent(project)
