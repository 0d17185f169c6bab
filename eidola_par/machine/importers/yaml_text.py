"""A machine file's text. Nothing from a dump can become more than a value or a comment."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from eidola_par.machine.importers.draft import printable

_WIDTH = 100
_PLAIN = re.compile(r"[A-Za-z_][\w.-]*(?: [\w.-]+)*|[0-9.]+(?: [A-Za-z/]+|%)", re.ASCII)
_WORDS = {"null", "true", "false", "yes", "no", "on", "off"}


def comment(text: str, bullet: str = "") -> str:
    first, later = f"# {bullet}", f"# {' ' * len(bullet)}"
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
    )


def block_lines(content: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A line for each key, and for each item of a list of mappings."""
    for key, value in content.items():
        start = f"{indent}{_flow(key)}:"
        if isinstance(value, dict) and any(isinstance(v, dict | list) for v in value.values()):
            yield start
            yield from block_lines(value, indent + "  ")
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield start
            yield from (f"{indent}  - {_flow(item)}" for item in value)
        else:
            yield f"{start} {_flow(value)}"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    return yaml.safe_dump(value, default_style='"', width=2**30).strip()
