"""Shares a machine's components among ranks. A port goes with the component that sends on it."""

import heapq
import math

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints
from eidola_par.machine.topology import UNGROUPED, Topology

_FINER_COST = 1.15  # about what the traffic across a finer cut adds to a rank's work


def assign_ranks(topology: Topology, is_split: NDArray[np.bool_], ranks: int) -> Ints:
    """Return each component's rank, balancing the events of uniform traffic."""
    loads = component_loads(topology, is_split)
    groupings = [*topology.leaf_groupings(), *topology.groupings()]
    groupings = [groups for groups in groupings if groups.max() + 1 >= ranks]
    best, least_load, cost = np.zeros(len(loads), np.int64), math.inf, 1.0
    for groups in groupings or [single_gpus(topology)]:
        if least_load <= cost * loads.sum() / ranks:
            break
        owners = _fill(loads, groups, ranks)
        if (load := cost * np.bincount(owners, loads).max()) < least_load:
            best, least_load = owners, load
        cost *= _FINER_COST
    return best


def component_loads(topology: Topology, is_split: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A split switch's load goes to its neighbours, as its ports do."""
    loads, degrees = topology.loads().astype(float), topology.degrees()
    shares = (loads * is_split / degrees.clip(1)).repeat(degrees)
    return np.asarray(loads * ~is_split + np.bincount(topology.far, shares, len(loads)))


def _fill(loads: NDArray[np.float64], groups: Ints, ranks: int) -> Ints:
    owners = np.zeros(len(loads), np.int64)

    # Switches outside any group cannot be cut, so they go first, the heaviest to the idlest rank.
    free = np.flatnonzero((groups == UNGROUPED) & (loads > 0))
    idlest = [(0.0, rank) for rank in range(ranks)]
    for component in free[np.argsort(-loads[free], kind="stable")]:
        load, owners[component] = idlest[0]
        heapq.heapreplace(idlest, (load + loads[component], idlest[0][1]))

    # Groups then fill the ranks to one level, in order, so that neighbours stay together.
    grouped = groups != UNGROUPED
    group_loads = np.bincount(groups[grouped], loads[grouped])
    taken = np.bincount(owners[free], loads[free], minlength=ranks)
    ends = np.cumsum(_shares(taken, len(group_loads), group_loads.mean()))
    middles = np.cumsum(group_loads) - group_loads / 2
    owners[grouped] = np.searchsorted(ends, middles)[groups[grouped]]
    return owners


def _shares(taken: np.ndarray, groups: int, mean_load: float) -> np.ndarray:
    """What each rank gets if equal groups go, one at a time, to the idlest."""
    idlest = sorted((load, rank) for rank, load in enumerate(taken.tolist()))
    shares = np.zeros(len(taken))
    for _ in range(groups):
        load, rank = idlest[0]
        heapq.heapreplace(idlest, (load + mean_load, rank))
        shares[rank] += mean_load
    return shares


def coarsest_grouping(topology: Topology, ranks: int) -> Ints:
    """Keep leaves, or else nodes, whole while every rank can have one."""
    for groups in topology.groupings():
        if groups.max() + 1 >= ranks:
            return groups
    return single_gpus(topology)


def single_gpus(topology: Topology) -> Ints:
    components = np.arange(topology.components)
    return np.where(components < topology.gpus, components, UNGROUPED)
