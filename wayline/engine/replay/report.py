"""What a replay found and did."""

from collections.abc import Callable

from msgspec import Struct

Progress = Callable[[str, int, int], object]
"""Is told the work at hand, how much of it is done, and how much there is."""

LISTED = 1000


class Difference(Struct):
    task: str
    """Empty for a record that is no event."""
    field: str
    detail: str
    mended: bool = False

    def __str__(self) -> str:
        return f"{f'Task {self.task!r}, ' if self.task else ''}{self.field}: {self.detail}"


class Report(Struct):
    ok: bool = True
    """Whether no difference is left."""
    events: int = 0
    """Read from the log, copies included."""
    added: int = 0
    """Events written to the store that lacked them."""
    tasks: int = 0
    """Compared."""
    pending: int = 0
    """Events that were still on their way to the log."""
    found: int = 0
    mended: int = 0
    differences: list[Difference] = []
    """The first thousand of those found."""

    def note(self, difference: Difference) -> None:
        self.found += 1
        self.mended += difference.mended
        self.ok = self.found == self.mended
        if len(self.differences) < LISTED:
            self.differences.append(difference)


def quietly(work: str, done: int, total: int) -> None:
    pass
