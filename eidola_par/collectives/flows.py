"""Turns calls into flows. Few calibration runs stand for all groups, and the ranks share them out.

Groups whose plans are equal have the same connections, so one run finds those. Groups whose routes
then have about the same latency, and crowd a port about as much, also take the same time.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import Ints, Structs
from eidola_par.collectives.backend import Backend
from eidola_par.collectives.calibration import CallCalibration, CallCost, FlowCall, is_ring
from eidola_par.detail import Chunking
from eidola_par.programs.flows import FlowNumbers, FlowSet, Role
from eidola_par.programs.workload import JobContext
from eidola_par.scenario.faults import GpuFault

_ALIKE = 1.02  # the ratio within which two routes' figures count as equal


class _Run(NamedTuple):
    call: int
    group: int


class CallFlows:
    """All ranks construct it together. `backend_for` gives the job's backend in another context."""

    def __init__(
        self,
        calls: Sequence[FlowCall],
        context: JobContext,
        backend_for: Callable[[JobContext], Backend],
        chunking: Chunking,
        numbers: FlowNumbers,
    ) -> None:
        self._calls, self._context, self._chunking = calls, context, chunking
        self._alone = context.alone()
        self._backend, self._calibration = backend_for(self._alone), cache(self._calibrate)
        self._members = [np.array(each.groups) for each in calls]
        self._homes = [_homes(members) for members in self._members]  # by call and group
        self._numbers = [numbers.take(homes) for homes in self._homes]
        kinds = self._kinds()
        self._legs = {  # their numbers, by group and member
            call: numbers.take(members.ravel()).reshape(members.shape)
            for call, members in enumerate(self._members)
            if self._backend.is_ideal and all(self._is_ring(r) for r in kinds if r.call == call)
        }

        ranks = {run: place for place, run in enumerate(kinds)}
        connections = context.mpi.deal_out(ranks, lambda run: self._calibration(run).connections())
        own = {run: self._with_own_member(run.call, groups) for run, groups in kinds.items()}
        wanted, models = self._models(own, connections)
        costs = context.mpi.deal_out(
            {run: ranks.get(run, place) for place, run in enumerate(wanted)},
            lambda run: self._calibration(run).cost(has_legs=run.call in self._legs),
        )
        self.least_ps: dict[int, int] = {}  # that each call without legs takes, in any group
        for (call, _), (latency_ps, transfer_ps, _) in costs.items():
            if call not in self._legs:
                time_ps = latency_ps + transfer_ps
                self.least_ps[call] = min(time_ps, self.least_ps.get(call, time_ps))
        self.sets = [
            flows
            for run, groups in own.items()
            if len(groups)
            for flows in self._flow_sets(
                run.call, groups, connections[run], [costs[model] for model in models[run]]
            )
            if len(flows.homes)
        ]

    def to_join(self, call: int) -> dict[int, tuple[int, int]]:
        """For each of this rank's members: the home and the number of the flow that it joins."""
        members = self._members[call]
        homes, numbers = self._homes[call][:, None], self._numbers[call][:, None]
        if call in self._legs:
            homes, numbers = members, self._legs[call]
        is_own = self._is_own(members)
        gpus, *flows = (a[is_own].tolist() for a in np.broadcast_arrays(members, homes, numbers))
        return dict(zip(gpus, zip(*flows, strict=True), strict=True))

    def _kinds(self) -> dict[_Run, Ints]:
        """The groups that have the same plan, by the first of them."""
        kinds: dict[_Run, Ints] = {}
        plan_key = cache(self._backend.plan_key)
        for number, each in enumerate(self._calls):
            by_plan: dict[Hashable, list[int]] = defaultdict(list)
            for place, group in enumerate(each.groups):
                by_plan[plan_key(group)].append(place)
            kinds |= {_Run(number, same[0]): np.array(same) for same in by_plan.values()}
        return kinds

    def _is_ring(self, run: _Run) -> bool:
        each = self._calls[run.call]
        plan = self._backend.plan(each.call, [each.groups[run.group]], each.choices, copies=1)
        return is_ring(each.call, plan)

    def _is_own(self, gpus: Ints) -> NDArray[np.bool_]:
        return np.asarray(self._context.owners[gpus] == self._context.mpi.rank)

    def _with_own_member(self, call: int, groups: Ints) -> Ints:
        """Those that have a flow whose home is on this rank."""
        homes = self._members[call] if call in self._legs else self._homes[call][:, None]
        return groups[self._is_own(homes[groups]).any(axis=1)]

    def _models(
        self, own: Mapping[_Run, Ints], connections: Mapping[_Run, Structs]
    ) -> tuple[list[_Run], dict[_Run, list[_Run]]]:
        """Return the first of all groups that take as long, and which each of `own` is like."""
        traits = {
            run: self._traits(connections[run], self._members[run.call][groups])
            for run, groups in own.items()
        }
        firsts: dict[tuple[_Run, bytes], int] = {}
        for run, groups in own.items():
            for group, key in zip(groups.tolist(), traits[run], strict=True):
                firsts.setdefault((run, key), group)
        for theirs in self._context.mpi.allgather(firsts):
            firsts = firsts | {key: min(at, firsts.get(key, at)) for key, at in theirs.items()}
        wanted = sorted(_Run(run.call, group) for (run, _), group in firsts.items())
        return wanted, {r: [_Run(r.call, firsts[r, key]) for key in traits[r]] for r in own}

    def _traits(self, connections: Structs, members: Ints) -> list[bytes]:
        context = self._context
        assert context.calibration_runs is not None
        routing = context.calibration_runs.route(
            connections, members, np.ones(len(members), np.int64)
        )
        figures = np.column_stack([routing.busiest_ps, routing.latency_ps, routing.latencies_ps])
        traits = [np.round(np.log1p(figures) / np.log(_ALIKE))]
        for fault in context.scenario.faults:
            if isinstance(fault, GpuFault) and fault.gpu is not None:
                traits.append(context.placement[members] == fault.gpu)
        return [row.tobytes() for row in np.hstack(traits)]

    def _calibrate(self, run: _Run) -> CallCalibration:
        each = self._calls[run.call]
        group = each.groups[run.group]
        return CallCalibration(self._alone, self._backend, self._chunking, each, group)

    def _flow_sets(
        self, call: int, groups: Ints, connections: Structs, costs: Sequence[CallCost]
    ) -> Iterator[FlowSet]:
        each, ones = self._calls[call], np.ones(len(groups), np.int64)
        latency_ps, transfer_ps, in_flight = map(np.array, zip(*costs, strict=True))
        whole = FlowSet(
            role=Role.CALL,
            traffic=each.traffic,
            connections=connections,
            groups=self._members[call][groups],
            homes=self._homes[call][groups],
            numbers=self._numbers[call][groups],
            streams=each.stream * ones,
            unit_ps=transfer_ps.astype(float),
            unit_latency_ps=np.maximum(latency_ps, each.least_ps - transfer_ps),
            in_flight=in_flight,
            laps=2 if each.call.op == "all_reduce" else 1,
            messages=each.times * ones,
            least_amounts=ones,
            mean_amounts=ones,
        )
        if call not in self._legs:
            yield whole
            return
        legs = replace(whole, role=Role.LEGGED_CALL, connections=connections[:0], messages=0 * ones)
        yield replace(legs, flag=each.flag).taken(self._is_own(whole.homes))
        yield from self._leg_sets(whole, self._legs[call][groups])

    def _leg_sets(self, whole: FlowSet, numbers: Ints) -> Iterator[FlowSet]:
        """A ring's member has one connection. Odd bytes make a few kinds of them."""
        runs, plain = self._context.calibration_runs, whole.connections.copy()
        assert runs is not None
        plain["src"], plain["dst"] = 0, 1
        kinds, kind_of = np.unique(plain, return_inverse=True)
        for kind in range(len(kinds)):
            same, connection = whole.connections[kind_of == kind], kinds[kind : kind + 1]
            rows, places = np.nonzero(self._is_own(whole.groups[:, same["src"]]))
            src, dst = (same[end][places] for end in ("src", "dst"))
            legs = whole.taken(rows)
            pairs = np.column_stack([whole.groups[rows, src], whole.groups[rows, dst]])
            # Other traffic fills the gaps that latency leaves between a leg's writes.
            last_ps = legs.unit_latency_ps // connection["writes"]
            sending_ps = runs.route(connection, pairs, legs.mean_amounts).busiest_ps
            yield replace(
                legs,
                unit_latency_ps=last_ps,
                role=Role.LEG,
                connections=connection,
                groups=pairs,
                homes=pairs[:, 0],
                numbers=numbers[rows, src],
                unit_ps=(sending_ps + legs.unit_latency_ps - last_ps).clip(1),
                in_flight=np.full(len(rows), 1 / connection["writes"][0]),  # one write
                calls=np.column_stack([legs.homes, legs.numbers]),
            )


def _homes(members: Ints) -> Ints:
    """Groups that run across the machine side by side get homes all over it."""
    homes: Ints = members[np.arange(len(members)), members[:, 0] % members.shape[1]]
    return homes
