"""Null-message synchronization between ranks. It knows nothing of GPUs.

Ranks go in rounds. In each, a rank runs events below its safe time, sends each neighbour one batch
that carries its promise, and takes one from each. An empty batch is a null message.

Promises alone would creep through idle time, so ranks also find the earliest event anywhere.
Because of the rounds, the only events in flight are those just sent, and the sender counts them.
A rank that has all others for neighbours learns it from their batches, in every round. For the
rest, and to stop together when nothing is left, a reduction runs alongside now and then.
"""

from libc.stdint cimport INT64_MAX, int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from eidola_par._core.base.support cimport NEVER
from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.engine.event cimport Event
from eidola_par._core.engine.loop cimport advance, receive
from eidola_par._core.engine.queue cimport next_time
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.parallel.batches cimport BatchExchange, Header
from eidola_par._core.parallel.calls cimport Handle
from eidola_par._core.parallel.outbox cimport Outbox, earliest_in

from array import array
from sys import stderr

from mpi4py import MPI

from eidola_par.errors import RunError


cdef enum:
    LONGEST_PAUSE = 16  # rounds between reductions, while they find no idle time to jump
    LONGEST_PAUSE_OF_ALL = 256  # if all ranks are neighbours, and so need none for that
    EVENTS_BETWEEN_REDUCTIONS = 1 << 19
    MOST_EVENTS_ALONE = 1 << 14  # in a round in which the other ranks have nothing to do
    RECENT_ROUNDS = 8  # over which the size of batches is averaged
    DONE = 1 << 30  # the fixed-point 1 of progress

cdef enum:  # what is reduced, all by minimum
    EARLIEST, NEGATED_CLOCK, NEGATED_CHAIN, NEGATED_POSTED, HEALTHY, GOING_ON, PROGRESS, REDUCED


