"""A flow's courses: its routes and their rates, which change whenever a link on them does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eidola_par._core.arrays import Ints, Structs
from eidola_par._core.constants import NONE
from eidola_par.detail import send_window_bytes
from eidola_par.machine.topology import Topology
from eidola_par.mpi.comm import MpiComm
from eidola_par.programs.flows import Floats, FlowSet, Role, planes_of
from eidola_par.runtime.columns import Columns, mixed, stacked, taken
from eidola_par.runtime.setup.whole_machine import WholeMachine


class PlacedFlows(NamedTuple):
    """A set of flows, with GPUs as the machine counts them."""

    flows: FlowSet
    groups: Ints
    homes: Ints
    traffic: int
    receivers: Ints

    def follow(
        self, machine: WholeMachine, rows: Ints, amounts: Floats, time_ps: int
    ) -> tuple[Structs, Structs]:
        """See `RouteFollower.follow`."""
        connections = self.flows.connections
        follower = machine.follower(planes_of(connections), has_changes=True)
        return follower.follow(connections, self.groups[rows], amounts, time_ps)


def find_courses(
    sets: Sequence[PlacedFlows], machine: WholeMachine, times: Sequence[int]
) -> tuple[Columns, Columns]:
    """Return the courses of all flows, and their loads on all ports. `times` begins with 0."""
    courses, loads, first = list[Columns](), list[Columns](), 0
    for number, placed in enumerate(sets):
        for own, their_loads in _changes(placed, machine, times):
            courses.append(own | {"set": np.full(len(own["row"]), number)})
            loads.append(their_loads | {"course": their_loads["course"] + first})
            first += len(own["row"])
    names = (
        "set row since_ps latency_ps unit_latency_ps port cut top_speed",
        "course port usage weight bytes send_bytes nearest",
    )
    return stacked(courses, names[0]), stacked(loads, names[1])


def weigh_sends(loads: Columns, topology: Topology, mpi: MpiComm) -> None:
    """All ranks call this together. The sends on a port all weigh as the largest of them."""
    if topology.spec.holds_back_senders:
        return
    largest = np.zeros(topology.first_ports[-1], np.int64)
    np.maximum.at(largest, loads["port"], loads["send_bytes"])
    windows = send_window_bytes(
        loads["port"] < topology.first_ports[topology.gpus],
        mpi.combine(largest, np.maximum)[loads["port"]],
    )
    loads["weight"] = loads["weight"] * np.where(loads["send_bytes"], windows, 1)


def _changes(
    placed: PlacedFlows, machine: WholeMachine, times: Sequence[int]
) -> Iterator[tuple[Columns, Columns]]:
    flows, count = placed.flows, len(placed.homes)
    rows, known = np.arange(count), np.zeros(count, np.uint64)
    amounts = np.column_stack([np.zeros(count), flows.mean_amounts, np.ones(count)])
    usual_ps = None
    if machine.has_changes:
        follower = machine.follower(planes_of(flows.connections), has_changes=False)
        usual_ps = follower.follow(flows.connections, placed.groups, amounts, 0)[1]["latency_ps"]
    for time_ps in times:
        loads, reach = placed.follow(machine, rows, amounts, time_ps)
        detour_ps = 0 if usual_ps is None else (reach["latency_ps"] - usual_ps).clip(0)
        if flows.role == Role.SEND:
            loads["busy_ps"] = machine.credited_ps(loads)
        is_stopped = (reach["down"] != NONE) | (reach["cut"] != NONE)
        if flows.role == Role.DEPARTURE:
            present, firsts = np.unique(loads["group"], return_index=True)
            loads, is_stopped[present] = loads[firsts], False
            reach["down"][present] = reach["cut"][present] = NONE
        loads = loads[~is_stopped[loads["group"]] & (loads["payload_bytes"] > 0)]
        row = loads["group"]
        marks = mixed(reach["down"], reach["cut"])
        np.add.at(marks, row, mixed(loads["port"], loads["busy_ps"].view(np.int64)))
        is_new, known = (marks != known) | (time_ps == 0), marks
        if not is_new.any():
            continue

        usage = loads["busy_ps"] / (flows.unit_ps * flows.mean_amounts)[row]
        most_usage, port = np.ones(count), reach["down"].copy()
        np.maximum.at(most_usage, row, usage)
        order = np.argsort(usage, kind="stable")  # so that a flow's busiest port comes last
        port[row[order]] = loads["port"][order]
        courses = {
            "row": rows,
            "since_ps": np.full(count, time_ps),
            "latency_ps": reach["latency_ps"] * (flows.role == Role.SEND),
            "unit_latency_ps": flows.unit_latency_ps + flows.laps * detour_ps,
            "port": port,
            "cut": reach["cut"],
            "top_speed": np.where(is_stopped, 0, 1 / most_usage),
        }
        own = {
            "course": (np.cumsum(is_new) - 1)[row],
            "port": loads["port"],
            "usage": usage,
            "weight": _weights(flows, loads, machine.topology),
            "send_bytes": flows.mean_amounts[row] * (flows.role in (Role.SEND, Role.DEPARTURE)),
            "bytes": loads["payload_bytes"],
            "nearest": _nearest(placed, row),
        }
        yield taken(courses, is_new), taken(own, is_new[row])


def _nearest(placed: PlacedFlows, row: Ints) -> Ints:
    """For each load, its flow's home. But the second half of a send's route is its receiver's."""
    if placed.flows.role != Role.SEND:
        return placed.homes[row]
    firsts, ends = (np.searchsorted(row, row, side) for side in ("left", "right"))
    is_far = 2 * np.arange(len(row)) >= firsts + ends
    return np.where(is_far, placed.groups[row, -1], placed.homes[row])


def _weights(flows: FlowSet, loads: Structs, topology: Topology) -> Floats:
    """A queue without credits serves each by the bytes that it has there, and others in turn.

    A send's bytes there are left to `weigh_sends`.
    """
    row = loads["group"]
    weights = loads["payload_bytes"] / flows.mean_amounts[row]
    if topology.spec.holds_back_senders:
        weights /= flows.connections["bytes"].max(initial=1)
    elif flows.role not in (Role.SEND, Role.DEPARTURE):
        weights *= flows.in_flight[row]
    return np.asarray(-weights if flows.role == Role.DEPARTURE else weights)
