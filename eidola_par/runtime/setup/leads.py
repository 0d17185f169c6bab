"""Gathers the latency of a tree's links on those that cross between ranks.

No route through a tree turns from down to up. So a port on the way up can run ahead of the GPUs
that feed it, and one on the way down can stay behind those that it feeds. A port's *lead* is how
far it runs ahead. To the event queue, a link then seems as long as its latency, plus its own port's
lead, less the next port's. Circuit designers call this retiming.

A *hop* is all the links between two tiers, in one direction. The leads make a hop that stays within
the ranks seem one bucket long, and the hops that cross between ranks share the rest.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints, NetworkArrays
from eidola_par._core.constants import NEVER
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import Topology
from eidola_par.runtime.setup.network import RankNetwork
from eidola_par.runtime.setup.port_kinds import has_independent_ports
from eidola_par.runtime.setup.split_switches import crosses

_SIGNS = -1, 1  # of the leads in a table's two columns, which are for going down and going up


class _Hops(NamedTuple):
    """Tables with a row for the links above each tier."""

    latencies_ps: Ints  # the least
    are_cut: NDArray[np.bool_]


@dataclass(frozen=True, slots=True, kw_only=True)
class Leads:
    tiers: Ints  # of each component
    of_ports_ps: Ints  # a table with a row for each tier
    lookahead_ps: int

    def applied_to(self, network: RankNetwork) -> NetworkArrays:
        near, far = self.tiers[network.near], self.tiers[network.far]
        return replace(
            network.arrays,
            leads_ps=self.of_ports_ps[near, (far > near).astype(int)],
            neighbours=tuple((rank, self.lookahead_ps) for rank, _ in network.arrays.neighbours),
        )


def find_leads(topology: Topology, schedule: FaultSchedule, owners: Ints) -> Leads | None:
    """None unless they lengthen the lookahead."""
    if not owners.any() or not has_independent_ports(topology, schedule):
        return None
    tiers = topology.tiers()
    if not tiers.any() or tiers[[*topology.combining_switches()]].any():
        return None
    hops = _find_hops(topology, tiers, owners)
    return hops and _gather(tiers, hops, min(link.latency_ps for link in topology.links))


def _find_hops(topology: Topology, tiers: Ints, owners: Ints) -> _Hops | None:
    """None unless the ranks meet only in the tree, and each of its links joins two tiers."""
    near, far = topology.near(), topology.far
    rise, is_cut = tiers[far] - tiers[near], crosses(owners, near, far)
    in_tree = tiers[near] + tiers[far] > 0
    if not (is_cut.any() and in_tree[is_cut].all() and (abs(rise[in_tree]) == 1).all()):
        return None
    cells = np.minimum(tiers[near], tiers[far])[in_tree], (rise[in_tree] > 0).astype(int)
    hops = _Hops(np.full((tiers.max(), 2), NEVER), np.zeros((tiers.max(), 2), bool))
    np.minimum.at(hops.latencies_ps, cells, topology.port_latencies_ps()[in_tree])
    np.logical_or.at(hops.are_cut, cells, is_cut[in_tree])
    return hops


def _gather(tiers: Ints, hops: _Hops, bucket_ps: int) -> Leads | None:
    """A route may turn at any tier, and can share out only the latency of the hops below that."""
    spare_ps = hops.latencies_ps - bucket_ps
    route_cuts, route_spare_ps = (each.sum(axis=1).cumsum() for each in (hops.are_cut, spare_ps))
    gain_ps = int((route_spare_ps[route_cuts > 0] // route_cuts[route_cuts > 0]).min())
    gain_ps -= gain_ps % bucket_ps  # a round runs whole buckets
    if gain_ps <= spare_ps[hops.are_cut].min():
        return None
    leads_ps = (spare_ps - gain_ps * hops.are_cut).cumsum(axis=0) * _SIGNS
    return Leads(
        tiers=tiers,
        of_ports_ps=np.vstack([[0, 0], leads_ps]),
        lookahead_ps=bucket_ps + gain_ps,
    )
