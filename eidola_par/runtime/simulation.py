"""One run, from a checked scenario to each rank's share of the results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from eidola_par._core.engine import Engine
from eidola_par._core.images import Ints, RunError
from eidola_par.errors import InputError
from eidola_par.machine.topology import Isolation
from eidola_par.results.outcome import Outcome, Rows
from eidola_par.runtime import idle_settings, placing, stalls
from eidola_par.runtime.driver import Progress, SyncCounters, drive
from eidola_par.runtime.placing import PlacedJob
from eidola_par.runtime.stage import Stage
from eidola_par.scenario.load import Scenario
from eidola_par.workloads.assembler import assemble, writes_flags
from eidola_par.workloads.lowering import lower_workload
from eidola_par.workloads.program import Grid
from eidola_par.workloads.workload import Setting, Workload


class Simulation:
    """All ranks make one together, and then run it together."""

    def __init__(
        self,
        scenario: Scenario,
        stage: Stage,
        lower: Callable[[Setting], Workload] = lower_workload,
    ) -> None:
        """`lower` replaces the scenario's workload."""
        self._scenario, self._team = scenario, (team := stage.team)
        self._topology = machine = stage.topology
        self._schedule, self._gpus = stage.schedule, stage.gpus
        has_equal_paths = stage.has_equal_paths
        splits_writes = has_equal_paths and scenario.machine.routing in ("spray", "adaptive")
        is_plain = not (self._schedule.changes or splits_writes or scenario.jobs[0].name)
        setting = Setting(
            scenario=scenario,
            workload=scenario.jobs[0].workload,
            topology=machine,
            isolation=machine.isolation if is_plain else Isolation.NONE,
            team=team,
            placement=np.arange(machine.gpus),
            owners=stage.owners[: machine.gpus],
            gpus=self._gpus,
        )
        self.jobs = [placing.place(job, setting, lower) for job in scenario.jobs]
        self._gpu_model = placing.shared_gpu_model(self.jobs, scenario.source)
        workloads = [job.workload for job in self.jobs]
        planes = {plane for workload in workloads for plane in workload.planes}
        self._wiring = stage.wired(planes) if planes else stage.wiring
        self.warnings = [
            *(
                f"{placed.job.name}: {warning}" if placed.job.name else warning
                for placed in self.jobs
                for warning in placed.workload.warnings
            ),
            *idle_settings.before_run(scenario, machine, workloads, has_equal_paths),
        ]

    def run(self, progress: Progress = lambda time_ps, done: None) -> Outcome:
        """Late warnings are added to `warnings`."""
        engine, counters, finish_ps = self._simulate(self.jobs, progress)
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
        tables |= self._workloads_tables()
        digest, events = engine.digest, engine.events
        del engine
        if self.jobs[0].job.name:
            tables["jobs"] = self._compare_jobs(finish_ps, progress)
        return Outcome(
            scenario=self._scenario.resolved,
            description=self._description(),
            warnings=self.warnings,
            burst_bytes=max(job.workload.burst_bytes for job in self.jobs),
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

    def time_ps(self) -> int:
        """Run, and keep nothing else."""
        finish_ps = self._simulate(self.jobs, lambda time_ps, done: None)[2]
        return self._team.combine(int(finish_ps.max(initial=0)), max)

    def _workloads_tables(self) -> dict[str, Rows]:
        tables: dict[str, dict[str, list[object]]] = {}
        for number, job in enumerate(self.jobs):
            for name, columns in job.workload.tables.items():
                length = len(next(iter(columns.values())))
                for column, values in {"job": [number] * length, **columns}.items():
                    tables.setdefault(name, {}).setdefault(column, []).extend(values)
        return {name: self._on_root(columns) for name, columns in tables.items()}

    def _on_root(self, columns: Mapping[str, Sequence[object]]) -> Rows:
        """Rows that all ranks have, and one hands in."""
        arrays = {
            n: np.array(c, object if isinstance(c[0], str) else None) for n, c in columns.items()
        }
        return {name: array[: 0 if self._team.rank else None] for name, array in arrays.items()}

    def _job_numbers(self) -> Ints:
        numbers = np.full(self._topology.gpus, -1)
        for number, job in enumerate(self.jobs):
            numbers[job.gpus] = number
        return numbers[self._gpus]

    def _compare_jobs(self, finish_ps: Ints, progress: Progress) -> Rows:
        """Run each job again, with the machine to itself."""
        numbers = self._job_numbers()

        def duration(number: int, finish_ps: Ints) -> int:
            last_ps = self._team.combine(int(finish_ps[numbers == number].max(initial=0)), max)
            return max(0, last_ps - self.jobs[number].job.start_ps)

        shared = [duration(number, finish_ps) for number in range(len(self.jobs))]
        alone = shared
        if len(self.jobs) > 1:
            runs = (self._simulate([job], progress)[2] for job in self.jobs)
            alone = [duration(number, finish_ps) for number, finish_ps in enumerate(runs)]
        columns: dict[str, Sequence[object]] = {
            "job": range(len(self.jobs)),
            "name": [job.job.name for job in self.jobs],
            "gpus": [len(job.gpus) for job in self.jobs],
            "start_ps": [job.job.start_ps for job in self.jobs],
            "duration_ps": shared,
            "alone_ps": alone,
            "slowdown": [s / a if a else 1.0 for s, a in zip(shared, alone, strict=True)],
        }
        return self._on_root(columns)

    def _description(self) -> str:
        machine, jobs = self._scenario.machine, self.jobs
        work = f"{len(jobs)} jobs" if len(jobs) > 1 else jobs[0].workload.description
        return f"{work}, on {machine.gpus:,} GPU{'s' * (machine.gpus > 1)} ({machine.name})"
