"""A key that names a user's Python function."""

from collections.abc import Callable
from pathlib import Path

from eidola_par.errors import quoted
from eidola_par.scenario.section import Section


def read_function(
    section: Section, key: str
) -> tuple[str, Path | None, Callable[..., object] | None]:
    """Return its name, and either its file or the function itself."""
    text = section.text(key)
    if function := section.function(key):
        return text, None, function
    file, _, name = (part.strip() for part in text.rpartition(":"))
    if not file or not name.isidentifier():
        raise section.place(key).error(
            f"{quoted(text)} does not name a file and a function in it",
            f'Write, for example, "{key}s.py:my_{key}". From Python, pass the function itself.',
        )
    path = section.path(key, file)
    section.resolved[key] += f":{name}"
    return name, path, None
