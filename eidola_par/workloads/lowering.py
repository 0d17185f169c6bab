"""Picks the lowering for a scenario's workload.

Each is imported only when needed: start-up is most of a small run.
"""

from eidola_par.scenario.patterns import PatternSpec
from eidola_par.scenario.profiles import ProfileSpec
from eidola_par.workloads.patterns import lower_pattern
from eidola_par.workloads.workload import Setting, Workload


def lower_workload(setting: Setting) -> Workload:
    spec = setting.workload
    if isinstance(spec, PatternSpec):
        return lower_pattern(spec, setting)
    if isinstance(spec, ProfileSpec):
        return _lower_profile(spec, setting)

    from eidola_par.scenario.kernels import KernelSpec

    if isinstance(spec, KernelSpec):
        from eidola_par.workloads.kernels.lowering import lower_kernel

        return lower_kernel(spec, setting)

    from eidola_par.scenario.collectives import CollectiveSpec

    if isinstance(spec, CollectiveSpec):
        from eidola_par.workloads.collectives.lowering import lower_collective

        return lower_collective(spec, setting)

    from eidola_par.scenario.llm import LlmSpec
    from eidola_par.scenario.traces import TraceSpec

    if isinstance(spec, TraceSpec):
        from eidola_par.workloads.trace_replay import lower_trace

        return lower_trace(spec, setting)

    from eidola_par.workloads.llm.lowering import lower_llm

    assert isinstance(spec, LlmSpec)
    return lower_llm(spec, setting)


def _lower_profile(spec: ProfileSpec, setting: Setting) -> Workload:
    from eidola_par.traces.sources import is_csv_profile

    if setting.team.from_root(lambda: is_csv_profile(spec.path)):
        from eidola_par.workloads.csv_replay import lower_csv_profile

        return lower_csv_profile(spec, setting)

    from eidola_par.workloads.recorded_collectives import lower_pytorch_profile

    return lower_pytorch_profile(spec, setting)
