"""This rank's rows of the results' tables, from a finished execution."""

from collections.abc import Mapping, Sequence

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.mpi.comm import MpiComm
from eidola_par.results.layout import TABLES
from eidola_par.results.outcome import Rows
from eidola_par.runtime.columns import taken
from eidola_par.runtime.counters import gpu_counters, link_counters
from eidola_par.runtime.ethernet_tables import ethernet_tables
from eidola_par.runtime.execution import Execution
from eidola_par.runtime.setup.jobs import PlacedJob
from eidola_par.runtime.setup.network import RankNetwork
from eidola_par.runtime.setup.partition import Partition
from eidola_par.scenario.gpu import GpuSpec
from eidola_par.scenario.load import Scenario
from eidola_par.scenario.units import PS_PER_S


class Tabulator:
    """All ranks ask for the same tables together."""

    def __init__(self, scenario: Scenario, partition: Partition, jobs: Sequence[PlacedJob]) -> None:
        self._scenario, self._partition, self._jobs = scenario, partition, jobs
        numbers = np.full(partition.topology.gpus, -1)
        for number, job in enumerate(jobs):
            numbers[job.gpus] = number
        self._numbers = numbers[partition.gpus]

    def tables(self, execution: Execution) -> dict[str, Rows]:
        engine, mpi, time_ps = execution.engine, self._partition.mpi, max(1, execution.time_ps)
        links, (gpus, traffic) = link_counters(execution), gpu_counters(execution, self._partition)
        tables: dict[str, Rows] = {}
        if self._partition.topology.ethernet:
            has_timeline = self._scenario.timeline_rows > 0
            tables = ethernet_tables(execution, links, has_timeline=has_timeline)
        links |= {
            "src": execution.network.near,
            "dst": execution.network.far,
            "utilization": links["busy_ps"] / time_ps,
            "mean_queue_bytes": links["payload_bytes"] / time_ps * links["mean_queue_ps"],
        }
        tables |= {
            "gpus": {
                "gpu": self._partition.gpus,
                "finish_ps": execution.finish_ps,
                "job": self._numbers,
                **gpus,
            },
            "links": taken(links, execution.network.is_own),
            "traffic": traffic,
        }
        if execution.flows:
            tables |= self._flow_tables(execution)
        if any(job.workload.gpu_model for job in self._jobs):
            rows = _by_gpu(engine.workgroup_counters())
            energy_pj = _wait_energy_pj(rows, self._scenario.machine.gpu)
            tables["workgroups"] = {**rows, "wait_energy_pj": energy_pj}
        if self._scenario.records_profile:
            tables["writes"] = mpi.together(engine.recorded_writes)
        if any(job.workload.account for job in self._jobs):
            tables["breakdown"] = breakdown = self._breakdown(execution)
            waits = sum(v for k, v in breakdown.items() if k not in _NOT_WAITING)
            tables["gpus"]["wait_ps"][np.searchsorted(self._partition.gpus, breakdown["gpu"])] = (
                waits
            )
        return tables | self._workloads_tables(execution)

    def duration_ps(self, number: int, finish_ps: Ints) -> int:
        """Of a job."""
        own_ps = int(finish_ps[self._numbers == number].max(initial=0))
        return max(0, self._partition.mpi.combine(own_ps, max) - self._jobs[number].job.start_ps)

    def jobs(self, shared_ps: Sequence[int], alone_ps: Sequence[int]) -> Rows:
        columns: dict[str, Sequence[object]] = {
            "job": range(len(self._jobs)),
            "name": [job.job.name for job in self._jobs],
            "gpus": [len(job.gpus) for job in self._jobs],
            "start_ps": [job.job.start_ps for job in self._jobs],
            "duration_ps": shared_ps,
            "alone_ps": alone_ps,
            "slowdown": [s / a if a else 1.0 for s, a in zip(shared_ps, alone_ps, strict=True)],
        }
        return on_root(columns, self._partition.mpi)

    def _flow_tables(self, execution: Execution) -> dict[str, Rows]:
        assert execution.flows is not None
        assert execution.flow_totals is not None
        rows, network = execution.flow_totals.collisions(), execution.network
        ports = np.searchsorted(network.arrays.ports["id"], rows["port"])
        columns = [network.near[ports], network.far[ports], rows["traffic"], rows["other"]]
        keys, places = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        lost_ps = np.zeros(len(keys), np.int64)
        np.add.at(lost_ps, places.ravel(), rows["lost_ps"])
        names = ("src", "dst", "traffic", "other_traffic", "lost_ps")
        tables: dict[str, Rows] = {"collisions": dict(zip(names, [*keys.T, lost_ps], strict=True))}
        traffic, numbers = execution.flows.traffic, {id(j): n for n, j in enumerate(self._jobs)}
        kinds: dict[str, Sequence[object]] = {
            "traffic": range(len(traffic)),
            "job": [numbers[id(job)] for job, _ in traffic],
            "name": [name for _, name in traffic],
        }
        tables["traffic_kinds"] = on_root(kinds, self._partition.mpi)
        return tables

    def _breakdown(self, execution: Execution) -> Rows:
        parts = []
        for job, stamps in zip(self._jobs, execution.stamps(), strict=True):
            if job.workload.account:
                times = dict(job.workload.account(stamps))
                gpus = job.gpus[times.pop("gpu")]
                idle_ps = execution.time_ps - sum(times.values())
                parts.append({"gpu": gpus, **times, "idle_ps": idle_ps})
        return _by_gpu({name: np.hstack([part[name] for part in parts]) for name in parts[0]})

    def _workloads_tables(self, execution: Execution) -> dict[str, Rows]:
        tables: dict[str, dict[str, list[object]]] = {}
        for number, job in enumerate(self._jobs):
            for name, columns in {**job.workload.tables, **self._steps(number, execution)}.items():
                length = len(next(iter(columns.values())))
                for column, values in {"job": [number] * length, **columns}.items():
                    tables.setdefault(name, {}).setdefault(column, []).extend(values)
        return {name: on_root(columns, self._partition.mpi) for name, columns in tables.items()}

    def _steps(self, number: int, execution: Execution) -> dict[str, dict[str, Sequence[object]]]:
        job = self._jobs[number]
        if (step := job.workload.step) is None:
            return {}
        time_ps, ttft_ps = self.duration_ps(number, execution.finish_ps), 0
        if step.first_token_ps:
            own_ps = step.first_token_ps(execution.stamps()[number])
            ttft_ps = self._partition.mpi.combine(own_ps, max) - job.job.start_ps
        per_s = PS_PER_S / max(1, time_ps)
        peak = len(job.gpus) * self._scenario.machine.gpu.flops_per_s
        row = {
            "time_ps": time_ps,
            **{key: value for key, value in step._asdict().items() if key in TABLES["steps"]},
            "ttft_ps": ttft_ps,
            "tpot_ps": step.later_tokens and (time_ps - ttft_ps) // step.later_tokens,
            "tokens_per_s": step.tokens * per_s,
            "mfu": step.model_flops * per_s / peak,
        }
        return {"steps": {name: [value] for name, value in row.items()}}


