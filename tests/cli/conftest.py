import asyncio

import pytest
from click.testing import CliRunner

from tests.cli.app import app
from wayline.cli import main


@pytest.fixture(scope="module")
async def api(shared_stack):
    return await shared_stack.start(app)


@pytest.fixture
def cli(api, shared_stack, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder of the test's own, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAYLINE_URL", shared_stack.url)

    async def run(*arguments, code=0, **options):
        arguments = list(map(str, arguments))
        result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result

    return run
