"""An engine's state as arrays, and back. Each folder does its part, and this one the events."""

from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport free

from eidola_par._core.base.support cimport fail_on_unknown
from eidola_par._core.base.words cimport Words
from eidola_par._core.engine.engine cimport Engine
from eidola_par._core.engine.event cimport (
    ACCESS, ARRIVAL, CONTROL, EMIT, FINISH, JOINING, KIND_MASK, POST, RESUME, SERVE, WAKE, Event,
)
from eidola_par._core.engine.queue cimport (
    Bucket, Chunk, clear_queue, events_end, events_of, reserve,
)
from eidola_par._core.engine.records cimport (
    EVENT_RECORD, Restorer, Saver, begin_record, instance_at, number_of, place_of, port_at,
    put_bytes, put_word, take_bytes, take_word,
)
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.ethernet.checkpoint cimport restore_ethernet, save_ethernet
from eidola_par._core.flows.checkpoint cimport restore_flows, save_flows, save_notice
from eidola_par._core.flows.state cimport Notice
from eidola_par._core.gpu.checkpoint cimport restore_gpus, save_gpus
from eidola_par._core.network.checkpoint cimport (
    restore_network, restore_pending, save_network, save_pending,
)
from eidola_par._core.network.link cimport lead_of
from eidola_par._core.network.routing cimport runs_elsewhere
from eidola_par._core.program.checkpoint cimport restore_instances, save_instances
from eidola_par._core.record.checkpoint cimport restore_recording, save_recording
from eidola_par._core.transport.checkpoint cimport restore_transport, save_transport

import numpy as np


cdef enum:  # an event's lane, unless it is a port's place
    OWN_LANE = -1
    REDUCTION_LANE = -2


def save(Engine engine, const int64_t[::1] port_owners):
    """Return each record's component and length, and all their words. Components are local."""
    cdef Saver saver
    saver.sim = &engine.sim
    saver.heads = saver.words = Words(first=NULL, count=0, room=0)
    saver.owners = &port_owners[0] if len(port_owners) else NULL
    try:
        save_gpus(&saver)
        save_instances(&saver)
        save_transport(&saver)
        save_network(&saver)
        save_ethernet(&saver)
        save_flows(&saver)
        save_recording(&saver)
        _save_events(&saver)
        heads, words = _copied(&saver.heads).reshape(-1, 2), _copied(&saver.words)
    finally:
        free(saver.heads.first)
        free(saver.words.first)
    return heads[:, 0], np.diff(heads[:, 1], append=len(words)), words


cdef _copied(const Words* words):
    return np.array(<int64_t[:words.count]>words.first) if words.count else np.empty(0, np.int64)


cdef class Loader:
    """Replaces the state of an engine that has not run."""

    cdef Engine engine
    cdef int64_t[::1] instances, firsts  # by GPU, and where each GPU's begin

    def __init__(self, Engine engine):
        self.engine = engine
        gpus = engine.programs.instances["gpu"]
        self.instances = np.append(np.argsort(gpus, kind="stable"), 0)
        self.firsts = np.append(0, np.cumsum(np.bincount(gpus, minlength=engine.sim.gpu_count)))
        clear_queue(&engine.sim.queue)

    def load(self, const int64_t[:] components, const int64_t[:] lengths, int64_t[::1] words):
        """A component's records must come in the order that they were saved."""
        cdef Restorer restorer
        cdef int64_t i, component, first = 0
        restorer.sim = &self.engine.sim
        for i in range(len(components)):
            restorer.component = component = components[i]
            restorer.words = Words(first=&words[first], count=0, room=lengths[i])
            restorer.instance_count = 0
            if component < restorer.sim.gpu_count:
                restorer.instances = &self.instances[self.firsts[component]]
                restorer.instance_count = self.firsts[component + 1] - self.firsts[component]
            _restore(&restorer)
            first += lengths[i]

    def add_totals(self, digest, events, const int64_t[:] landed_ps, stranded):
        """What belongs to no component. One rank takes it all."""
        cdef Sim* sim = &self.engine.sim
        cdef int64_t i
        sim.record.digest, sim.events = digest, events
        for i in range(sim.machine_gpus):
            sim.record.landed_at[i] = landed_ps[i]
        if stranded:
            time_ps, src, dst = stranded
            sim.net.stranded_at, sim.net.stranded_pair = time_ps, src << 32 | dst


