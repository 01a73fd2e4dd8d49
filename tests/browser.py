"""The Chromium that is on PATH, driven by Playwright."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

NAMES = ["chromium", "chromium-browser", "google-chrome"]


@asynccontextmanager
async def chromium():
    path = next(filter(None, map(shutil.which, NAMES)), None)
    assert path, f"None of {', '.join(NAMES)} is on PATH. Install one, as with `apt-get install chromium`."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        try:
            yield browser
        finally:
            await browser.close()


async def usable(page):
    """Wait until a view has been drawn from its data."""
    await page.locator("main:not([aria-busy])").wait_for()
