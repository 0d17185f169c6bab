"""Whether batches go straight to neighbouring ranks, or in bundles through others."""

from collections.abc import Sequence

from mpi4py import MPI

from eidola_par._core.batches import Courier, Peer
from eidola_par._core.relay import Relay, relay_steps

RADIX = 4  # a lower one adds a stage's latency for each message that it saves
LEAST_SAVING = 2  # times fewer messages, to pay for the copies


def choose_courier(comm: MPI.Comm, neighbours: Sequence[int]) -> Courier:
    """All ranks call this, and choose alike."""
    most = comm.allreduce(len(neighbours), MPI.MAX)
    if most > LEAST_SAVING * len(relay_steps(comm.size, RADIX)):
        return Relay(comm, RADIX)
    return Courier(comm, [Peer(rank, rank) for rank in neighbours])
