"""A limit: slots, a rate or both, shared by all workers."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from wayline.core.errors import Invalid, shorten
from wayline.core.limits import SECONDS
from wayline.core.tickets import Resource

_LONGEST_NAME = 1000
_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_UNITS |= {"d": 86_400, "day": 86_400}
_RATE = re.compile(r"\s*(\d{1,12})\s*/\s*(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")

Key = str | Callable[[Any], str | int]


class Limit:
    """Made by `app.limit`, and given to agents in `uses=`."""

    def __init__(self, name: str, slots: int | None, rate: str | None, key: Key | None) -> None:
        self.name = check_name(name, "A limit's name")
        if slots is None and rate is None:
            raise Invalid(f'Limit {name!r} limits nothing. Give it slots=1, rate="500/min" or both.')
        if slots is not None and (type(slots) is not int or slots < 1):
            raise Invalid(f"Limit {name!r} has slots={slots!r}. Give a whole number of at least 1.")
        if not (key is None or isinstance(key, str) or callable(key)):
            raise Invalid(f"Limit {name!r} has key={key!r}. Give the name of a field of the input, or a function.")
        self.key = key
        self.resource = Resource(name, None, slots, *(_read_rate(name, rate) if rate is not None else (None, 0.0)))

    def __repr__(self) -> str:
        return f"<limit {self.name!r}>"

    def for_input(self, input: Any) -> Resource:
        try:
            if callable(self.key):
                key = self.key(input)
            else:
                key = input[self.key] if isinstance(input, Mapping) else getattr(input, str(self.key))
        except Exception as error:
            raise Invalid(
                f"The key of limit {self.name!r} cannot be had from this input: {error!r}. Check its key=."
            ) from error
        if key is None or (type(key).__str__ is object.__str__ and not isinstance(key, int)):
            raise Invalid(f"The key of limit {self.name!r} is a {type(key).__name__}. Make it a string or an int.")
        return replace(self.resource, key=check_name(str(key), f"The key of limit {self.name!r}"))


def check_name(name: object, what: str) -> str:
    if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and not re.search("[\ud800-\udfff]", name):
        return name
    raise Invalid(f"{what} is {shorten(repr(name), 60)}. Give a string of 1 to {_LONGEST_NAME:,} valid characters.")


def _read_rate(name: str, rate: object) -> tuple[int, float]:
    found = _RATE.fullmatch(str(rate).lower())
    # Only whole words have plurals, or "ms" would be read as minutes.
    unit = found and _UNITS.get(found[3].removesuffix("s") if len(found[3]) > 3 else found[3])
    if found and unit and int(found[1]) and 0 < (period := float(found[2] or 1) * unit) <= SECONDS:
        return int(found[1]), period
    raise Invalid(f'Limit {name!r} has rate={rate!r}. Write it as "500/min", "10/s", "3/10s", "100/h" or "1000/day".')
