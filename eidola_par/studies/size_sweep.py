"""One collective at many sizes, on a machine that is built once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eidola_par.runtime.simulation import Simulation
from eidola_par.runtime.stage import Stage
from eidola_par.scenario.collectives import CollectiveSpec
from eidola_par.scenario.load import Override, Scenario, load_scenario
from eidola_par.team import Team


class Point(NamedTuple):
    size_bytes: int
    time_ps: int
    algorithm: str
    protocol: str
    channels: int


def collective_scenario(topology: str, op: str, overrides: Sequence[Override]) -> Scenario:
    workload = {"kind": "collective", "op": op, "size": "0 B"}
    source = {"version": 1, "machine": {"topology": topology}, "workload": workload}
    return load_scenario(source, overrides)


class SizeSweep:
    """All ranks make one together, and ask for the same sizes."""

    def __init__(self, scenario: Scenario, team: Team) -> None:
        self.scenario, self.stage = scenario, Stage(scenario, team)
        self.warnings: dict[str, None] = {}  # in the order that they came

    def at(self, size_bytes: int) -> Point:
        job = self.scenario.jobs[0]
        assert isinstance(job.workload, CollectiveSpec)
        calls = tuple(replace(call, size_bytes=size_bytes) for call in job.workload.calls)
        job = replace(job, workload=replace(job.workload, calls=calls))
        simulation = Simulation(replace(self.scenario, jobs=(job,)), self.stage)
        self.warnings |= dict.fromkeys(simulation.warnings)
        table = simulation.jobs[0].workload.tables["collectives"]
        algorithm, protocol, channels = (table[key][0] for key in Point._fields[2:])
        time_ps = simulation.time_ps()
        return Point(size_bytes, time_ps, str(algorithm), str(protocol), int(str(channels)))
