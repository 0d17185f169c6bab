"""The data files in topologies/."""

from functools import cache
from importlib import import_module
from pathlib import Path

from eidola_par.scenario.document import Node, parse_shipped

_ROOT = Path(import_module("eidola_par.topologies").__path__[0])


def shipped_names(folder: str = "") -> list[str]:
    names = (entry.name for entry in (_ROOT / folder).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


@cache
def read_shipped(name: str) -> Node:
    text = (_ROOT / f"{name}.yaml").read_text(encoding="utf-8")
    return parse_shipped(text, f"topologies/{name}.yaml")
