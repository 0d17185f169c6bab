"""What a workload at the flow level gives beside its programs: the flows that they join."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import PLANES, ForecastArrays, GpuModel, Ints, Structs, structs
from eidola_par._core.constants import NONE, PLANE_SHIFT
from eidola_par._core.layouts import CONNECTION_ROW
from eidola_par.programs.program import Grid, Launch

Floats = NDArray[np.float64]

SEND = structs(CONNECTION_ROW, 1, dst=1, bytes=1, writes=1, flag_writes=1)  # for each byte


class Measurement(NamedTuple):
    """What a calibration run finds."""

    time_ps: int
    connections: Structs  # between GPUs as the workload counts them
    busiest_ps: int  # the time in which its busiest port sends
    in_flight: float  # the largest share of a port's bytes that was there at one time


class Routing(NamedTuple):
    """What the routes of the calibration runs' machine do to each of some groups' connections."""

    busiest_ps: Floats  # the time in which its busiest port sends
    credited_ps: Floats  # or, if longer, that credits let it take
    first_ps: Floats  # and the first port of its first connection
    latency_ps: Ints  # of its longest connection
    latencies_ps: Ints  # of them all


class CalibrationRuns(Protocol):
    """Short runs on the machine with links that never change. Each rank makes its own, alone."""

    @property
    def splits_writes(self) -> bool:
        """Whether they need small bursts, if routing splits writes among paths."""

    def run(self, launches: Sequence[Launch], planes: frozenset[str], slowdown: int) -> Measurement:
        """With all links that many times slower."""

    def time_kernels(
        self, launches: Sequence[Launch | Grid], model: GpuModel, members: Ints
    ) -> int:
        """Run them on these GPUs of the job, which the launches number from 0."""

    def route(self, connections: Structs, groups: Ints, amounts: Ints) -> Routing:
        """Connections name members of a group, and carry their bytes so many times."""


class Role(Enum):
    CALL = auto()  # all members join it, it has one speed, and it ends on them all
    LEG = auto()  # one member's part in a call, which that member joins
    LEGGED_CALL = auto()  # carries nothing itself, and ends with its last leg
    SEND = auto()  # from the first member to the second, with the latency of its route
    DEPARTURE = auto()  # takes no bandwidth, and ends when a send's first port would let it go


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowSet:
    """Flows with the same connections, whose homes are on this rank. Arrays have a row for each.

    A send's amount is its bytes, and a call's is how often it is made in a row.
    """

    role: Role
    traffic: str  # what results call them
    connections: Structs  # between members, for each unit of the amount
    groups: Ints  # their members, as the workload counts GPUs
    homes: Ints
    numbers: Ints  # among the home's flows
    streams: Ints  # flows with one home and one stream are never active together
    unit_ps: Floats
    unit_latency_ps: Ints
    in_flight: Floats  # the share of a call's bytes that is, which gives its weight on each port
    laps: int = 0  # how often a call's data goes round its group, and so along any detour
    calls: Ints | None = None  # of legs: the home and the number of each one's call
    flag: int = NONE  # that a call with legs ends on
    # What to expect of each, to choose an epoch:
    messages: Ints
    least_amounts: Ints
    mean_amounts: Ints

    @property
    def receivers(self) -> Ints:
        """The GPUs that each one's end is announced to."""
        if self.calls is not None:
            return self.calls[:, :1]
        return self.groups[:, {Role.SEND: 1, Role.DEPARTURE: 2}.get(self.role, 0) :]

    def taken(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name) for name in self.__slots__ if name != "connections"}
        return replace(self, **{n: a[rows] for n, a in arrays.items() if isinstance(a, np.ndarray)})


@dataclass(frozen=True, slots=True)
class Flows:
    sets: Sequence[FlowSet]
    traffic: Sequence[str]  # of all ranks' sets
    forecast: Callable[[], ForecastArrays] | None = None  # of all the workload's instances


class FlowNumbers:
    """Numbers each GPU's flows. All ranks take those of calls together, before any of sends."""

    def __init__(self, gpus: int) -> None:
        self._counts = np.zeros(gpus, np.int64)

    def take(self, homes: Ints) -> Ints:
        order = np.argsort(homes, kind="stable")
        numbers = self._counts[homes]
        numbers[order] += np.arange(len(homes)) - np.searchsorted(homes[order], homes[order])
        np.add.at(self._counts, homes, 1)
        return numbers


def planes_of(connections: Structs) -> frozenset[str]:
    used = set(np.unique(connections["path"] >> PLANE_SHIFT).tolist())
    return frozenset(name for name, number in PLANES.items() if number in used)
