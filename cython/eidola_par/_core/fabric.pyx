"""Ports as unbounded FIFO queues, so a burst's departure is known when it joins one."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.cutting cimport begin_cut, next_size
from eidola_par._core.event cimport EMIT, IS_SIGNAL, Event
from eidola_par._core.links cimport cost_of, cross, duration_of, occupy, pass_over
from eidola_par._core.ordering cimport Key
from eidola_par._core.queue cimport KEY_LEAD, set_timer
from eidola_par._core.routing cimport route
from eidola_par._core.state cimport Cost, Cut, Gpu, Port, Sim, Transfer, Write
from eidola_par._core.support cimport prefetch, resize


cdef enum:
    EMIT_BATCH = 16  # bursts filed at a time: more save timers, fewer save memory


cdef int forward(Sim* sim, Port* port, const Key* keys, int64_t count) except -1 nogil:
    """Pass bursts on, in the order given."""
    cdef const Event* burst
    cdef const Cost* cost
    cdef int64_t i, start
    for i in range(count):
        prefetch(keys[i + KEY_LEAD].event, 2)
        burst = keys[i].event
        cost = cost_of(port.link, burst.size)
        start = max(burst.time, port.free_at)
        occupy(port, cost, burst.mark, burst.time, start)
        pass_over(sim, port, burst, cost, start)
    return 0


cdef int64_t send(Sim* sim, Gpu* gpu, const Write* write, int64_t now) except -1 nogil:
    """Queue a whole write for another GPU, and return when it will have left."""
    cdef Transfer transfer
    transfer.burst.src = gpu.id
    transfer.burst.dst = write.dst
    transfer.burst.path = write.path
    cdef Port* port = &sim.ports[route(&sim.routers[gpu.lane], &transfer.burst)]
    transfer.port = port
    transfer.carry = port.carry
    transfer.start = max(now, port.free_at)
    cdef const Cost* cost = cost_of(port.link, write.size)
    occupy(port, cost, write.mark, now, transfer.start)
    transfer.burst.mark = write.mark
    transfer.burst.value = write.value
    transfer.burst.serial = port.serial
    transfer.burst.channel = 0
    transfer.burst.sequence = sim.last_serial = gpu.bursts
    gpu.bursts += 1
    cdef int64_t bursts = begin_cut(
        &transfer.cut, write.size, write.burst_bytes, port.link.packet_bytes
    )
    port.serial += <uint32_t>bursts

    if bursts == 1:  # as _emit_batch would, without working the cost out again
        transfer.burst.size = write.size
        if not write.mark & IS_SIGNAL:
            sim.emitted_bytes += write.size
        cross(
            sim, port, &transfer.burst, transfer.burst.serial,
            min(transfer.start + cost.head_ps, port.free_at), port.free_at,
        )
        return port.free_at
    cdef bint soon = bursts <= 2 or transfer.start <= now + port.link.latency_ps
    if not soon or _emit_batch(sim, &transfer):
        set_timer(&sim.queue, transfer.start, gpu.lane, EMIT | keep_transfer(sim, &transfer))
    return port.free_at


cdef int _emit_batch(Sim* sim, Transfer* transfer) except -1 nogil:
    """File the next bursts of a write, and return whether any are left."""
    cdef Port* port = transfer.port
    cdef Event burst = transfer.burst
    cdef int64_t start = transfer.start, carry = transfer.carry, end
    cdef Cut cut = transfer.cut
    cdef const Cost* cost
    burst.mark &= IS_SIGNAL
    for _ in range(EMIT_BATCH):
        burst.size = next_size(&cut)
        cut.left_bytes -= burst.size
        if cut.left_bytes == 0:
            burst.mark = transfer.burst.mark
        cost = cost_of(port.link, burst.size)
        end = start + duration_of(port.link, cost, &carry)
        cross(sim, port, &burst, burst.serial, min(start + cost.head_ps, end), end)
        burst.serial += 1
        start = end
        if cut.left_bytes == 0:
            break
    if not burst.mark & IS_SIGNAL:
        sim.emitted_bytes += transfer.cut.left_bytes - cut.left_bytes
    transfer.burst.serial = burst.serial
    transfer.start = start
    transfer.carry = carry
    transfer.cut.left_bytes = cut.left_bytes
    return cut.left_bytes > 0


cdef int64_t keep_transfer(Sim* sim, const Transfer* transfer) except -1 nogil:
    """Keep a write until its next burst is due. When bursts are filed changes no result."""
    cdef int64_t i, room = sim.transfer_room
    if sim.spare_transfer == room:
        sim.transfers = <Transfer*>resize(sim.transfers, 2 * room + 64, sizeof(Transfer))
        sim.transfer_room = 2 * room + 64
        for i in range(room, sim.transfer_room):
            sim.transfers[i].next_spare = i + 1
    i = sim.spare_transfer
    sim.spare_transfer = sim.transfers[i].next_spare
    sim.transfers[i] = transfer[0]
    return i


cdef int emit(Sim* sim, Gpu* gpu, int64_t transfer) except -1 nogil:
    cdef Transfer* kept = &sim.transfers[transfer]
    if _emit_batch(sim, kept):
        return set_timer(&sim.queue, kept.start, gpu.lane, EMIT | transfer)
    kept.next_spare = sim.spare_transfer
    sim.spare_transfer = transfer
    return 0
