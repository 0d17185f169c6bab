"""How a machine's parts are joined: its nodes, its domains, and a network that a user wires.

Each generator's own shape lies beside its code, in machine/generators/.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from eidola_par.limits import MAX_GPUS
from eidola_par.scenario.cables import Cable, read_cables, read_switches
from eidola_par.scenario.links import LinkSpec, read_kind_name
from eidola_par.scenario.section import Section

MAX_NODE_GPUS = 2**14
MAX_NODE_NICS = 2**10


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    generator: str = ""  # its name in the table of generators, which fills it in


@dataclass(frozen=True, slots=True, kw_only=True)
class CabledShape(Shape):
    """A user's own network. Its cables' ends count the switches."""

    switches: tuple[str, ...]
    cables: tuple[Cable, ...]
    uplinks: tuple[Cable, ...]  # for each node: the node, and its switch


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeShape:
    """A node. Its cables' ends count the GPUs, then the switches, then the NICs."""

    gpus: int
    switches: tuple[str, ...]
    nics: int
    cables: tuple[Cable, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterShape(Shape):
    node: NodeShape
    nics_per_node: int
    domains: tuple[int, ...]  # the nodes in each
    domain_link: str
    network: Shape | None


def read_node(section: Section, links: Mapping[str, LinkSpec]) -> NodeShape:
    section.allow(("gpus", "nics", "switches", "wiring"))
    gpus = section.integer("gpus", 1, MAX_NODE_GPUS)
    nics = section.integer("nics", 0, MAX_NODE_NICS, default=0)
    switches = read_switches(section)
    names = [*(f"gpu{i}" for i in range(gpus)), *switches, *(f"nic{i}" for i in range(nics))]
    cables = read_cables(section, names, links)
    return NodeShape(gpus=gpus, switches=switches, nics=nics, cables=cables)


def read_cluster(
    section: Section,
    node: NodeShape,
    nodes: int,
    links: Mapping[str, LinkSpec],
    read_network: Callable[[Section, int, int], Shape],
) -> ClusterShape:
    """`read_network` reads a generated network, for a number of nodes and of NICs in each."""
    nics = section.integer("nics_per_node", 0, MAX_NODE_NICS, default=node.nics)
    domains, domain_link = _read_domains(section, nodes, links)
    network: Shape
    if section.is_mapping("network"):
        network = _read_cabled(section.section("network", ("switches", "wiring")), nodes, links)
    else:
        network = read_network(section, nodes, nics)
    if nodes > 1 and not nics and len(domains) != 1:
        raise section.place("nics_per_node").error(
            "the nodes have no NICs to join them", "Set machine.nics_per_node to 1 or more."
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
    return tuple(domains), read_kind_name(section, links)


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
