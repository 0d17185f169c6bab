"""Which port a component takes towards a GPU."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.event cimport Event
from eidola_par._core.state cimport Route, Router, Sim, Way
from eidola_par._core.support cimport mix, pair


cdef const Way* way_at(
    Sim* sim, const Router* router, const Event* burst, int64_t time
) noexcept nogil
cdef int64_t choose_port(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil
cdef int64_t choose_lane(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil


cdef inline const Way* find_way(const Router* router, uint32_t src, uint32_t dst) noexcept nogil:
    cdef Route* found = router.routes
    cdef uint32_t half, count = router.route_count
    while count > 1:
        half = count // 2
        if found[half].first_gpu <= dst:
            found += half
        count -= half

    cdef uint32_t choice = 0
    if found.period > 1:
        choice = src if found.by_source else dst - found.first_gpu
        if found.stride > 1:
            choice //= found.stride
        if choice >= found.period:
            choice %= found.period
    return &found.ways[choice]


cdef inline uint32_t fixed_port(
    const Router* router, const Way* way, uint32_t src, uint32_t dst
) noexcept nogil:
    """Among equal ports, a pair of GPUs always gets the same one."""
    cdef uint32_t choice
    if way.width == 1:
        return router.first_port + way.first
    if router.spread:
        choice = dst // router.spread % way.width
    else:
        choice = (mix(router.salt, pair(src, dst)) >> 32) * way.width >> 32
    return router.first_port + way.ports[choice]


cdef inline uint32_t route(Router* router, uint32_t src, uint32_t dst) noexcept nogil:
    """For a run in which paths never change."""
    cdef uint64_t flow = pair(src, dst)
    if flow != router.recent_flow:
        router.recent_flow = flow
        router.recent_port = fixed_port(router, find_way(router, src, dst), src, dst)
    return router.recent_port
