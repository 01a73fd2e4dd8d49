"""When an agent's circuit breaker opens, and for how long."""

import re
import socket
from dataclasses import dataclass

from wayline.core.errors import Invalid
from wayline.core.limits import check_seconds

# Client libraries share no base class for these, but they agree on the words.
_OUTAGE_NAME = re.compile(r"Connect|Timeout|Unavailable|Overloaded")
_OUTAGE_STATUS = (500, 502, 503, 504, 529)


@dataclass(frozen=True, slots=True)
class Breaker:
    """Opens when `failures` different steps in a row meet an outage on one worker, each within `window` seconds.

    A probe goes after `first` seconds, and then ever less often, up to `longest`. After `patience` seconds the steps
    spend their attempts as usual. `on` names more exceptions that mean an outage.
    """

    failures: int = 10
    window: float = 60.0
    first: float = 1.0
    longest: float = 10.0
    patience: float = 900.0
    on: type[BaseException] | tuple[type[BaseException], ...] = ()

    def __post_init__(self) -> None:
        seconds = [check_seconds(getattr(self, field), field) for field in ("window", "first", "longest", "patience")]
        kinds = self.on if isinstance(self.on, tuple) else (self.on,)
        if self.failures < 1 or not all(seconds) or not all(isinstance(kind, type) for kind in kinds):
            raise Invalid(f"{self!r} is not a breaker. Give positive numbers, and a tuple of exception types for on=.")

    def is_outage(self, error: BaseException | None, depth: int = 10) -> bool:
        """Whether a transient error says that a dependency is down, rather than that the code or the input is bad."""
        if error is None or not depth:
            return False
        if isinstance(error, BaseExceptionGroup) and all(self.is_outage(e, depth - 1) for e in error.exceptions):
            return True
        answer = getattr(error, "response", None)
        statuses = [getattr(source, field, None) for source in (error, answer) for field in ("status_code", "status")]
        return (
            isinstance(error, (self.on, socket.gaierror))
            or any(_OUTAGE_NAME.search(kind.__name__) for kind in type(error).__mro__)
            or any(type(status) is int and status in _OUTAGE_STATUS for status in statuses)
            or self.is_outage(error.__cause__ or error.__context__, depth - 1)
        )
