"""A run's timeline: what each program did and who woke it, its writes, and the ports' load."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from eidola_par._core.arena cimport take_block
from eidola_par._core.event cimport IS_SIGNAL, MEETS
from eidola_par._core.state cimport (
    LANDINGS,
    NONE,
    SAMPLES,
    SPANS,
    TRACK_LISTS,
    WRITES,
    Gpu,
    Instance,
    Page,
    Port,
    Rows,
    Samples,
    Sim,
    Track,
    Write,
)
from eidola_par._core.support cimport LINE_BYTES, NEVER, allocate_table, prefetch

import numpy as np

from eidola_par._core.images import TRACK_ROWS


cdef enum:
    LAUNCH = 0  # as images.Activity
    FIRST_SHIFT = 10
    FIRST_PAGE_BITS = 8
    LARGEST_PAGE_BITS = 12


cdef int begin_timeline(Sim* sim, int64_t rows) except -1:
    cdef int64_t i
    sim.tracks = <Track*>allocate_table(sim.gpu_count, sizeof(Track))
    for i in range(sim.gpu_count):
        sim.tracks[i].rows_left = rows
        sim.tracks[i].full_at = NEVER
        sim.gpus[i].track = &sim.tracks[i]
    sim.samples = <Samples*>allocate_table(sim.port_count, sizeof(Samples))
    for i in range(sim.port_count):
        sim.samples[i].shift = FIRST_SHIFT
        sim.ports[i].samples = &sim.samples[i]
        sim.ports[i].sample_at = 1 << FIRST_SHIFT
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
    cdef Rows* rows = &track.lists[which]
    if rows.room_end - rows.room < row_bytes(which):
        _add_page(sim, rows)
    track.counts[which] += 1
    rows.room += row_bytes(which)
    return rows.room - row_bytes(which)


cdef int _add_page(Sim* sim, Rows* rows) except -1 nogil:
    cdef int bits = FIRST_PAGE_BITS
    if rows.last != NULL:
        bits = min(rows.last.bits + 1, <int64_t>LARGEST_PAGE_BITS)
    cdef Page* page = <Page*>take_block(&sim.arena, bits)
    page[0] = Page(next=NULL, bits=bits)
    if rows.last == NULL:
        rows.first = page
    else:
        rows.last.next = page
    rows.last = page
    rows.room = <char*>(page + 1)
    rows.room_end = <char*>page + (1 << bits)
    return 0


cdef void sample_load(Port* port, int64_t duration) noexcept nogil:
    """Note its busy time so far at even steps, which double whenever they run out."""
    cdef Samples* samples = port.samples
    cdef int i
    while port.sample_at <= port.free_at:
        if samples.count == SAMPLES:
            for i in range(SAMPLES // 2):
                samples.busy_ps[i] = samples.busy_ps[2 * i + 1]
            samples.count = SAMPLES // 2
            samples.shift += 1
        else:
            samples.busy_ps[samples.count] = port.busy_ps - min(
                duration, port.free_at - port.sample_at
            )
            samples.count += 1
        port.sample_at = (samples.count + 1) << samples.shift


cdef track_counters(const Sim* sim):
    counters = np.empty((1 + TRACK_LISTS, sim.gpu_count), np.int64)
    cdef int64_t[:, ::1] out = counters
    cdef int64_t i, j
    for i in range(sim.gpu_count):
        for j in range(TRACK_LISTS):
            out[j, i] = sim.tracks[i].counts[j]
        out[TRACK_LISTS, i] = sim.tracks[i].full_at
    return counters[:TRACK_LISTS], counters[TRACK_LISTS]


cdef track_columns(const Sim* sim, int which, int64_t first, int64_t end, bint last_only):
    cdef const Track* track
    cdef const Page* page
    cdef int64_t i, count, done = 0, total = 0, size = row_bytes(which)
    for i in range(first, end):
        count = sim.tracks[i].counts[which]
        total += min(count, 1) if last_only else count
    fields = TRACK_ROWS[which].fields
    assert TRACK_ROWS[which].itemsize == size
    columns = {name: np.empty(total, kind) for name, (kind, _) in fields.items()}
    cdef const int64_t[:, ::1] layout = np.array(
        [(fields[name][1], own.itemsize, own.ctypes.data) for name, own in columns.items()]
    )
    for i in range(first, end):
        track = &sim.tracks[i]
        page = track.lists[which].first
        if last_only and page != NULL:
            _transpose(track.lists[which].room - size, size, 1, layout, done)
            done += 1
        while page != NULL and not last_only:
            prefetch(page.next, (1 << LARGEST_PAGE_BITS) // LINE_BYTES)
            count = rows_on(page, track, which)
            _transpose(<const char*>(page + 1), size, count, layout, done)
            done += count
            page = page.next
    return columns


cdef void _transpose(
    const char* rows, int64_t size, int64_t count, const int64_t[:, ::1] layout, int64_t done
) noexcept:
    """`layout` has, for each column, its place in a row, its width and its array's address."""
    cdef const char* field
    cdef char* out
    cdef int64_t i, column, width
    for column in range(layout.shape[0]):
        field, width = rows + layout[column, 0], layout[column, 1]
        out = <char*>layout[column, 2] + done * width
        for i in range(count):
            if width == 8:
                (<int64_t*>out)[i] = (<int64_t*>(field + i * size))[0]
            elif width == 4:
                (<int32_t*>out)[i] = (<int32_t*>(field + i * size))[0]
            elif width == 2:
                (<int16_t*>out)[i] = (<int16_t*>(field + i * size))[0]
            else:
                (<int8_t*>out)[i] = (<int8_t*>(field + i * size))[0]


cdef load_samples(const Sim* sim):
    cdef int64_t count = sim.port_count * (2 + SAMPLES)
    words = np.array(<int64_t[:count]><int64_t*>sim.samples) if count else np.empty(0, int)
    return words.reshape(-1, 2 + SAMPLES)
