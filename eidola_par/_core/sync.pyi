from collections.abc import Callable, Sequence

from mpi4py import MPI

from eidola_par._core.batches import Courier
from eidola_par._core.engine import Engine

class Synchronizer:
    rounds: int
    chain_events: int
    @property
    def courier(self) -> Courier: ...
    def __init__(
        self, engine: Engine, comm: MPI.Comm, neighbours: Sequence[tuple[int, int]]
    ) -> None: ...
    def run(
        self,
        progress: Callable[[], float],
        report: Callable[[int, float], object],
        until_ps: int = ...,
    ) -> None: ...
