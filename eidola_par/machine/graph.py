"""Components and the two-way links between them, with shortest paths."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints

BLOCKED = 2**29  # the cost of a port that may not be used, and the distance beyond reach

_CELLS_AT_ONCE = 2**22
_ROUNDS = 16  # of relaxing all links at once; longer paths are worth the time to import SciPy

Numbers = NDArray[np.int32]


class LinkGraph:
    """Each link has a port at either end. Ports are numbered by their owner, then their far end."""

    def __init__(self, components: int, ends: Numbers) -> None:
        self.components, self.ends = components, ends
        near, far = ends.ravel(), ends[:, ::-1].ravel()
        order = np.argsort(near.astype(np.int64) * components + far, kind="stable").astype(np.int32)
        numbers = np.empty_like(order)
        numbers[order] = np.arange(len(order), dtype=np.int32)
        self.far = far[order]
        self.mates = numbers[order ^ 1]  # each port's partner at the far end
        self.port_links = order // 2
        self.first_ports = np.append(0, np.cumsum(np.bincount(near, minlength=components)))

    def degrees(self) -> Ints:
        return np.diff(self.first_ports)

    def near(self) -> Ints:
        """Each port's own component."""
        return np.repeat(np.arange(self.components), self.degrees())

    def far_ends(self, component: int) -> Numbers:
        return self.far[self.first_ports[component] : self.first_ports[component + 1]]

    def port_to(self, component: int, far: int) -> int:
        """The position, among a component's ports, of the first that leads to another."""
        return int(self.far_ends(component).searchsorted(far))

    def shortest(self, costs: Numbers, targets: Ints) -> tuple[Numbers, NDArray[np.bool_]]:
        """Return each component's distance to each target, and whether each port is on the way."""
        distances = np.full((self.components, len(targets)), BLOCKED, np.int32)
        distances[targets, np.arange(len(targets))] = 0
        linked = np.flatnonzero(self.degrees())
        through = distances[self.far] + costs[:, None]
        for _ in range(_ROUNDS if len(linked) else 0):
            best = np.minimum.reduceat(through, self.first_ports[linked])
            if (best >= distances[linked]).all():
                break
            distances[linked] = np.minimum(best, distances[linked])
            through = distances[self.far] + costs[:, None]
        else:
            distances = self._search(costs, targets) if len(linked) else distances
            through = distances[self.far] + costs[:, None]
        return distances, (through == distances[self.far[self.mates]]) & (through < BLOCKED)

    def _search(self, costs: Numbers, targets: Ints) -> Numbers:
        from scipy.sparse import csgraph, csr_array

        shape = self.components, self.components
        backwards = csr_array((costs[self.mates], self.far, self.first_ports), shape)
        distances: Numbers = csgraph.dijkstra(backwards, indices=targets).T.clip(max=BLOCKED)
        return distances.astype(np.int32)

    def in_parts(self, targets: Ints) -> Iterator[Ints]:
        """Few enough targets at a time for `shortest`."""
        step = max(1, _CELLS_AT_ONCE // (len(self.far) + self.components))
        return (targets[first : first + step] for first in range(0, len(targets), step))

    def ports_among(self, component: int, chosen: NDArray[np.bool_]) -> tuple[int, ...]:
        """The positions of a component's ports that are chosen."""
        own = chosen[self.first_ports[component] : self.first_ports[component + 1]]
        return tuple(own.nonzero()[0].tolist())
