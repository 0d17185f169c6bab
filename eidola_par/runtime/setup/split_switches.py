"""The switches whose ports are shared out among ranks, each to the rank that it leads to.

A rank that has a link to such a switch keeps a copy of it, which picks a burst's port. The burst
then crosses between ranks once, and not into the switch and out again. The switch's work also
divides as evenly as its neighbours do.
"""

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.graph import Numbers
from eidola_par.machine.topology import UNGROUPED, Topology
from eidola_par.runtime.setup.port_kinds import has_independent_ports

SPLIT = -1  # in the place of such a switch's rank

_MOST_PORTS = 2**16  # of all such switches together, since one rank may have a copy of each


def split_switches(topology: Topology, schedule: FaultSchedule, groups: Ints) -> NDArray[np.bool_]:
    """For each component. No two are neighbours, so every other tier above the groups is split."""
    degrees = topology.degrees()
    is_split = np.zeros(len(degrees), bool)
    if not has_independent_ports(topology, schedule):
        return is_split
    is_open = (groups == UNGROUPED) & (topology.nodes() == UNGROUPED) & (degrees > 1)
    is_open[list(topology.combining_switches())] = False
    lower, upper = np.sort(topology.ends[is_open[topology.ends].all(axis=1)]).T
    while is_open.any():
        is_lowest = is_open.copy()
        is_lowest[upper[is_open[lower]]] = False
        is_open &= ~is_lowest
        if degrees[is_split | is_lowest].sum() <= _MOST_PORTS:
            is_split |= is_lowest
            is_open[upper[is_lowest[lower]]] = False
    return is_split


def crosses(owners: Ints, near: Ints, far: Numbers) -> NDArray[np.bool_]:
    """Whether what leaves a component for its neighbour may go on there on another rank."""
    return np.asarray((owners[near] != owners[far]) & (owners[near] != SPLIT))
