"""What the flows of a finished run have carried, by link and by GPU, and where they met."""

from collections.abc import Iterator

import numpy as np

from eidola_par._core.arrays import Ints, Structs
from eidola_par._core.constants import NO_TRAFFIC
from eidola_par._core.engine.engine import Engine
from eidola_par.programs.flows import Floats, Role
from eidola_par.runtime.columns import Columns, stacked, taken
from eidola_par.runtime.flows.courses import PlacedFlows
from eidola_par.runtime.flows.layout import FlowLayout

_OF_LINKS = "port payload_bytes packets busy_ps"
_OF_GPUS = "gpu writes flag_writes sent_bytes received_bytes"
_OF_PAIRS = "src dst payload_bytes"


class FlowTotals:
    """All ranks ask together. Each gets the rows of its own ports and GPUs, in any order."""

    def __init__(self, layout: FlowLayout, engine: Engine) -> None:
        self._layout, self._engine, self._partition = layout, engine, layout.partition
        counters, self._load_counters = engine.flow_counters()
        # Each course carried the bytes between two multiples of its connections'. A flow's last
        # multiple is whole, so its bytes are exact however its courses divide them.
        flow, done = layout.courses["flow"], counters["done"]
        carries = np.array([each.flows.role != Role.DEPARTURE for each in layout.sets], bool)
        done = done * carries[layout.courses["set"]]
        before, after = np.zeros((2, len(flow)))
        places = np.arange(len(flow)) - np.searchsorted(flow, flow)
        for place in range(places.max(initial=-1) + 1):
            rows = np.flatnonzero(places == place)
            before[rows] = after[rows - 1] if place else 0
            after[rows] = before[rows] + done[rows]
        last = after[np.searchsorted(flow, flow, side="right") - 1]
        before, after = (
            np.where(a < last, a.clip(max=last.round()), last.round()) for a in (before, after)
        )
        self._amounts, self._messages = np.column_stack([before, after]), counters["messages"]

    def links(self) -> Columns:
        parts = [
            {"port": loads["port"], "busy_ps": loads["busy_ps"].round().astype(np.int64)}
            | {name: loads[name] for name in ("payload_bytes", "packets")}
            for _, loads in self._loads()
        ]
        return self._to_owners(stacked(parts, _OF_LINKS), "port")

    def gpus_and_pairs(self) -> tuple[Columns, Columns]:
        gpus, pairs = list[Columns](), list[Columns]()
        for number, placed in enumerate(self._layout.sets):
            if placed.flows.role == Role.DEPARTURE:
                continue
            connections, groups = placed.flows.connections, placed.groups
            courses = np.flatnonzero(self._layout.courses["set"] == number)
            amounts, uses = np.zeros((2, len(groups), 1), np.int64)
            rows = self._layout.courses["row"][courses]
            np.maximum.at(amounts[:, 0], rows, self._amounts[courses, 1].astype(np.int64))
            np.add.at(uses[:, 0], rows, self._messages[courses])
            uses = uses if placed.flows.role == Role.SEND else amounts
            own = {"gpu": groups}
            for name, end, column, times in (
                ("writes", "src", "writes", uses),
                ("flag_writes", "src", "flag_writes", uses),
                ("sent_bytes", "src", "bytes", amounts),
                ("received_bytes", "dst", "bytes", amounts),
            ):
                each = np.zeros(groups.shape[1], np.int64)
                np.add.at(each, connections[end], connections[column])
                own[name] = times * each
            gpus.append({name: column.ravel() for name, column in own.items()})
            data = connections[connections["bytes"] > 0]
            ends = {end: groups[:, data[end]].ravel() for end in ("src", "dst")}
            sizes = (amounts * data["bytes"]).ravel()
            pairs.append(taken(ends | {"payload_bytes": sizes}, sizes > 0))
        return (
            self._to_owners(stacked(gpus, _OF_GPUS), "gpu"),
            self._to_owners(stacked(pairs, _OF_PAIRS), "src"),
        )

    def collisions(self) -> Columns:
        """The time that each kind of traffic lost to each other kind, by port."""
        layout, counters = self._layout, self._load_counters
        flow = layout.courses["flow"][layout.loads["course"]]
        rows = {"port": layout.loads["port"], "traffic": layout.flows["traffic"][flow]}
        rows |= {name: counters[name] for name in ("other", "lost_ps")}
        has_lost = (
            (rows["lost_ps"] > 0) & (layout.loads["weight"] > 0) & (rows["other"] != NO_TRAFFIC)
        )
        return self._to_owners(taken(rows, has_lost), "port")

    def link_load(self, shift: int) -> Columns:
        """Each port's busy time in intervals of 2**shift ps: a row of `busy_ps` for each."""
        shifts, work = self._engine.flow_progress()
        shares, count = np.zeros_like(work), work.shape[1]
        targets = np.arange(count) >> (shift - shifts[:, None]).clip(0, 62)
        np.add.at(shares, (np.arange(len(work))[:, None], targets), work)
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-9)
        parts = [
            {"course": courses[loads["group"]], "port": loads["port"], "busy_ps": loads["busy_ps"]}
            for courses, loads in self._loads()
        ]
        loads = stacked(parts, "course port busy_ps")
        ports, rows = np.unique(loads["port"], return_inverse=True)
        # Whole numbers, so that the sum over ranks does not depend on the partition.
        busy_ps = np.zeros((len(ports), count), np.int64)
        for interval in np.flatnonzero(shares.any(axis=0)):
            own = (loads["busy_ps"] * shares[loads["course"], interval]).round().astype(np.int64)
            np.add.at(busy_ps[:, interval], rows, own)
        return self._to_owners({"port": ports, "busy_ps": busy_ps}, "port")

    def _loads(self) -> Iterator[tuple[Ints, Structs]]:
        """Yield some courses that carried anything, and their loads on all ports."""
        layout, amounts = self._layout, self._amounts
        used = np.flatnonzero(amounts[:, 1] > amounts[:, 0])
        keys = np.column_stack([layout.courses[name][used] for name in ("set", "since_ps")])
        keys, batches = np.unique(keys, axis=0, return_inverse=True)
        order = np.argsort(batches.ravel(), kind="stable")
        parts = np.split(used[order], np.cumsum(np.bincount(batches.ravel())))
        for (number, since_ps), courses in zip(keys.tolist(), parts, strict=False):
            placed = layout.sets[number]
            own = np.column_stack([amounts[courses], self._uses(placed, courses)])
            rows = layout.courses["row"][courses]
            yield courses, placed.follow(layout.machine, rows, own, since_ps)[0]

    def _uses(self, placed: PlacedFlows, courses: Ints) -> Floats:
        if placed.flows.role == Role.SEND:
            return self._messages[courses].astype(float)
        return np.diff(self._amounts[courses]).ravel()

    def _to_owners(self, rows: Columns, key: str) -> Columns:
        partition = self._partition
        if partition.mpi.size == 1:
            return rows
        owners = partition.port_ranks(rows[key]) if key == "port" else partition.owners[rows[key]]
        shares = [taken(rows, owners == rank) for rank in range(partition.mpi.size)]
        shares = partition.mpi.exchange(shares)
        return {name: np.concatenate([share[name] for share in shares]) for name in rows}
