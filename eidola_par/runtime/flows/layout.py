"""The flows of some jobs, laid out on the machine as the core takes them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eidola_par._core import layouts
from eidola_par._core.arrays import FlowArrays, ForecastArrays, Ints, NetworkArrays, structs
from eidola_par._core.constants import NONE
from eidola_par.detail import FlowTimes, choose_epoch
from eidola_par.programs.flows import Role
from eidola_par.runtime.columns import Columns, stacked, taken
from eidola_par.runtime.flows.courses import PlacedFlows, find_courses, weigh_sends
from eidola_par.runtime.flows.shared_ports import find_shared_ports
from eidola_par.runtime.setup.jobs import PlacedJob
from eidola_par.runtime.setup.partition import Partition, working_ranks
from eidola_par.runtime.setup.whole_machine import WholeMachine

_OF_SETS = "numbers streams unit_ps unit_latency_ps messages least_amounts mean_amounts"
_OF_COURSES = "since_ps latency_ps unit_latency_ps port cut top_speed"


class FlowLayout:
    """All ranks construct it together. `flows`, `courses` and `loads` are in the core's order."""

    def __init__(
        self, jobs: Sequence[PlacedJob], partition: Partition, machine: WholeMachine
    ) -> None:
        self.partition, self.machine = partition, machine
        self.sets: list[PlacedFlows] = []
        self.traffic: list[tuple[PlacedJob, str]] = []
        self._meets_writes = any(job.workload.flows is None for job in jobs)
        self._jobs = jobs
        for job in jobs:
            self._add(job)
        times = sorted({0, *(change.at_ps for change in partition.schedule.changes)})
        courses, loads = partition.mpi.together(lambda: find_courses(self.sets, machine, times))
        weigh_sends(loads, partition.topology, partition.mpi)

        flows = self._flow_columns()
        order = np.lexsort((flows["numbers"], flows["home"]))
        self.flows = taken(flows, order)
        firsts = np.cumsum([0, *(len(each.homes) for each in self.sets)])
        courses["flow"] = np.argsort(order)[firsts[courses["set"]] + courses["row"]]
        order = np.lexsort((courses["since_ps"], courses["flow"]))
        self.courses = taken(courses, order)
        loads["course"] = np.argsort(order)[loads["course"]]

        self._shared = find_shared_ports(self._with_users(loads), partition)
        loads = taken(loads, self._shared.homes[loads["port"]] != NONE)
        self.loads = taken(loads, np.argsort(loads["course"], kind="stable"))
        self.epoch_ps = self._choose_epoch(jobs)

    def arrays(self, network: NetworkArrays) -> tuple[NetworkArrays, FlowArrays]:
        """Return the network with every rank for a neighbour, since notices go straight there."""
        partition, flows, courses, loads = self.partition, self.flows, self.courses, self.loads
        rank, gpus = partition.mpi.rank, partition.gpus
        ranks = np.setdiff1d(working_ranks(partition.owners), [rank])
        near = dict(network.neighbours if self._meets_writes else ())
        ports = network.ports.copy()
        outboxes = np.searchsorted(ranks, [other for other, _ in network.neighbours])
        ports["outbox"] = np.append(outboxes, NONE)[ports["outbox"]]
        neighbours = tuple((r, near.get(r, self.epoch_ps)) for r in ranks.tolist())
        places = -1 - np.searchsorted(ranks, partition.owners[: partition.topology.gpus])
        places[gpus] = np.arange(len(gpus))
        shared = np.flatnonzero(self._shared.homes != NONE)
        shared = shared[places[self._shared.homes[shared]] >= 0]
        shared = shared[np.argsort(self._shared.homes[shared], kind="stable")]
        ethernet = partition.topology.ethernet
        receivers = [each.receivers.ravel() for each in self.sets]
        own = FlowArrays(
            epoch_ps=self.epoch_ps,
            meets_writes=self._meets_writes,
            places=places,
            flows=structs(
                layouts.FLOW_ROW,
                len(flows["home"]),
                courses=np.bincount(courses["flow"]),
                **{name: flows[name] for name in layouts.FLOW_ROW.names or () if name in flows}
                | {"home": places[flows["home"]]},
            ),
            courses=structs(
                layouts.COURSE_ROW,
                len(courses["flow"]),
                loads=np.bincount(loads["course"], minlength=len(courses["flow"])),
                **{name: courses[name] for name in _OF_COURSES.split()},
            ),
            loads=structs(
                layouts.LOAD_ROW,
                len(loads["port"]),
                home=self._shared.homes[loads["port"]],
                number=self._shared.numbers[loads["port"]],
                **{name: loads[name] for name in ("port", "usage", "weight")},
            ),
            receivers=np.concatenate([np.empty(0, np.int64), *receivers]),
            shared_ports=places[self._shared.homes[shared]],
            jammed_shares=ethernet.jammed_shares(shared) if ethernet else np.ones(len(shared)),
        )
        return replace(network, ports=ports, neighbours=neighbours), own

    def forecast(self) -> ForecastArrays | None:
        """None unless every job has one."""
        parts = []
        for job in self._jobs:
            if job.workload.flows is None or job.workload.flows.forecast is None:
                return None
            parts.append(job.workload.flows.forecast())
            parts[-1].watches["home"] = job.gpus[parts[-1].watches["home"]]
        return ForecastArrays.joined(parts)

    def _add(self, job: PlacedJob) -> None:
        if (flows := job.workload.flows) is None:
            return
        for each in flows.sets:
            traffic = len(self.traffic) + flows.traffic.index(each.traffic)
            groups = np.ascontiguousarray(job.gpus[each.groups])
            homes, receivers = job.gpus[each.homes], job.gpus[each.receivers]
            self.sets.append(PlacedFlows(each, groups, homes, traffic, receivers))
        self.traffic += [(job, name) for name in flows.traffic]

    def _flow_columns(self) -> Columns:
        parts, first = [], 0
        for flows, _, homes, traffic, their_receivers in self.sets:
            (count, receivers), ones = their_receivers.shape, np.ones(len(homes), np.int64)
            parts.append(
                {name: getattr(flows, name) for name in _OF_SETS.split()}
                | {
                    "home": homes,
                    "joiners": (receivers if flows.role in (Role.CALL, Role.LEGGED_CALL) else 1)
                    * ones,
                    "call": NONE * ones if flows.calls is None else flows.calls[:, 1],
                    "flag": flows.flag * ones,
                    "first_receiver": first + receivers * np.arange(count),
                    "receiver_count": receivers * ones,
                    "traffic": traffic * ones,
                }
            )
            first += count * receivers
        return stacked(
            parts, f"{_OF_SETS} home joiners call flag first_receiver receiver_count traffic"
        )

    def _with_users(self, loads: Columns) -> Columns:
        loads = taken(loads, loads["weight"] > 0)
        course = loads["course"]
        flow: Ints = self.courses["flow"][course]
        return loads | {
            "home": self.flows["home"][flow],
            "number": self.flows["numbers"][flow],
            "messages": self.flows["messages"][flow],
            "busy_ps": loads["usage"] * (self.flows["unit_ps"] * self.flows["mean_amounts"])[flow],
            "stream": self.flows["streams"][flow],
            "since_ps": self.courses["since_ps"][course],
            "demand": loads["usage"] * self.courses["top_speed"][course],
        }

    def _choose_epoch(self, jobs: Sequence[PlacedJob]) -> int:
        flows, courses = self.flows, self.courses
        # With finite buffers a sender waits for its flow, so the news has no route to cross.
        route_ps = courses["latency_ps"][courses["since_ps"] == 0]
        route_ps *= not self.partition.topology.spec.holds_back_senders
        unit_ps = flows["unit_ps"] + flows["unit_latency_ps"]
        shares = np.zeros(len(unit_ps), bool)
        shares[courses["flow"][self.loads["course"]]] = True
        times = []
        for job in jobs:
            own = np.isin(
                flows["traffic"], [n for n, (j, _) in enumerate(self.traffic) if j is job]
            )
            least_ps, mean_ps = (
                (route_ps + flows[name] * unit_ps)[own]
                for name in ("least_amounts", "mean_amounts")
            )
            times.append(
                FlowTimes(
                    least_ps,
                    mean_ps,
                    flows["messages"][own],
                    shares[own],
                    flows["call"][own] != NONE,
                )
            )
        bucket_ps = int(self.partition.network.arrays.links["latency_ps"].min(initial=2**32))
        return choose_epoch(times, self.partition.mpi, bucket_ps * self._meets_writes)
