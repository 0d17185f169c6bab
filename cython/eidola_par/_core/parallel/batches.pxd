"""Carries one batch of events to and from each neighbouring rank, or a single one."""

from libc.stdint cimport int64_t

from eidola_par._core.engine.event cimport Event
from eidola_par._core.parallel.calls cimport Handle, MpiCalls
from eidola_par._core.parallel.outbox cimport Outbox


cdef struct Header:  # in the place of a batch's first event
    int64_t promise
    int64_t earliest  # of the sender's events that can lead to a message, and of all that it sends
    int64_t recess_end  # the latest that the sender allows, in a run of flows
    int64_t chain_events
    int64_t count  # with this place
    int sender, receiver


cdef struct PeerRank:
    int to_rank, from_rank
    Event* inbox
    int64_t room  # in `inbox`
    int64_t far_room  # in `to_rank`'s inbox for this rank


cdef class BatchExchange:
    cdef readonly int64_t messages, sent_bytes
    cdef readonly MpiCalls calls
    cdef readonly int64_t chain_events  # on the longest chain of rounds that ends on this rank
    cdef Header** arrived  # one batch from each neighbour, in any order, until the next exchange
    cdef PeerRank* peers  # the neighbours come first
    cdef int64_t neighbour_count, peer_count, send_count
    cdef Handle* receives  # one for each peer
    cdef Handle* sends
    cdef object comm

    cdef int exchange(self, Outbox* outboxes) except -1
    cdef int send_to(self, Outbox* outboxes, int64_t neighbour) except -1
    cdef Header* take_from(self, int64_t neighbour) except NULL
    cdef void adapt(self, int64_t round_events) noexcept
    cdef int swap(self, Outbox* outboxes, int64_t first, int64_t end) except -1
    cdef void extend_chain(self, int64_t events) noexcept
    cdef int finish_sending(self) except -1
    cdef int _expect(self, int64_t i) except -1
    cdef Header* _complete(self, int64_t i) except NULL
    cdef int _send_outbox(self, Outbox* outbox, PeerRank* peer) except -1
    cdef int _send(self, Event* events, int64_t count, int rank, int tag) except -1
