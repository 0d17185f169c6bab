"""The operation that writes to a GPU: data, a flag, or both."""

from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t

from eidola_par._core.device cimport land
from eidola_par._core.event cimport ADDS, IS_LAST, IS_SIGNAL, MEETS, POST, SETS
from eidola_par._core.fabric cimport send
from eidola_par._core.flags cimport write_flag
from eidola_par._core.pool cimport give_back, take
from eidola_par._core.queue cimport set_timer
from eidola_par._core.recording cimport log_write, record_local_write, record_write
from eidola_par._core.state cimport NONE, Gpu, Instance, Logged, Posted, Sim, Write, Writer
from eidola_par._core.support cimport fail, prefetch
from eidola_par._core.switching cimport submit
from eidola_par._core.terms cimport evaluate
from eidola_par._core.timeline cimport note_write


cdef enum:
    ADDING = 1  # the bits of the mode, as in images.py
    SIGNALLING = 2
    PATH_SHIFT = 2
    SIGNAL_BYTES = 8  # as limits.SIGNAL_BYTES
    WRITE_BITS = 50  # as limits.MAX_WRITE_BYTES


cdef int put(Sim* sim, Instance* instance, const int64_t* arguments, int64_t now) except -1 nogil:
    cdef Gpu* gpu = instance.gpu
    cdef Logged row
    cdef Write write
    _read_arguments(sim, instance, arguments, &row)
    write.dst = row.dst
    write.size = row.size
    write.burst_bytes = max(0, evaluate(sim, instance, arguments[2]))
    write.value = row.value
    write.put_at = now
    write.path = row.mode >> PATH_SHIFT
    row.mode &= ADDING | SIGNALLING
    write.mark = 0
    if row.flag != NONE:
        write.mark = row.flag | (ADDS if row.mode & ADDING else SETS)
        gpu.flag_writes += 1
    if row.mode & SIGNALLING:
        write.mark |= IS_SIGNAL
    else:
        record_write(sim, gpu, write.dst, write.size)

    if write.dst == gpu.id:  # it crosses no link, and lands at once
        record_local_write(sim, gpu, 0 if write.mark & IS_SIGNAL else write.size, write.mark, now)
        sim.writer = Writer(gpu=NONE, number=instance.number, at=now)
        if gpu.device != NULL:
            return land(sim, gpu, write.size, write.mark, write.value, now, True)
        return write_flag(sim, gpu, write.mark, write.value, now) if write.mark else 0
    if sim.log.is_kept:
        row.src = gpu.id
        row.time_ps = max(now, instance.post_at)
        row.workgroup = NONE if gpu.device == NULL else instance.workgroup.number
        if write.path & MEETS:
            row.value = 1
        log_write(sim, &row)
    if gpu.track != NULL:
        write.mark |= IS_LAST
    if instance.post_at:
        return _post(sim, instance, &write, now)
    return _issue(sim, gpu, instance, &write, now)


cdef inline int _issue(
    Sim* sim, Gpu* gpu, Instance* instance, const Write* write, int64_t now
) except -1 nogil:
    cdef int64_t left_at
    if sim.gates != NULL:
        submit(sim, instance, write, now)
    elif not sim.model.rehearses:
        left_at = send(sim, gpu, write, now)  # first, while `instance` is on its way from memory
        instance.drained_at = max(instance.drained_at, left_at)
    return 0 if gpu.track == NULL else note_write(sim, instance, write, now)


cdef int add_posted(Sim* sim, Instance* instance, const Write* write) except -1 nogil:
    cdef Gpu* gpu = instance.gpu
    cdef Posted* posted = <Posted*>take(&sim.posted_pool, &sim.arena, sizeof(Posted))
    posted.next = NULL
    posted.instance = instance
    posted.write = write[0]
    if gpu.first_posted == NULL:
        gpu.first_posted = posted
    else:
        gpu.last_posted.next = posted
    gpu.last_posted = posted
    return 0


cdef int _post(Sim* sim, Instance* instance, const Write* write, int64_t now) except -1 nogil:
    cdef Gpu* gpu = instance.gpu
    add_posted(sim, instance, write)
    gpu.last_post_at = max(gpu.last_post_at, instance.post_at, now)  # the oldest is due first
    instance.post_at = 0
    return set_timer(&sim.queue, gpu.last_post_at, gpu.lane, POST)


cdef int issue_posted(Sim* sim, Gpu* gpu, int64_t now) except -1 nogil:
    cdef Posted posted = gpu.first_posted[0]
    give_back(&sim.posted_pool, gpu.first_posted)
    gpu.first_posted = posted.next
    prefetch(posted.next, 1)
    prefetch(posted.instance, 1 + (gpu.track != NULL))
    return _issue(sim, gpu, posted.instance, &posted.write, now)


cdef inline int _read_arguments(
    Sim* sim, Instance* instance, const int64_t* arguments, Logged* row
) except -1 nogil:
    cdef int64_t src = instance.gpu.id
    row.dst = evaluate(sim, instance, arguments[0])
    if not 0 <= row.dst < instance.gpu.peer_count:
        fail("gpu{} writes to GPU {}, but there are {}", src, row.dst, instance.gpu.peer_count)
    if instance.gpu.peers != NULL:
        row.dst = instance.gpu.peers[row.dst]
    row.mode = evaluate(sim, instance, arguments[5])
    row.size = SIGNAL_BYTES if row.mode & SIGNALLING else evaluate(sim, instance, arguments[1])
    if not 0 <= row.size <= <int64_t>1 << WRITE_BITS:
        fail("gpu{} writes {} bytes; a write holds 0 to 2**50", src, row.size, 0)

    row.address = evaluate(sim, instance, arguments[6])
    cdef int64_t room = sim.model.memory_bytes
    if instance.workgroup != NULL:
        if row.size > room:
            fail("gpu{} writes {} bytes at once, but a GPU's memory holds {}", src, row.size, room)
        if not NONE <= row.address <= room - row.size:
            fail(
                "gpu{} writes {} bytes at address {}, which is outside a GPU's memory",
                src, row.size, row.address,
            )

    row.flag = evaluate(sim, instance, arguments[3])
    row.value = 0
    if row.flag != NONE or row.mode & SIGNALLING:
        checked_flag(instance, row.flag)
        row.value = evaluate(sim, instance, arguments[4])
        if not INT32_MIN <= row.value <= INT32_MAX:
            fail("gpu{} writes {} to flag {}, which takes 32 bits", src, row.value, row.flag)
    return 0
