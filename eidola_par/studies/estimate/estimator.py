"""Sets a scenario up as a run would, counts in place of running, and prices it on any ranks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eidola_par.errors import InputError
from eidola_par.machine.generators.table import build_topology
from eidola_par.mpi.comm import MpiComm, T
from eidola_par.programs.users_imports import forget_imports
from eidola_par.programs.workload import JobContext, Workload
from eidola_par.results.layout import TABLES
from eidola_par.results.memory_use import resident_bytes
from eidola_par.runtime.setup.jobs import PlacedJob, shared_gpu_model
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.simulation import Simulation
from eidola_par.runtime.timeline.tracks import LISTS
from eidola_par.scenario.load import Scenario
from eidola_par.studies.estimate.dry_run import JobPrograms
from eidola_par.studies.estimate.event_counts import (
    CountedCalibrationRuns,
    EventCounter,
    EventCounts,
)
from eidola_par.studies.estimate.memory import (
    Memory,
    core_uses,
    record_uses,
    timeline_rows,
)
from eidola_par.studies.estimate.speed_up import Divider
from eidola_par.workloads.kinds import lower_workload

# Of one core of the hardware in benchmarks/README.md.
_ARRIVAL_S, _QUEUED_ARRIVAL_S, _WAKE_UP_S = 25e-9, 70e-9, 500e-9
_ETHERNET_ARRIVAL_S = 150e-9
_ROW_S, _FILE_S = 50e-9, 0.06  # writing the results
_TIMELINE_ROW_S = 150e-9
_PORT_LOADS, _BURST_LOADS = 32, 8  # about the rows of /link_load for a port, and for a lone burst

_LONG_S = 10  # a shorter run is not worth more ranks
_WORTHWHILE = 1.3  # the least gain from twice the ranks


@dataclass(frozen=True, slots=True, kw_only=True)
class Cost:
    """A run's cost on some number of ranks. The names are those of the JSON output."""

    ranks: int
    peak_rss_bytes: int  # the largest rank's
    total_rss_bytes: int
    wall_s: float
    lookahead_ps: int


