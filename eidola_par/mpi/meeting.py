"""A barrier at which ranks sleep. MPI's own would spin, and slow the ranks that still work.

Each step of a barrier waits for a sleeper to wake, so this one has few steps: up a wide tree, and
down again. Polling `Ibarrier` between the same sleeps takes several times as long on 16 ranks.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from eidola_par.mpi.tags import ARRIVAL, RELEASE

if TYPE_CHECKING:
    from mpi4py import MPI

CHILDREN = 32

_LONGEST_SLEEP_S = 0.002
_SLEEPS = 16  # a sleep is at most the time already waited over this


def meet(
    comm: MPI.Intracomm | None, flag: bool = False, meanwhile: Callable[[], None] = lambda: None
) -> bool:
    """Wait for all ranks, and return whether any has set the flag."""
    if comm is None:
        return flag
    began, parent = time.monotonic(), (comm.rank - 1) // CHILDREN
    children = range(comm.size)[comm.rank * CHILDREN + 1 :][:CHILDREN]

    def receive(tag: int) -> bool:
        while not comm.Iprobe(tag=tag):
            meanwhile()
            time.sleep(min(_LONGEST_SLEEP_S, (time.monotonic() - began) / _SLEEPS))
        return bool(comm.recv(tag=tag))

    for _ in children:
        flag |= receive(ARRIVAL)
    if comm.rank:
        comm.send(flag, parent, ARRIVAL)
        flag = receive(RELEASE)
    for child in children:
        comm.send(flag, child, RELEASE)
    return flag
