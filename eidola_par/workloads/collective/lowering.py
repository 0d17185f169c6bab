"""From collective calls to programs: their order on streams, and the host's share."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eidola_par._core.arrays import Activity, Ints, Stall
from eidola_par.collectives.backend import (
    Backend,
    CallPlan,
    CallSetup,
    Instances,
    call_name,
    channel_name,
)
from eidola_par.collectives.backends import choose_backend
from eidola_par.collectives.call import COLUMNS, Call
from eidola_par.detail import (
    Chunking,
    choose_burst,
    crossing_bytes,
    largest_packet_bytes,
    limit_bursts,
    network_burst,
    uses_flows,
)
from eidola_par.programs.expression import GPU, Table
from eidola_par.programs.flags import FlagAllocator
from eidola_par.programs.gpu_model import gpu_model
from eidola_par.programs.names import ProgramName
from eidola_par.programs.program import Dispatch, Grid, Launch, Program
from eidola_par.programs.workload import JobContext, Workload
from eidola_par.scenario.units import SIZE
from eidola_par.workloads.collective.flows import as_flows
from eidola_par.workloads.collective.spec import STREAMS, CollectiveSpec


class _GroupCall(NamedTuple):
    """One call by one group."""

    number: int  # in the workload's list
    call: Call
    gpus: Ints
    plan: CallPlan
    flags: range


def lower(spec: CollectiveSpec, context: JobContext) -> Workload:
    burst = choose_burst(
        context,
        volume_bytes=2**62,
        contended=False,  # within a domain, NCCL's own channels take turns by the slice
        has_detailed_gpus=bool(spec.detailed),
    )
    chunking = Chunking(burst, largest_packet_bytes(context), most_chunks=0)
    backend_for = partial(
        choose_backend,
        choices=[entry.choices for entry in spec.calls],
        has_detailed_gpus=bool(spec.detailed),
        gpus_per_process=context.scenario.machine.library.gpus_per_process,
    )
    streams, flows = _CallStreams(spec, context, backend_for(context), chunking), None
    is_flowing = not spec.detailed and uses_flows(context)
    plans = context.mpi.together(
        lambda: [streams.add(number, launches=not is_flowing) for number in range(len(spec.calls))]
    )
    launches: Sequence[Launch | Grid] = streams.launches
    if is_flowing:
        launches, flows = as_flows(spec, plans, context, backend_for, chunking)
    calls, first = streams.calls, streams.calls[0]
    description = f"{len(spec.calls):,} collective calls"
    if len(spec.calls) == 1:
        groups = f" in each of {len(calls):,} groups" * (len(calls) > 1)
        description = (
            f"{first.call.op} of {SIZE.show(first.call.size_bytes)}{groups} "
            "(algorithm {}, protocol {}, channels {})".format(*first.plan.choice)
        )
    model = gpu_model(context.scenario, spec.polling) if spec.detailed else None
    return Workload(
        launches=launches,
        payload_bytes=sum(_own_bytes(each, context) for each in calls),
        burst_bytes=burst if is_flowing else min(burst, streams.largest_burst),
        step_bytes=sum(each.plan.step_bytes for each in calls) // len(calls),
        description=description,
        gpu_model=model,
        uses_seed=bool(model and (model.launch_jitter or model.compute_jitter)),
        uses_gpu_model=True,
        crossing_bytes=sum(
            len(each.groups)
            * crossing_bytes(context, each.call.op, each.call.size_bytes, each.groups[0])
            for each in spec.calls
        ),
        can_flow=not spec.detailed,
        flows=flows,
        describe_stall=streams.describe_stall,
        planes=frozenset().union(*(each.plan.planes for each in calls)),
        tables={"collectives": _table(calls, is_flowing)},
    )


def _own(gpus: Ints, context: JobContext) -> Ints:
    return gpus.compress(context.owners[gpus] == context.mpi.rank)


def _own_bytes(each: _GroupCall, context: JobContext) -> int:
    """Return about what this rank's members send."""
    algorithm, protocol, _ = each.plan.choice
    part = 1 / context.scenario.machine.gpus_per_node  # which a member passes on, once or thrice
    laps = {"NVLS": 1 + part, "NVLSTree": 1 + 3 * part}.get(algorithm, 2)
    size_bytes = each.call.size_bytes * (laps if each.call.op == "all_reduce" else 1)
    return int(len(_own(each.gpus, context)) * size_bytes * (2 if protocol == "LL" else 1))


def _table(calls: list[_GroupCall], is_flowing: bool) -> dict[str, Any]:
    rows = [
        (
            *(number, call.op, call.size_bytes, int(gpus[0]), len(gpus), *plan.choice),
            *(1, int(is_flowing), 1, ""),
        )
        for number, call, gpus, plan, _ in calls
    ]
    return dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))


