"""Asks memory for what the next lanes of a window will touch. It changes no result.

On thousands of GPUs nearly every struct that an event reads is out of the cache, and one pointer
leads to the next. So a lane is visited several times before it runs, to follow one more each time.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.event cimport ARRIVAL, FINISH, FLAG_MASK, KIND_MASK, POST, RESUME, Event
from eidola_par._core.flags cimport home_of, probe
from eidola_par._core.ordering cimport Key
from eidola_par._core.queue cimport Run
from eidola_par._core.state cimport (
    NONE, TRACK_LISTS, Flag, Flags, Gpu, Instance, Port, Router, Sim,
)
from eidola_par._core.support cimport CHECKED, LINE_BYTES, lowest_bit, prefetch


cdef enum:
    CACHE_BYTES = 1 << 20  # about a core's own
    STEP = 2  # lanes between two visits to a GPU
    PORT_STEP = 6  # a port's lane is over sooner
    LEAD = 3 * PORT_STEP  # no visit of any kind may look further ahead
    MOST_EVENTS = 8  # of a lane; with more, it has its own state at hand for the rest
    MOST_PORTS = 2  # of a GPU
    MOST_FLAG_LINES = 4  # of a program


cdef inline bint outgrows_cache(const Sim* sim, int64_t events) noexcept nogil:
    """A window's events, and as many that it files, push the state out too."""
    return CHECKED or sim.state_bytes + 2 * events * sizeof(Event) > CACHE_BYTES


cdef inline void prefetch_lanes(const Sim* sim, const Run* run) noexcept nogil:
    """`run` is about to start, and at least LEAD more follow it."""
    cdef uint32_t gpus = sim.gpu_count
    if run.lane >= gpus:
        if run.lane - gpus < sim.port_count:
            _prefetch_ports(sim, run)
        else:
            _prefetch_meetings(sim, run)
        return
    if run[4 * STEP].lane < gpus:
        _first_visit(sim, run + 4 * STEP)
    if run[3 * STEP].lane < gpus:
        _second_visit(sim, run + 3 * STEP)
    if run[2 * STEP].lane < gpus:
        _third_visit(sim, run + 2 * STEP)
    if run[STEP].lane < gpus:
        _last_visit(sim, run + STEP)


cdef inline void note_flag(Instance* instance, const Flag* flag) noexcept nogil:
    """A program tends to wait for the same few flags again."""
    cdef uint64_t line = <uint64_t>(flag - instance.gpu.flags.slots) * sizeof(Flag) // LINE_BYTES
    cdef uint64_t others = instance.flag_lines
    if line >= 64 or others >> line & 1:
        return
    for _ in range(MOST_FLAG_LINES - 1):
        others &= others - 1
    instance.flag_lines = (0 if others else instance.flag_lines) | <uint64_t>1 << line


cdef inline void _prefetch_ports(const Sim* sim, const Run* run) noexcept nogil:
    cdef uint32_t number = run[3 * PORT_STEP].lane - sim.gpu_count
    if number < sim.port_count:
        prefetch(&sim.ports[number], 2)
        if sim.gates != NULL:
            prefetch(&sim.gates[number], 2)
    number = run[2 * PORT_STEP].lane - sim.gpu_count
    if number < sim.port_count:
        _far_end(sim, &sim.ports[number])
    number = run[PORT_STEP].lane - sim.gpu_count
    if number < sim.port_count:
        _far_routes(sim, &sim.ports[number])


cdef inline void _prefetch_meetings(const Sim* sim, const Run* run) noexcept nogil:
    """Its lane is slow, with an event for each member, so visits come only 4, 2 and 1 ahead."""
    cdef const Flags* meetings = _meetings_of(sim, run + 4)
    cdef const Flag* slot
    cdef int64_t i
    prefetch(meetings, 1)
    for i in range((run + 3).end, (run + 4).end):
        prefetch(sim.queue.keys[i].event, 2)
    meetings = _meetings_of(sim, run + 2)
    if meetings != NULL and meetings.slots != NULL:
        prefetch(home_of(meetings, sim.queue.keys[(run + 1).end].event.value), 1)
    meetings = _meetings_of(sim, run + 1)
    if meetings != NULL and meetings.slots != NULL:
        slot = probe(meetings, sim.queue.keys[run.end].event.value)
        prefetch(<void*>slot.value, 4)
        prefetch(&sim.routers[meetings - sim.meetings + sim.gpu_count], 1)


