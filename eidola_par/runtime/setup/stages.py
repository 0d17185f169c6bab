"""Shares jobs and their stages among ranks, so that all have work at the same moments."""

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par._core.constants import NONE
from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import UNGROUPED, Topology
from eidola_par.runtime.setup.jobs import gpus_of
from eidola_par.runtime.setup.partitioner import (
    assign_groups,
    assign_ranks,
    fine_enough,
    single_gpus,
)
from eidola_par.scenario.load import Scenario

_LARGE_STEP_GPUS = 256  # from which `auto` is likely to run a pipeline as flows
# A larger stage has enough events for a round on many ranks, and its sends cross so many switches
# that distant stages would meet.
_SMALL_STAGE_GPUS = 96
_MANY_STAGES = 8  # fewer would leave too many ranks idle, or divide too unevenly
_LEAST_NODES = 2  # of each stage on each rank, for whole nodes to divide evenly enough


def partition_for(
    scenario: Scenario, topology: Topology, schedule: FaultSchedule, ranks: int
) -> Ints:
    """Return each component's rank, or SPLIT."""
    stages, expects_flows = stages_of(scenario), _expects_flows(scenario, schedule)
    if expects_flows and is_long_pipeline(scenario):
        ranks = min(ranks, len(stages))
        owners = assign_ranks(topology, schedule, ranks)
        for number, gpus in enumerate(stages):
            owners[gpus] = number * ranks // len(stages)
        return owners
    is_known = _knows_stages(scenario)
    if is_known and len(stages[0]) == topology.gpus:
        return assign_ranks(topology, schedule, ranks)

    # Notices need no links, so flows can have nodes or even GPUs dealt out one by one. That stays
    # even when the replicas of a stage drift apart in time.
    if expects_flows:
        groups = topology.nodes()
        if any(len(np.unique(groups[gpus])) < _LEAST_NODES * ranks for gpus in stages):
            groups = single_gpus(topology)
    else:  # a node is not cut for the sake of stages, since its links are the quickest
        finest = max((each.max() + 1 for each in topology.groupings()), default=0)
        wanted = max(ranks, min(finest, ranks * len(stages)))
        groups = fine_enough(topology, topology.groupings(), wanted)[0]
    ranks_of, dealt = np.full(groups.max() + 1, NONE), 0
    for gpus in stages:
        own = np.unique(groups[gpus])
        own = own[ranks_of[own] == NONE]
        turns = (dealt + np.arange(len(own))) % ranks
        ranks_of[own] = np.sort(turns) if is_known and not expects_flows else turns
        dealt += len(own)
    owners = assign_groups(topology, schedule, groups, ranks)
    return np.where((groups != UNGROUPED) & (ranks_of[groups] != NONE), ranks_of[groups], owners)


def is_long_pipeline(scenario: Scenario) -> bool:
    """Whether, as flows, each rank gets some stages in a row, and so deals with only two others."""
    workload, gpus = (
        scenario.jobs[0].workload,
        len(gpus_of(scenario.jobs[0], scenario.machine.gpus)),
    )
    is_long = workload.stage_gpus(gpus) <= min(_SMALL_STAGE_GPUS, gpus // _MANY_STAGES)
    return len(scenario.jobs) == 1 and is_long and workload.fills_pipeline()


def stages_of(scenario: Scenario) -> list[Ints]:
    """The sets of GPUs that are busy at the same moments. A job with unknown stages is one."""
    stages = list[Ints]()
    for job in scenario.jobs:
        gpus = gpus_of(job, scenario.machine.gpus)
        each = job.workload.stage_gpus(len(gpus)) or len(gpus)
        stages += np.split(gpus, range(each, len(gpus), each))
    return stages


def _knows_stages(scenario: Scenario) -> bool:
    return all(job.workload.stage_gpus(1) for job in scenario.jobs)


def _expects_flows(scenario: Scenario, schedule: FaultSchedule) -> bool:
    is_large = len(scenario.jobs) == 1 and scenario.machine.gpus >= _LARGE_STEP_GPUS
    is_large_step = is_large and _knows_stages(scenario)
    is_auto = scenario.reuse == "auto" and not (scenario.records_profile or schedule.loses_packets)
    return scenario.reuse == "always" or (is_auto and is_large_step)
