"""Machines of nodes: the presets, and users' own."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.machine.generators.networks import Hosts, Network
from eidola_par.machine.generators.node import NodeGraph, with_gpus, with_nics
from eidola_par.machine.topology import UNGROUPED, Cabling, EcmpGroup, Isolation, Route, Topology
from eidola_par.scenario.links import NETWORK
from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.shapes import ClusterShape, Shape

NetworkBuilder = Callable[[Shape, Hosts, Cabling], Network]

_NOWHERE: tuple[EcmpGroup, ...] = ((),)


class Cluster(Topology):
    """Components are the GPUs, the nodes' switches, the NICs, the domains and the network."""

    def __init__(self, spec: MachineSpec, shape: ClusterShape, build: NetworkBuilder) -> None:
        whole = with_nics(shape.node, shape.nics_per_node, spec)
        self._each, self._switch_names = spec.gpus_per_node, whole.switches
        self.node_count = nodes = -(-spec.gpus // self._each)
        last_gpus = spec.gpus - (nodes - 1) * self._each
        self._by_size = {n: NodeGraph(with_gpus(whole, n), spec) for n in {self._each, last_gpus}}
        self.node = self._by_size[self._each]
        self._slow_ecmp = cache(NodeGraph.slow_ecmp_in)
        self.nics = nodes * whole.nics
        self._first_nic = spec.gpus + nodes * len(whole.switches)
        self._first_domain = self._first_nic + self.nics
        self._first_switch = components = self._first_domain + len(shape.domains)
        self._domain_starts = np.cumsum([0, *shape.domains]) * self._each
        self._domain_of = np.repeat(np.arange(len(shape.domains)), shape.domains)

        cabling = Cabling(spec)
        cabling.expect(nodes * len(self.node.ends) // 2)
        self._join_nodes(cabling, np.arange(nodes - 1), self.node, spec.gpus)
        self._join_nodes(cabling, np.array([nodes - 1]), self._by_size[last_gpus], spec.gpus)
        if shape.domains:
            gpus = np.arange(spec.gpus)
            domains = self._first_domain + self._domain_of[gpus // self._each]
            cabling.join(gpus, domains, shape.domain_link)

        self.network: Network | None = None
        self.homes: tuple[tuple[int, ...], ...] = ()
        self._ecmp_out = {n: [_NOWHERE] * node.components for n, node in self._by_size.items()}
        if shape.network:
            # A GPU keeps its NICs when others are left out.
            is_whole = whole.gpus == self._each
            self.homes = (self.node if is_whole else NodeGraph(whole, spec)).homes()[: self._each]
            nics = self._first_nic + np.arange(self.nics).reshape(nodes, -1)
            hosts = Hosts(nics=nics, homes=self.homes, link=NETWORK, first_switch=components)
            self.network = build(shape.network, hosts, cabling)
            components += self.network.switches
            self._ecmp_out = {n: node.ecmp_out(self.homes) for n, node in self._by_size.items()}
        super().__init__(spec, components, cabling)
        if nodes == 1 and not shape.domains:
            self.isolation = self.node.isolation()
        elif len(shape.domains) == 1 and not self.node.is_fast.any():
            self.isolation = Isolation.PERMUTATIONS

    def _join_nodes(self, cabling: Cabling, nodes: Ints, node: NodeGraph, gpus: int) -> None:
        shape = node.shape
        firsts = 0, gpus, self._first_nic
        counts = shape.gpus, len(shape.switches), shape.nics
        strides = self._each, *counts[1:]
        parts = zip(firsts, counts, strides, strict=True)
        numbers = np.hstack([f + nodes[:, None] * s + np.arange(n) for f, n, s in parts])
        alike: dict[tuple[str, int], list[tuple[int, int]]] = {}
        for a, b, link, width in shape.cables:
            alike.setdefault((link, width), []).append((a, b))
        for kind, ends in alike.items():
            near, far = np.array(ends).T
            cabling.join(numbers[:, near], numbers[:, far], *kind)

    def other_names(self) -> list[str]:
        prefixes = [f"node{n}." for n in range(self.node_count)] if self.node_count > 1 else [""]
        return [
            *(prefix + name for prefix in prefixes for name in self._switch_names),
            *(f"nic{nic}" for nic in range(self.nics)),
            *(f"domain{domain}" for domain in range(self._first_switch - self._first_domain)),
            *(self.network.names() if self.network else ()),
        ]

    def nodes(self) -> Ints:
        nodes, numbers = super().nodes(), np.arange(self.node_count)
        nodes[self.gpus : self._first_nic] = np.repeat(numbers, len(self._switch_names))
        nodes[self._first_nic : self._first_domain] = np.repeat(numbers, self.node.shape.nics)
        return nodes

    def groupings(self) -> list[Ints]:
        nodes = self.nodes()
        if not len(self._domain_of):
            return [nodes]
        domains = np.where(nodes == UNGROUPED, UNGROUPED, self._domain_of[nodes])
        domains[self._first_domain : self._first_switch] = np.unique(self._domain_of)
        return [domains, nodes]

    def leaf_groupings(self) -> list[Ints]:
        if not self.network:
            return []
        (size, switches), nodes = self.network.neighbourhoods(), self.nodes()
        groups = np.where(nodes == UNGROUPED, UNGROUPED, nodes // size)
        groups[self._first_switch :] = switches
        firsts, lasts = self._domain_starts[:-1], self._domain_starts[1:] - 1
        own = groups[self._first_domain : self._first_switch] = firsts // (size * self._each)
        return [groups] * (size > 1 and bool((own == lasts // (size * self._each)).all()))

    def tiers(self) -> Ints:
        tiers = super().tiers()
        if self.network and (of_switches := self.network.tiers()) is not None:
            tiers[self._first_nic : self._first_domain] = 1
            tiers[self._first_switch :] = 2 + of_switches
        return tiers

    def domains(self) -> Ints:
        if len(self._domain_of):
            is_apart = not self.node.is_fast.any()
        else:
            is_apart = all(n.isolation() >= Isolation.PERMUTATIONS for n in self._by_size.values())
        return self.groupings()[0][: self.gpus] if is_apart else super().domains()

    def loads(self) -> np.ndarray:
        loads = np.ones(self.components)
        loads[self.gpus : self._first_nic] = 2 * self._each / max(1, len(self._switch_names))
        loads[self._first_domain : self._first_switch] = np.diff(self._domain_starts)
        if self.network:
            loads[self._first_nic : self._first_domain] = 2 * self.gpus / self.nics
            loads[self._first_switch :] = self.gpus * self.network.loads()
        return loads

    def spreads(self) -> Ints:
        spreads = super().spreads()
        if self.network:
            spreads[self._first_switch :] = self.network.spreads()
        return spreads

    def routes(self, component: int) -> Sequence[Route]:
        if self.network and component >= self._first_switch:
            return self.network.routes(component - self._first_switch, self)
        if component >= self._first_domain:
            first, end = self._domain_gpus(component - self._first_domain)
            return Route(0, _NOWHERE), Route(first, range(end - first)), Route(end, _NOWHERE)

        number, node, inner = self._locate(component)
        first = number * self._each
        inwards = node.routes_in(inner, first)
        out = self._ecmp_out[node.shape.gpus][inner]
        before, after = [Route(0, out, by_source=True)], [Route(first + self._each, out, 1, True)]
        if component < self.gpus and len(self._domain_of):
            domain_first, domain_end = self._domain_gpus(int(self._domain_of[number]))
            port = (len(node.far_ends(inner)),)
            before.append(Route(domain_first, port))
            inwards = inwards if node.is_fast.any() else ()
            after = [Route(first + node.shape.gpus, port), Route(domain_end, out, by_source=True)]
        elif self.node_count == 1:
            return inwards
        return [*before, *inwards, *after]

    def plane_routes(self, component: int, plane: str) -> Sequence[Route]:
        if component >= self._first_domain:
            return self.routes(component)
        if plane == "network" and not self.network:
            raise self.spec.place.error("one node has no network to send by; give it two")
        number, node, inner = self._locate(component)
        first, out = number * self._each, self._ecmp_out[node.shape.gpus][inner]
        routes = [Route(0, out, by_source=True)]
        if plane == "pcie":
            inwards = Route(first, self._slow_ecmp(node, inner))
            routes += [inwards, Route(first + self._each, out, by_source=True)]
        return routes

    def alike(self, components: Ints) -> tuple[Ints, Ints]:
        """Those of the first node stand for all whole nodes, unless a domain has its own routes."""
        nodes = self.nodes()[components].clip(0)
        nodes *= (nodes < self.gpus // self._each) & (not len(self._domain_of))
        kinds = np.searchsorted([self.gpus, self._first_nic], components, "right")
        strides = np.array([self._each, len(self._switch_names), self.node.shape.nics])
        return components - nodes * strides[kinds], nodes * self._each

    def host_routes(self, component: int) -> tuple[range, Sequence[Route]]:
        if self.network and component >= self._first_switch:
            return self.network.host_routes(component - self._first_switch, self)
        return super().host_routes(component)

    def nics_of(self, gpu: int) -> list[int]:
        node, local = divmod(gpu, self._each)
        return [self._first_nic + node * self.node.shape.nics + nic for nic in self.homes[local]]

    def network_switches(self) -> range:
        return range(self._first_switch, self.components)

    def combining_switches(self) -> Sequence[int]:
        is_fast = np.array([link.type == "nvlink" for link in self.links])[self.kinds]
        nvswitches = np.flatnonzero(np.bincount(self.ends[is_fast].ravel()))
        sharp = self.network_switches() if self.spec.sharp else ()
        return [*nvswitches[nvswitches >= self.gpus].tolist(), *sharp]

    def _domain_gpus(self, domain: int) -> tuple[int, int]:
        first, end = self._domain_starts[domain : domain + 2].tolist()
        return first, min(end, self.gpus)

    def _locate(self, component: int) -> tuple[int, NodeGraph, int]:
        """Return a component's node, as a number and as a graph, and its number there."""
        switches = len(self._switch_names)
        if component < self.gpus:
            number, inner = divmod(component, self._each)
        elif component < self._first_nic:
            number, inner = divmod(component - self.gpus, switches)
        else:
            number, inner = divmod(component - self._first_nic, self.node.shape.nics)
            inner += switches
        node = self._by_size[min(self._each, self.gpus - number * self._each)]
        return number, node, inner + node.shape.gpus * (component >= self.gpus)
