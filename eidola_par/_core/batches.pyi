from collections.abc import Sequence

from mpi4py import MPI

class Neighbour:
    def __init__(self, rank: int, lookahead: int) -> None: ...

class Courier:
    null_messages: int
    messages: int
    sent_bytes: int
    blocked_s: float
    def __init__(self, comm: MPI.Comm, neighbours: Sequence[tuple[int, int]]) -> None: ...
