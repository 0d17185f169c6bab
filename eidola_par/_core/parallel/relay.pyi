from collections.abc import Sequence

from mpi4py import MPI

from eidola_par._core.parallel.batches import BatchExchange

class Relay(BatchExchange):
    def __init__(
        self,
        comm: MPI.Comm,
        neighbours: Sequence[int],
        radix: int,
        steps: Sequence[int],
        most_events: int,
    ) -> None: ...
