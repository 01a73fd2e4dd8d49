"""Every test that needs servers shares one real Kafka and Postgres, and gets a namespace of its own."""

import pytest

from tests.servers import real_servers
from tests.stack import Stack


@pytest.fixture(scope="session")
def servers():
    with real_servers() as running:
        yield running


@pytest.fixture
async def stack(servers, tmp_path):
    async with Stack(servers, tmp_path) as running:
        yield running


@pytest.fixture(scope="module")
async def shared_stack(servers, tmp_path_factory):
    """One namespace for all of a module's tests, which is quicker when they do not disturb each other."""
    async with Stack(servers, tmp_path_factory.mktemp("stack")) as running:
        yield running
