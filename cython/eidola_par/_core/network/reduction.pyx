"""In-network reduction and multicast, in a switch.

In a reduction, each member addresses its burst to the next member. The switch keeps them until it
has one from every member, and then lets each go on as that member's result. So every link carries
what it would in hardware, and no table of groups is needed. A multicast is copied to each member.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from eidola_par._core.base.arena cimport bits_for, take_block
from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.pool cimport give_back, take
from eidola_par._core.base.support cimport fail
from eidola_par._core.engine.event cimport (
    ABSORBED, COMBINES, GATHERS, MULTICAST_PACKET, NUMBER, REDUCING_REPLY_PACKET, SCATTERS, Event,
)
from eidola_par._core.engine.ordering cimport Key
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.gpu.flags cimport find_in, init_flags
from eidola_par._core.gpu.state cimport Flag, Flags
from eidola_par._core.network.flow_control cimport free_room, local_port
from eidola_par._core.network.link cimport arrive
from eidola_par._core.network.state cimport Contribution, Ingress, QueuedBurst, Reduction


cdef int combine(Sim* sim, uint32_t component, const Key* keys, int64_t count) except -1 nogil:
    cdef const Ingress* ingress
    cdef const Event* burst
    cdef Reduction* reduction
    cdef int64_t i
    for i in range(count):
        burst = keys[i].event
        # A burst frees its buffer at once. Otherwise it could block those that it waits for.
        if sim.net.least_buffer_bytes:
            ingress = &sim.net.ingresses[local_port(sim, component, burst.source)]
            free_room(sim, ingress, burst, burst.time, burst.source, burst.serial)
        if burst.type == MULTICAST_PACKET:
            _replicate(sim, component, burst[0])
            continue
        reduction = contribute(sim, component, burst)
        if reduction.present == reduction.members:
            _release(sim, component, reduction, burst.time)
    return 0


cdef int _replicate(Sim* sim, uint32_t component, Event burst) except -1 nogil:
    cdef int64_t i, first = burst.value, members = burst.path & NUMBER, delay = sim.queue.width
    burst.path = ABSORBED if sim.net.least_buffer_bytes else 0
    burst.value = 1
    for i in range(members):
        burst.dst = i if first == NONE else sim.peers[first + i]
        arrive(
            sim, component, &burst, burst.source, burst.serial, burst.time + delay,
            burst.tail + delay,
        )
    return 0


cdef Reduction* _find(Sim* sim, uint32_t component, const Event* burst) except NULL nogil:
    """A burst's `value` names its reduction, and its path holds the number of members."""
    cdef Flags* reductions = &sim.net.reductions[component - sim.gpu_count]
    if reductions.slots == NULL:
        init_flags(reductions, &sim.arena)
    cdef Flag* slot = find_in(reductions, &sim.arena, burst.value)
    if slot.value:
        return <Reduction*>slot.value
    cdef uint32_t members = burst.path & NUMBER
    cdef int bits = bits_for(sizeof(Reduction) + members * sizeof(Contribution))
    cdef Reduction* reduction = <Reduction*>memset(take_block(&sim.arena, bits), 0, 1 << bits)
    reduction.members = members
    reduction.contributions = <Contribution*>(reduction + 1)
    slot.value = <int64_t>reduction
    return reduction


cdef Reduction* contribute(Sim* sim, uint32_t component, const Event* burst) except NULL nogil:
    cdef Reduction* reduction = _find(sim, component, burst)
    cdef Contribution* own = reduction.contributions
    while own.member != burst.src + 1 and own.member != 0:
        own += 1
        if own == reduction.contributions + reduction.members:
            fail("gpu{} joins a reduction that has its {} members", burst.src, reduction.members, 0)
    own.member = burst.src + 1
    cdef QueuedBurst* waiting = <QueuedBurst*>take(
        &sim.net.reduction_pool, &sim.arena, sizeof(QueuedBurst)
    )
    waiting.burst = burst[0]
    waiting.next = NULL
    if own.first == NULL:
        own.first = waiting
        reduction.present += 1
    else:
        own.last.next = waiting
    own.last = waiting
    return reduction


cdef int _release(Sim* sim, uint32_t component, Reduction* reduction, int64_t now) except -1 nogil:
    """Combining takes the machine's least latency, which puts the results beyond this window."""
    cdef int64_t i, tail = now, delay = sim.queue.width
    cdef QueuedBurst* waiting
    cdef Event* burst
    cdef uint32_t least = reduction.contributions[0].member
    for i in range(reduction.members):
        least = min(least, reduction.contributions[i].member)
        tail = max(tail, reduction.contributions[i].first.burst.tail)
    for i in range(reduction.members):
        waiting = reduction.contributions[i].first
        reduction.contributions[i].first = waiting.next
        reduction.present -= waiting.next == NULL
        burst = &waiting.burst
        if burst.path & COMBINES == SCATTERS:
            burst.size = (burst.size + reduction.members - 1) // reduction.members
        elif burst.path & COMBINES == GATHERS:
            burst.size *= reduction.members
        burst.path = ABSORBED if sim.net.least_buffer_bytes else 0
        burst.value = 1
        if burst.type != REDUCING_REPLY_PACKET or burst.src + 1 == least:  # one reader gets one
            arrive(sim, component, burst, burst.source, burst.serial, now + delay, tail + delay)
        give_back(&sim.net.reduction_pool, waiting)
    return 0
