"""The `workload` section."""

from collections.abc import Callable

from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.patterns import PATTERN_KEYS, read_pattern
from eidola_par.scenario.profiles import PROFILE_KEYS, read_profile
from eidola_par.scenario.section import Section
from eidola_par.scenario.spec import WorkloadSpec

_KINDS = (
    *("pattern", "profile", "trace", "llm", "collective"),
    *("gemv_allreduce", "gemm_alltoall", "embedding_alltoall", "kernel"),
)


def read_workload(section: Section, machine: MachineSpec) -> WorkloadSpec:
    kind = section.text("kind", "")
    if kind not in _KINDS or not section.has_only(["kind", *_reader(kind)[0]]):
        section.allow(dict.fromkeys(["kind", *(key for k in _KINDS for key in _reader(k)[0])]))
    kind = section.choice("kind", _KINDS)
    spec = _reader(kind)[1](section, machine)
    section.refuse_unread(f"a workload of kind {kind}")
    return spec


def _reader(kind: str) -> tuple[tuple[str, ...], Callable[[Section, MachineSpec], WorkloadSpec]]:
    """With its keys. Most are imported only when needed: start-up is most of a small run."""
    if kind == "pattern":
        return PATTERN_KEYS, read_pattern
    if kind == "profile":
        return PROFILE_KEYS, read_profile
    if kind == "trace":
        from eidola_par.scenario.traces import TRACE_KEYS, read_trace

        return TRACE_KEYS, read_trace
    if kind == "llm":
        from eidola_par.scenario.llm import LLM_KEYS, read_llm

        return LLM_KEYS, read_llm
    if kind == "collective":
        from eidola_par.scenario.collectives import COLLECTIVE_KEYS, read_collective

        return COLLECTIVE_KEYS, read_collective
    from eidola_par.scenario.kernels import KERNEL_KEYS, read_kernel

    return KERNEL_KEYS[kind], read_kernel
