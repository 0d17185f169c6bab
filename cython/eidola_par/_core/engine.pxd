from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.state cimport Link, Route, Sim


cdef class Engine:
    cdef Sim sim
    cdef Link* links
    cdef Route* routes
    cdef uint32_t* choices
    cdef int64_t port_count
    cdef int64_t outbox_count
    cdef int64_t instance_count
    cdef object programs  # keeps alive the arrays that `sim` points into
