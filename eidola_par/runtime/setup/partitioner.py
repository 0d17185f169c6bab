"""Shares a machine's components among ranks. A port goes with the component that sends on it."""

import heapq
import math

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import UNGROUPED, Topology
from eidola_par.runtime.setup.split_switches import SPLIT, split_switches

_FINER_COST = 1.15  # about what the traffic across a finer cut adds to a rank's work


def assign_ranks(topology: Topology, schedule: FaultSchedule, ranks: int) -> Ints:
    """Return each component's rank, or SPLIT, balancing the events of uniform traffic."""
    groupings = [*topology.leaf_groupings(), *topology.groupings()]
    best, least_share, cost = np.zeros(topology.components, np.int64), math.inf, 1.0
    for groups in fine_enough(topology, groupings, ranks):
        if least_share <= cost / ranks:
            break
        owners = assign_groups(topology, schedule, groups, ranks)
        if (share := cost * largest_share(topology, owners)) < least_share:
            best, least_share = owners, share
        cost *= _FINER_COST
    return best


def largest_share(topology: Topology, owners: Ints) -> float:
    """That a rank has of the events of uniform traffic."""
    loads = _loads(topology, owners == SPLIT)
    return float(np.bincount(owners.clip(0), loads).max() / loads.sum())


def _loads(topology: Topology, is_split: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A split switch's load goes to its neighbours, as its ports do."""
    loads, degrees = topology.loads().astype(float), topology.degrees()
    shares = (loads * is_split / degrees.clip(1)).repeat(degrees)
    return np.asarray(loads * ~is_split + np.bincount(topology.far, shares, len(loads)))


def assign_groups(topology: Topology, schedule: FaultSchedule, groups: Ints, ranks: int) -> Ints:
    """As `assign_ranks`, keeping each of these groups on one rank."""
    is_split = split_switches(topology, schedule, groups)
    loads, owners = _loads(topology, is_split), np.where(is_split, SPLIT, 0)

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


def fine_enough(topology: Topology, groupings: list[Ints], ranks: int) -> list[Ints]:
    """Those of the groupings that have a group for every rank, or else single GPUs."""
    return [groups for groups in groupings if groups.max() + 1 >= ranks] or [single_gpus(topology)]


def single_gpus(topology: Topology) -> Ints:
    components = np.arange(topology.components)
    return np.where(components < topology.gpus, components, UNGROUPED)
