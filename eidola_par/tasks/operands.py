"""The tables that the interpreter reads: a row for each call and each endpoint of each GPU."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par._core.constants import NONE
from eidola_par.collectives.backend import Backend, SendCost
from eidola_par.collectives.send_flows import SendFlow
from eidola_par.tasks.calls import MatchedCalls
from eidola_par.tasks.gpu_chains import GpuChains
from eidola_par.tasks.graph import ANY
from eidola_par.tasks.messages import MatchedMessages
from eidola_par.tasks.plans import SeriesPlans
from eidola_par.tasks.send_flows import SendFlows


class CallRow(NamedTuple):
    """The operands of a call."""

    has_peers: int = False
    flag: int = 0
    units: int = 0  # these two are an Occupancy
    memory: int = 0
    instances: int = 0  # in bursts
    home: int = 0  # these two name its flow
    number: int = 0


class EndpointRow(NamedTuple):
    """The operands of a send or a receive."""

    dst: int
    their_box: int
    own_box: int
    lead_ps: int
    flow: int  # these three are a SendFlow; NONE in bursts, and for a GPU's sends to itself
    departure: int
    ps_per_mb: int


class OperandTables:
    def __init__(
        self,
        gpu_chains: Sequence[GpuChains],
        calls: MatchedCalls,
        plans: SeriesPlans,
        messages: MatchedMessages,
        backend: Backend,
        sends: SendFlows | None,
    ) -> None:
        self._plans = plans
        call_rows, endpoint_rows, least_ps = array("q"), array("q"), array("q")
        for own in gpu_chains:
            gpu, script = own.gpu, own.chains.script
            for series in calls.series_numbers(own):
                call_rows.extend(self._call(gpu, series))
                least_ps.append(0 if series is None else plans.all[series].least_ps)
            for number, (peer, _, _) in enumerate(script.endpoints):
                dst = ANY if peer == ANY else own.peers[peer]
                their_box = messages.to_send.get((gpu, number), NONE)
                own_box = messages.to_receive.get((gpu, number), NONE)
                cost = SendCost() if their_box == NONE else backend.send_cost(gpu, dst)
                flow = SendFlow(NONE, ps_per_mb=cost.ps_per_mb)
                flow = sends.by_pair.get((gpu, dst), flow) if sends else flow
                row = dst, their_box, own_box, cost.lead_ps
                endpoint_rows.extend(EndpointRow._make((*row, *flow)))
        self.calls: Ints = np.asarray(call_rows).reshape(-1, len(CallRow._fields))
        self.least_call_ps: Ints = np.asarray(least_ps)
        self.endpoints: Ints = np.asarray(endpoint_rows).reshape(-1, len(EndpointRow._fields))
        scripts = [own.chains.script for own in gpu_chains]
        self.first_calls = np.cumsum([0, *(len(script.calls) for script in scripts)])
        self.first_endpoints = np.cumsum([0, *(len(script.endpoints) for script in scripts)])

    def _call(self, gpu: int, series: int | None) -> CallRow:
        if series is None:
            return CallRow()
        each = self._plans.all[series]
        if self._plans.are_flows:
            return CallRow(True, each.flag, *each.plan.occupancy, 0, *each.flows[gpu])
        return CallRow(True, each.flag, *each.plan.occupancy, each.instances[gpu])
