"""Things that are joined, directly or through others."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def joined_groups(items: Iterable[T], pairs: Iterable[tuple[T, T]]) -> list[list[T]]:
    """Groups, and the members of each, keep the order of `items`."""
    leaders = {item: item for item in items}

    def leader(item: T) -> T:
        while leaders[item] != item:
            leaders[item] = leaders[leaders[item]]
            item = leaders[item]
        return item

    for a, b in pairs:
        leaders[leader(a)] = leader(b)
    groups: dict[T, list[T]] = {}
    for item in leaders:
        groups.setdefault(leader(item), []).append(item)
    return list(groups.values())
