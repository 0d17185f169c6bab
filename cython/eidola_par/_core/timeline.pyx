"""A run's timeline: what each program did and who woke it, and its writes."""

from libc.stdint cimport int64_t

from eidola_par._core.event cimport IS_SIGNAL, MEETS
from eidola_par._core.pages cimport append_row
from eidola_par._core.state cimport (
    LANDINGS, NONE, ROW_WORDS, SPANS, TRACK_LISTS, WRITES, Gpu, Instance, Sim, Track, Write,
)
from eidola_par._core.support cimport NEVER, allocate_table


cdef enum:
    LAUNCH = 0  # as images.Activity


cdef int begin_timeline(Sim* sim, int64_t rows) except -1:
    cdef int64_t i
    for i in range(TRACK_LISTS):  # checkpoints save rows by the page, and restore them one by one
        if row_bytes(i) > 4 * ROW_WORDS or row_bytes(i) % 8:
            raise AssertionError("a row must be whole words of 64 bits, and fit in ROW_WORDS")
    sim.tracks = <Track*>allocate_table(sim.gpu_count, sizeof(Track))
    for i in range(sim.gpu_count):
        sim.tracks[i].rows_left = rows
        sim.tracks[i].full_at = NEVER
        sim.gpus[i].track = &sim.tracks[i]
    return 0


cdef int note_span(Sim* sim, Instance* instance, int64_t now) except -1 nogil:
    """A program goes on. Note what it did since it stopped."""
    cdef Track* track = instance.gpu.track
    cdef Span* last = <Span*>track.lists[SPANS].room - 1 if track.counts[SPANS] else NULL
    cdef Span span = Span(
        start=instance.since,
        end=now,
        by=instance.waker.number,
        by_at=instance.waker.at,
        program=instance.number,
        workgroup=NONE if instance.workgroup == NULL else instance.workgroup.number,
        by_gpu=instance.waker.gpu,
        activity=instance.activity,
    )
    instance.since = now
    instance.waker.gpu = instance.waker.number = instance.waker.at = NONE
    if span.start == now and (span.activity != LAUNCH or span.by == NONE):
        return 0
    if (
        last != NULL
        and span.by == NONE == last.by
        and last.program == span.program
        and last.activity == span.activity
        and last.end == span.start
    ):
        last.end = now
    elif _spend_row(track, now):
        (<Span*>add_row(sim, track, SPANS))[0] = span
    return 0


cdef int note_write(
    Sim* sim, const Instance* instance, const Write* write, int64_t now
) except -1 nogil:
    """It has just been given to a port."""
    if _spend_row(instance.gpu.track, now):
        (<Sending*>add_row(sim, instance.gpu.track, WRITES))[0] = Sending(
            put_at=write.put_at,
            sent_at=now,
            size=NONE if write.mark & IS_SIGNAL else write.size,
            program=instance.number,
            dst=write.dst,
            serial=sim.last_serial,
            meeting=write.value if write.path & MEETS else NONE,
            path=write.path,
        )
    return 0


cdef int note_landing(Sim* sim, Gpu* gpu, int64_t now) except -1 nogil:
    if _spend_row(gpu.track, now):
        (<Landing*>add_row(sim, gpu.track, LANDINGS))[0] = Landing(
            time=now, src=sim.writer.gpu, serial=sim.writer.number
        )
    return 0


cdef inline bint _spend_row(Track* track, int64_t now) noexcept nogil:
    if track.rows_left == 0:
        track.full_at = min(track.full_at, now)
        return False
    track.rows_left -= 1
    return True


cdef void* add_row(Sim* sim, Track* track, int which) except NULL nogil:
    """Return its place, for the caller to fill."""
    track.counts[which] += 1
    return append_row(sim, &track.lists[which], row_bytes(which))
