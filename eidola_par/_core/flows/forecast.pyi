from eidola_par._core.arrays import ForecastArrays
from eidola_par._core.engine.engine import Engine

class Forecast:
    def __init__(self, engine: Engine, arrays: ForecastArrays) -> None: ...
