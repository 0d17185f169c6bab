"""Slurm's lists of names, such as c[01-04,07],login1."""

import re
from itertools import product
from math import prod

from eidola_par.errors import quoted

MAX_NAME_LENGTH = 255

_ITEM = re.compile(r"(?:[^,\[\]]++|\[[^\[\]]*+\])*+")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


class HostlistError(ValueError):
    """Text that is not a list of names."""


class TooManyNamesError(HostlistError):
    """A list that stands for more names than the caller has room for."""


def expand_hostlist(text: str, room: int) -> list[str]:
    names: list[str] = []
    position = 0
    while position < len(text):
        item = _ITEM.match(text, position)
        assert item is not None
        if text[item.end() : item.end() + 1] not in ("", ","):
            raise HostlistError(f"the brackets in {quoted(text[position:])} do not match")
        if item[0]:
            names += _expand(item[0], room - len(names))
        position = item.end() + 1
    return names


def _expand(item: str, room: int) -> list[str]:
    pieces = _BRACKETS.split(item)
    texts, brackets = pieces[::2], [_ranges(piece) for piece in pieces[1::2]]
    widest = sum(max(width for _, width in ranges) for ranges in brackets)
    if sum(map(len, texts)) + widest > MAX_NAME_LENGTH:
        raise HostlistError(f"{quoted(item)} is longer than the limit of {MAX_NAME_LENGTH} letters")
    if prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets) > room:
        raise TooManyNamesError
    choices = [[texts[0]]]
    for ranges, after in zip(brackets, texts[1:], strict=True):
        choices.append([f"{n:0{width}}{after}" for numbers, width in ranges for n in numbers])
    return ["".join(parts) for parts in product(*choices)]


def _ranges(text: str) -> list[tuple[range, int]]:
    """The numbers of each part, and the width to which they are padded."""
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not match or not numbers:
            raise HostlistError(f"{quoted(part)} is not a number or a rising range, such as 01-04")
        ranges.append((numbers, len(match[1])))
    return ranges
