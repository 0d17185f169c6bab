"""Plans each series of calls, and chooses whether the job's traffic runs in bursts or as flows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import mul
from typing import Any

from eidola_par.collectives.backend import Backend, CallPlan, Groups, call_name, channel_name
from eidola_par.collectives.backends import choose_backend
from eidola_par.collectives.calibration import FlowCall, is_long_ring
from eidola_par.collectives.call import COLUMNS, Choices
from eidola_par.collectives.flows import CallFlows
from eidola_par.collectives.kernel_calls import KernelBackend
from eidola_par.detail import choose_chunking, crossing_bytes, ethernet_bursts_in, uses_flows
from eidola_par.errors import InputError
from eidola_par.programs.flags import FlagAllocator
from eidola_par.programs.flows import FlowNumbers, FlowSet
from eidola_par.programs.program import Launch
from eidola_par.programs.workload import JobContext
from eidola_par.tasks.calls import CallSeries, MatchedCalls
from eidola_par.tasks.dispatch import DISPATCH_FLAGS, instances_by_gpu, launch_series
from eidola_par.tasks.graph import Purpose
from eidola_par.tasks.tuning import PURPOSES, Tuning

_SHORTENED_STEPS = 32  # of a long ring's calibration runs, at most


@dataclass(slots=True)
class SeriesPlan:
    """How a series runs."""

    series: CallSeries
    groups: Groups
    plan: CallPlan
    flag: int = 0  # the first of its own, or the one that its flows end on
    instances: Mapping[int, int] = field(default_factory=dict)  # that answer a call, by GPU
    flows: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # to join, by GPU
    least_ps: int = 0  # that a call is sure to take as a flow

    @property
    def name(self) -> str:
        return traffic_name(self.series.purpose, call_name(self.series.call, self.plan.choice))

    @property
    def writes(self) -> int:
        """About how many writes it takes in bursts."""
        return self.plan.writes * len(self.groups) * len(self.groups[0]) * self.series.times

    @property
    def calibration_writes(self) -> int:
        members = len(self.groups[0])
        is_shortened = is_long_ring(self.series.call, self.plan, members)
        return self.plan.writes * (min(members, _SHORTENED_STEPS) if is_shortened else members)

    def crossing_bytes(self, context: JobContext) -> float:
        """Of one group's call."""
        call = self.series.call
        return crossing_bytes(context, call.op, call.size_bytes, self.groups[0])


def task_backend(context: JobContext, tuning: Tuning) -> Backend:
    return KernelBackend(context, choose_backend(context, tuning.values()))


def _is_uneven(series: CallSeries) -> bool:
    return bool(series.call.peer_bytes or series.call.member_bytes)


def traffic_name(purpose: Purpose, what: str) -> str:
    return what if purpose == Purpose.OTHER else f"{purpose.name.lower()}-parallel {what}"


class SeriesPlans:
    """The plans of all series, in the order of `MatchedCalls`. All ranks make them together."""

    def __init__(
        self,
        calls: MatchedCalls,
        backend: Backend,
        tuning: Tuning,
        context: JobContext,
        *,
        flags: FlagAllocator,
        messages: int,
        sent_bytes: int,
        call_tasks: int,
    ) -> None:
        self._tuning, self._context, self._flags = tuning, context, flags
        self._uneven_calls = Counter[int]()  # by layer. They are alike, though few are equal
        for series, groups in calls.series.items():
            if _is_uneven(series):
                self._uneven_calls[series.layer] += len(groups) * series.times
        self.all = [
            SeriesPlan(series, groups, self._plan(backend, series, groups))
            for series, groups in calls.series.items()
        ]
        writes = sum(each.writes for each in self.all)
        crossing = [each.crossing_bytes(context) for each in self.all]
        repeats = (len(each.groups) * each.series.times for each in self.all)
        self.crossing_bytes = sent_bytes + sum(map(mul, crossing, repeats))
        self.are_flows = uses_flows(
            context,
            burst_writes=writes + ethernet_bursts_in(context, self.crossing_bytes),
            calibration_writes=sum(each.calibration_writes for each in self.all)
            + ethernet_bursts_in(context, sum(crossing)),
            calls=call_tasks,
        )
        self.chunking = choose_chunking(context, messages + writes * backend.is_ideal)
        self.launches: list[Launch] = []
        self.flow_numbers = FlowNumbers(context.gpu_count)
        self.flow_sets: list[FlowSet] = []
        self.traffic = set[str]()
        if self.are_flows:
            self._make_flows(self._take(max(calls.layers.values(), default=0) + 1))
        else:
            for each in self.all:
                self._launch(each)

    def table(self) -> dict[str, dict[str, Any]]:
        rows = [
            (
                *(number, each.series.call.op, each.series.call.size_bytes),
                *(each.groups[0][0], len(each.groups[0]), *each.plan.choice),
                *(each.series.times, self.are_flows, len(each.groups)),
                traffic_name(each.series.purpose, "").strip(),
            )
            for number, each in enumerate(self.all)
        ]
        if not rows:
            return {}
        return {"collectives": dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))}

    def _plan(self, backend: Backend, series: CallSeries, groups: Groups) -> CallPlan:
        choices, copies = self._choices(series), self._copies(series, groups)
        return backend.plan(series.call, groups, choices, times=series.times, copies=copies)

    def _choices(self, series: CallSeries) -> Choices:
        purpose = PURPOSES[series.purpose] if series.purpose < len(PURPOSES) else ""
        return self._tuning.get(purpose) or self._tuning.get("") or Choices()

    def _copies(self, series: CallSeries, groups: Groups) -> int:
        return (
            self._uneven_calls[series.layer] if _is_uneven(series) else len(groups) * series.times
        )

    def _make_flows(self, flags: range) -> None:
        calls = [
            FlowCall(
                each.series.call,
                each.groups,
                self._choices(each.series),
                each.plan,
                flag=flags[each.series.layer],
                traffic=traffic_name(each.series.purpose, each.series.call.op),
                stream=each.series.layer,
                times=each.series.times,
                copies=self._copies(each.series, each.groups),
            )
            for each in self.all
        ]
        flows = CallFlows(
            calls,
            self._context,
            lambda context: task_backend(context, self._tuning),
            self.chunking,
            self.flow_numbers,
        )
        self.flow_sets, self.traffic = flows.sets, {call.traffic for call in calls}
        for number, each in enumerate(self.all):
            each.flag, each.flows = calls[number].flag, flows.to_join(number)
            each.least_ps = flows.least_ps.get(number, 0)

    def _launch(self, each: SeriesPlan) -> None:
        each.flag = self._take(DISPATCH_FLAGS + each.plan.flags).start
        launches = self._context.mpi.together(
            lambda: launch_series(each.series, each.plan, self._context, each.flag, self.chunking)
        )
        name = channel_name(each.plan.choice, each.name)
        self.launches += (replace(launch, name=name) for launch in launches)
        each.instances = instances_by_gpu(launches)

    def _take(self, flags: int) -> range:
        if flags > self._flags.free:
            raise InputError(
                f"its {len(self.all):,} different collective calls are too many to run",
                file=self._context.scenario.source,
                fix="Set simulation.reuse to always.",
            )
        return self._flags.take(flags)
