from collections.abc import Callable, Sequence

from eidola_par._core.engine.engine import Engine
from eidola_par._core.parallel.batches import BatchExchange

class Synchronizer:
    rounds: int
    recess_batches: int
    null_messages: int
    working_s: float
    def __init__(
        self, engine: Engine, batches: BatchExchange, neighbours: Sequence[tuple[int, int]]
    ) -> None: ...
    def run(
        self,
        progress: Callable[[], float],
        report: Callable[[int, float], object],
        until_ps: int = ...,
        most_rounds: int = ...,
    ) -> None: ...
