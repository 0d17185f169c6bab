"""The bandwidth between the two halves of a machine's GPUs."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from eidola_par.machine.topology import Topology

_SOURCE, _SINK = 0, 1
_MOST_UNITS = 2**30 - 1  # SciPy counts in 32 bits, and a link's residual may be twice its capacity


def bisection_bytes_per_s(topology: Topology) -> int:
    """The maximum flow, at nominal rates and in one direction, from the first half to the rest."""
    if topology.gpus < 2:
        return 0
    vertices = np.arange(topology.components, dtype=np.int32)
    vertices[: topology.gpus // 2] = _SOURCE
    vertices[topology.gpus // 2 : topology.gpus] = _SINK
    ends = vertices[topology.ends]
    matters = ends[:, 0] != ends[:, 1]
    (a, b), kinds = ends[matters].T, topology.kinds[matters]
    rates = np.array([link.bytes_per_s for link in topology.links], dtype=np.int64)
    if not len(kinds):
        return 0

    units = np.tile(rates[kinds] / np.gcd.reduce(rates[kinds]), 2)
    size = topology.components
    capacity = coo_array((units, (np.append(a, b), np.append(b, a))), shape=(size, size)).tocsr()
    capacity.data = np.ceil(capacity.data / max(1, capacity.data.max() / _MOST_UNITS))
    capacity = capacity.astype(np.int32)
    residual = capacity - maximum_flow(capacity, _SOURCE, _SINK).flow

    # Capacities may have been rounded, so add up the true rates over the cut that the flow fills.
    is_near = np.zeros(size, dtype=bool)
    is_near[breadth_first_order(residual > 0, _SOURCE, return_predecessors=False)] = True
    crossing = np.bincount(kinds[is_near[a] != is_near[b]], minlength=len(rates))
    return sum(int(count) * int(rate) for count, rate in zip(crossing, rates, strict=True))
