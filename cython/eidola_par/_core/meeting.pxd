"""Reduction and multicast in a switch."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.event cimport Event
from eidola_par._core.ordering cimport Key
from eidola_par._core.state cimport Meeting, Sim


cdef int meet(Sim* sim, uint32_t component, const Key* keys, int64_t count) except -1 nogil
cdef Meeting* seat(Sim* sim, uint32_t component, const Event* burst) except NULL nogil
