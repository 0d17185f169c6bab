"""A machine, built and shared among ranks. Many workloads can run on one in turn."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.machine.faults import FaultSchedule, fault_schedule
from eidola_par.machine.generators.table import build_topology
from eidola_par.machine.topology import Topology
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.setup.leads import Leads, find_leads
from eidola_par.runtime.setup.network import RankNetwork, build_network
from eidola_par.runtime.setup.split_switches import SPLIT
from eidola_par.runtime.setup.stages import partition_for
from eidola_par.scenario.load import Scenario


class Partition:
    """A machine divided among the ranks, which all construct it together.

    `topology` replaces the scenario's machine, and `schedule` its links' faults. `owners` gives
    each component's rank, or SPLIT.
    """

    def __init__(
        self,
        scenario: Scenario,
        mpi: MpiComm,
        topology: Topology | None = None,
        owners: Ints | None = None,
        schedule: FaultSchedule | None = None,
    ) -> None:
        self.mpi = mpi
        self.topology = topology or mpi.together(lambda: build_topology(scenario.machine))
        self.schedule = schedule or mpi.together(
            lambda: fault_schedule(scenario.faults, self.topology)
        )
        self._scenario = scenario
        self.owners = self.owners_among(mpi.size) if owners is None else owners
        self.gpus = np.flatnonzero(self.owners[: self.topology.gpus] == mpi.rank)
        self.network = self.network_with()
        self.has_equal_paths = mpi.combine(self.network.has_equal_paths, max)

    @cached_property
    def leads(self) -> Leads | None:
        """All ranks first ask for them together."""
        return self.mpi.together(lambda: find_leads(self.topology, self.schedule, self.owners))

    def owners_among(self, ranks: int) -> Ints:
        """Each component's rank, if there were so many. Spare ranks get nothing."""
        if ranks == 1:
            return np.zeros(self.topology.components, np.int64)
        return partition_for(self._scenario, self.topology, self.schedule, ranks)

    def port_ranks(self, ports: Ints) -> Ints:
        near = np.searchsorted(self.topology.first_ports, ports, "right") - 1
        return self.owners[np.where(self.owners[near] == SPLIT, self.topology.far[ports], near)]

    def network_with(self, planes: Collection[str] = ()) -> RankNetwork:
        machine = self.topology, self.schedule, self.owners
        return self.mpi.together(lambda: build_network(*machine, self.mpi.rank, planes))


def working_ranks(owners: Ints) -> Ints:
    return np.flatnonzero(np.bincount(owners[owners != SPLIT]))
