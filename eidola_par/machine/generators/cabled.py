"""A user's own network of switches, with shortest routes."""

from collections.abc import Sequence

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.machine.generators.networks import Hosts, Network
from eidola_par.machine.graph import BLOCKED, LinkGraph
from eidola_par.machine.topology import Cabling, Route
from eidola_par.scenario.document import Place
from eidola_par.scenario.shapes import CabledShape

MAX_WORK = 2**28  # leaves times ports


class CabledNetwork(Network):
    def __init__(self, shape: CabledShape, hosts: Hosts, cabling: Cabling, place: Place) -> None:
        self._names, self._hosts = shape.switches, hosts
        self.switches, first = len(shape.switches), hosts.first_switch
        for node, leaf, link, width in shape.uplinks:
            cabling.join(hosts.nics[node], first + leaf, link, width)
        for a, b, link, width in shape.cables:
            cabling.join(first + a, first + b, link, width)

        ends = np.array([cable[:2] for cable in shape.cables], np.int32).reshape(-1, 2)
        self._graph = graph = LinkGraph(self.switches, ends)
        self._leaf_of = np.array([uplink.b for uplink in shape.uplinks])
        self._leaves = np.unique(self._leaf_of)
        if len(self._leaves) * len(graph.far) > MAX_WORK:
            raise place.error(f"the network's leaves times its ports pass {MAX_WORK:,}")
        parts = []
        for leaves in graph.in_parts(self._leaves):
            distances, leads = graph.shortest(np.ones(len(graph.far), np.int32), leaves)
            for near, far in np.argwhere(distances[self._leaves] >= BLOCKED)[:1]:
                names = (self._names[leaf] for leaf in (self._leaves[near], leaves[far]))
                raise place.error("the network has no path from {} to {}".format(*names))
            parts.append(leads)
        self._leads = np.concatenate(parts, axis=1)  # whether each port leads to each leaf

    def names(self) -> list[str]:
        return list(self._names)

    def loads(self) -> np.ndarray:
        return np.full(self.switches, 3 / self.switches)

    def spreads(self) -> Ints:
        return np.full(self.switches, self._hosts.gpus_per_node)

    def routes(self, switch: int, machine: LinkGraph) -> Sequence[Route]:
        hosts, leaf_of = self._hosts, self._leaf_of
        nics, own = hosts.nics.shape[1], np.flatnonzero(leaf_of == switch)
        down = hosts.ecmp_down(len(own))
        routes: list[Route] = []
        for node in np.flatnonzero(np.diff(leaf_of, prepend=-1)).tolist():
            if leaf_of[node] == switch:
                ecmp_groups = down[int(own.searchsorted(node)) * hosts.gpus_per_node :]
            else:
                leads = self._leads[:, self._leaves.searchsorted(leaf_of[node])]
                ecmp_groups = (
                    tuple(len(own) * nics + p for p in self._graph.ports_among(switch, leads)),
                )
            if not routes or ecmp_groups != routes[-1].ecmp_groups or len(ecmp_groups) > 1:
                routes.append(Route(node * hosts.gpus_per_node, ecmp_groups))
        return routes
