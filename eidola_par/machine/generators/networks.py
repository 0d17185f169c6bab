"""Networks of switches that join nodes. On a generator, a node is one GPU and is its own NIC."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.machine.graph import LinkGraph
from eidola_par.machine.topology import UNGROUPED, Cabling, EcmpGroup, Isolation, Route, Topology
from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.shapes import Shape

S = TypeVar("S", bound=Shape)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hosts:
    """What a network joins."""

    nics: Ints  # the components, with a row for each node
    homes: tuple[tuple[int, ...], ...]  # for each GPU of a node, the node's NICs that it uses
    link: str  # the kind of the network's links
    first_switch: int

    @property
    def nodes(self) -> int:
        return len(self.nics)

    @property
    def gpus_per_node(self) -> int:
        return len(self.homes)

    def ecmp_down(self, nodes: int) -> tuple[EcmpGroup, ...]:
        """The ECMP groups of a switch whose first ports lead to the NICs of nodes in a row."""
        each = self.nics.shape[1]
        return tuple(
            tuple(node * each + nic for nic in home) for node in range(nodes) for home in self.homes
        )


class Network(ABC):
    """The switches are numbered from 0 here, and from `hosts.first_switch` in the machine."""

    switches: int
    keeps_neighbours_apart = False

    @abstractmethod
    def routes(self, switch: int, machine: LinkGraph) -> Sequence[Route]: ...

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def loads(self) -> np.ndarray:
        """Each switch's share of all packets, under uniform traffic."""

    def host_routes(self, switch: int, machine: LinkGraph) -> tuple[range, Sequence[Route]]:
        return range(0), ()

    def spreads(self) -> Ints:
        return np.ones(self.switches, np.int64)

    def tiers(self) -> Ints | None:
        """Of each switch, from 0, if no route turns from down to up."""
        return None

    def neighbourhoods(self) -> tuple[int, Ints]:
        """Return how many nodes in a row belong together, and the group of each switch."""
        return 1, np.full(self.switches, UNGROUPED)


class SwitchedTopology(Topology):
    """GPUs straight on a network."""

    def __init__(
        self, spec: MachineSpec, shape: S, build: Callable[[S, Hosts, Cabling], Network]
    ) -> None:
        cabling, gpus = Cabling(spec), np.arange(spec.gpus)[:, None]
        hosts = Hosts(nics=gpus, homes=((0,),), link="link", first_switch=spec.gpus)
        self._network = build(shape, hosts, cabling)
        super().__init__(spec, spec.gpus + self._network.switches, cabling)
        if self._network.keeps_neighbours_apart:
            self.isolation = Isolation.NEIGHBOURS

    def routes(self, component: int) -> Sequence[Route]:
        if component < self.gpus:
            return (Route(0, (0,)),)
        return self._network.routes(component - self.gpus, self)

    def host_routes(self, component: int) -> tuple[range, Sequence[Route]]:
        return self._network.host_routes(component - self.gpus, self)

    def network_switches(self) -> range:
        return range(self.gpus, self.components)

    def other_names(self) -> list[str]:
        return self._network.names()

    def spreads(self) -> Ints:
        return np.append(super().spreads()[: self.gpus], self._network.spreads())

    def loads(self) -> np.ndarray:
        return np.append(np.ones(self.gpus), self.gpus * self._network.loads())

    def tiers(self) -> Ints:
        tiers = super().tiers()
        if (of_switches := self._network.tiers()) is not None:
            tiers[self.gpus :] = 1 + of_switches
        return tiers

    def groupings(self) -> list[Ints]:
        size, switches = self._network.neighbourhoods()
        if size % self.spec.gpus_per_node:  # a node would straddle two groups
            return super().groupings()
        return [np.append(np.arange(self.gpus) // size, switches), *super().groupings()]
