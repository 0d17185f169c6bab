from collections.abc import Callable, Sequence

from eidola_par._core.batches import Courier
from eidola_par._core.engine import Engine

class Synchronizer:
    rounds: int
    null_messages: int
    def __init__(
        self, engine: Engine, courier: Courier, neighbours: Sequence[tuple[int, int]]
    ) -> None: ...
    def run(
        self,
        progress: Callable[[], float],
        report: Callable[[int, float], object],
        until_ps: int = ...,
    ) -> None: ...
