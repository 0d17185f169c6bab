"""One run, from a checked scenario to each rank's share of the results."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from eidola_par._core.engine import Engine
from eidola_par._core.images import Ints, RunError, Stall
from eidola_par.errors import DeadlockError, InputError
from eidola_par.machine.generators import build_topology
from eidola_par.machine.topology import Topology
from eidola_par.results.outcome import Outcome
from eidola_par.runtime.driver import Progress, SyncCounters, drive
from eidola_par.runtime.idle_settings import idle_settings
from eidola_par.runtime.partition import partition
from eidola_par.runtime.wiring import wire
from eidola_par.scenario.load import Scenario
from eidola_par.scenario.units import TIME
from eidola_par.team import Team
from eidola_par.workloads.assembler import assemble
from eidola_par.workloads.lowering import lower_workload
from eidola_par.workloads.program import Grid
from eidola_par.workloads.workload import Setting, Workload

_STALLS_SHOWN = 8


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
        self._topology = machine = topology or build_topology(scenario.machine)
        ranks = partition(machine, team.size) if owners is None else owners
        self._gpus = np.flatnonzero(ranks[: machine.gpus] == team.rank)
        self._workload = lower(
            Setting(
                scenario=scenario,
                topology=machine,
                team=team,
                owners=ranks[: machine.gpus],
                gpus=self._gpus,
            )
        )
        self._wiring = team.together(lambda: wire(machine, ranks, team.rank))
        self._engine = team.together(
            lambda: Engine(
                self._wiring.image,
                assemble(self._workload.launches, self._gpus, self._workload.gpu_model),
                scenario.seed,
                keeps_log=scenario.records_profile,
            )
        )
        grids = (launch for launch in self._workload.launches if isinstance(launch, Grid))
        self._workgroups = sum(len(grid.gpus) * grid.workgroups for grid in grids)
        self.warnings = [
            *self._workload.warnings,
            *idle_settings(scenario, machine, self._workload),
        ]

    def run(self, progress: Progress = lambda time_ps, done: None) -> Outcome:
        counters = self._team.together(lambda: self._drive(progress))
        gpus = self._engine.gpu_counters()
        landed_ps = self._team.combine(self._engine.landed_ps(), np.maximum)
        finish_ps = np.maximum(gpus.pop("ended_ps"), landed_ps[self._gpus])
        time_ps = self._team.combine(int(finish_ps.max(initial=0)), max)
        self._refuse_deadlock(time_ps)

        tables = {
            "gpus": {"gpu": self._gpus, "finish_ps": finish_ps, **gpus},
            "links": {"src": self._wiring.near, "dst": self._wiring.far}
            | self._engine.port_counters(),
            "traffic": self._team.together(self._engine.traffic),
        }
        if self._workload.gpu_model:
            workgroups = self._engine.workgroup_counters()
            order = np.argsort(workgroups["gpu"], kind="stable")
            tables["workgroups"] = {name: column[order] for name, column in workgroups.items()}
        if self._scenario.records_profile:
            tables["writes"] = self._team.together(self._engine.logged_writes)
        machine = self._scenario.machine
        return Outcome(
            scenario=self._scenario.resolved,
            description=f"{self._workload.description}, on {machine.gpus:,} "
            f"GPU{'s' * (machine.gpus > 1)} ({self._scenario.resolved['machine']['topology']})",
            warnings=self.warnings,
            burst_bytes=self._workload.burst_bytes,
            time_ps=time_ps,
            component_names=self._topology.names,
            digest=self._engine.digest,
            tables=tables,
            rank={
                "gpus": len(self._gpus),
                "switches": len(self._wiring.image.components) - len(self._gpus),
                "events": self._engine.events,
                **asdict(counters),
            },
        )

    def _drive(self, progress: Progress) -> SyncCounters:
        try:
            return drive(self._engine, self._wiring.image, self._team, self._share_done, progress)
        except RunError as error:
            raise InputError(str(error), file=self._scenario.source) from None

    def _share_done(self) -> float:
        if self._workload.payload_bytes:
            return min(1.0, self._engine.emitted_bytes / self._workload.payload_bytes)
        return self._engine.retired_workgroups / self._workgroups if self._workgroups else 1.0

    def _refuse_deadlock(self, time_ps: int) -> None:
        # One line for those on a GPU who want the same. A flag that was never written is
        # likelier the cause than one that is on its way up.
        alike: dict[tuple[bool, int, int, int], list[Stall]] = {}
        for stall in sorted(self._engine.stalls()):
            key = stall.value != 0, stall.gpu, stall.flag, stall.target
            alike.setdefault(key, []).append(stall)
        own = sorted((key, stalls[0], len(stalls)) for key, stalls in alike.items())
        count = sum(self._team.allgather(sum(map(len, alike.values()))))
        if count == 0:
            return
        parts = self._team.gather(own[:_STALLS_SHOWN])
        shown = sorted(line for part in parts for line in part)[:_STALLS_SHOWN]

        def explain() -> str:
            lines = [
                f"{self._scenario.source}: deadlock at {TIME.show(time_ps)} ({time_ps:,} ps): "
                "nothing is left to happen, but"
            ]
            for _, stall, number in shown:
                others = f" ({number:,} on this GPU wait for the same)" * (number > 1)
                lines.append(f"gpu{stall.gpu} {self._workload.describe_stall(stall)}{others}")
            if left := count - sum(number for _, _, number in shown):
                lines.append(f"and {left:,} more wait")
            return "\n  ".join(lines)

        raise DeadlockError(self._team.from_root(explain))
