"""The event loop of one rank. It knows nothing of MPI."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.base.support cimport fail_on_unknown, prefetch
from eidola_par._core.engine.event cimport (
    ACCESS, ARRIVAL, CONTROL, EMIT, ENDING, FINISH, JOINING, KIND_MASK, POST, RESUME, SERVE, WAKE,
    Event, comes_before,
)
from eidola_par._core.engine.ordering cimport Key
from eidola_par._core.engine.prefetch cimport LEAD, outgrows_cache, prefetch_lanes
from eidola_par._core.engine.queue cimport (
    EventQueue, LaneEvents, close_window, open_window, pop_near,
)
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.ethernet.sender cimport wake_host
from eidola_par._core.ethernet.switch cimport run_switch, switch_at_gpu
from eidola_par._core.flows.flow cimport run_flow
from eidola_par._core.flows.members cimport take_ending
from eidola_par._core.flows.notices cimport accept_notice
from eidola_par._core.flows.sharing cimport share_port
from eidola_par._core.flows.state cimport Notice
from eidola_par._core.gpu.contention cimport end_work
from eidola_par._core.gpu.device cimport end_accesses
from eidola_par._core.gpu.state cimport Gpu
from eidola_par._core.network.fifo_port cimport emit, forward
from eidola_par._core.network.flow_control cimport receive_control
from eidola_par._core.network.link cimport arrive
from eidola_par._core.network.queued_port cimport handle_port_event, pass_on, switch
from eidola_par._core.network.reduction cimport combine
from eidola_par._core.network.routing cimport route
from eidola_par._core.program.interpreter cimport resume
from eidola_par._core.transport.policy cimport receive_packet
from eidola_par._core.transport.proxy cimport issue_posted


cdef enum:
    BATCH_LEAD = 32  # events to prefetch a batch by: it was not written through this cache


cdef int advance(Sim* sim, int64_t horizon, int64_t event_budget) except -1 nogil:
    """Run the events below `horizon`. Stop early, between windows, once the budget is spent."""
    cdef EventQueue* queue = &sim.queue
    cdef const LaneEvents* run
    cdef const Key* keys
    cdef int64_t i, count
    cdef uint32_t first_reduction = sim.gpu_count + sim.net.port_count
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
            elif run.lane >= first_reduction:
                _run_later_lane(sim, run.lane, keys, count)
            elif not sim.net.has_queues:
                forward(sim, &sim.net.ports[run.lane - sim.gpu_count], keys, count)
            else:
                switch(sim, run.lane - sim.gpu_count, keys, count)
        close_window(queue)
    return 0


cdef int64_t receive(Sim* sim, const Event* events, int64_t count, int64_t safe) except -1 nogil:
    """File what another rank has sent. Return how many came before one that is too early."""
    cdef const Event* event
    cdef int64_t i, time
    for i in range(count):
        event = &events[i]
        prefetch(event + BATCH_LEAD, 1)
        time = event.time
        if event.source & KIND_MASK == ARRIVAL:
            time = arrive(sim, event.lane, event, event.source, event.serial, time, event.tail)
        elif event.source & KIND_MASK == CONTROL:
            receive_control(sim, event)
        elif JOINING <= event.source & KIND_MASK <= ENDING and sim.flows.epoch_ps:
            accept_notice(sim, <const Notice*>event, sim.flows.places[event.lane])
        else:
            fail_on_unknown("kind of event between ranks", event.source & KIND_MASK)
        if time < safe:
            return i
    return count


cdef inline int _run_later_lane(
    Sim* sim, uint32_t lane, const Key* keys, int64_t count
) except -1 nogil:
    cdef int64_t place = <int64_t>lane - sim.flows.first_lane
    cdef uint32_t component = lane - sim.gpu_count - sim.net.port_count
    if place < 0 and sim.net.routers[component].is_ethernet:
        return run_switch(sim, component, keys, count)
    if place < 0:
        return combine(sim, component, keys, count)
    if place < sim.flows.flow_count:
        return run_flow(sim, &sim.flows.flows[place], keys, count)
    return share_port(sim, &sim.flows.ports[place - sim.flows.flow_count], keys, count)


cdef inline int _run_gpu(Sim* sim, Gpu* gpu, const Key* key, const Key* end) except -1 nogil:
    """Run a GPU's events in the window, merged with the timers that they set within it."""
    cdef EventQueue* queue = &sim.queue
    cdef Event timer
    while key != end or queue.near_count:
        if queue.near_count and (key == end or comes_before(queue.near, key.event)):
            pop_near(queue, &timer)
            _fire(sim, gpu, &timer)
            continue
        if key.event.source & KIND_MASK != ARRIVAL:
            _fire(sim, gpu, key.event)
        elif key.event.dst == gpu.id:
            receive_packet(sim, gpu, key.event)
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
    if timer.source & KIND_MASK == ENDING:
        return take_ending(sim, gpu, <const Notice*>timer)
    if timer.source & KIND_MASK == WAKE:
        return wake_host(sim, gpu, timer)
    if timer.source & KIND_MASK == SERVE or timer.source & KIND_MASK == CONTROL:
        return handle_port_event(sim, timer)
    return fail_on_unknown("kind of event", timer.source & KIND_MASK)


cdef inline int _pass_on(Sim* sim, const Gpu* gpu, const Key* key) except -1 nogil:
    if sim.net.routers[gpu.lane].is_ethernet:
        return switch_at_gpu(sim, gpu.lane, key.event)
    if sim.net.has_queues:
        return pass_on(sim, gpu.lane, key.event)
    cdef uint32_t port = route(&sim.net.routers[gpu.lane], key.event)
    return forward(sim, &sim.net.ports[port], key, 1)
