"""Null-message synchronization between ranks. It knows nothing of GPUs."""

from libc.stdint cimport int64_t

from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.parallel.batches cimport BatchExchange, Header


cdef class Synchronizer:
    cdef readonly int64_t rounds, null_messages
    cdef readonly int64_t recess_batches  # sent outside rounds
    cdef readonly double working_s  # spent on events
    cdef BatchExchange batches
    cdef Engine engine
    cdef object comm, failure
    cdef const int64_t[::1] neighbours, lookaheads
    cdef int rank
    cdef bint hears_all
    cdef int64_t safe, clock, until
    cdef int64_t quiet  # no other rank has anything to do before then, unless this one sends
    cdef int64_t earliest  # of this rank's events, and of all that it sends in this round
    cdef int64_t window  # this rank's least lookahead
    cdef int64_t least_lookahead  # of all ranks
    cdef int64_t most_lead  # of any rank's port
    cdef int64_t counted  # the events that are in `batches.chain_events`

    cdef int _run_round(self) except -1
    cdef int _exchange(self) except -1
    cdef int _go_on_alone(self) except -1
    cdef int _run_window(self, int64_t first, int64_t limit) except -1
    cdef int _advance(self, int64_t horizon, int64_t most_events) except -1
    cdef int _file(self, const Header* batch) except -1
    cdef int64_t _reach(self, int64_t time, int64_t lookahead) noexcept
    cdef int64_t _count_posted(self) noexcept
    cdef int64_t _earliest_posted(self) noexcept
    cdef void _count_events(self) noexcept
