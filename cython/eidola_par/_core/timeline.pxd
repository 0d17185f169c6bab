"""A run's timeline: what each program did and who woke it, and its writes.

Each GPU has the same number of rows, so where recording stops does not depend on the partition.
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uint16_t, uint32_t

from eidola_par._core.state cimport LANDINGS, SPANS, Gpu, Instance, Sim, Track, Write


cdef struct Span:  # this and the next two are as images.TRACK_ROWS
    int64_t start, end, by, by_at
    int32_t program, workgroup, by_gpu
    int8_t activity

cdef struct Sending:
    int64_t put_at, sent_at, size
    int32_t program, dst
    uint32_t serial
    int32_t meeting
    uint16_t path

cdef struct Landing:
    int64_t time
    int32_t src
    uint32_t serial


cdef int begin_timeline(Sim* sim, int64_t rows) except -1
cdef void* add_row(Sim* sim, Track* track, int which) except NULL nogil
cdef int note_span(Sim* sim, Instance* instance, int64_t now) except -1 nogil
cdef int note_write(
    Sim* sim, const Instance* instance, const Write* write, int64_t now
) except -1 nogil
cdef int note_landing(Sim* sim, Gpu* gpu, int64_t now) except -1 nogil


cdef inline int64_t row_bytes(int which) noexcept nogil:
    if which == SPANS:
        return sizeof(Span)
    return sizeof(Landing) if which == LANDINGS else sizeof(Sending)
