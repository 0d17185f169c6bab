"""A machine, built and shared among ranks. Many workloads can run on one in turn."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.machine.faults import FaultSchedule, fault_schedule
from eidola_par.machine.generators.table import build_topology
from eidola_par.machine.topology import Topology
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.setup.network import RankNetwork, build_network
from eidola_par.runtime.setup.split_switches import port_owners, split_switches
from eidola_par.runtime.setup.stages import partition_for
from eidola_par.scenario.load import Scenario


class Partition:
    """A machine divided among the ranks, which all construct it together.

    `topology` replaces the scenario's machine, and `schedule` its links' faults. `owners` gives
    each component's rank.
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
        if owners is None:
            owners = partition_for(scenario, self.topology, self.schedule, mpi.size)
        self.owners = owners
        self.gpus = np.flatnonzero(self.owners[: self.topology.gpus] == mpi.rank)
        self.network = self.network_with()
        self.has_equal_paths = mpi.combine(self.network.has_equal_paths, max)

    @cached_property
    def port_owners(self) -> Ints:
        """The rank that runs each port of the machine."""
        return port_owners(self.topology, split_switches(self.topology, self.schedule), self.owners)

    def working_ranks(self) -> Ints:
        return np.unique(self.owners[~split_switches(self.topology, self.schedule)])

    def network_with(self, planes: Collection[str] = ()) -> RankNetwork:
        return self.mpi.together(
            lambda: build_network(self.topology, self.schedule, self.owners, self.mpi.rank, planes)
        )
