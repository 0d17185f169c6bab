"""The results' tables of a timeline, from the core's recording."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par._core.constants import FIRST_SAMPLE_SHIFT, NEVER
from eidola_par._core.engine.engine import Engine
from eidola_par.results.layout import TABLES
from eidola_par.results.outcome import LongTable, Rows
from eidola_par.runtime.execution import Execution
from eidola_par.runtime.setup.jobs import PlacedJob, slowdowns
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.setup.whole_machine import WholeMachine
from eidola_par.runtime.timeline.critical_path import CriticalPath, PortTotals
from eidola_par.runtime.timeline.names import NamedWork
from eidola_par.runtime.timeline.routes import Routes
from eidola_par.runtime.timeline.tracks import (
    LISTS,
    Track,
    Tracks,
    last_end,
    read_track,
    track_columns,
)
from eidola_par.scenario.load import Scenario
from eidola_par.scenario.units import TIME


class Timeline:
    """A run's timeline, built by all ranks together. Its long tables stay in the core."""

    def __init__(
        self,
        scenario: Scenario,
        partition: Partition,
        jobs: Sequence[PlacedJob],
        execution: Execution,
        machine: WholeMachine,
        planes: set[str],
    ) -> None:
        self._partition, self._execution, self._machine = partition, execution, machine
        execution.engine.shrink()  # it lives on while the file is written
        counts, full_ps = execution.engine.track_counters()
        is_whole = not partition.mpi.combine(bool((full_ps != NEVER).any()), max)
        named = NamedWork(jobs, partition, execution)
        full_ps = np.minimum(full_ps, named.full_ps)
        full = np.concatenate(partition.mpi.allgather(full_ps[full_ps != NEVER]))
        self.warnings = [self._cut_short(full)] if len(full) else []
        self.long_tables = {
            name: LongTable(
                np.bincount(partition.gpus, own).astype(np.int64),
                partial(_piece, execution.engine, name, partition.gpus, own),
            )
            for name, own in zip(LISTS, counts, strict=True)
        } | named.long_tables
        self.tables: dict[str, Rows] = {
            "timeline": {
                "gpu": partition.gpus,
                "rows": np.maximum(counts.sum(axis=0), named.counts),
                "recorded_ps": np.minimum(full_ps, execution.time_ps),
            },
            "link_load": _link_load(execution),
            **self._critical_path(scenario, planes, is_whole=is_whole),
            **named.tables,
        }
        if not execution.flows:
            del self.long_tables["flows"], self.tables["critical_collisions"]

    def _critical_path(
        self, scenario: Scenario, planes: set[str], *, is_whole: bool
    ) -> dict[str, Rows]:
        """Rank 0 walks it, and asks the others for the GPUs that it comes to."""
        partition, execution, engine = self._partition, self._execution, self._execution.engine
        load = execution.network.arrays.ports["id"], _port_totals(execution)
        shares = partition.mpi.gather((last_end(engine, partition.gpus), load))

        def own_track(gpu: int) -> Track | None:
            is_own = partition.owners[gpu] == partition.mpi.rank
            return read_track(engine, int(partition.gpus.searchsorted(gpu))) if is_own else None

        def walk(fetch: Callable[[int], Track]) -> dict[str, Rows]:
            end = max(filter(None, (own for own, _ in shares)), default=None)
            loads = np.zeros(
                (len(PortTotals._fields), partition.topology.first_ports[-1]), np.int64
            )
            for _, (ids, values) in shares:
                loads[:, ids] += values
            routes = Routes(self._machine, planes)
            with closing(Tracks(fetch, end, is_whole=is_whole)) as tracks:
                path = CriticalPath(
                    tracks, routes, PortTotals(*loads), slowdowns(scenario), execution.time_ps
                )
            return path.tables()

        no_rows: dict[str, Rows] = {
            name: dict.fromkeys(TABLES[name], np.empty(0, np.int64))
            for name in ("critical_path", "critical_collisions")
        }
        return partition.mpi.serve_root(walk, own_track) or no_rows

    def _cut_short(self, full_ps: Ints) -> str:
        gpus, rows = self._partition.topology.gpus, self._execution.track_rows
        return (
            f"the timeline is cut short on {len(full_ps):,} of {gpus:,} GPUs, from "
            f"{TIME.show(full_ps.min())} on: each GPU may record only {rows:,} entries. For more, "
            f"set record.timeline to more than {rows * gpus:,}"
        )


def _port_totals(execution: Execution) -> PortTotals:
    ports, network = execution.engine.port_counters(), execution.network
    has_waits, none = ports["max_queue_ps"] > 0, 0 * ports["packets"]
    if not network.arrays.ethernet:
        return PortTotals(ports["busy_ps"] * has_waits, ports["packets"], none, none)
    own = execution.engine.ethernet_counters()
    has_waits |= network.near < network.arrays.machine_gpus  # writes wait in their queue pairs
    load_ps = np.maximum(ports["busy_ps"] * has_waits, own["stall_ps"])
    return PortTotals(load_ps, ports["packets"], own["drops"], own["retransmits"])


def _piece(engine: Engine, name: str, gpus: Ints, counts: Ints, *gpu_range: int) -> Rows:
    first, end = gpus.searchsorted(gpu_range)
    key, *others = TABLES[name]
    columns = track_columns(engine, name, first, end)
    keys = np.repeat(gpus[first:end].astype(np.int32), counts[first:end])
    return {key: keys} | {column: columns[column] for column in others}


def _link_load(execution: Execution) -> Rows:
    """Ports sampled at steps of their own. All are brought to the one that covers the run."""
    samples, time_ps = execution.engine.load_samples(), execution.time_ps
    shifts, counts, so_far = samples[:, :1], samples[:, 1:2], samples[:, 2:]
    room = so_far.shape[1]
    shift = max(((time_ps - 1) // room).bit_length(), FIRST_SAMPLE_SHIFT)
    ends = np.arange(1, room + 1) << shift
    wanted = (ends >> shifts) - 1
    total = execution.engine.port_counters()["busy_ps"][:, None]
    known = np.take_along_axis(so_far, wanted.clip(0, room - 1), axis=1)
    busy_ps = np.diff(np.where(wanted < counts, known, total), prepend=0)
    if execution.flow_totals:
        flows, ids = execution.flow_totals.link_load(shift), execution.network.arrays.ports["id"]
        np.add.at(busy_ps, np.searchsorted(ids, flows["port"]), flows["busy_ps"])
    port, interval = np.nonzero(busy_ps)
    return {
        "src": execution.network.near[port],
        "dst": execution.network.far[port],
        "start_ps": interval << shift,
        "end_ps": np.minimum(ends[interval], time_ps),
        "busy_ps": busy_ps[port, interval],
    }
