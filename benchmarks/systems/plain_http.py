"""One plain HTTP request for each task, with the same library for every system."""

from contextlib import asynccontextmanager

import aiohttp
import msgspec


@asynccontextmanager
async def poster():
    connector, headers = aiohttp.TCPConnector(limit=0), {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as session:

        async def post(url, body):
            async with session.post(url, data=msgspec.json.encode(body)) as response:
                return msgspec.json.decode(await response.read())

        yield post
