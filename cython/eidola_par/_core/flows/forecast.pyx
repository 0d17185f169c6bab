"""How soon a rank's programs can join a flow that other ranks will hear of.

A program's stamps tell how far it has come, and a table tells the least time from one stamp to
another. A bound that was once right stays so. Only the earliest is worked out again, and only when
it is asked for, so the events themselves cost nothing more.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport NEVER, lowest_bit, resize
from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.flows.state cimport EVERYONE, FlowLevel, JoinRow, WatchRow
from eidola_par._core.program.state cimport Instance


cdef enum:
    FAR_EPOCHS = 1 << 12  # a bound this far ahead is good enough
    MOST_SAVED_UPDATES = 1 << 16


cdef class Forecast:
    def __init__(self, Engine engine, arrays):
        self.engine, self.sim = engine, &engine.sim
        self.least_ps, self.first_stamps = arrays.least_ps, arrays.first_stamps
        self.joins, self.updates = arrays.joins, -MOST_SAVED_UPDATES
        cdef const WatchRow[::1] rows = arrays.watches
        cdef const FlowLevel* level = &self.sim.flows
        cdef Watch watch
        cdef uint64_t audience
        cdef int64_t i, place
        for i in range(len(rows)):
            watch.time, watch.instance = 0, rows[i].instance
            watch.next = &self.joins[rows[i].first_join]
            watch.end = watch.next + rows[i].joins
            place = level.places[rows[i].home]
            audience, watch.delay_ps = <uint64_t>1 << EVERYONE, 0
            if place >= 0:
                audience = level.audiences[level.homes[place].first_flow + rows[i].number]
                watch.delay_ps = level.epoch_ps
            while audience:
                _append(&self.watches[lowest_bit(audience)], &watch)
                audience &= audience - 1

    def __dealloc__(self):
        cdef int bit
        for bit in range(EVERYONE + 1):
            free(self.watches[bit].heap)

    cdef int64_t quiet_until(self, int bit, int64_t next_event, int64_t clock) noexcept:
        """Return a time. This rank sends those ranks no notice for before the next epoch after it.

        That holds as long as this rank has no event before `next_event`. Whatever happens, it must
        have none before `clock`.
        """
        cdef Watches* watches = &self.watches[bit]
        cdef int64_t time, far = clock + FAR_EPOCHS * self.sim.flows.epoch_ps
        if self.sim.flows.engaged_until[bit] >= next_event:
            return next_event
        if watches.count == 0:
            return NEVER
        while watches.heap.time < min(far, NEVER) and self._may_update(clock):
            time = self._next_join(watches.heap, clock)
            if time <= watches.heap.time:
                break
            watches.heap.time = time
            _sift_down(watches)
            if time <= next_event:
                break
        return max(next_event, watches.heap.time)

    cdef bint _may_update(self, int64_t clock) noexcept:
        """The bounds of programs that wait move with the clock, and thousands may wait."""
        cdef int64_t earned = self.sim.events // 2 + clock // self.sim.flows.epoch_ps
        self.updates = max(self.updates, earned - MOST_SAVED_UPDATES)
        if self.updates >= earned:
            return False
        self.updates += 1
        return True

    cdef int64_t _next_join(self, Watch* watch, int64_t clock) noexcept:
        cdef const Instance* instance = &self.sim.instances[watch.instance]
        cdef int64_t passed = instance.stamp_count + (instance.flag != NONE)
        while watch.next != watch.end and watch.next.stamps < passed:
            watch.next += 1
        if watch.next == watch.end:
            return NEVER
        cdef const JoinRow* join = watch.next
        cdef int64_t time = self._stamped_by(watch.instance, join.stamps, clock)
        if join.leader:
            time = max(
                time, self._stamped_by(watch.instance + join.leader, join.leader_stamps, clock)
            )
        return min(NEVER, time + watch.delay_ps)

    cdef int64_t _stamped_by(self, int64_t instance, int64_t stamps, int64_t clock) noexcept:
        """The earliest time from `clock` on at which a program has made so many stamps."""
        cdef const Instance* own = &self.sim.instances[instance]
        cdef const int64_t* least_ps = &self.least_ps[self.first_stamps[instance]]
        cdef int64_t made = own.stamp_count, time = clock
        if made >= stamps:
            return clock
        if made:
            time = max(clock, own.stamps[made - 1] + least_ps[made] - least_ps[made - 1])
        cdef int64_t rest_ps = least_ps[stamps - 1] - least_ps[made]
        return min(NEVER - rest_ps, time) + rest_ps


cdef int _append(Watches* watches, const Watch* watch) except -1:
    if watches.count & (watches.count - 1) == 0:
        watches.heap = <Watch*>resize(watches.heap, 2 * watches.count + 1, sizeof(Watch))
    watches.heap[watches.count] = watch[0]
    watches.count += 1
    return 0


cdef void _sift_down(Watches* watches) noexcept:
    cdef Watch* heap = watches.heap
    cdef Watch moved = heap[0]
    cdef int64_t hole = 0, child = 1
    while child < watches.count:
        if child + 1 < watches.count:
            child += heap[child + 1].time < heap[child].time
        if moved.time <= heap[child].time:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = moved
