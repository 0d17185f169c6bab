"""Credits: when a burst leaves a buffer, the port that sent it there hears of the room."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.event cimport CREDIT, Event
from eidola_par._core.links cimport post
from eidola_par._core.queue cimport reserve
from eidola_par._core.state cimport NONE, Entrance, Port, Router, Sim


cdef inline const Entrance* entrance_of(
    const Sim* sim, const Port* port, const Event* burst
) noexcept nogil:
    """The port that a burst came in by, given another of the same component."""
    return sim.entrances + ((port - sim.ports) + (<int64_t>burst.source - port.id))


cdef inline int return_credit(
    Sim* sim, const Port* port, const Event* burst, int64_t left_at
) except -1 nogil:
    return send_credit(sim, entrance_of(sim, port, burst), burst, left_at, port.id, port.serial)


cdef inline int send_credit(
    Sim* sim, const Entrance* entrance, const Event* burst, int64_t left_at, uint32_t source,
    uint32_t serial,
) except -1 nogil:
    cdef int64_t time = left_at + entrance.latency_ps
    cdef Event* credit
    if entrance.neighbour == NONE:
        credit = reserve(&sim.queue, time)
        sim.events += 1
    else:
        credit = post(&sim.outboxes[entrance.neighbour])
    credit.time = time
    credit.lane = entrance.lane
    credit.source = CREDIT | source
    credit.serial = serial
    credit.src = entrance.mate
    credit.size = burst.size
    credit.channel = burst.channel
    return 0


cdef inline uint32_t local_port(const Sim* sim, uint32_t component, uint32_t id) noexcept nogil:
    cdef const Router* router = &sim.routers[component]
    return router.first_port + (id - router.first_id)


cdef inline int receive_credit(Sim* sim, const Event* credit) except -1 nogil:
    """File one from another rank, which knows only the component and the port's id."""
    cdef Event* event = reserve(&sim.queue, credit.time)
    event[0] = credit[0]
    event.src = local_port(sim, credit.lane, credit.src)
    event.lane = sim.gates[event.src].lane
    sim.events += 1
    return 0
