"""Sending a burst over a link: the rare steps, which are not inlined."""

from libc.stdint cimport int64_t

from eidola_par._core.event cimport Event
from eidola_par._core.state cimport Cost, Link, Outbox
from eidola_par._core.support cimport MAX_TIME, PS_PER_S, fail_past_time_limit, int128_t, resize


cdef int work_out_cost(const Link* link, int64_t size, Cost* cost) except -1 nogil:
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
    cost.stored_ps = cost.head_ps = 0
    if not link.cuts_through:
        cost.stored_ps = <int64_t>whole
        cost.head_ps = <int64_t>whole + (whole * link.bytes_per_s != work)
    return 0


cdef int grow_outbox(Outbox* outbox) except -1 nogil:
    outbox.events = <Event*>resize(outbox.events, 2 * outbox.room, sizeof(Event))
    outbox.room *= 2
    return 0
