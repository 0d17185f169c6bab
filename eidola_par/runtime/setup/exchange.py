"""Whether batches can go in bundles through other ranks, and not only straight to neighbours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpi4py import MPI

    from eidola_par._core.parallel.batches import BatchExchange

RADIX = 4  # a lower one adds a step's latency for each message that it saves
LEAST_SAVING = 2  # times fewer messages, to pay for the stages
EVENTS_FOR_A_MESSAGE = 90  # relaying so many costs about what a message does


def choose_exchange(comm: "MPI.Comm", neighbours: Sequence[int]) -> "BatchExchange":
    """All ranks call this, and choose alike."""
    from eidola_par._core.parallel.batches import BatchExchange  # these load the MPI library
    from eidola_par._core.parallel.relay import Relay

    batches = comm.allreduce(len(neighbours))
    if steps := relay_steps(comm.size, batches):
        saved = max(1, batches // comm.size - len(steps))
        return Relay(comm, neighbours, RADIX, steps, saved * EVENTS_FOR_A_MESSAGE)
    return BatchExchange(comm, neighbours)


def relay_steps(ranks: int, batches: int) -> list[int]:
    """How far ahead each peer of a relay is, or nothing if a round has too few batches."""
    steps: list[int] = []
    place = 1
    while place < ranks:
        steps += range(place, min(place * RADIX, ranks), place)
        place *= RADIX
    return steps if batches > LEAST_SAVING * ranks * len(steps) else []
