"""Saves and restores what a run has recorded so far."""

from libc.stdint cimport int64_t

from eidola_par._core.base.support cimport allocate
from eidola_par._core.base.words cimport Words
from eidola_par._core.engine.records cimport (
    PROFILE_RECORD, SAMPLES_RECORD, TRACK_RECORD, TRAFFIC_RECORD, Restorer, Saver,
    begin_port_record, begin_record, local_gpu, put_bytes, take_bytes, take_port,
)
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.network.routing cimport runs_elsewhere
from eidola_par._core.record.counters cimport add_to_profile
from eidola_par._core.record.pages cimport Reader, begin_reading, read_page
from eidola_par._core.record.state cimport (
    TRACK_LISTS, ProfileRow, Samples, Track, Traffic, TrafficEntry,
)
from eidola_par._core.record.timeline cimport add_row, row_bytes


cdef int save_recording(Saver* saver) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef Words* words = &saver.words
    cdef const Traffic* traffic
    cdef const ProfileRow* row
    cdef int64_t i
    for i in range(sim.gpu_count):
        traffic = &sim.gpus[i].traffic
        put_bytes(begin_record(saver, i, TRAFFIC_RECORD), traffic, sizeof(Traffic))
        put_bytes(words, traffic.entries, traffic.count * sizeof(TrafficEntry))
        if sim.record.tracks != NULL:
            _save_track(begin_record(saver, i, TRACK_RECORD), &sim.record.tracks[i])
    for i in range(sim.record.profile.count):
        row = &sim.record.profile.rows[i]
        begin_record(saver, local_gpu(sim, row.src), PROFILE_RECORD)
        put_bytes(words, row, sizeof(ProfileRow))
    for i in range(sim.net.port_count if sim.record.samples != NULL else 0):
        if not runs_elsewhere(&sim.net, saver.owners[i], i):
            begin_port_record(saver, i, SAMPLES_RECORD)
            put_bytes(words, &sim.record.samples[i], sizeof(Samples))
    return 0


cdef int restore_recording(Restorer* restorer, int64_t kind) except -1 nogil:
    """Return whether the record is of one of this folder's kinds."""
    cdef Sim* sim = restorer.sim
    cdef ProfileRow row
    cdef int64_t port
    if kind == TRAFFIC_RECORD:
        _restore_traffic(&restorer.words, &sim.gpus[restorer.component].traffic)
    elif kind == PROFILE_RECORD:
        take_bytes(&restorer.words, &row, sizeof(ProfileRow))
        add_to_profile(sim, row)
    elif kind == TRACK_RECORD and sim.record.tracks != NULL:
        _restore_track(restorer, &sim.record.tracks[restorer.component])
    elif kind == SAMPLES_RECORD and sim.record.samples != NULL:
        port = take_port(restorer)
        if not runs_elsewhere(&sim.net, restorer.component, port):
            take_bytes(&restorer.words, &sim.record.samples[port], sizeof(Samples))
    else:
        return False
    return True


cdef int _restore_traffic(Words* words, Traffic* traffic) except -1 nogil:
    cdef Traffic saved
    take_bytes(words, &saved, sizeof(Traffic))
    saved.entries = <TrafficEntry*>allocate(saved.room, sizeof(TrafficEntry))
    traffic[0] = saved
    return take_bytes(words, traffic.entries, traffic.count * sizeof(TrafficEntry))


cdef int _save_track(Words* words, const Track* track) except -1 nogil:
    cdef Reader reader
    cdef int64_t count
    cdef int i
    put_bytes(words, track, sizeof(Track))
    for i in range(TRACK_LISTS):
        begin_reading(&reader, &track.lists[i], row_bytes(i))
        while count := read_page(&reader):
            put_bytes(words, reader.page, count * row_bytes(i))
    return 0


cdef int _restore_track(Restorer* restorer, Track* track) except -1 nogil:
    cdef Track saved
    cdef int i
    take_bytes(&restorer.words, &saved, sizeof(Track))
    track.rows_left, track.full_at = saved.rows_left, saved.full_at
    for i in range(TRACK_LISTS):
        for _ in range(saved.counts[i]):
            take_bytes(&restorer.words, add_row(restorer.sim, track, i), row_bytes(i))
    return 0
