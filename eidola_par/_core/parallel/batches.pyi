from collections.abc import Sequence

from mpi4py import MPI

from eidola_par._core.parallel.calls import MpiCalls

class BatchExchange:
    messages: int
    sent_bytes: int
    chain_events: int
    calls: MpiCalls
    def __init__(
        self, comm: MPI.Comm, neighbours: Sequence[int], others: Sequence[tuple[int, int]] = ...
    ) -> None: ...
