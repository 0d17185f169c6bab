from collections.abc import Sequence

from eidola_par._core.engine.engine import Engine
from eidola_par._core.flows.forecast import Forecast
from eidola_par._core.parallel.batches import BatchExchange
from eidola_par._core.parallel.synchronizer import Synchronizer

class FlowSynchronizer(Synchronizer):
    def __init__(
        self,
        engine: Engine,
        batches: BatchExchange,
        neighbours: Sequence[tuple[int, int]],
        forecast: Forecast,
    ) -> None: ...