_NOT_WAITING = ("gpu", "compute_ps", "host_ps", "idle_ps")


def shared_links(network: RankNetwork, ports: Sequence[Ints], payloads: Sequence[Ints]) -> Rows:
    """From the ports of this rank that each job uses when it is alone, and its payload on each."""
    port, job = np.concatenate(ports), np.repeat(np.arange(len(ports)), [*map(len, ports)])
    rows = np.flatnonzero(np.bincount(port)[port] > 1)
    rows = rows[np.argsort(port[rows], kind="stable")]
    ends = {"src": network.near[port[rows]], "dst": network.far[port[rows]]}
    return ends | {"job": job[rows], "payload_bytes": np.concatenate(payloads)[rows]}


def _by_gpu(columns: Rows) -> Rows:
    order = np.argsort(columns["gpu"], kind="stable")
    return {name: column[order] for name, column in columns.items()}


def on_root(columns: Mapping[str, Sequence[object]], mpi: MpiComm) -> Rows:
    """Rows that all ranks have, and one hands in."""
    arrays = {
        name: np.array(
            column, int if not column else object if isinstance(column[0], str) else None
        )
        for name, column in columns.items()
    }
    return {name: array[: 0 if mpi.rank else None] for name, array in arrays.items()}


def _wait_energy_pj(workgroups: Rows, gpu: GpuSpec) -> Ints:
    polling_pj = workgroups["flag_reads"] * float(gpu.poll_energy_pj)
    waiting_pj = workgroups["wait_ps"] * (gpu.waiting_power_uw / 10**6)
    energy_pj: Ints = np.rint(polling_pj + waiting_pj).astype(np.int64)
    return energy_pj
