"""The Python in the docs runs.

A page's blocks run in order in one module, and then its `test_*` functions. Before the first block that makes a client,
an API and a worker start for the page's `app`. A block with a title is an excerpt of that file, which has its own test.
"""

import ast
import asyncio
import inspect
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

from tests.stack import Stack

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```python(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run(code, module):
    result = eval(code, vars(module))
    if inspect.iscoroutine(result):
        asyncio.run(result)


def call(test):
    if inspect.iscoroutine(result := test()):
        asyncio.run(result)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
async def test_the_examples_run(page, servers, tmp_path, monkeypatch):
    text = page.read_text()
    module = ModuleType(f"docs_{page.stem.replace('-', '_')}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    stack = None
    try:
        for block in BLOCK.finditer(text):
            title, source = block.groups()
            if title:
                whole = (ROOT / title).read_text()
                assert source in whole or textwrap.indent(source, "    ") in whole, f"not an excerpt of {title}"
                continue
            if stack is None and "Client(" in source and hasattr(module, "app"):
                stack = await Stack(servers, tmp_path).__aenter__()
                await stack.start(module.app)
                monkeypatch.setenv("WAYLINE_URL", stack.url)
            padded = "\n" * text.count("\n", 0, block.start(2)) + source
            code = compile(padded, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            await asyncio.to_thread(run, code, module)
        for name, test in list(vars(module).items()):
            if name.startswith("test_"):
                await asyncio.to_thread(call, test)
    finally:
        if stack:
            await stack.__aexit__()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?://|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
