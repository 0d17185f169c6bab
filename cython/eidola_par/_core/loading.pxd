from libc.stdint cimport int64_t

from eidola_par._core.state cimport Sim


cdef build_gpus(Sim* sim, const int64_t[:] ids)
cdef cast_roles(
    Sim* sim, const int64_t[:, :] rows, const double[:] slowdowns, const int64_t[::1] peers
)
cdef load_programs(
    Sim* sim, const int64_t[:, ::1] operations, const int64_t[:, ::1] terms,
    const int64_t[::1] tables, const int64_t[:, :] instances,
)
cdef room_for_stamps(Sim* sim, const int64_t[:] counts)
cdef start_eidolons(Sim* sim, int64_t instance_count)