cdef inline const Flags* _meetings_of(const Sim* sim, const Run* run) noexcept nogil:
    """NULL for another kind of lane: those of a sparse window are in no order."""
    cdef int64_t place = <int64_t>run.lane - 2 * sim.gpu_count - sim.port_count
    return sim.meetings + place if place >= 0 else NULL


cdef inline void _first_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef const Key* key
    cdef uint32_t kind
    cdef int64_t i
    prefetch(&sim.gpus[run.lane], 3)
    prefetch(&sim.routers[run.lane], 1)
    for i in range((run - 1).end, _end(run)):
        key = &sim.queue.keys[i]
        prefetch(key.event, 1)
        kind = key.order & KIND_MASK
        if kind == RESUME or kind == FINISH:
            _instance(sim, &sim.instances[<uint32_t>key.order & ~KIND_MASK])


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
            prefetch(&sim.landed_at[key.event.src], 1)
        elif kind == RESUME:
            _flags_of(gpu, &sim.instances[<uint32_t>key.order & ~KIND_MASK])
        elif kind == POST:
            prefetch(gpu.first_posted, 1)
    prefetch(router.routes, 2)
    prefetch(&sim.ports[router.first_port], 2 * MOST_PORTS)
    if gpu.sent_count:
        prefetch(&gpu.sent[gpu.sent_count - 1], 1)
    if gpu.first_posted != NULL:
        prefetch(gpu.last_posted, 1)
    if gpu.device != NULL:
        prefetch(gpu.device, 6)
    if gpu.track != NULL:
        prefetch(gpu.track, 2)


cdef inline void _third_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef const Gpu* gpu = &sim.gpus[run.lane]
    cdef const Key* key
    cdef const Instance* waiter
    cdef int64_t i, first = sim.routers[run.lane].first_port
    for i in range((run - 1).end, _end(run)):
        key = &sim.queue.keys[i]
        if key.order & KIND_MASK == POST and gpu.first_posted != NULL:
            prefetch(gpu.first_posted.instance, 1 + (gpu.track != NULL))
            if i + 1 < run.end:
                prefetch(gpu.first_posted.next, 1)
        waiter = _waiter(sim, gpu, key)
        if waiter != NULL:
            _instance(sim, waiter)
    for i in range(first, min(first + MOST_PORTS, sim.port_count)):
        _far_end(sim, &sim.ports[i])
    for i in range(TRACK_LISTS if gpu.track != NULL else 0):
        prefetch(<void*>(<size_t>gpu.track.lists[i].room - 1), 2)


cdef inline void _last_visit(const Sim* sim, const Run* run) noexcept nogil:
    cdef const Gpu* gpu = &sim.gpus[run.lane]
    cdef const Instance* waiter
    cdef int64_t i, first = sim.routers[run.lane].first_port
    for i in range((run - 1).end, _end(run)):
        waiter = _waiter(sim, gpu, &sim.queue.keys[i])
        if waiter != NULL:
            _flags_of(gpu, waiter)
    for i in range(first, min(first + MOST_PORTS, sim.port_count)):
        _far_routes(sim, &sim.ports[i])


cdef inline const Instance* _waiter(const Sim* sim, const Gpu* gpu, const Key* key) noexcept nogil:
    """The program that an event is likely to wake, or NULL."""
    if key.order & KIND_MASK != ARRIVAL:
        return NULL
    cdef const Flag* flag = probe(&gpu.flags, key.event.mark & FLAG_MASK)
    return &sim.instances[flag.last_waiter] if flag.key and flag.last_waiter != NONE else NULL


cdef inline void _instance(const Sim* sim, const Instance* instance) noexcept nogil:
    prefetch(instance, 4)
    if sim.tracks != NULL:
        prefetch(&instance.since, 1)


cdef inline void _flags_of(const Gpu* gpu, const Instance* instance) noexcept nogil:
    cdef uint64_t lines = instance.flag_lines
    while lines:
        prefetch(<void*>(<size_t>gpu.flags.slots + lowest_bit(lines) * LINE_BYTES), 1)
        lines &= lines - 1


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
