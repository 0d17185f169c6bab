"""Flags: counters in a GPU's memory, each 0 until written, with the programs that wait."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.state cimport NONE, Flag, Flags, Gpu, Instance, Sim
from eidola_par._core.support cimport pair


cdef enum:
    FLAG_BYTES = 4  # as limits.FLAG_BYTES
    LINES = 1 << 28  # numbers from here on stand for cache lines of flags
    COUNTERS = 2 << 28  # and from here for the counters of `count_off`


cdef int init_flags(Flags* flags) except -1 nogil
cdef Flag* find_slot(Flags* flags, uint64_t key) except NULL nogil
cdef int enlist(Sim* sim, Instance* instance, uint32_t number, int64_t least) except -1 nogil
cdef int64_t change_flag(
    Sim* sim, Gpu* gpu, uint32_t mark, uint32_t number, int64_t value
) except -2 nogil
cdef int write_flag(Sim* sim, Gpu* gpu, uint32_t mark, int64_t value, int64_t now) except -1 nogil


cdef inline Flag* find_flag(Sim* sim, const Gpu* gpu, uint32_t number) except NULL nogil:
    return find_slot(&sim.flags, pair(gpu.lane + 1, number))


cdef inline void begin_wait(
    Instance* instance, uint32_t flag, int64_t target, int64_t now
) noexcept nogil:
    instance.flag = flag
    instance.target = target
    if instance.gpu.waiting == 0:
        instance.gpu.waiting_since = now
    instance.gpu.waiting += 1


cdef inline void end_wait(Instance* instance, int64_t now) noexcept nogil:
    instance.flag = NONE
    instance.origin = now
    instance.gpu.waiting -= 1
    if instance.gpu.waiting == 0:
        instance.gpu.wait_ps += now - instance.gpu.waiting_since
