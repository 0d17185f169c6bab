"""Ports with real queues: credits, arbitration, changing paths and changing links."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.event cimport Event
from eidola_par._core.ordering cimport Key
from eidola_par._core.state cimport Instance, Sim, Write


cdef int submit(Sim* sim, Instance* instance, const Write* write, int64_t now) except -1 nogil
cdef int switch(Sim* sim, uint32_t port, const Key* keys, int64_t count) except -1 nogil
cdef int pass_on(Sim* sim, uint32_t component, Event* burst) except -1 nogil
cdef int tend_port(Sim* sim, const Event* event) except -1 nogil
