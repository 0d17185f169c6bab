"""Flags: counters in a GPU's memory, each 0 until written, with the programs that wait."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.state cimport Flag, Flags, Gpu, Instance, Sim


cdef int init_flags(Flags* flags) except -1 nogil
cdef Flag* find_flag(Flags* flags, const Gpu* gpu, uint32_t number) except NULL nogil
cdef int write_flag(Sim* sim, Gpu* gpu, uint32_t mark, int64_t value, int64_t now) except -1 nogil
cdef int must_wait(
    Sim* sim, Instance* instance, uint32_t number, int64_t target, int64_t now
) except -1 nogil
