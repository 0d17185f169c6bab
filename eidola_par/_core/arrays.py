"""What crosses between Python and the core: tables whose rows are the structs in `layouts`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eidola_par._core import layouts
from eidola_par._core.constants import LAUNCH, LINE_RATE, TRANSFER, WAIT

Ints = NDArray[np.int64]
Structs = NDArray[np.void]

PLANES = {"pcie": 1, "network": 3}  # sets of routes besides the usual one and FROM_HOSTS


class Activity(IntEnum):
    """What a program's time goes to."""

    LAUNCH = LAUNCH
    COMPUTE = 1
    MEMORY = 2
    TRANSFER = TRANSFER  # at the pace of links, or in a flow
    DRAIN = 4  # until its own writes have left
    WAIT = WAIT
    QUEUE = 6  # for a unit


LEVEL_SHIFT = 4  # above an access's activity stands its level of memory, plus 1


def structs(
    layout: np.dtype[np.void], shape: int | tuple[int, ...], **columns: ArrayLike
) -> Structs:
    """Return a flat table. Each column is broadcast to `shape`, and those not given are 0."""
    table = np.zeros(shape, layout)
    for name, values in columns.items():
        table[name] = values
    return table.ravel()


def structs_from_rows(layout: np.dtype[np.void], names: str, rows: ArrayLike) -> Structs:
    """Return a table from rows of whole numbers, in the order of `names`."""
    fields = names.split()
    cells = np.asarray(rows, np.int64).reshape(-1, len(fields))
    return structs(layout, len(cells), **dict(zip(fields, cells.T, strict=True)))


def _no_rows(layout: np.dtype[np.void]) -> Callable[[], Structs]:
    return lambda: np.empty(0, layout)


@dataclass(frozen=True, slots=True, kw_only=True)
class EthernetRules:
    """What all switches and queue pairs share."""

    pauses: bool  # PFC
    cuts_rate: bool  # DCQCN
    is_selective: bool  # NSCC with spraying and trimming, in place of go-back-N
    recycles: bool  # REPS
    packet_bytes: int
    header_bytes: int
    ack_bytes: int  # without its header
    queue_pairs: int  # of a connection
    ack_every: int  # packets; at most 4
    timeout_ps: int
    retries: int
    bytes_per_s: int  # of a host's link
    nic_bytes_per_s: int  # of all of a GPU's NICs
    reserve_bytes: int  # of each port
    resume_bytes: int  # under the threshold of a pause
    pfc_alpha: float
    mark_chance: float  # just below `mark_all`
    gain: float
    least_rate: float  # this and the two increases are shares of the line rate
    increase: float
    hyper_increase: float
    alpha_ps: int
    cut_ps: int
    increase_ps: int
    round_trip_ps: int  # the longest in an idle fabric
    target_delay_ps: int


@dataclass(frozen=True, slots=True, kw_only=True)
class EthernetArrays:
    """The core's ethernet/state.pxd explains the columns."""

    rules: EthernetRules
    ports: Structs
    pools_bytes: Ints  # of each component
    islands: Ints  # of each GPU of the machine


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkArrays:
    """One rank's components. The core's network/state.pxd explains each table's columns."""

    machine_gpus: int
    gpu_count: int  # on this rank
    components: Structs
    links: Structs = field(default_factory=_no_rows(layouts.LINK_ROW))
    ports: Structs = field(default_factory=_no_rows(layouts.PORT_ROW))
    routes: Structs = field(default_factory=_no_rows(layouts.ROUTE_ROW))
    groups: Structs = field(default_factory=_no_rows(layouts.GROUP_ROW))
    # What the ECMP groups choose from: positions among a component's ports
    choices: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    neighbours: tuple[tuple[int, int], ...] = ()  # for each outbox: the rank, the lookahead in ps
    # Of each port, if any has one. runtime/setup/leads.py explains them.
    leads_ps: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    transport: int = LINE_RATE
    ethernet: EthernetArrays | None = None
    # Of each GPU of the machine, if NICs lie between them
    domains: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    has_queues: bool = False  # its ports are queued ports, which all that follows needs
    routing: int = 0  # in ROUTINGS
    changes: Structs = field(default_factory=_no_rows(layouts.CHANGE_ROW))
    outage_bounds: tuple[int, ...] = ()
    detours: Structs = field(default_factory=_no_rows(layouts.DETOUR_ROW))


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowArrays:
    """What has its home on one rank's GPUs. The core's flows/state.pxd explains the columns."""

    epoch_ps: int
    meets_writes: bool  # other jobs write in bursts, so the epoch is a multiple of a bucket
    places: Ints
    flows: Structs
    courses: Structs
    loads: Structs
    receivers: Ints
    shared_ports: Ints  # the home of each, rising
    jammed_shares: NDArray[np.float64]  # of each


