"""Asks memory for what the next lanes of a window will touch. It changes no result.

On thousands of GPUs nearly every struct that an event reads is out of the cache, and one pointer
leads to the next. So a lane is visited three times before it runs, to follow one more each time.
"""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.event cimport ARRIVAL, FINISH, FLAG_MASK, KIND_MASK, POST, RESUME, Event
from eidola_par._core.flags cimport home_of
from eidola_par._core.ordering cimport Key
from eidola_par._core.queue cimport Run
from eidola_par._core.state cimport NONE, Flag, Gpu, Instance, Port, Router, Sim
from eidola_par._core.support cimport prefetch


cdef enum:
    STEP = 3  # lanes between two visits
    LEAD = 3 * STEP
    MOST_EVENTS = 4  # of a lane; with more, it has its own state at hand for the rest
    MOST_PORTS = 2  # of a GPU
    FLAG_LINES = 4  # a table that has no more is fetched whole


cdef inline void prefetch_lanes(const Sim* sim, const Run* run) noexcept nogil:
    """`run` is about to start, and at least LEAD more follow it."""
    cdef uint32_t gpus = sim.gpu_count, ports = sim.port_count
    cdef const Run* ahead = run + 3 * STEP
    if ahead.lane < gpus:
        _first_visit(sim, ahead)
    elif ahead.lane - gpus < ports:
        prefetch(&sim.ports[ahead.lane - gpus], 2)
        prefetch(sim.queue.keys[(ahead - 1).end].event, 1)
        if sim.gates != NULL:
            prefetch(&sim.gates[ahead.lane - gpus], 2)

    ahead = run + 2 * STEP
    if ahead.lane < gpus:
        _second_visit(sim, ahead)
    elif ahead.lane - gpus < ports:
        _far_end(sim, &sim.ports[ahead.lane - gpus])

    ahead = run + STEP
    if ahead.lane < gpus:
        _third_visit(sim, ahead)
    elif ahead.lane - gpus < ports:
        _far_routes(sim, &sim.ports[ahead.lane - gpus])


cdef inline void _first_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef int64_t i
    prefetch(&sim.gpus[run.lane], 3)
    prefetch(&sim.routers[run.lane], 1)
    for i in range((run - 1).end, _end(run)):
        prefetch(sim.queue.keys[i].event, 1)


cdef inline void _second_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef const Gpu* gpu = &sim.gpus[run.lane]
    cdef const Router* router = &sim.routers[run.lane]
    cdef const Key* key
    cdef uint32_t kind
    cdef int64_t i
    for i in range((run - 1).end, _end(run)):
        key = &sim.queue.keys[i]
        kind = key.order & KIND_MASK
        if kind == ARRIVAL:
            prefetch(home_of(&gpu.flags, key.event.mark & FLAG_MASK), 1)
        elif kind == RESUME or kind == FINISH:
            prefetch(&sim.instances[<uint32_t>key.order & ~KIND_MASK], 4)
        elif kind == POST:
            prefetch(gpu.first_posted, 1)
    prefetch(router.routes, 2)
    prefetch(&sim.ports[router.first_port], 2 * MOST_PORTS)
    if gpu.sent_count:
        prefetch(&gpu.sent[gpu.sent_count - 1], 1)
    if gpu.device != NULL:
        prefetch(gpu.device, 5)
    if gpu.track != NULL:
        prefetch(gpu.track, 2)


cdef inline void _third_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef const Gpu* gpu = &sim.gpus[run.lane]
    cdef const Key* key
    cdef const Flag* flag
    cdef const Instance* instance
    cdef uint32_t kind
    cdef int64_t i
    for i in range((run - 1).end, _end(run)):
        key = &sim.queue.keys[i]
        kind = key.order & KIND_MASK
        if kind == ARRIVAL:
            flag = home_of(&gpu.flags, key.event.mark & FLAG_MASK)
            if flag.key and flag.last_waiter != NONE:
                prefetch(&sim.instances[flag.last_waiter], 4)
        elif kind == RESUME:
            instance = &sim.instances[<uint32_t>key.order & ~KIND_MASK]
            prefetch(instance.next, 2)
        elif kind == POST and gpu.first_posted != NULL:
            prefetch(gpu.first_posted.instance, 1)
    if gpu.track != NULL:
        for i in range(3):
            prefetch(gpu.track.lists[i].room - 1, 2)


cdef inline int64_t _end(const Run* run) noexcept nogil:
    return min(run.end, (run - 1).end + MOST_EVENTS)


cdef inline void _far_end(const Sim* sim, const Port* port) noexcept nogil:
    if port.neighbour != NONE:
        return
    if port.far < sim.gpu_count:
        prefetch(&sim.gpus[port.far], 1)
    else:
        prefetch(&sim.routers[port.far], 1)


cdef inline void _far_routes(const Sim* sim, const Port* port) noexcept nogil:
    if port.neighbour == NONE and port.far >= sim.gpu_count:
        prefetch(sim.routers[port.far].routes, 2)