class _SingleRank(MpiComm):
    """More ranks would not help an estimate, so running out of memory needs other advice."""

    def together(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except MemoryError:
            raise InputError(
                "there is not enough memory to set the workload up for an estimate",
                fix="Estimate it for fewer GPUs, or on a host with more memory.",
            ) from None


class CostEstimator:
    """Estimates a scenario's cost. The estimate itself runs on a single rank."""

    def __init__(self, scenario: Scenario) -> None:
        began = time.perf_counter()
        forget_imports()
        topology = build_topology(scenario.machine)
        (fixed, earlier_peak), built = resident_bytes(), time.perf_counter()
        self._partition = partition = Partition(scenario, _SingleRank(), topology)
        counter = EventCounter(scenario, partition)

        def lower(context: JobContext) -> Workload:
            return lower_workload(
                replace(context, calibration_runs=CountedCalibrationRuns(counter, context))
            )

        simulation = Simulation(scenario, partition, lower)
        jobs, arrays = simulation.jobs, partition.network.arrays
        planes = {plane for job in jobs for plane in job.workload.planes}
        network = partition.network_with(planes) if planes else partition.network
        if jobs[1:]:
            used_ports = counter.used_ports(_programs(jobs), network)
            if meeting := simulation.meeting_jobs(used_ports):
                counter.calibration_runs.clear()
                simulation.place_jobs(meeting)
                jobs = simulation.jobs
        (held, peak), lowered = resident_bytes(), time.perf_counter()

        model = shared_gpu_model(jobs, scenario.source)
        run = counter.count_run(_programs(jobs), network)
        self.warnings = simulation.warnings
        self.gpus = topology.gpus
        self.events = round(sum(each.events for each in (run, *counter.calibration_runs)))

        # Each calibration run's engine is gone before the next is built.
        engines = (core_uses(each, arrays, model) for each in (run, *counter.calibration_runs))
        uses = max(engines, key=lambda each: sum(each.values()))
        uses["programs"] += max(0, held - fixed)
        self.memory = Memory(
            fixed=fixed,
            set_up=peak - fixed if peak > earlier_peak else 0,
            uses=uses | record_uses(run, scenario, len(arrays.ports)),
            largest_table=max(run.traffic.pairs, run.workgroups),
        )
        rows = timeline_rows(run, scenario)
        loads = min(_PORT_LOADS * run.traffic.used_ports, _BURST_LOADS * run.traffic.arrivals)
        loads *= rows > 0
        self.log_bytes = {  # in the results file
            "timeline": round(rows * _row_bytes(*LISTS) + loads * _row_bytes("link_load")),
            "profile": run.traffic.writes * _row_bytes("writes") * scenario.records_profile,
        }
        # Several jobs run each alone, and then together.
        self._run, self._times = run, min(2, len(jobs))
        self._calibration_runs = counter.calibration_runs
        is_flowing = all(job.workload.flows for job in jobs)
        flows = simulation.flow_layout(jobs) if is_flowing else None
        self._divider = Divider(scenario, partition, run, flows)
        self._serial_s = built - began + _FILE_S + self.memory.largest_table * _ROW_S
        self._serial_s += rows * _TIMELINE_ROW_S
        self._set_up_s = lowered - built - counter.calibrating_s

    def on(self, ranks: int) -> Cost:
        division = self._divider.among(ranks)
        alone_s = [*map(self._alone_s, self._calibration_runs), 0]
        wall_s = self._serial_s + self._set_up_s * division.gpu_share
        wall_s += max(sum(alone_s) / ranks, *alone_s)
        wall_s += self._times * division.time_s(self._alone_s(self._run))
        return Cost(
            ranks=ranks,
            peak_rss_bytes=self.memory.largest_rank(ranks, division.gpu_share),
            total_rss_bytes=self.memory.all_ranks(ranks),
            wall_s=float(f"{wall_s:.2g}"),
            lookahead_ps=division.lookahead_ps,
        )

    def _alone_s(self, run: EventCounts) -> float:
        arrays, programs = self._partition.network.arrays, run.wake_ups + run.polls
        arrival_s = _QUEUED_ARRIVAL_S if arrays.has_queues else _ARRIVAL_S
        arrival_s = _ETHERNET_ARRIVAL_S if arrays.ethernet else arrival_s
        return programs * _WAKE_UP_S + (run.events - programs) * arrival_s

    def idle_ranks(self, ranks: int) -> int:
        """Count the ranks that would have no part of the machine to simulate."""
        return ranks - self._divider.among(ranks).working_ranks

    def suggested(self, host_bytes: int | None) -> Cost:
        """Double the ranks while that pays, or while one rank would not fit on a host."""
        cost = self.on(1)
        while 2 * cost.ranks <= self.gpus:
            is_too_large = host_bytes is not None and cost.peak_rss_bytes > host_bytes
            if cost.wall_s <= _LONG_S and not is_too_large:
                break
            more = self.on(2 * cost.ranks)
            is_faster = cost.wall_s > max(_LONG_S, more.wall_s * _WORTHWHILE)
            is_smaller = is_too_large and cost.peak_rss_bytes > more.peak_rss_bytes * _WORTHWHILE
            if not (is_faster or is_smaller):
                break
            cost = more
        return cost


def _row_bytes(*tables: str) -> float:
    """The mean over these tables."""
    columns = (column for name in tables for column in TABLES[name].values())
    return sum(np.dtype(column.dtype).itemsize for column in columns) / len(tables)


def _programs(jobs: Sequence[PlacedJob]) -> list[JobPrograms]:
    own = ((job.workload, job.gpus) for job in jobs)
    return [JobPrograms(w.launches, gpus, w.gpu_model, w.ethernet_burst_bytes) for w, gpus in own]
