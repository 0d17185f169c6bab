from mpi4py import MPI

from eidola_par._core.batches import Courier

def relay_steps(ranks: int, radix: int) -> list[int]: ...

class Relay(Courier):
    def __init__(self, comm: MPI.Comm, radix: int) -> None: ...
