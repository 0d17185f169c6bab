"""The FIFO port: unbounded and never changing, so a burst's departure is known when it joins."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.base.support cimport fail, fail_on_unknown, prefetch, resize
from eidola_par._core.engine.event cimport (
    ARRIVAL, EMIT, IS_SIGNAL, KIND_MASK, MAX_SUBJECTS, Event,
)
from eidola_par._core.engine.ordering cimport Key
from eidola_par._core.engine.queue cimport KEY_LEAD, set_timer
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.gpu.state cimport Gpu
from eidola_par._core.network.link cimport cost_of, cross, duration_of, lead_of, occupy, pass_over
from eidola_par._core.network.routing cimport route
from eidola_par._core.network.state cimport Cost, PendingWrite, Port
from eidola_par._core.transport.segmentation cimport begin_segments, next_size
from eidola_par._core.transport.state cimport Segmenter, Write


cdef enum:
    EMIT_BATCH = 16  # bursts filed at a time: more save timers, fewer save memory


cdef int forward(Sim* sim, Port* port, const Key* keys, int64_t count) except -1 nogil:
    """Pass bursts on, in the order given."""
    cdef const Event* burst
    cdef const Cost* cost
    cdef int64_t i, start, lead = lead_of(&sim.net, port - sim.net.ports)
    for i in range(count):
        prefetch(keys[i + KEY_LEAD].event, 2)
        burst = keys[i].event
        if burst.source & KIND_MASK != ARRIVAL:
            fail_on_unknown("kind of event at a FIFO port", burst.source & KIND_MASK)
        cost = cost_of(port.link, burst.size)
        start = max(burst.time + lead, port.free_at)
        occupy(port, cost, burst.mark, burst.time + lead, start)
        pass_over(sim, port, burst, cost, start)
    return 0


cdef int64_t send(Sim* sim, Gpu* gpu, const Write* write, int64_t now) except -1 nogil:
    """Queue a whole write for another GPU, and return when it will have left."""
    cdef PendingWrite pending
    pending.burst.src = gpu.id
    pending.burst.dst = write.dst
    pending.burst.path = write.path
    pending.burst.sequence = sim.transport.last_serial = gpu.bursts
    cdef Port* port = &sim.net.ports[route(&sim.net.routers[gpu.lane], &pending.burst)]
    pending.port = port
    pending.carry = port.carry
    pending.start = max(now, port.free_at)
    cdef const Cost* cost = cost_of(port.link, write.size)
    occupy(port, cost, write.mark, now, pending.start)
    pending.burst.mark = write.mark
    pending.burst.value = write.value
    pending.burst.serial = port.serial
    pending.burst.type = write.type
    pending.burst.vc = 0
    gpu.bursts += 1
    cdef int64_t bursts = begin_segments(
        &pending.segmenter, write.size, write.burst_bytes, port.link.packet_bytes
    )
    port.serial += <uint32_t>bursts

    if bursts == 1:  # as _emit_batch would, without working the cost out again
        pending.burst.size = write.size
        if not write.mark & IS_SIGNAL:
            sim.emitted_bytes += write.size
        cross(
            sim, port, &pending.burst, pending.burst.serial,
            min(pending.start + cost.head_ps, port.free_at), port.free_at,
        )
        return port.free_at
    cdef bint soon = bursts <= 2 or pending.start <= now + port.link.latency_ps
    if not soon or _emit_batch(sim, &pending):
        set_timer(&sim.queue, pending.start, gpu.lane, EMIT | keep_pending(sim, &pending))
    return port.free_at


cdef int _emit_batch(Sim* sim, PendingWrite* pending) except -1 nogil:
    """File the next bursts of a write, and return whether any are left."""
    cdef Port* port = pending.port
    cdef Event burst = pending.burst
    cdef int64_t start = pending.start, carry = pending.carry, end
    cdef Segmenter segmenter = pending.segmenter
    cdef const Cost* cost
    burst.mark &= IS_SIGNAL
    for _ in range(EMIT_BATCH):
        burst.size = next_size(&segmenter)
        segmenter.left_bytes -= burst.size
        if segmenter.left_bytes == 0:
            burst.mark = pending.burst.mark
        cost = cost_of(port.link, burst.size)
        end = start + duration_of(port.link, cost, &carry)
        cross(sim, port, &burst, burst.serial, min(start + cost.head_ps, end), end)
        burst.serial += 1
        start = end
        if segmenter.left_bytes == 0:
            break
    if not burst.mark & IS_SIGNAL:
        sim.emitted_bytes += pending.segmenter.left_bytes - segmenter.left_bytes
    pending.burst.serial = burst.serial
    pending.start = start
    pending.carry = carry
    pending.segmenter.left_bytes = segmenter.left_bytes
    return segmenter.left_bytes > 0


cdef int64_t keep_pending(Sim* sim, const PendingWrite* pending) except -1 nogil:
    """Keep a write until its next burst is due. When bursts are filed changes no result."""
    cdef int64_t i, room = sim.net.pending_room
    if sim.net.spare_pending == room:
        if 2 * room + 64 > MAX_SUBJECTS:
            fail("more than the limit of {} writes are queued on one rank", room, 0, 0)
        sim.net.pending = <PendingWrite*>resize(
            sim.net.pending, 2 * room + 64, sizeof(PendingWrite)
        )
        sim.net.pending_room = 2 * room + 64
        for i in range(room, sim.net.pending_room):
            sim.net.pending[i].next_spare = i + 1
    i = sim.net.spare_pending
    sim.net.spare_pending = sim.net.pending[i].next_spare
    sim.net.pending[i] = pending[0]
    return i


cdef int emit(Sim* sim, Gpu* gpu, int64_t pending) except -1 nogil:
    cdef PendingWrite* kept = &sim.net.pending[pending]
    if _emit_batch(sim, kept):
        return set_timer(&sim.queue, kept.start, gpu.lane, EMIT | pending)
    kept.next_spare = sim.net.spare_pending
    sim.net.spare_pending = pending
    return 0
