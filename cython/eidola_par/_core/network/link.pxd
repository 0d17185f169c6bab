"""Sending a burst over a link: what it takes, and its arrival at the far end.

A burst is a train of equal packets with two times: when its first packet has arrived, and when
its last has. So it pipelines across hops as its packets would.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport MAX_TIME, NEVER, fail_past_time_limit
from eidola_par._core.engine.event cimport (
    ADDS, COMBINES, IS_LAST, IS_SIGNAL, LEAVES_NODE, SETS, WRITE_PACKET, Event,
)
from eidola_par._core.engine.queue cimport reserve
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.gpu.state cimport Gpu
from eidola_par._core.network.routing cimport choose_lane, route, runs_elsewhere
from eidola_par._core.network.state cimport (
    COST_BITS, Cost, Handover, Link, LinkChange, Network, Port,
)
from eidola_par._core.parallel.outbox cimport post
from eidola_par._core.record.counters cimport record_delivery
from eidola_par._core.record.samples cimport sample_load


cdef int work_out_cost(const Link* link, int64_t size, Cost* cost) except -1 nogil
cdef const Cost* cost_across(
    const Link* link, const LinkChange* change, const Cost* cost, int64_t start, Cost* into
) except NULL nogil


cdef inline const Cost* cost_of(Link* link, int64_t size) except NULL nogil:
    """The answer holds until the next call."""
    cdef Cost* cost = &link.costs[<uint64_t>size * 0x9E3779B97F4A7C15ULL >> (64 - COST_BITS)]
    if cost.size != size:  # a zeroed entry is right for size 0
        work_out_cost(link, size, cost)
    return cost


cdef inline int64_t duration_of(const Link* link, const Cost* cost, int64_t* carry) noexcept nogil:
    carry[0] += cost.remainder
    if carry[0] < link.bytes_per_s:
        return cost.whole_ps
    carry[0] -= link.bytes_per_s
    return cost.whole_ps + 1


cdef inline int occupy(
    Port* port, const Cost* cost, uint32_t mark, int64_t ready, int64_t start
) except -1 nogil:
    """Keep a port busy from `start`, with bytes that have been `ready` to leave."""
    cdef int64_t duration = duration_of(port.link, cost, &port.carry)
    port.free_at = start + duration
    if port.free_at > MAX_TIME:
        fail_past_time_limit()
    port.busy_ps += duration
    if port.free_at >= port.sample_at:
        sample_load(port, duration)
    if not mark & IS_SIGNAL:
        port.payload_bytes += cost.size
        port.packets += cost.packets
    if start > ready:
        port.longest_queue_ps = max(port.longest_queue_ps, start - ready)
        if not mark & IS_SIGNAL:
            port.queue_ps += <double>(start - ready) * cost.packets
    return 0


cdef inline int pass_over(
    Sim* sim, Port* port, const Event* burst, const Cost* cost, int64_t start
) except -1 nogil:
    """Forward a burst that has just occupied a port."""
    # Behind a slower link the last packet waits for its own arrival. Later bursts may use the
    # gaps, but none ends sooner: a flag must not overtake its data.
    port.last_tail = max(port.free_at, max(burst.tail, port.last_tail) + cost.stored_ps)
    if port.last_tail > MAX_TIME:
        fail_past_time_limit()
    port.serial += 1
    return cross(
        sim, port, burst, port.serial - 1, min(start + cost.head_ps, port.free_at), port.last_tail
    )


cdef inline int cross(
    Sim* sim, const Port* port, const Event* burst, uint32_t serial, int64_t head, int64_t tail
) except -1 nogil:
    """Take a burst whose first and last packets have left at these times to the far end."""
    head += port.link.latency_ps
    tail += port.link.latency_ps
    if port.neighbour == NONE:
        arrive(sim, port.far, burst, port.mate, serial, head, tail)
    else:
        _fill(post(&sim.outboxes[port.neighbour]), burst, port.far, port.mate, serial, head, tail)
    return 0


cdef inline int64_t lead_of(const Network* net, int64_t port) noexcept nogil:
    return 0 if net.leads_ps == NULL else net.leads_ps[port]


cdef inline int64_t arrive(
    Sim* sim, uint32_t component, const Event* burst, uint32_t source, uint32_t serial,
    int64_t head, int64_t tail,
) except -1 nogil:
    """File a burst's arrival at one of this rank's components. Return its time in the queue."""
    cdef int64_t lane = component
    cdef Handover to
    if component >= sim.gpu_count:
        if burst.path & COMBINES and sim.net.routers[component].combines:
            lane += sim.gpu_count + sim.net.port_count
        elif sim.net.routes_early:
            lane = route(&sim.net.routers[component], burst)
            if runs_elsewhere(&sim.net, component, lane):
                to = sim.net.handovers[lane]
                _fill(post(&sim.outboxes[to.neighbour]), burst, to.far, source, serial, head, tail)
                return NEVER
            head -= lead_of(&sim.net, lane)
            lane += sim.gpu_count
        else:
            lane = choose_lane(sim, component, burst, head)
    elif sim.gpus[component].id == burst.dst:
        head = tail
        if _needs_no_event(&sim.gpus[component], burst):
            record_delivery(sim, &sim.gpus[component], burst, tail)
            lane = NONE
    sim.events += 1
    if lane == NONE:
        return head
    cdef Event* event = reserve(&sim.queue, head)
    _fill(event, burst, lane, source, serial, head, tail)
    if burst.path & LEAVES_NODE and sim.net.routers[component].is_network:
        event.path &= ~LEAVES_NODE
    return head


cdef inline bint _needs_no_event(const Gpu* gpu, const Event* burst) noexcept nogil:
    """Nothing reacts to this landing, so it can be counted early."""
    return (
        not burst.mark & (SETS | ADDS | IS_LAST) and burst.type == WRITE_PACKET and gpu.ignores_data
    )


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
    event.sequence = burst.sequence
    event.type = burst.type
    event.vc = burst.vc
    event.path = burst.path
