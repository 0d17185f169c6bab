"""Synchronization of a run of flows, whose programs tell how long they will send nothing.

In a round, each rank says how long it will be quiet if all the others are, and all run to the
least of those times. Where notices pass only between a few pairs of ranks, as along a pipeline,
the round is followed by a *recess*. In that, two ranks exchange batches only at a *rendezvous*,
whose time is the earlier of the promises that they last gave each other. Such a promise holds until
its receiver sends something, which it cannot do before the rendezvous.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free

from eidola_par._core.base.support cimport NEVER, allocate
from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.engine.event cimport JOINING, KIND_MASK, LAST_LEG
from eidola_par._core.engine.queue cimport next_time
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.audiences cimport bit_of
from eidola_par._core.flows.forecast cimport Forecast
from eidola_par._core.flows.state cimport EVERYONE
from eidola_par._core.parallel.batches cimport Header
from eidola_par._core.parallel.outbox cimport Outbox, earliest_posted
from eidola_par._core.parallel.synchronizer cimport Synchronizer


cdef enum:
    ROUND_EVENTS = 1 << 17  # about the most in a round or a recess, so that progress is reported
    LONGEST_RECESS = 1 << 24  # epochs
    MOST_ENGAGED = 2  # with more ranks, a round is quicker than one rendezvous after another

# Promises can creep round a circle of engaged ranks, one epoch at a time. So a rank earns credit by
# its events, spends it on null messages, and agrees only to a recess that it could afford even so.
cdef enum:
    NULL_PRICE = 16  # of a rendezvous with no notice. One with any earns two such
    CREDIT_FOR_AN_EPOCH = 4
    MOST_CREDIT = 1 << 18

cdef struct Pairing:  # with one other rank
    int64_t due  # the time of the next rendezvous
    int64_t heard  # nothing from that rank comes sooner, unless this one sends it more


cdef class FlowSynchronizer(Synchronizer):
    """All ranks are neighbours."""

    cdef Forecast forecast
    cdef Pairing* pairings  # for each outbox
    cdef int64_t recess_end, longest_recess, credit

    def __init__(self, Engine engine, batches, neighbours, Forecast forecast):
        super().__init__(engine, batches, neighbours)
        self.forecast, self.longest_recess = forecast, 1
        self.pairings = <Pairing*>allocate(len(neighbours), sizeof(Pairing))

    def __dealloc__(self):
        free(self.pairings)

    cdef int _run_round(self) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t events = sim.events
        if self.recess_end:
            self._run_recess(min(self.recess_end, self.until))
        else:
            self._advance(min(self.safe, self.until), ROUND_EVENTS)
            self._go_on_alone()
        events = sim.events - events
        self.credit = min(self.credit + events, <int64_t>MOST_CREDIT)
        if events > ROUND_EVENTS:
            self.longest_recess = max(1, self.longest_recess // 2)
        elif 2 * events < ROUND_EVENTS:
            self.longest_recess = min(2 * self.longest_recess, <int64_t>LONGEST_RECESS)
        self.earliest = min(next_time(&sim.queue), self._earliest_posted())
        return 0

    cdef int _run_recess(self, int64_t end) except -1:
        """All ranks take rendezvous in one order, by time and rank, so none can wait for ever."""
        cdef int64_t i, first
        while True:
            first = 0
            for i in range(1, self.engine.sim.outbox_count):
                if self.pairings[i].due < self.pairings[first].due:
                    first = i
            self.safe = max(self.safe, min(end, self.pairings[first].due))
            self._advance(min(end, self.safe), INT64_MAX)
            if self.pairings[first].due >= end:
                return 0
            self._meet(first)

    cdef int _meet(self, int64_t outbox) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, next_event = next_time(&sim.queue)
        for i in range(sim.outbox_count):
            if i != outbox:
                next_event = min(
                    next_event,
                    self.pairings[i].due if sim.outboxes[i].count > 1 else self.pairings[i].heard,
                )
        cdef bint sends = sim.outboxes[outbox].count > 1
        self._promise(outbox, next_event, self.safe)
        cdef const Header* batch = self.batches.meet(sim.outboxes, outbox)
        self._hear(outbox, batch.promise, 0)
        self._file(batch)
        self.rendezvous += 1
        self.credit += 2 * NULL_PRICE if sends or batch.count > 1 else -NULL_PRICE
        return self.batches.finish_sending()

    cdef int _exchange(self) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, clock = min(next_time(&sim.queue), self.safe)
        cdef int64_t posted = self._earliest_posted()
        cdef int64_t quiet = min(posted, self._quiet_until(EVERYONE, next_time(&sim.queue), clock))
        cdef Header* header
        for i in range(sim.outbox_count):
            quiet = min(quiet, self._quiet_until(bit_of(i), next_time(&sim.queue), clock))
        cdef int64_t recess_end = self._recess_limit(quiet, clock), others = posted
        for i in range(sim.outbox_count):
            header = self._promise(i, clock, clock)
            header.earliest, header.recess_end = quiet, recess_end
        self.batches.exchange(sim.outboxes)

        for i in range(sim.outbox_count):
            header = self.batches.arrived[i]
            others, recess_end = min(others, header.earliest), min(recess_end, header.recess_end)
        cdef int64_t horizon = self._reach(min(others, quiet), self.window)
        for i in range(sim.outbox_count):
            header = self.batches.arrived[i]
            self._hear(header.sender - (header.sender > self.rank), header.promise, horizon)
            self._file(header)
        self.quiet, self.safe = others - others % self.window, max(self.safe, horizon)
        self.recess_end = recess_end if recess_end > horizon else 0
        return self.batches.finish_sending()

    cdef int64_t _recess_limit(self, int64_t quiet, int64_t clock) noexcept:
        """No pair's promises could foresee a call across ranks, so a recess ends before any."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, engaged = 0
        for i in range(sim.outbox_count):
            engaged += sim.flows.engaged_until[bit_of(i)] >= clock
            if engaged > MOST_ENGAGED or _holds_a_member(&sim.outboxes[i]):
                return 0
        cdef int64_t end = min(
            self._quiet_until(EVERYONE, clock, clock),
            clock + self.longest_recess * self.window,
            quiet + max(0, self.credit) // CREDIT_FOR_AN_EPOCH * self.window,
        )
        return self._reach(end, self.window)

    cdef int64_t _quiet_until(self, int bit, int64_t next_event, int64_t clock) noexcept:
        if self.failure is not None:
            return NEVER
        return self.forecast.quiet_until(bit, next_event, clock)

    cdef Header* _promise(self, int64_t outbox, int64_t next_event, int64_t clock) noexcept:
        """Head a batch. What it holds may be answered an epoch later."""
        cdef Outbox* own = &self.engine.sim.outboxes[outbox]
        cdef Header* header = <Header*>own.events
        cdef int64_t answer = self._reach(earliest_posted(own), self.window)
        cdef int64_t quiet = self._quiet_until(bit_of(outbox), next_event, clock)
        header.sender, header.receiver = self.rank, self.neighbours[outbox]
        header.promise = min(answer, self._reach(quiet, self.window))
        self.pairings[outbox] = Pairing(due=header.promise, heard=answer)
        self.null_messages += own.count == 1
        return header

    cdef void _hear(self, int64_t outbox, int64_t promise, int64_t horizon) noexcept:
        cdef Pairing* pairing = &self.pairings[outbox]
        pairing.due = max(horizon, min(pairing.due, promise))
        pairing.heard = max(horizon, min(pairing.heard, promise))


cdef bint _holds_a_member(const Outbox* outbox) noexcept:
    cdef int64_t i
    for i in range(1, outbox.count):
        if outbox.events[i].source & KIND_MASK in (JOINING, LAST_LEG):
            return True
    return False
