"""What crosses between Python and the core. Every array is int64, with a row for each item."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

NONE = -1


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
class ProgramImage:
    """The programs of one rank's GPUs."""

    operations: Ints  # opcode and five arguments
    terms: Ints  # operator, left, right, extent
    tables: Ints
    instances: Ints  # local GPU, first operation, index


class Stall(NamedTuple):
    """A program that waits for a flag when nothing is left to happen."""

    gpu: int
    instance: int
    flag: int
    target: int
    value: int


class RunError(Exception):
    """A program did what cannot be simulated, such as writing to a GPU that does not exist."""
