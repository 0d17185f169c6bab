"""One node: its components, and the routes to its GPUs and out through its NICs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from eidola_par.machine.graph import BLOCKED, LinkGraph
from eidola_par.machine.topology import EcmpGroup, Isolation, Route
from eidola_par.scenario.cables import Cable
from eidola_par.scenario.links import NETWORK
from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.shapes import NodeShape

MAX_WORK = 2**31  # GPUs times ports

_THROUGH_A_GPU = 1024  # costs as much as this many links
_SMALL = 64  # GPUs: up to this, one ECMP group for each beats a route for each run of them


def with_nics(node: NodeShape, nics: int, spec: MachineSpec) -> NodeShape:
    """Spread another number of NICs over the GPUs, each on its GPU's own PCIe switch."""
    first = node.gpus + len(node.switches)
    if nics == node.nics:
        return node
    cables = [cable for cable in node.cables if cable.b < first]
    slots = {c.a: c for c in cables if c.a < node.gpus <= c.b and not spec.links[c.link].joins_gpus}
    for nic in range(nics):
        gpu = nic * node.gpus // nics
        slot = slots.get(gpu, Cable(gpu, gpu, NETWORK))
        cables.append(slot._replace(a=slot.b, b=first + nic))
    return replace(node, nics=nics, cables=tuple(cables))


def with_gpus(node: NodeShape, gpus: int) -> NodeShape:
    """Keep the first GPUs."""
    gone = range(gpus, node.gpus)
    cables = (
        Cable(a - len(gone) * (a >= gpus), b - len(gone) * (b >= gpus), link, width)
        for a, b, link, width in node.cables
        if a not in gone and b not in gone
    )
    return replace(node, gpus=gpus, cables=tuple(cables))


