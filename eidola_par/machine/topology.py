"""What the rest of the simulator asks of a machine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eidola_par._core.images import Ints
from eidola_par.scenario.machine import LinkSpec, MachineSpec

UNGROUPED = -1


class Route(NamedTuple):
    """A component's way to the GPUs from `first_gpu` up to its next route's.

    Each `stride` destinations in a row share `width` equally good ports, taken in turn from
    `ports`, and from its start again when it runs out. So routes need no entry for each GPU.
    """

    first_gpu: int
    ports: Sequence[int]  # positions among the component's own
    stride: int = 1
    width: int = 1


class Isolation(IntEnum):
    """The widest class of traffic in which no two writes meet on a port."""

    NONE = 0
    NEIGHBOURS = 1  # each GPU writes to the next
    PERMUTATIONS = 2  # each GPU writes to one and hears from one
    ALL = 3


class Topology(ABC):
    """Components are numbered from 0, GPUs first. Each link has a port at either end.

    The methods that take a component let a rank build its own share and no more.
    """

    isolation = Isolation.NONE

    def __init__(self, spec: MachineSpec) -> None:
        self.spec = spec
        self.gpus = spec.gpus
        self.links: tuple[LinkSpec, ...] = (spec.link,)

    @abstractmethod
    def degrees(self) -> Ints:
        """The number of ports of each component."""

    @abstractmethod
    def far_ends(self, component: int) -> Sequence[int]:
        """The component that each of its ports leads to."""

    @abstractmethod
    def routes(self, component: int) -> Sequence[Route]:
        """In rising order, covering every GPU that it can be asked to reach."""

    def link_kinds(self, component: int) -> Sequence[int]:
        """For each of its ports, an index into `links`."""
        return [0] * len(self.far_ends(component))

    def switch_names(self) -> list[str]:
        return []

    def has_equal_paths(self) -> bool:
        """Whether routing ever has a choice."""
        return False

    def loads(self) -> Ints:
        """Each component's expected events under uniform traffic, in any unit."""
        return np.ones(len(self.degrees()), np.int64)

    def groupings(self) -> list[Ints]:
        """Ways to keep components on one rank, coarsest first: a group or UNGROUPED for each."""
        nodes = np.full(len(self.degrees()), UNGROUPED)
        nodes[: self.gpus] = np.arange(self.gpus) // self.spec.gpus_per_node
        return [nodes]

    def names(self) -> list[str]:
        return [f"gpu{gpu}" for gpu in range(self.gpus)] + self.switch_names()
