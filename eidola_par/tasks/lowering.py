"""From an application's tasks to programs."""

from collections.abc import Iterator
from functools import partial

from eidola_par.detail import limit_bursts, network_burst
from eidola_par.programs.flags import FlagAllocator
from eidola_par.programs.flows import Flows
from eidola_par.programs.names import Name
from eidola_par.programs.workload import JobContext, StepTotals, Workload
from eidola_par.scenario.shapes import ClusterShape
from eidola_par.tasks.accounting import account
from eidola_par.tasks.calls import MatchedCalls
from eidola_par.tasks.forecast import forecast
from eidola_par.tasks.gpu_chains import chains_by_gpu
from eidola_par.tasks.graph import Application, Kind
from eidola_par.tasks.interpreter import Interpreter, TaskFlags
from eidola_par.tasks.messages import MatchedMessages
from eidola_par.tasks.operands import OperandTables
from eidola_par.tasks.plans import SeriesPlans, task_backend
from eidola_par.tasks.send_flows import SendFlows
from eidola_par.tasks.task_log import log_tasks
from eidola_par.tasks.tuning import PURPOSES, Tuning


def lower_tasks(
    application: Application, context: JobContext, tuning: Tuning, step: StepTotals | None = None
) -> Workload:
    mpi = context.mpi
    gpu_chains = mpi.together(lambda: chains_by_gpu(application))
    calls, messages = MatchedCalls(gpu_chains, context), MatchedMessages(gpu_chains, context)
    backend, flags = task_backend(context, tuning), FlagAllocator()
    task_flags = TaskFlags.take(flags)
    call_tasks = sum(len(rows) for own in gpu_chains for rows in own.chains.calls.values())
    plans = SeriesPlans(
        calls,
        backend,
        tuning,
        context,
        flags=flags,
        messages=messages.count,
        sent_bytes=messages.total_bytes,
        call_tasks=sum(mpi.allgather(call_tasks)),
    )
    sends = flows = None
    if plans.are_flows:
        sends = mpi.together(
            lambda: SendFlows(gpu_chains, backend, context, plans.flow_numbers, plans.chunking)
        )
    operands = OperandTables(gpu_chains, calls, plans, messages, backend, sends)
    if sends:
        traffic = mpi.combine({each.traffic for each in sends.sets}, set.union) | plans.traffic
        sets = [*plans.flow_sets, *sends.sets]
        flows = Flows(sets, sorted(traffic), partial(forecast, gpu_chains, operands))
    interpreter = Interpreter(gpu_chains, operands, plans, task_flags)
    kinds = {
        kind for chains in {own.chains for own in gpu_chains} for kind in set(chains.kind.tobytes())
    }
    kinds = mpi.combine(kinds, set.union)
    mean_message = messages.total_bytes // max(1, messages.count)
    send_burst = network_burst(context, messages.total_bytes, mean_message)
    names = [Name(each.name) for each in plans.all]
    return Workload(
        launches=[*limit_bursts([interpreter.launch()], context, send_burst), *plans.launches],
        step_bytes=_mean_step_bytes(plans, messages) if context.meets_jobs else 0,
        payload_bytes=0,
        burst_bytes=plans.chunking.burst_bytes,
        description=application.description,
        warnings=[*application.warnings, *_cautions(calls, context, tuning)],
        uses_gpu_model=step is not None or not backend.is_ideal,
        crossing_bytes=plans.crossing_bytes,
        can_flow=True,
        flows=flows,
        tables=plans.table(),
        computes=not backend.is_ideal or bool(kinds & {Kind.KERNEL, Kind.RECORDED, Kind.HOST}),
        stall_hint="The GPUs wait for each other in a circle: check the order of their calls.",
        describe_own_stall=interpreter.describe_stall,
        account=partial(account, gpu_chains, messages, context),
        tasks=partial(log_tasks, gpu_chains, calls, names, messages, context),
        step=step,
    )


def _mean_step_bytes(plans: SeriesPlans, messages: MatchedMessages) -> int:
    total_bytes, steps = messages.total_bytes, messages.count
    for one in plans.all:
        each, members = one.plan.step_bytes, len(one.groups) * len(one.groups[0])
        count = one.series.times * members * max(1, one.series.call.size_bytes // max(1, each))
        total_bytes, steps = total_bytes + each * count, steps + count
    return total_bytes // max(1, steps)


def _cautions(calls: MatchedCalls, context: JobContext, tuning: Tuning) -> Iterator[str]:
    scenario, used = context.scenario, {series.purpose for series in calls.series}
    if tuning and tuning[""].places and not used:
        yield "workload.tuning has no effect on collectives here: the workload calls none"
    for purpose, name in enumerate(PURPOSES):
        if name in tuning and purpose not in used:
            yield f"workload.tuning.{name} has no effect here: no collective has that purpose"
    if tuning and not isinstance(scenario.machine.shape, ClusterShape):
        yield "with workload.tuning, communication has NCCL's costs and is no longer ideal"
    if scenario.machine.library.gpus_per_process > 1 and used:
        yield (
            "machine.nccl.gpus_per_process has no effect here: "
            "traces and LLM steps have a process for each GPU"
        )
