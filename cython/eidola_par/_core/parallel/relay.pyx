"""Carries the batches of ranks that have many neighbours in a few bundles, through other ranks.

As in Bruck's all-to-all, the distance from a batch to its receiver is written in digits, and each
step of a round clears one digit. So a round takes messages in proportion to the logarithm of the
ranks, and a batch is copied once for each digit that is not 0. Large batches are not worth it.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from eidola_par._core.engine.event cimport Event
from eidola_par._core.parallel.batches cimport BatchExchange, Header
from eidola_par._core.parallel.outbox cimport Outbox, free_outboxes, grow_outbox, new_outboxes


cdef class Relay(BatchExchange):
    cdef int64_t rank, ranks, radix, arrivals, bundle_count, most_events
    cdef Outbox* bundles  # for each step: a header, and then whole batches
    cdef bint is_bypassed

    def __init__(self, comm, neighbours, radix, steps, most_events):
        """`steps` holds, in order, the distances that have just one digit other than 0.

        While a rank sends more than `most_events` in a round, all batches go straight.
        """
        self.rank, self.ranks, self.radix = comm.rank, comm.size, radix
        ahead_and_behind = [(comm.rank + step, comm.rank + comm.size - step) for step in steps]
        peers = [(a % comm.size, b % comm.size) for a, b in ahead_and_behind]
        super().__init__(comm, neighbours, peers)
        self.bundles = new_outboxes(len(steps), 1)
        self.bundle_count, self.most_events = len(steps), most_events

    def __dealloc__(self):
        free_outboxes(self.bundles, self.bundle_count)

    cdef void adapt(self, int64_t round_events) noexcept:
        self.is_bypassed = round_events > self.most_events

    cdef int exchange(self, Outbox* outboxes) except -1:
        if self.is_bypassed:
            return BatchExchange.exchange(self, outboxes)
        cdef int64_t i, first = 0, end, own = self.neighbour_count
        self.arrivals = 0
        for i in range(own):
            (<Header*>outboxes[i].events).count = outboxes[i].count
            self._pass_on(<Header*>outboxes[i].events)
            outboxes[i].count = 1
        while first < self.bundle_count:
            end = min(first + self.radix - 1, self.bundle_count)
            self.swap(self.bundles + first, own + first, own + end)
            for i in range(first, end):
                self._unpack(self.peers[own + i].inbox)
            first = end
        return 0

    cdef int _unpack(self, Event* bundle) except -1:
        cdef int64_t at = 1
        while at < (<Header*>bundle).count:
            self._pass_on(<Header*>(bundle + at))
            at += (<Header*>(bundle + at)).count
        return 0

    cdef int _pass_on(self, Header* batch) except -1:
        cdef int64_t distance = (batch.receiver + self.ranks - self.rank) % self.ranks
        if distance == 0:
            self.arrived[self.arrivals] = batch
            self.arrivals += 1
            return 0
        cdef Outbox* bundle = self.bundles
        while distance % self.radix == 0:
            distance //= self.radix
            bundle += self.radix - 1
        bundle += distance % self.radix - 1
        while bundle.count + batch.count > bundle.room:
            grow_outbox(bundle)
        memcpy(bundle.events + bundle.count, batch, batch.count * sizeof(Event))
        bundle.count += batch.count
        return 0
