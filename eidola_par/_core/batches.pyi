from collections.abc import Sequence

from mpi4py import MPI

from eidola_par._core.waiting import Waiter

class Peer:
    def __init__(self, to_rank: int, from_rank: int) -> None: ...

class Courier:
    messages: int
    sent_bytes: int
    chain_events: int
    waiter: Waiter
    def __init__(self, comm: MPI.Comm, peers: Sequence[Peer]) -> None: ...
