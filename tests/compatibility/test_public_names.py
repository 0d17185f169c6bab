"""The public names are those listed in public_names/."""

from pathlib import Path

import public_surface
import pytest

LISTS = Path(__file__).with_name("public_names")
FINDERS = {
    "python": public_surface.python_names,
    "commands": public_surface.command_lines,
    "scenario": public_surface.scenario_keys,
    "json": public_surface.json_keys,
    "results": public_surface.results_columns,
}


def listed(kind):
    return set((LISTS / f"{kind}.txt").read_text().splitlines())


@pytest.mark.parametrize("kind", FINDERS)
def test_the_public_names_are_the_listed_ones(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found, file = set(FINDERS[kind]()), f"tests/compatibility/public_names/{kind}.txt"
    faults = {
        "Users rely on these, but they are gone or changed. Bring them back:": listed(kind) - found,
        f"These are new. If they are meant to be public, add them to {file}:": found - listed(kind),
    }
    lines = [line for text, names in faults.items() if names for line in (text, *sorted(names))]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


def test_every_command_that_prints_json_has_its_keys_listed():
    flags = (line.removeprefix("eidola ") for line in public_surface.command_lines())
    printing = {line.removesuffix(" --json") for line in flags if line.endswith(" --json")}
    with_keys = {line.partition(":")[0].partition(" --")[0] for line in listed("json")}
    assert printing == with_keys, "Add a call of the command to public_surface.py."