cdef int _restore(Restorer* restorer) except -1 nogil:
    cdef int64_t kind = take_word(&restorer.words)
    if kind == EVENT_RECORD:
        return _restore_event(restorer)
    if (
        restore_gpus(restorer, kind)
        or restore_instances(restorer, kind)
        or restore_transport(restorer, kind)
        or restore_network(restorer, kind)
        or restore_ethernet(restorer, kind)
        or restore_flows(restorer, kind)
        or restore_recording(restorer, kind)
    ):
        return 0
    return fail_on_unknown("kind of record", kind)


cdef int _save_events(Saver* saver) except -1 nogil:
    cdef Bucket* bucket
    cdef Chunk* chunk
    cdef Event* event
    cdef int64_t i
    for i in range(saver.sim.queue.bucket_count):
        bucket = saver.sim.queue.heap[i]
        chunk = bucket.first
        while chunk != NULL:
            event = events_of(chunk)
            while event != events_end(bucket, chunk):
                _save_event(saver, event[0])
                event += 1
            chunk = chunk.next
    return 0


cdef int _save_event(Saver* saver, Event event) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef int64_t component = event.lane, lane = OWN_LANE
    if JOINING <= event.source < WAKE:
        return save_notice(saver, <Notice*>&event)
    if event.lane >= sim.gpu_count + sim.net.port_count:
        component, lane = event.lane - sim.gpu_count - sim.net.port_count, REDUCTION_LANE
    elif event.lane >= sim.gpu_count:
        component = saver.owners[event.lane - sim.gpu_count]
        lane = place_of(saver, event.lane - sim.gpu_count)
        event.time += lead_of(&sim.net, event.lane - sim.gpu_count)
    cdef uint32_t kind = event.source & KIND_MASK, subject = event.source & ~KIND_MASK
    if kind == RESUME or kind == FINISH:
        event.source = kind | number_of(sim, subject)
    elif kind == SERVE:
        event.source = kind | place_of(saver, subject)
    elif kind == CONTROL:
        event.src = place_of(saver, event.src)
    elif kind != EMIT:
        _check_suits_any_partition(kind)
    put_word(begin_record(saver, component, EVENT_RECORD), lane)
    put_bytes(&saver.words, &event, sizeof(Event))
    return save_pending(saver, subject) if kind == EMIT else 0


cdef int _restore_event(Restorer* restorer) except -1 nogil:
    cdef Sim* sim = restorer.sim
    cdef int64_t lane = take_word(&restorer.words)
    cdef Event event
    take_bytes(&restorer.words, &event, sizeof(Event))
    if lane == OWN_LANE:
        event.lane = restorer.component
    elif lane == REDUCTION_LANE:
        event.lane = sim.gpu_count + sim.net.port_count + restorer.component
    else:
        event.lane = sim.gpu_count + port_at(restorer, lane)
        if runs_elsewhere(&sim.net, restorer.component, event.lane - sim.gpu_count):
            return 0
        event.time -= lead_of(&sim.net, event.lane - sim.gpu_count)
    cdef uint32_t kind = event.source & KIND_MASK, subject = event.source & ~KIND_MASK
    if kind == RESUME or kind == FINISH:
        event.source = kind | instance_at(restorer, subject)
    elif kind == SERVE:
        event.source = kind | port_at(restorer, subject)
    elif kind == CONTROL:
        event.src = port_at(restorer, event.src)
    elif kind == EMIT:
        event.source = kind | restore_pending(restorer)
    else:
        _check_suits_any_partition(kind)
    reserve(&sim.queue, event.time)[0] = event
    return 0


cdef int _check_suits_any_partition(uint32_t kind) except -1 nogil:
    """These kinds of event hold no number that is local to a rank."""
    if kind == ARRIVAL or kind == ACCESS or kind == POST or kind == WAKE:
        return 0
    return fail_on_unknown("kind of event", kind)
