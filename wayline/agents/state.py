"""`ctx.state`: one step's view of the blackboard, which notes what it reads and holds back what it writes."""

from typing import TYPE_CHECKING, Any, NoReturn

from wayline.core.blackboard import Board
from wayline.core.commands import Write
from wayline.core.errors import Invalid
from wayline.core.values import decode, encode
from wayline.encoding import to_json

_ABSENT: Any = object()
_IMMUTABLE = (str, int, float, type(None))


class State:
    """The task's shared state: JSON values under string keys. Writes settle with the outcome or not at all."""

    def __init__(self, board: Board) -> None:
        self.reads: dict[str, int] = {}
        self._board = board
        self._writes: dict[str, list[Write]] = {}
        self._held: dict[str, Any] = {}
        self._assigned: set[str] = set()
        # Values that were handed out and are not the key's own, each with how it looked then.
        self._defaults: dict[str, list[tuple[Any, str]]] = {}
        self._peeked: dict[str, list[tuple[Any, str]]] = {}

    def __getitem__(self, key: str) -> Any:
        if (value := self._read(key)) is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: str) -> bool:
        return self._read(key) is not _ABSENT

    def __iter__(self) -> Any:
        raise Invalid("The blackboard cannot be listed. Keep what belongs together in one dict or list under a key.")

    def __setitem__(self, key: str, value: Any) -> None:
        self._set(_checked(key), value)
        self._assigned.add(key)

    def __delitem__(self, key: str) -> NoReturn:
        raise Invalid(f"state[{key!r}] cannot be deleted. Set it to None.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in ("update", "setdefault", "pop", "clear", "keys", "values", "items"):
                raise Invalid(f"state.{name} does not exist. Use state[key], get, peek, append or add.")
            raise AttributeError(name)

    def get(self, key: str, default: Any = None) -> Any:
        if (value := self._read(key)) is not _ABSENT:
            return value
        if not isinstance(default, _IMMUTABLE):
            self._defaults.setdefault(key, []).append((default, repr(default)))
        return default

    def peek(self, key: str, default: Any = None) -> Any:
        """Read without depending on the value: the step does not run again if it has changed."""
        self._adopt_default(_checked(key))
        value = self._held[key] if key in self._held else self._compute(key)
        value = default if value is _ABSENT else value
        if not isinstance(value, _IMMUTABLE) and value is not self._held.get(key):
            self._peeked.setdefault(key, []).append((value, repr(value)))
        return value

    def append(self, key: str, value: Any) -> None:
        """Add to the end of a list. It never conflicts with another step."""
        self._write(Write("append", _checked(key), to_json(value, f"state[{key!r}]", typed=False)))

    def add(self, key: str, amount: float) -> None:
        """Add to a number. It never conflicts with another step."""
        if type(amount) not in (int, float):
            raise Invalid(f"state.add({key!r}) got {amount!r}. Give it an int or a float.")
        self._write(Write("add", _checked(key), to_json(amount, f"state[{key!r}]")))

    def writes(self) -> list[Write]:
        """Everything to save, values that were changed in place included."""
        for key, defaults in self._defaults.items():
            self._adopt_default(key)
            if key not in self._assigned and any(value is not self._held[key] for value in _changed(defaults)):
                raise Invalid(f"The default of state.get({key!r}) was changed in place. Assign it to the key.")
        for key, peeked in self._peeked.items():
            if key not in self._assigned and _changed(peeked):
                raise Invalid(
                    f"The value of state.peek({key!r}) was changed in place. Copy it, or read state[{key!r}]."
                )
        for key, value in list(self._held.items()):
            if isinstance(value, list | dict):
                now = to_json(value, f"state[{key!r}]", typed=False)
                if bytes(now) != encode(self._compute(key)):
                    self._writes[key] = [Write("set", key, now)]
        return [write for writes in self._writes.values() for write in writes]

    def _read(self, key: str) -> Any:
        if _checked(key) not in self._held:
            self.reads[key] = self._board[key][0] if key in self._board else 0
            self._held[key] = self._compute(key)
        self._adopt_default(key)
        return self._held[key]

    def _set(self, key: str, value: Any) -> None:
        self._writes[key] = [Write("set", key, to_json(value, f"state[{key!r}]", typed=False))]
        self._held[key] = value

    def _adopt_default(self, key: str) -> None:
        """After `state.get(key, []).append(x)`, the key holds that list."""
        if key in self._defaults and self._held[key] is _ABSENT and (changed := _changed(self._defaults[key])):
            self._set(key, changed[0])

    def _write(self, write: Write) -> None:
        self._adopt_default(write.name)
        if write.name in self._held:
            self._held[write.name] = _after(self._held[write.name], write)
        self._writes.setdefault(write.name, []).append(write)

    def _compute(self, key: str) -> Any:
        value = decode(self._board[key][1]) if key in self._board and not self._is_set(key) else _ABSENT
        for write in self._writes.get(key, ()):
            value = _after(value, write)
        return value

    def _is_set(self, key: str) -> bool:
        return key in self._writes and self._writes[key][0].op == "set"


def _changed(seen: list[tuple[Any, str]]) -> list[Any]:
    return [value for value, before in seen if repr(value) != before]


def _after(value: Any, write: Write) -> Any:
    given = decode(write.value)
    if write.op == "set":
        return given
    if write.op == "add" and (value is _ABSENT or type(value) in (int, float)):
        return given if value is _ABSENT else value + given
    if write.op == "append" and (value is _ABSENT or isinstance(value, list)):
        value = [] if value is _ABSENT else value
        value.append(given)
        return value
    raise Invalid(f"state.{write.op}({write.name!r}) does not fit the {type(value).__name__} there. Use another key.")


def _checked(key: str) -> str:
    if type(key) is not str:
        raise Invalid(f"{key!r} cannot be a key of the blackboard. Use a string.")
    if not key.isascii():
        to_json(key, "A key of the blackboard")
    return key
