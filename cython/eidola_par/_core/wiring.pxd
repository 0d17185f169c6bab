from eidola_par._core.state cimport Sim


cdef build_fabric(Sim* sim, fabric, seed, bint has_flags)
cdef void free_fabric(Sim* sim) noexcept
cdef port_counters(const Sim* sim)
