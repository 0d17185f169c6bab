"""Where each component of a machine stands in a picture."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from eidola_par.machine.topology import Topology
from eidola_par.scenario.shapes import GridShape

Points = NDArray[np.float64]  # a row of x and y for each component, about 1 apart


def place_components(topology: Topology) -> Points:
    shape = topology.spec.shape
    near: list[list[int]] = [[] for _ in range(topology.components)]
    for a, b in topology.ends.tolist():
        near[a].append(b)
        near[b].append(a)
    sizes = [d.gpus for d in shape.dimensions if d.gpus > 1] if isinstance(shape, GridShape) else []
    if len(sizes) > 1:
        return _lattice(topology, sizes, near)
    if topology.components == topology.gpus > 2:
        return _circle(topology.gpus)
    return _tiers(topology, near)


def _circle(count: int) -> Points:
    angles = 2 * np.pi * np.arange(count) / count
    radius = max(2, count / 5)
    return np.column_stack([radius * np.sin(angles), radius * np.cos(angles)])


def _lattice(topology: Topology, sizes: list[int], near: list[list[int]]) -> Points:
    """The first dimension runs across and the second down. Further ones repeat that plane."""
    gpus = np.arange(topology.gpus)
    width, height = sizes[:2]
    planes_across = sizes[2] if len(sizes) > 2 else 1
    plane = gpus // prod(sizes[:2])
    points = np.zeros((topology.components, 2))
    points[gpus, 0] = gpus % width + plane % planes_across * (width + 1)
    points[gpus, 1] = -(gpus // width % height + plane // planes_across * (height + 1))
    for switch in range(topology.gpus, topology.components):
        points[switch] = points[near[switch]].mean(axis=0) + np.array([0.25, 0.42])
    return 1.5 * points


def _tiers(topology: Topology, near: list[list[int]]) -> Points:
    """GPUs in a row, NVSwitches below it, and the rest above by their distance from a GPU."""
    is_fast = np.array([link.joins_gpus for link in topology.links])[topology.kinds]
    has_slow_link = set(topology.ends[~is_fast].ravel().tolist())
    names = topology.names()
    tier = dict.fromkeys(range(topology.gpus), 0)
    others = range(topology.gpus, topology.components)
    nics = {
        other for other in others if names[other].startswith("nic") and names[other][3:].isdigit()
    }
    nodes = topology.nodes()
    tier |= {other: -1 for other in others if other not in has_slow_link}

    def climb(start: list[int], allowed: set[int]) -> None:
        while start:
            height = max(tier.values()) + 1
            reached = {n for component in start for n in near[component] if n in allowed}
            start = sorted(reached - tier.keys())
            tier.update(dict.fromkeys(start, height))

    # A NIC may be nearer to its GPU than a CPU is, yet the network belongs above both.
    inside = {other for other in others if nodes[other] >= 0 or not nics} - nics
    climb(list(range(topology.gpus)), inside)
    climb(list(tier), nics)
    climb(list(tier), set(others))
    tier |= dict.fromkeys(set(others) - tier.keys(), max(tier.values()) + 1)

    rows = {height: sorted(c for c in tier if tier[c] == height) for height in set(tier.values())}
    width = max(map(len, rows.values()))
    spacing = max(1.5, width / (2 * max(3, len(rows))))
    points = np.zeros((topology.components, 2))
    for height, row in rows.items():
        points[row, 0] = (np.arange(len(row)) + 0.5) * width / len(row)
        points[row, 1] = height * spacing
    return points
