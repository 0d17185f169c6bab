"""The `machine` section."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from eidola_par import limits
from eidola_par._core.constants import ROUTINGS
from eidola_par.errors import InputError, quoted, suggestion
from eidola_par.machine.generators import table
from eidola_par.scenario.document import Node, Place, merged, read_document
from eidola_par.scenario.gpu import GpuSpec, read_gpu
from eidola_par.scenario.library import LibrarySpec, read_library
from eidola_par.scenario.links import LinkSpec, read_kinds, read_sole_link
from eidola_par.scenario.section import Section
from eidola_par.scenario.shapes import Shape, read_cluster, read_node
from eidola_par.scenario.shipped import read_shipped, shipped_names
from eidola_par.scenario.transport import TransportSpec, read_transport
from eidola_par.scenario.units import PS_PER_S, SHARE, SIZE, WHOLE, time_or_cycles

FILE_VERSION = 1

_CUSTOM = "custom"  # the topology of a machine that has a `node`
_IMPORT_HINT = "For another tool's file, use eidola topology import."
_KEYS = (
    *("topology", "name", "gpus", "nodes", "gpus_per_node", "gpu", "jitter", "nccl"),
    *("link", "links", "nic", "routing", "buffer", "switch", "transport"),
    *("node", "nics_per_node", "domain", "network"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineSpec:
    name: str
    gpus: int
    gpus_per_node: int
    gpu: GpuSpec
    library: LibrarySpec
    links: Mapping[str, LinkSpec]
    shape: Shape
    routing: str
    buffer_bytes: int | None  # None if unbounded
    transport: TransportSpec | None  # None for InfiniBand
    cuts_through: bool
    switch_latency_ps: int
    sharp: bool  # the network's switches can reduce
    launch_jitter_ps: int
    compute_jitter: float
    place: Place  # of its topology
    given: frozenset[str]  # the keys that were chosen for this run

    @property
    def holds_back_senders(self) -> bool:
        """Whether a full link slows its senders, so that queues stay short and take turns."""
        return bool(self.buffer_bytes or self.transport)


def with_machine_file(machine: Node) -> tuple[Node, Path | None]:
    """If the topology is a file, return the file's keys with the section's own over them."""
    section = Section(machine, "machine")
    if "topology" not in section:
        return machine, None
    name = section.text("topology")
    known = (*table.GENERATORS, *shipped_names())
    if section.matches("topology", (*known, _CUSTOM)):
        return machine, None
    if not ({"/", "."} & set(name) or section.names_a_file("topology")):
        fix = f"{suggestion(name, known)} Or name a machine file."
        raise section.place("topology").error(f"unknown value {quoted(name)}", fix)
    path = section.path("topology")
    try:
        document = read_document(path)
    except InputError as error:
        raise InputError(str(error), fix=_IMPORT_HINT) from None
    base = file_keys(document)
    assert isinstance(machine.value, dict)
    own = {key: node for key, node in machine.value.items() if key != "topology"}
    for size, other in (("gpus", "nodes"), ("nodes", "gpus")):
        if size in section:
            base.pop(other, None)
    if "node" in base:
        base.setdefault("topology", Node(_CUSTOM, base["node"].place))
    base.setdefault("name", Node(path.name, machine.place))
    # A key that both lack is missing from the file.
    return merged(Node(base, document.place), Node(own, document.place)), path


def file_keys(document: Node) -> dict[str, Node]:
    """The keys of a machine file, without its version."""
    top = Section(document)
    if "machine" in top:
        raise top.place("machine").error(
            "this is a scenario, not a machine file", "Move the keys of `machine` to the top."
        )
    if "version" not in top:
        raise top.place("version").error(
            "is missing",
            f"A machine file has the line `version: {FILE_VERSION}`. {_IMPORT_HINT}",
        )
    if top.integer("version", 1, 10**6) > FILE_VERSION:
        raise top.place("version").error(
            f"this release reads machine files up to version {FILE_VERSION}", "Upgrade eidola-par."
        )
    assert isinstance(document.value, dict)
    return {key: node for key, node in document.value.items() if key != "version"}


def machine_keys() -> list[str]:
    return list(dict.fromkeys([*_KEYS, *table.generator_keys()]))


def read_machine(section: Section) -> MachineSpec:
    keys = machine_keys()
    section.allow(keys)
    if "node" in section and not section.is_mapping("node"):
        raise section.place("node").error(
            "expected lines of `key: value` that describe the inside of a node",
            "Did you mean 'nodes', the number of nodes?",
        )
    default = _CUSTOM if "node" in section else None
    topology = section.choice("topology", (*table.GENERATORS, *shipped_names(), _CUSTOM), default)
    name = section.text("name") if "name" in section else topology
    given = frozenset(key for key in keys if key in section)
    if "node" in section:  # a whole machine may well say more than one run needs
        source = section.place("node").source
        given = frozenset(key for key in given if section.place(key).source != source)
    if topology not in (*table.GENERATORS, _CUSTOM):
        preset = read_shipped(topology)
        section.fall_back_on(replace(preset, value=file_keys(preset)))
    gpu = read_gpu(section)
    time = time_or_cycles(gpu.clock_hz)

    shape: Shape
    if topology in table.GENERATORS:
        gpus, gpus_per_node = _read_size(section, table.implied_gpus(section, topology))
        has_kinds = table.GENERATORS[topology].has_link_kinds
        links = (read_kinds if has_kinds else read_sole_link)(section, time)
        shape = table.read_shape(section, topology, gpus, links)
    else:
        links = read_kinds(section, time)
        node = read_node(section.section("node"), links)
        gpus, gpus_per_node = _read_cluster_size(section, node.gpus)
        shape = read_cluster(section, node, -(-gpus // gpus_per_node), links, table.read_network)

    transport = read_transport(section, time)
    routing = section.choice("routing", ROUTINGS, "ecmp")
    if transport and "routing" not in section:  # a preset's is that of its own network
        routing = section.resolved["routing"] = "ecmp"
    buffer_bytes = _read_buffer(section, links)
    switch = section.section("switch", ("mode", "latency", "sharp"), required=False)
    mode = switch.choice("mode", ("store-and-forward", "cut-through"), "store-and-forward")
    jitter = section.section("jitter", ("launch", "compute"), required=False)
    library = read_library(section, gpu.model, gpus if gpus_per_node in (1, gpus) else 1)
    section.refuse_unread(f"the topology {topology}")
    return MachineSpec(
        name=name,
        gpus=gpus,
        gpus_per_node=gpus_per_node,
        gpu=gpu,
        library=library,
        links=links,
        shape=shape,
        routing=routing,
        buffer_bytes=buffer_bytes,
        transport=transport,
        cuts_through=mode == "cut-through",
        switch_latency_ps=switch.quantity("latency", time, 0, PS_PER_S, "0 ns"),
        sharp=switch.boolean("sharp", default=False),
        launch_jitter_ps=jitter.quantity("launch", time, 0, PS_PER_S, "0 ns"),
        compute_jitter=jitter.quantity("compute", SHARE, 0, WHOLE, "0%") / WHOLE,
        place=section.place("topology"),
        given=given,
    )


def _read_size(section: Section, default_gpus: int | None) -> tuple[int, int]:
    """Return the GPUs, and those in a node."""
    _refuse_two_sizes(section)
    if "nodes" not in section:
        gpus = section.integer("gpus", 1, limits.MAX_GPUS, default_gpus)
        return gpus, section.integer("gpus_per_node", 1, limits.MAX_GPUS, default=1)
    gpus_per_node = section.integer("gpus_per_node", 1, limits.MAX_GPUS)
    nodes = section.integer("nodes", 1, limits.MAX_GPUS // gpus_per_node)
    return nodes * gpus_per_node, gpus_per_node


def _read_cluster_size(section: Section, node_gpus: int) -> tuple[int, int]:
    _refuse_two_sizes(section)
    used = section.integer("gpus_per_node", 1, node_gpus, default=node_gpus)
    if "gpus" in section:
        gpus = section.integer("gpus", 1, limits.MAX_GPUS)
        return gpus, min(used, gpus)
    return used * section.integer("nodes", 1, limits.MAX_GPUS // used, default=1), used


def _refuse_two_sizes(section: Section) -> None:
    if "gpus" in section and "nodes" in section:
        raise section.place("gpus").error(
            "the size is given twice",
            "Give gpus, or nodes and gpus_per_node. --set machine.gpus=null takes the key out.",
        )


def _read_buffer(section: Section, links: Mapping[str, LinkSpec]) -> int | None:
    if section.text("buffer", "unbounded").strip()[:1].isalpha():
        section.choice("buffer", ("unbounded",), "unbounded")
        return None
    size = section.quantity("buffer", SIZE, 1, limits.MAX_WRITE_BYTES)
    least = max(limits.SIGNAL_BYTES, *(link.packet_bytes for link in links.values()))
    if size < least:
        raise section.place("buffer").error(f"cannot hold a packet of {SIZE.show(least)}")
    return size
