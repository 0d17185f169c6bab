"""Builds one rank's share of a machine, as the core takes it."""

from array import array
from dataclasses import dataclass

import numpy as np

from eidola_par._core.images import NONE, FabricImage, Ints
from eidola_par.machine.topology import Topology


@dataclass(frozen=True, slots=True, kw_only=True)
class Wiring:
    image: FabricImage
    near: Ints  # for each of the rank's ports, the component that owns it
    far: Ints  # and the one that it leads to


def wire(topology: Topology, owners: Ints, rank: int) -> Wiring:
    components = np.flatnonzero(owners == rank)
    far_ends, link_kinds, routes, choices = (array("q") for _ in range(4))
    for local, component in enumerate(components.tolist()):
        first_port = len(far_ends)
        far_ends.extend(topology.far_ends(component))
        link_kinds.extend(topology.link_kinds(component))
        for first_gpu, ports, stride, width in topology.routes(component):
            routes.extend((local, first_gpu, stride, len(ports) // width, width, len(choices)))
            choices.extend([first_port + port for port in ports])
    far, kinds = np.asarray(far_ends), np.asarray(link_kinds)

    degrees = topology.degrees()
    near = np.repeat(components, degrees[components])
    position = np.arange(len(near)) - np.searchsorted(near, near)
    port_ids = (np.cumsum(degrees) - degrees)[near] + position

    links = np.array(
        [(k.bytes_per_s, k.latency_ps, k.packet_bytes, k.header_bytes) for k in topology.links]
    )
    outboxes, neighbours = _neighbours(owners, rank, owners[far], links[kinds, 1])
    image = FabricImage(
        machine_gpus=topology.gpus,
        gpu_count=int(np.searchsorted(components, topology.gpus)),
        components=components,
        links=links,
        ports=np.column_stack([port_ids, kinds, _local_numbers(owners)[far], outboxes]),
        routes=np.asarray(routes).reshape(-1, 6),
        choices=np.asarray(choices),
        neighbours=neighbours,
    )
    return Wiring(image=image, near=near, far=far)


def _local_numbers(owners: Ints) -> Ints:
    """Each component's position among those of its rank."""
    order = np.argsort(owners, kind="stable")
    numbers = np.empty_like(owners)
    numbers[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return numbers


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
