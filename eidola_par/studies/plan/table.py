"""A plan, as a table and as plain values."""

from typing import Any

from eidola_par.scenario.units import PS_PER_S, SIZE, TIME
from eidola_par.studies.plan.ranking import Candidate, Plan
from eidola_par.workloads.llm.lowering import model_flops, step_tokens

_ESTIMATES_SHOWN = 10


def as_data(plan: Plan) -> dict[str, Any]:
    return {
        "gpus": plan.scenario.machine.gpus,
        "considered": plan.considered,
        "rows": [_row(plan, candidate) for candidate in plan.candidates],
    }


def as_text(plan: Plan) -> str:
    machine, candidates = plan.scenario.machine, plan.candidates
    simulated = sum(each.time_ps is not None for each in candidates)
    shown = candidates[: simulated + _ESTIMATES_SHOWN]
    header = [*candidates[0].split._fields, "memory", "estimate", "simulated", "tokens/s", "MFU"]
    cells = [header, *(_cells(plan, each) for each in shown)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in cells]
    for number, each in enumerate(shown, 1):
        lines[number] += "  (the scenario's)" * (each.split == plan.spec.split)
    if len(shown) < len(candidates):
        lines.append(f"and {len(candidates) - len(shown):,} more, which --json lists")
    best = candidates[0].split._asdict()
    settings = [f"--set workload.batch.micro={best.pop('micro')}"]
    settings += [f"--set workload.parallel.{key}={value}" for key, value in best.items()]
    return "\n".join(
        [
            f"{len(candidates):,} of {plan.considered:,} splits over {machine.gpus:,} GPUs "
            f"({machine.name}) fit in {SIZE.show(machine.gpu.memory_bytes)}. "
            f"Simulated: {simulated}.",
            *lines,
            f"To run the first: {' '.join(settings)}",
        ]
    )


def _row(plan: Plan, candidate: Candidate) -> dict[str, Any]:
    machine, time_ps = plan.scenario.machine, candidate.time_ps or candidate.estimate_ps
    peak_flops = machine.gpus * machine.gpu.flops_per_s * time_ps / PS_PER_S
    return {
        **candidate.split._asdict(),
        "time_ps": time_ps,
        "simulated": candidate.time_ps is not None,
        "estimate_ps": candidate.estimate_ps,
        "memory_bytes": candidate.memory_bytes,
        "tokens_per_s": step_tokens(plan.spec) * PS_PER_S / time_ps,
        "mfu": model_flops(plan.spec) / peak_flops,
    }


def _cells(plan: Plan, candidate: Candidate) -> list[str]:
    known = [*map(str, candidate.split), SIZE.show(candidate.memory_bytes)]
    known.append(TIME.show(candidate.estimate_ps))
    if candidate.time_ps is None:
        return [*known, "", "", ""]
    row = _row(plan, candidate)
    return [*known, TIME.show(row["time_ps"]), f"{row['tokens_per_s']:,.0f}", f"{row['mfu']:.1%}"]
