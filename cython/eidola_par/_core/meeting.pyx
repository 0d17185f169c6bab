"""Reduction and multicast in a switch.

Each member of a group addresses its burst to the next member. The switch keeps them until it has
one from every member, and then lets each go on as that member's result. So every link carries
what it would in hardware, and no table of groups is needed.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from eidola_par._core.arena cimport bits_for, take_block
from eidola_par._core.credits cimport send_credit
from eidola_par._core.event cimport ABSORBED, GATHERS, MEETS, NUMBER, SCATTERS, Event
from eidola_par._core.flags cimport find_in, init_flags
from eidola_par._core.links cimport arrive
from eidola_par._core.ordering cimport Key
from eidola_par._core.pool cimport give_back, take
from eidola_par._core.state cimport Flag, Flags, Meeting, Router, Seat, Sim, Waiting
from eidola_par._core.support cimport fail


cdef int meet(Sim* sim, uint32_t component, const Key* keys, int64_t count) except -1 nogil:
    cdef const Router* router = &sim.routers[component]
    cdef const Event* burst
    cdef Meeting* meeting
    cdef int64_t i
    for i in range(count):
        burst = keys[i].event
        if sim.buffer_bytes:  # or bursts that wait for their group could block those it lacks
            send_credit(
                sim, &sim.entrances[router.first_port + (burst.source - router.first_id)], burst,
                burst.time, burst.source, burst.serial,
            )
        meeting = seat(sim, component, burst)
        if meeting.present == meeting.members:
            _release(sim, component, meeting, burst.time)
    return 0


cdef Meeting* _find(Sim* sim, uint32_t component, const Event* burst) except NULL nogil:
    """A burst's `value` names its meeting, and its path holds the number of members."""
    cdef Flags* meetings = &sim.meetings[component - sim.gpu_count]
    if meetings.slots == NULL:
        init_flags(meetings, &sim.arena)
    cdef Flag* slot = find_in(meetings, &sim.arena, burst.value)
    if slot.value:
        return <Meeting*>slot.value
    cdef uint32_t members = burst.path & NUMBER
    cdef int bits = bits_for(sizeof(Meeting) + members * sizeof(Seat))
    cdef Meeting* meeting = <Meeting*>memset(take_block(&sim.arena, bits), 0, 1 << bits)
    meeting.members = members
    meeting.seats = <Seat*>(meeting + 1)
    slot.value = <int64_t>meeting
    return meeting


cdef Meeting* seat(Sim* sim, uint32_t component, const Event* burst) except NULL nogil:
    cdef Meeting* meeting = _find(sim, component, burst)
    cdef Seat* own = meeting.seats
    while own.holder != burst.src + 1 and own.holder != 0:
        own += 1
        if own == meeting.seats + meeting.members:
            fail("gpu{} joins a reduction that has its {} members", burst.src, meeting.members, 0)
    own.holder = burst.src + 1
    cdef Waiting* waiting = <Waiting*>take(&sim.seated_pool, &sim.arena, sizeof(Waiting))
    waiting.burst = burst[0]
    waiting.next = NULL
    if own.first == NULL:
        own.first = waiting
        meeting.present += 1
    else:
        own.last.next = waiting
    own.last = waiting
    return meeting


cdef int _release(Sim* sim, uint32_t component, Meeting* meeting, int64_t now) except -1 nogil:
    """Combining takes the machine's least latency, which puts the results beyond this window."""
    cdef int64_t i, tail = now, delay = sim.queue.width
    cdef Waiting* waiting
    cdef Event* burst
    for i in range(meeting.members):
        tail = max(tail, meeting.seats[i].first.burst.tail)
    for i in range(meeting.members):
        waiting = meeting.seats[i].first
        meeting.seats[i].first = waiting.next
        meeting.present -= waiting.next == NULL
        burst = &waiting.burst
        if burst.path & MEETS == SCATTERS:
            burst.size = (burst.size + meeting.members - 1) // meeting.members
        elif burst.path & MEETS == GATHERS:
            burst.size *= meeting.members
        burst.path = ABSORBED if sim.buffer_bytes else 0
        burst.value = 1
        arrive(sim, component, burst, burst.source, burst.serial, now + delay, tail + delay)
        give_back(&sim.seated_pool, waiting)
    return 0
