"""Runs placed jobs on a partition, from time 0 until nothing is left to happen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par._core.constants import NEVER
from eidola_par._core.engine.engine import Engine
from eidola_par._core.flows.forecast import Forecast
from eidola_par.errors import InputError, RunError
from eidola_par.programs.assembler import assemble, writes_flags
from eidola_par.programs.program import Grid, Launch
from eidola_par.runtime import stalls
from eidola_par.runtime.driver import Progress, SyncCounters, drive
from eidola_par.runtime.flows.layout import FlowLayout
from eidola_par.runtime.flows.totals import FlowTotals
from eidola_par.runtime.setup.jobs import PlacedJob, job_arrays, shared_gpu_model
from eidola_par.runtime.setup.network import RankNetwork
from eidola_par.runtime.setup.partition import Partition
from eidola_par.scenario.load import Scenario

T = TypeVar("T")


class Execution:
    """One run of the core. All ranks construct it together, and call its methods together."""

    finish_ps: Ints  # of each of this rank's GPUs
    time_ps: int

    def __init__(
        self,
        scenario: Scenario,
        partition: Partition,
        network: RankNetwork,
        jobs: Sequence[PlacedJob],
        flows: FlowLayout | None = None,
        *,
        keeps_connections: bool = False,
    ) -> None:
        self._scenario, self._partition, self.network, self._jobs = (
            scenario,
            partition,
            network,
            jobs,
        )
        launches = [launch for job in jobs for launch in job.launches()]
        model = shared_gpu_model(jobs, scenario.source)
        has_flags = partition.mpi.combine(any(map(writes_flags, launches)), max)
        self.counters = SyncCounters()
        self.track_rows = -(-scenario.timeline_rows // partition.topology.gpus)  # for each GPU
        self.flows, flow_arrays = flows, None
        if flows:
            arrays, flow_arrays = flows.arrays(network.arrays)
            self.network = replace(network, arrays=arrays)
        elif partition.leads:
            self.network = replace(network, arrays=partition.leads.applied_to(network))
        self.engine = self._together(
            lambda: Engine(
                self.network.arrays,
                assemble(launches, partition.gpus, model),
                scenario.seed,
                job_arrays(scenario, jobs, partition.gpus),
                keeps_profile=scenario.records_profile,
                has_flags=has_flags,
                track_rows=self.track_rows,
                flows=flow_arrays,
                keeps_connections=keeps_connections,
                ethernet_burst_bytes=max(job.workload.ethernet_burst_bytes for job in jobs),
            )
        )
        self._forecast = self._together(self._make_forecast) if flows else None
        self._payload_bytes = sum(job.workload.payload_bytes for job in jobs)
        self._workgroups = sum(
            len(g.gpus) * g.dispatch.workgroups for g in launches if isinstance(g, Grid)
        )

    def run(
        self,
        progress: Progress = lambda time_ps, done: None,
        until_ps: int = NEVER,
        most_rounds: int = NEVER,
    ) -> None:
        """Run until the end or a pause. Another call goes on from the pause."""
        engine, mpi = self.engine, self._partition.mpi
        self.counters += self._together(
            lambda: drive(
                engine,
                self.network.arrays,
                mpi,
                self.share_done,
                progress,
                until_ps,
                most_rounds,
                self._forecast,
            )
        )
        landed_ps = mpi.combine(engine.landed_ps(), np.maximum)
        self.finish_ps = np.maximum(
            engine.gpu_counters()["ended_ps"], landed_ps[self._partition.gpus]
        )
        self.time_ps = mpi.combine(int(self.finish_ps.max(initial=0)), max)

    @cached_property
    def flow_totals(self) -> FlowTotals | None:
        """Once the run has ended."""
        return FlowTotals(self.flows, self.engine) if self.flows else None

    def used_ports(self) -> Ints:
        """Those of this rank that anything has left by."""
        is_used = self.engine.used_ports()
        if self.flow_totals:
            ids = self.network.arrays.ports["id"]
            is_used[np.searchsorted(ids, self.flow_totals.links()["port"])] = True
        return np.flatnonzero(is_used)

    def refuse_stalls(self) -> None:
        partition, source = self._partition, self._scenario.source
        stalls.refuse_cut(self.engine, partition.schedule, partition.mpi, source)
        if self.network.arrays.ethernet:
            stalls.refuse_broken_transport(self.engine, self.network, partition, source)
        stalls.refuse_deadlock(self.engine, self._jobs, self.time_ps, partition.mpi, source)

    def stamps(self) -> list[Ints]:
        """Of each job."""
        launches = (job.workload.launches for job in self._jobs)
        counts = [sum(e.stamp_count for e in own if isinstance(e, Launch)) for own in launches]
        return np.split(self.engine.stamps, np.cumsum(counts))[:-1]

    def share_done(self) -> float:
        engine = self.engine
        if len(engine.stamps):
            return engine.stamped / len(engine.stamps)
        if self._payload_bytes:
            return min(1.0, engine.emitted_bytes / self._payload_bytes)
        return engine.retired_workgroups / self._workgroups if self._workgroups else 1.0

    def _make_forecast(self) -> Forecast | None:
        arrays = self.flows.forecast() if self.flows and self.network.arrays.neighbours else None
        return Forecast(self.engine, arrays) if arrays else None

    def _together(self, use_core: Callable[[], T]) -> T:
        def named() -> T:
            try:
                return use_core()
            except RunError as error:
                raise InputError(str(error), file=self._scenario.source) from None

        return self._partition.mpi.together(named)
