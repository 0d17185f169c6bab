"""What crosses between Python and the core. Every array is int64, with a row for each item."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

NONE = -1

ADDING, SIGNALLING = 1, 2  # the bits of a put's mode

LOG_COLUMNS = ("src", "time_ps", "dst", "bytes", "flag", "value", "op", "address", "workgroup")


@dataclass(frozen=True, slots=True, kw_only=True)
class FabricImage:
    """One rank's components. "Local" counts this rank's items of a kind from 0."""

    machine_gpus: int
    gpu_count: int  # on this rank
    components: Ints  # their global numbers, rising, and so GPUs first
    links: Ints  # each kind: bytes_per_s, latency_ps, packet_bytes, header_bytes
    ports: Ints  # global number, kind of link, far component as its rank counts, outbox or NONE
    routes: Ints  # local component, first GPU, stride, period, width, first of its `choices`
    choices: Ints  # local ports
    neighbours: tuple[tuple[int, int], ...]  # for each outbox: the rank, the lookahead in ps


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuModel:
    """What all detailed GPUs share. Times are in cycles, and pairs are for L2 and HBM."""

    clock_hz: int
    compute_units: int
    flops_per_cycle: float  # of one compute unit
    memory_bytes: int
    line_bytes: int
    in_flight_bytes: int  # for each compute unit, shared by its workgroups
    latency: tuple[int, int]  # at least 1
    bytes_per_cycle: tuple[float, float]  # L2's is the greater
    flag_level: int
    launch: int
    launch_jitter: int
    compute_jitter: float
    wait: int  # spin, backoff or monitor
    explicit_polls: bool
    first_pause: int  # of backoff; at least 1
    longest_pause: int
    monitor_entries: int
    monitor_wake: int  # at least 1
    rehearses: bool = False  # each wait ends at its first read, and writes are only logged


@dataclass(frozen=True, slots=True, kw_only=True)
class ProgramImage:
    """The programs of one rank's GPUs."""

    operations: Ints  # opcode and seven arguments
    terms: Ints  # operator, left, right, extent
    tables: Ints
    instances: Ints  # local GPU, first operation, index
    kernels: Ints  # by GPU, in order: local GPU, first instance, workgroups, occupancy
    model: GpuModel | None  # None if there is no kernel


class Stall(NamedTuple):
    """A program that waits for a flag when nothing is left to happen."""

    gpu: int
    instance: int
    flag: int
    target: int
    value: int
    starved: int  # workgroups of its kernel that have no place on a compute unit


class RunError(Exception):
    """A program did what cannot be simulated, such as writing to a GPU that does not exist."""
