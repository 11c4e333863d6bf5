import pytest

from tests.guards.calls import Agent


@pytest.fixture
def agent(project, no_model):
    return Agent(project)
