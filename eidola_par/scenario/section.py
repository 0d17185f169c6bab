"""Reading typed values from one mapping of a document, with errors that name the place."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from eidola_par.errors import InputError, quoted, suggestion
from eidola_par.scenario.document import Node, Place
from eidola_par.scenario.units import Dimension, UnitError, parse_integer


class Section:
    """A mapping. A key without a default is required, and a null counts as left out.

    `resolved` collects what was read, defaults included, in a form that reads back the same.
    """

    def __init__(self, node: Node, key: str = "") -> None:
        self._place = replace(node.place, key=key)
        if not isinstance(node.value, dict | None):
            found = "a list" if isinstance(node.value, list) else quoted(node.value)
            raise self._place.error(f"expected lines of `key: value`, but found {found}")
        self._entries = node.value or {}
        self._defaults: dict[str, Node] = {}
        self.resolved: dict[str, Any] = {}

    def __contains__(self, key: str) -> bool:
        """Whether the user gave this key."""
        return key in self._entries and self._entries[key].value is not None

    def fall_back_on(self, defaults: Node) -> None:
        """Take the keys that are left out, here and in subsections, from another mapping."""
        if isinstance(defaults.value, dict):
            self._defaults = defaults.value | self._defaults

    def place(self, key: str) -> Place:
        """Where a key stands, or where its section does if it is absent."""
        place = self._entries[key].place if key in self._entries else self._place
        return replace(place, key=f"{self._place.key}.{key}" if self._place.key else key)

    def allow(self, keys: Collection[str]) -> None:
        """Refuse any other key. Call it first: a misspelt key also looks like a missing one."""
        for key, node in self._entries.items():
            if key not in keys:
                place = replace(node.place, key=self._place.key)
                raise place.error(f"unknown key {quoted(key)}", suggestion(key, keys))

    def refuse_unread(self, context: str) -> None:
        """Refuse keys that exist, but mean nothing beside the others."""
        for key in self._entries:
            if key in self and key not in self.resolved:
                fix = f"Remove it, or pass --set {self.place(key).key}=null."
                raise self.place(key).error(f"does not apply to {context}", fix)

    def is_mapping(self, key: str) -> bool:
        return isinstance(self._value(key), dict)

    def is_list(self, key: str) -> bool:
        return isinstance(self._value(key), list)

    def section(
        self, key: str, keys: Collection[str] | None = None, *, required: bool = True
    ) -> "Section":
        """A subsection, which may have only these keys."""
        if required and self._value(key) is None:
            raise self._missing(key)
        child = Section(self._entries.get(key, Node(None, self._place)), self.place(key).key)
        if key in self._defaults:
            child.fall_back_on(self._defaults[key])
        if keys is not None:
            child.allow(keys)
        self.resolved[key] = child.resolved
        return child

    def text(self, key: str, default: str | None = None) -> str:
        value = default if self._value(key) is None else self._value(key)
        if value is None:
            raise self._missing(key)
        if not isinstance(value, str):
            found = "a list" if isinstance(value, list) else "a mapping"
            raise self.place(key).error(f"expected one value, but found {found}")
        self.resolved[key] = value
        return value

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        """One of some names. Case, and ``-`` against ``_``, do not matter."""
        if default is None and self._value(key) is None:
            raise self._missing(key, f"Choose from: {', '.join(choices)}.")
        text = self.text(key, default)
        for choice in choices:
            if _plain(choice) == _plain(text):
                self.resolved[key] = choice
                return choice
        raise self.place(key).error(f"unknown value {quoted(text)}", suggestion(text, choices))

    def boolean(self, key: str, default: bool) -> bool:
        value = self.resolved[key] = self.choice(key, ("true", "false"), str(default)) == "true"
        return value

    def integer(self, key: str, low: int, high: int, default: int | None = None) -> int:
        text = self.text(key, None if default is None else str(default))
        value = self.resolved[key] = _integer(text, low, high, self.place(key))
        return value

    def integers(self, key: str, low: int, high: int) -> tuple[int, ...]:
        items = self._value(key)
        if not isinstance(items, list) or not all(isinstance(i.value, str) for i in items):
            raise self.place(key).error("expected a list of whole numbers, such as [0, 2]")
        values = [_integer(str(item.value), low, high, self.place(key)) for item in items]
        self.resolved[key] = values
        return tuple(values)

    def quantity(
        self, key: str, dimension: Dimension, low: int, high: int, default: str | None = None
    ) -> int:
        text = self.text(key, default)
        with _located(self.place(key)):
            value = dimension.parse(text)
        if value < low:
            raise self.place(key).error(f"{quoted(text)} is below the least, {dimension.show(low)}")
        if value > high:
            raise self.place(key).error(f"{quoted(text)} is past the limit, {dimension.show(high)}")
        return value

    def function(self, key: str) -> Callable[..., object] | None:
        """The function that a Python caller gave for a key, if it gave one."""
        original = self._entries[key].original
        return original if callable(original) else None

    def plain_mapping(self, key: str) -> dict[str, Any]:
        """Values of any type, for users' own code. Text that reads as a number becomes one."""
        if key not in self:
            return {}
        if not self.is_mapping(key):
            raise self.place(key).error("expected lines of `name: value`")
        value: dict[str, Any] = _plain_value(self._entries[key])
        self.resolved[key] = value
        return value

    def path(self, key: str, part: str | None = None) -> Path:
        """A file or folder that exists, named by the key's value or by a part of it."""
        text, place = part or self.text(key), self.place(key)
        try:
            path = place.folder / (Path(text).expanduser() if text[:2] == "~/" else text)
            path.stat()
            self.resolved[key] = str(path.resolve())
        except (OSError, ValueError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or "not a valid path"
            raise place.error(
                f"cannot read {str(place.folder / text)[:500]!r}: {cause}",
                "A path in a file starts from that file, and one in --set from here.",
            ) from None
        return path

    def _value(self, key: str) -> str | dict[str, Node] | list[Node] | None:
        node = self._entries[key] if key in self else self._defaults.get(key)
        return node.value if node else None

    def _missing(self, key: str, fix: str = "") -> InputError:
        return self.place(key).error("is missing", fix)


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _plain_value(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain_value(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_plain_value(item) for item in node.value]
    if node.value is None or isinstance(node.original, str | int | float):
        return node.original
    for read in (int, float, {"true": True, "false": False}.__getitem__):
        with suppress(ValueError, KeyError):
            return read(node.value.lower())
    return node.value


def _integer(text: str, low: int, high: int, place: Place) -> int:
    with _located(place):
        value = parse_integer(text)
    if not low <= value <= high:
        raise place.error(f"{value} is out of range: it must be from {low:,} to {high:,}")
    return value


@contextmanager
def _located(place: Place) -> Iterator[None]:
    try:
        yield
    except UnitError as error:
        raise place.error(*error.args) from None
