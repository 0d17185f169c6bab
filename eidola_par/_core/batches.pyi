from collections.abc import Sequence

from mpi4py import MPI

class Peer:
    def __init__(self, to_rank: int, from_rank: int) -> None: ...

class Courier:
    messages: int
    sent_bytes: int
    chain_events: int
    blocked_s: float
    def __init__(self, comm: MPI.Comm, peers: Sequence[Peer]) -> None: ...
