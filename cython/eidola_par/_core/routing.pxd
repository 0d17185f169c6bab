"""Which port a component takes towards a GPU."""

from libc.stdint cimport uint32_t, uint64_t

from eidola_par._core.state cimport Route, Router
from eidola_par._core.support cimport mix, pair


cdef inline uint32_t route(Router* router, uint32_t src, uint32_t dst) noexcept nogil:
    """Return the port. Among equals, a pair of GPUs always gets the same one (ECMP)."""
    cdef uint64_t flow = pair(src, dst)
    if flow == router.recent_flow:
        return router.recent_port

    cdef Route* found = router.routes
    cdef uint32_t half, count = router.route_count
    while count > 1:
        half = count // 2
        if found[half].first_gpu <= dst:
            found += half
        count -= half

    cdef uint32_t choice = 0
    if found.period > 1:
        choice = dst - found.first_gpu
        if found.stride > 1:
            choice //= found.stride
        if choice >= found.period:
            choice %= found.period
    if found.width > 1:
        choice = choice * found.width + ((mix(router.salt, flow) >> 32) * found.width >> 32)
    router.recent_flow = flow
    router.recent_port = found.ports[choice]
    return router.recent_port
