from libc.stdint cimport int64_t

from eidola_par._core.state cimport Port, Sim


cdef begin_sampling(Sim* sim)
cdef void sample_load(Port* port, int64_t duration) noexcept nogil
cdef load_samples(const Sim* sim)
