"""Ports: unbounded FIFO queues, so a burst's departure is known when it joins one.

A burst is a train of equal packets with two times: when its first packet has arrived, and when
its last has. So it pipelines across hops as its packets would. A write's last packet, if it is
not full, is a burst of its own.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.event cimport ADDS, EMIT, IS_SIGNAL, SETS, Event
from eidola_par._core.ordering cimport Key
from eidola_par._core.queue cimport reserve, set_timer
from eidola_par._core.recording cimport record_delivery
from eidola_par._core.routing cimport route
from eidola_par._core.state cimport COST_BITS, NONE, Cost, Gpu, Link, Outbox, Port, Sim, Transfer
from eidola_par._core.support cimport MAX_TIME, fail_past_time_limit, int128_t, resize


cdef extern from *:
    """
    #define EIDOLA_PS_PER_S INT64_C(1000000000000)
    """
    const int64_t PS_PER_S "EIDOLA_PS_PER_S"

cdef enum:
    MAX_BURST_BYTES = 1 << 30  # as limits.MAX_BURST_BYTES
    EMIT_BATCH = 16  # bursts filed at a time: more save timers, fewer save memory


# Serialization

cdef inline const Cost* _cost(Link* link, int64_t size) except NULL nogil:
    """The answer holds until the next call."""
    cdef Cost* cost = &link.costs[<uint64_t>size * 0x9E3779B97F4A7C15ULL >> (64 - COST_BITS)]
    if cost.size != size:  # a zeroed entry is right for size 0
        _work_out_cost(link, size, cost)
    return cost


cdef int _work_out_cost(const Link* link, int64_t size, Cost* cost) except -1 nogil:
    cdef int64_t packets = (size + link.packet_bytes - 1) // link.packet_bytes
    cdef int128_t work = (size + <int128_t>packets * link.header_bytes) * PS_PER_S
    cdef int128_t whole = work // link.bytes_per_s
    if whole > MAX_TIME:
        fail_past_time_limit()
    cost.size = size
    cost.packets = packets
    cost.whole_ps = <int64_t>whole
    cost.remainder = <int64_t>(work - whole * link.bytes_per_s)
    if packets > 1:
        work = <int128_t>(link.packet_bytes + link.header_bytes) * PS_PER_S
        whole = work // link.bytes_per_s
    cost.packet_floor_ps = <int64_t>whole
    cost.packet_ceil_ps = <int64_t>whole + (whole * link.bytes_per_s != work)
    return 0


cdef inline int64_t _duration(const Link* link, const Cost* cost, int64_t* carry) noexcept nogil:
    carry[0] += cost.remainder
    if carry[0] < link.bytes_per_s:
        return cost.whole_ps
    carry[0] -= link.bytes_per_s
    return cost.whole_ps + 1


cdef inline int64_t _occupy(
    Port* port, const Cost* cost, uint32_t mark, int64_t now
) except -1 nogil:
    """Queue bytes on a port, and return when the first of them starts to leave."""
    cdef int64_t start = max(now, port.free_at)
    cdef int64_t duration = _duration(port.link, cost, &port.carry)
    port.free_at = start + duration
    if port.free_at > MAX_TIME:
        fail_past_time_limit()
    port.busy_ps += duration
    if not mark & IS_SIGNAL:
        port.payload_bytes += cost.size
        port.packets += cost.packets
    if start > now:
        port.longest_queue_ps = max(port.longest_queue_ps, start - now)
        if not mark & IS_SIGNAL:
            port.queue_ps += <double>(start - now) * cost.packets
    return start


# Crossing a link

cdef inline int _arrive(
    Sim* sim, uint32_t component, const Event* burst, uint32_t source, uint32_t serial,
    int64_t head, int64_t tail,
) except -1 nogil:
    """File a burst's arrival at one of this rank's components."""
    cdef uint32_t lane = component
    sim.events += 1
    if component >= sim.gpu_count:
        lane = sim.gpu_count + route(&sim.routers[component], burst.src, burst.dst)
    elif sim.gpus[component].id == burst.dst:
        if not burst.mark & (SETS | ADDS) and sim.gpus[component].device == NULL:
            record_delivery(sim, &sim.gpus[component], burst, tail)  # nothing can react to it
            return 0
        head = tail
    _fill(reserve(&sim.queue, head), burst, lane, source, serial, head, tail)
    return 0


cdef inline void _fill(
    Event* event, const Event* burst, uint32_t lane, uint32_t source, uint32_t serial,
    int64_t head, int64_t tail,
) noexcept nogil:
    event.time = head
    event.tail = tail
    event.lane = lane
    event.source = source
    event.serial = serial
    event.src = burst.src
    event.dst = burst.dst
    event.size = burst.size
    event.mark = burst.mark
    event.value = burst.value


cdef inline int _cross(
    Sim* sim, const Port* port, const Event* burst, uint32_t serial, int64_t head, int64_t tail
) except -1 nogil:
    """Take a burst whose first and last packets have left at these times to the far end."""
    head += port.link.latency_ps
    tail += port.link.latency_ps
    if port.neighbour == NONE:
        return _arrive(sim, port.far, burst, port.id, serial, head, tail)
    cdef Outbox* outbox = &sim.outboxes[port.neighbour]
    if outbox.count == outbox.room:
        outbox.events = <Event*>resize(outbox.events, 2 * outbox.room, sizeof(Event))
        outbox.room *= 2
    _fill(&outbox.events[outbox.count], burst, port.far, port.id, serial, head, tail)
    outbox.count += 1
    return 0


cdef int receive(Sim* sim, const Event* bursts, int64_t count) except -1 nogil:
    """File the bursts that another rank has sent."""
    cdef const Event* burst
    cdef int64_t i
    for i in range(count):
        burst = &bursts[i]
        _arrive(sim, burst.lane, burst, burst.source, burst.serial, burst.time, burst.tail)
    return 0


cdef int forward(Sim* sim, Port* port, const Key* keys, int64_t count) except -1 nogil:
    """Store and forward bursts, in the order given."""
    cdef const Event* burst
    cdef const Cost* cost
    cdef int64_t i, start, head
    for i in range(count):
        burst = keys[i].event
        cost = _cost(port.link, burst.size)
        start = _occupy(port, cost, burst.mark, burst.time)
        head = min(start + cost.packet_ceil_ps, port.free_at)
        # Behind a slower link the last packet waits for its own arrival. Later bursts may use
        # the gaps, but none ends sooner: a flag must not overtake its data.
        port.last_tail = max(port.free_at, max(burst.tail, port.last_tail) + cost.packet_floor_ps)
        if port.last_tail > MAX_TIME:
            fail_past_time_limit()
        _cross(sim, port, burst, port.serial, head, port.last_tail)
        port.serial += 1
    return 0


# Leaving a GPU

cdef int64_t send(Sim* sim, Gpu* gpu, const Write* write, int64_t now) except -1 nogil:
    """Queue a whole write for another GPU, and return when it will have left."""
    cdef Transfer transfer
    cdef Port* port = &sim.ports[route(&sim.routers[gpu.lane], gpu.id, write.dst)]
    cdef int64_t packet = port.link.packet_bytes
    cdef const Cost* cost = _cost(port.link, write.size)
    transfer.port = port
    transfer.carry = port.carry
    transfer.start = _occupy(port, cost, write.mark, now)
    transfer.left_bytes = write.size
    transfer.tail_bytes = 0
    if cost.packets * packet != write.size:
        transfer.tail_bytes = write.size - (cost.packets - 1) * packet
    transfer.burst.src = gpu.id
    transfer.burst.dst = write.dst
    transfer.burst.mark = write.mark
    transfer.burst.value = write.value
    transfer.burst.serial = port.serial

    cdef int64_t full_bytes = write.size - transfer.tail_bytes
    cdef int64_t wanted = min(write.burst_bytes, <int64_t>MAX_BURST_BYTES)
    cdef int64_t bursts = (transfer.tail_bytes > 0) + (write.size == 0)
    if full_bytes <= wanted:
        transfer.burst_bytes = full_bytes
        bursts += full_bytes > 0
    else:
        transfer.burst_bytes = max(packet, wanted - wanted % packet)
        bursts += (full_bytes + transfer.burst_bytes - 1) // transfer.burst_bytes
    port.serial += <uint32_t>bursts

    cdef bint soon = bursts <= 2 or transfer.start <= now + port.link.latency_ps
    if not soon or _emit_batch(sim, &transfer):
        _put_off(sim, gpu, &transfer)
    return port.free_at


cdef int _emit_batch(Sim* sim, Transfer* transfer) except -1 nogil:
    """File the next bursts of a write, and return whether any are left."""
    cdef Port* port = transfer.port
    cdef Event burst = transfer.burst
    cdef int64_t start = transfer.start, carry = transfer.carry, left = transfer.left_bytes
    cdef int64_t end
    cdef const Cost* cost
    burst.mark &= IS_SIGNAL
    for _ in range(EMIT_BATCH):
        if left > transfer.tail_bytes:
            burst.size = min(transfer.burst_bytes, left - transfer.tail_bytes)
        else:
            burst.size = left
        left -= burst.size
        if left == 0:
            burst.mark = transfer.burst.mark
        cost = _cost(port.link, burst.size)
        end = start + _duration(port.link, cost, &carry)
        _cross(sim, port, &burst, burst.serial, min(start + cost.packet_ceil_ps, end), end)
        burst.serial += 1
        start = end
        if left == 0:
            break
    if not burst.mark & IS_SIGNAL:
        sim.emitted_bytes += transfer.left_bytes - left
    transfer.burst.serial = burst.serial
    transfer.start = start
    transfer.carry = carry
    transfer.left_bytes = left
    return left > 0


cdef int _put_off(Sim* sim, Gpu* gpu, const Transfer* transfer) except -1 nogil:
    """Keep a write until its next burst is due. When bursts are filed changes no result."""
    cdef int64_t i, room = sim.transfer_room
    if sim.spare_transfer == room:
        sim.transfers = <Transfer*>resize(sim.transfers, 2 * room + 64, sizeof(Transfer))
        sim.transfer_room = 2 * room + 64
        for i in range(room, sim.transfer_room):
            sim.transfers[i].next_spare = i + 1
    i = sim.spare_transfer
    sim.spare_transfer = sim.transfers[i].next_spare
    sim.transfers[i] = transfer[0]
    return set_timer(&sim.queue, transfer.start, gpu.lane, EMIT | i)


cdef int emit(Sim* sim, Gpu* gpu, int64_t transfer) except -1 nogil:
    cdef Transfer* kept = &sim.transfers[transfer]
    if _emit_batch(sim, kept):
        return set_timer(&sim.queue, kept.start, gpu.lane, EMIT | transfer)
    kept.next_spare = sim.spare_transfer
    sim.spare_transfer = transfer
    return 0
