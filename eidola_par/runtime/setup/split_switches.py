"""The switches whose ports are shared out among ranks, each to the rank that it leads to.

A rank that has a link to such a switch keeps a copy of it, which picks a burst's port. The burst
then crosses between ranks once, and not into the switch and out again. The switch's work also
divides as evenly as its neighbours do.
"""

import numpy as np
from numpy.typing import NDArray

from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import UNGROUPED, Topology
from eidola_par.runtime.setup.network import has_queues

_MOST_PORTS = 2**15  # of all such switches together, since one rank may have a copy of each


def split_switches(topology: Topology, schedule: FaultSchedule) -> NDArray[np.bool_]:
    """For each component. Only the top switches are split, and only if their ports act alone."""
    degrees = topology.degrees()
    if has_queues(topology, schedule) or topology.ethernet:
        return np.zeros(len(degrees), bool)
    is_split = (topology.groupings()[0] == UNGROUPED) & (degrees > 1)
    is_split[list(topology.combining_switches())] = False
    near, far = np.repeat(np.arange(len(degrees)), degrees), topology.far
    is_split[near[far > near]] = False
    # Results list a switch's ports in order, which their far ends must therefore give.
    is_split[near[1:][(near[1:] == near[:-1]) & (far[1:] < far[:-1])]] = False
    return np.asarray(is_split & (degrees[is_split].sum() <= _MOST_PORTS))
