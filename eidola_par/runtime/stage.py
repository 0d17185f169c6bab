"""A machine, built and shared among ranks. Many workloads can run on one in turn."""

from collections.abc import Collection

import numpy as np

from eidola_par._core.images import Ints
from eidola_par.machine.building import build_topology
from eidola_par.machine.schedule import schedule_of
from eidola_par.machine.topology import Topology
from eidola_par.runtime.partition import partition
from eidola_par.runtime.wiring import Wiring, wire
from eidola_par.scenario.load import Scenario
from eidola_par.team import Team


class Stage:
    """All ranks make one together. `topology` and `owners` replace the machine and partition."""

    def __init__(
        self,
        scenario: Scenario,
        team: Team,
        topology: Topology | None = None,
        owners: Ints | None = None,
    ) -> None:
        self.team = team
        self.topology = topology or team.together(lambda: build_topology(scenario.machine))
        self.schedule = team.together(lambda: schedule_of(scenario.faults, self.topology))
        self.owners = partition(self.topology, team.size) if owners is None else owners
        self.gpus = np.flatnonzero(self.owners[: self.topology.gpus] == team.rank)
        self.wiring = self.wired()
        self.has_equal_paths = team.combine(self.wiring.has_equal_paths, max)

    def wired(self, planes: Collection[str] = ()) -> Wiring:
        return self.team.together(
            lambda: wire(self.topology, self.schedule, self.owners, self.team.rank, planes)
        )
