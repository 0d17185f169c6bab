"""How a workgroup waits for a flag."""

from typing import NamedTuple

from eidola_par.scenario.gpu import GpuSpec
from eidola_par.scenario.section import Section
from eidola_par.scenario.units import PS_PER_S, time_or_cycles

WAITS = ("spin", "backoff", "monitor")


class Polling(NamedTuple):
    wait: str
    first_pause_ps: int
    longest_pause_ps: int


def read_polling(section: Section, gpu: GpuSpec) -> Polling:
    wait, time = section.choice("wait", WAITS, "spin"), time_or_cycles(gpu.clock_hz)
    if wait != "backoff":
        if "backoff" in section:
            raise section.place("backoff").error(f"does not apply to wait: {wait}")
        return Polling(wait, 0, 0)
    pauses = section.section("backoff", ("first", "longest"), required=False)
    first_ps = pauses.quantity("first", time, 1, PS_PER_S, "64 cycles")
    return Polling(
        wait, first_ps, pauses.quantity("longest", time, first_ps, PS_PER_S, "2048 cycles")
    )