class _CallStreams:
    """Launches each call behind the earlier ones of its stream."""

    def __init__(
        self, spec: CollectiveSpec, context: JobContext, backend: Backend, chunking: Chunking
    ) -> None:
        self.calls: list[_GroupCall] = []
        self.launches: list[Launch | Grid] = []
        self.largest_burst = 0  # between domains
        self._spec, self._context = spec, context
        self._backend, self._chunking = backend, chunking
        self._flags = FlagAllocator()
        self._ended = self._flags.take(STREAMS)  # each counts the instances that have ended
        self._started: dict[int, Ints] = {}  # by stream: each GPU's instances so far
        self._sequences: dict[object, int] = {}

    def add(self, number: int, *, launches: bool) -> list[CallPlan]:
        """Return the plan of each group."""
        entry, context = self._spec.calls[number], self._context
        plans = [self._backend.plan(entry.call, [group], entry.choices) for group in entry.groups]
        needed = max(plan.flags for plan in plans)
        if needed > self._flags.free:
            raise entry.choices.places["op"].error("there are too many calls for so many GPUs")
        flags = self._flags.take(needed)
        sequence = self._sequences.setdefault((entry.stream, entry.groups), len(self._sequences))
        setup = CallSetup(flags.start, sequence, self._chunking)
        for group, plan in zip(entry.groups, plans, strict=True):
            self.calls.append(_GroupCall(number, entry.call, np.asarray(group), plan, flags))
            if launches:
                burst = network_burst(context, entry.call.size_bytes, plan.step_bytes)
                self.launches += limit_bursts(self._launches(self.calls[-1], setup), context, burst)
                self.largest_burst = max(self.largest_burst, burst)
        return plans

    def describe_stall(self, stall: Stall) -> str:
        if stall.flag in self._ended:
            return f"waits for its earlier calls on stream {self._ended.index(stall.flag)}"
        number, call, _, plan, flags = next(c for c in self.calls if stall.flag in c.flags)
        return (
            f"waits for {plan.describe_flag(stall.flag - flags.start)} in call {number}, {call.op}"
        )

    def _launches(self, each: _GroupCall, setup: CallSetup) -> list[Launch | Grid]:
        entries, detailed, context = self._spec.calls, self._spec.detailed, self._context
        stream, compute_ps = entries[each.number].stream, entries[each.number].compute_ps
        started = self._started.setdefault(stream, np.zeros(context.gpu_count, np.int64))
        follows = any(entry.stream == stream for entry in entries[: each.number])
        is_followed = any(entry.stream == stream for entry in entries[each.number + 1 :])
        earlier = Table(started.copy()) if follows else None
        launches: list[Launch | Grid] = []
        work = f"call {each.number}: " * (len(entries) > 1) + call_name(each.call, each.plan.choice)
        channel = channel_name(each.plan.choice, work)

        def launch(instances: Instances, rows: Ints, name: ProgramName = channel) -> None:
            program = Program()
            if earlier:
                program.wait(self._ended[stream], earlier[GPU])
            program.compute(compute_ps)
            program.compute(instances.start_ps or 0, Activity.LAUNCH)
            instances.write(program, 0, False)
            if is_followed:
                program.drain()
                program.signal(GPU, self._ended[stream], add=True)
            np.add.at(started, instances.gpus[rows], 1)
            gpus, indexes = instances.gpus[rows], instances.indexes[rows]
            launches.append(Launch(program, gpus, indexes, name=name))

        workgroups: dict[int, list[tuple[Program, int]]] = defaultdict(list)
        for instances in each.plan.instances(setup):
            is_detailed = np.isin(instances.gpus, detailed)
            if not is_detailed.all():
                launch(instances, np.flatnonzero(~is_detailed))
            if is_detailed.any():
                kernel = self._kernel(compute_ps, instances)
                for row in np.flatnonzero(is_detailed):
                    workgroups[int(instances.gpus[row])].append((kernel, instances.indexes[row]))
        launches += (self._grid(gpu, own, channel) for gpu, own in workgroups.items())
        hosts = np.setdiff1d(_own(each.gpus, context), detailed).astype(np.int64)
        if len(hosts) and (host_ps := each.plan.host_ps):
            queueing = Instances(hosts, hosts, host_ps, lambda *_: None)
            launch(queueing, np.arange(len(hosts)), ProgramName("host", work))
        return launches

    def _kernel(self, compute_ps: int, instances: Instances) -> Program:
        launch_ps, program = self._context.scenario.machine.gpu.launch_ps, Program()
        if compute_ps:
            program.compute(compute_ps)
        program.compute(max(0, (instances.start_ps or 0) - launch_ps), Activity.LAUNCH)
        instances.write(program, 0, True)
        return program

    def _grid(self, gpu: int, channels: list[tuple[Program, int]], name: ProgramName) -> Grid:
        """A channel has a compute unit to itself if there are enough, and never waits for one."""
        return Grid(
            programs=[program for program, _ in channels],
            gpus=np.array([gpu]),
            dispatch=Dispatch.spread(
                len(channels), self._context.scenario.machine.gpu.compute_units
            ),
            indexes=np.array([index for _, index in channels]),
            name=name,
        )
