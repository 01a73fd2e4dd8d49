import pytest

from tests.models.endpoint import Endpoint


@pytest.fixture(scope="module")
async def client(shared_stack, request):
    """An API and a worker for the test module's `app`."""
    return await shared_stack.start(request.module.app)


@pytest.fixture
async def endpoint(monkeypatch):
    """A scripted model server, which the SDKs of this process and of those that it starts will call."""
    async with Endpoint() as running:
        for name, value in running.env().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
        monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
        yield running
