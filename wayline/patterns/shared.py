"""The values that several patterns use."""

from typing import Any, Generic, Literal

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

Goal = TypeVar("Goal", default=Any)
Value = TypeVar("Value", default=Any)


class Choice(BaseModel):
    """What an agent tells its pattern. Unknown fields are refused, so that one choice never passes for another."""

    model_config = ConfigDict(extra="forbid")


class Result(BaseModel, Generic[Value]):
    """The value of a pattern that has rounds."""

    value: Value
    ended: Literal["done", "limit", "timeout"]
    rounds: int


class Verdict(Choice):
    """What a critic or a voter says. A plain bool will do too."""

    ok: bool
    feedback: str = ""

    @staticmethod
    def of(said: "Verdict | bool") -> "Verdict":
        return Verdict(ok=said) if isinstance(said, bool) else said


class Turn(BaseModel):
    speaker: str
    said: Any
