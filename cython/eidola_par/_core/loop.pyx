"""The event loop of one rank. It knows nothing of MPI."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.credits cimport receive_credit
from eidola_par._core.crowding cimport end_work
from eidola_par._core.device cimport end_accesses, land
from eidola_par._core.event cimport (
    ACCESS, ARRIVAL, EMIT, FINISH, IS_LAST, KIND_MASK, POST, RESUME, Event, comes_before,
)
from eidola_par._core.fabric cimport emit, forward
from eidola_par._core.flags cimport write_flag
from eidola_par._core.links cimport arrive
from eidola_par._core.meeting cimport meet
from eidola_par._core.ordering cimport Key
from eidola_par._core.prefetching cimport LEAD, outgrows_cache, prefetch_lanes
from eidola_par._core.programs cimport resume
from eidola_par._core.puts cimport issue_posted
from eidola_par._core.queue cimport Queue, Run, close_window, open_window, pop_near
from eidola_par._core.recording cimport record_delivery
from eidola_par._core.routing cimport route
from eidola_par._core.sequencing cimport check_in, release
from eidola_par._core.state cimport Flow, Gpu, Held, Sim, Writer
from eidola_par._core.support cimport prefetch
from eidola_par._core.switching cimport pass_on, switch, tend_port
from eidola_par._core.timeline cimport note_landing


cdef enum:
    BATCH_LEAD = 32  # events to prefetch a batch by: it was not written through this cache


cdef int advance(Sim* sim, int64_t horizon, int64_t event_budget) except -1 nogil:
    """Run the events below `horizon`. Stop early, between windows, once the budget is spent."""
    cdef Queue* queue = &sim.queue
    cdef const Run* run
    cdef const Key* keys
    cdef int64_t i, count
    cdef uint32_t first_meeting = sim.gpu_count + sim.port_count
    cdef bint prefetches
    while event_budget > 0:
        count = open_window(queue, horizon)
        if count == 0:
            break
        event_budget -= count
        prefetches = outgrows_cache(sim, count)
        for i in range(1, queue.run_count + 1):
            run = &queue.runs[i]
            if i + LEAD <= queue.run_count and prefetches:
                prefetch_lanes(sim, run)
            keys, count = queue.keys + (run - 1).end, run.end - (run - 1).end
            if run.lane < sim.gpu_count:
                _run_gpu(sim, &sim.gpus[run.lane], keys, keys + count)
            elif run.lane >= first_meeting:
                meet(sim, run.lane - first_meeting, keys, count)
            elif sim.gates == NULL:
                forward(sim, &sim.ports[run.lane - sim.gpu_count], keys, count)
            else:
                switch(sim, run.lane - sim.gpu_count, keys, count)
        close_window(queue)
    return 0


cdef int64_t receive(Sim* sim, const Event* events, int64_t count, int64_t safe) except -1 nogil:
    """File what another rank has sent. Return how many came before one that is too early."""
    cdef const Event* event
    cdef int64_t i
    for i in range(count):
        event = &events[i]
        prefetch(event + BATCH_LEAD, 1)
        if event.time < safe:
            return i
        if event.source & KIND_MASK == ARRIVAL:
            arrive(sim, event.lane, event, event.source, event.serial, event.time, event.tail)
        else:
            receive_credit(sim, event)
    return count


cdef inline int _run_gpu(Sim* sim, Gpu* gpu, const Key* key, const Key* end) except -1 nogil:
    """Run a GPU's events in the window, merged with the timers that they set within it."""
    cdef Queue* queue = &sim.queue
    cdef Event timer
    while key != end or queue.near_count:
        if queue.near_count and (key == end or comes_before(queue.near, key.event)):
            pop_near(queue, &timer)
            _fire(sim, gpu, &timer)
            continue
        if key.event.source & KIND_MASK != ARRIVAL:
            _fire(sim, gpu, key.event)
        elif key.event.dst == gpu.id:
            _deliver(sim, gpu, key.event)
        else:
            _pass_on(sim, gpu, key)
        key += 1
    return 0


cdef inline int _fire(Sim* sim, Gpu* gpu, const Event* timer) except -1 nogil:
    cdef uint32_t subject = timer.source & ~KIND_MASK
    if timer.source & KIND_MASK == RESUME:
        return resume(sim, &sim.instances[subject], timer.time)
    if timer.source & KIND_MASK == ACCESS:
        return end_accesses(sim, gpu, timer.time)
    if timer.source & KIND_MASK == EMIT:
        return emit(sim, gpu, subject)
    if timer.source & KIND_MASK == POST:
        return issue_posted(sim, gpu, timer.time)
    if timer.source & KIND_MASK == FINISH:
        if end_work(sim, &sim.instances[subject], timer.time):
            resume(sim, &sim.instances[subject], timer.time)
        return 0
    return tend_port(sim, timer)


cdef inline int _deliver(Sim* sim, Gpu* gpu, const Event* burst) except -1 nogil:
    record_delivery(sim, gpu, burst, burst.time)
    sim.writer = Writer(gpu=burst.src, number=burst.sequence, at=burst.time)
    if sim.flows.slots == NULL:
        return _land(sim, gpu, burst.size, burst.mark, burst.value, burst.time)
    _land(sim, gpu, burst.size, 0, 0, burst.time)
    cdef Flow* flow = check_in(sim, burst)
    cdef Held held
    while release(flow, &held):
        if held.mark:
            sim.writer.number = held.sequence
            _land(sim, gpu, 0, held.mark, held.value, burst.time)
    return 0


cdef inline int _land(
    Sim* sim, Gpu* gpu, int64_t size, uint32_t mark, int64_t value, int64_t now
) except -1 nogil:
    if mark & IS_LAST:
        mark &= ~IS_LAST
        note_landing(sim, gpu, now)
    if gpu.device != NULL:
        return land(sim, gpu, size, mark, value, now, False)
    return write_flag(sim, gpu, mark, value, now) if mark else 0


cdef inline int _pass_on(Sim* sim, const Gpu* gpu, const Key* key) except -1 nogil:
    if sim.gates != NULL:
        return pass_on(sim, gpu.lane, key.event)
    cdef uint32_t port = route(&sim.routers[gpu.lane], key.event)
    return forward(sim, &sim.ports[port], key, 1)
