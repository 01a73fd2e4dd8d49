"""A task's events and chunks, as many at a time as have arrived."""

from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from wayline.client.transport import Patience, Transport, lines
from wayline.core.errors import Unavailable
from wayline.core.values import decode
from wayline.core.views import EventList

_END = b"event: end"


async def event_pages(transport: Transport, id: str, after: int, follow: bool) -> AsyncGenerator[list[dict[str, Any]]]:
    path = ("tasks", id, "events")
    patience = Patience(transport.patience)
    newest: dict[tuple[int, int], int] = {}
    while follow:
        try:
            async with transport.open("GET", *path, query={"after": after}, accept="text/event-stream") as sse:
                patience.reset()
                async for arrived in lines(sse):
                    ended = _END in arrived
                    before = arrived[: arrived.index(_END)] if ended else arrived
                    items = [decode(line[6:]) for line in before if line.startswith(b"data: ")]
                    after = max([after, *(item.get("seq", 0) for item in items)])
                    yield [item for item in items if "seq" in item or _is_new(item, newest)]
                    if ended:
                        return
        except Unavailable as error:
            await patience.pause(error)
    while True:
        page = msgspec.json.decode(await transport.call("GET", *path, query={"after": after}), type=EventList)
        yield page.events
        if page.next is None:
            return
        after = page.next


def _is_new(chunk: dict[str, Any], newest: dict[tuple[int, int], int]) -> bool:
    """A stream that is resumed repeats the chunks since its last event."""
    run = chunk["step"], chunk["run"]
    if chunk["index"] <= newest.get(run, 0):
        return False
    newest[run] = chunk["index"]
    return True
