"""A name for all that decides a run's results: its scenario, the files it reads, the release."""

import json

from eidola_par.scenario.contents import content_of, hash_of
from eidola_par.scenario.load import Scenario
from eidola_par.version import VERSION


def fingerprint(scenario: Scenario) -> str:
    """Files count by their content, so a study keeps its fingerprints when its folder moves."""
    text = json.dumps(scenario.resolved, sort_keys=True, default=str)
    contents = []
    for path in scenario.input_files():
        contents.append(content_of(path))
        text = text.replace(json.dumps(str(path.resolve()))[1:-1], contents[-1])
    return hash_of(VERSION, text, *contents)
