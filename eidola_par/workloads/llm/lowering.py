"""From `kind: llm` to tasks, and through them to programs."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np

from eidola_par.detail import merges_layers
from eidola_par.programs.workload import JobContext, StepTotals, Workload
from eidola_par.tasks.graph import Application, GpuTasks, Group
from eidola_par.tasks.lowering import lower_tasks
from eidola_par.tasks.moments import last_end_ps
from eidola_par.workloads.llm.checks import check_split, split_warnings
from eidola_par.workloads.llm.memory import (
    Footprint,
    blame_scores,
    crowding,
    inference_footprint,
    training_footprint,
)
from eidola_par.workloads.llm.mesh import group_like
from eidola_par.workloads.llm.passes import Passes
from eidola_par.workloads.llm.spec import DecodeSpec, GenerateSpec, LlmSpec, TrainingSpec
from eidola_par.workloads.llm.training import count_tasks, stage_tasks

# Of all GPUs together.
MAX_STEP_TASKS = 10**8


class _Work(NamedTuple):
    what: str
    level: str
    tasks: dict[int, GpuTasks]
    tokens: int
    model_flops: float
    footprint: Footprint
    first_tokens: dict[int, int] | None = None  # for each GPU, the task that ends with them


def lower(spec: LlmSpec, context: JobContext) -> Workload:
    application, step = context.mpi.together(lambda: _application(spec, context))
    return lower_tasks(application, context, spec.tuning, step)


def step_tokens(spec: TrainingSpec) -> int:
    return spec.global_batch * spec.model.sequence


def model_flops(spec: TrainingSpec) -> float:
    """Forward and backward, with no recomputation and no saving from the causal mask."""
    return 3.0 * step_tokens(spec) * spec.model.forward_flops(spec.model.sequence)


def _application(spec: LlmSpec, context: JobContext) -> tuple[Application, StepTotals]:
    check_split(spec, context.gpu_count)
    if isinstance(spec, TrainingSpec):
        work = _training(spec, context)
    elif isinstance(spec, GenerateSpec):
        work = _generation(spec, context)
    else:
        assert isinstance(spec, DecodeSpec)
        work = _decoding(spec, context)
    warnings, room_bytes = list(split_warnings(spec)), spec.gpu.memory_bytes
    if shortfall := work.footprint.shortfall(room_bytes):
        cause = blame_scores(spec, room_bytes) if isinstance(spec, TrainingSpec) else ""
        warnings.append(f"{shortfall}. {cause}" if cause else shortfall)
    if isinstance(spec, TrainingSpec) and (crowded := crowding(spec)):
        warnings.append(crowded)
    description = f"{work.what} {_name(spec)} ({_degrees(spec)}; {work.level})"
    application = Application(tasks=work.tasks, description=description, warnings=warnings)
    step = StepTotals(
        *(work.tokens, work.model_flops, work.footprint.total_bytes),
        *(spec.model.parameters, spec.model.active_parameters),
    )
    if isinstance(spec, GenerateSpec):
        first_token_ps = partial(last_end_ps, application, work.first_tokens or {})
        step = step._replace(first_token_ps=first_token_ps, later_tokens=spec.output - 1)
    return application, step


def _training(spec: TrainingSpec, context: JobContext) -> _Work:
    passes = Passes(spec, merge_layers=False)
    if is_merged := merges_layers(context, count_tasks(passes), overlaps_layers=spec.zero > 1):
        passes = Passes(spec, merge_layers=True)
    fewer = "Use fewer GPUs or micro-batches: a smaller dp with the same micro-batches is close."
    _check_size(spec, count_tasks(passes), fewer if is_merged else "Set simulation.reuse to auto.")
    write = partial(stage_tasks, passes, has_names=context.scenario.timeline_rows > 0)
    # A stage that is all on one rank is written there. The ranks take turns to write the others.
    is_shared = np.ptp(context.owners.reshape(spec.split.pp, -1), axis=1) > 0
    own = np.unique(context.gpus // spec.split.stage_gpus)
    first_tasks = context.mpi.together(lambda: {n: write(n) for n in own[~is_shared[own]].tolist()})
    first_tasks |= context.mpi.deal_out({n: n for n in np.flatnonzero(is_shared).tolist()}, write)
    tasks = {}
    for gpu in context.gpus.tolist():
        stage, offset = divmod(gpu, spec.split.stage_gpus)
        script, groups, peers = first_tasks[stage]
        tasks[gpu] = GpuTasks(script, _groups(groups, gpu), [peer + offset for peer in peers])
    totals = step_tokens(spec), model_flops(spec), training_footprint(spec)
    return _Work("a training step of", _level(is_merged), tasks, *totals)


def _decoding(spec: DecodeSpec, context: JobContext) -> _Work:
    from eidola_par.workloads.llm.decoding import count_decode_tasks, decode_tasks

    count = count_decode_tasks(spec)
    is_merged = not spec.is_fused and merges_layers(context, count)
    if not is_merged:
        _check_size(spec, count, "Use fewer GPUs: replicas take the same time.")
    script, groups, _ = decode_tasks(spec, context, merge_layers=is_merged)
    tasks = {gpu: GpuTasks(script, _groups(groups, gpu), ()) for gpu in context.gpus.tolist()}
    tokens = spec.split.micro * spec.split.dp
    flops = tokens * spec.model.forward_flops(spec.context)
    level = "fused all-reduce" if spec.is_fused else _level(is_merged)
    footprint = inference_footprint(spec, spec.context)
    return _Work("a decode step of", level, tasks, tokens, flops, footprint)


def _generation(spec: GenerateSpec, context: JobContext) -> _Work:
    from eidola_par.workloads.llm.generation import Generation, count_generation_tasks, prefill_pool

    count, pool, model = count_generation_tasks(spec), prefill_pool(spec), spec.model
    if not (is_merged := merges_layers(context, count)):
        _check_size(spec, count, "Set simulation.reuse to auto.")
    generation = Generation(spec, context, merge_layers=is_merged)
    decoder, prefiller = cache(generation.decoder), cache(generation.prefiller)
    tasks, first_tokens = {}, {}
    for gpu in context.gpus.tolist():
        first = 0 if gpu < spec.split.gpus else spec.split.gpus
        split = (pool if first else spec).split
        stage, offset = divmod(gpu - first, split.stage_gpus)
        replica = offset // split.tp if spec.prefill_gpus else 0  # or else they are all alike
        (script, groups, peers), first_token = (prefiller if first else decoder)(stage, replica)
        peers = [peer + offset - replica * split.tp for peer in peers]
        tasks[gpu] = GpuTasks(script, _groups(groups, gpu - first, first), peers)
        if first_token is not None:
            first_tokens[gpu] = first_token
    longest = spec.input + spec.output
    footprint = max(
        inference_footprint(spec, longest),
        inference_footprint(pool, spec.input) if spec.prefill_gpus else Footprint(0),
        key=sum,
    )
    # Only a prompt's last token goes through the output layer.
    flops = (
        spec.input * model.forward_flops(spec.input)
        - 2 * (spec.input - 1) * model.vocab * model.hidden
    )
    flops += (spec.output - 1) * model.forward_flops((spec.input + longest) // 2)
    what = f"{spec.batch:,} x {spec.output:,} tokens, after prompts of {spec.input:,}, from"
    totals = spec.batch * spec.output, spec.batch * float(flops), footprint
    return _Work(what, _level(is_merged), tasks, *totals, first_tokens)


def _groups(groups: Sequence[Group], gpu: int, first: int = 0) -> list[Group]:
    """This GPU's groups on the same axes, in a pool of GPUs that begins at `first`."""
    found = ((group_like(cast(range, members), gpu), name) for members, name in groups)
    return [
        Group(range(own.start + first, own.stop + first, own.step), name) for own, name in found
    ]


