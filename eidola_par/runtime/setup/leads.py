"""Gathers the latency of a tree's links on those that cross between ranks.

No route through a tree turns from down to up. So a port on the way up can run ahead of the GPUs
that feed it, and one on the way down can stay behind those that it feeds. A port's *lead* is how
far it runs ahead. To the event queue, a link then seems as long as its latency, plus its own port's
lead, less the next port's. The leads are set so that a link within a rank seems one bucket long,
and the links between ranks get all the rest. Circuit designers call this retiming.
"""

from dataclasses import dataclass, replace

import numpy as np

from eidola_par._core.arrays import Ints, NetworkArrays
from eidola_par._core.constants import NEVER
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import Topology
from eidola_par.runtime.setup.network import RankNetwork
from eidola_par.runtime.setup.split_switches import crosses, has_lone_ports

# Buckets of half the width leave more latency to gather, but an event costs a few percent more.
_MANY_GPUS = 1024  # on a rank, whose rounds then have enough events without that


@dataclass(frozen=True, slots=True, kw_only=True)
class Leads:
    tiers: Ints  # of each component
    of_tiers_ps: Ints  # a row for each tier: the lead of its ports that go down, and up
    bucket_ps: int
    lookahead_ps: int

    def applied_to(self, network: RankNetwork) -> NetworkArrays:
        near, far = self.tiers[network.near], self.tiers[network.far]
        return replace(
            network.arrays,
            leads_ps=self.of_tiers_ps[near, (far > near).astype(int)],
            bucket_ps=self.bucket_ps,
            neighbours=tuple((rank, self.lookahead_ps) for rank, _ in network.arrays.neighbours),
        )


def find_leads(topology: Topology, schedule: FaultSchedule, owners: Ints) -> Leads | None:
    """None unless the ranks meet only on the links of a tree, whose ports only forward."""
    if not owners.any() or not has_lone_ports(topology, schedule):
        return None
    tiers = topology.tiers()
    near, far = np.repeat(np.arange(len(tiers)), topology.degrees()), topology.far
    rise, is_cut = tiers[far] - tiers[near], crosses(owners, near, far)
    in_tree = tiers[near] + tiers[far] > 0
    is_plain = (abs(rise[in_tree]) == 1).all() and not tiers[[*topology.combining_switches()]].any()
    if not (is_plain and is_cut.any() and in_tree[is_cut].all()):
        return None

    # A row for the links above each tier, with a column for each direction.
    hops = np.minimum(tiers[near], tiers[far])[in_tree], (rise[in_tree] > 0).astype(int)
    port_latencies = topology.port_latencies_ps()
    latencies, has_cut = np.full((tiers.max(), 2), NEVER), np.zeros((tiers.max(), 2), bool)
    np.minimum.at(latencies, hops, port_latencies[in_tree])
    np.logical_or.at(has_cut, hops, is_cut[in_tree])

    # A route that turns at any tier must have enough latency for all its links.
    bucket_ps = int(port_latencies.min())
    if np.bincount(owners[: topology.gpus]).max() < _MANY_GPUS:
        bucket_ps -= bucket_ps // 2
    cuts, spare_ps = (each.sum(axis=1).cumsum() for each in (has_cut, latencies - bucket_ps))
    gain_ps = int((spare_ps[cuts > 0] // cuts[cuts > 0]).min())
    gain_ps -= gain_ps % bucket_ps
    if bucket_ps + gain_ps <= latencies[has_cut].min():
        return None
    steps_ps = latencies - bucket_ps - gain_ps * has_cut
    return Leads(
        tiers=tiers,
        of_tiers_ps=np.vstack([[0, 0], steps_ps.cumsum(axis=0) * [-1, 1]]),
        bucket_ps=bucket_ps,
        lookahead_ps=bucket_ps + gain_ps,
    )
