"""The earlier versions of an agent's input, and the functions that bring each up to the next."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_type_hints

from msgspec import Raw

from wayline.agents.contract import Contract
from wayline.core.errors import Invalid
from wayline.encoding import to_json


class Upgrade:
    def __init__(self, function: Callable[[Any], Any], owner: str) -> None:
        self.function = function
        self._owner = owner
        self._parameters = list(inspect.signature(function).parameters)
        if inspect.iscoroutinefunction(function) or len(self._parameters) != 1:
            raise Invalid(f"{owner} has an upgrade of the wrong form. Make it a plain `def` that takes the old input.")

    @cached_property
    def input(self) -> Contract:
        try:
            hints = get_type_hints(self.function, include_extras=True)
        except NameError as error:
            raise Invalid(f"{self._owner}: {error}. Define it at the top level of the file.") from None
        return Contract(hints.get(self._parameters[0], Any), self._owner)


def upgraded(data: Raw, version: int, upgrades: dict[int, Upgrade], current: Contract) -> Any:
    """Read an input as the version that its step carries, and pass it through each upgrade from there on.

    A value that does not fit that version may fit another. This happens at a `then`: its version was fixed when the
    join was opened, and the agent that makes the value may have been deployed long before or after.
    """
    chain = [upgrades[each] for each in sorted(upgrades)]
    contracts = [*(upgrade.input for upgrade in chain), current]
    start = sum(each < version for each in upgrades)
    misfits = []
    for index in dict.fromkeys([start, *reversed(range(len(contracts)))]):
        try:
            value = contracts[index].load(data)
        except Invalid as misfit:
            misfits.append(misfit)
            continue
        for upgrade, following in zip(chain[index:], contracts[index + 1 :], strict=True):
            value = following.load(to_json(upgrade.function(value), following.owner))
        return value
    raise misfits[0]
