"""Which port a component takes towards a GPU."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.base.limits cimport GPU_BITS, NONE
from eidola_par._core.base.support cimport mix, pair
from eidola_par._core.engine.event cimport COMBINES, NUMBER, PLANE_SHIFT, Event
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.ethernet.state cimport PSN_BITS
from eidola_par._core.network.state cimport FROM_HOSTS, EcmpGroup, Network, Route, Router


cdef const EcmpGroup* group_at(
    Sim* sim, const Router* router, const Event* burst, int64_t time
) noexcept nogil
cdef void note_stranded(Sim* sim, int64_t time, uint64_t ends) noexcept nogil
cdef int64_t choose_port(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil
cdef int64_t choose_lane(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil


cdef inline const EcmpGroup* find_group(
    const Router* router, const Event* burst, bint may_swerve
) noexcept nogil:
    cdef uint32_t dst = burst.dst | (burst.path >> PLANE_SHIFT) << GPU_BITS
    if burst.src - router.first_host < router.hosts and dst == burst.dst and may_swerve:
        dst |= FROM_HOSTS << GPU_BITS
    cdef Route* found = router.routes
    cdef uint32_t half, count = router.route_count
    while count > 1:
        half = count // 2
        if found[half].first_gpu <= dst:
            found += half
        count -= half

    cdef uint32_t choice = 0
    if found.period > 1:
        choice = burst.src if found.by_source else dst - found.first_gpu
        if found.stride > 1:
            choice //= found.stride
        if choice >= found.period:
            choice %= found.period
    return &found.groups[choice]


cdef inline uint32_t fixed_port(
    const Router* router, const EcmpGroup* group, const Event* burst
) noexcept nogil:
    """Among equal ports, a pair of GPUs always gets the same one, unless the path moves it on."""
    cdef uint32_t choice
    cdef uint64_t ends
    if group.width == 1:
        return router.first_port + group.first
    if router.spread:
        choice = burst.dst // router.spread % group.width
    elif router.is_ethernet:  # each queue pair hashes on its own, as does each entropy
        ends = pair(burst.src, burst.dst) ^ <uint64_t>(burst.path & NUMBER) << 32 + GPU_BITS
        ends ^= <uint64_t>(burst.sequence >> PSN_BITS) << GPU_BITS
        choice = (mix(router.salt, ends) >> 32) * group.width >> 32
        return router.first_port + group.ports[choice]
    else:
        choice = (mix(router.salt, pair(burst.src, burst.dst)) >> 32) * group.width >> 32
    if burst.path and not burst.path & COMBINES:
        choice = (choice + (burst.path & NUMBER)) % group.width
    return router.first_port + group.ports[choice]


cdef inline uint32_t route(Router* router, const Event* burst) noexcept nogil:
    """Return the port that a burst takes, in a run in which paths never change."""
    cdef uint64_t ends = (<uint64_t>burst.path << GPU_BITS | burst.src) << GPU_BITS | burst.dst
    if ends != router.recent_ends:
        router.recent_ends = ends
        router.recent_port = fixed_port(router, find_group(router, burst, True), burst)
    return router.recent_port


cdef inline bint runs_elsewhere(
    const Network* net, uint32_t component, int64_t port
) noexcept nogil:
    return net.routers[component].is_split and net.handovers[port].neighbour != NONE


cdef inline int64_t port_for(
    Sim* sim, uint32_t component, const Event* burst, int64_t now
) noexcept nogil:
    """Return NONE if the burst is cut off from its destination."""
    if sim.net.keeps_paths:
        return route(&sim.net.routers[component], burst)
    return choose_port(sim, component, burst, now)


cdef inline int64_t ethernet_port(
    Sim* sim, uint32_t component, const Event* packet, int64_t now
) noexcept nogil:
    """As `port_for`, but the packets of one path may differ in their entropy."""
    cdef const Router* router = &sim.net.routers[component]
    if sim.net.keeps_paths:
        return fixed_port(router, find_group(router, packet, True), packet)
    return choose_port(sim, component, packet, now)
