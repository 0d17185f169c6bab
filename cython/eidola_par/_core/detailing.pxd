"""Builds a rank's detailed GPUs from arrays, and reads their counters back."""

from libc.stdint cimport int64_t

from eidola_par._core.state cimport Sim


cdef build_devices(Sim* sim, model, const int64_t[:, :] kernels)
cdef void free_devices(Sim* sim) noexcept
cdef workgroup_counters(const Sim* sim, int64_t instance_count)