cdef class Synchronizer:
    """Runs an engine in step with those of the other ranks of a communicator."""

    def __init__(self, Engine engine, BatchExchange batches, neighbours):
        """`neighbours` holds (rank, lookahead) for each of the engine's outboxes."""
        self.engine = engine
        self.batches, self.comm, self.rank = batches, batches.comm, batches.comm.rank
        self.neighbours = array("q", [rank for rank, _ in neighbours])
        self.lookaheads = array("q", [lookahead for _, lookahead in neighbours])
        self.window = min([NEVER // 2] + [lookahead for _, lookahead in neighbours])
        self.hears_all = len(neighbours) == self.comm.size - 1
        self.counted = engine.sim.events
        self.most_lead = self.comm.allreduce(engine.network.leads_ps.max(initial=0), MPI.MAX)

    def run(self, progress, report, until_ps=NEVER, int64_t most_rounds=NEVER):
        """Run until no rank has an event left before a time, or one has failed, which then raises.

        `progress` returns this rank's share of work done. `report` gets the time and the least
        such share now and then, and pauses all ranks if it returns true. They also pause soon
        after `most_rounds`. Nothing is then in flight.
        """
        self.until = until_ps
        self.least_lookahead = self.comm.allreduce(self.window, MPI.MIN)
        self.safe = self._reach(0, self.least_lookahead)
        cdef bint all_hear_all = self.comm.allreduce(self.hears_all, MPI.MIN), goes_on = True
        cdef int64_t own[REDUCED]
        cdef int64_t least[REDUCED]
        cdef int64_t pause = 1, reduce_at = 0, chain = 0, posted = 0
        cdef Handle reduction = 0
        while True:
            try:
                self._run_round()
                posted += (self._count_posted() - posted) // RECENT_ROUNDS
                if self.rounds == reduce_at:
                    own[NEGATED_POSTED] = -posted
                    own[EARLIEST], own[NEGATED_CLOCK] = self.earliest, -self.clock
                    own[NEGATED_CHAIN] = -self.batches.chain_events
                    own[HEALTHY], own[GOING_ON] = self.failure is None, goes_on
                    own[PROGRESS] = int(progress() * DONE)
                    self.batches.calls.find_least(own, least, REDUCED, &reduction)
                self._exchange()
            except MemoryError:
                self._abort()
            self.rounds += 1
            if all_hear_all and self.batches.chain_events - chain > EVENTS_BETWEEN_REDUCTIONS:
                reduce_at = min(reduce_at, self.rounds)  # they all have the same chain now
            if self.rounds != reduce_at + 2:  # a reduction has a round to complete unwatched
                continue
            self.batches.calls.wait_for(&reduction, 1)
            self.batches.extend_chain(-least[NEGATED_CHAIN])
            self.batches.adapt(-least[NEGATED_POSTED])
            if least[EARLIEST] >= self.until or not (least[HEALTHY] and least[GOING_ON]):
                break
            self.safe = max(self.safe, self._reach(least[EARLIEST], self.least_lookahead))
            if all_hear_all:
                pause = min(2 * pause, <int64_t>LONGEST_PAUSE_OF_ALL)
            elif least[EARLIEST] + least[NEGATED_CLOCK] > 4 * self.least_lookahead:
                pause = 1
            else:
                pause = min(2 * pause, <int64_t>LONGEST_PAUSE)
            reduce_at, chain = self.rounds + pause - 1, self.batches.chain_events
            goes_on = not report(least[EARLIEST], least[PROGRESS] / float(DONE))
            goes_on = goes_on and self.rounds < most_rounds
        self._count_events()
        self.batches.calls.close()
        if self.failure is not None:
            raise self.failure

    def _abort(self):
        """With no room for a batch, this rank cannot keep in step."""
        print(f"error: rank {self.comm.rank} ran out of memory", file=stderr, flush=True)
        self.comm.Abort(2)

    cdef int64_t _reach(self, int64_t time, int64_t lookahead) noexcept:
        """The earliest that an event at this time can bear on another rank."""
        cdef int64_t epoch = self.engine.sim.flows.epoch_ps
        return min(NEVER, time + (min(lookahead, epoch - time % epoch) if epoch else lookahead))

    cdef int _run_round(self) except -1:
        """One lookahead. More would leave the neighbours idle, and ranks would take turns."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t first = next_time(&sim.queue)
        self._run_window(first, self.safe)
        self._go_on_alone()
        self.earliest = next_time(&sim.queue)
        cdef int64_t soonest = self._reach(first, self.least_lookahead)  # of all that it sends
        if self.earliest > soonest and self._count_posted():
            soonest = max(soonest, self._earliest_posted() - self.most_lead)
            self.earliest = min(self.earliest, soonest)
        return 0

    cdef int _go_on_alone(self) except -1:
        """If the others have nothing to do anyway, go on until there is something for them."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t first, most = sim.events + MOST_EVENTS_ALONE
        while sim.events < most and self.failure is None and not self._count_posted():
            first = next_time(&sim.queue)
            if first >= min(self.quiet, self.until):
                break
            self._run_window(first, min(self.quiet, self._reach(first, self.least_lookahead)))
            self.safe = max(self.safe, self.clock)
        return 0

    cdef int _run_window(self, int64_t first, int64_t limit) except -1:
        cdef int64_t width = self.engine.sim.queue.width
        cdef int64_t horizon = min(limit, first + self.window, self.until)
        if horizon - horizon % width > first:
            horizon -= horizon % width  # a split bucket would be read twice
        return self._advance(horizon, INT64_MAX)

    cdef int _advance(self, int64_t horizon, int64_t most_events) except -1:
        cdef double began = _now_s()
        self.clock = horizon
        if self.failure is None:
            try:
                advance(&self.engine.sim, horizon, most_events)
            except (RunError, MemoryError) as error:
                self.failure = error
        self.working_s += _now_s() - began
        self._count_events()
        return 0

    cdef int64_t _count_posted(self) noexcept:
        cdef int64_t i, count = 0
        for i in range(self.engine.sim.outbox_count):
            count += self.engine.sim.outboxes[i].count - 1
        return count

    cdef void _count_events(self) noexcept:
        self.batches.chain_events += self.engine.sim.events - self.counted
        self.counted = self.engine.sim.events

    cdef int64_t _earliest_posted(self) noexcept:
        cdef const Outbox* outboxes = self.engine.sim.outboxes
        cdef int64_t i, earliest = NEVER
        for i in range(self.engine.sim.outbox_count):
            earliest = min(earliest, earliest_in(outboxes[i].events, outboxes[i].count))
        return earliest

    cdef int _exchange(self) except -1:
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i, floor = min(next_time(&sim.queue), self.safe)
        cdef int64_t safe = NEVER, others = self.earliest if self._count_posted() else NEVER
        cdef Header* header
        for i in range(sim.outbox_count):
            header = <Header*>sim.outboxes[i].events
            header.sender, header.receiver = self.rank, self.neighbours[i]
            header.promise = self._reach(floor, self.lookaheads[i])
            header.earliest = self.earliest
            self.null_messages += sim.outboxes[i].count == 1
        self.batches.exchange(sim.outboxes)

        for i in range(sim.outbox_count):
            header = self.batches.arrived[i]
            safe, others = min(safe, header.promise), min(others, header.earliest)
            self._file(header)
        if self.hears_all:
            self.quiet = others - others % sim.queue.width
            safe = max(safe, self._reach(min(others, self.earliest), self.least_lookahead))
        self.safe = max(self.safe, safe)
        return self.batches.finish_sending()

    cdef int _file(self, const Header* batch) except -1:
        cdef const Event* events = <const Event*>batch + 1
        cdef int64_t filed
        if self.failure is not None:
            return 0
        try:
            filed = receive(&self.engine.sim, events, batch.count - 1, self.safe)
        except (RunError, MemoryError) as error:
            self.failure = error
            return 0
        if filed < batch.count - 1:
            raise AssertionError(
                f"rank {batch.sender} sent rank {self.rank} an event for {events[filed].time} ps, "
                f"though all before {self.safe} ps, plus any lead of its port, was safe"
            )
        return 0


cdef inline double _now_s() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec
