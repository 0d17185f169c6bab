"""Eidolons: GPUs that replay a table of timed writes, their write tracking table."""

import numpy as np

from eidola_par._core.images import Ints, Stall
from eidola_par.errors import quoted
from eidola_par.machine.topology import Isolation
from eidola_par.scenario.workload import ProfileSpec
from eidola_par.traces.csv_profile import read_profile
from eidola_par.traces.records import NO_FLAG, Profile
from eidola_par.workloads.bursts import choose_burst
from eidola_par.workloads.expression import INDEX, Table
from eidola_par.workloads.program import Launch, Program
from eidola_par.workloads.workload import Setting, Workload, describe_stall


def lower_csv_profile(spec: ProfileSpec, setting: Setting) -> Workload:
    for key in spec.places.keys() - {"path"}:
        raise spec.places[key].error("applies to PyTorch traces, not to a CSV profile")
    machine, team = setting.scenario.machine, setting.team
    profile = team.on_root(
        lambda: read_profile(spec.path, gpus=machine.gpus, clock_hz=machine.gpu.clock_hz)
    )

    def summarize() -> tuple[int, int, tuple[str, ...]]:
        assert profile is not None
        burst = choose_burst(
            setting,
            volume_bytes=int(np.bincount(profile.src, profile.size_bytes).max()),
            contended=setting.topology.isolation < Isolation.ALL,
            chained=bool((profile.after != NO_FLAG).any()),
        )
        return len(profile.src), burst, profile.warnings

    writes, burst, warnings = team.from_root(summarize)
    rows = team.scatter(_split(profile, setting.owners, team.size) if profile else None)
    return Workload(
        launches=replay(*rows, burst_bytes=burst),
        payload_bytes=int(rows[3].sum(dtype=float)),
        burst_bytes=burst,
        description=f"profile of {writes:,} write{'s' * (writes > 1)}",
        warnings=warnings,
        uses_gpu_model=True,  # for a `cycle` column
        describe_stall=(lambda stall: _explain(profile, stall)) if profile else describe_stall,
    )


def _split(profile: Profile, owners: Ints, ranks: int) -> list[Ints]:
    """Return the columns that `replay` takes, for each rank."""
    rows = np.stack(
        [profile.time_ps, profile.src, profile.dst, profile.size_bytes, profile.flag, profile.after]
    )
    owner = owners[profile.src]
    ends = np.cumsum(np.bincount(owner, minlength=ranks))
    return np.split(rows[:, np.argsort(owner, kind="stable")], ends[:-1], axis=1)


def replay(
    time_ps: Ints, src: Ints, dst: Ints, size: Ints, flag: Ints, after: Ints, *, burst_bytes: int
) -> list[Launch]:
    """One instance for each GPU's ungated writes, and one for those behind each of its flags."""
    order = np.lexsort((time_ps, after, src))  # stable: equal times keep the file's order
    src, after = src[order], after[order]
    firsts = np.flatnonzero(np.diff(src, prepend=-1) | np.diff(after, prepend=-2))
    first_rows, counts = Table(firsts), Table(np.diff(firsts, append=len(order)))
    times, dsts, sizes, flags = (Table(column[order]) for column in (time_ps, dst, size, flag))

    launches = []
    for gated in (False, True):
        program = Program()
        if gated:
            program.wait(Table(after[firsts])[INDEX])
        with program.loop(counts[INDEX]) as turn:
            row = first_rows[INDEX] + turn
            program.until(times[row])
            program.put(dsts[row], sizes[row], burst_bytes, flag=flags[row])
        chosen = np.flatnonzero((after[firsts] != NO_FLAG) == gated)
        launches.append(Launch(program, src[firsts[chosen]], chosen))
    return launches


def _explain(profile: Profile, stall: Stall) -> str:
    waiting = (profile.src == stall.gpu) & (profile.after == stall.flag)
    name = quoted(profile.flag_names[stall.flag])
    text = f"waits for the flag {name} (line {profile.line[waiting][0]})"
    setters = np.flatnonzero((profile.dst == stall.gpu) & (profile.flag == stall.flag))
    if not len(setters):
        return f"{text}, which no row sets on gpu{stall.gpu}"
    row = setters[0]
    gate = quoted(profile.flag_names[profile.after[row]])
    return f"{text}, which gpu{profile.src[row]} would set after {gate} (line {profile.line[row]})"
