"""Ideal machines, built from a few numbers."""

from collections.abc import Sequence

import numpy as np

from eidola_par._core.images import Ints
from eidola_par.machine.topology import UNGROUPED, Isolation, Route, Topology
from eidola_par.scenario.machine import MachineSpec

_ONLY_PORT = (Route(0, (0,)),)


class Star(Topology):
    """Every GPU on one switch."""

    isolation = Isolation.PERMUTATIONS

    def degrees(self) -> Ints:
        return np.append(np.ones(self.gpus, np.int64), self.gpus)

    def far_ends(self, component: int) -> Sequence[int]:
        return (self.gpus,) if component < self.gpus else range(self.gpus)

    def routes(self, component: int) -> Sequence[Route]:
        return _ONLY_PORT if component < self.gpus else (Route(0, range(self.gpus)),)

    def switch_names(self) -> list[str]:
        return ["switch0"]

    def loads(self) -> Ints:
        return self.degrees()


class Ring(Topology):
    """GPUs forward, the shorter way round, and upwards if both ways are as long."""

    isolation = Isolation.NEIGHBOURS

    def degrees(self) -> Ints:
        return np.full(self.gpus, min(2, self.gpus - 1))

    def far_ends(self, component: int) -> Sequence[int]:
        return ((component + 1) % self.gpus, (component - 1) % self.gpus)[: self.gpus - 1]

    def routes(self, component: int) -> Sequence[Route]:
        if self.gpus <= 2:
            return _ONLY_PORT[: self.gpus - 1]
        up, down = (0,), (1,)
        turn = component + self.gpus // 2 + 1  # the first GPU that is nearer downwards
        if turn <= self.gpus:
            return Route(0, down), Route(component, up), Route(turn, down)
        return Route(0, up), Route(turn - self.gpus, down), Route(component, up)


class FullMesh(Topology):
    """A link between every two GPUs."""

    isolation = Isolation.ALL

    def degrees(self) -> Ints:
        return np.full(self.gpus, self.gpus - 1)

    def far_ends(self, component: int) -> Sequence[int]:
        return [*range(component), *range(component + 1, self.gpus)]

    def routes(self, component: int) -> Sequence[Route]:
        below = Route(0, range(component))
        above = Route(component + 1, range(component, self.gpus - 1))
        return [route for route in (below, above) if route.ports]


class LeafSpine(Topology):
    """GPUs fill the leaves in order, and each leaf has one link to each spine."""

    isolation = Isolation.NEIGHBOURS

    def __init__(self, spec: MachineSpec) -> None:
        super().__init__(spec)
        self._per_leaf = spec.gpus_per_leaf
        self._leaves = -(-spec.gpus // spec.gpus_per_leaf)
        first_spine = self.gpus + self._leaves
        self._spines = range(first_spine, first_spine + spec.spines)

    def degrees(self) -> Ints:
        spines = len(self._spines)
        return np.concatenate(
            [np.ones(self.gpus, np.int64), self._leaf_sizes() + spines, [self._leaves] * spines]
        )

    def far_ends(self, component: int) -> Sequence[int]:
        if component < self.gpus:
            return (self.gpus + component // self._per_leaf,)
        if component in self._spines:
            return range(self.gpus, self.gpus + self._leaves)
        return [*self._gpus_of(component), *self._spines]

    def routes(self, component: int) -> Sequence[Route]:
        if component < self.gpus:
            return _ONLY_PORT
        if component in self._spines:
            return (Route(0, range(self._leaves), stride=self._per_leaf),)
        own = self._gpus_of(component)
        up = range(len(own), len(own) + len(self._spines))
        return (
            Route(0, up, width=len(up)),
            Route(own.start, range(len(own))),
            Route(own.stop, up, width=len(up)),
        )

    def switch_names(self) -> list[str]:
        leaves = [f"leaf{leaf}" for leaf in range(self._leaves)]
        return leaves + [f"spine{spine}" for spine in range(len(self._spines))]

    def has_equal_paths(self) -> bool:
        return self._leaves > 1 and len(self._spines) > 1

    def loads(self) -> Ints:
        spines = len(self._spines)  # the unit is a spine's share of one GPU's traffic
        return np.concatenate(
            [np.full(self.gpus, spines), 2 * spines * self._leaf_sizes(), [self.gpus] * spines]
        )

    def groupings(self) -> list[Ints]:
        if self._per_leaf % self.spec.gpus_per_node:  # a node would straddle two leaves
            return super().groupings()
        gpus = np.arange(self.gpus) // self._per_leaf
        leaves = np.concatenate([gpus, np.arange(self._leaves), [UNGROUPED] * len(self._spines)])
        return [leaves, *super().groupings()]

    def _leaf_sizes(self) -> Ints:
        return np.bincount(np.arange(self.gpus) // self._per_leaf)

    def _gpus_of(self, leaf: int) -> range:
        first = (leaf - self.gpus) * self._per_leaf
        return range(first, min(first + self._per_leaf, self.gpus))


_GENERATORS: dict[str, type[Topology]] = {
    "star": Star,
    "ring": Ring,
    "full-mesh": FullMesh,
    "leaf-spine": LeafSpine,
}


def build_topology(spec: MachineSpec) -> Topology:
    return _GENERATORS[spec.topology](spec)
