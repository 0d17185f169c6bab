"""The `machine` section."""

from dataclasses import dataclass

from eidola_par import limits
from eidola_par.scenario.gpu import GpuSpec, read_gpu
from eidola_par.scenario.section import Section
from eidola_par.scenario.shipped import read_shipped, shipped_names
from eidola_par.scenario.units import PS_PER_S, RATE, SHARE, SIZE, WHOLE, time_or_cycles

TOPOLOGIES = ("star", "ring", "full-mesh", "leaf-spine")
MAX_MESH_GPUS = 2048

_KEYS = (
    *("topology", "gpus", "nodes", "gpus_per_node", "gpu", "link"),
    *("gpus_per_leaf", "spines", "routing", "jitter"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkSpec:
    """One direction of a link."""

    bytes_per_s: int
    latency_ps: int  # positive: lookahead comes from it
    packet_bytes: int  # of payload
    header_bytes: int  # added to each packet


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineSpec:
    topology: str
    gpus: int
    gpus_per_node: int
    gpu: GpuSpec
    link: LinkSpec
    launch_jitter_ps: int
    compute_jitter: float
    gpus_per_leaf: int = 0
    spines: int = 0


def read_machine(section: Section) -> MachineSpec:
    section.allow(_KEYS)
    name = topology = section.choice("topology", (*TOPOLOGIES, *shipped_names()))
    if name not in TOPOLOGIES:
        section.fall_back_on(preset := read_shipped(name))
        topology = Section(preset).text("topology")
    gpus, gpus_per_node = _read_size(section)
    if topology == "full-mesh" and gpus > MAX_MESH_GPUS:
        raise section.place("topology").error(
            f"a full mesh of {gpus:,} GPUs is past the limit of {MAX_MESH_GPUS:,}"
        )
    gpus_per_leaf = spines = 0
    if topology == "leaf-spine":
        gpus_per_leaf = section.integer("gpus_per_leaf", 1, limits.MAX_GPUS)
        spines = section.integer("spines", 1, limits.MAX_GPUS)
        ports = 2 * (gpus + -(-gpus // gpus_per_leaf) * spines)
        if ports > limits.MAX_PORTS:
            raise section.place("spines").error(
                f"the machine would have {ports:,} ports, past the limit of {limits.MAX_PORTS:,}"
            )
    section.choice("routing", ("ecmp",), "ecmp")
    gpu = read_gpu(section)
    link = _read_link(section.section("link"), gpu)
    jitter = section.section("jitter", ("launch", "compute"), required=False)
    section.refuse_unread(f"the topology {name}")
    return MachineSpec(
        topology=topology,
        gpus=gpus,
        gpus_per_node=gpus_per_node,
        gpu=gpu,
        link=link,
        launch_jitter_ps=jitter.quantity(
            "launch", time_or_cycles(gpu.clock_hz), 0, PS_PER_S, "0 ns"
        ),
        compute_jitter=jitter.quantity("compute", SHARE, 0, WHOLE, "0%") / WHOLE,
        gpus_per_leaf=gpus_per_leaf,
        spines=spines,
    )


def _read_size(section: Section) -> tuple[int, int]:
    """Return the GPUs, and those in a node."""
    if "nodes" not in section:
        gpus = section.integer("gpus", 1, limits.MAX_GPUS)
        return gpus, section.integer("gpus_per_node", 1, limits.MAX_GPUS, default=1)
    if "gpus" in section:
        raise section.place("gpus").error(
            "the size is given twice", "Give gpus, or nodes and gpus_per_node."
        )
    gpus_per_node = section.integer("gpus_per_node", 1, limits.MAX_GPUS)
    nodes = section.integer("nodes", 1, limits.MAX_GPUS // gpus_per_node)
    return nodes * gpus_per_node, gpus_per_node


def _read_link(section: Section, gpu: GpuSpec) -> LinkSpec:
    section.allow(("bandwidth", "latency", "packet", "header"))
    bytes_per_s = section.quantity("bandwidth", RATE, 10**3, 10**18)
    latency_ps = section.quantity("latency", time_or_cycles(gpu.clock_hz), 0, 10 * PS_PER_S)
    if latency_ps == 0:
        raise section.place("latency").error(
            "a link cannot have zero latency, because ranks may run ahead only by that much",
            'Give it at least 1 ps. Real links take "100 ns" or more, which also runs faster.',
        )
    return LinkSpec(
        bytes_per_s=bytes_per_s,
        latency_ps=latency_ps,
        packet_bytes=section.quantity("packet", SIZE, 1, limits.MAX_BURST_BYTES, "4096 B"),
        header_bytes=section.quantity("header", SIZE, 0, 2**16, "0 B"),
    )
