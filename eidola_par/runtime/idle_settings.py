"""Settings that differ from their defaults, but cannot change the run."""

from eidola_par.machine.topology import Topology
from eidola_par.scenario.gpu import DEFAULT_MODEL
from eidola_par.scenario.load import Scenario
from eidola_par.scenario.machine import TOPOLOGIES
from eidola_par.workloads.workload import Workload


def idle_settings(scenario: Scenario, topology: Topology, workload: Workload) -> list[str]:
    machine, given = scenario.machine, scenario.resolved["machine"]
    is_generated = given["topology"] in TOPOLOGIES  # a preset has a GPU and jitter of its own
    reasons = {}
    if scenario.seed and not (workload.uses_seed or topology.has_equal_paths()):
        reasons["seed"] = "nothing in this run is random"
    uses_clock = workload.uses_gpu_model or "cycle" in given["link"]["latency"]
    if is_generated and given["gpu"] != DEFAULT_MODEL and not uses_clock:
        reasons["machine.gpu"] = "nothing in this run is timed by a GPU's clock"
    if workload.gpu_model is None:
        if is_generated and (machine.launch_jitter_ps or machine.compute_jitter):
            reasons["machine.jitter"] = "no GPU is detailed"
        if scenario.explicit_polls:
            reasons["simulation.polls"] = "no GPU is detailed"
    return [f"{key} has no effect here: {reason}" for key, reason in reasons.items()]
