"""What waits at a port: a line for each input and virtual channel, served in turn."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.arena cimport Arena
from eidola_par._core.state cimport Channel, Gate, Lines, Waiting


cdef enum:
    PORT_BITS = 24  # limits.MAX_PORTS fits, with a number to spare


cdef int init_lines(Lines* lines, Arena* arena) except -1 nogil
cdef int add_channels(Gate* gate, uint32_t count, int64_t credits) except -1 nogil
cdef Waiting* join_line(Lines* lines, Channel* channel, uint64_t key) except NULL nogil
cdef void end_turn(Lines* lines, Channel* channel, bint is_done) noexcept nogil


cdef inline Waiting* next_in_turn(const Channel* channel) noexcept nogil:
    return channel.last.next.first


cdef inline uint64_t line_key(uint32_t channel, uint32_t port, uint32_t source) noexcept nogil:
    return (<uint64_t>channel << PORT_BITS | port) << PORT_BITS | source
