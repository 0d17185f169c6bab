"""What a run's events take on several ranks: their longest chain, and the rounds."""

import math
from dataclasses import dataclass

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.programs.flows import Role
from eidola_par.runtime.flows.layout import FlowLayout
from eidola_par.runtime.setup.exchange import relay_steps
from eidola_par.runtime.setup.leads import find_leads
from eidola_par.runtime.setup.partition import Partition, working_ranks
from eidola_par.runtime.setup.partitioner import largest_share
from eidola_par.runtime.setup.split_switches import SPLIT, crosses
from eidola_par.runtime.setup.stages import is_long_pipeline, stages_of
from eidola_par.runtime.sparse_runs import MESSAGE_S, ROUND_S
from eidola_par.scenario.load import Scenario
from eidola_par.studies.estimate.event_counts import EventCounts

_GIVING_UP_S = 0.2  # until a run whose rounds are too empty is left to one rank
_CLUMP = 32  # events that one rank tends to get at once, from one node or leaf
_BATCHES_FOR_A_SEND = 4  # that each of its two ranks sends


@dataclass(frozen=True, slots=True, kw_only=True)
class Division:
    """A run, as some number of ranks would share it."""

    working_ranks: int
    gpu_share: float  # of the rank that has most
    lookahead_ps: int
    chain_share: float  # of all events
    rounds: float
    messages: int  # that a rank sends in a round

    def time_s(self, alone_s: float) -> float:
        together_s = alone_s * self.chain_share + self.rounds * (
            ROUND_S + self.messages * MESSAGE_S
        )
        return float(min(together_s, alone_s + _GIVING_UP_S))


class Divider:
    """`partition` has one rank. `flows` is given if the whole run is at that level."""

    def __init__(
        self, scenario: Scenario, partition: Partition, run: EventCounts, flows: FlowLayout | None
    ) -> None:
        self._scenario, self._partition, self._run = scenario, partition, run
        self._epoch_ps = flows.epoch_ps if flows else 0
        sends = [each.flows for each in flows.sets if each.flows.role == Role.SEND] if flows else []
        self._most_sends = max((int(each.messages.max(initial=0)) for each in sends), default=0)

    def among(self, ranks: int) -> Division:
        topology = self._partition.topology
        owners = self._partition.owners_among(ranks)
        ranks = len(working_ranks(owners))
        lookahead_ps, messages = self._borders(owners, ranks)
        if ranks == 1 or not self._run.events:
            chain_share, rounds = 1.0, 0.0
        elif self._epoch_ps and is_long_pipeline(self._scenario):
            (chain_share, rounds), messages = self._along_pipeline(ranks), 1
        else:
            chain_share, rounds = self._in_rounds(owners, ranks, lookahead_ps)
        return Division(
            working_ranks=ranks,
            gpu_share=np.bincount(owners[: topology.gpus]).max() / topology.gpus,
            lookahead_ps=lookahead_ps,
            chain_share=min(1, chain_share),
            rounds=rounds,
            messages=messages,
        )

    def _borders(self, owners: Ints, ranks: int) -> tuple[int, int]:
        """Return the lookahead, and the most messages that a rank sends in a round."""
        network, all_pairs = self._partition.network, ranks * (ranks - 1)
        if self._epoch_ps:
            return self._epoch_ps, len(relay_steps(ranks, all_pairs)) or ranks - 1
        near, far = owners[network.near], owners[network.far]
        is_cut = crosses(owners, network.near, network.far)
        latencies = network.arrays.links["latency_ps"]
        if len(near):
            kinds = network.arrays.ports["link"]
            latencies = latencies[kinds[is_cut] if is_cut.any() else kinds]
        borders = np.unique(np.column_stack([near[is_cut], far[is_cut]]), axis=0)
        batches, neighbours = len(borders), int(np.bincount(borders[:, 0]).max(initial=0))
        if SPLIT in owners:
            batches, neighbours = all_pairs, ranks - 1
        leads = find_leads(self._partition.topology, self._partition.schedule, owners)
        lookahead_ps = leads.lookahead_ps if leads else int(latencies.min())
        return lookahead_ps, len(relay_steps(ranks, batches)) or neighbours

    def _in_rounds(self, owners: Ints, ranks: int, lookahead_ps: int) -> tuple[float, float]:
        """Ranks skip idle time, and a stage's GPUs act in step, so its events bound the rounds."""
        run, stages = self._run, stages_of(self._scenario)
        rounds = max(1, min(run.duration_ps / lookahead_ps, run.events / len(stages[0])))
        share = max(np.bincount(owners[gpus]).max() / len(gpus) for gpus in stages)
        if not self._epoch_ps:
            share = max(share, largest_share(self._partition.topology, owners))
            # Each round waits for the rank that chance gives most.
            share += math.sqrt(2 * math.log(ranks) * _CLUMP * rounds / (ranks * run.events))
        return share, rounds

    def _along_pipeline(self, ranks: int) -> tuple[float, float]:
        """Between two sends, a rank waits for the one on which more passes happen to end."""
        stages = len(stages_of(self._scenario))
        most = math.ceil(stages / ranks)
        sends = 2 * min(2, ranks - 1) * self._most_sends
        share = (most + math.sqrt(most * math.log(ranks))) / stages
        return share, sends * _BATCHES_FOR_A_SEND
