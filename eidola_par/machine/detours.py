"""Routes round links that are down. Only what differs from the machine's own routes is kept.

For one destination, a component first drops the ports that are down. If it has none left it is
stuck, and its neighbours drop it in turn. Stuck components then take the shortest way to one that
is not, whose own routes never lead back. So no detour loops.
"""

import heapq
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from eidola_par.machine.topology import Topology, listed

_THROUGH_A_GPU = 3  # costs as much as this many links more


class Detour(NamedTuple):
    component: int
    first_gpu: int
    end_gpu: int
    ports: tuple[int, ...]  # none if the destinations are cut off


class Repair:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._routes = cache(topology.routes)
        self._neighbours = cache(self._list_neighbours)

    def detours(self, down: Collection[int]) -> Iterator[Detour]:
        touched = sorted({end for link in down for end in self._topology.ends[link].tolist()})
        running: dict[int, tuple[int, tuple[int, ...]]] = {}  # since which GPU, and the ports
        for dst in range(self._topology.gpus + 1):
            changed = self._towards(dst, down, touched) if dst < self._topology.gpus else {}
            for component, (first, ports) in list(running.items()):
                if changed.get(component) != ports:
                    del running[component]
                    yield Detour(component, first, dst, ports)
            for component, ports in changed.items():
                running.setdefault(component, (dst, ports))

    def _towards(
        self, dst: int, down: Collection[int], touched: Sequence[int]
    ) -> dict[int, tuple[int, ...]]:
        changed: dict[int, tuple[int, ...]] = {}
        stuck: set[int] = set()
        work = dict.fromkeys(touched)
        while work:
            following: dict[int, None] = {}
            for component in work:
                if component == dst or component in stuck:
                    continue
                ports, neighbours = self._own_ports(component, dst), self._neighbours(component)
                live = tuple(
                    p
                    for p in ports
                    if neighbours[p][0] not in stuck and neighbours[p][1] not in down
                )
                if len(live) < len(ports) or not live:
                    changed[component] = live
                if not live:
                    stuck.add(component)
                    following |= {far: None for far, link in neighbours if link not in down}
            work = following
        return changed | self._ways_out(dst, down, stuck, changed)

    def _ways_out(
        self, dst: int, down: Collection[int], stuck: set[int], changed: dict[int, tuple[int, ...]]
    ) -> dict[int, tuple[int, ...]]:
        """Dijkstra's search, from the components around the stuck ones inwards."""
        costs = {dst: 0}

        def step(far: int) -> int:
            return 1 + _THROUGH_A_GPU * (far < self._topology.gpus)

        def walk(component: int) -> int:
            path = []
            while component not in costs:
                port = (changed.get(component) or self._own_ports(component, dst))[0]
                path.append(component)
                component = self._neighbours(component)[port][0]
            for near in reversed(path):
                costs[near], component = costs[component] + step(component), near
            return costs[component]

        live = {c: [far for far, link in self._neighbours(c) if link not in down] for c in stuck}
        heap = [(walk(far) + step(far), c) for c in stuck for far in live[c] if far not in stuck]
        heapq.heapify(heap)
        ways = {}
        while heap:
            cost, component = heapq.heappop(heap)
            if component in ways:
                continue
            costs[component] = cost
            ways[component] = tuple(
                port
                for port, (far, link) in enumerate(self._neighbours(component))
                if link not in down and far in costs and costs[far] + step(far) == cost
            )
            for near in live[component]:
                if near in stuck and near not in ways:
                    heapq.heappush(heap, (cost + step(component), near))
        return ways

    def _own_ports(self, component: int, dst: int) -> Sequence[int]:
        routes = self._routes(component)
        route = routes[bisect_right(routes, dst, key=lambda route: route.first_gpu) - 1]
        if route.by_source:
            return sorted({port for way in route.ways for port in listed(way)})
        return listed(route.ways[(dst - route.first_gpu) // route.stride % len(route.ways)])

    def _list_neighbours(self, component: int) -> list[tuple[int, int]]:
        """The far end and the link of each port."""
        topology = self._topology
        ports = slice(*topology.first_ports[component : component + 2])
        columns = topology.far[ports].tolist(), topology.port_links[ports].tolist()
        return list(zip(*columns, strict=True))
