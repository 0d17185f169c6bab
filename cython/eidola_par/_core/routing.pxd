"""Which port a component takes towards a GPU."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.event cimport MEETS, NUMBER, PLANE_SHIFT, Event
from eidola_par._core.state cimport Route, Router, Sim, Way
from eidola_par._core.support cimport mix, pair


cdef enum:
    GPU_BITS = 20  # as limits.MAX_GPUS: each plane's routes begin at a multiple of that
    FROM_HOSTS = 2  # as images.FROM_HOSTS


cdef const Way* way_at(
    Sim* sim, const Router* router, const Event* burst, int64_t time
) noexcept nogil
cdef int64_t choose_port(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil
cdef int64_t choose_lane(
    Sim* sim, uint32_t component, const Event* burst, int64_t time
) noexcept nogil


cdef inline const Way* find_way(const Router* router, const Event* burst) noexcept nogil:
    cdef uint32_t dst = burst.dst | (burst.path >> PLANE_SHIFT) << GPU_BITS
    if burst.src - router.first_host < router.hosts and dst == burst.dst:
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
    return &found.ways[choice]


cdef inline uint32_t fixed_port(
    const Router* router, const Way* way, const Event* burst
) noexcept nogil:
    """Among equal ports, a pair of GPUs always gets the same one, unless the path moves it on."""
    cdef uint32_t choice
    if way.width == 1:
        return router.first_port + way.first
    if router.spread:
        choice = burst.dst // router.spread % way.width
    else:
        choice = (mix(router.salt, pair(burst.src, burst.dst)) >> 32) * way.width >> 32
    if burst.path and not burst.path & MEETS:
        choice = (choice + (burst.path & NUMBER)) % way.width
    return router.first_port + way.ports[choice]


cdef inline uint32_t route(Router* router, const Event* burst) noexcept nogil:
    """For a run in which paths never change."""
    cdef uint64_t flow = (<uint64_t>burst.path << GPU_BITS | burst.src) << GPU_BITS | burst.dst
    if flow != router.recent_flow:
        router.recent_flow = flow
        router.recent_port = fixed_port(router, find_way(router, burst), burst)
    return router.recent_port
