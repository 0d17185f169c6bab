"""Random damage to a small file: to its bytes, its tokens, its lines or its structure."""

import copy
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

NUMBERS = [
    *(0, 1, -1, 2, 3, 7, 64, 255, 4097, 10**6, 2**31 - 1, 2**31, -(2**31) - 1, 2**32, 10**12),
    *(2**50, 10**18 - 1, 2**63 - 1, 2**63, 2**64 - 1, 10**30, 0.5, -0.0, 1e-30, 1e99, 1e308),
]
WORDS = [
    *("", " ", "x", "null", "true", "nan", "inf", "-inf", "1e999", "1e-999", "0x10", "1_0", "00"),
    *("1,5", "1.234", "1:0", "0..3", "3..0", "0..9999999", "[0-99999999]", "9" * 5000, "x" * 300),
    *(
        "0 B",
        "1 PiB",
        "1 ps",
        "0 ns",
        "1e99 s",
        "1 B/s",
        "0%",
        "...",
        "x/",
        "x.y",
        "*a",
        "&a",
        "<<",
    ),
    *("\0", "\t", "\r", "\n", "\x1b[0m", "\x85", "\u2028", "\ufeff", "\ud800", "\\ud800", "\\0"),
    *(
        "\u00b2",
        "\u0663",
        "\u0130",
        "\u017f",
        "\u00e9",
        "%s",
        "{0}",
        "[" * 2000,
        "{",
        "}",
        "'",
        '"',
    ),
]
OTHERS = [None, True, False, [], {}, [[]], [None], [-1], [0, 0], {"x": 1}, float("nan")]

_TOKEN = re.compile(rb"[0-9]+(?:\.[0-9]+)?|[A-Za-z_]+|\s+|.", re.DOTALL)


class Seed(NamedTuple):
    """A sound file. If it has a `tree` of lists and dicts, `encode` makes such a file of one."""

    name: str
    data: bytes
    tree: Any = None
    encode: Callable[[Any], bytes] = lambda tree: json.dumps(tree, indent=1).encode()
    is_hdf5: bool = False  # its bytes are only cut short: the HDF5 library can hang on others


def mutant(random, seed, seeds):
    """Return `seed` with a few changes. The other `seeds` lend their parts."""
    changes = random.choice([1, 1, 1, 1, 2, 3])
    if seed.is_hdf5 and random.random() < 0.2:
        return seed.data[: random.randrange(len(seed.data))]
    if seed.is_hdf5 or (seed.tree is not None and random.random() < 0.6):
        tree = copy.deepcopy(seed.tree)
        for _ in range(changes):
            _change_tree(random, tree, random.choice(seeds).tree)
        return seed.encode(tree)
    data = seed.data
    for _ in range(changes):
        change = random.choice([_change_bytes, _change_token, _change_token, _change_lines])
        data = change(random, data, random.choice(seeds).data) if data else data
    return data


def _rearrange(random, items, others):
    """Drop, repeat, move or borrow a run of items, or cut the list short."""
    at, to = random.randrange(len(items)), random.randrange(len(items))
    end = at + random.choice([1, 1, 1, 2, 8])
    match random.randrange(6):
        case 0:
            del items[at:end]
        case 1:
            items[at:at] = copy.deepcopy(items[at:end] * random.choice([1, 1, 1, 40]))
        case 2:
            items[at], items[to] = items[to], items[at]
        case 3:
            items[at:end] = [copy.deepcopy(random.choice(others))]
        case 4:
            items.insert(at, copy.deepcopy(random.choice(others)))
        case 5:
            del items[at:]
    return items


def _change_bytes(random, data, other):
    if random.random() < 0.5:
        return bytes(_rearrange(random, list(data), range(256)))
    at = random.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


def _change_token(random, data, other):
    tokens = _TOKEN.findall(data)
    numbers = [at for at, token in enumerate(tokens) if token[:1].isdigit()]
    choice = random.random()
    if choice < 0.25:
        return b"".join(_rearrange(random, tokens, _TOKEN.findall(other)))
    at = random.choice(numbers) if numbers and choice < 0.7 else random.randrange(len(tokens))
    old = tokens[at]
    new = str(random.choice(NUMBERS if choice < 0.6 else WORDS)).encode(errors="surrogatepass")
    if random.random() < 0.005:  # long enough to show work that grows with its square
        new = b"".join(tokens[at : at + random.choice([1, 1, 2, 3])])
        new *= 60_000 // len(new)
    elif random.random() < 0.2:  # everywhere, so that what refers to it still does
        return b"".join(new if token == old else token for token in tokens)
    tokens[at] = new
    return b"".join(tokens)


def _change_lines(random, data, other):
    return b"".join(_rearrange(random, data.splitlines(True), other.splitlines(True)))


def _slots(tree, path=()):
    """Yield each container and key in a tree, with the names that lead to the container."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key, path
        if isinstance(tree[key], dict | list):
            yield from _slots(tree[key], (*path, key) if isinstance(tree, dict) else path)


def _change_tree(random, tree, other):
    if not (slots := list(_slots(tree))):
        return
    holder, key, path = random.choice(slots)
    value, choice = holder[key], random.random()
    alike = [(h, k) for h, k, p in _slots(other or tree) if p == path and type(h) is type(holder)]
    if choice < 0.15:
        del holder[key]
    elif choice < 0.3 and isinstance(holder, list):
        _rearrange(random, holder, holder)
    elif choice < 0.45 and alike:
        lender, name = random.choice(alike)
        holder[name if isinstance(holder, dict) else key] = copy.deepcopy(lender[name])
    elif choice < 0.8 and isinstance(value, int | float):
        holder[key] = random.choice([*NUMBERS, *[value - 1, value + 1] * 4])
    elif choice < 0.8 and isinstance(value, str) and value:
        data = value.encode(errors="replace")
        holder[key] = _change_token(random, data, data).decode(errors="replace")
    else:
        holder[key] = copy.deepcopy(random.choice(random.choice([NUMBERS, WORDS, OTHERS])))