class NodeGraph(LinkGraph):
    """A node's components are its GPUs, its switches and its NICs, in that order."""

    def __init__(self, shape: NodeShape, spec: MachineSpec) -> None:
        self.shape, self._place = shape, spec.place
        self.first_nic = shape.gpus + len(shape.switches)
        ends = np.array([cable[:2] for cable in shape.cables], np.int32).reshape(-1, 2)
        super().__init__(self.first_nic + shape.nics, ends)
        if shape.gpus * len(self.far) > MAX_WORK:
            raise spec.place.error(f"the node's GPUs times its ports pass the limit, {MAX_WORK:,}")
        is_fast = np.array([spec.links[cable.link].joins_gpus for cable in shape.cables], bool)
        self.is_fast = is_fast[self.port_links]
        self._costs = np.where(self.far < shape.gpus, 1 + _THROUGH_A_GPU, 1).astype(np.int32)
        self._runs = self._find_runs()
        self._ecmp_in = cache(self._ecmp_for_each_gpu)

    def isolation(self) -> Isolation:
        gpus = self.shape.gpus
        peers = [
            set(self.far_ends(gpu)[list(self.ports_among(gpu, self.is_fast))].tolist())
            for gpu in range(gpus)
        ]
        if all(sum(far < gpus for far in own) == gpus - 1 for own in peers):
            return Isolation.ALL
        is_star = len(peers[0]) == 1 and all(own == peers[0] for own in peers)
        return Isolation.PERMUTATIONS if is_star else Isolation.NONE

    def routes_in(self, component: int, first_gpu: int) -> Sequence[Route]:
        if self.shape.gpus <= _SMALL:
            return (Route(first_gpu, self._ecmp_in(component)),)
        return [Route(first_gpu + gpu, (ports,)) for gpu, ports in self._runs[component]]

    def slow_ecmp_in(self, component: int) -> tuple[EcmpGroup, ...]:
        """The ECMP group to each GPU, without the links between GPUs if there is a way."""
        costs = np.where(self.is_fast, BLOCKED, self._costs).astype(np.int32)
        distances, leads = self.shortest(costs, np.arange(self.shape.gpus))
        if (distances[: self.shape.gpus] >= BLOCKED).any():
            raise self._place.error("the GPUs have no path to each other but their own links")
        pairs = zip(leads.T, self._ecmp_in(component), strict=True)
        return tuple(self.ports_among(component, lead) or usual for lead, usual in pairs)

    def homes(self) -> tuple[tuple[int, ...], ...]:
        """Each GPU's NICs. Those that have the same nearest ones share them out."""
        distances = self._to_nics()[0][: self.shape.gpus]
        sharers = defaultdict(list)
        for gpu, row in enumerate(distances):
            if row.min() >= BLOCKED:
                raise self._place.error(f"gpu{gpu} has no path to a NIC of its node")
            sharers[tuple(np.flatnonzero(row == row.min()).tolist())].append(gpu)
        homes = {}
        for nics, gpus in sharers.items():
            for turn, gpu in enumerate(gpus):
                first, end = (t * len(nics) // len(gpus) for t in (turn, turn + 1))
                homes[gpu] = nics[first : max(end, first + 1)]
        return tuple(homes[gpu] for gpu in range(self.shape.gpus))

    def ecmp_out(self, homes: Sequence[Sequence[int]]) -> list[tuple[EcmpGroup, ...]]:
        """For each component, the ECMP group for each sending GPU. All lead to the nearest NICs."""
        distances, leads = self._to_nics()
        for gpu, home in enumerate(homes[: self.shape.gpus]):
            if distances[gpu, list(home)].max() >= BLOCKED:
                raise self._place.error(f"without the unused GPUs, gpu{gpu} has no path to its NIC")
        ecmp_groups: list[tuple[EcmpGroup, ...]] = []
        for component in range(self.first_nic):
            row = distances[component]
            nearest = np.flatnonzero(row == row.min()).tolist()
            wanted = [[nic for nic in home if nic in nearest] or nearest for home in homes]
            each = tuple(self.ports_among(component, leads[:, n].sum(axis=1) > 0) for n in wanted)
            ecmp_groups.append(each if len(set(each)) > 1 else each[:1])
        return ecmp_groups + [(int(degree),) for degree in self.degrees()[self.first_nic :]]

    def _to_nics(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shortest(self._costs, np.arange(self.first_nic, self.components))

    def _ecmp_for_each_gpu(self, component: int) -> tuple[EcmpGroup, ...]:
        starts = dict(self._runs[component])
        ecmp_groups: list[EcmpGroup] = []
        for gpu in range(self.shape.gpus):
            ecmp_groups.append(starts[gpu] if gpu in starts else ecmp_groups[-1])
        return tuple(ecmp_groups)

    def _find_runs(self) -> list[list[tuple[int, EcmpGroup]]]:
        """For each component, the GPUs at which its ports change."""
        runs: list[list[tuple[int, EcmpGroup]]] = [[(0, ())] for _ in range(self.components)]
        near, linked = self.far[self.mates], np.flatnonzero(self.degrees())
        before = np.zeros((len(self.far), 1), bool)
        for gpus in self.in_parts(np.arange(self.shape.gpus)):
            distances, leads = self.shortest(self._costs, gpus)
            for src, dst in np.argwhere(distances[: self.shape.gpus] >= BLOCKED)[:1]:
                raise self._place.error(f"gpu{src} has no path to gpu{gpus[dst]} in their node")
            if self.is_fast.any() and not self.is_fast.all():
                costs = np.where(self.is_fast, self._costs, BLOCKED).astype(np.int32)
                fast_distances, fast_leads = self.shortest(costs, gpus)
                leads = np.where((fast_distances < BLOCKED)[near], fast_leads, leads)
            if not len(linked):
                continue
            differs = leads != np.hstack([before, leads[:, :-1]])
            changes = np.logical_or.reduceat(differs, self.first_ports[linked])
            for row, column in np.argwhere(changes).tolist():
                ports = self.ports_among(linked[row], leads[:, column])
                runs[linked[row]].append((int(gpus[column]), ports))
            before = leads[:, -1:]
        return runs
