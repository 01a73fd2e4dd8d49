"""The small rows of a task that are not steps. Each is found by (group, name), and a group can be read whole."""

from msgspec import Raw

from wayline.core.state import Path, Stored
from wayline.core.values import NOTHING, digest, encode

Key = tuple[str, str]
STATE = "state"


class Writer(Stored, frozen=True):
    step: int
    agent: str
    path: Path = ()


class Cell(Stored, frozen=True, tag="cell", tag_field="kind"):
    """A blackboard key. Its value is `value` followed by `items` appended rows."""

    name: str
    version: int
    value: Raw = NOTHING
    items: int = 0
    size: int = 0
    hash: int = 0
    writers: tuple[Writer, ...] = ()

    @property
    def key(self) -> Key:
        return cell_key(self.name)


class Item(Stored, frozen=True, tag="item", tag_field="kind"):
    """One value appended to a blackboard key."""

    name: str
    index: int
    value: Raw = NOTHING

    @property
    def key(self) -> Key:
        return item_key(self.name, self.index)


class Branch(Stored, frozen=True, tag="branch", tag_field="kind"):
    """The value of one branch of a gather that is still open."""

    join: int
    slot: int
    value: Raw = NOTHING

    @property
    def key(self) -> Key:
        return branch_group(self.join), str(self.slot)


class Queued(Stored, frozen=True, tag="queued", tag_field="kind"):
    """A place in one of the task's queues: early messages, waiting receivers or colliding steps."""

    queue: str
    index: int
    value: Raw = NOTHING

    @property
    def key(self) -> Key:
        return self.queue, str(self.index)


class Sent(Stored, frozen=True, tag="sent", tag_field="kind"):
    """The id of a message that was accepted, and a digest of its body."""

    id: str
    value: Raw = NOTHING

    @property
    def key(self) -> Key:
        return "sent", digest(self.id.encode())


class Call(Stored, frozen=True, tag="call", tag_field="kind"):
    """The result of a `ctx.once`. It belongs to one step, or with step 0 to the whole task."""

    step: int
    id: str
    name: str
    value: Raw = NOTHING

    @property
    def key(self) -> Key:
        return call_group(self.step), self.id


Entry = Cell | Item | Branch | Queued | Sent | Call


def cell_key(name: str) -> Key:
    # A digest, because a name is users' text: it may be long, hold a NUL or be confidential.
    return STATE, digest(encode(name))


def item_key(name: str, index: int) -> Key:
    return STATE, item_name(cell_key(name)[1], index)


def item_name(cell: str, index: int) -> str:
    return f"{cell}.{index}"


def branch_group(join: int) -> str:
    return f"branches{join}"


def call_group(step: int) -> str:
    return f"calls{step}"
