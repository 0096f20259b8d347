import pytest

from rooftop_agents.local.engine import get_shared_engine
from rooftop_agents.local.source import parse_model_source, pin_revision
from tests.agents.local.sample_requests import MODEL


@pytest.fixture(scope="session")
def source():
    return pin_revision(parse_model_source(MODEL))


@pytest.fixture(scope="session")
def engine(source):
    """Session-scoped, so that every agent with these weights reuses the loaded engine."""
    return get_shared_engine(source)
