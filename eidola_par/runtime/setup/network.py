"""Builds one rank's share of a machine, as the core takes it."""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from eidola_par._core import layouts
from eidola_par._core.arrays import PLANES, Ints, NetworkArrays, Structs, structs, structs_from_rows
from eidola_par._core.constants import (
    CREDITS,
    FROM_HOSTS,
    LINE_RATE,
    NEVER,
    NONE,
    QUEUE_PAIRS,
    ROUTINGS,
    UNBOUNDED,
)
from eidola_par.limits import MAX_GPUS
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import EcmpGroup, Route, Topology, listed
from eidola_par.runtime.setup.port_kinds import has_queues
from eidola_par.runtime.setup.split_switches import SPLIT
from eidola_par.scenario.links import LinkSpec

_SOLE_PORT = (Route(0, (0,)),)
_LINK_COLUMNS = (
    "bytes_per_s latency_ps packet_bytes header_bytes cuts_through flow_control buffer_bytes"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class RankNetwork:
    arrays: NetworkArrays
    near: Ints  # for each of the rank's ports, the component that owns it
    far: np.ndarray  # and the one that it leads to
    is_own: NDArray[np.bool_]  # false where a split switch leads to another rank, and so is unused
    has_equal_paths: bool


class _EcmpGroups:
    """Stores each list of ECMP groups once, however many components share it."""

    def __init__(self) -> None:
        self.rows, self.choices = array("q"), array("q")
        self._lists: dict[range | tuple[EcmpGroup, ...], int] = {}
        self._choices: dict[EcmpGroup, int] = {}

    def add(self, groups: range | tuple[EcmpGroup, ...]) -> int:
        first = self._lists.get(groups)
        if first is None:
            first = self._lists[groups] = len(self.rows) // 2
            for group in groups:
                start = self._choices.setdefault(group, len(self.choices))
                if start == len(self.choices):
                    self.choices.extend(listed(group) or (0,))
                self.rows.extend((start, len(listed(group))))
        return first


def build_network(
    topology: Topology,
    schedule: FaultSchedule,
    owners: Ints,
    rank: int,
    planes: Collection[str] = (),
) -> RankNetwork:
    spec, is_split = topology.spec, owners == SPLIT
    holdings = _holdings(topology, is_split, owners)
    components = holdings[holdings // len(owners) == rank] % len(owners)
    degrees = topology.degrees()[components]
    first_ports, first_ids = np.cumsum(degrees) - degrees, topology.first_ports[components]
    ids = _ranges(first_ids, degrees)
    near, far = np.repeat(components, degrees), topology.far[ids]
    # A burst that leaves by a port is next handled at this component, on this rank.
    ranks = np.where(is_split[far], rank, owners[far])
    targets = np.where(is_split[near] & (ranks != rank), near, far)

    groups = _EcmpGroups()
    routes, hosts = _routes(topology, components, groups, planes, swerves=spec.routing != "ecmp")
    has_equal_paths = max(groups.rows[1::2], default=0) > 1
    detours = _detours(schedule, components, groups)

    links, kinds, changes = _links(topology, schedule, ids)
    latencies = links["latency_ps"][kinds]
    latencies[is_split[near]] = latencies[is_split[far]].min(initial=NEVER)
    outboxes, neighbours = _neighbours(owners, rank, ranks, latencies)
    ethernet = topology.ethernet
    arrays = NetworkArrays(
        machine_gpus=topology.gpus,
        gpu_count=int(np.searchsorted(components, topology.gpus)),
        components=structs(
            layouts.COMPONENT_ROW,
            len(components),
            id=components,
            first_port=first_ports,
            first_port_id=first_ids,
            spread=topology.spreads()[components] * (spec.routing == "static"),
            combines=np.isin(components, topology.combining_switches()),
            is_network=np.isin(components, topology.network_switches()),
            is_ethernet=ethernet.switches[components] if ethernet else False,
            is_split=is_split[components],
            first_host=hosts[:, 0],
            hosts=hosts[:, 1],
        ),
        links=links,
        ports=structs(
            layouts.PORT_ROW,
            len(ids),
            id=ids,
            mate=topology.mates[ids],
            link=kinds,
            far_id=far,
            far=holdings.searchsorted(ranks * len(owners) + targets)
            - holdings.searchsorted(ranks * len(owners)),
            outbox=outboxes,
        ),
        routes=routes,
        groups=structs_from_rows(layouts.GROUP_ROW, "first_choice width", groups.rows),
        choices=np.asarray(groups.choices),
        neighbours=neighbours,
        transport=QUEUE_PAIRS if ethernet else LINE_RATE,
        ethernet=ethernet.arrays(components, ids, schedule.losses) if ethernet else None,
        domains=topology.nic_domains(),
        has_queues=has_queues(topology, schedule),
        routing=ROUTINGS.index(spec.routing),
        changes=changes,
        outage_bounds=tuple(schedule.outage_bounds()),
        detours=detours,
    )
    is_own = ~is_split[near] | (ranks == rank)
    return RankNetwork(
        arrays=arrays, near=near, far=far, is_own=is_own, has_equal_paths=has_equal_paths
    )


def _routes(
    topology: Topology,
    components: Ints,
    groups: _EcmpGroups,
    planes: Collection[str],
    *,
    swerves: bool,
) -> tuple[Structs, Ints]:
    """Also return, for each component, the first and the number of GPUs with their own routes."""
    if "network" in planes:  # from the network's first switch on, its writes take PCIe's routes
        planes = {*planes, "pcie"}
    patterns, moves = topology.alike(components)
    patterns, chosen = np.unique(patterns, return_inverse=True)
    rows, hosts = array("q"), np.zeros((len(patterns), 2), np.int64)
    switches, degrees = topology.network_switches(), topology.degrees()[patterns].tolist()
    for local, component in enumerate(patterns.tolist()):
        tables: dict[int, Sequence[Route]] = {0: _SOLE_PORT}
        if degrees[local] != 1:
            tables = {PLANES[plane]: topology.plane_routes(component, plane) for plane in planes}
            tables[0] = topology.routes(component)
            if swerves and component in switches:
                gpus, tables[FROM_HOSTS] = topology.host_routes(component)
                hosts[local] = gpus.start, len(gpus)
        for plane in sorted(tables):
            for first_gpu, choices, stride, by_source in tables[plane]:
                first_gpu += plane * MAX_GPUS
                rows.extend(
                    (local, first_gpu, stride, len(choices), by_source, groups.add(choices))
                )
    names = "component first_gpu stride period by_source first_group"
    routes = structs_from_rows(layouts.ROUTE_ROW, names, rows)
    return _copied(routes, chosen, moves), hosts[chosen]


def _copied(routes: Structs, chosen: Ints, moves: Ints) -> Structs:
    """Give each component the routes of its chosen pattern, as `Topology.alike` says."""
    planes = routes["component"] * MAX_GPUS + routes["first_gpu"] // MAX_GPUS
    can_move = np.diff(planes, prepend=NONE) == 0
    firsts, ends = (routes["component"].searchsorted(chosen, side) for side in ("left", "right"))
    rows = _ranges(firsts, ends - firsts)
    copies = routes[rows]
    copies["component"] = np.repeat(np.arange(len(chosen)), ends - firsts)
    copies["first_gpu"] += can_move[rows] * moves[copies["component"]]
    return copies


def _ranges(firsts: Ints, counts: Ints) -> Ints:
    return np.asarray(
        np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    )


def _links(topology: Topology, schedule: FaultSchedule, ids: Ints) -> tuple[Structs, Ints, Structs]:
    """Return the kinds of link, each port's first kind, and the ports' later changes."""
    spec = topology.spec

    def row(link: LinkSpec, to_switch: bool) -> tuple[int, ...]:
        latency_ps = topology.latency_ps(link, to_switch=to_switch)
        rate = link.effective_bytes_per_s
        flow_control = (CREDITS, spec.buffer_bytes or 0)
        if not spec.buffer_bytes or (spec.transport and link.type == "network"):
            flow_control = UNBOUNDED, 0
        return (
            rate,
            latency_ps,
            link.packet_bytes,
            link.header_bytes,
            spec.cuts_through,
            *flow_control,
        )

    rows = [row(link, to_switch) for link in topology.links for to_switch in (False, True)]
    to_switch = topology.far[ids] >= topology.gpus
    port_links = topology.port_links[ids]
    kinds = 2 * topology.kinds[port_links].astype(np.int64) + to_switch

    slowed_kinds: dict[tuple[int, ...], int] = {}  # shared, as each has a large cache of costs
    changes = []
    changed: dict[tuple[int, int], int] = {}  # the port of a component on a link
    faulty = np.flatnonzero(np.isin(port_links, [change.link for change in schedule.changes]))
    for port in faulty.tolist():
        changed[int(topology.far[topology.mates[ids[port]]]), int(port_links[port])] = port
    for component, (at_ps, link, bytes_per_s) in schedule.port_changes():
        if (port := changed.get((component, link), NONE)) == NONE:
            continue
        kind = 2 * int(topology.kinds[link]) + int(to_switch[port])
        if bytes_per_s:
            slowed = replace(topology.links[topology.kinds[link]], bytes_per_s=bytes_per_s)
            new_kind = len(rows) + len(slowed_kinds)
            kind = slowed_kinds.setdefault(row(slowed, bool(to_switch[port])), new_kind)
        if bytes_per_s and not at_ps:
            kinds[port] = kind
        else:
            changes.append((port, at_ps, kind, not bytes_per_s))
    changes.sort(key=lambda change: change[0])
    rows.extend(slowed_kinds)
    return (
        structs_from_rows(layouts.LINK_ROW, _LINK_COLUMNS, rows),
        kinds,
        structs_from_rows(layouts.CHANGE_ROW, "port at_ps link is_down", changes),
    )


def _detours(schedule: FaultSchedule, components: Ints, groups: _EcmpGroups) -> Structs:
    rows = []
    if schedule.outages:
        from eidola_par.machine.routing.detours import find_detours

        numbers = {component: local for local, component in enumerate(components.tolist())}
        for component, *gpus, history in find_detours(schedule.topology, schedule.outages, numbers):
            for at_ps, ports in history:
                group = NONE if ports is None else groups.add((ports,))
                rows.append((numbers[component], *gpus, at_ps, group))
    names = "component first_gpu end_gpu since_ps group"
    return structs_from_rows(layouts.DETOUR_ROW, names, sorted(rows))


def _holdings(topology: Topology, is_split: NDArray[np.bool_], owners: Ints) -> Ints:
    """Rising: a rank times the number of components, plus each component that it holds."""
    count, whole = len(owners), np.flatnonzero(~is_split)
    if len(whole) == count:
        return np.sort(owners * count + whole)
    near = topology.near()
    copies = (owners[topology.far] * count + near)[is_split[near]]
    return np.union1d(owners[whole] * count + whole, copies)


def _neighbours(
    owners: Ints, rank: int, far_ranks: Ints, latencies: Ints
) -> tuple[Ints, tuple[tuple[int, int], ...]]:
    """Return each port's outbox, and for each outbox its rank and the least latency to it."""
    never = np.iinfo(np.int64).max
    lookaheads = np.full(max(owners.max(), rank) + 1, never)
    np.minimum.at(lookaheads, far_ranks, latencies)
    lookaheads[rank] = never
    ranks = np.flatnonzero(lookaheads != never)
    outboxes = np.where(far_ranks == rank, NONE, np.searchsorted(ranks, far_ranks))
    return outboxes, tuple(zip(ranks.tolist(), lookaheads[ranks].tolist(), strict=True))
