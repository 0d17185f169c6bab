"""Saves and restores ports, what waits at them, and reductions that are under way."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.base.limits cimport PORT_BITS
from eidola_par._core.base.words cimport Words
from eidola_par._core.engine.event cimport Event
from eidola_par._core.engine.records cimport (
    CONTRIBUTION_RECORD, OUTPUT_RECORD, PORT_RECORD, QUEUED_RECORD, Restorer, Saver,
    begin_port_record, begin_record, number_of, place_of, put_bytes, put_word, take_bytes,
    take_instance, take_port, take_word,
)
from eidola_par._core.gpu.state cimport Flags
from eidola_par._core.network.fifo_port cimport keep_pending
from eidola_par._core.network.reduction cimport contribute
from eidola_par._core.network.routing cimport runs_elsewhere
from eidola_par._core.network.state cimport (
    Network, OutputQueue, PendingWrite, Port, QueuedBurst, Reduction, Voq,
)
from eidola_par._core.network.voq cimport add_vcs, join_voq, voq_key


cdef int save_network(Saver* saver) except -1 nogil:
    cdef Network* net = &saver.sim.net
    cdef int64_t i
    for i in range(net.port_count):
        if not runs_elsewhere(net, saver.owners[i], i):
            put_bytes(begin_port_record(saver, i, PORT_RECORD), &net.ports[i], sizeof(Port))
        if net.has_queues:
            _save_output(saver, i)
    for i in range(saver.sim.gpu_count, net.component_count):
        _save_reductions(saver, i, &net.reductions[i - saver.sim.gpu_count])
    return 0


cdef int restore_network(Restorer* restorer, int64_t kind) except -1 nogil:
    """Return whether the record is of one of this folder's kinds."""
    cdef Event burst
    cdef int64_t port
    if kind == PORT_RECORD:
        port = take_port(restorer)
        if not runs_elsewhere(&restorer.sim.net, restorer.component, port):
            _restore_port(&restorer.words, &restorer.sim.net.ports[port])
    elif kind == OUTPUT_RECORD and restorer.sim.net.has_queues:
        _restore_output(restorer, take_port(restorer))
    elif kind == QUEUED_RECORD and restorer.sim.net.has_queues:
        _restore_queued(restorer, take_port(restorer))
    elif kind == CONTRIBUTION_RECORD:
        take_bytes(&restorer.words, &burst, sizeof(Event))
        contribute(restorer.sim, restorer.component, &burst)
    else:
        return False
    return True


cdef int save_pending(Saver* saver, int64_t number) except -1 nogil:
    """Add a pending write to the record of its event."""
    cdef const PendingWrite* pending = &saver.sim.net.pending[number]
    put_word(&saver.words, place_of(saver, pending.port - saver.sim.net.ports))
    return put_bytes(&saver.words, pending, sizeof(PendingWrite))


cdef int64_t restore_pending(Restorer* restorer) except -1 nogil:
    """Restore the pending write of an EMIT event, and return its new number."""
    cdef PendingWrite pending
    cdef int64_t port = take_port(restorer)
    take_bytes(&restorer.words, &pending, sizeof(PendingWrite))
    pending.port = &restorer.sim.net.ports[port]
    restorer.sim.emitted_bytes -= pending.segmenter.left_bytes
    return keep_pending(restorer.sim, &pending)


cdef int _restore_port(Words* words, Port* port) except -1 nogil:
    cdef Port saved
    take_bytes(words, &saved, sizeof(Port))
    saved.link, saved.samples = port.link, port.samples
    saved.far, saved.neighbour = port.far, port.neighbour
    port[0] = saved
    return 0


cdef int _save_output(Saver* saver, int64_t port) except -1 nogil:
    cdef const OutputQueue* output = &saver.sim.net.outputs[port]
    cdef Words* words = begin_port_record(saver, port, OUTPUT_RECORD)
    cdef int64_t i
    put_bytes(words, output, sizeof(OutputQueue))
    put_word(words, output.change.at)
    for i in range(output.vc_count):
        put_word(words, output.vcs[i].credits)

    cdef const Voq* voq
    cdef const QueuedBurst* queued
    for i in range(output.vc_count):
        voq = output.vcs[i].last
        while voq != NULL:
            voq = voq.next
            queued = voq.first
            while queued != NULL:
                put_word(begin_port_record(saver, port, QUEUED_RECORD), voq.key)
                put_word(words, number_of(saver.sim, queued.instance))
                put_bytes(words, queued, sizeof(QueuedBurst))
                queued = queued.next
            if voq == output.vcs[i].last:
                break
    return 0


cdef int _restore_output(Restorer* restorer, int64_t port) except -1 nogil:
    cdef Words* words = &restorer.words
    cdef OutputQueue* output = &restorer.sim.net.outputs[port]
    cdef OutputQueue saved
    take_bytes(words, &saved, sizeof(OutputQueue))
    add_vcs(output, saved.vc_count, 0)
    saved.vcs, saved.change = output.vcs, output.change
    saved.lane, saved.component = output.lane, output.component
    output[0] = saved
    cdef int64_t i, next_change_at = take_word(words)
    while output.change.at < next_change_at:
        if not output.change.is_down:
            restorer.sim.net.ports[port].link = output.change.link
        output.change += 1
    for i in range(output.vc_count):
        output.vcs[i].credits = take_word(words)
    return 0


cdef int _restore_queued(Restorer* restorer, int64_t port) except -1 nogil:
    cdef Network* net = &restorer.sim.net
    cdef uint64_t key = take_word(&restorer.words)
    cdef int64_t instance = take_instance(restorer)
    cdef uint32_t vc = key >> 2 * PORT_BITS, source = key & ((1 << PORT_BITS) - 1)
    cdef QueuedBurst* queued = join_voq(
        &net.voqs, &net.outputs[port].vcs[vc], voq_key(vc, port, source)
    )
    take_bytes(&restorer.words, queued, sizeof(QueuedBurst))
    queued.next, queued.instance = NULL, instance
    return 0


cdef int _save_reductions(Saver* saver, int64_t component, const Flags* table) except -1 nogil:
    cdef const Reduction* reduction
    cdef const QueuedBurst* queued
    cdef int64_t i, j
    for i in range(<int64_t>1 << table.bits if table.count else 0):
        reduction = <Reduction*>table.slots[i].value
        for j in range(reduction.members if reduction != NULL else 0):
            queued = reduction.contributions[j].first
            while queued != NULL:
                begin_record(saver, component, CONTRIBUTION_RECORD)
                put_bytes(&saver.words, &queued.burst, sizeof(Event))
                queued = queued.next
    return 0
