"""The events that wait to go to a neighbouring rank."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from eidola_par._core.base.support cimport NEVER, allocate, resize
from eidola_par._core.engine.event cimport Event


cdef struct Outbox:  # for one neighbouring rank; place 0 is kept for the batch's header
    Event* events
    int64_t count
    int64_t room


cdef inline Outbox* new_outboxes(int64_t count, int64_t room) except NULL nogil:
    cdef Outbox* outboxes = <Outbox*>allocate(count, sizeof(Outbox))
    cdef int64_t i
    for i in range(count):
        outboxes[i] = Outbox(events=<Event*>allocate(room, sizeof(Event)), count=1, room=room)
    return outboxes


cdef inline void free_outboxes(Outbox* outboxes, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        free(outboxes[i].events)
    free(outboxes)


cdef inline int grow_outbox(Outbox* outbox) except -1 nogil:
    outbox.events = <Event*>resize(outbox.events, 2 * outbox.room, sizeof(Event))
    outbox.room *= 2
    return 0


cdef inline int64_t earliest_in(const Event* batch, int64_t count) noexcept nogil:
    """Of the events after a batch's header."""
    cdef int64_t i, earliest = NEVER
    for i in range(1, count):
        earliest = min(earliest, batch[i].time)
    return earliest


cdef inline Event* post(Outbox* outbox) except NULL nogil:
    """Return the place for one more event, for the caller to fill."""
    if outbox.count == outbox.room:
        grow_outbox(outbox)
    outbox.count += 1
    return &outbox.events[outbox.count - 1]
