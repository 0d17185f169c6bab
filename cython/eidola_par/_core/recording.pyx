"""The log of writes, and the traffic matrix: a list for each GPU, tidied whenever it fills."""

from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport qsort

from eidola_par._core.state cimport Gpu, Log, Logged, Sent, Sim
from eidola_par._core.support cimport NEVER, fail, resize


cdef enum:
    LOG_BITS = 25  # a longer profile could not be read back


cdef int log_write(Sim* sim, const Logged* row) except -1 nogil:
    cdef Log* log = &sim.log
    if log.count == log.room:
        if log.count == 1 << LOG_BITS:
            fail("the profile passed its limit of {} writes on one rank", log.count, 0, 0)
        log.rows = <Logged*>resize(log.rows, max(64, 2 * log.room), sizeof(Logged))
        log.room = max(64, 2 * log.room)
    log.rows[log.count] = row[0]
    log.count += 1
    return 0


cdef int record_write(Sim* sim, Gpu* gpu, uint32_t dst, int64_t size) except -1 nogil:
    gpu.writes += 1
    gpu.sent_bytes += size
    if gpu.sent_bytes > NEVER:
        fail("gpu{} sends more than the limit of {} bytes", gpu.id, NEVER, 0)
    if size == 0:
        return 0
    if gpu.sent_count and gpu.sent[gpu.sent_count - 1].dst == dst:
        gpu.sent[gpu.sent_count - 1].size += size
        return 0
    if gpu.sent_count == gpu.sent_room:
        _merge_repeats(sim, gpu)
        if 2 * gpu.sent_count >= gpu.sent_room:
            gpu.sent_room = max(2, 2 * gpu.sent_room)
            gpu.sent = <Sent*>resize(gpu.sent, gpu.sent_room, sizeof(Sent))
    gpu.sent[gpu.sent_count] = Sent(dst=dst, size=size)
    gpu.sent_count += 1
    return 0


cdef void _sum_by_destination(Sim* sim, Gpu* gpu) noexcept nogil:
    """Move the sizes into `by_destination`, and keep one entry for each destination."""
    cdef int64_t i, kept = 0
    cdef Sent entry
    for i in range(gpu.sent_count):
        entry = gpu.sent[i]
        if sim.by_destination[entry.dst] == 0:
            gpu.sent[kept].dst = entry.dst
            kept += 1
        sim.by_destination[entry.dst] += entry.size
    gpu.sent_count = kept


cdef void _take_sums(Sim* sim, Gpu* gpu) noexcept nogil:
    cdef int64_t i
    for i in range(gpu.sent_count):
        gpu.sent[i].size = sim.by_destination[gpu.sent[i].dst]
        sim.by_destination[gpu.sent[i].dst] = 0


cdef void _merge_repeats(Sim* sim, Gpu* gpu) noexcept nogil:
    _sum_by_destination(sim, gpu)
    _take_sums(sim, gpu)


cdef int _compare_destinations(const void* a, const void* b) noexcept nogil:
    return <int>((<Sent*>a).dst - (<Sent*>b).dst)


cdef void tidy_traffic(Sim* sim, Gpu* gpu) noexcept nogil:
    """Leave one entry for each destination, in order."""
    cdef int64_t dst, kept = 0
    _sum_by_destination(sim, gpu)
    if 32 * <int64_t>gpu.sent_count > sim.machine_gpus:  # a dense row is quicker to scan than to sort
        for dst in range(sim.machine_gpus):
            if sim.by_destination[dst]:
                gpu.sent[kept].dst = dst
                kept += 1
    elif gpu.sent_count:
        qsort(gpu.sent, gpu.sent_count, sizeof(Sent), _compare_destinations)
    _take_sums(sim, gpu)