def _level(is_merged: bool) -> str:
    return "identical layers merged" if is_merged else "layer by layer"


def _check_size(spec: LlmSpec, tasks: int, fix: str) -> None:
    if tasks > MAX_STEP_TASKS:
        raise spec.places["parallel"].error(
            f"the step would have {tasks:,} tasks, past the limit of {MAX_STEP_TASKS:,}", fix
        )


def _name(spec: LlmSpec) -> str:
    count = spec.model.parameters
    size = f"{count / 1e9:,.1f} billion" if count >= 1e9 else f"{count / 1e6:.1f} million"
    name = spec.model.name or f"{size} parameters"
    return name if spec.precision == "bf16" else f"{name} in {spec.precision}"


def _degrees(spec: LlmSpec) -> str:
    split, trains = spec.split, isinstance(spec, TrainingSpec)
    usual = {"tp": 0, "cp": 1, "pp": 0 if trains else 1, "dp": 0, "ep": 1}
    usual |= {"etp": split.tp if spec.model.experts > 1 else split.etp, "interleave": 1}
    usual |= {"micro": split.micro if isinstance(spec, GenerateSpec) else 1}
    degrees = ((key, getattr(split, key)) for key in usual)
    return ", ".join(f"{key} {n}" for key, n in degrees if n != usual[key])
