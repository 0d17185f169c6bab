"""How soon a rank's programs can join a flow that other ranks will hear of."""

from libc.stdint cimport int64_t

from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.state cimport EVERYONE, JoinRow


cdef struct Watch:  # one program's joins of one flow
    int64_t time  # the next makes no notice for another rank before the epoch after this
    int64_t delay_ps  # an epoch if the flow's home is on this rank, and else 0
    int64_t instance
    const JoinRow* next
    const JoinRow* end

cdef struct Watches:  # a heap, earliest first
    Watch* heap
    int64_t count


cdef class Forecast:
    cdef Sim* sim
    cdef object engine
    cdef const int64_t[::1] least_ps, first_stamps
    cdef const JoinRow[::1] joins
    cdef Watches watches[EVERYONE + 1]  # for each bit of an audience
    cdef int64_t updates  # of bounds, which events and epochs pay for

    cdef int64_t quiet_until(self, int bit, int64_t next_event, int64_t clock) noexcept
    cdef bint _may_update(self, int64_t clock) noexcept
    cdef int64_t _next_join(self, Watch* watch, int64_t clock) noexcept
    cdef int64_t _stamped_by(self, int64_t instance, int64_t stamps, int64_t clock) noexcept
