"""Every test that needs servers shares one real Kafka and Postgres, and gets a namespace of its own."""

import pytest

from tests.servers import local_servers, real_servers
from tests.stack import Stack

LONGEST = {"test_chaos.py": 0, "test_docs.py": 1, "test_crashes.py": 2}
"""In this order one process gets the first and the third, which each fill the CPU, and so they never overlap."""


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the run does not end with one process waiting for the other."""
    items.sort(key=lambda item: LONGEST.get(item.path.name, len(LONGEST)))


@pytest.fixture(scope="session")
def servers():
    with real_servers() as running:
        yield running


@pytest.fixture(scope="module")
def own_servers():
    """For a module that harms its servers."""
    with local_servers() as running:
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
