"""Follows a sample of writes through the machine: its events, and the bursts that pile up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eidola_par._core.arrays import EthernetArrays, Ints
from eidola_par._core.constants import COMBINES, ROUTINGS
from eidola_par._core.engine.engine import Engine
from eidola_par.limits import MAX_BURST_BYTES, MAX_GPUS
from eidola_par.programs.assembler import assemble
from eidola_par.runtime.setup.network import RankNetwork
from eidola_par.scenario.units import PS_PER_S
from eidola_par.studies.estimate.dry_run import PATHS, Writes
from eidola_par.studies.estimate.sample import Floats, distinct

_MOST_FLOWS = 2**14  # that are routed
_SPREADING = ("spray", "adaptive")
_SPRAYS = 16  # paths tried for a flow that is spread over many
_FILED_AT_ONCE = 16  # of a long write's bursts, as the core's EMIT_BATCH


@dataclass(frozen=True, slots=True, kw_only=True)
class Traffic:
    writes: float = 0
    pairs: float = 0  # of GPUs, in the traffic matrix
    bursts: float = 0
    arrivals: float = 0
    used_ports: int = 0
    credits: float = 0
    queue_pairs: float = 0
    moving: float = 0  # bursts on the links, at the peak
    waiting: float = 0  # and in the ports' queues
    busy_ps: float = 0  # of the ports that set the pace
    latency_ps: float = 0  # of a mean path
    may_overtake: bool = False  # so that receivers put each flow back in order


@dataclass(frozen=True, slots=True, kw_only=True)
class _Flows:
    """The flows that have the same number of hops."""

    ports: Ints  # a row for each
    bursts: Floats
    at_once: Floats  # of those, between one wait and the next
    acks: Floats
    size_bytes: Floats
    noise: Floats  # what drawing a sample adds to the square of `size_bytes`


class TrafficModel:
    """The whole machine's routes, as the core follows them when no link is busy."""

    def __init__(self, network: RankNetwork, seed: int) -> None:
        self._arrays = arrays = network.arrays
        self._engine = Engine(arrays, assemble([], np.empty(0, np.int64)), seed)
        self._rates, self._latencies, self._packets = (
            arrays.links[name][arrays.ports["link"]]
            for name in ("bytes_per_s", "latency_ps", "packet_bytes")
        )
        self._routing = ROUTINGS[arrays.routing] if network.has_equal_paths else "static"
        self._may_overtake = ROUTINGS[arrays.routing] in _SPREADING or bool(arrays.outage_bounds)
        if arrays.ethernet and arrays.ethernet.rules.is_selective and network.has_equal_paths:
            self._routing = "spray"

    def ports_of(self, parts: Sequence[Writes]) -> Ints:
        """Return the ports that these writes cross, or that a draw of them does."""
        if not parts:
            return np.empty(0, np.int64)
        groups, _ = self._route(Writes._make(map(np.concatenate, zip(*parts, strict=True))), 0)
        return np.array([*{port for flows in groups for port in flows.ports.flat}], np.int64)

    def follow(
        self,
        parts: Sequence[Writes],
        computing_ps: float,
        *,
        queues_landings: bool,
        ethernet_burst_bytes: int = 0,
    ) -> Traffic:
        """Programs take `computing_ps` at least. `queues_landings` if each landing is queued."""
        if not parts:
            return Traffic()
        writes = Writes._make(map(np.concatenate, zip(*parts, strict=True)))
        pairs = distinct(writes.src * MAX_GPUS + writes.dst, writes.weights)
        pairs = min(pairs, self._arrays.machine_gpus * (self._arrays.machine_gpus - 1))
        groups, reductions = self._route(writes, ethernet_burst_bytes)
        loads, noise = np.zeros((2, len(self._rates)))
        for flows in groups:
            np.add.at(loads, flows.ports, flows.size_bytes[:, None])
            np.add.at(noise, flows.ports, flows.noise[:, None])
        busy_ps = (loads - noise / loads.clip(1)).clip(0) / self._rates * PS_PER_S

        bursts = arrivals = moving = waiting = most_ps = latency_ps = 0.0
        for flows in groups:
            shares = flows.size_bytes.clip(1) / flows.size_bytes.clip(1).sum()
            hops_ps = (shares[:, None] * busy_ps[flows.ports]).sum(axis=0)
            path_ps = (shares * self._latencies[flows.ports].sum(axis=1)).sum()
            count, at_once = flows.bursts.sum(), flows.at_once.sum()
            sending_ps = max(1, hops_ps[0], computing_ps)
            bursts += count
            arrivals += (count + flows.acks.sum()) * len(hops_ps)
            latency_ps += count * path_ps
            most_ps = max(most_ps, hops_ps.max())
            moving += min(at_once, count * path_ps / sending_ps + self._filed(flows))
            waiting += at_once * self._late_share(
                hops_ps, sending_ps, pairs, queues_landings=queues_landings
            )
        if buffer_bytes := int(self._arrays.links["buffer_bytes"].max()):
            burst_bytes = sum(flows.size_bytes.sum() for flows in groups) / max(1, bursts)
            waiting = min(waiting, len(loads) * buffer_bytes / max(1, burst_bytes))
        queue_pairs = 0.0
        if ethernet := self._arrays.ethernet:
            crosses = self._crosses(writes)
            keys = (writes.src * MAX_GPUS + writes.dst) * PATHS + writes.path
            if crosses.any():
                queue_pairs = distinct(keys[crosses], writes.weights[crosses])
            held_bytes = _held_bytes(ethernet, queue_pairs)
            waiting = min(waiting, held_bytes / (ethernet_burst_bytes or self._packets.min()))
            queue_pairs *= ethernet.rules.queue_pairs
        return Traffic(
            writes=writes.weights.sum(),
            pairs=pairs,
            bursts=bursts,
            arrivals=arrivals + reductions,
            used_ports=int(np.count_nonzero(loads)),
            credits=arrivals - bursts if buffer_bytes else 0,
            queue_pairs=queue_pairs,
            moving=moving,
            waiting=waiting,
            busy_ps=most_ps,
            latency_ps=latency_ps / max(1, bursts),
            may_overtake=self._may_overtake,
        )

    def _crosses(self, writes: Writes) -> NDArray[np.bool_]:
        """Whether each crosses Ethernet."""
        if not (ethernet := self._arrays.ethernet):
            return np.zeros(len(writes.src), bool)
        return np.asarray(ethernet.islands[writes.src] != ethernet.islands[writes.dst])

    def _filed(self, flows: _Flows) -> int:
        return 0 if self._arrays.has_queues else _FILED_AT_ONCE * len(np.unique(flows.ports[:, 0]))

    def _late_share(
        self, hops_ps: Floats, sending_ps: float, pairs: float, *, queues_landings: bool
    ) -> float:
        """The share of bursts that are still in the fabric when the last one is sent."""
        inner_ps = hops_ps[1:-1].max(initial=0)
        if self._routing == "ecmp":  # flows meet by chance, so queues grow as a random walk does
            peers = max(1, pairs / self._arrays.machine_gpus)
            inner_ps *= 1 + (peers**0.5 - 1) / peers
        last_ps = hops_ps[-1] if queues_landings or self._arrays.has_queues else 0
        return float(1 - sending_ps / max(sending_ps, inner_ps, last_ps))

    def _route(self, writes: Writes, ethernet_burst_bytes: int) -> tuple[list[_Flows], float]:
        """Route the largest flows and a draw of the rest. Also count reductions' arrivals."""
        keys = (writes.src * MAX_GPUS + writes.dst) * PATHS + writes.path
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)

        def totals(values: np.ndarray) -> Floats:
            return np.bincount(numbers, values).astype(float)

        sprays = _SPRAYS if self._routing in _SPREADING else 1
        sizes = totals(writes.weights * _bursts(writes, self._packets.min()))
        chances = np.minimum(1, _MOST_FLOWS / sprays * (sizes / sizes.sum() + 1 / len(sizes)))
        random = np.random.default_rng(0)
        drawn = np.flatnonzero(random.random(len(sizes)) < chances)

        by_hops: dict[int, list[list[int]]] = {}
        ends = np.column_stack([writes.src, writes.dst, writes.path])[firsts[drawn]]
        serials = random.integers(2**31, size=(len(drawn), sprays))
        packets = np.ones(len(sizes), np.int64)
        listed = drawn.tolist(), ends.tolist(), serials.tolist()
        for flow, (src, dst, path), own in zip(*listed, strict=True):
            for serial in own:
                if ports := self._engine.ports_between(src, dst, path, serial):
                    by_hops.setdefault(len(ports), []).append([flow, *ports])
                    packets[flow] = self._packets[ports[0]]

        each = _bursts(writes, packets[numbers])
        acks = 0 * each
        if ethernet := self._arrays.ethernet:
            rules, crosses = ethernet.rules, self._crosses(writes)
            burst_bytes = max(ethernet_burst_bytes, rules.packet_bytes)
            each = np.where(crosses, (-(-writes.size_bytes // burst_bytes)).clip(1), each)
            acks = crosses * -(-each // -(-rules.ack_every * rules.packet_bytes // burst_bytes))
        answers = totals(writes.weights * acks)
        bursts, at_once = totals(writes.weights * each), totals(writes.at_once * each)
        size_bytes = totals(writes.weights * writes.size_bytes)
        noise = totals(writes.weights * (writes.weights - 1) * writes.size_bytes.astype(float) ** 2)
        noise = (size_bytes / chances) ** 2 - (size_bytes**2 - noise) / chances
        groups = []
        for rows in map(np.array, by_hops.values()):
            flows = rows[:, 0]
            scale = 1 / chances[flows] / sprays
            groups.append(
                _Flows(
                    ports=rows[:, 1:],
                    bursts=bursts[flows] * scale,
                    at_once=at_once[flows] * scale,
                    acks=answers[flows] * scale,
                    size_bytes=size_bytes[flows] * scale,
                    noise=noise[flows] / sprays**2,
                )
            )
        reducing = drawn[ends[:, 2] & COMBINES > 0]
        return groups, float((bursts[reducing] / chances[reducing]).sum())


def _held_bytes(ethernet: EthernetArrays, connections: float) -> float:
    """The most that can wait in switches: what windows and queues allow, or the buffers' pools."""
    rules, limits = ethernet.rules, ethernet.ports["limit_bytes"]
    if not rules.is_selective:
        return float(ethernet.pools_bytes.sum(dtype=float))
    window_bytes = rules.round_trip_ps * rules.bytes_per_s / PS_PER_S
    return float(min(connections * window_bytes, limits.min() * float(len(limits))))


def _bursts(writes: Writes, packet_bytes: Ints) -> Ints:
    """As the core cuts a write: a last packet that is not full is a burst of its own."""
    packets, rest = np.divmod(writes.size_bytes, packet_bytes)
    each = (writes.burst_bytes.clip(max=MAX_BURST_BYTES) // packet_bytes).clip(1)
    counts: Ints = (-(-packets // each) + (rest > 0)).clip(1)
    return counts
