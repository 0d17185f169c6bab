"""What a transport of Ethernet's comes to on one machine: its buffers, thresholds and timers."""

from collections.abc import Mapping
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray

from eidola_par._core import layouts
from eidola_par._core.arrays import EthernetArrays, EthernetRules, Ints, structs
from eidola_par._core.constants import NEVER
from eidola_par.errors import InputError
from eidola_par.limits import SIGNAL_BYTES
from eidola_par.machine.topology import Topology
from eidola_par.scenario.shapes import ClusterShape
from eidola_par.scenario.transport import ALL_LOST, KEYS, TransportSpec
from eidola_par.scenario.units import PS_PER_S, RATE, SIZE, TIME, WHOLE

_US = 10**6
_ACK_WIRE_BYTES, _PACKETS_PER_ACK = 64, 4
_MOST_PACKET_BYTES = 2**20

# RoCE's defaults are those of Li and others' HPCC experiments (SIGCOMM 2019), at 100 Gb/s.
_REFERENCE_RATE = 12.5e9
_SCALED = {
    "buffer": 2**25,
    "kmin": 400e3,
    "kmax": 1600e3,
    "increase": 2.5e6,
    "hyper_increase": 25e6,
}
_FIXED = {
    **{"pause_at": WHOLE // 8, "pmax": WHOLE // 5, "gain": WHOLE / 256, "least_rate": 125e6},
    **{"alpha_period": _US, "cut_period": 4 * _US, "increase_period": 300 * _US},
    "queue_pairs": 1,
}
_DCQCN_SHARE = 0.8  # fitted to runs in packets; docs/model/ethernet.md has the method
_RESERVE_BYTES, _RESUME_BYTES = 4096, 3072
_GO_BACK_TIMEOUT_PS, _GO_BACK_RETRIES = 4_096_000 << 14, 7  # as verbs' code 14 gives

# Ultra Ethernet's are those of its consortium's simulator.
_MARKING_SHARES, _TARGET_SHARE = (0.2, 0.8), 0.75  # of a queue, and of the round trip
_TIMEOUT_BASE_PS, _TIMEOUT_QUEUES, _SELECTIVE_RETRIES = 15 * _US, 6, 12
_WINDOW_TRIPS, _WINDOWS_PER_GPU = 1.5, 64


class Ethernet:
    """Its constructor refuses what contradicts itself or the machine."""

    def __init__(self, topology: Topology, transport: TransportSpec) -> None:
        self._topology, self._transport, self._given = topology, transport, transport.given
        self.loss = self._given.get("loss", 0)  # in parts of ALL_LOST
        links = topology.links
        self.is_ethernet = np.array([link.type == "network" for link in links])[topology.kinds]
        self._rates = np.array([link.effective_bytes_per_s for link in links], float)
        self._kinds = topology.kinds[topology.port_links]  # of each port
        self._owners = topology.near()
        self._ports = self.is_ethernet[topology.port_links]
        self.switches = np.zeros(topology.components, bool)  # all that have a port of Ethernet
        self.switches[self._owners[self._ports]] = True
        self._hosts = np.arange(topology.components) < topology.gpus  # GPUs, and their NICs
        self._hosts[self._owners[~self._ports]] = True

        kinds = np.unique(self._kinds[self._ports]).tolist()
        self.exists = bool(kinds)
        if self.exists:
            own = np.unique(self._kinds[self._ports & self._hosts[self._owners]]).tolist()
            self._link = min((links[k] for k in own), key=lambda link: link.effective_bytes_per_s)
            self.packet_bytes: int = min(links[kind].packet_bytes for kind in kinds)
            self.bytes_per_s = self._link.effective_bytes_per_s
            self._wire_bytes = self.packet_bytes + self._link.header_bytes
            self._check_machine()
            self._check_thresholds()

    def arrays(self, components: Ints, ports: Ints, losses: Mapping[int, int]) -> EthernetArrays:
        """For a rank with these, by their global numbers. `losses` has some links' own."""
        loss = np.full(len(self.is_ethernet), self.loss)
        loss[[*losses]] = [*losses.values()]
        is_ethernet, owners = self._ports[ports], self._owners[ports]
        is_nic = self._hosts[owners] & (owners >= self._topology.gpus)
        limits = np.where(is_ethernet & ~is_nic, self._thresholds[:, self._kinds[ports]], NEVER)
        rows = structs(
            layouts.ETHERNET_PORT_ROW,
            len(ports),
            is_ethernet=is_ethernet,
            **dict(zip(("mark_from", "mark_all", "limit_bytes"), limits, strict=True)),
            headroom_bytes=self._headrooms[self._kinds[ports]],
            loss=is_ethernet * np.rint(loss[self._topology.port_links[ports]] / ALL_LOST * 2**32),
        )
        pools = self._buffer_bytes - self._set_aside[components]
        return EthernetArrays(rules=self.rules, ports=rows, pools_bytes=pools, islands=self.islands)

    def sizes_bytes(self) -> dict[str, int]:
        """Its buffers and thresholds by their keys, for the hosts' slowest kind of link."""
        kind = self._topology.links.index(self._link)
        kmin, kmax, queue = self._thresholds[:, kind].tolist()
        sizes = {"buffer": self._buffer_bytes, "headroom": int(self._headrooms[kind])}
        sizes |= {"queue": queue, "kmin": kmin, "kmax": kmax}
        return {key: size for key, size in sizes.items() if key in KEYS[self._transport.kind]}

    def jammed_shares(self, ports: Ints) -> NDArray[np.float64]:
        """For the flow level: what stays in use of each port's time, while flows want more."""
        marks = self._ports[ports] & ~self._hosts[self._owners[ports]] & self.rules.cuts_rate
        return np.where(marks, _DCQCN_SHARE, 1.0)

    @cached_property
    def rules(self) -> EthernetRules:
        transport, rate, topology = self._transport, self.bytes_per_s, self._topology
        timeout_ps, retries = _GO_BACK_TIMEOUT_PS, _GO_BACK_RETRIES
        if transport.is_selective:
            queue_ps = self._queue_bytes(rate) * PS_PER_S // rate
            timeout_ps, retries = _TIMEOUT_BASE_PS + _TIMEOUT_QUEUES * queue_ps, _SELECTIVE_RETRIES
            timeout_ps += self._shared_nic_ps()
        return EthernetRules(
            pauses=not transport.is_selective,
            cuts_rate=transport.kind == "roce",
            is_selective=transport.is_selective,
            recycles=transport.recycles,
            packet_bytes=self.packet_bytes,
            header_bytes=self._link.header_bytes,
            ack_bytes=max(SIGNAL_BYTES, _ACK_WIRE_BYTES - self._link.header_bytes),
            queue_pairs=int(self._value("queue_pairs")),
            ack_every=_PACKETS_PER_ACK,
            timeout_ps=self._given.get("timeout", max(timeout_ps, 2 * self.round_trip_ps)),
            retries=self._given.get("retries", retries),
            bytes_per_s=rate,
            nic_bytes_per_s=rate * max(1, topology.nics // topology.gpus),
            reserve_bytes=_RESERVE_BYTES,
            resume_bytes=_RESUME_BYTES,
            pfc_alpha=self._value("pause_at") / WHOLE,
            mark_chance=1 if transport.is_selective else self._value("pmax") / WHOLE,
            gain=self._value("gain") / WHOLE,
            least_rate=min(1, self._value("least_rate") / rate),
            increase=self._value("increase") / rate,
            hyper_increase=self._value("hyper_increase") / rate,
            alpha_ps=int(self._value("alpha_period")),
            cut_ps=int(self._value("cut_period")),
            increase_ps=int(self._value("increase_period")),
            round_trip_ps=self.round_trip_ps,
            target_delay_ps=self._given.get(
                "target_delay", int(_TARGET_SHARE * self.round_trip_ps)
            ),
        )

    @cached_property
    def islands(self) -> Ints:
        """A number for each GPU, which those share that reach each other without Ethernet."""
        ends, labels = self._topology.ends[~self.is_ethernet], np.arange(len(self.switches))
        while (labels[ends[:, 0]] != labels[ends[:, 1]]).any():
            np.minimum.at(labels, ends, labels[ends[:, ::-1]])
        return labels[: self._topology.gpus]

    @cached_property
    def round_trip_ps(self) -> int:
        """Of a packet and its acknowledgement, between GPU 0 and the GPU that is farthest away."""
        topology, machine = self._topology, self._topology.spec
        sending_ps = (self._wire_bytes + _ACK_WIRE_BYTES) * PS_PER_S / self._rates
        hops_ps = 2.0 * np.array([link.latency_ps for link in topology.links])
        costs = (hops_ps + sending_ps * (not machine.cuts_through))[self._kinds]
        costs += 2 * machine.switch_latency_ps * (topology.far >= topology.gpus)
        times = np.where(np.arange(topology.components), np.inf, 0)
        while (is_nearer := times[self._owners] + costs < times[topology.far]).any():
            np.minimum.at(times, topology.far[is_nearer], (times[self._owners] + costs)[is_nearer])
        reached = times[: topology.gpus][np.isfinite(times[: topology.gpus])]
        first_ps = (self._wire_bytes + _ACK_WIRE_BYTES) * PS_PER_S / self.bytes_per_s
        return round(float(reached.max() + first_ps * machine.cuts_through))

    def _value(self, key: str, bytes_per_s: float = 0) -> float:
        """Some defaults grow with the nominal rate of a link, which is as a rule the hosts'."""
        if key in _FIXED or key in self._given:
            return self._given.get(key, _FIXED.get(key, 0))
        return _SCALED[key] * (bytes_per_s or self._link.bytes_per_s) / _REFERENCE_RATE

    def _shared_nic_ps(self) -> int:
        """How long a packet may wait for a NIC, behind the windows of the GPUs that share it."""
        topology, machine = self._topology, self._topology.spec
        if not (topology.nics and isinstance(machine.shape, ClusterShape)):
            return 0
        nics = topology.nics / ceil(machine.gpus / machine.gpus_per_node)
        gpus = min(machine.gpus_per_node, ceil(machine.shape.node.gpus / nics))
        windows = gpus * _WINDOWS_PER_GPU if gpus > 1 else 0
        return int(windows * _WINDOW_TRIPS * self.round_trip_ps)

    def _queue_bytes(self, bytes_per_s: float) -> int:
        packets = max(2, ceil(self.round_trip_ps * bytes_per_s / PS_PER_S / self._wire_bytes))
        return self._given.get("queue", packets * self._wire_bytes)

    @cached_property
    def _thresholds(self) -> Ints:
        """For each kind of link: where marks begin, where all get one, and where trims begin."""
        rows = []
        for link in self._topology.links:
            marks, queue = [NEVER, NEVER], NEVER
            if self._transport.is_selective:
                queue = self._queue_bytes(link.effective_bytes_per_s)
                for place, key in enumerate(("kmin", "kmax")):
                    packets = ceil(_MARKING_SHARES[place] * queue / self._wire_bytes)
                    marks[place] = self._given.get(key, min(queue, packets * self._wire_bytes))
            elif self._transport.kind == "roce":
                marks = [int(self._value(key, link.bytes_per_s)) for key in ("kmin", "kmax")]
            rows.append([*marks, queue])
        return np.array(rows).T

    @cached_property
    def _headrooms(self) -> Ints:
        """For each kind of link. What is on the way when a pause is sent must fit."""
        extra_ps = self._topology.spec.switch_latency_ps
        on_wire = [
            (e.latency_ps + extra_ps) * e.bytes_per_s / PS_PER_S for e in self._topology.links
        ]
        needed = [max(3 * each, 2 * each + 4 * self._wire_bytes) for each in on_wire]
        return np.array([self._given.get("headroom", ceil(each)) for each in needed])

    @cached_property
    def _set_aside(self) -> Ints:
        """Of each component's buffer."""
        sizes = np.zeros(len(self.switches), np.int64)
        np.add.at(
            sizes, self._owners, self._ports * (_RESERVE_BYTES + self._headrooms[self._kinds])
        )
        return sizes

    @cached_property
    def _buffer_bytes(self) -> int:
        usual = max(int(self._value("buffer")), 2 * int(self._set_aside.max()))
        return self._given.get("buffer", usual)

    def _check_machine(self) -> None:
        machine, transport = self._topology.spec, self._transport
        kind, cause, fix = transport.kind, "", ""
        if machine.routing == "adaptive" or (
            machine.routing == "spray" and kind != "ultra-ethernet"
        ):
            cause = f"machine.routing: {machine.routing}"
            cause += "" if transport.is_selective else ", since go-back-N takes reordering for loss"
            fix = "Leave the routing out. The transport ultra-ethernet sprays packets itself."
        elif machine.sharp or self.switches[list(self._topology.combining_switches())].any():
            cause, fix = "switches that reduce on the network", "Leave machine.switch.sharp out."
        elif machine.buffer_bytes and self.is_ethernet.all():
            cause = "machine.buffer, which is for links with credits"
            fix = (
                f"Set machine.transport.{'queue' if transport.is_selective else 'buffer'} instead."
            )
        elif self.packet_bytes > _MOST_PACKET_BYTES:
            cause, fix = f"packets of over {SIZE.show(_MOST_PACKET_BYTES)}", "Use 4096 B."
        if cause:
            raise transport.places["kind"].error(f"{kind} does not go with {cause}", fix)

    def _check_thresholds(self) -> None:
        for kind in np.unique(self._kinds[self._ports]).tolist():
            kmin, kmax, queue = self._thresholds[:, kind].tolist()
            if kmin > kmax:
                raise self._error(
                    f"kmin is {SIZE.show(kmin)}, above kmax at {SIZE.show(kmax)}", "kmin", "kmax"
                )
            if queue < 2 * self._wire_bytes:
                raise self._error(
                    f"cannot hold two packets of {SIZE.show(self._wire_bytes)}", "queue"
                )
            if kmax > queue:
                raise self._error(
                    f"kmax is {SIZE.show(kmax)}, but the queue holds {SIZE.show(queue)}",
                    "kmax",
                    "queue",
                )
        if self.rules.timeout_ps < self.round_trip_ps:
            raise self._error(
                f"is less than the round trip of {TIME.show(self.round_trip_ps)}", "timeout"
            )
        if "least_rate" in self._given and self._given["least_rate"] > self.bytes_per_s:
            raise self._error(
                f"is more than the links' {RATE.show(self.bytes_per_s)}", "least_rate"
            )
        if not self._transport.is_selective:
            self._check_buffer()

    def _check_buffer(self) -> None:
        set_aside, size = int(self._set_aside.max()), self._buffer_bytes
        if size <= set_aside:
            raise self._error(
                f"a buffer of {SIZE.show(size)} leaves no shared pool, since the ports of the "
                f"largest switch take {SIZE.show(set_aside)} for their headroom and reserves",
                "buffer",
            )
        kmax = int(self._thresholds[1, self._kinds[self._ports]].max())
        if self._transport.kind == "roce" and kmax > size - set_aside:
            raise self._error(
                f"kmax is {SIZE.show(kmax)}, but no queue can outgrow the shared pool of "
                f"{SIZE.show(size - set_aside)}",
                *("kmax", "buffer"),
            )

    def _error(self, cause: str, *keys: str) -> InputError:
        """At the first of these keys that was given."""
        places = self._transport.places
        return next(places[key] for key in (*keys, "kind") if key in places).error(cause)
