"""Carries one batch of events to and from each neighbouring rank, in every round."""

from libc.stdint cimport int64_t

from eidola_par._core.event cimport Event
from eidola_par._core.state cimport Outbox


cdef struct Header:  # in the place of a batch's first event
    int64_t promise
    int64_t chain_events
    int64_t count  # with this place


cdef class Neighbour:
    cdef int rank
    cdef int64_t lookahead
    cdef Event* inbox
    cdef int64_t room  # in `inbox`
    cdef int64_t far_room  # in its inbox for this rank


cdef class Courier:
    cdef readonly int64_t null_messages, messages, sent_bytes
    cdef readonly double blocked_s
    cdef list neighbours, receives, sends
    cdef object comm, event_type

    cdef expect(self)
    cdef exchange(self, Outbox* outboxes)
    cdef finish_sending(self)
    cdef wait_for(self, list requests)
    cdef close(self)
    cdef _listen(self, Neighbour neighbour, int64_t room)
    cdef _message(self, Event* events, int64_t count)
