"""One run, from a checked scenario to each rank's share of the results."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np

from eidola_par._core.engine import Engine
from eidola_par._core.images import Ints, RunError
from eidola_par.errors import InputError
from eidola_par.machine.building import build_topology
from eidola_par.machine.schedule import schedule_of
from eidola_par.machine.topology import Isolation, Topology
from eidola_par.results.outcome import Outcome, Rows
from eidola_par.runtime import idle_settings, placing, stalls
from eidola_par.runtime.driver import Progress, SyncCounters, drive
from eidola_par.runtime.partition import partition
from eidola_par.runtime.placing import PlacedJob
from eidola_par.runtime.wiring import wire
from eidola_par.scenario.load import Scenario
from eidola_par.team import Team
from eidola_par.workloads.assembler import assemble, writes_flags
from eidola_par.workloads.lowering import lower_workload
from eidola_par.workloads.program import Grid
from eidola_par.workloads.workload import Setting, Workload


class Simulation:
    """All ranks make one together, and then run it together."""

    def __init__(
        self,
        scenario: Scenario,
        team: Team,
        *,
        topology: Topology | None = None,
        owners: Ints | None = None,
        lower: Callable[[Setting], Workload] = lower_workload,
    ) -> None:
        """The keyword arguments replace the scenario's machine, partition and workload."""
        self._scenario, self._team = scenario, team
        self._topology = machine = topology or team.together(
            lambda: build_topology(scenario.machine)
        )
        self._schedule = team.together(lambda: schedule_of(scenario.faults, machine))
        ranks = partition(machine, team.size) if owners is None else owners
        self._gpus = np.flatnonzero(ranks[: machine.gpus] == team.rank)
        self._wiring = team.together(lambda: wire(machine, self._schedule, ranks, team.rank))

        has_equal_paths = team.combine(self._wiring.has_equal_paths, max)
        splits_writes = has_equal_paths and scenario.machine.routing in ("spray", "adaptive")
        is_plain = not (self._schedule.changes or splits_writes or scenario.jobs[0].name)
        setting = Setting(
            scenario=scenario,
            workload=scenario.jobs[0].workload,
            topology=machine,
            isolation=machine.isolation if is_plain else Isolation.NONE,
            team=team,
            placement=np.arange(machine.gpus),
            owners=ranks[: machine.gpus],
            gpus=self._gpus,
        )
        self._jobs = [placing.place(job, setting, lower) for job in scenario.jobs]
        self._gpu_model = placing.shared_gpu_model(self._jobs, scenario.source)
        workloads = [job.workload for job in self._jobs]
        self.warnings = [
            *(
                f"{placed.job.name}: {warning}" if placed.job.name else warning
                for placed in self._jobs
                for warning in placed.workload.warnings
            ),
            *idle_settings.before_run(scenario, machine, workloads, has_equal_paths),
        ]

    def run(self, progress: Progress = lambda time_ps, done: None) -> Outcome:
        """Late warnings are added to `warnings`."""
        engine, counters, finish_ps = self._simulate(self._jobs, progress)
        time_ps = self._team.combine(int(finish_ps.max(initial=0)), max)
        self.warnings += idle_settings.after_run(self._scenario, time_ps)

        gpus = engine.gpu_counters()
        del gpus["ended_ps"]
        links = engine.port_counters()
        tables: dict[str, Rows] = {
            "gpus": {"gpu": self._gpus, "finish_ps": finish_ps, "job": self._job_numbers(), **gpus},
            "links": {
                "src": self._wiring.near,
                "dst": self._wiring.far,
                "utilization": links["busy_ps"] / max(1, time_ps),
                "mean_queue_bytes": links["payload_bytes"]
                / max(1, time_ps)
                * links["mean_queue_ps"],
                **links,
            },
            "traffic": self._team.together(engine.traffic),
        }
        if self._gpu_model:
            workgroups = engine.workgroup_counters()
            order = np.argsort(workgroups["gpu"], kind="stable")
            tables["workgroups"] = {name: column[order] for name, column in workgroups.items()}
        if self._scenario.records_profile:
            tables["writes"] = self._team.together(engine.logged_writes)
        digest, events = engine.digest, engine.events
        del engine
        if self._jobs[0].job.name:
            tables["jobs"] = self._compare_jobs(finish_ps, progress)
        return Outcome(
            scenario=self._scenario.resolved,
            description=self._description(),
            warnings=self.warnings,
            burst_bytes=max(job.workload.burst_bytes for job in self._jobs),
            time_ps=time_ps,
            component_names=self._topology.names,
            digest=digest,
            tables=tables,
            rank={
                "gpus": len(self._gpus),
                "switches": len(self._wiring.image.components) - len(self._gpus),
                "events": events,
                **asdict(counters),
            },
        )

    def _simulate(
        self, jobs: Sequence[PlacedJob], progress: Progress
    ) -> tuple[Engine, SyncCounters, Ints]:
        """Also return when each of this rank's GPUs finished."""
        scenario, team, fabric = self._scenario, self._team, self._wiring.image
        launches = [launch for job in jobs for launch in job.launches()]
        has_flags = team.combine(any(map(writes_flags, launches)), max)
        engine = team.together(
            lambda: Engine(
                fabric,
                assemble(launches, self._gpus, self._gpu_model),
                scenario.seed,
                placing.roles(scenario, jobs, self._gpus),
                keeps_log=scenario.records_profile,
                has_flags=has_flags,
            )
        )
        payload_bytes = sum(job.workload.payload_bytes for job in jobs)
        workgroups = sum(len(g.gpus) * g.workgroups for g in launches if isinstance(g, Grid))

        def share_done() -> float:
            if payload_bytes:
                return min(1.0, engine.emitted_bytes / payload_bytes)
            return engine.retired_workgroups / workgroups if workgroups else 1.0

        def drive_engine() -> SyncCounters:
            try:
                return drive(engine, fabric, team, share_done, progress)
            except RunError as error:
                raise InputError(str(error), file=scenario.source) from None

        counters = team.together(drive_engine)
        landed_ps = team.combine(engine.landed_ps(), np.maximum)
        finish_ps = np.maximum(engine.gpu_counters()["ended_ps"], landed_ps[self._gpus])
        stalls.refuse_cut(engine, self._schedule, team, scenario.source)
        time_ps = team.combine(int(finish_ps.max(initial=0)), max)
        stalls.refuse_deadlock(engine, jobs, time_ps, team, scenario.source)
        return engine, counters, finish_ps

    def _job_numbers(self) -> Ints:
        numbers = np.full(self._topology.gpus, -1)
        for number, job in enumerate(self._jobs):
            numbers[job.gpus] = number
        return numbers[self._gpus]

    def _compare_jobs(self, finish_ps: Ints, progress: Progress) -> Rows:
        """Run each job again, with the machine to itself. Rank 0 gets the rows."""
        numbers = self._job_numbers()

        def duration(number: int, finish_ps: Ints) -> int:
            last_ps = self._team.combine(int(finish_ps[numbers == number].max(initial=0)), max)
            return max(0, last_ps - self._jobs[number].job.start_ps)

        shared = [duration(number, finish_ps) for number in range(len(self._jobs))]
        alone = shared
        if len(self._jobs) > 1:
            runs = (self._simulate([job], progress)[2] for job in self._jobs)
            alone = [duration(number, finish_ps) for number, finish_ps in enumerate(runs)]
        columns = {
            "job": range(len(self._jobs)),
            "name": np.array([job.job.name for job in self._jobs], object),
            "gpus": [len(job.gpus) for job in self._jobs],
            "start_ps": [job.job.start_ps for job in self._jobs],
            "duration_ps": shared,
            "alone_ps": alone,
            "slowdown": [s / a if a else 1.0 for s, a in zip(shared, alone, strict=True)],
        }
        rows = slice(0 if self._team.rank else None)
        return {name: np.asarray(column)[rows] for name, column in columns.items()}

    def _description(self) -> str:
        machine, jobs = self._scenario.machine, self._jobs
        work = f"{len(jobs)} jobs" if len(jobs) > 1 else jobs[0].workload.description
        return f"{work}, on {machine.gpus:,} GPU{'s' * (machine.gpus > 1)} ({machine.name})"
