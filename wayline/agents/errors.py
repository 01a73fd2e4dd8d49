"""What an agent can raise, how other exceptions are sorted, and what an `on_error` agent is given."""

import random
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wayline.agents.providers import verdict_on
from wayline.core.errors import Invalid, Refused, shorten
from wayline.core.limits import check_seconds
from wayline.core.state import FailureKind, Fault

ErrorKind = Literal["transient", "business", "critical"]
FREE_THROTTLES = 20
"""After a step has waited this many times, a rate limit costs attempts, so that one that never lifts fails the step."""


class Fail(Exception):
    """The work cannot be done, and trying again would not help."""


class Critical(Exception):
    """Something that an operator must mend, such as bad credentials. It is not retried, and raises an alert metric."""


class Retry(Exception):
    """Run this step again after some seconds. It costs no attempt, and the wait holds no slot."""

    def __init__(self, reason: str = "it asked to be retried", *, after: float = 1.0) -> None:
        super().__init__(reason)
        self.after = check_seconds(after, "after")


Classifier = Callable[[BaseException], ErrorKind | Retry | None]


class Failure(BaseModel):
    """The input of an `on_error` agent."""

    kind: FailureKind
    type: str
    message: str
    traceback: str = ""
    agent: str = ""
    step: int = 0
    attempts: int = 0
    values: Any = None
    """For a gather: the values that had arrived, in its shape."""


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Waits `first` seconds after the first attempt and doubles that up to `longest`, each give or take `jitter`."""

    attempts: int = 5
    first: float = 1.0
    longest: float = 30.0
    jitter: float = 0.2

    def __post_init__(self) -> None:
        check_seconds(self.first, "first")
        check_seconds(self.longest, "longest")
        if self.attempts < 1 or not 0 <= self.jitter <= 1:
            raise Invalid(f"{self!r} is not a policy. Give at least 1 attempt, and a jitter from 0 to 1.")

    def delay(self, attempt: int) -> float | None:
        """The wait after a failed attempt, or None if it was the last."""
        if attempt >= self.attempts:
            return None
        wait = min(self.first * 2.0 ** min(attempt - 1, 64), self.longest)
        return wait * random.uniform(1 - self.jitter, 1 + self.jitter)


def classify(error: BaseException, classifiers: Sequence[Classifier], run: int = 0) -> ErrorKind | Retry:
    """`run` counts the times that the step was put back, which is twice for each wait."""
    if isinstance(error, Retry):
        return error
    if isinstance(error, Fail | Refused):
        return "business"
    if isinstance(error, Critical):
        return "critical"
    for classifier in classifiers:
        if kind := classifier(error):
            return kind
    if verdict := verdict_on(error):
        if verdict.kind != "throttled":
            return verdict.kind
        if (waits := run // 2) >= FREE_THROTTLES:
            return "transient"
        wait = verdict.wait or min(2.0**waits, 30.0)
        # Steps that were refused together would otherwise all come back together.
        return Retry(f"the provider's rate limit: {error}", after=wait * random.uniform(1, 1.2))
    if isinstance(error, BaseExceptionGroup):
        kinds = [classify(inner, classifiers, run) for inner in error.exceptions]
        return "critical" if "critical" in kinds else "business" if "business" in kinds else kinds[0]
    return "critical" if isinstance(error, PermissionError) else "transient"


def fault_of(error: BaseException, kind: FailureKind) -> Fault:
    report = traceback.TracebackException.from_exception(error)
    ours = str(Path(__file__).parent)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    trace = "".join(report.format()) if report.stack else ""
    return Fault(kind, type(error).__name__, storable(str(report), 4_000), storable(trace, 32_000))


def storable(text: str, limit: int) -> str:
    """An error's text cannot be refused, so what cannot be stored is cut or escaped."""
    return shorten(text, limit).encode(errors="backslashreplace").decode()
