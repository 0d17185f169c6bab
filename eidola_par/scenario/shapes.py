"""How a machine's parts are joined: grids of GPUs, networks of switches, and nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from math import isqrt, prod
from typing import NamedTuple

from eidola_par.errors import quoted, suggestion
from eidola_par.limits import MAX_GPUS
from eidola_par.scenario.cabling import Cable, read_cables, read_switches
from eidola_par.scenario.links import LinkSpec
from eidola_par.scenario.section import Section

MAX_MESH_GPUS = 2048
MAX_NODE_GPUS = 2**14
MAX_NODE_NICS = 2**10
MAX_DIMENSIONS = 20


class Dimension(NamedTuple):
    shape: str  # ring, switch or full-mesh
    gpus: int
    link: str = "link"


@dataclass(frozen=True, slots=True)
class GridShape:
    dimensions: tuple[Dimension, ...]  # the first runs fastest


@dataclass(frozen=True, slots=True, kw_only=True)
class LeafSpineShape:
    gpus_per_leaf: int
    spines: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FatTreeShape:
    radix: int
    oversubscription: Fraction
    rails: int
    tiers: int | None  # None for the fewest


@dataclass(frozen=True, slots=True, kw_only=True)
class DragonflyShape:
    nodes_per_router: int
    routers_per_group: int
    global_links: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CabledShape:
    """A user's own network. Its cables' ends count the switches."""

    switches: tuple[str, ...]
    cables: tuple[Cable, ...]
    uplinks: tuple[Cable, ...]  # for each node: the node, and its switch


NetworkShape = LeafSpineShape | FatTreeShape | DragonflyShape | CabledShape


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeShape:
    """Its cables' ends count the GPUs, then the switches, then the NICs."""

    gpus: int
    switches: tuple[str, ...]
    nics: int
    cables: tuple[Cable, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterShape:
    node: NodeShape
    nics_per_node: int
    domains: tuple[int, ...]  # the nodes in each
    domain_link: str
    network: NetworkShape | None


Shape = GridShape | NetworkShape | ClusterShape


def read_generator(section: Section, topology: str, gpus: int) -> Shape:
    """Any but `grid`."""
    if topology == "leaf-spine":
        return LeafSpineShape(
            gpus_per_leaf=section.integer("gpus_per_leaf", 1, MAX_GPUS),
            spines=section.integer("spines", 1, MAX_GPUS),
        )
    if topology == "fat-tree":
        return _read_fat_tree(section, next(k for k in count(4, 2) if k**3 >= 4 * gpus), nics=0)
    if topology == "dragonfly":
        p = next(p for p in count(1) if 2 * p * p * (2 * p * p + 1) >= gpus)
        return _read_dragonfly(section, "gpus_per_router", gpus, (p, 2 * p, p))
    if topology == "torus":
        return GridShape(tuple(Dimension("ring", size) for size in _read_dims(section, gpus)))
    dimension = Dimension("switch" if topology == "star" else topology, gpus)
    return GridShape((_checked(dimension, section, "topology"),))


def _read_dims(section: Section, gpus: int) -> tuple[int, ...]:
    if not section.has("dims"):
        first = next(size for size in range(isqrt(gpus), 0, -1) if gpus % size == 0)
        return first, gpus // first
    dims = section.integers("dims", 1, MAX_GPUS)
    if not 0 < len(dims) <= MAX_DIMENSIONS:
        raise section.place("dims").error(f"must list from 1 to {MAX_DIMENSIONS} sizes")
    if prod(dims) != gpus:
        raise section.place("dims").error(f"holds {prod(dims):,} GPUs, but there are {gpus:,}")
    return dims


def read_grid(section: Section, links: Mapping[str, LinkSpec]) -> GridShape:
    dimensions = []
    for entry in section.sections("dimensions", ("shape", "gpus", "link")):
        shape = entry.choice("shape", ("ring", "switch", "full-mesh"))
        dimension = Dimension(shape, entry.integer("gpus", 1, MAX_GPUS), _kind(entry, links))
        dimensions.append(_checked(dimension, entry, "gpus"))
    if not 0 < len(dimensions) <= MAX_DIMENSIONS:
        raise section.place("dimensions").error(f"must list from 1 to {MAX_DIMENSIONS}")
    if prod(dimension.gpus for dimension in dimensions) > MAX_GPUS:
        raise section.place("dimensions").error(f"the GPUs pass the limit of {MAX_GPUS:,}")
    return GridShape(tuple(dimensions))


def _checked(dimension: Dimension, section: Section, key: str) -> Dimension:
    if dimension.shape == "full-mesh" and dimension.gpus > MAX_MESH_GPUS:
        raise section.place(key).error(
            f"a full mesh of {dimension.gpus:,} GPUs is past the limit of {MAX_MESH_GPUS:,}"
        )
    return dimension


def read_node(section: Section, links: Mapping[str, LinkSpec]) -> NodeShape:
    section.allow(("gpus", "nics", "switches", "wiring"))
    gpus = section.integer("gpus", 1, MAX_NODE_GPUS)
    nics = section.integer("nics", 0, MAX_NODE_NICS, default=0)
    switches = read_switches(section)
    names = [*(f"gpu{i}" for i in range(gpus)), *switches, *(f"nic{i}" for i in range(nics))]
    cables = read_cables(section, names, links)
    return NodeShape(gpus=gpus, switches=switches, nics=nics, cables=cables)


def read_cluster(
    section: Section, node: NodeShape, nodes: int, links: Mapping[str, LinkSpec]
) -> ClusterShape:
    nics = section.integer("nics_per_node", 0, MAX_NODE_NICS, default=node.nics)
    domains, domain_link = _read_domains(section, nodes, links)
    network: NetworkShape
    if section.is_mapping("network"):
        network = _read_cabled(section.section("network", ("switches", "wiring")), nodes, links)
    elif section.choice("network", ("fat-tree", "dragonfly"), "fat-tree") == "fat-tree":
        network = _read_fat_tree(section, 64, max(1, nics))
    else:
        network = _read_dragonfly(section, "nodes_per_router", nodes, (4, 32, 17))
    if nodes > 1 and not nics and len(domains) != 1:
        raise section.place("nodes").error(
            "the nodes have no NICs to join them", "Set machine.nics_per_node."
        )
    if nics and "network" not in links and (nodes > 1 or nics != node.nics):
        raise section.place("links").error("needs a kind named network, for the NICs")
    return ClusterShape(
        node=node,
        nics_per_node=nics,
        domains=domains,
        domain_link=domain_link,
        network=network if nodes > 1 and nics else None,
    )


def _read_domains(
    machine: Section, nodes: int, links: Mapping[str, LinkSpec]
) -> tuple[tuple[int, ...], str]:
    if not machine.has("domain"):
        return (), ""
    section = machine.section("domain", ("nodes", "link"))
    if section.is_list("nodes"):
        sizes = section.integers("nodes", 1, MAX_GPUS)
        if sum(sizes) < nodes:
            raise section.place("nodes").error(f"covers {sum(sizes):,} of the {nodes:,} nodes")
    else:
        size = section.integer("nodes", 1, MAX_GPUS)
        sizes = (size,) * -(-nodes // size)
    domains = []
    for size in sizes:
        if nodes > 0:
            domains.append(min(size, nodes))
        nodes -= size
    return tuple(domains), _kind(section, links)


def _read_fat_tree(section: Section, radix: int, nics: int) -> FatTreeShape:
    return FatTreeShape(
        radix=section.integer("radix", 4, 2**16, default=radix),
        oversubscription=section.ratio("oversubscription", 1, 1024, "1"),
        rails=section.integer("rails", 1, nics) if nics and section.has("rails") else nics or 1,
        tiers=section.integer("tiers", 1, 8) if section.has("tiers") else None,
    )


def _read_dragonfly(
    section: Section, first_key: str, nodes: int, defaults: tuple[int, int, int]
) -> DragonflyShape:
    keys = first_key, "routers_per_group", "global_links"
    per_router, routers, links = (
        section.integer(key, 1, 2**10, default) for key, default in zip(keys, defaults, strict=True)
    )
    groups = -(-nodes // (per_router * routers))
    if groups - 1 > routers * links:
        raise section.place("global_links").error(
            f"a group has {routers * links:,} global links, too few for {groups - 1:,} others",
            "Raise global_links or routers_per_group.",
        )
    return DragonflyShape(
        nodes_per_router=per_router, routers_per_group=routers, global_links=links
    )


def _read_cabled(section: Section, nodes: int, links: Mapping[str, LinkSpec]) -> CabledShape:
    switches = read_switches(section)
    first_node = len(switches)
    # A file may wire more nodes than a run uses.
    names = [*switches, *(f"node{i}" for i in range(max(nodes, 2**16)))]
    cables, uplinks = [], {}
    for cable in read_cables(section, names, links):
        node = cable.b - first_node
        if node < 0:
            cables.append(cable)
        elif cable.a >= first_node or node in uplinks:
            raise section.place("wiring").error(f"node{node} must be wired to exactly one switch")
        else:
            uplinks[node] = Cable(node, cable.a, cable.link, cable.width)
    for node in range(nodes):
        if node not in uplinks:
            raise section.place("wiring").error(
                f"leaves out node{node}", f"Wire it, or set machine.nodes to {node} or fewer."
            )
    return CabledShape(
        switches=switches, cables=tuple(cables), uplinks=tuple(uplinks[n] for n in range(nodes))
    )


def _kind(section: Section, links: Mapping[str, LinkSpec]) -> str:
    name = section.text("link")
    if name not in links:
        raise section.place("link").error(f"unknown kind {quoted(name)}", suggestion(name, links))
    return name
