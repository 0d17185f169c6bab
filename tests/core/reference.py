"""The model of docs/model.md at its plainest: one heap, one event for each packet, no shortcuts."""

import heapq
from collections import Counter
from itertools import accumulate

ARRIVAL, RESUME = 0, 1
SIGNAL_BYTES = 8


def mix(state, word):
    state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
    state = (state ^ state >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return state ^ state >> 32


class Port:
    def __init__(self, number, far, link):
        self.number, self.far, self.link = number, far, link
        self.free_at = self.wire_bytes = self.busy_ps = self.payload_bytes = self.serial = 0

    def send(self, size, now):
        """Return when a packet arrives. Busy time is rounded from the total, so it never drifts."""
        self.wire_bytes += size + self.link.header_bytes if size else 0
        busy_ps = self.wire_bytes * 10**12 // self.link.bytes_per_s
        self.free_at = max(now, self.free_at) + busy_ps - self.busy_ps
        self.busy_ps = busy_ps
        self.serial += 1
        return self.free_at + self.link.latency_ps


class Reference:
    def __init__(self, case):
        self.case = case
        firsts = accumulate(map(len, case.ports), initial=0)
        self.ports = [
            [Port(first + i, *port) for i, port in enumerate(ports)]
            for first, ports in zip(firsts, case.ports, strict=False)
        ]
        self.finish_ps, self.received_bytes = [0] * case.gpus, [0] * case.gpus
        self.flags, self.waiting, self.hashes = Counter(), {}, []
        self.waits = [[] for _ in range(case.gpus)]
        self.now = 0
        programs = [self.interpret(i, *program) for i, program in enumerate(case.programs)]
        self.heap = [(0, RESUME, i, 0, None) for i in range(len(programs))]
        while self.heap:
            self.now, kind, source, _, arrival = heapq.heappop(self.heap)
            if kind == ARRIVAL:
                self.arrive(*arrival)
            else:
                gpu = case.programs[source][0]
                self.hashes.append(mix(gpu << 32 | 0xFFFFFFFF, self.now))
                next(programs[source], None)
        assert not self.waiting

    def interpret(self, number, gpu, operations):
        origin = drained_at = 0
        for name, *arguments in operations:
            until = self.now
            if name == "put":
                drained_at = max(drained_at, self.write(gpu, *arguments, is_signal=False))
            elif name == "signal":
                dst, flag = arguments
                drained_at = max(drained_at, self.write(gpu, dst, SIGNAL_BYTES, flag, True))
            elif name == "wait":
                began = self.now
                if self.flags[gpu, arguments[0]] < arguments[1]:
                    self.waiting[number] = (gpu, *arguments)
                    yield
                self.waits[gpu].append((began, self.now))
                origin = self.now
            elif name == "drain":
                until = drained_at
            else:
                until = (self.now if name == "compute" else origin) + arguments[0]
            if until > self.now:
                heapq.heappush(self.heap, (until, RESUME, number, 0, None))
                yield
        self.finish_ps[gpu] = max(self.finish_ps[gpu], self.now)

    def write(self, src, dst, size, flag, is_signal):
        """Return when the write has left."""
        if src == dst:
            payload = 0 if is_signal else size
            self.hashes.append(mix(mix(src << 32 | _mark(flag, is_signal), self.now), payload))
            self.land(dst, payload, flag)
            return 0
        packet = self.ports[src][0].link.packet_bytes
        for offset in range(0, max(size, 1), packet):
            carried = flag if offset + packet >= size else None
            port = self.forward(src, (src, dst, min(packet, size - offset), carried, is_signal))
        return port.free_at

    def forward(self, component, packet):
        src, dst, size, _, is_signal = packet
        ways = self.case.next_ports(component, dst)
        bits = mix(mix(mix(0, self.case.seed), component + 1), src << 32 | dst) >> 32
        port = self.ports[component][ways[bits * len(ways) >> 32]]
        port.payload_bytes += 0 if is_signal else size
        time = port.send(size, self.now)
        heapq.heappush(self.heap, (time, ARRIVAL, port.number, port.serial, (port.far, packet)))
        return port

    def arrive(self, component, packet):
        src, dst, size, flag, is_signal = packet
        if component != dst:
            self.forward(component, packet)
            return
        self.hashes.append(mix(mix(src << 32 | dst, self.now), _mark(flag, is_signal) << 32 | size))
        self.finish_ps[src] = max(self.finish_ps[src], self.now)
        self.land(dst, 0 if is_signal else size, flag)

    def land(self, gpu, payload, flag):
        self.received_bytes[gpu] += payload
        self.flags[gpu, flag] += 1
        for number, (*waited, target) in list(self.waiting.items()):
            if waited == [gpu, flag] and self.flags[gpu, flag] >= target:
                del self.waiting[number]
                heapq.heappush(self.heap, (self.now, RESUME, number, 0, None))

    def digest(self):
        return f"{sum(self.hashes) % 2**64:016x}"

    def wait_ps(self, gpu):
        """The length of the union of its programs' waits."""
        total = reached = 0
        for began, ended in sorted(self.waits[gpu]):
            total += max(0, ended - max(began, reached))
            reached = max(reached, ended)
        return total


def _mark(flag, is_signal):
    return (0 if flag is None else 0x20000000 | flag) | (0x40000000 if is_signal else 0)
