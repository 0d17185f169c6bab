"""Synchronization of a run of flows, whose programs tell how long they will send nothing.

In a round, each rank says how long it will be quiet if all the others are, and all run to the
least of those times. Where notices pass only between a few pairs of ranks, as along a pipeline,
the round is followed by a *recess*. In that, a rank sends another a batch only when its promise to
that rank runs out, and waits for one only when that rank's promise does. A promise holds until its
receiver sends a notice, which may be answered an epoch later.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free

from eidola_par._core.base.support cimport NEVER, allocate
from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.engine.event cimport JOINING, KIND_MASK, LAST_LEG, Event
from eidola_par._core.engine.queue cimport next_time
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.audiences cimport bit_of
from eidola_par._core.flows.forecast cimport Forecast
from eidola_par._core.flows.state cimport EVERYONE
from eidola_par._core.parallel.batches cimport Header
from eidola_par._core.parallel.outbox cimport Outbox, earliest_in
from eidola_par._core.parallel.synchronizer cimport Synchronizer


cdef enum:
    ROUND_EVENTS = 1 << 17  # about the most in a round or a recess, so that progress is reported
    LONGEST_RECESS = 1 << 16  # epochs
    MOST_PARTNERS = 3  # of a rank in a recess

# Promises can creep round a circle of engaged ranks, one epoch at a time. So a rank earns credit by
# its events and pays for such steps, and the less it has, the shorter a recess it agrees to. With
# two lasting engagements, it may be on such a circle already, and agrees to none.
cdef enum:
    LASTING_EPOCHS = 256
    CREEPING_EPOCHS = 8
    CREEPING_PRICE = 256
    CREDIT_FOR_AN_EPOCH = 16
    MOST_CREDIT = 1 << 20

cdef struct Promises:  # between this rank and another
    int64_t given, heard
    int64_t answer  # the earliest to the notices that this rank has just sent, or NEVER


cdef class FlowSynchronizer(Synchronizer):
    """All ranks are neighbours."""

    cdef Forecast forecast
    cdef Promises* promises  # for each outbox
    cdef int64_t recess_end, longest_recess, credit, earliest_posted

    def __init__(self, Engine engine, batches, neighbours, Forecast forecast):
        super().__init__(engine, batches, neighbours)
        self.forecast, self.longest_recess, self.credit = forecast, 1, 0
        self._earn(len(engine.stamps) // 2)  # less than the events to come
        self.promises = <Promises*>allocate(len(neighbours), sizeof(Promises))

    def __dealloc__(self):
        free(self.promises)

    cdef int _run_round(self) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t events = sim.events, epochs = (self.recess_end - self.safe) // self.window
        if self.recess_end:
            self._run_recess(min(self.recess_end, self.until))
        else:
            self._advance(min(self.safe, self.until), ROUND_EVENTS)
            self._go_on_alone()
        events = sim.events - events
        self._earn(events)
        if events > ROUND_EVENTS:
            epochs = max(0, min(epochs, self.longest_recess))
            self.longest_recess = 1 + epochs * ROUND_EVENTS // events
        elif 2 * events < ROUND_EVENTS:
            self.longest_recess = min(2 * self.longest_recess, <int64_t>LONGEST_RECESS)
        self.earliest_posted = self._earliest_posted()
        self.earliest = min(next_time(&sim.queue), self.earliest_posted)
        return 0

    cdef int _run_recess(self, int64_t end) except -1:
        """All ranks renew promises in one order, by time and rank, so none can wait for ever."""
        cdef int64_t i, first = 0, due, events
        while True:
            due, events = end, self.engine.sim.events
            for i in range(self.engine.sim.outbox_count):
                if min(self.promises[i].given, self.promises[i].heard) < due:
                    first, due = i, min(self.promises[i].given, self.promises[i].heard)
            self.safe = max(self.safe, due)
            self._advance(min(end, self.safe), INT64_MAX)
            if due == end:
                return 0
            self._renew(first, due, self.engine.sim.events > events)

    cdef int _renew(self, int64_t outbox, int64_t due, bint has_worked) except -1:
        """One of the two promises with that rank has run out, or both."""
        cdef Promises* own = &self.promises[outbox]
        cdef const Header* batch
        own.answer = NEVER
        if own.given == due:
            self._give(outbox, self._next_event_without(outbox), self.safe)
            self.batches.send_to(self.engine.sim.outboxes, outbox)
            self.recess_batches += 1
            has_worked |= own.answer < NEVER
        if own.heard == due:
            batch = self.batches.take_from(outbox)
            self._hear(outbox, batch)
            has_worked |= batch.count > 1
        if not has_worked and min(own.given, own.heard) - due <= CREEPING_EPOCHS * self.window:
            self._earn(-CREEPING_PRICE)
        return self.batches.finish_sending()

    cdef void _earn(self, int64_t credit) noexcept:
        self.credit = max(-<int64_t>MOST_CREDIT, min(self.credit + credit, <int64_t>MOST_CREDIT))

    cdef int64_t _next_event_without(self, int64_t outbox) noexcept:
        """The earliest that this rank can act, if that one sends it nothing more."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, time = next_time(&sim.queue)
        for i in range(sim.outbox_count):
            if i != outbox:
                time = min(time, self.promises[i].heard)
                if sim.outboxes[i].count > 1:
                    time = min(time, self.promises[i].given)
        return time

    cdef int _exchange(self) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, next_event = next_time(&sim.queue), clock = min(next_event, self.safe)
        cdef int64_t others = self.earliest_posted
        cdef int64_t quiet = min(others, self._quiet_until(EVERYONE, next_event, clock))
        cdef Header* header
        for i in range(sim.outbox_count):
            quiet = min(quiet, self._quiet_until(bit_of(i), next_event, clock))
            self._give(i, clock, clock)  # a third rank's notices may come in this very round
        cdef int64_t recess_end = self._recess_limit(quiet, clock)
        for i in range(sim.outbox_count):
            header = <Header*>sim.outboxes[i].events
            header.earliest, header.recess_end = quiet, recess_end
        self.batches.exchange(sim.outboxes)

        for i in range(sim.outbox_count):
            header = self.batches.arrived[i]
            others, recess_end = min(others, header.earliest), min(recess_end, header.recess_end)
            self._hear(header.sender - (header.sender > self.rank), header)
        cdef int64_t horizon = self._reach(min(others, quiet), self.window)
        for i in range(sim.outbox_count):
            self.promises[i].given = max(horizon, self.promises[i].given)
            self.promises[i].heard = max(horizon, self.promises[i].heard)
        self.quiet, self.safe = others - others % self.window, max(self.safe, horizon)
        self.recess_end = recess_end if recess_end > horizon else 0
        return self.batches.finish_sending()

    cdef int64_t _recess_limit(self, int64_t quiet, int64_t clock) noexcept:
        """No pair's promises could foresee a call across ranks, so a recess ends before any."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, engagements = 0, far = clock + LASTING_EPOCHS * self.window
        for i in range(sim.outbox_count):
            engagements += sim.flows.engaged_until[bit_of(i)] > far
            if engagements > 1 or _holds_a_member(&sim.outboxes[i]):
                return 0
        cdef int64_t end = min(
            self._quiet_until(EVERYONE, clock, clock),
            clock + self.longest_recess * self.window,
            quiet + max(0, self.credit) // CREDIT_FOR_AN_EPOCH * self.window,
        )
        return min(self._reach(end, self.window), self._first_crowded())

    cdef int64_t _first_crowded(self) noexcept:
        """When more promises will have run out than are worth renewing one by one."""
        cdef int64_t earliest[MOST_PARTNERS + 1]
        cdef int64_t i, j, time
        for j in range(MOST_PARTNERS + 1):
            earliest[j] = NEVER
        for i in range(self.engine.sim.outbox_count):
            time = self.promises[i].given
            for j in range(MOST_PARTNERS + 1):
                earliest[j], time = min(earliest[j], time), max(earliest[j], time)
        return earliest[MOST_PARTNERS]

    cdef int64_t _quiet_until(self, int bit, int64_t next_event, int64_t clock) noexcept:
        if self.failure is not None:
            return NEVER
        return self.forecast.quiet_until(bit, next_event, clock)

    cdef void _give(self, int64_t outbox, int64_t next_event, int64_t clock) noexcept:
        """Head a batch with a new promise."""
        cdef const Outbox* batch = &self.engine.sim.outboxes[outbox]
        cdef Header* header = <Header*>batch.events
        cdef Promises* own = &self.promises[outbox]
        own.given = self._reach(self._quiet_until(bit_of(outbox), next_event, clock), self.window)
        own.answer = self._reach(earliest_in(batch.events, batch.count), self.window)
        own.heard = min(own.heard, own.answer)
        header.sender, header.receiver = self.rank, self.neighbours[outbox]
        header.promise = own.given
        self.null_messages += batch.count == 1

    cdef int _hear(self, int64_t outbox, const Header* batch) except -1:
        cdef Promises* own = &self.promises[outbox]
        cdef int64_t answer = self._reach(earliest_in(<Event*>batch, batch.count), self.window)
        own.given, own.heard = min(own.given, answer), min(batch.promise, own.answer)
        return self._file(batch)


cdef bint _holds_a_member(const Outbox* outbox) noexcept:
    cdef int64_t i
    for i in range(1, outbox.count):
        if outbox.events[i].source & KIND_MASK in (JOINING, LAST_LEG):
            return True
    return False
