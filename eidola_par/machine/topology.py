"""What the rest of the simulator asks of a machine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eidola_par._core.arrays import Ints
from eidola_par.limits import MAX_PORTS
from eidola_par.machine.graph import LinkGraph
from eidola_par.scenario.links import MOST_RATE, LinkSpec
from eidola_par.scenario.machine import MachineSpec

UNGROUPED = -1

# Equally good ports, as positions among a component's own. The routing policy picks one of them.
if TYPE_CHECKING:
    from eidola_par.machine.ethernet import Ethernet

EcmpGroup = int | range | tuple[int, ...]


class Route(NamedTuple):
    """How a component reaches the GPUs from `first_gpu` up to its next route's.

    Each `stride` destinations in a row take the next of the `ecmp_groups`, which start again when
    they run out. So routes need no entry for each GPU, and components can share their groups.
    """

    first_gpu: int
    ecmp_groups: range | tuple[EcmpGroup, ...]
    stride: int = 1
    by_source: bool = False  # the sending GPU's number picks the group instead


class Isolation(IntEnum):
    """The widest class of traffic in which no two writes meet on a port."""

    NONE = 0
    NEIGHBOURS = 1  # each GPU writes to the next
    PERMUTATIONS = 2  # each GPU writes to one and hears from one
    ALL = 3


class Cabling:
    """Collects the links of a machine."""

    def __init__(self, spec: MachineSpec) -> None:
        self._spec = spec
        self._count = 0
        self.links: dict[LinkSpec, int] = {}
        self.rows = [np.empty((0, 3), np.int32)]  # the two ends, and the kind

    def expect(self, count: int) -> None:
        """Refuse too many links before they take memory."""
        if (ports := 2 * (self._count + count)) > MAX_PORTS:
            raise self._spec.place.error(
                f"the machine would have {ports:,} ports or more, past the limit of {MAX_PORTS:,}"
            )

    def join(self, a: ArrayLike, b: ArrayLike, kind: str, width: int = 1) -> None:
        """Join each of `a` to its partner in `b`, as NumPy broadcasts them."""
        link = self._spec.links[kind]
        link = replace(link, bytes_per_s=min(link.bytes_per_s * width, MOST_RATE))
        count = np.broadcast(a, b).size
        self.expect(count)
        if count:
            self._count += count
            columns = np.broadcast_arrays(a, b, self.links.setdefault(link, len(self.links)))
            self.rows.append(np.stack(columns, axis=-1, dtype=np.int32).reshape(-1, 3))


class Topology(LinkGraph, ABC):
    """Components are numbered from 0, GPUs first.

    Every rank holds a few numbers for each link, and asks for the routes of its own components.
    With finite buffers, a turn from lower numbers back to higher ones takes a virtual channel, so
    numbers rise towards the top of a network.
    """

    isolation = Isolation.NONE
    nics = 0

    def __init__(self, spec: MachineSpec, components: int, cabling: Cabling) -> None:
        rows = np.concatenate(cabling.rows)
        super().__init__(components, rows[:, :2])
        self.spec, self.gpus = spec, spec.gpus
        self.kinds = rows[:, 2]
        self.links = tuple(cabling.links or spec.links.values())

    @abstractmethod
    def routes(self, component: int) -> Sequence[Route]:
        """A component's routes, rising from GPU 0. An unused ECMP group may be empty."""

    def plane_routes(self, component: int, plane: str) -> Sequence[Route]:
        """The routes of writes that keep off the links between GPUs, or that go by the network."""
        return self.routes(component)

    def alike(self, components: Ints) -> tuple[Ints, Ints]:
        """For each, a component with the same routes, and by how many GPUs to move those on.

        The first route of a plane begins at GPU 0 all the same.
        """
        return components, 0 * components

    def host_routes(self, component: int) -> tuple[range, Sequence[Route]]:
        """Some GPUs, and longer routes that their writes may take from here. Most have none."""
        return range(0), ()

    def network_switches(self) -> range:
        return range(0)

    def combining_switches(self) -> Sequence[int]:
        """The switches that can reduce and multicast."""
        return ()

    def other_names(self) -> list[str]:
        """The names of the components that are not GPUs."""
        return []

    def spreads(self) -> Ints:
        """For each component. Under static routing, so many destinations in a row share a port."""
        return np.ones(self.components, np.int64)

    def loads(self) -> np.ndarray:
        """Each component's expected events under uniform traffic, in any unit."""
        return np.where(np.arange(self.components) < self.gpus, 1, self.degrees())

    def nodes(self) -> Ints:
        """Each component's node, or UNGROUPED."""
        nodes = np.full(self.components, UNGROUPED)
        nodes[: self.gpus] = np.arange(self.gpus) // self.spec.gpus_per_node
        return nodes

    def groupings(self) -> list[Ints]:
        """Ways to keep components on one rank, coarsest first: a group or UNGROUPED for each."""
        return [self.nodes()]

    def leaf_groupings(self) -> list[Ints]:
        """Coarser ones, which keep whole nodes with their leaves, if `groupings` does not."""
        return []

    def tiers(self) -> Ints:
        """Each component's height in a tree whose routes never turn from down to up, or else 0."""
        return np.zeros(self.components, np.int64)

    def latency_ps(self, link: LinkSpec, *, to_switch: bool) -> int:
        return link.latency_ps + self.spec.switch_latency_ps * to_switch

    def port_latencies_ps(self) -> Ints:
        table = [self.latency_ps(link, to_switch=to) for link in self.links for to in (False, True)]
        return np.take(table, 2 * self.kinds[self.port_links] + (self.far >= self.gpus))

    def domains(self) -> Ints:
        """A number for each GPU. Writes within a domain take links that no other writes use."""
        return np.arange(self.gpus) * (self.isolation < Isolation.ALL)

    @cached_property
    def ethernet(self) -> "Ethernet | None":
        """None unless the scenario chooses such a transport, and a link has it."""
        if self.spec.transport is None:
            return None
        from eidola_par.machine.ethernet import Ethernet

        ethernet = Ethernet(self, self.spec.transport)
        return ethernet if ethernet.exists else None

    def nic_domains(self) -> Ints:
        """For each GPU, a number that it shares with those that it reaches without a NIC.

        It is empty if all reach each other so.
        """
        return self.groupings()[0][: self.gpus if self.nics else 0].astype(np.int64)

    def names(self) -> list[str]:
        return [f"gpu{gpu}" for gpu in range(self.gpus)] + self.other_names()


def listed(ports: EcmpGroup) -> Sequence[int]:
    return (ports,) if isinstance(ports, int) else ports