@dataclass(frozen=True, slots=True, kw_only=True)
class ForecastArrays:
    """How soon some instances can join each of their flows. flows/state.pxd explains the rows."""

    least_ps: Ints  # two stamps of an instance lie no closer than their two elements
    first_stamps: Ints  # for each instance, the element of its first stamp
    joins: Structs
    watches: Structs

    @classmethod
    def joined(cls, parts: "Sequence[ForecastArrays]") -> "ForecastArrays":
        """Of the parts' instances in turn."""
        first_stamps, watches, instances, stamps, joins = [], [], 0, 0, 0
        for part in parts:
            first_stamps.append(part.first_stamps + stamps)
            watches.append(part.watches.copy())
            watches[-1]["instance"] += instances
            watches[-1]["first_join"] += joins
            instances += len(part.first_stamps)
            stamps, joins = stamps + len(part.least_ps), joins + len(part.joins)
        return cls(
            least_ps=np.concatenate([part.least_ps for part in parts]),
            first_stamps=np.concatenate(first_stamps),
            joins=np.concatenate([part.joins for part in parts]),
            watches=np.concatenate(watches),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class JobArrays:
    """The jobs and the faults of one rank's GPUs."""

    gpus: Structs
    peers: Ints  # the GPUs of each job in turn


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuModel:
    """What all detailed GPUs share. Times are in cycles, and pairs as a rule for L2 and HBM."""

    clock_hz: int
    compute_units: int
    flops_per_cycle: float  # of one compute unit
    memory_bytes: int
    line_bytes: int
    in_flight_bytes: int  # for each compute unit, shared by its accesses
    latency: tuple[int, int]  # at least 1
    bytes_per_cycle: tuple[float, float]  # L2's is the greater
    queueing: tuple[float, float]
    flag_level: int
    launch: tuple[int, int]  # from a stream, and in a graph
    dispatch_interval: float
    turnover: int
    write_ack: int  # after a posted write, for which a workgroup that ends keeps its place
    launch_jitter: int
    compute_jitter: float
    wait: int  # spin, backoff or monitor
    explicit_polls: bool
    first_pause: int  # of backoff; at least 1
    longest_pause: int
    monitor_entries: int
    monitor_wake: int  # at least 1
    poll_share: float  # of a unit's cycles, that one waiting warp takes
    poll_line_ps: int  # for which a warp's poll, or an atomic, holds its cache line
    atomic_ps: int
    fence: tuple[int, int]  # for the GPU, and for the system
    peer_ps_per_byte: float  # of one unit's stores and loads
    rdma_post_ps: int
    rdma_interval_ps: int
    rdma_latency_ps: int
    copy_latency_ps: int
    only_records: bool = False  # each wait ends at its first read, and no write is sent


@dataclass(frozen=True, slots=True, kw_only=True)
class ProgramArrays:
    """The programs of one rank's GPUs."""

    operations: Structs
    terms: Structs
    tables: Ints
    instances: Structs
    kernels: Structs
    model: GpuModel | None  # None if there is no kernel


class Stall(NamedTuple):
    """A program that waits for a flag when nothing is left to happen."""

    gpu: int
    instance: int
    flag: int
    target: int
    value: int
    starved: int  # workgroups of its kernel that have no place on a compute unit
    turn: int  # of its outermost loop
    started: int  # workgroups of its kernel
