"""Counts what a run would do, and what the rehearsals before it would."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eidola_par._core.images import GpuModel, Ints, RunError
from eidola_par.errors import InputError
from eidola_par.machine.twins import Twins
from eidola_par.runtime.stage import Stage
from eidola_par.runtime.wiring import Wiring
from eidola_par.scenario.faults import GpuFault
from eidola_par.scenario.load import Scenario
from eidola_par.scenario.polling import WAITS
from eidola_par.scenario.units import PS_PER_S
from eidola_par.studies.estimate.dry_run import Cast, Tally, dry_run
from eidola_par.studies.estimate.traffic import Router, Traffic
from eidola_par.workloads.program import Grid, Launch
from eidola_par.workloads.workload import Rehearsed, Setting

_RUN_ROWS, _REHEARSAL_ROWS = 2**18, 2**13  # of their samples


@dataclass(frozen=True, slots=True, kw_only=True)
class Census:
    """Of one run or rehearsal, on all ranks together."""

    instances: int
    workgroups: int  # among them
    stamps: int
    flags: float
    wake_ups: float
    polls: float
    queued_writes: float
    traffic: Traffic
    duration_ps: float  # only good enough to count polls and rounds by

    @property
    def events(self) -> float:
        return self.wake_ups + self.polls + self.traffic.arrivals + self.traffic.credits


class Counter:
    """For a stage that one rank has to itself."""

    def __init__(self, scenario: Scenario, stage: Stage) -> None:
        self._scenario, self._stage = scenario, stage
        self.rehearsals: list[Census] = []
        self.rehearsing_s = 0.0  # spent on counting them
        self._is_noisy = np.zeros(stage.topology.gpus, bool)
        for fault in scenario.faults:
            if isinstance(fault, GpuFault) and fault.noise_ps:
                self._is_noisy[slice(None) if fault.gpu is None else fault.gpu] = True

    def count_run(self, casts: Sequence[Cast], wiring: Wiring) -> Census:
        is_usual = wiring is self._stage.wiring
        router = self._router if is_usual else Router(wiring, self._scenario.seed)
        return self._count(casts, router, _RUN_ROWS)

    def count_rehearsal(self, cast: Cast) -> Census:
        began = time.perf_counter()
        self.rehearsals.append(self._count([cast], self._router, _REHEARSAL_ROWS))
        self.rehearsing_s += time.perf_counter() - began
        return self.rehearsals[-1]

    @cached_property
    def _router(self) -> Router:
        return Router(self._stage.wiring, self._scenario.seed)

    def _count(self, casts: Sequence[Cast], router: Router, rows: int) -> Census:
        try:
            tally = dry_run(casts, self._is_noisy, rows)
        except RunError as error:
            raise InputError(str(error), file=self._scenario.source) from None
        launches = [launch for cast in casts for launch in cast.launches]
        eidolons = [each for each in launches if isinstance(each, Launch)]
        grids = [each for each in launches if isinstance(each, Grid)]
        workgroups = sum(len(grid.gpus) * grid.workgroups for grid in grids)
        traffic = router.follow(tally.writes, tally.longest_ps, is_heard=workgroups > 0)
        waiting_ps = tally.most_waits * traffic.latency_ps
        duration_ps = max(tally.longest_ps, traffic.busy_ps) + waiting_ps
        model = next((cast.model for cast in casts if cast.model), None)
        return Census(
            instances=workgroups + sum(len(each.gpus) for each in eidolons),
            workgroups=workgroups,
            stamps=sum(each.stamp_count for each in eidolons),
            flags=tally.flag_count(),
            wake_ups=tally.wake_ups,
            polls=tally.polls + _failed_polls(tally, model, duration_ps),
            queued_writes=tally.queued_writes,
            traffic=traffic,
            duration_ps=duration_ps,
        )


def _failed_polls(tally: Tally, model: GpuModel | None, duration_ps: float) -> float:
    """Explicit ones, if workgroups wait for half of the run."""
    if model is None or not model.explicit_polls or WAITS[model.wait] == "monitor":
        return 0
    cycles = model.latency[model.flag_level]
    cycles += model.longest_pause if WAITS[model.wait] == "backoff" else 0
    return tally.pollers * duration_ps / 2 / (cycles * PS_PER_S / model.clock_hz)


class CountedRehearsals:
    """`Rehearsals` that are counted in place of being run."""

    def __init__(self, counter: Counter, setting: Setting) -> None:
        assert setting.rehearsals is not None
        self._counter, self._placement, self._real = counter, setting.placement, setting.rehearsals
        self.epochs = self._real.epochs

    def twins(self, groups: Sequence[Ints]) -> Twins:
        return self._real.twins(groups)

    def run(
        self, launches: Sequence[Launch], *, times: int, twins: Twins | None, may_stall: bool
    ) -> Rehearsed:
        census = self._counter.count_rehearsal(Cast(launches, self._placement, None))
        stamps = np.full(census.stamps, min(round(census.duration_ps), PS_PER_S * 3600))
        return Rehearsed(stamps, np.zeros((len(self._placement), 2), np.int64))
