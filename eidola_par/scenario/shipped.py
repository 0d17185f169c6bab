"""The data files in topologies/."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from eidola_par.scenario.document import Node, Place, parse_document

_ROOT = files("eidola_par.topologies")


def shipped_names(folder: str = "") -> list[str]:
    names = (entry.name for entry in (_ROOT / folder if folder else _ROOT).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


@cache
def read_shipped(name: str) -> Node:
    text = (_ROOT / f"{name}.yaml").read_text(encoding="utf-8")
    return parse_document(text, Place(f"topologies/{name}.yaml", Path()), with_lines=True)
