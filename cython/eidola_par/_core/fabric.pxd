"""Ports: unbounded FIFO queues, so a burst's departure is known when it joins one."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from eidola_par._core.event cimport Event
from eidola_par._core.ordering cimport Key
from eidola_par._core.state cimport Gpu, Port, Sim


cdef struct Write:
    uint32_t dst
    uint32_t mark
    int32_t value
    int64_t size
    int64_t burst_bytes  # rounded down to whole packets, and at least one


cdef int64_t send(Sim* sim, Gpu* gpu, const Write* write, int64_t now) except -1 nogil
cdef int emit(Sim* sim, Gpu* gpu, int64_t transfer) except -1 nogil
cdef int forward(Sim* sim, Port* port, const Key* keys, int64_t count) except -1 nogil
cdef int receive(Sim* sim, const Event* bursts, int64_t count) except -1 nogil
